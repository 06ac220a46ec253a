-- A plan's 3x3 convolutions with steady weights, against the plain kernel in float64.
local ty = require "tycho"
local expect = require "spec.support.expect"

local function check(shape, outputs, padding)
  local x, weight = ty.randn(shape), ty.variable(ty.randn { outputs, shape[2], 3, 3 })
  local bias = outputs % 2 == 0 and ty.randn { outputs } or nil
  local function layer(input, w) return (ty.conv2d(input, w, bias, { padding = padding }) - 1):relu() end

  local g = ty.graph()
  local y = g:build(function() return layer(ty.placeholder("x", "float32", shape), weight) end)
  local session = ty.session(g)
  assert.matches("packed variable", session:explain({ x = x }, y))

  local exact = layer(x:astype "float64", weight:astype "float64")
  local result = session:run({ x = x }, y)
  local plain_error = (layer(x, weight) - exact):abs():max():item()
  assert.is_true((result - exact):abs():max():item() <= 2 * plain_error)
  expect.configured({ threads = 3 }, function() assert.is_true(session:run({ x = x }, y):equal(result)) end)

  weight:assign(-weight)
  assert.is_true(session:run({ x = x }, y):allclose(layer(x, weight), { atol = 1e-3 }))
end

describe("Winograd's convolution", function()
  before_each(function() ty.seed(1) end)

  it("is as accurate as the plain one, at any thread count", function() check({ 1, 64, 28, 28 }, 64, 1) end)
  it("takes odd sizes, channels and batches", function() check({ 3, 37, 29, 61 }, 53, 1) end)
  it("takes any padding", function() check({ 1, 32, 31, 30 }, 34, { 0, 2 }) end)
  it("takes rows that are cut into pieces", function() check({ 1, 32, 7, 301 }, 32, 1) end)

  it("lets a NaN reach only the results that see it", function()
    local x, weight = ty.ones { 1, 32, 30, 30 }, ty.ones { 32, 32, 3, 3 }
    x[{ 1, 5, 10, 13 }] = 0 / 0
    local function layer(input) return ty.conv2d(input, weight, nil, { padding = 1 }) end
    assert.is_true(ty.compile(layer)(x):isnan():equal(layer(x):isnan()))
  end)

  require "spec.support.instruction_sets" "spec/cpu/winograd_spec.lua"
end)
