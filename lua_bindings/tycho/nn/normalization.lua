--- LayerNorm and BatchNorm2d.
local ty = require "tycho"
local check = require "tycho.check"
local numbers = require "tycho.numbers"
local common = require "tycho.nn.common"
local Module = require "tycho.nn.module"

---@class tycho.nn.LayerNorm: tycho.nn.Module
---@overload fun(...): any
local LayerNorm = Module:extend "LayerNorm"

---@param shape integer|integer[] the last axes of the input, which are normalized together
---@param options { eps: number?, elementwise_affine: boolean?, bias: boolean? }?
function LayerNorm:init(shape, options)
  local given = check.options("LayerNorm", options, { eps = 1e-5, elementwise_affine = true, bias = true })
  local lengths = type(shape) == "table" and shape or { shape }
  self.eps, self.shape, self.axes = numbers.check("LayerNorm", "eps", given.eps, "at least 0"), {}, {}
  for i = 1, math.max(#lengths, 1) do
    self.shape[i], self.axes[i] = check.count("LayerNorm", "a length", lengths[i], 1), -i
  end
  if not given.elementwise_affine then return end
  self.weight = common.parameter(ty.ones(self.shape))
  if given.bias then self.bias = common.parameter(ty.zeros(self.shape)) end
end

---@param x tycho.Operand
---@return tycho.Tensor
function LayerNorm:forward(x)
  x = check.tensor(x, "LayerNorm")
  local shape = check.shape("LayerNorm", x)
  for i, length in ipairs(self.shape) do
    if shape[#shape - #self.shape + i] ~= length then
      check.fail("LayerNorm: the input %s must end in %s", check.shape_text(shape), check.shape_text(self.shape))
    end
  end
  return ty.layer_norm(x, self.weight, self.bias, { axes = self.axes, eps = self.eps })
end

---@class tycho.nn.BatchNorm2d: tycho.nn.Module
---@overload fun(...): any
local BatchNorm2d = Module:extend "BatchNorm2d"

local BESIDE_CHANNELS = { 1, 3, 4 }

---@param channels integer
---@param options { eps: number?, momentum: number?, affine: boolean?, track_running_stats: boolean? }?
function BatchNorm2d:init(channels, options)
  local defaults = { eps = 1e-5, momentum = 0.1, affine = true, track_running_stats = true }
  local given = check.options("BatchNorm2d", options, defaults)
  self.channels = check.count("BatchNorm2d", "channels", channels, 1)
  self.eps = numbers.check("BatchNorm2d", "eps", given.eps, "at least 0")
  self.momentum = numbers.check("BatchNorm2d", "momentum", given.momentum, "from 0 to 1")
  local shape = { self.channels }
  if given.affine then
    self.weight, self.bias = common.parameter(ty.ones(shape)), common.parameter(ty.zeros(shape))
  end
  if given.track_running_stats then
    self.running_mean, self.running_var = Module.buffer(ty.zeros(shape)), Module.buffer(ty.ones(shape))
    self.num_batches_tracked = Module.buffer(ty.zeros({}, { dtype = "int64" }))
  end
end

--- A vector shaped to broadcast over images, for one op to use up.
---@param vector tycho.Tensor?
---@return tycho.Tensor?
local function per_channel(vector)
  return vector and vector:reshape({ -1, 1, 1 }):donate()
end

---@param layer tycho.nn.BatchNorm2d
---@param x tycho.Tensor
---@param mean tycho.Tensor
---@param variance tycho.Tensor the biased one
local function track(layer, x, mean, variance)
  local count = ty.shape_of(x, BESIDE_CHANNELS):prod():astype(variance.dtype)
  local unbiased = ty.stop_gradient(variance) * count / (count - 1)
  layer.running_mean:assign_add((ty.stop_gradient(mean) - layer.running_mean) * layer.momentum)
  layer.running_var:assign_add((unbiased - layer.running_var) * layer.momentum)
  layer.num_batches_tracked:assign_add(1)
end

--- Each pass over the batch costs one or two more in the gradient, so all that can be is done to the statistics.
---@param layer tycho.nn.BatchNorm2d
---@param x tycho.Tensor float32 or float64
---@return tycho.Tensor
local function by_batch_statistics(layer, x)
  local mean = x:mean(BESIDE_CHANNELS)
  local deviations = x - mean:reshape { -1, 1, 1 }
  local rest = ty.stop_gradient(deviations):mean(BESIDE_CHANNELS) -- what rounding the mean left
  local variance = ((deviations * deviations):mean(BESIDE_CHANNELS) - rest * rest):relu()
  if layer.running_mean then track(layer, x, mean, variance) end
  local scale = ty.rsqrt(variance + layer.eps)
  if layer.weight then scale = scale * layer.weight end
  local shift = (layer.bias or 0) - rest * scale
  return (deviations:donate() * per_channel(scale)):donate() + per_channel(shift)
end

---@param layer tycho.nn.BatchNorm2d
---@param x tycho.Tensor
---@return tycho.Tensor
local function by_running_statistics(layer, x)
  local scale = ty.rsqrt(layer.running_var + layer.eps)
  if layer.weight then scale = scale * layer.weight end
  local y = (x - per_channel(layer.running_mean)):donate() * per_channel(scale)
  return layer.bias and y:donate() + per_channel(layer.bias) or y
end

---@param x tycho.Operand [N, channels, H, W]
---@return tycho.Tensor
function BatchNorm2d:forward(x)
  x = common.shaped("BatchNorm2d", "the input", x, { "N", self.channels, "H", "W" })
  if self.running_mean and not self.training then return by_running_statistics(self, x) end
  if x.size >= 0 and x.size < 2 * self.channels then
    check.fail("BatchNorm2d: a batch needs two values for each channel, but is %s", check.shape_text(x.shape))
  end
  local y = by_batch_statistics(self, numbers.widen(x))
  local keeps_dtype = x.dtype:find "float" and (not self.weight or self.weight.dtype == x.dtype)
  return keeps_dtype and numbers.cast(y, x.dtype) or y
end

return { LayerNorm = LayerNorm, BatchNorm2d = BatchNorm2d }
