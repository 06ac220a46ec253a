--- A tokenizer's methods. Ids are the model's own, from 0.
local native = require "tycho_text" ---@type tycho.NativeText
local check = require "tycho.check"
local rows = require "tycho.text.rows"

---@class tycho.text.EncodeOptions
---@field pair string? a second text, for `encode`
---@field special_tokens boolean? whether to add the model's own, such as [CLS]; true unless told
---@field plain boolean? whether the name of a special token in the text is only text
---@field max_length integer? cuts to this many ids, special tokens included
---@field truncation "longest_first"|"only_first"|"only_second"|nil
---@field truncation_side "right"|"left"|nil

---@class tycho.text.BatchOptions: tycho.text.EncodeOptions
---@field pad_to integer? the longest row unless told
---@field pad_to_multiple_of integer?
---@field padding_side "right"|"left"|nil
---@field pad_id integer?

--- Each is int64, [texts, length].
---@class tycho.text.Batch
---@field input_ids tycho.Tensor
---@field token_type_ids tycho.Tensor
---@field attention_mask tycho.Tensor 1 for a token and 0 for padding

---@class tycho.text.Tokenizer
---@field size integer one more than the largest id
---@field max_length integer? the most ids that the model takes, if its files say
---@field bos_id integer?
---@field eos_id integer?
---@field pad_id integer?
---@field pipeline tycho.text.Pipeline for the package's own use
---@field defaults table for the package's own use
local Tokenizer = {}
Tokenizer.__index = Tokenizer

local SIDES = { "right", "left" }
local CHOICES =
  { truncation = { "longest_first", "only_first", "only_second" }, truncation_side = SIDES, padding_side = SIDES }
local LEAST = { max_length = 1, pad_to = 1, pad_to_multiple_of = 1, pad_id = 0 }

local function check_choice(caller, name, value)
  for _, choice in ipairs(CHOICES[name]) do
    if value == choice then return end
  end
  check.fail("%s: %s must be %s, not '%s'", caller, name, table.concat(CHOICES[name], " or "), value)
end

--- `defaults` has those that are the caller's alone.
local function read_options(self, caller, options, defaults)
  defaults.special_tokens, defaults.plain, defaults.max_length = true, false, check.none
  defaults.truncation, defaults.truncation_side = self.defaults.truncation, self.defaults.truncation_side
  options = check.options(caller, options, defaults)
  for name, value in pairs(options) do
    if CHOICES[name] then check_choice(caller, name, value) end
    if LEAST[name] then options[name] = check.count(caller, name, value, LEAST[name]) end
  end
  return options
end

local function encode_row(self, caller, text, pair, options)
  local function ids_of(value)
    if type(value) ~= "string" then check.fail("%s: a text must be a string, not a %s", caller, type(value)) end
    return self.pipeline.ids_of(native.repair(value), options.plain)
  end
  local templates = self.pipeline.templates
  if pair == nil then return rows.fill(caller, templates.single, { ids_of(text) }, options) end
  return rows.fill(caller, templates.pair, { ids_of(text), ids_of(pair) }, options)
end

--- The ids of a text, or of a pair.
---@param text string
---@param options tycho.text.EncodeOptions?
---@return integer[]
function Tokenizer:encode(text, options)
  if type(text) == "table" then check.fail "encode: takes one text; encode_batch takes a list" end
  options = read_options(self, "encode", options, { pair = check.none })
  return (encode_row(self, "encode", text, options.pair, options))
end

--- A model's inputs for a list of texts, each a string or a pair of them.
---@param texts (string|string[])[]
---@param options tycho.text.BatchOptions?
---@return tycho.text.Batch
function Tokenizer:encode_batch(texts, options)
  if type(texts) ~= "table" then check.fail("encode_batch: needs a list of texts, not a %s", type(texts)) end
  options = read_options(self, "encode_batch", options, {
    pad_to = check.none,
    pad_to_multiple_of = 1,
    padding_side = self.defaults.padding_side,
    pad_id = self.pad_id or self.eos_id or 0,
  })
  local batch = {}
  for i, item in ipairs(texts) do
    local pair = type(item) == "table" and item or { item }
    if pair == item and #pair ~= 2 then check.fail("encode_batch: item %d is a list, but not of two texts", i) end
    local ids, type_ids = encode_row(self, "encode_batch", pair[1], pair[2], options)
    batch[i] = { ids = ids, type_ids = type_ids }
  end
  return rows.stack(batch, options, self.defaults.pad_type_id)
end

--- The id of a token as the vocabulary spells it, or nil.
---@param token string
---@return integer?
function Tokenizer:id(token) return self.pipeline.added[token] or self.pipeline.vocabulary[token] end

--- The token of an id, or nil.
---@param id integer
---@return string?
function Tokenizer:token(id) return self.pipeline.tokens[id] end

local function list_of_ids(caller, ids)
  if check.has_values(ids) then
    if ids.ndim > 1 then check.fail("%s: the ids must have one axis, not %s", caller, check.shape_text(ids.shape)) end
    return ids:reshape { -1 }:totable()
  end
  if type(ids) == "number" then return { ids } end
  if type(ids) ~= "table" then check.fail("%s: needs ids, not a %s", caller, type(ids)) end
  return ids
end

--- Decodes ids as they come.
---@class tycho.text.Stream
---@field package pipeline tycho.text.Pipeline
---@field package keeps_special boolean
---@field package decode fun(token: string?): string?
local Stream = {}
Stream.__index = Stream

local function advance(stream, caller, ids)
  local tokens, decode, parts, count = stream.pipeline.tokens, stream.decode, {}, 0
  local is_left_out = stream.keeps_special and {} or stream.pipeline.is_special
  ids = list_of_ids(caller, ids)
  for i = 1, #ids do
    if not tokens[ids[i]] then check.fail("%s: no token has the id %s", caller, tostring(ids[i])) end
  end
  for i = 1, #ids do
    local id = ids[i]
    if not is_left_out[id] then
      count = count + 1
      parts[count] = decode(tokens[id])
    end
  end
  return table.concat(parts)
end

--- The text that these ids add, in whole characters. It may be empty.
---@param ids integer|integer[]|tycho.Tensor
---@return string
function Stream:push(ids) return advance(self, "push", ids) end

--- What was held back: U+FFFD if the ids ended inside a character.
---@return string
function Stream:finish() return self.decode(nil) or "" end

local function new_stream(self, caller, options)
  local keeps_special = check.options(caller, options, { special_tokens = false }).special_tokens
  local decode = self.pipeline.start_decoding()
  return setmetatable({ pipeline = self.pipeline, keeps_special = keeps_special, decode = decode }, Stream)
end

---@param options { special_tokens: boolean? }? special tokens are left out unless told
---@return tycho.text.Stream
function Tokenizer:stream(options) return new_stream(self, "stream", options) end

---@param ids integer|integer[]|tycho.Tensor
---@param options { special_tokens: boolean? }? special tokens are left out unless told
---@return string
function Tokenizer:decode(ids, options)
  local stream = new_stream(self, "decode", options)
  local text = advance(stream, "decode", ids)
  return text .. stream:finish()
end

return Tokenizer
