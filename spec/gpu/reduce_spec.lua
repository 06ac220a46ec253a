-- Sums of small whole numbers are exact in any order, so most of these compare bytes.
local ty = require "tycho"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

-- Teams within a warp, across warps and in several parts; along rows, down columns, and over axes that do not merge.
local CASES = {
  { { 300, 5 }, 2 },
  { { 9, 200 }, 2 },
  { { 5, 700 }, 2 },
  { { 3, 20001 }, 2 },
  { { 70001 }, 1 },
  { { 5, 300 }, 1 },
  { { 130, 70 }, 1 },
  { { 9001, 3 }, 1 },
  { { 2, 1100, 19 }, 2 },
  { { 41, 2, 431 }, { 1, 3 } },
}

gpu.describe("reductions on the GPU", function()
  it("sum, and find extremes, with every kind of team", function()
    for i, case in ipairs(CASES) do
      local x, axes = same.integers(-999, 999, case[1], i % 2 == 0 and "float32" or "int16"), case[2]
      same.bytes(function(a) return a:sum(axes), a:mean(axes), a:max(axes), a:flip():min(axes) end, x)
    end
  end)

  it("give the first of many equal extremes", function()
    for _, case in ipairs { table.unpack(CASES, 1, 9) } do
      same.bytes(function(a) return a:argmax(case[2]), a:argmin(case[2]) end, same.integers(0, 90, case[1], "float32"))
    end
    same.bytes(function(a) return a:transpose():argmax() end, same.integers(0, 5000, { 150, 170 }, "int32"))
  end)

  it("carry a NaN from any part", function()
    local x = ty.concat { same.reals { 19000 }, ty.tensor { 0 / 0 }, same.reals { 9000 }, ty.tensor { 0 / 0 } }
    same.bytes(function(a) return a:argmax(), a:argmin(), a:max():isnan(), a:min():isnan(), a:var():isnan() end, x)
  end)

  it("multiply integers through parts, wrapping", function()
    same.bytes(ty.prod, same.integers(0, 1000, { 20000 }) * 2 + 1)
  end)

  it("keep the precision of a variance far from zero", function()
    for _, case in ipairs(CASES) do
      local axes = case[2]
      local x = same.reals(case[1]) + 1e5
      same.nearly(3e-7, function(a) return a:var(axes), a:std(axes), a:norm(axes) end, x)
    end
  end)

  it("scan lines with every kind of team", function()
    for i, case in ipairs { table.unpack(CASES, 1, 9) } do
      local x = same.integers(-99, 99, case[1], i % 2 == 0 and "int8" or "float32")
      same.bytes(function(a) return a:cumsum(case[2]), ty.cumsum(ty.donate(a + 1), case[2]) end, x)
    end
  end)

  -- The double runs only the blocks at the ends of each grid, and the first of them comes round to the last lines.
  it("write and read past 2^31 elements", function()
    local rows = (1 << 23) + 1
    local function check()
      local pairs_of_bytes = ty.tensor({ 3, 7 }, { dtype = "uint8" }):to("gpu"):broadcast_to { rows, 256, 2 }
      local sums = pairs_of_bytes:max(3):sum(2)
      assert.equal(7 * 256, sums:slice(rows, 1):item())
    end
    if gpu.double then gpu.with_setting("blocks", 1, check) else check() end
  end)

  gpu.it_on_double("split only lines that are long and few", function()
    local short, long = ty.ones({ 300, 100 }):clone():to "gpu", ty.ones({ 30000 }):clone():to "gpu"
    assert.equal(1, gpu.counted(function() short:sum(2) end).launches)
    assert.equal(2, gpu.counted(function() long:sum() end).launches)
    assert.equal(2, gpu.counted(function() long:cumsum() end).launches)
  end)
end)
