--- A device that rounds every float to a lower precision and keeps its dtype, to show what a model would lose.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.devices.common"

---@alias tycho.devices.Rounding fun(x: tycho.Tensor): tycho.Tensor from float64 to float64

--- Rounds as an IEEE format with these many bits would: halves to even, with subnormals, and too much to infinity.
---@param exponent_bits integer
---@param mantissa_bits integer
---@return tycho.devices.Rounding
local function float_rounding(exponent_bits, mantissa_bits)
  local top = 2 ^ (exponent_bits - 1) - 1
  local least_normal, greatest = 2 ^ (1 - top), (2 - 2 ^ -mantissa_bits) * 2 ^ top
  return function(x)
    local exponent = ty.floor(x:abs():clamp(least_normal, greatest):log() / math.log(2))
    local spacing = 2 ^ (exponent - mantissa_bits)
    local rounded = ty.round(x / spacing) * spacing
    return ty.where(rounded:abs():gt(greatest), ty.where(x:gt(0), math.huge, -math.huge), rounded)
  end
end

--- Rounds to evenly spaced levels about zero, the last of which is the tensor's greatest finite magnitude.
---@param bits integer
---@return tycho.devices.Rounding
local function integer_rounding(bits)
  return function(x)
    local greatest = ty.where(x:abs():lt(math.huge), x:abs(), 0):max()
    local spacing = ty.where(greatest:gt(0), greatest / (2 ^ (bits - 1) - 1), 1)
    return ty.round(x / spacing) * spacing
  end
end

local ALIASES = { float16 = "e5m10", bfloat16 = "e8m7", tfloat32 = "e8m10", float32 = "e8m23" }

---@param precision string
---@return tycho.devices.Rounding
local function rounding_to(precision)
  local exponent, mantissa = (ALIASES[precision] or precision):match "^e([2-8])m(%d+)$"
  local mantissa_bits, bits = tonumber(mantissa or ""), tonumber(precision:match "^int(%d+)$" or "")
  if mantissa_bits and mantissa_bits <= 23 then return float_rounding(tonumber(exponent) or 0, mantissa_bits) end
  if not bits or bits < 2 or bits > 32 then
    check.fail('quantized: the precision must be "float16", "bfloat16", "tfloat32", "float32", "e2m0" to "e8m23", '
      .. 'or "int2" to "int32", not "%s"', precision)
  end
  return integer_rounding(bits or 0)
end

---@param options { name: string?, over: string|tycho.Device?, precision: string? }?
---@return tycho.Device
return function(options)
  local given = common.options("quantized", options, { precision = "bfloat16" })
  local round = rounding_to(given.precision)

  local function hold(self, x)
    local needs_rounding = common.is_float(x) and x.size > 0
    return self:wrap(needs_rounding and round(x:astype "float64"):astype(x.dtype) or x)
  end

  return ty.register_device(given.name, {
    over = given.over,
    description = "rounds to " .. given.precision,
    copy_to = function(self, x) return hold(self, x:to(self.over)) end,
    execute = function(self, op)
      for i, input in ipairs(op.inputs) do -- data from elsewhere is rounded on its way in, but a Lua number is not
        if input and common.is_float(input) and input.ndim > 0 then op.inputs[i] = input:to(self) end
      end
      if common.is_view[op.name] then return self:forward(op) end
      return check.unpack(common.map({ self:forward(op) }, function(result) return hold(self, self:unwrap(result)) end))
    end,
  })
end
