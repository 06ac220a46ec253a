-- Checks an op's first and second derivatives against finite differences, along a random direction for each input.
local ty = require "tycho"
local array = require "spec.ops.reference.array"
local compare = require "spec.ops.compare"
local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local gradients = {}

local STEP, RELATIVE_ERROR, ROUNDING_NOISE = 1e-6, 1e-6, 1e-8

local function random_like(x, seed, dtype)
  local _, bytes = inputs.nonzero(x.shape):realize(dtype or "float64", 100 + seed)
  return ty.frombytes(bytes, dtype or "float64", x.shape, { device = x.device })
end

local function each_float(tensors)
  local slot = 0
  return function()
    repeat
      slot = slot + 1
    until not tensors[slot] or dtypes.is_float(tensors[slot].dtype)
    return tensors[slot] and slot, tensors[slot]
  end
end

local function check_slopes(what, loss, tensors)
  local value, slopes = ty.value_and_grad(loss)(tensors)
  for slot, x in each_float(tensors) do
    compare.layout(("the %s for input %d"):format(what, slot), slopes[slot], x)
    local direction = random_like(x, slot)
    local function loss_at(step) return loss(array.with(tensors, slot, x + direction * step)):item() end
    local measured, terms = (loss_at(STEP) - loss_at(-STEP)) / (2 * STEP), slopes[slot] * direction
    local tolerance = RELATIVE_ERROR * terms:abs():sum():item() + ROUNDING_NOISE * (10 + math.abs(value:item()))
    local slope = terms:sum():item()
    local is_close = math.abs(slope - measured) <= tolerance -- false for NaN
    if not is_close then
      compare.fail("the %s for input %d gives %.12g, but differences give %.12g", what, slot, slope, measured)
    end
  end
end

local function check_by_differences(call, tensors, result)
  local linear, quadratic = random_like(result, 20), random_like(result, 21)
  -- The square makes the gradient that reaches the op vary with the inputs, so even a linear rule is differentiated.
  local function loss(at)
    local y = call:run(at)[1]
    return (y * (linear + y * quadratic)):sum()
  end
  local function weighted_gradient(at)
    local slopes, total = ty.grad(loss)(at), 0
    for slot, x in each_float(at) do
      total = total + (slopes[slot] * random_like(x, 30 + slot)):sum()
    end
    return total
  end
  check_slopes("gradient", loss, tensors)
  check_slopes("second derivative", weighted_gradient, tensors)
end

-- A narrower dtype is held to the float64 gradient at the same values.
local function check_against_float64(call, tensors, result)
  local weights = random_like(result, 20, "bfloat16")
  local gradient = ty.grad(function(at) return (call:run(at)[1]:astype "float64" * weights):sum() end)
  local widened, epsilon = array.copy(tensors), dtypes.facts[result.dtype].epsilon
  for slot, x in each_float(tensors) do
    widened[slot], epsilon = x:astype "float64", math.max(epsilon, dtypes.facts[x.dtype].epsilon)
  end
  local narrow, wide = gradient(tensors), gradient(widened)
  for slot, x in each_float(tensors) do
    compare.layout("the gradient for input " .. slot, narrow[slot], x)
    local gap, size = (narrow[slot]:astype "float64" - wide[slot]):norm():item(), wide[slot]:norm():item()
    local is_close = gap <= 8 * epsilon * (size + math.sqrt(result.size))
    if not is_close then compare.fail("the gradient for input %d is off by %g in %g", slot, gap, size) end
  end
end

function gradients.check(call, layout)
  local tensors = call:tensors(layout)
  local result = call:run(tensors)[1]
  if not dtypes.is_float(result.dtype) or not each_float(tensors)() then return end
  local is_wide = result.dtype == "float64"
  for _, x in each_float(tensors) do
    is_wide = is_wide and x.dtype == "float64"
  end
  (is_wide and check_by_differences or check_against_float64)(call, tensors, result)
end

return gradients
