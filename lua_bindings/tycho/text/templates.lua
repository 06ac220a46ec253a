--- A post-processor, as two templates: for one text and for a pair. A template is a list of parts, each with a
--- `type_id` and either `text` (1 or 2) or the `ids` of special tokens.
local reading = require "tycho.text.reading"

local field = reading.field

local function text_part(text, type_id) return { text = text, type_id = type_id } end

local function marker(step, key, type_id)
  return { ids = { reading.id(field(step, key, "table")[2], key) }, type_id = type_id }
end

local function read_part(step, entry)
  local part = field(entry, type(entry) == "table" and entry.Sequence and "Sequence" or "SpecialToken", "table")
  local name, type_id = field(part, "id", "string"), reading.id(part.type_id, "type_id")
  if entry.Sequence then return text_part(name == "A" and 1 or 2, type_id) end
  local ids = field(field(field(step, "special_tokens", "table"), name, "table"), "ids", "table")
  for _, id in ipairs(ids) do
    reading.id(id, name)
  end
  return { ids = ids, type_id = type_id }
end

local makers = {}

function makers.TemplateProcessing(step)
  local templates = { single = {}, pair = {} }
  for name, template in pairs(templates) do
    for i, entry in ipairs(field(step, name, "table")) do
      template[i] = read_part(step, entry)
      if name == "single" and template[i].text == 2 then reading.refuse "the template for one text uses a second" end
    end
  end
  return templates
end

function makers.BertProcessing(step)
  local cls, first, sep = marker(step, "cls", 0), text_part(1, 0), marker(step, "sep", 0)
  return { single = { cls, first, sep }, pair = { cls, first, sep, text_part(2, 1), marker(step, "sep", 1) } }
end

function makers.RobertaProcessing(step)
  local cls, first, sep = marker(step, "cls", 0), text_part(1, 0), marker(step, "sep", 0)
  return { single = { cls, first, sep }, pair = { cls, first, sep, sep, text_part(2, 0), sep } }
end

--- It only moves offsets, which are not kept.
function makers.ByteLevel() end

---@param steps table[]
---@return { single: table[], pair: table[] }
return function(steps)
  local found
  for _, step in ipairs(steps) do
    local templates = reading.make("post-processor", makers, step)
    if found and templates then reading.refuse("%s after another template is not supported", step.type) end
    found = found or templates
  end
  return found or { single = { text_part(1, 0) }, pair = { text_part(1, 0), text_part(2, 1) } }
end
