local ty = require "tycho"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

-- With bundles and without: in a warp, in a block, with 16 and 32 items to a thread, and in several pieces.
local LENGTHS = { 4, 100, 257, 1000, 2052, 4099, 8192, 8193, 17000 }

local function softmaxes(x, axis) return ty.softmax(x, axis), ty.log_softmax(x, axis) end
local function norms(x, weight, bias) return ty.layer_norm(x, weight, bias), ty.rms_norm(x, weight) end

gpu.describe("softmax and normalization on the GPU", function()
  it("take rows of any length", function()
    for _, length in ipairs(LENGTHS) do
      local x = same.reals { 3, length }
      same.nearly(1e-6, softmaxes, x * 3)
      same.nearly(1e-6, norms, x + 1000, same.reals { length }, same.reals { length })
    end
  end)

  it("take other floats", function()
    for dtype, tolerance in pairs { float16 = 1e-3, bfloat16 = 8e-3, float64 = 1e-14 } do
      same.nearly(tolerance, softmaxes, same.reals({ 5, 520 }, dtype))
      same.nearly(tolerance, norms, same.reals({ 5, 520 }, dtype), same.reals({ 520 }, dtype))
    end
  end)

  it("take rows that start at an odd address", function()
    local function from_second(x) return x:slice(2, 1200):reshape { 3, 400 } end
    same.nearly(1e-6, function(x) return softmaxes(from_second(x)) end, same.reals { 1201 })
  end)

  it("work down columns", function()
    for _, shape in ipairs { { 2, 7, 300 }, { 3, 60, 33 }, { 1, 700, 40 } } do
      same.nearly(1e-6, function(x) return softmaxes(x, 2) end, same.reals(shape))
    end
  end)

  it("overwrite a long row that is donated", function()
    local function in_place(x) return ty.softmax(ty.donate(x + 1)), ty.layer_norm(ty.donate(x + 1)) end
    same.nearly(1e-6, in_place, same.reals { 2, 9000 })
  end)

  it("give zeros for a long masked row", function()
    local x = ty.stack { ty.full({ 9000 }, -math.huge), same.reals { 9000 } }
    same.nearly(1e-6, function(a) return ty.softmax(a, { masked = true }) end, x)
  end)

  it("leave one very long row to the reductions", function() same.nearly(1e-6, ty.softmax, same.reals { 263000 }) end)
end)
