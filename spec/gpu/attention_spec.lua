local ty = require "tycho"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

local function operands(batch, queries, keys, width, value_width, dtype)
  return same.reals({ batch, queries, width }, dtype),
    same.reals({ batch, keys, width }, dtype),
    same.reals({ batch, keys, value_width }, dtype)
end

local function causal(q, k, v) return ty.attention(q, k, v, { causal = true }) end

local function counts_of(...)
  local q, k, v = operands(...)
  q, k, v = q:to "gpu", k:to "gpu", v:to "gpu"
  return gpu.counted(function() ty.attention(q, k, v) end)
end

gpu.describe("attention on the GPU", function()
  it("takes every width up to a warp's, and wider", function()
    for _, widths in ipairs { { 1, 9 }, { 64, 64 }, { 100, 7 }, { 256, 250 }, { 257, 3 } } do
      same.nearly(3e-6, causal, operands(2, 3, 70, widths[1], widths[2]))
    end
  end)

  it("takes many short rows", function() same.nearly(3e-6, causal, operands(30, 17, 13, 12, 12)) end)

  it("keeps heads where they lay, so that merging them copies nothing", function()
    local function merged(x)
      local heads = x:reshape { 2, 5, 3, 4 }:transpose(2, 3)
      return ty.attention(heads, heads, heads):transpose(2, 3):reshape { 2, 5, 12 }
    end
    local x = same.reals { 2, 5, 12 }
    same.nearly(3e-6, merged, x)
    x = x:to "gpu"
    if gpu.double then assert.equal(1, gpu.counted(function() merged(x) end).launches) end
  end)

  it("splits a long cache, and never reads past its length", function()
    for dtype, tolerance in pairs { float32 = 3e-6, float64 = 1e-14, bfloat16 = 8e-3 } do
      local q, k, v = operands(3, 2, 1200, 40, 40, dtype)
      local lengths = ty.tensor({ 1200, 0, 777 }, { dtype = "int32" })
      local is_filled = ty.lt(ty.range(0, 1199):reshape { 1, 1200, 1 }, lengths:reshape { 3, 1, 1 })
      same.nearly(tolerance, function(a, b, c, length)
        return ty.attention(a, b, c, { key_length = length, causal = true })
      end, q, ty.where(is_filled, k, 0 / 0), ty.where(is_filled, v, 0 / 0), lengths)
    end
  end)

  it("takes both kinds of mask across parts", function()
    local q, k, v = operands(1, 2, 1100, 64, 8)
    local is_allowed = ty.gt(same.reals { 2, 1100 }, 2)
    for _, mask in ipairs { is_allowed, ty.where(is_allowed, same.reals { 1100 }, -math.huge) } do
      same.nearly(3e-6, function(a, b, c, m) return ty.attention(a, b, c, { mask = m }) end, q, k, v, mask)
    end
  end)

  it("refuses a key_length on the device that is out of range", function()
    local x, length = same.reals({ 4, 2 }):to "gpu", ty.tensor({ 5 }, { dtype = "int64" }):to "gpu"
    assert.error_matches(function() ty.attention(x, x, x, { key_length = length }):tobytes() end, "key_length is")
    assert.equal(32, #ty.attention(x, x, x):tobytes())
  end)

  gpu.it_on_double("uses cuBLAS only for many queries", function()
    local short, long = counts_of(4, 1, 50, 64, 64), counts_of(1, 1, 2000, 64, 64)
    assert.same({ 1, 0, 2, 0 }, { short.launches, short.cublas_calls, long.launches, long.cublas_calls })
    assert.equal(2, counts_of(1, 260, 260, 256, 256).cublas_calls)
  end)
end)
