-- Every reference takes the call's options and then its positional arguments.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"
local special = require "spec.ops.reference.special"

local reference = {}
local abs, less = math.abs, dtypes.less

-- Defines an op by a function of one element of each operand, followed by the dtype they were promoted to.
local function define(name, dtype_rule, scalar)
  reference[name] = function(_, ...)
    local operands = array.map({ ... }, array.operand)
    local promoted, result = dtype_rule(dtypes.promote(operands))
    local shapes, count = array.map(operands, function(x) return x.shape end), #operands
    local wide = dtypes.is_half(promoted) and "float32" or promoted
    return array.formula(result or promoted, array.broadcast(shapes), function(subscript)
      local values = { [count + 1] = promoted }
      for i, x in ipairs(operands) do
        values[i] = x.dtype == promoted and x:at(subscript) or x:at_as(subscript, wide)
      end
      return scalar(table.unpack(values, 1, count + 1))
    end)
  end
end

local function same(dtype) return dtype end
local function gives_bool(dtype) return dtype, "bool" end

local function rounded(scalar)
  return function(...)
    local value = scalar(...)
    return value, abs(value)
  end
end

local function whole(round)
  return function(a, dtype) return dtypes.is_float(dtype) and round(a) or a end
end

local function quotient(a, b, dtype)
  if dtype ~= "uint64" then return a // b end
  local estimate = b < 0 and 0 or (a >> 1) // b << 1
  return math.ult(a - estimate * b, b) and estimate or estimate + 1
end

local function power(a, b, dtype)
  if dtypes.is_float(dtype) then return a ^ b end
  local product = 1
  for _ = 1, b do
    product = product * a
  end
  return product
end

local function minimum(a, b, dtype) return (a ~= a or less(a, b, dtype)) and a or b end
local function maximum(a, b, dtype) return (a ~= a or less(b, a, dtype)) and a or b end

for name, scalar in pairs {
  add = rounded(function(a, b) return a + b end),
  sub = rounded(function(a, b) return a - b end),
  mul = rounded(function(a, b) return a * b end),
  pow = rounded(power),
  mod = rounded(function(a, b, dtype) return dtype == "uint64" and a - b * quotient(a, b, dtype) or a % b end),
  floor_div = function(a, b, dtype)
    if not dtypes.is_float(dtype) then return quotient(a, b, dtype) end
    return dtypes.fit(a / b, dtype == "float64" and dtype or "float32") // 1
  end,
  neg = function(a) return -a end,
  abs = function(a, dtype) return less(a, 0, dtype) and -a or a end,
  sign = function(a, dtype) return less(0, a, dtype) and 1 or a < 0 and -1 or a end,
  relu = function(a, dtype) return maximum(a, 0, dtype) end,
  floor = whole(function(a) return a // 1 end),
  ceil = whole(function(a) return -(-a // 1) end),
  round = whole(dtypes.rint),
  minimum = minimum,
  maximum = maximum,
  bound = function(a, low, high, dtype) return minimum(maximum(a, low, dtype), high, dtype) end,
  band = function(a, b) return a & b end,
  bor = function(a, b) return a | b end,
  bxor = function(a, b) return a ~ b end,
  bnot = function(a, dtype) return dtype == "bool" and 1 - a or ~a end,
} do
  define(name, same, scalar)
end

for name, scalar in pairs {
  div = function(a, b) return a / b end,
  exp = math.exp,
  expm1 = special.expm1,
  log = function(a) return math.log(a) end,
  log1p = special.log1p,
  sqrt = math.sqrt,
  rsqrt = function(a) return 1 / math.sqrt(a) end,
  sin = math.sin,
  cos = math.cos,
  tan = math.tan,
  atan2 = math.atan,
  tanh = special.tanh,
  erf = special.erf,
  sigmoid = special.sigmoid,
  softplus = function(a) return a > 0 and a + special.log1p(math.exp(-a)) or special.log1p(math.exp(a)) end,
  fade = function(a, b) return a * b end,
  relu_gradient = function(a, b) return a <= 0 and 0 or b end,
} do
  define(name, dtypes.real, rounded(scalar))
end

-- x times a gate, whose error is relative to 1. The limit at -inf is 0.
local function gated(x, gate)
  return gate == 0 and 0.0 or x * gate, gate == 0 and 0 or abs(x)
end

define("silu", dtypes.real, function(a) return gated(a, special.sigmoid(a)) end)
define("gelu", dtypes.real, function(a) return gated(a, special.normal_cdf(a)) end)
define("gelu_tanh", dtypes.real, function(a)
  return gated(a, special.sigmoid(2 * math.sqrt(2 / math.pi) * (a + 0.044715 * a ^ 3)))
end)
define("gelu_gradient", dtypes.real, function(a, b)
  return b * (special.normal_cdf(a) + gated(a, special.normal_density(a))), abs(b)
end)

for name, test in pairs {
  eq = function(a, b) return a == b end,
  ne = function(a, b) return a ~= b end,
  lt = less,
  le = function(a, b, dtype) return a == b or less(a, b, dtype) end,
  gt = function(a, b, dtype) return less(b, a, dtype) end,
  ge = function(a, b, dtype) return a == b or less(b, a, dtype) end,
  isnan = function(a) return a ~= a end,
  isinf = function(a) return abs(a) == math.huge end,
} do
  define(name, gives_bool, function(...) return test(...) and 1 or 0 end)
end

function reference.where(_, condition, a, b)
  a, b = array.operand(a), array.operand(b)
  local dtype = dtypes.promote { a, b }
  return array.formula(dtype, array.broadcast { condition.shape, a.shape, b.shape }, function(subscript)
    return (condition:at(subscript) == 1 and a or b):at_as(subscript, dtype)
  end)
end

function reference.clamp(options, x)
  if options.min and options.max then return reference.bound({}, x, options.min, options.max) end
  return options.min and reference.maximum({}, x, options.min) or reference.minimum({}, x, options.max)
end

function reference.astype(options, x)
  local dtype = options.dtype or x.dtype
  return array.formula(dtype, x.shape, function(subscript) return x:at_as(subscript, dtype) end)
end

reference.clone = reference.astype

return reference
