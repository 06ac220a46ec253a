-- What the specs of nn, optim and data share: assertions, and arithmetic on plain Lua lists for expected values.
local ty = require "tycho"
local assert = require "luassert"
local expect = require "spec.support.expect"

local training = {}

-- A tensor holds a number or nested lists, as nearly as its dtype allows.
function training.holds(want, tensor)
  expect.values(want, tensor, tensor.dtype == "float64" and 1e-9 or 1e-5)
end

-- fn raises at a line of the spec, with each of the texts in its message.
function training.refuses(fn, ...)
  local message = expect.error(..., fn)
  assert.matches("^[^:]*spec/[^:]*:%d+: ", message)
  for _, text in ipairs { ... } do
    assert.matches(text, message, 1, true)
  end
end

function training.doubles(values)
  return ty.tensor(values, { dtype = "float64" })
end

function training.random(shape)
  return ty.randn(shape, { dtype = "float64" })
end

-- The module in float64, with no parameter left at a default of 0 or 1 that could hide a fault.
function training.scrambled(module)
  for _, parameter in pairs(module:to("float64"):parameters()) do
    parameter:assign(training.random(parameter.shape) / 2)
  end
  return module
end

-- "name [shape]" for each entry, in order.
function training.layout(tensors)
  local lines = {}
  for name, tensor in pairs(tensors) do
    lines[#lines + 1] = ("%s [%s]"):format(name, table.concat(tensor.shape, ", "))
  end
  table.sort(lines)
  return lines
end

-- The gradient of loss() for each parameter agrees with a finite difference in a random direction.
function training.has_gradients(parameters, loss)
  local gradients, step = ty.grad(loss)(parameters), 1e-6
  for name, parameter in pairs(parameters) do
    local original, direction = parameter:read(), training.random(parameter.shape)
    local function loss_at(distance)
      parameter:assign(original + distance * direction)
      return loss():item()
    end
    local slope = (loss_at(step) - loss_at(-step)) / (2 * step)
    parameter:assign(original)
    assert.near(slope, (gradients[name] * direction):sum():item(), 1e-6 * math.max(1, math.abs(slope)), name)
  end
end

function training.list(count, item)
  local items = {}
  for i = 1, count do
    items[i] = item(i)
  end
  return items
end

function training.total(count, term)
  local sum = 0
  for i = 1, count do
    sum = sum + term(i)
  end
  return sum
end

-- weight * x + bias, for a list of rows and two lists.
function training.affine(weight, x, bias)
  return training.list(#weight, function(i)
    return training.total(#x, function(j) return weight[i][j] * x[j] end) + (bias and bias[i] or 0)
  end)
end

function training.sigmoid(x)
  return 1 / (1 + math.exp(-x))
end

function training.tanh(x)
  return 2 * training.sigmoid(2 * x) - 1
end

return training
