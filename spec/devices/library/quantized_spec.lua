local ty = require "tycho"
local devices = require "tycho.devices"
local expect = require "spec.support.expect"

describe("devices.quantized", function()
  after_each(expect.settled_memory)

  for _, dtype in ipairs { "float16", "bfloat16" } do
    it("rounds as a conversion to " .. dtype .. " does", function()
      local device <close> = devices.quantized { precision = dtype }
      local powers = 2.0 ^ ty.range(-140, 127)
      local x = ty.concat {
        ty.randn({ 5000 }, { key = { 1, 2 } }) * 2.0 ^ ty.randint(-30, 20, { 5000 }, { key = { 3, 4 } }),
        powers, powers * (1 - 2 ^ -24), powers * (1 + 2 ^ -8), powers * (1 + 3 * 2 ^ -11),
        ty.tensor { 0, -0.0, 65504, 65519, 65520, -3.4e38, math.huge, -math.huge },
      }
      assert.equal(x:astype(dtype):astype "float32":tobytes(), x:to(device):tobytes())
      expect.values(0 / 0, ty.tensor(0 / 0):to(device))
    end)
  end

  it("rounds results, gradients and inputs from elsewhere, eagerly and compiled", function()
    local device <close> = devices.quantized { precision = "e4m1" } -- 1, 1.5, 2, 3, 4, 6, 8, 12, ...
    local x = ty.tensor { 1.5, 3 }:to(device)
    expect.values({ 2, 8 }, x * x, 0)
    expect.values({ 4, 8 }, ty.grad(function(v) return (v * 2.9 * x):sum() end)(x), 0)
    expect.values({ -0.5, 0 }, x - ty.tensor { 2.2, 2.9 }, 0)
    expect.values({ -0.5, 0 }, ty.compile(ty.sub)(x, ty.tensor { 2.2, 2.9 }), 0)
    expect.values({ 1001 }, ty.tensor({ 1000 }, { dtype = "int32" }):to(device) + 1)
  end)

  it("scales integer levels to each tensor", function()
    local device <close> = devices.quantized { precision = "int3" }
    expect.values({ -6, 0, 2, 4, -math.huge }, ty.tensor { -6, 0.9, 1.1, 4.5, -math.huge }:to(device), 0)
    expect.values({ 0, 0 }, ty.zeros({ 2 }, { device = device }))
    expect.values({}, ty.zeros({ 0 }, { device = device }))
  end)

  it("refuses other precisions", function()
    for _, precision in ipairs { "half", "int1", "int64", "e1m3", "e8m24" } do
      expect.error(('not "%s"'):format(precision), devices.quantized, { precision = precision })
    end
  end)
end)
