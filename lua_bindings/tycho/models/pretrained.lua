--- The base class of the models that `models.load` gives. A family describes its checkpoints in class fields, declares
--- its layers in `build`, and keeps the checkpoint's names for them, less the prefix.
local ty = require "tycho"
local nn = require "tycho.nn"
local check = require "tycho.check"
local named = require "tycho.named"
local common = require "tycho.nn.common"
local config = require "tycho.models.config"
local weights = require "tycho.models.weights"
local text = require "tycho.text"

---@class tycho.models.Model: tycho.nn.Module
---@field architectures table<string, any> those that the family implements
---@field defaults table<string, any> for config.json
---@field fixed table<string, any> the settings of config.json that have only one supported value
---@field files string[] what the model reads besides its config and weights
---@field prefix string that the names of a checkpoint may have
---@field leftovers string[] patterns for the tensors of a checkpoint that are no weights of this model
---@field source tycho.models.Source
---@field config table<string, any>
local Model = nn.Module:extend "Model"

Model.architectures, Model.defaults, Model.fixed, Model.files, Model.prefix, Model.leftovers = {}, {}, {}, {}, "", {}

local FIXED_FOR_ALL = { quantization_config = false, auto_map = false, pruned_heads = false }

--- A table in which the module does not look for parameters.
local function private()
  return setmetatable({}, {})
end

--- The names that config.json gives its classes, by their ids from 0. They are a list, or an object whose keys are ids.
---@param given table
---@return table<integer, string>?
local function labels_of(given)
  local names, labels = given.id2label or given.label_names, {}
  if type(names) ~= "table" then return nil end
  for key, label in pairs(names) do
    local id = type(key) == "number" and key - 1 or tonumber(key)
    if not id then check.fail("models: config.json: the label '%s' has the id '%s', which is no number", label, key) end
    ---@cast id -nil
    labels[id] = label
  end
  return labels
end

--- The checkpoint's tensors by the model's names for them. Notes how each was stored, for `save`.
---@param model tycho.models.Model
---@return table<string, tycho.Tensor>
local function read_tensors(model)
  local tensors = {}
  for stored, tensor in pairs(weights.read(model.source)) do
    local name = model:name_of(stored:sub(1, #model.prefix) == model.prefix and stored:sub(#model.prefix + 1) or stored)
    local is_weight = true
    for _, pattern in ipairs(model.leftovers) do
      is_weight = is_weight and not name:find(pattern)
    end
    if tensors[name] then check.fail("models.load: the checkpoint has %s under two names", name) end
    if is_weight then tensors[name], model._stored_names[name] = tensor, stored end
    if model:is_stored_transposed(name) and tensor.ndim == 2 then
      tensors[name] = tensor:donate():transpose():donate():clone()
    end
  end
  return tensors
end

--- The names and shapes of a model's variables, which config.json describes for as long as they stay as loaded.
---@param state table<string, tycho.Tensor>
---@return string
local function outline(state)
  local lines = {}
  for i, name in ipairs(named.sorted_keys(state)) do
    lines[i] = name .. check.shape_text(state[name].shape)
  end
  return table.concat(lines)
end

---@param source tycho.models.Source
---@param given table its config.json
function Model:init(source, given)
  self._arguments, self._stored_names, self._compiled = ("%q"):format(source.name), private(), private()
  config.insist("config.json", given, FIXED_FOR_ALL)
  config.insist("config.json", given, self.fixed)
  self.source, self.config, self.labels = source, config.complete(given, self.defaults), labels_of(given)
  self.config.architectures = type(given.architectures) == "table" and given.architectures[1] or given.architectures
  if self.config.architectures then config.choose(self.config, "architectures", self.architectures) end
  source:fetch(self.files)
  self:build(self.config)
  source:fetch { "model.safetensors" }
  local tensors = read_tensors(self)
  source:forget_tensors()
  self:reconcile(tensors)
  weights.fill(self, tensors)
  self._outline = outline(self:state())
  self:eval()
end

--- The model's name for a tensor of a checkpoint.
---@param stored string
---@return string
function Model.name_of(_, stored)
  return stored
end

---@type fun(self: tycho.models.Model, name: string): boolean
Model.is_stored_transposed = function() return false end

--- Settles what only the checkpoint's tensors tell, by changing them or the model.
---@type fun(self: tycho.models.Model, tensors: table<string, tycho.Tensor>)
Model.reconcile = function() end

--- How many classes a classifier of transformers has.
---@return integer
function Model:class_count()
  if self.labels then return #named.sorted_keys(self.labels) end
  return self.config.num_labels and config.count(self.config, "num_labels") or 2
end

--- The tokenizer in the model's folder, which is read at the first call.
---@return any
function Model:tokenizer()
  if not self.source:has "tokenizer.json" then check.fail("models: %s has no tokenizer.json", self.source.name) end
  self._tokenizer = self._tokenizer or text.load(self.source.place)
  return self._tokenizer
end

--- Token ids as an [N, L] tensor that fits the model's context.
---@param ids tycho.Operand
---@return tycho.Tensor
function Model:check_ids(ids)
  local name = self.class_name
  local tensor = common.shaped(name, "the ids", common.positions(name, "the ids", ids), { "N", "L" })
  if tensor.shape[2] == -1 then check.fail("%s: a graph must know how many tokens the ids have", name) end
  if tensor.shape[2] > self.context_length then
    check.fail("%s: %d tokens do not fit the context length of %d", name, tensor.shape[2], self.context_length)
  end
  return tensor
end

--- Drops the plans that the model's methods have compiled, and the memory that they hold.
function Model:forget_plans()
  self._compiled = private()
end

--- Training may follow a change of layers, and has no use for the plans.
---@param is_training boolean?
function Model:train(is_training)
  nn.Module.train(self, is_training)
  if is_training ~= false then self:forget_plans() end
  return self
end

---@param target string|tycho.Device
function Model:to(target)
  nn.Module.to(self, target)
  self:forget_plans()
  return self
end

--- Calls a method of the layers that have it.
---@param method string
---@return tycho.models.Model self
function Model:convert(method)
  self:forget_plans()
  nn.Module.each_field(self, function(_, value)
    if nn.Module.is_module(value) and value[method] then value[method](value) end
  end)
  return self
end

--- Turns the weights of the linear layers into int8, for faster decoding in less memory.
---@return tycho.models.Model self
function Model:quantize()
  return self:convert "quantize"
end

--- Writes a folder that `models.load` and the model's home framework open.
---@param folder string
function Model:save(folder)
  if type(folder) ~= "string" or folder == "" then check.fail "save: needs the path of a folder" end
  local state, stored = self:state(), {}
  if outline(state) ~= self._outline then
    check.fail "save: config.json no longer describes this model's layers; use ty.save(path, model:state())"
  end
  for name, tensor in pairs(state) do
    stored[self._stored_names[name] or name] = self:is_stored_transposed(name) and tensor:transpose() or tensor
  end
  for _, file in ipairs { "config.json", check.unpack(self.files) } do
    self.source:copy(file, folder)
  end
  ty.save(folder .. "/model.safetensors", stored, { metadata = { format = "pt" } })
end

return Model
