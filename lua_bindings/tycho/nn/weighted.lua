--- Layers that apply a weight: Linear, Conv2d and Embedding.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.nn.common"
local Module = require "tycho.nn.module"

--- Draws a weight [outputs, ...] and a bias within 1 / sqrt(the inputs to one output).
---@param layer tycho.nn.Module
---@param shape integer[]
---@param has_bias boolean
local function add_weights(layer, shape, has_bias)
  local fan_in = 1
  for axis = 2, #shape do
    fan_in = fan_in * shape[axis]
  end
  layer.weight = common.uniform(shape, fan_in ^ -0.5)
  if has_bias then layer.bias = common.uniform({ shape[1] }, fan_in ^ -0.5) end
end

---@class tycho.nn.Linear: tycho.nn.Module
---@overload fun(...): any
local Linear = Module:extend "Linear"

---@param inputs integer
---@param outputs integer
---@param options { bias: boolean? }?
function Linear:init(inputs, outputs, options)
  local given = check.options("Linear", options, { bias = true })
  inputs, outputs = check.count("Linear", "inputs", inputs, 1), check.count("Linear", "outputs", outputs, 1)
  add_weights(self, { outputs, inputs }, given.bias)
end

---@param x tycho.Operand [..., inputs]
---@return tycho.Tensor
function Linear:forward(x)
  return ty.linear(x, self.weight, self.bias)
end

---@class tycho.nn.Conv2d: tycho.nn.Module
---@overload fun(...): any
local Conv2d = Module:extend "Conv2d"

---@param name string
---@param value integer|integer[]
---@return integer[]
local function pair(name, value)
  local both = type(value) == "table" and value or { value, value }
  if #both > 2 then check.fail("Conv2d: %s must be one number or two, not %d", name, #both) end
  return { check.count("Conv2d", name, both[1], 1), check.count("Conv2d", name, both[2], 1) }
end

--- The padding { top, left, bottom, right } that a name stands for: "valid" is none, and "same" keeps an image's size.
---@param name string
---@param kernel integer[]
---@param window { stride: integer[], dilation: integer[] }
---@return integer[]
local function named_padding(name, kernel, window)
  if name == "valid" then return { 0, 0, 0, 0 } end
  if name ~= "same" then check.fail('Conv2d: padding must be numbers, "same" or "valid", not "%s"', name) end
  local padding = {}
  for axis = 1, 2 do
    if window.stride[axis] ~= 1 then check.fail 'Conv2d: padding "same" needs a stride of 1' end
    local total = window.dilation[axis] * (kernel[axis] - 1)
    padding[axis], padding[axis + 2] = math.floor(total / 2), math.ceil(total / 2)
  end
  return padding
end

---@param inputs integer channels
---@param outputs integer channels
---@param kernel integer|integer[]
---@param options { stride: any, padding: any, dilation: any, groups: integer?, bias: boolean? }?
function Conv2d:init(inputs, outputs, kernel, options)
  local defaults = { stride = check.none, padding = check.none, dilation = check.none, groups = 1, bias = true }
  local given = check.options("Conv2d", options, defaults)
  inputs, outputs = check.count("Conv2d", "inputs", inputs, 1), check.count("Conv2d", "outputs", outputs, 1)
  local groups, size = check.count("Conv2d", "groups", given.groups, 1), pair("kernel", kernel)
  if inputs % groups ~= 0 or outputs % groups ~= 0 then
    check.fail("Conv2d: %d groups do not divide %d inputs and %d outputs", groups, inputs, outputs)
  end
  self.window = { stride = pair("stride", given.stride or 1), dilation = pair("dilation", given.dilation or 1) }
  self.window.groups = groups
  self.window.padding = given.padding
  if type(given.padding) == "string" then self.window.padding = named_padding(given.padding, size, self.window) end
  add_weights(self, { outputs, math.floor(inputs / groups), size[1], size[2] }, given.bias)
end

---@param x tycho.Operand [N, inputs, H, W]
---@return tycho.Tensor
function Conv2d:forward(x)
  return ty.conv2d(x, self.weight, self.bias, self.window)
end

---@class tycho.nn.Embedding: tycho.nn.Module
---@overload fun(...): any
local Embedding = Module:extend "Embedding"

---@param rows integer
---@param width integer
---@param options { origin: integer?, padding_idx: integer? }?
function Embedding:init(rows, width, options)
  local given = check.options("Embedding", options, { origin = 1, padding_idx = check.none })
  common.check_origin("Embedding", given.origin)
  rows, width = check.count("Embedding", "rows", rows, 1), check.count("Embedding", "width", width, 1)
  self.origin = given.origin
  self.weight = common.parameter(ty.randn { rows, width })
  if given.padding_idx == nil then return end
  self.padding_idx = check.count("Embedding", "padding_idx", given.padding_idx, given.origin)
  local row = self.padding_idx - self.origin + 1
  if row > rows then check.fail("Embedding: padding_idx %d is past the %d rows", self.padding_idx, rows) end
  self.weight:assign_slice(0, row, 1)
end

---@param ids tycho.Operand integers of any shape
---@param options { origin: integer? }?
---@return tycho.Tensor
function Embedding:forward(ids, options)
  local origin = check.options("Embedding", options, { origin = self.origin }).origin
  ids = common.positions("Embedding", "the ids", ids)
  common.check_origin("Embedding", origin)
  local places = { origin = origin, from_end = false }
  local vectors = check.on_behalf("Embedding: the ids", ty.take, self.weight, ids, 1, places)
  if not self.padding_idx then return vectors end
  local is_padding = ids:astype("int64"):eq(self.padding_idx - self.origin + origin)
  return ty.where(is_padding:unsqueeze(-1), ty.stop_gradient(vectors), vectors)
end

return { Linear = Linear, Conv2d = Conv2d, Embedding = Embedding }
