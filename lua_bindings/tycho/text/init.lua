--- Tokenizers from Hugging Face's tokenizer.json.
require "tycho" -- which tells errors where the package ends and the script begins
local check = require "tycho.check"
local Folder = require "tycho.folder"
local json = require "tycho.json"
local paths = require "tycho.paths"
local read_pipeline = require "tycho.text.pipeline"
local reading = require "tycho.text.reading"
local Tokenizer = require "tycho.text.tokenizer"

local field = reading.field

local text = {}

local STRATEGIES = { LongestFirst = "longest_first", OnlyFirst = "only_first", OnlySecond = "only_second" }

--- A configuration names a token with a string, or with an object that has its content.
local function id_named(tokenizer, name) return tokenizer:id(type(name) == "table" and name.content or name) end

local function size_of(tokens)
  local size = 0
  for id in pairs(tokens) do
    if id >= size then size = id + 1 end
  end
  return size
end

local function new_tokenizer(file, config)
  local pipeline = read_pipeline(file)
  local tokenizer = setmetatable({ pipeline = pipeline, size = size_of(pipeline.tokens) }, Tokenizer)
  local truncation, padding = field(file, "truncation", "table", {}), field(file, "padding", "table", {})
  tokenizer.defaults = {
    truncation = STRATEGIES[truncation.strategy] or "longest_first",
    truncation_side = field(config, "truncation_side", "string", truncation.direction or "right"):lower(),
    padding_side = field(config, "padding_side", "string", padding.direction or "right"):lower(),
    pad_type_id = field(padding, "pad_type_id", "number", 0),
  }
  local limit = field(config, "model_max_length", "number", truncation.max_length or math.huge)
  tokenizer.max_length = limit < 2 ^ 31 and limit or nil -- 1e30 stands for none
  tokenizer.bos_id, tokenizer.eos_id = id_named(tokenizer, config.bos_token), id_named(tokenizer, config.eos_token)
  tokenizer.pad_id = id_named(tokenizer, config.pad_token)
    or padding.pad_id
    or tokenizer:id "[PAD]"
    or tokenizer:id "<pad>"
  return tokenizer
end

--- Gives the tokenizer's file, its configuration, and what messages call the first.
local function read_files(place)
  if type(place) ~= "table" and not (type(place) == "string" and paths.is_folder(place)) then
    return json.load(place, "text.load"), {}, place
  end
  local folder = Folder.open("text.load", place)
  local path = folder:path "tokenizer.json"
  return json.decode(folder:read "tokenizer.json", "text.load: " .. path), folder:json "tokenizer_config.json", path
end

--- Loads a tokenizer.json, or the one in a folder together with any tokenizer_config.json.
---@param place string|table<string, string> a path, or the bytes of a folder's files by name
---@return tycho.text.Tokenizer
function text.load(place)
  local file, config, path = read_files(place)
  local succeeded, result = pcall(new_tokenizer, file, config or {})
  if succeeded then return result end
  if type(result) == "table" then check.fail("text.load: %s: %s", path, rawget(result, "refusal")) end
  error(result, 0)
end

return text
