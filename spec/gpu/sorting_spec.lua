local ty = require "tycho"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

local function check_topk(x, k, options)
  same.bytes(function(a) return ty.topk(a, k, options) end, x)
end

gpu.describe("sorting on the GPU", function()
  it("sorts many short rows, stably", function()
    for _, length in ipairs { 1, 2, 3, 31, 64, 513 } do
      local x = same.integers(-9, 9, { 3000 // length, length }, "float32")
      same.bytes(ty.sort, x)
      check_topk(x, (length + 2) // 3)
    end
  end)

  it("merges long rows, stably", function()
    for _, dtype in ipairs { "int16", "float64" } do
      for _, shape in ipairs { { 1024 }, { 1025 }, { 2, 4097 }, { 17000 } } do
        local x = same.integers(-99, 99, shape, dtype)
        same.bytes(function(a) return ty.sort(a, { descending = #shape == 2 }) end, x)
      end
    end
  end)

  it("sorts along an outer axis of a view", function()
    same.bytes(function(x) return ty.sort(x:transpose(1, 3), { axis = 2 }) end, same.reals { 2, 1100, 3 })
  end)

  it("keeps the first k through tiles and merges", function()
    local x = same.integers(0, 2000, { 2, 5130 }, "int32")
    for _, k in ipairs { 1, 11, 256, 257, 1024, 1500, 4500 } do
      check_topk(x, k, { largest = k % 2 == 0 })
    end
  end)

  it("picks a few of a vocabulary", function() check_topk(same.reals({ 150000 }, "bfloat16"), 50) end)

  it("puts NaN of either sign last, and ties the zeros", function()
    local values = { 0.0, 0 / 0, -0.0, math.huge, -(0 / 0), -math.huge, 0.0, -1, 1 }
    for _, dtype in ipairs { "float16", "bfloat16", "float32", "float64" } do
      local x = ty.tensor(values, { dtype = dtype }):to "gpu"
      assert.same({ 6, 8, 1, 3, 7, 9, 4, 2, 5 }, ty.argsort(x):totable())
      assert.same({ 2, 5, 4, 9, 1, 3, 7, 8, 6 }, ty.argsort(x, { descending = true }):totable())
    end
  end)

  it("does not take the extreme integers for padding", function()
    for _, dtype in ipairs { "int8", "uint8", "int32", "uint32", "int64", "uint64" } do
      local x = ty.tensor({ -1, 0, math.maxinteger, math.mininteger, -1, 0, 1 }, { dtype = "int64" }):astype(dtype)
      same.bytes(ty.sort, x)
      check_topk(x, 7)
    end
  end)
end)
