--- Pre-tokenizers cut text into the words that the model sees. Each is a function from a list of pieces to another.
local native = require "tycho_text" ---@type tycho.NativeText
local alphabets = require "tycho.text.alphabets"
local patterns = require "tycho.text.patterns"
local reading = require "tycho.text.reading"

local field = reading.field

local PUNCTUATION = [[\p{P}$+<=>^`|~]]
local GPT2_WORD = [['s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+]]
local BEHAVIORS =
  { Removed = true, Isolated = true, Contiguous = true, MergedWithPrevious = true, MergedWithNext = true }

local function splitter(regex, behavior, invert)
  if not BEHAVIORS[behavior] then reading.refuse("the behavior %s is not supported", behavior) end
  return function(pieces) return native.split(regex, pieces, behavior, invert) end
end

local function keeping(pattern) return splitter(patterns.compile(pattern), "Removed", true) end

local makers = {}

function makers.BertPreTokenizer() return keeping(("[%s]|[^\\s%s]+"):format(PUNCTUATION, PUNCTUATION)) end

function makers.Whitespace() return keeping(("[%s]+|[^\\s%s]+"):format(patterns.WORD, patterns.WORD)) end

function makers.WhitespaceSplit() return keeping [[\S+]] end

function makers.CharDelimiterSplit(step)
  return splitter(patterns.literal(field(step, "delimiter", "string")), "Removed")
end

function makers.Punctuation(step)
  return splitter(patterns.compile("[" .. PUNCTUATION .. "]"), field(step, "behavior", "string", "Isolated"))
end

function makers.Digits(step)
  local behavior = field(step, "individual_digits", "boolean") and "Isolated" or "Contiguous"
  return splitter(patterns.compile [[\p{N}]], behavior)
end

function makers.Split(step)
  return splitter(patterns.of(step), field(step, "behavior", "string"), field(step, "invert", "boolean", false))
end

local function prepend_to_each(pieces, prefix)
  for i, piece in ipairs(pieces) do
    if piece:sub(1, #prefix) ~= prefix then pieces[i] = prefix .. piece end
  end
end

function makers.ByteLevel(step)
  local adds_space, character_of_byte = field(step, "add_prefix_space", "boolean"), alphabets.character_of_byte
  local split = field(step, "use_regex", "boolean", true) and splitter(patterns.compile(GPT2_WORD), "Isolated")
  return function(pieces)
    if adds_space then prepend_to_each(pieces, " ") end
    if split then pieces = split(pieces) end
    for i = 1, #pieces do
      pieces[i] = pieces[i]:gsub("[^!-~]", character_of_byte)
    end
    return pieces
  end
end

function makers.Metaspace(step, sees_original_text)
  local space, scheme = alphabets.metaspace(step)
  if scheme == "first" and not sees_original_text then -- it would have to know whether the start was cut off
    reading.refuse "Metaspace with the prepend_scheme first is not supported after a normalizer or a pre-tokenizer"
  end
  local replace = patterns.replacer(patterns.literal " ", space)
  local split = field(step, "split", "boolean", true) and splitter(patterns.literal(space), "MergedWithNext")
  return function(pieces, starts_text)
    for i, piece in ipairs(pieces) do
      pieces[i] = replace(piece)
    end
    if scheme == "always" or scheme == "first" and starts_text then prepend_to_each(pieces, space) end
    return split and split(pieces) or pieces
  end
end

---@param steps table[]
---@param is_normalized boolean whether the tokenizer has a normalizer
---@return fun(text: string, starts_text: boolean): string[]
return function(steps, is_normalized)
  local functions = {}
  for i, step in ipairs(steps) do
    functions[i] = reading.make("pre-tokenizer", makers, step, i == 1 and not is_normalized)
  end
  return function(text, starts_text)
    local pieces = { text }
    for _, split in ipairs(functions) do
      pieces = split(pieces, starts_text)
    end
    return pieces
  end
end
