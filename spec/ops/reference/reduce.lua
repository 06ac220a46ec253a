-- Reductions, and the other ops that work along lines: running sums, softmax, normalization and sorting.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"

local reference = {}
local abs, huge = math.abs, math.huge

local function length_along(x, axes)
  return array.count(array.map(x.shape, function(length, axis) return axes[axis] and length or 1 end))
end

-- Defines an op by a function of the list of elements that go into one result.
local function define(name, dtype_rule, fold)
  reference[name] = function(options, x)
    local axes, shape, kept = array.axis_set(options.axes or options.axis, #x.shape), {}, {}
    for axis, length in ipairs(x.shape) do
      if not axes[axis] or options.keepdims then
        shape[#shape + 1] = axes[axis] and 1 or length
        kept[axis] = #shape
      end
    end
    local dtype = dtype_rule(x.dtype)
    local along = dtypes.is_float(dtype) and x.reals_along or x.along
    return array.formula(dtype, shape, function(subscript)
      local start = array.map(x.shape, function(_, axis) return subscript[kept[axis]] or 0 end)
      return fold(along(x, axes, start), options, x.dtype)
    end, length_along(x, axes))
  end
end

local function always(dtype)
  return function() return dtype end
end

local function same(dtype) return dtype end
local function total(dtype) return (dtypes.is_float(dtype) or dtype == "uint64") and dtype or "int64" end

local function sum(list)
  local value, size = 0, 0.0
  for i = 1, #list do
    local term = list[i]
    value, size = value + term, size + (term < 0 and -term or term)
  end
  return value, size
end

local function mean(list)
  local value, size = sum(list)
  return value / #list, size / #list
end

local function variance(list, center, correction)
  local squares = 0
  for i = 1, #list do
    squares = squares + (list[i] - center) ^ 2
  end
  return squares / math.max(0, #list - correction)
end

-- The place of the first NaN, or else of the first extreme.
local function extreme(list, is_greatest, dtype)
  local best, flip = 1, dtype == "uint64" and math.mininteger or 0
  for i = 1, #list do
    local value, leader = list[i] + flip, list[best] + flip
    if value ~= value then return i end
    if is_greatest and value > leader or not is_greatest and value < leader then best = i end
  end
  return best
end

local function greatest(list)
  return list[extreme(list, true)] or -huge
end

local function sum_of_powers(list, shift)
  local powers = 0
  for i = 1, #list do
    powers = powers + math.exp(list[i] - shift)
  end
  return powers
end

local function count_nonzero(list)
  local count = 0
  for i = 1, #list do
    count = count + (list[i] ~= 0 and 1 or 0)
  end
  return count
end

define("sum", total, sum)
define("mean", dtypes.real, mean)
define("any", always "bool", count_nonzero)
define("all", always "bool", function(list) return count_nonzero(list) == #list and 1 or 0 end)

define("prod", total, function(list)
  local product = 1
  for i = 1, #list do
    product = product * list[i]
  end
  return product, abs(product) * math.sqrt(#list)
end)

for name, is_greatest in pairs { min = false, max = true } do
  define(name, same, function(list, _, dtype) return list[extreme(list, is_greatest, dtype)] end)
  define("arg" .. name, always "int64", function(list, options, dtype)
    return extreme(list, is_greatest, dtype) - 1 + (options.origin or 1)
  end)
end

for name, exponent in pairs { var = 1, std = 0.5 } do
  define(name, dtypes.real, function(list, options, dtype)
    local center, size = mean(list)
    local function around(point) return variance(list, point, options.correction or 1) ^ exponent end
    -- What rounding left in the mean is the whole result where the elements are equal, and a device may remove it.
    local value, miss = around(center), mean(array.map(list, function(x) return x - center end))
    local excess = dtype == "float64" and abs(value - around(center + miss)) or 0
    return value, value + (size * 2 ^ -26) ^ (2 * exponent) + excess * 2 ^ 50
  end)
end

define("logsumexp", dtypes.real, function(list)
  local most = greatest(list)
  if abs(most) == huge then return most end
  local logarithm = math.log(sum_of_powers(list, most))
  return most + logarithm, abs(most) + logarithm + 1
end)

define("norm", dtypes.real, function(list, options)
  local p, sizes = options.p or 2, array.map(list, abs)
  if p == 0 then return count_nonzero(list) end
  if abs(p) == huge then return sizes[extreme(sizes, p > 0)] or 0 end
  local most = greatest(sizes)
  local scale = most > 0 and most < huge and most or 1
  local value = scale * sum(array.map(sizes, function(size) return (size / scale) ^ p end)) ^ (1 / p)
  return value, value
end)

function reference.sum_to(_, x, shape)
  local missing, axes = #x.shape - #shape, {}
  for axis, length in ipairs(x.shape) do
    axes[axis] = shape[axis - missing] ~= length or nil
  end
  return array.formula(x.dtype, shape, function(subscript)
    return sum(x:along(axes, array.map(x.shape, function(_, axis) return subscript[axis - missing] or 0 end)))
  end, length_along(x, axes))
end

function reference.cumsum(options, x)
  local axis = array.axis(options.axis or -1, #x.shape)
  return array.formula(total(x.dtype), x.shape, function(subscript)
    return sum(table.move(x:along({ [axis] = true }, subscript), 1, subscript[axis] + 1, 1, {}))
  end, x.shape[axis])
end

local function define_softmax(name, finish)
  reference[name] = function(options, x)
    local axes = array.axis_set(options.axis or -1, #x.shape)
    local line = x:per_line(axes, function(start)
      local list = x:reals_along(axes, start)
      local most = greatest(list)
      return { most = most, powers = sum_of_powers(list, most) }
    end)
    return array.formula(dtypes.real(x.dtype), x.shape, function(subscript)
      local row = line(subscript)
      if options.masked and row.most == -huge then return 0 end
      return finish(x:real_at(subscript) - row.most, row.powers)
    end, length_along(x, axes) // 16)
  end
end

define_softmax("softmax", function(gap, powers)
  local value = math.exp(gap) / powers
  return value, value == 0 and 0 or value * (1 - gap / 4)
end)
define_softmax("log_softmax", function(gap, powers) return gap - math.log(powers), 1 - gap + math.log(powers) end)

for name, default_eps in pairs { layer_norm = 1e-5, rms_norm = 1e-6 } do
  reference[name] = function(options, x, weight, bias)
    local axes = array.axis_set(options.axes or -1, #x.shape)
    local line = x:per_line(axes, function(start)
      local list = x:reals_along(axes, start)
      local center = name == "layer_norm" and mean(list) or 0
      return { center = center, spread = math.sqrt(variance(list, center, 0) + (options.eps or default_eps)) }
    end)
    return array.formula(dtypes.real(dtypes.promote { x, weight, bias }), x.shape, function(subscript)
      local row = line(subscript)
      local gain, shift = weight and weight:real_at(subscript) or 1, bias and bias:real_at(subscript) or 0
      local normal = (x:real_at(subscript) - row.center) / row.spread
      local mean_error = x.dtype == "float64" and abs(row.center) / row.spread or 0 -- it has no wider type to sum in
      return normal * gain + shift, (1 + abs(normal) + mean_error) * abs(gain) + abs(shift)
    end, length_along(x, axes) // 16)
  end
end

-- The places of a list's elements in a stable order in which NaN is the greatest.
local function ranking(list, is_descending, dtype)
  local places = array.map(list, function(_, place) return place end)
  table.sort(places, function(i, j)
    local a, b = list[i], list[j]
    if a == b or a ~= a and b ~= b then return i < j end
    return (b ~= b or dtypes.less(a, b, dtype)) ~= is_descending
  end)
  return places
end

function reference.topk(options, x, k)
  local axis = array.axis(options.axis or -1, #x.shape)
  local line = x:per_line({ [axis] = true }, function(start)
    return ranking(x:along({ [axis] = true }, start), options.largest ~= false, x.dtype)
  end)
  local function source(subscript) return line(subscript)[subscript[axis] + 1] - 1 end
  local shape, work = array.with(x.shape, axis, k), x.shape[axis] // 4
  return array.formula(x.dtype, shape, function(at) return x:at(array.with(at, axis, source(at))) end, work),
    array.formula("int64", shape, function(at) return source(at) + (options.origin or 1) end, work)
end

function reference.sort(options, x)
  local whole = { axis = options.axis, origin = options.origin, largest = options.descending == true }
  return reference.topk(whole, x, x.shape[array.axis(options.axis or -1, #x.shape)])
end

function reference.argsort(options, x)
  return (select(2, reference.sort(options, x)))
end

return reference
