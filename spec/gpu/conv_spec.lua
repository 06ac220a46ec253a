-- Convolutions of small whole numbers are exact in any order.
local ty = require "tycho"
local core = require "tycho_core"
local gpu = require "spec.support.gpu"
local runner = require "spec.ops.runner"
local same = require "spec.support.same_on_gpu"
local shell = require "spec.support.shell"

local MAY_USE_CUDNN = os.getenv "TYCHO_CUDNN" ~= "0"

local function whole(shape, dtype) return same.integers(-4, 5, shape, dtype) end

local function with_size(options, size)
  local copy = { size = size }
  for key, value in pairs(options) do
    copy[key] = value
  end
  return copy
end

-- Checks all three ops on one geometry.
local function check(large_shape, weight_shape, options, dtype)
  local large, weight = whole(large_shape, dtype), whole(weight_shape, dtype)
  local small = whole(ty.conv2d(large, weight, options).shape, dtype)
  same.bytes(function(x, w, g, small_bias, large_bias)
    return ty.conv2d(x, w, small_bias, options),
      ty.conv_transpose2d(g, w, large_bias, with_size(options, { large_shape[3], large_shape[4] })),
      core.internal_ops.conv2d_weight_gradient(x, g, { weight_shape[3], weight_shape[4] }, options)
  end, large, weight, small, whole({ weight_shape[1] }, dtype), whole({ large_shape[2] }, dtype))
end

-- How many of the three ops went to cuDNN, and how many products went to cuBLAS.
local function calls_of(...)
  local arguments = { ... }
  local counts = gpu.counted(function() check(table.unpack(arguments)) end)
  return { counts.cudnn_calls, counts.cublas_calls }
end

gpu.describe("convolution on the GPU", function()
  it("takes groups, strides and dilation in every float", function()
    for _, dtype in ipairs { "float32", "float64", "float16", "bfloat16" } do
      check({ 3, 4, 9, 8 }, { 6, 2, 3, 2 }, { groups = 2, stride = { 2, 1 }, padding = { 1, 2 } }, dtype)
      check({ 2, 3, 9, 8 }, { 3, 1, 2, 3 }, { groups = 3, stride = 2, dilation = { 3, 2 } }, dtype)
    end
  end)

  it("takes views of 16-bit floats that start at an odd element", function()
    local function all_three(flat)
      local x, w = flat:slice(2, 50):reshape { 1, 2, 5, 5 }, flat:slice(52, 54):reshape { 3, 2, 3, 3 }
      local g = flat:slice(106, 27):reshape { 1, 3, 3, 3 }
      return ty.conv2d(x, w), ty.conv_transpose2d(g, w), core.internal_ops.conv2d_weight_gradient(x, g, { 3, 3 })
    end
    local compiled = ty.compile(all_three)
    for _ = 1, 3 do
      same.bytes(all_three, whole({ 132 }, "float16"))
      same.bytes(compiled, whole({ 132 }, "bfloat16"))
    end
  end)

  gpu.it_on_double("uses cuDNN where it can, and cuBLAS for the rest", function()
    local function expect(cudnn_calls, options)
      cudnn_calls = MAY_USE_CUDNN and cudnn_calls or 0
      assert.same({ cudnn_calls, 3 - cudnn_calls }, calls_of({ 2, 2, 7, 7 }, { 3, 2, 3, 3 }, options, "float32"))
    end
    expect(3, { padding = 1 })
    expect(3, { padding = { 1, 1, 2, 2 }, stride = 2 })
    expect(0, { padding = { 0, 0, 1, 1 } })
    expect(1, { dilation = 2 }) -- the double has no deterministic algorithm for the other two
  end)

  it("is replayed with a product, between eager calls", function()
    local function layers(x, w) return ty.conv2d(x, w):matmul(w) end
    local compiled = ty.compile(layers)
    for _ = 1, 4 do
      local x, w = whole({ 2, 2, 5, 5 }, "float32"), whole({ 2, 2, 3, 3 }, "float32")
      local expected = layers(x, w):tobytes()
      x, w = x:to "gpu", w:to "gpu"
      assert.same({ expected, expected }, { compiled(x, w):tobytes(), layers(x, w):tobytes() })
    end
  end)

  if MAY_USE_CUDNN then
    it("passes this file again with TYCHO_CUDNN=0", function()
      local output = shell.output "TYCHO_CUDNN=0 scripts/lua spec/support/run.lua spec/gpu/conv_spec.lua"
      assert.matches("[1-9]%d* passed, 0 failed", output)
    end)
    return
  end

  for _, op in ipairs { "conv2d", "conv_transpose2d", "conv2d_weight_gradient" } do
    it("passes the cases of " .. op, function()
      runner.check(op, { device = "gpu", size_limit = gpu.double and 1100 or nil })
    end)
  end

  gpu.it_on_double("works in stretches that start and end within images", function()
    assert.same({ 0, 12 }, calls_of({ 2, 2, 173, 95 }, { 1, 2, 5, 5 }, { stride = { 2, 1 }, padding = 2 }, "float64"))
  end)
end)
