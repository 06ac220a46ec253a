local ty = require "tycho"
local expect = require "spec.support.expect"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

local FLOATS = { "float32", "float64", "float16", "bfloat16" }
local KEY = ty.tensor({ -0x123456789abcdef, 0x1fedcba987654321 }, { dtype = "int64" })

gpu.describe("ranges and random numbers on the GPU", function()
  it("counts as the CPU does", function()
    for _, case in ipairs {
      { 0, 99, 0.1, "float32" },
      { 9, -9, -0.3, "float16" },
      { 1 << 60, 1 << 61, (1 << 51) + 1, "int64" },
    } do
      local first, last, step, dtype = table.unpack(case)
      same.bytes(function(x) return ty.range(first, last, step, { dtype = dtype, device = x.device }) end, KEY)
    end
  end)

  it("gives the CPU's uniform numbers", function()
    for _, dtype in ipairs(FLOATS) do
      for _, count in ipairs { 0, 1, 1027 } do
        same.bytes(function(key) return ty.rand({ count }, { key = key, dtype = dtype }) end, KEY)
      end
    end
  end)

  it("gives the CPU's normal numbers, but for rounding", function()
    for dtype, tolerance in pairs { float32 = 2e-6, float64 = 1e-14, float16 = 1e-3, bfloat16 = 8e-3 } do
      for _, count in ipairs { 1, 35, 1027 } do
        local function draw(device) return ty.randn({ count }, { key = KEY, dtype = dtype, device = device }) end
        expect.values(draw("cpu"):totable(), draw "gpu", tolerance)
      end
    end
  end)

  it("gives the CPU's integers, however many choices there are", function()
    for _, high in ipairs { -5, 5, (1 << 32) - 7, (1 << 32) - 6, 3 << 61 } do
      same.bytes(function(key) return ty.randint(-5, high, { 301 }, { key = key }) end, KEY)
    end
    same.bytes(function(key) return ty.randint(0, 255, { 301 }, { key = key, dtype = "uint8" }) end, KEY)
    same.bytes(function(key) return ty.randperm(1500, { key = key }) end, KEY)
  end)

  it("reads a key of any integer dtype as the CPU does", function()
    for _, dtype in ipairs { "int16", "uint64" } do
      same.bytes(function(key) return ty.rand({ 9 }, { key = key }) end, KEY:astype(dtype))
    end
  end)

  it("draws afresh in each call of a compiled function", function()
    local function draws(device)
      local noisy = ty.compile(function(a)
        for _ = 1, 3 do
          local weights = a + ty.rand({ 5 }, { device = device }) + ty.randint(0, 9, { 5 }, { device = device })
          a = ty.take(weights, ty.multinomial(weights, 5))
        end
        return a
      end)
      local x, all = ty.ones { 5 }:to(device), {}
      ty.seed(3)
      for i = 1, 6 do
        all[i] = noisy(x):totable()
      end
      return all
    end
    local expected = draws "cpu"
    assert.are_not.same(expected[5], expected[6])
    assert.same(expected, draws "gpu")
    if gpu.double then assert.is_true(gpu.counted(function() draws "gpu" end).graph_launches > 1) end
  end)

  describe("multinomial", function()
    it("makes the CPU's draws", function()
      for _, shape in ipairs { { 1 }, { 4, 5 }, { 3, 1024 }, { 2, 1025 }, { 9000 } } do
        for _, dtype in ipairs { "float32", "bfloat16", "int32" } do
          same.bytes(function(weights, key)
            return ty.multinomial(weights, math.min(shape[#shape], 40), { key = key }),
              ty.multinomial(weights, 101, { key = key, replacement = true })
          end, (same.reals(shape):abs() * 9 + 1):astype(dtype), KEY)
        end
      end
    end)

    it("reports bad weights at the next read, and still gives positions", function()
      for _, case in ipairs {
        { "negative or NaN", { 1, -1, 1 } },
        { "negative or NaN", { 1, 0 / 0, 1 } },
        { "sum is infinite", { 1, math.huge, 1 } },
        { "above zero", { 0, 1, 0 } },
      } do
        local drawn = ty.multinomial(ty.tensor(case[2]):to "gpu", 2, { key = KEY })
        expect.error(case[1], drawn.totable, drawn)
        for _, position in ipairs(drawn:totable()) do
          assert.is_true(position >= 1 and position <= 3)
        end
      end
    end)
  end)
end)
