--- Puts the stages of a tokenizer.json together.
local added_tokens = require "tycho.text.added_tokens"
local decoders = require "tycho.text.decoders"
local models = require "tycho.text.models"
local normalizers = require "tycho.text.normalizers"
local pre_tokenizers = require "tycho.text.pre_tokenizers"
local reading = require "tycho.text.reading"
local templates = require "tycho.text.templates"

local field = reading.field

---@class tycho.text.Pipeline
---@field vocabulary table<string, integer> the model's
---@field added table<string, integer>
---@field tokens table<integer, string> of both
---@field is_special table<integer, boolean>
---@field templates { single: table[], pair: table[] }
---@field start_decoding fun(): fun(token: string?): string?
---@field ids_of fun(text: string, ignores_special: boolean): integer[] of valid UTF-8, before any template

--- Gives the finders of the tokens that are sought in the original text, and in the normalized text.
local function read_added_tokens(pipeline, entries, normalize)
  local original, normalized = {}, {}
  for _, entry in ipairs(entries) do
    local content = field(entry, "content", "string")
    local token = { id = pipeline.vocabulary[content] or reading.id(entry.id, content) }
    for _, flag in ipairs { "special", "single_word", "lstrip", "rstrip" } do
      token[flag] = field(entry, flag, "boolean", false)
    end
    local is_normalized = field(entry, "normalized", "boolean", not token.special)
    local sought = is_normalized and normalize(content) or content
    if sought ~= "" then (is_normalized and normalized or original)[sought] = token end
    pipeline.added[content], pipeline.tokens[token.id], pipeline.is_special[token.id] = token.id, sought, token.special
  end
  return added_tokens(original), added_tokens(normalized)
end

---@param file any the decoded JSON
---@return tycho.text.Pipeline
return function(file)
  local add_words, vocabulary, tokens = models(field(file, "model", "table"))
  local normalizing = reading.steps(file.normalizer, "normalizers")
  local normalize = normalizers(normalizing)
  local words_of = pre_tokenizers(reading.steps(file.pre_tokenizer, "pretokenizers"), #normalizing > 0)
  local pipeline = {
    vocabulary = vocabulary,
    tokens = tokens,
    added = {},
    is_special = {},
    templates = templates(reading.steps(file.post_processor, "processors")),
    start_decoding = decoders(file.decoder),
  }
  local cut_original, cut_normalized = read_added_tokens(pipeline, field(file, "added_tokens", "table", {}), normalize)

  function pipeline.ids_of(text, ignores_special)
    local ids = {}
    for i, part in ipairs(cut_original(text, ignores_special)) do
      for j, piece in ipairs(type(part) == "string" and cut_normalized(normalize(part), ignores_special) or { part }) do
        if type(piece) == "string" then
          add_words(words_of(piece, i == 1 and j == 1), ids)
        else
          ids[#ids + 1] = piece
        end
      end
    end
    return ids
  end

  return pipeline
end
