--- What layers, losses and optimizers share in handling numbers: the ranges of settings, and working precision.
local check = require "tycho.check"

local numbers = {}

local ranges = {
  ["at least 0"] = function(value) return value >= 0 end,
  ["above 0"] = function(value) return value > 0 end,
  ["from 0 to 1"] = function(value) return value >= 0 and value <= 1 end,
  ["at least 0 and below 1"] = function(value) return value >= 0 and value < 1 end,
}

--- Refuses anything but a number in the range. NaN is in none.
---@param caller string
---@param name string
---@param value any
---@param range "at least 0"|"above 0"|"from 0 to 1"|"at least 0 and below 1"
---@return number
function numbers.check(caller, name, value, range)
  if type(value) ~= "number" or not ranges[range](value) then
    check.fail("%s: %s must be a number %s, not %s", caller, name, range, tostring(value))
  end
  return value
end

--- The dtype to compute in: 16-bit floats have too little range for squares and too few digits for running sums.
---@param dtype string
---@return string
function numbers.working_dtype(dtype)
  return dtype == "float64" and dtype or "float32"
end

--- x in a dtype, and x itself if it has that already, so that a variable is not read.
---@param x tycho.Tensor
---@param dtype string
---@return tycho.Tensor
function numbers.cast(x, dtype)
  return x.dtype == dtype and x or x:astype(dtype)
end

--- x in its working dtype.
---@param x tycho.Tensor
---@return tycho.Tensor
function numbers.widen(x)
  return numbers.cast(x, numbers.working_dtype(x.dtype))
end

return numbers
