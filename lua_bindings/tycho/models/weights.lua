--- Reading a folder's safetensors files, and making their tensors a model's variables without a copy.
local ty = require "tycho"
local check = require "tycho.check"
local named = require "tycho.named"
local numbers = require "tycho.numbers"
local common = require "tycho.nn.common"
local Module = require "tycho.nn.module"

local weights = {}

local Blank = {}
local LONGEST_LIST = 6

--- Stands for a parameter until `fill` gives it a value.
---@param shape integer[]
---@return any
function weights.blank(shape)
  return setmetatable({ shape = shape, dtype = "float32" }, Blank)
end

--- Every tensor of a checkpoint, which is one file or the shards that an index names.
---@param source tycho.models.Source
---@return table<string, tycho.Tensor>
function weights.read(source)
  if source:has "model.safetensors" then return source:tensors "model.safetensors" end
  local index = source:json "model.safetensors.index.json" or {}
  if type(index.weight_map) ~= "table" then
    check.fail("models.load: %s has no model.safetensors, and no index of shards", source.name)
  end
  local tensors, shards = {}, {}
  for name, file in pairs(index.weight_map) do
    if type(file) ~= "string" or not file:find "^[^/\\]+%.safetensors$" then
      check.fail("models.load: the shard of %s must be a safetensors file in the model's folder, not %s", name, file)
    end
    shards[file] = shards[file] or source:tensors(file)
    tensors[name] = shards[file][name]
  end
  return tensors
end

--- Calls `visit` for each blank and variable of a model.
---@param model tycho.nn.Module
---@param visit fun(name: string, slot: any, owner: table, key: string|number)
local function each_slot(model, visit)
  Module.each_field(model, function(name, value, owner, key)
    if getmetatable(value) == Blank or ty.is_variable(value) then visit(name, value, owner, key) end
  end)
end

--- What keeps the tensors from being the model's, in words.
---@param model tycho.nn.Module
---@param tensors table<string, tycho.Tensor>
---@return string[]
local function faults_of(model, tensors)
  local found, is_wanted = { missing = {}, unexpected = {}, mismatched = {} }, {}
  each_slot(model, function(name, slot)
    local tensor = tensors[name]
    is_wanted[name] = true
    if not tensor then return table.insert(found.missing, name) end
    local misfit = named.misfit(tensor, slot)
    if slot.dtype:find "float" and not tensor.dtype:find "float" then misfit = tensor.dtype .. ", not floats" end
    if misfit then table.insert(found.mismatched, ("%s (%s)"):format(name, misfit)) end
  end)
  for _, name in ipairs(named.sorted_keys(tensors)) do
    if not is_wanted[name] then table.insert(found.unexpected, name) end
  end
  local faults = {}
  for _, kind in ipairs(named.sorted_keys(found)) do
    local names = found[kind]
    local shown = table.concat(names, ", ", 1, math.min(#names, LONGEST_LIST))
    local rest = #names > LONGEST_LIST and (" and %d more"):format(#names - LONGEST_LIST) or ""
    if #names > 0 then faults[#faults + 1] = kind .. " " .. shown .. rest end
  end
  return faults
end

--- Gives each blank and variable the tensor of its name, and uses the tensors up. Matrices keep their stored dtype.
--- Vectors are too small to gain from 16 bits, and are widened once so that no run has to.
---@param model tycho.nn.Module
---@param tensors table<string, tycho.Tensor>
function weights.fill(model, tensors)
  local faults = faults_of(model, tensors)
  if #faults > 0 then check.fail("models.load: the weights do not suit config.json: %s", table.concat(faults, "; ")) end
  each_slot(model, function(name, slot, owner, key)
    local tensor = tensors[name]
    if tensor.ndim == 1 then tensor = numbers.widen(tensor) end
    if ty.is_variable(slot) then
      slot:assign(tensor:astype(slot.dtype))
    else
      owner[key] = common.parameter(tensor)
    end
  end)
end

return weights
