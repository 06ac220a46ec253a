-- Holds a tensor to one of the reference's formulas.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"
local noise = require("spec.ops.inputs").noise

local compare = {}

-- How many terms the reference may compute for one result, and the range in which that leaves the count of samples.
local WORK, FEWEST_SAMPLES, MOST_SAMPLES = 60000, 6, 400

-- The error allowed, in units of the arithmetic's epsilon times the size of the terms.
local ALLOWANCE = 8

function compare.fail(message, ...)
  error(message:format(...), 0)
end

local function listed(numbers)
  return "[" .. table.concat(numbers, ", ") .. "]"
end

function compare.layout(what, tensor, expected)
  local got, wanted = tensor.dtype .. listed(tensor.shape), expected.dtype .. listed(expected.shape)
  if got ~= wanted then compare.fail("%s is %s, not %s", what, got, wanted) end
end

-- Half of a sample's subscripts lie within four of an end of their axis, where blocks and vectors are cut short.
local function sample(shape, number)
  return array.map(shape, function(length, axis)
    local bits = noise(number << 8 | axis)
    local place = (bits >> 8) % (bits & 1 == 0 and length or math.min(length, 4))
    return number == 1 and length - 1 or bits & 6 == 0 and place or length - 1 - place
  end)
end

-- Evaluates every element of a formula, or a sample if that would be slow.
function compare.evaluate(formula)
  local count, elements = array.count(formula.shape), {}
  local samples = math.max(FEWEST_SAMPLES, math.min(WORK // math.max(formula.work, 1), MOST_SAMPLES))
  for i = 1, math.min(count, samples) do
    local subscript = count <= samples and array.subscript(i - 1, formula.shape) or sample(formula.shape, i)
    elements[i] = { array.offset(subscript, formula.shape), formula.element(subscript) }
  end
  return { dtype = formula.dtype, shape = formula.shape, elements = elements, terms = formula.work }
end

-- float16 and bfloat16 are held to float32 arithmetic, and one rounding at the end.
local function tolerance(value, size, expected)
  local own = dtypes.facts[expected.dtype]
  local arithmetic = dtypes.facts[expected.dtype == "float64" and "float64" or "float32"]
  local growth = expected.dtype == "float64" and math.max(1, math.sqrt(expected.terms) / 4) or 1 -- the reference's own
  return ALLOWANCE * growth * arithmetic.epsilon * size + own.epsilon / 2 * math.abs(value) + own.tiniest
end

local function agrees(got, value, size, expected)
  if got == value or got ~= got and value ~= value or got == dtypes.fit(value, expected.dtype) then return true end
  if not size or not dtypes.is_float(expected.dtype) or value - value ~= 0 or got - got ~= 0 then return false end
  return math.abs(got - value) <= tolerance(value, size, expected)
end

function compare.values(bytes, expected)
  for _, element in ipairs(expected.elements) do
    local offset, value, size = element[1], element[2], element[3]
    local got = dtypes.decode(bytes, offset, expected.dtype)
    if not agrees(got, value, size, expected) then
      local position = array.map(array.subscript(offset, expected.shape), function(i) return i + 1 end)
      compare.fail("element %s is %.17g, not %.17g", listed(position), got, value)
    end
  end
end

return compare
