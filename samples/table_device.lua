-- A back end in plain Lua: tensors are flat tables of numbers, and every op is a loop below or is made of such ops.
-- It trains a small network on XOR, and then shows that the CPU gets the same answers.
local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"

-- An array is { shape = ..., value, value, ... } in row-major order.

local function count(shape)
  local product = 1
  for _, length in ipairs(shape) do product = product * length end
  return product
end

-- An array whose element at each subscript, counted from 0, is value_at(subscript).
local function tabulate(shape, value_at)
  local array, subscript = { shape = shape }, {}
  for place = 1, count(shape) do
    local rest = place - 1
    for axis = #shape, 1, -1 do
      subscript[axis], rest = rest % shape[axis], rest // shape[axis]
    end
    array[place] = value_at(subscript)
  end
  return array
end

-- Where a subscript falls in an array. It lines up with the last axes, and an axis of length 1 broadcasts.
local function place_of(shape, subscript)
  local place = 0
  for axis, length in ipairs(shape) do place = place * length + subscript[#subscript - #shape + axis] % length end
  return place + 1
end

local function at(array, subscript) return array[place_of(array.shape, subscript)] end

local function axis_of(array, axis) return axis < 0 and #array.shape + axis + 1 or axis end

-- A kernel takes the result's shape, the attributes and the input arrays, and gives an array.
local kernels = {}

local function same(x) return x end

for name, formula in pairs {
  add = function(a, b) return a + b end,
  sub = function(a, b) return a - b end,
  mul = function(a, b) return a * b end,
  div = function(a, b) return a / b end,
  neg = function(x) return -x end,
  tanh = function(x) return 1 - 2 / (math.exp(2 * x) + 1) end,
  astype = same,
  clone = same,
  broadcast_to = same,
} do
  kernels[name] = function(shape, _, a, b)
    return tabulate(shape, function(subscript)
      return formula(at(a, subscript), b and formula ~= same and at(b, subscript))
    end)
  end
end

function kernels.reshape(shape, _, x) return table.move(x, 1, #x, 1, { shape = shape }) end

function kernels.transpose(shape, attrs, x)
  local first, second = axis_of(x, attrs.first), axis_of(x, attrs.second)
  return tabulate(shape, function(subscript)
    subscript[first], subscript[second] = subscript[second], subscript[first]
    return at(x, subscript)
  end)
end

function kernels.sum(shape, attrs, x)
  local kept = {} -- x's shape, with 1 for each axis that is summed
  for axis, length in ipairs(x.shape) do kept[axis] = attrs.axes and length or 1 end
  for _, axis in ipairs(attrs.axes or {}) do kept[axis_of(x, axis)] = 1 end
  local sums = tabulate(shape, function() return 0 end)
  tabulate(x.shape, function(subscript)
    local place = place_of(kept, subscript)
    sums[place] = sums[place] + at(x, subscript)
  end)
  return sums
end

function kernels.matmul(shape, _, a, b)
  assert(#a.shape == 2 and #b.shape == 2, "this matmul takes only matrices")
  return tabulate(shape, function(subscript)
    local total = 0
    for k = 0, a.shape[2] - 1 do total = total + at(a, { subscript[1], k }) * at(b, { k, subscript[2] }) end
    return total
  end)
end

local function array_of(device, tensor)
  if tensor.device == device.name then return device:unwrap(tensor) end
  local array = tensor:flatten():totable() -- numbers and shapes arrive on the CPU
  array.shape = tensor.shape
  return array
end

local tables = ty.register_device("tables:0", {
  copy_to = function(self, tensor) return self:wrap(array_of(self, tensor), tensor.dtype, tensor.shape) end,
  copy_from = function(self, tensor)
    return ty.tensor({ table.unpack(self:unwrap(tensor)) }, { dtype = tensor.dtype }):reshape(tensor.shape)
  end,
  execute = function(self, op)
    if not kernels[op.name] then return self:decompose(op) end
    local arrays, result = {}, op.outputs[1]
    for i, input in ipairs(op.inputs) do arrays[i] = array_of(self, input) end
    return self:wrap(kernels[op.name](result.shape, op.attrs, table.unpack(arrays)), result.dtype, result.shape)
  end,
})

local function learn_xor(device)
  ty.seed(1)
  local x = ty.tensor { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }:to(device)
  local y = ty.tensor { { 0 }, { 1 }, { 1 }, { 0 } }:to(device)
  local model = nn.Sequential { nn.Linear(2, 8), ty.tanh, nn.Linear(8, 1) }:to(device)
  local sgd = optim.SGD(model, { lr = 0.1, momentum = 0.9 })
  for _ = 1, 150 do
    sgd:minimize(function() return nn.mse(model(x), y) end)
  end
  return model(x)
end

local answers = learn_xor(tables)
print(("on %s, XOR is %.2f %.2f %.2f %.2f"):format(answers.device, table.unpack(tables:unwrap(answers))))
print("the CPU agrees:", answers:to "cpu":allclose(learn_xor "cpu", { atol = 1e-4 }))
