--- The layers that pretrained models share. Each declares its weights as blanks, which a checkpoint fills, so none is
--- drawn or allocated twice. A weight may have 16 or 8 bits; what flows between layers never has fewer than 32.
local ty = require "tycho"
local nn = require "tycho.nn"
local numbers = require "tycho.numbers"
local common = require "tycho.nn.common"
local blank = require("tycho.models.weights").blank

local layers = {}

--- The activations by their names in config.json.
layers.activations = {
  gelu = ty.gelu,
  gelu_new = ty.gelu_tanh,
  gelu_pytorch_tanh = ty.gelu_tanh,
  relu = ty.relu,
  silu = ty.silu,
  swish = ty.silu,
}

-- The int8 form

local GROUP = 32 -- neighbours in a row that share a scale
local ROWS_AT_ONCE = 512 -- so that a large matrix is never whole in float32

--- Replaces a layer's weight by int8 values and their scales, unless its rows do not divide into groups.
---@param layer tycho.nn.Module
local function quantize(layer)
  local matrix = layer.weight
  local outputs, inputs = matrix.shape[1], matrix.shape[2]
  if layer.scales or inputs % GROUP ~= 0 then return end
  local values = nn.buffer(ty.zeros(matrix.shape, { dtype = "int8", device = matrix.device }))
  local scales = nn.buffer(ty.zeros({ outputs, inputs / GROUP }, { device = matrix.device }))
  for first = 1, outputs, ROWS_AT_ONCE do
    local count = math.min(ROWS_AT_ONCE, outputs - first + 1)
    local groups = ty.slice(matrix, first, count):astype("float32"):reshape { count, -1, GROUP }
    local steps = groups:abs():max(-1) / 127
    local divisors = ty.where(steps:eq(0), 1, steps):unsqueeze(-1)
    values:assign_slice((groups / divisors):round():astype("int8"):flatten(2), first, 1)
    scales:assign_slice(steps, first, 1)
  end
  layer.weight, layer.scales = values, scales
  matrix:free()
  ty.trim(values.device) -- nothing will ask for a buffer of that size again
end

--- x times the transpose of a layer's weight in either form, plus its bias.
---@param layer tycho.nn.Module
---@param x tycho.Tensor
---@return tycho.Tensor
local function project(layer, x)
  if layer.scales then return ty.quantized_linear(x, layer.weight, layer.scales, layer.bias) end
  return ty.linear(x, layer.weight, layer.bias)
end

-- Layers

local Linear = nn.Module:extend "Linear"
layers.Linear, Linear.forward, Linear.quantize = Linear, project, quantize

---@param inputs integer
---@param outputs integer
---@param options { bias: boolean? }?
function Linear:init(inputs, outputs, options)
  self.weight = blank { outputs, inputs }
  if not options or options.bias then self.bias = blank { outputs } end
end

--- Rows count from 0, as token ids do. `project` is the output layer of a model whose weights are tied.
local Embedding = nn.Module:extend "Embedding"
layers.Embedding, Embedding.project, Embedding.quantize = Embedding, project, quantize

---@param rows integer
---@param width integer
function Embedding:init(rows, width)
  self.weight = blank { rows, width }
end

---@param ids tycho.Tensor
---@return tycho.Tensor
function Embedding:forward(ids)
  local places = { origin = 0, from_end = false }
  local vectors = numbers.widen(ty.take(self.weight, ids, 1, places))
  if not self.scales then return vectors end
  local scales = ty.take(self.scales, ids, 1, places):unsqueeze(-1)
  return (vectors:reshape { ids.size, -1, GROUP } * scales:reshape { ids.size, -1, 1 }):reshape(vectors.shape)
end

local RMSNorm = nn.Module:extend "RMSNorm"
layers.RMSNorm = RMSNorm

---@param width integer
---@param eps number
function RMSNorm:init(width, eps)
  self.weight, self.eps = blank { width }, eps
end

---@param x tycho.Tensor
---@return tycho.Tensor
function RMSNorm:forward(x)
  return ty.rms_norm(x, self.weight, { eps = self.eps })
end

-- Attention

--- [N, L, heads * width] as [N, heads, L, width].
---@param x tycho.Tensor
---@param width integer of one head
---@return tycho.Tensor
function layers.split_heads(x, width)
  return x:reshape(common.shape_from(x, { 1, 2 }, math.floor(x.shape[3] / width), width)):transpose(2, 3)
end

--- [N, heads, L, width] as [N, L, heads * width].
---@param x tycho.Tensor
---@return tycho.Tensor
function layers.merge_heads(x)
  return x:transpose(2, 3):flatten(3)
end

return layers
