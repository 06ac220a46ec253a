--- Layers without parameters.
local ty = require "tycho"
local check = require "tycho.check"
local numbers = require "tycho.numbers"
local Module = require "tycho.nn.module"

---@class tycho.nn.ReLU: tycho.nn.Module
---@overload fun(...): any
local ReLU = Module:extend "ReLU"

---@param x tycho.Operand
---@return tycho.Tensor
function ReLU.forward(_, x)
  return ty.relu(x)
end

---@class tycho.nn.GELU: tycho.nn.Module
---@overload fun(...): any
local GELU = Module:extend "GELU"

---@param options { approximate: "none"|"tanh"|nil }?
function GELU:init(options)
  local form = check.options("GELU", options, { approximate = "none" }).approximate
  self.activation = ({ none = ty.gelu, tanh = ty.gelu_tanh })[form]
  if not self.activation then check.fail('GELU: approximate must be "none" or "tanh", not "%s"', form) end
end

---@param x tycho.Operand
---@return tycho.Tensor
function GELU:forward(x)
  return self.activation(x)
end

---@class tycho.nn.Dropout: tycho.nn.Module
---@overload fun(...): any
local Dropout = Module:extend "Dropout"

---@param p number? the chance that an element is dropped
function Dropout:init(p)
  self.p = numbers.check("Dropout", "the probability", p or 0.5, "from 0 to 1")
end

---@param x tycho.Operand
---@return tycho.Tensor
function Dropout:forward(x)
  x = check.tensor(x, "Dropout")
  if not self.training or self.p == 0 then return x end
  local is_kept = ty.rand(x:shape_of(), { device = x.device }):donate():ge(self.p)
  return ty.where(is_kept, (x * (self.p < 1 and 1 / (1 - self.p) or 0.0)):donate(), 0)
end

---@class tycho.nn.MaxPool2d: tycho.nn.Module
---@overload fun(...): any
local MaxPool2d = Module:extend "MaxPool2d"

---@param kernel integer|integer[]
---@param options { stride: any, padding: any, dilation: any, ceil_mode: boolean? }?
function MaxPool2d:init(kernel, options)
  local defaults = { stride = check.none, padding = check.none, dilation = check.none, ceil_mode = false }
  self.window = check.options("MaxPool2d", options, defaults)
  self.window.kernel = type(kernel) == "table" and kernel or check.count("MaxPool2d", "kernel", kernel, 1)
end

---@param x tycho.Operand [..., H, W]
---@return tycho.Tensor
function MaxPool2d:forward(x)
  return ty.max_pool2d(x, self.window)
end

---@class tycho.nn.Flatten: tycho.nn.Module
---@overload fun(...): any
local Flatten = Module:extend "Flatten"

---@param first integer? 2 unless given, which keeps the batch axis
---@param last integer?
function Flatten:init(first, last)
  self.first, self.last = first or 2, last or -1
  if type(self.first) ~= "number" or type(self.last) ~= "number" then
    check.fail "Flatten: takes a first and a last axis"
  end
end

---@param x tycho.Operand
---@return tycho.Tensor
function Flatten:forward(x)
  return ty.flatten(x, self.first, self.last)
end

return { ReLU = ReLU, GELU = GELU, Dropout = Dropout, MaxPool2d = MaxPool2d, Flatten = Flatten }
