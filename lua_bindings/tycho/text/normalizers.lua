--- Normalizers turn text into text. Each maker adds the functions to apply, in order.
local native = require "tycho_text" ---@type tycho.NativeText
local patterns = require "tycho.text.patterns"
local reading = require "tycho.text.reading"

local field = reading.field

local CONTROL = [=[(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]]=]
local IDEOGRAPH = [[\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}]]
  .. [[\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}]]

local function replacing(pattern, content) return patterns.replacer(patterns.compile(pattern), content) end

local function normal_form(form)
  return function(text) return native.normalize(text, form) end
end

local makers = {}

function makers.BertNormalizer(step, add)
  local lowercase = field(step, "lowercase", "boolean", true)
  if field(step, "clean_text", "boolean", true) then
    add(replacing(CONTROL, ""))
    add(replacing([[(?! )\s]], " "))
  end
  if field(step, "handle_chinese_chars", "boolean", true) then
    local ideograph = patterns.compile("[" .. IDEOGRAPH .. "]")
    add(function(text) return native.replace(ideograph, text, " $0 ") end)
  end
  if field(step, "strip_accents", "boolean", lowercase) then
    add(normal_form "NFD")
    add(replacing([[\p{Mn}]], ""))
  end
  if lowercase then add(native.lower) end
end

for _, form in ipairs { "NFC", "NFD", "NFKC", "NFKD" } do
  makers[form] = function(_, add) add(normal_form(form)) end
end

function makers.Lowercase(_, add) add(native.lower) end

function makers.StripAccents(_, add) add(replacing([[\p{M}]], "")) end

function makers.Replace(step, add) add(patterns.replace_step(step)) end

function makers.Strip(step, add)
  if field(step, "strip_left", "boolean") then add(patterns.strip_left) end
  if field(step, "strip_right", "boolean") then add(patterns.strip_right) end
end

function makers.Prepend(step, add)
  local prefix = field(step, "prepend", "string")
  add(function(text) return text == "" and text or prefix .. text end)
end

---@param steps table[]
---@return fun(text: string): string
return function(steps)
  local functions = {}
  for _, step in ipairs(steps) do
    reading.make("normalizer", makers, step, function(normalize) functions[#functions + 1] = normalize end)
  end
  return function(text)
    for _, normalize in ipairs(functions) do
      text = normalize(text)
    end
    return text
  end
end
