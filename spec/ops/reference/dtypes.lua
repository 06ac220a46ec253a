-- The dtypes in plain Lua. A bool is 0 or 1, and a uint64 past 2^63 is the negative integer with its bits.
local dtypes = {}

local BOOL, INTEGER, FLOAT = 1, 2, 3

local function float(format, precision, greatest_exponent)
  return {
    category = FLOAT,
    format = format,
    width = format:packsize(),
    precision = precision,
    least_exponent = 1 - greatest_exponent,
    epsilon = 2.0 ^ (1 - precision),
    tiniest = 2.0 ^ (2 - greatest_exponent - precision),
    most = (2 - 2.0 ^ (1 - precision)) * 2.0 ^ greatest_exponent,
  }
end

local function integer(format)
  local width, signed = format:packsize(), format:find "i" ~= nil
  local most = -1 >> (64 - 8 * width + (signed and 1 or 0))
  local least = signed and ~most or 0
  return { category = INTEGER, format = format, width = width, signed = signed, least = least, most = most }
end

local facts = {
  float64 = float("d", 53, 1023),
  float32 = float("f", 24, 127),
  float16 = float("I2", 11, 15),
  bfloat16 = float("I2", 8, 127),
  bool = { category = BOOL, format = "B", width = 1, least = 0, most = 1 },
}
for width in ("1248"):gmatch "." do
  facts["int" .. 8 * width], facts["uint" .. 8 * width] = integer("i" .. width), integer("I" .. width)
end
dtypes.facts = facts

dtypes.FLOATS = "float64 float32 float16 bfloat16"
dtypes.INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
dtypes.NUMBERS = dtypes.FLOATS .. " " .. dtypes.INTEGERS
dtypes.ALL = dtypes.NUMBERS .. " bool"

function dtypes.is_float(dtype)
  return facts[dtype].category == FLOAT
end

function dtypes.is_half(dtype)
  return dtype == "float16" or dtype == "bfloat16"
end

-- What a function of real numbers gives for this dtype.
function dtypes.real(dtype)
  return dtypes.is_float(dtype) and dtype or "float32"
end

function dtypes.to_real(value, dtype)
  return dtype == "uint64" and value < 0 and (value >> 11) * 2048.0 + (value & 2047) or value * 1.0
end

function dtypes.less(a, b, dtype)
  if dtype == "uint64" then return math.ult(a, b) end
  return a < b
end

-- To the nearest whole number, and halves to the even one. The sign of a zero is kept.
function dtypes.rint(x)
  if x == 0 or math.abs(x) >= 2 ^ 52 then return x end
  return x < 0 and -(-x + 2 ^ 52 - 2 ^ 52) or x + 2 ^ 52 - 2 ^ 52
end

local function exponent_of(x, fact)
  return math.max(math.log(math.abs(x), 2) // 1, fact.least_exponent)
end

-- Rounds a float or wraps an integer into a dtype of its own kind.
function dtypes.fit(value, dtype)
  local fact = facts[dtype]
  if fact.category == BOOL then return value ~= 0 and 1 or 0 end
  if fact.category == INTEGER then return (value - fact.least & -1 >> 64 - 8 * fact.width) + fact.least end
  if fact.width == 8 or value == 0 or value - value ~= 0 then return value * 1.0 end
  if math.abs(value) > 2 * fact.most then return value * math.huge end
  local spacing = 2 ^ exponent_of(value, fact) * fact.epsilon
  value = dtypes.rint(value / spacing) * spacing
  return math.abs(value) > fact.most and value * math.huge or value
end

local function saturate(x, dtype)
  local fact = facts[dtype]
  if x ~= x then return 0 end
  if x <= fact.least then return fact.least end
  if x >= dtypes.to_real(fact.most, dtype) then return fact.most end
  return x >= 2 ^ 63 and math.tointeger(x - 2 ^ 64) or x < 0 and math.ceil(x) or math.floor(x)
end

function dtypes.convert(value, from, to)
  if dtypes.is_float(to) then return dtypes.fit(dtypes.to_real(value, from), to) end
  return dtypes.is_float(from) and to ~= "bool" and saturate(value, to) or dtypes.fit(value, to)
end

local function common(a, b)
  if not a or a == b then return b end
  local left, right = facts[a], facts[b]
  if left.category ~= right.category then return left.category > right.category and a or b end
  if left.signed ~= right.signed then
    local signed, unsigned = left.signed and left or right, left.signed and right or left
    return "int" .. 8 * math.max(signed.width, 2 * unsigned.width)
  end
  return left.width == right.width and "float32" or left.width > right.width and a or b
end

-- PyTorch's promotion: arrays with axes decide, then those without, then numbers, each only by a higher category.
function dtypes.promote(operands)
  local tiers, result = {}, nil
  for _, operand in pairs(operands) do
    local tier = operand.is_number and 3 or #operand.shape == 0 and 2 or 1
    local is_float_number = operand.is_number and dtypes.is_float(operand.dtype)
    tiers[tier] = common(tiers[tier], is_float_number and "float32" or operand.dtype)
  end
  for tier = 1, 3 do
    local dtype = tiers[tier]
    if dtype and (not result or facts[dtype].category > facts[result].category) then result = dtype end
  end
  return result
end

-- A half's bits are its sign, then a biased exponent, then the fraction.
function dtypes.half_value(bits, dtype)
  local fact = facts[dtype]
  local one = 1 << fact.precision - 1
  local exponent, fraction, sign = (bits & 0x7fff) // one, bits % one, bits < 0x8000 and 1.0 or -1.0
  if exponent == 0x7fff // one then return fraction == 0 and sign * math.huge or 0 / 0 end
  return sign * fact.tiniest * (exponent == 0 and fraction or (one + fraction) * 2 ^ (exponent - 1))
end

local function half_bits(value, fact)
  local one, sign = 1 << fact.precision - 1, 1 / value < 0 and 0x8000 or 0
  if value ~= value then return 0x7fff end
  if math.abs(value) == math.huge then return (value < 0 and 0x8000 or 0) | 0x8000 - one end
  local exponent = exponent_of(value, fact)
  return sign | (exponent - fact.least_exponent) * one + math.abs(value) / 2 ^ exponent * one
end

function dtypes.encode(value, dtype)
  return facts[dtype].format:pack(dtypes.is_half(dtype) and half_bits(value, facts[dtype]) or value)
end

-- The element at an offset, counted from 0.
function dtypes.decode(bytes, offset, dtype)
  local value = facts[dtype].format:unpack(bytes, offset * facts[dtype].width + 1)
  return dtypes.is_half(dtype) and dtypes.half_value(value, dtype) or value
end

return dtypes
