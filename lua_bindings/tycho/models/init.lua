--- Pretrained models from Hugging Face folders: BERT, GPT-2, the Llama family and ResNet.
local check = require "tycho.check"
local config = require "tycho.models.config"
local Source = require "tycho.models.source"

local models = {}

--- The module for each model_type of config.json.
local FAMILIES = {
  bert = "tycho.models.bert",
  gpt2 = "tycho.models.gpt2",
  llama = "tycho.models.llama",
  mistral = "tycho.models.llama",
  qwen2 = "tycho.models.llama",
  qwen3 = "tycho.models.llama",
  resnet = "tycho.models.resnet",
}

--- Loads a model, in evaluation mode.
---@param name string|table<string, string> a folder, a model on huggingface.co, or its files' bytes by name
---@return any model
function models.load(name, ...)
  if type(name) ~= "string" and type(name) ~= "table" or select("#", ...) > 0 then
    check.fail "models.load: takes one argument: a folder, the name of a model, or a table of its files"
  end
  local source = Source.open(name)
  local given = source:json "config.json" or {}
  if next(given) == nil then check.fail("models.load: %s has no config.json with settings", source.name) end
  local is_timm = given.architecture and not given.model_type
  return require(is_timm and FAMILIES.resnet or config.choose(given, "model_type", FAMILIES))(source, given)
end

return models
