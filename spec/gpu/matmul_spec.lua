-- Products of small whole numbers are exact in any order.
local ty = require "tycho"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"
local shell = require "spec.support.shell"

local function whole(shape, dtype) return same.integers(-9, 9, shape, dtype or "float32") end
local function heads(x) return x:transpose(2, 3) end

-- A product, its operands' shapes, and how many calls of cuBLAS and copies it takes.
local LAYOUTS = {
  transposed = { function(a, b) return a:transpose():matmul(b:transpose()) end, { 5, 7 }, { 3, 5 }, 1, 0 },
  sliced = { function(a, b) return a:slice(2, 5, 2):matmul(b:slice(3, 4, 2)) end, { 3, 7 }, { 5, 6 }, 1, 0 },
  flipped = { function(a, b) return a:flip(1):matmul(b) end, { 2, 3, 4 }, { 2, 4, 5 }, 1, 1 },
  ["one weight"] = { ty.matmul, { 6, 5, 3, 4 }, { 4, 2 }, 1, 0 },
  ["one left operand"] = { ty.matmul, { 3, 4 }, { 6, 5, 4, 2 }, 1, 0 },
  crossed = { ty.matmul, { 9, 1, 2, 3 }, { 6, 3, 2 }, 6, 0 },
  ["few heads"] = { function(a, b) return heads(a):matmul(heads(b)) end, { 9, 3, 2, 4 }, { 9, 4, 2, 5 }, 2, 0 },
  ["many heads"] = { function(a, b) return heads(a):matmul(heads(b)) end, { 9, 3, 6, 4 }, { 9, 4, 6, 5 }, 1, 2 },
}

gpu.describe("matmul on the GPU", function()
  for name, case in pairs(LAYOUTS) do
    it("multiplies: " .. name, function()
      for _, dtype in ipairs { "float32", "float64", "float16", "int8", "int64" } do
        same.bytes(case[1], whole(case[2], dtype), whole(case[3], dtype))
      end
    end)

    gpu.it_on_double("copies only what it must: " .. name, function()
      local a, b = whole(case[2]):to "gpu", whole(case[3]):to "gpu"
      local counts = gpu.counted(function() case[1](a, b) end)
      assert.same({ case[4], case[5] }, { counts.cublas_calls, counts.launches })
    end)
  end

  it("sums 16-bit floats in float32", function()
    for _, dtype in ipairs { "float16", "bfloat16" } do
      same.bytes(ty.matmul, same.integers(0, 9, { 5, 900 }, dtype), same.integers(0, 9, { 900, 7 }, dtype))
    end
  end)

  it("refuses an axis that cuBLAS cannot count", function()
    local x = ty.ones({ 1 }):to("gpu"):broadcast_to { 1 << 31 }
    assert.error_matches(function() x:matmul(x) end, "no axis or batch longer than 2147483647")
  end)

  -- A card is free to pass over TF32.
  gpu.it_on_double("rounds float32 to TF32 only when asked", function()
    local script = [[
      local ty = require "tycho"
      local x, one = ty.full({ 1, 1, 1, 1 }, 4097):to "gpu", ty.ones({ 1, 1, 1, 1 }):to "gpu"
      print(x:matmul(one):item(), ty.conv2d(x, one):item())]]
    assert.matches("^4097.0\t4097.0", shell.output("scripts/lua -e " .. shell.quote(script)))
    assert.matches("^4096.0\t4096.0", shell.output("TYCHO_TF32=1 scripts/lua -e " .. shell.quote(script)))
  end)
end)
