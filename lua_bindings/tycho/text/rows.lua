--- Makes a model's inputs from the ids of texts: truncation, the template, and padding.
local ty = require "tycho"
local check = require "tycho.check"

local rows = {}

--- The longer text loses tokens until the two are as long, and then both do.
local function longest_first(first, second, room)
  local shorter = math.min(first, second, math.floor(room / 2))
  if first > second then return room - shorter, shorter end
  return shorter, room - shorter
end

local function cut(ids, length, side)
  local kept, skipped = {}, side == "left" and #ids - length or 0
  for i = 1, length do
    kept[i] = ids[skipped + i]
  end
  return kept
end

local function truncate(caller, texts, room, options)
  local first, second = #texts[1], #(texts[2] or {})
  if first + second <= room then return texts end
  if options.truncation == "longest_first" then
    first, second = longest_first(first, second, room)
  elseif options.truncation == "only_first" and room > second then
    first = room - second
  elseif options.truncation == "only_second" and room > first then
    second = room - first
  else
    check.fail("%s: with %s, nothing of that text fits in %d tokens", caller, options.truncation, options.max_length)
  end
  return { cut(texts[1], first, options.truncation_side), cut(texts[2] or {}, second, options.truncation_side) }
end

local function room_for_text(caller, template, options)
  local room = options.max_length
  for _, part in ipairs(template) do
    if part.ids and options.special_tokens then room = room - #part.ids end
  end
  if room < 0 then check.fail("%s: max_length %d has no room for the special tokens", caller, options.max_length) end
  return room
end

--- The ids and the type ids of one text or a pair.
---@param caller string
---@param template table[]
---@param texts integer[][]
---@param options tycho.text.EncodeOptions
---@return integer[], integer[]
function rows.fill(caller, template, texts, options)
  if options.max_length then texts = truncate(caller, texts, room_for_text(caller, template, options), options) end
  local ids, type_ids, count = {}, {}, 0
  for _, part in ipairs(template) do
    for _, id in ipairs(texts[part.text] or options.special_tokens and part.ids or {}) do
      count = count + 1
      ids[count], type_ids[count] = id, part.type_id
    end
  end
  return ids, type_ids
end

local function padded_length(batch, options)
  local length = 0
  for i, row in ipairs(batch) do
    if options.pad_to and #row.ids > options.pad_to then
      check.fail("encode_batch: text %d has %d tokens, more than pad_to; max_length would cut it", i, #row.ids)
    end
    length = math.max(length, #row.ids)
  end
  return math.ceil((options.pad_to or length) / options.pad_to_multiple_of) * options.pad_to_multiple_of
end

--- Pads rows to one length.
---@param batch { ids: integer[], type_ids: integer[] }[]
---@param options table
---@param pad_type_id integer
---@return tycho.text.Batch
function rows.stack(batch, options, pad_type_id)
  local length = padded_length(batch, options)
  local ids, type_ids, mask, count = {}, {}, {}, 0
  for _, row in ipairs(batch) do
    local first = options.padding_side == "left" and #row.ids - length + 1 or 1
    for i = first, first + length - 1 do
      count = count + 1
      ids[count], type_ids[count] = row.ids[i] or options.pad_id, row.type_ids[i] or pad_type_id
      mask[count] = row.ids[i] and 1 or 0
    end
  end
  local function matrix(values) return ty.tensor(values, { dtype = "int64" }):reshape { #batch, length } end
  return { input_ids = matrix(ids), token_type_ids = matrix(type_ids), attention_mask = matrix(mask) }
end

return rows
