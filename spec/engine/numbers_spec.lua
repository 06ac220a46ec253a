local ty = require "tycho"
local expect = require "spec.support.expect"

local nan, infinity = 0 / 0, math.huge

local function int64(values) return ty.tensor(values, { dtype = "int64" }) end

describe("Floats", function()
  it("N1: keep their accuracy in sums, means and variances, along any axis, at length and far from zero", function()
    local rows = 1 << 20
    local tall = ty.tensor({ { 10000.5, 0.1 }, { 10001.5, 0.1 } }):tile { rows // 2, 1 }
    for _, case in ipairs { { tall, 1 }, { tall:transpose(), 2 }, { tall:transpose():clone(), 2 } } do
      local x, axis = table.unpack(case)
      expect.values({ 10001 * rows, 0.1 * rows }, x:sum(axis), 1e-6)
      expect.values({ 10001, 0.1 }, x:mean(axis), 1e-6)
      expect.values({ 0.25, 0 }, x:var(axis, { correction = 0 }), 1e-6)
    end
    assert.near(0.1 * rows, tall:cumsum(1):item(-1, 2), 0.1)
  end)

  it("N1: of half width are summed past the point where adding 1 would change nothing", function()
    expect.values(4096, ty.ones({ 4096 }, { dtype = "float16" }):sum())
    expect.values({ 4096, 4096 }, ty.ones({ 4096, 2 }, { dtype = "bfloat16" }):sum(1))
    expect.values(60000, ty.full({ 100 }, 60000, { dtype = "float16" }):mean())
  end)

  it("N2: carry NaN through min, max, clamp, relu and pooling from any place, and sort it last", function()
    for _, dtype in ipairs { "float32", "float64", "float16", "bfloat16" } do
      for place = 1, 36 do
        local x = ty.linspace(-1, 1, 36, { dtype = dtype })
        x[place] = nan
        local image = x:reshape { 1, 1, 6, 6 }
        for _, result in ipairs {
          x:min(), x:max(), x:relu()[place], x:clamp(0, 1)[place], x:minimum(0)[place], ty.maximum(0, x)[place],
          image:max_pool2d(6):squeeze(), image:avg_pool2d(6):squeeze(), x:sort()[-1],
        } do
          expect.values(nan, result)
        end
      end
    end
    expect.values({ nan, nan }, ty.tensor({ 1, 2 }):clamp(nan, 5))
  end)

  it("N4: stay finite in activations and softmax wherever the true result does", function()
    local extremes = ty.tensor { -3e38, -200, 200, 3e38 }
    expect.values({ 0, 0, 1, 1 }, extremes:sigmoid())
    expect.values({ -1, -1, 1, 1 }, extremes:tanh())
    for _, name in ipairs { "gelu", "gelu_tanh", "silu", "softplus" } do
      expect.values({ 0, 0, 200, 3e38 }, ty[name](extremes))
      expect.values({ 0, 0, 1, 1 }, ty.grad(function(x) return ty[name](x):sum() end)(extremes))
    end
    expect.values({ 1, 0, 0 }, ty.tensor({ 1000, 0, -infinity }):softmax())
    expect.values({ 0, -2000 }, ty.tensor({ 1000, -1000 }):log_softmax())
    expect.values(1000 + math.log(2), ty.tensor({ 1000, 1000 }):logsumexp())
    expect.values({ 0, 1 }, ty.tensor({ -60000, 60000 }, { dtype = "float16" }):softmax())
  end)

  it("N4: stay finite in a loss on confident, wrong scores", function()
    expect.values(2000, require("tycho.nn").cross_entropy(ty.tensor { { 1000, -1000 } }, int64 { 2 }))
  end)

  it("N4: are zeros, with zero gradients, in a fully masked attention row", function()
    local mask = ty.tensor { { false, false }, { false, true } }
    local function attend(q) return ty.attention(q, { { 1 }, { 2 } }, { { 5 }, { 7 } }, { mask = mask }) end
    expect.values({ { 0 }, { 7 } }, attend(ty.ones { 2, 1 }))
    expect.values({ { 0 }, { 0 } }, ty.grad(function(q) return attend(q):sum() end)(ty.ones { 2, 1 }))
  end)
end)

describe("Integers", function()
  it("N3: give exactly what Lua's give, wrapping included", function()
    local samples = { math.mininteger, -7, -1, 1, 3, (1 << 53) + 1, math.maxinteger }
    for _, symbol in ipairs { "+", "-", "*", "//", "%", "&", "|", "~" } do
      local apply = load("local a, b = ... return a " .. symbol .. " b")
      for _, a in ipairs(samples) do
        for _, b in ipairs(samples) do
          expect.values({ apply(a, b) }, apply(int64 { a }, b))
          expect.values({ apply(a, b) }, apply(a, int64 { b }))
        end
      end
    end
    expect.values({ -128, 127 }, ty.tensor({ 127, 126 }, { dtype = "int8" }) + 1)
    expect.values({ -1 << 31 }, ty.tensor({ -1 << 31 }, { dtype = "int32" }) // -1)
  end)

  it("N3: refuse division by zero", function()
    expect.error("zero", function() return int64 { 1, 2 } // int64 { 1, 0 } end)
    expect.error("zero", function() return int64 { 1 } % 0 end)
    expect.values({ infinity }, int64 { 1 } / 0)
  end)

  it("N3: never pass through a double", function()
    local odd = (1 << 60) + 1
    local x = int64 { odd, odd - 1 }
    expect.values(2 * odd - 1, x:sum())
    expect.values(odd, x:max())
    expect.values({ odd - 1, odd }, (x:sort()))
    expect.values({ true, false }, x:eq(odd))
    expect.values({ odd, odd + 1 }, ty.range(odd, odd + 1, { dtype = "int64" }))
    expect.values({ odd }, ty.full({ 1 }, odd, { dtype = "int64" }))
    expect.values(odd, x:matmul(int64 { 1, 0 }))
    expect.values({ odd, odd }, x:clamp(odd))
    expect.values({ odd, odd - 1, odd }, x:pad({ { 0, 1 } }, odd))
    expect.values({ odd, odd - 1 }, x:astype("uint64"):astype "int64")
    expect.values(2 ^ 60 + 2 ^ 37, ty.tensor((1 << 60) + (1 << 36) + 1, { dtype = "float32" }), 0)
  end)

  it("N3: made from floats saturate, and are 0 for NaN", function()
    local x = ty.tensor { 1e30, -infinity, nan, -2.9 }
    expect.values({ math.maxinteger, math.mininteger, 0, -2 }, x:astype "int64")
    expect.values({ 32767, -32768, 0, -2 }, x:astype "int16")
    expect.values({ 255, 0, 0, 0 }, x:astype "uint8")
  end)

  it("N5: that are out of range as positions are an error that gives them", function()
    local x = ty.ones { 3 }
    for _, position in ipairs { 4, -4, math.maxinteger, math.mininteger } do
      local words = "position " .. position
      expect.error(words, ty.take, x, { 1, position })
      expect.error(words, ty.gather, x, { position }, 1)
      expect.error(words, ty.scatter, x, { position }, { 0 }, 1)
      expect.error(words, ty.scatter_add, x, { position }, { 0 }, 1)
      expect.error(words, ty.one_hot, { position }, 3)
      expect.error(words, function() return x[position] end)
    end
  end)
end)

describe("A seed", function()
  local draw = [[
    local ty = require "tycho"
    ty.seed(...)
    local noise = ty.randn { 300, 300 }
    local parts = { noise:sum(), noise:matmul(noise):var(), ty.rand({ 99999 })[-1], ty.randperm(99)[1] }
    for i, part in ipairs(parts) do parts[i] = ("%a"):format(part:item()) end
    return table.concat(parts, " ")
  ]]

  it("N6: gives a program the same results from run to run, and another seed gives others", function()
    local results = load(draw)(7)
    assert.equal(results, load(draw)(7))
    assert.not_equal(results, load(draw)(8))
    expect.prints(results, ("ty.configure { threads = %d } io.write(load(%q)(7))"):format(ty.configure().threads, draw))
  end)

  it("N6: draws the same numbers at every thread count", function()
    local function drawn(threads)
      ty.seed(7)
      return expect.configured({ threads = threads }, function()
        return ty.concat { ty.randn { 100003 }, ty.rand { 100003 }, ty.randint(1, 6, { 100003 }), ty.randperm(10007) }
      end)
    end
    assert.is_true(drawn(1):equal(drawn(3)))
  end)
end)
