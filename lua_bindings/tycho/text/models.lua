--- A tokenizer's model turns words into ids. The loops are in C; this reads what they need.
local native = require "tycho_text" ---@type tycho.NativeText
local reading = require "tycho.text.reading"

local field = reading.field

local function unknown_id(model)
  local token = field(model, "unk_token", "string")
  return model.vocab[token] or reading.refuse("the unk_token '%s' is not in the vocabulary", token)
end

--- A merge is spelled "left right" in older files and ["left", "right"] in newer ones.
local function halves_of(merge)
  if type(merge) == "string" then return merge:match "^([^ ]*) ([^ ]*)$" end
  if type(merge) == "table" and #merge == 2 then return merge[1], merge[2] end
end

local function merged_ids(model, prefix)
  local vocabulary, ids, count = model.vocab, {}, 0
  for rank, merge in ipairs(field(model, "merges", "table")) do
    local left, right = halves_of(merge)
    local left_id, right_id = vocabulary[left], vocabulary[right]
    local result = left_id and right_id and vocabulary[left .. (prefix == "" and right or right:sub(#prefix + 1))]
    if result then
      ids[count + 1], ids[count + 2], ids[count + 3], count = left_id, right_id, result, count + 3
    elseif not (type(merge) == "string" and merge:find "^#version") then
      reading.refuse("merge %d does not join two tokens of the vocabulary into a third", rank)
    end
  end
  return ids
end

local makers = {}

function makers.BPE(model)
  if field(model, "dropout", "number", 0) ~= 0 then reading.refuse "BPE with dropout is not supported" end
  local prefix = field(model, "continuing_subword_prefix", "string", "")
  local suffix = field(model, "end_of_word_suffix", "string", "")
  local byte_ids = {}
  if field(model, "byte_fallback", "boolean", false) then
    if prefix .. suffix ~= "" then reading.refuse "byte_fallback with a prefix or a suffix is not supported" end
    for byte = 0, 255 do
      byte_ids[byte] = model.vocab[("<0x%02X>"):format(byte)]
    end
  end
  local unknown, fuses = model.unk_token and unknown_id(model), field(model, "fuse_unk", "boolean", false)
  local whole_words = field(model, "ignore_merges", "boolean", false)
  return native.bpe(model.vocab, merged_ids(model, prefix), byte_ids, prefix, suffix, unknown, fuses, whole_words)
end

function makers.WordPiece(model)
  local prefix = field(model, "continuing_subword_prefix", "string")
  local continuations, longest = {}, 0
  for token, id in pairs(model.vocab) do
    if token:sub(1, #prefix) == prefix then continuations[token:sub(#prefix + 1)] = id end
    if #token > longest then longest = #token end
  end
  local most_characters = field(model, "max_input_chars_per_word", "number")
  return native.word_piece(model.vocab, continuations, unknown_id(model), most_characters, longest)
end

--- Older files leave the type to be told from the members.
local function type_of(model)
  if model.merges then return "BPE" end
  if model.max_input_chars_per_word then return "WordPiece" end
  return type(model.vocab) == "table" and model.vocab[1] and "Unigram" or "WordLevel"
end

--- Gives a function that appends the ids of words to a list, the ids by token, and the tokens by id.
---@param model table
---@return fun(words: string[], ids: integer[]), table<string, integer>, table<integer, string>
return function(model)
  model.type = model.type or type_of(model)
  local tokens = {}
  for token, id in pairs(makers[model.type] and field(model, "vocab", "table") or {}) do
    if type(token) ~= "string" then reading.refuse "'vocab' must be an object" end
    tokens[reading.id(id, token)] = token
  end
  return reading.make("model", makers, model), model.vocab, tokens
end
