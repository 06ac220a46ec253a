local ty = require "tycho"
local linalg = require "tycho.linalg"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local graphs = require "spec.support.graphs"
local matrices = require "spec.linalg.matrices"

local random, assert_close = matrices.random, matrices.assert_close

local function symmetric(x) return x:matmul(x:transpose()) + matrices.identity(3, x) end

local function with_b(solve, shape)
  local b = random(shape)
  return function(a) return solve(a, b) end
end

local function with_a(solve, shape)
  local a = random(shape)
  return function(b) return solve(a, b) end
end

local rank_two = random { 2, 3 }

-- Each is a name, a function of one tensor, and that tensor's shape.
local CASES = {
  { "inv", linalg.inv, { 2, 3, 3 } },
  { "det", linalg.det, { 2, 4, 4 } },
  { "cholesky", function(x) return linalg.cholesky(symmetric(x)) end, { 2, 3, 3 } },
  { "the upper cholesky", function(x) return linalg.cholesky(symmetric(x), true) end, { 2, 3, 3 } },
  { "lstsq of a tall matrix", with_b(linalg.lstsq, { 5, 2 }), { 3, 5, 3 } },
  { "lstsq of a wide matrix", with_b(linalg.lstsq, { 2 }), { 2, 4 } },
  { "lstsq of low rank", with_b(function(x, b) return linalg.lstsq(x:matmul(rank_two), b, 1e-9) end, { 4 }), { 4, 2 } },
}
for _, name in ipairs { "solve", "lstsq" } do
  for _, shape in ipairs { { 4, 1, 3, 2 }, { 3 }, { 2, 3 }, { 3, 3 } } do
    local form = "[" .. table.concat(shape, ", ") .. "]"
    CASES[#CASES + 1] = { ("%s for a, given %s"):format(name, form), with_b(linalg[name], shape), { 2, 3, 3 } }
    CASES[#CASES + 1] = { ("%s for b, given %s"):format(name, form), with_a(linalg[name], { 2, 3, 3 }), shape }
  end
end

local function scalar_of(fn) return function(x) return (fn(x) / 4):sin():sum() end end

local function assert_slope(fn, x)
  local direction, step = random(x.shape), 1e-7
  local difference = (fn(x + direction * step) - fn(x - direction * step)) / (2 * step)
  assert_close(difference, (ty.grad(fn)(x) * direction):sum(), 1e-4)
end

-- Builds fn on an input with no known lengths, and runs it.
local function run_unknown(fn, x)
  local shape = x.shape
  for axis in ipairs(shape) do
    shape[axis] = -1
  end
  local g, result = graphs.built(function() return fn(ty.placeholder("x", x.dtype, shape)) end)
  return graphs.run(g, { x = x }, result)
end

describe("The gradient", function()
  for _, case in ipairs(CASES) do
    local loss, x, weights = scalar_of(case[2]), random(case[3]), random(case[3])
    local function slope(at) return (ty.grad(loss)(at) * weights):sum() end

    it(("of %s agrees with differences, to the second order"):format(case[1]), function()
      assert_slope(loss, x)
      assert_slope(slope, x)
    end)

    it(("of %s is the same compiled, and with unknown lengths"):format(case[1]), function()
      assert_close(ty.grad(loss)(x), ty.compile(ty.grad(loss))(x))
      assert_close(ty.grad(slope)(x), run_unknown(ty.grad(slope), x))
    end)
  end

  it("of det is the cofactors, at a singular matrix too", function()
    local cofactors = ty.grad(linalg.det)
    expect.values({ { 4, -2 }, { -2, 1 } }, cofactors(ty.tensor { { 1, 2 }, { 2, 4 } }))
    expect.values({ { 0, 0 }, { -1, 0 } }, cofactors(ty.tensor { { 0, 1 }, { 0, 0 } }))
    expect.values({ { -3, 6, -3 }, { 6, -12, 6 }, { -3, 6, -3 } }, cofactors(ty.range(1, 9):reshape { 3, 3 } * 1.0))
    local large = matrices.definite { 20, 20 }:flip(1)
    assert_close(large:det() * large:inv():transpose(), cofactors(large))
  end)

  it("of det has no gradient of its own at a singular matrix", function()
    local second = ty.grad(function(x) return ty.grad(linalg.det)(x):sum() end)
    expect.error("singular", second, ty.tensor { { 1, 2 }, { 2, 4 } })
    expect.error("singular", second, ty.range(1, 9):reshape { 3, 3 } / 10)
  end)

  it("of cholesky is symmetric", function()
    local gradient = ty.grad(scalar_of(linalg.cholesky))(matrices.definite { 3, 3 })
    assert_close(gradient:transpose(), gradient)
  end)

  it("of the other factorizations is refused", function()
    for _, name in ipairs { "qr", "svd", "eigh" } do
      expect.error("gradient of " .. name, ty.grad(function(x) return linalg[name](x):sum() end), ty.eye(2))
    end
  end)
end)

describe("In a graph, tycho.linalg", function()
  it("infers what it can from unknown lengths", function()
    ty.graph():build(function()
      local count = 0
      local function input(shape)
        count = count + 1
        return ty.placeholder("x" .. count, "float32", shape)
      end
      assert.same({ -1, 3, 3 }, linalg.inv(input { -1, -1, 3 }).shape)
      assert.same({ 5, 2, -1 }, linalg.lstsq(input { -1, 4, 2 }, input { 5, -1, -1 }).shape)
      assert.same({ -1, 3 }, linalg.solve(input { -1, 3, 3 }, input { 3 }).shape)
      assert.same({ 4, 4 }, linalg.svd(input { 4, -1 }).shape)
      assert.is_nil(linalg.det(input(nil)).shape)
    end)
  end)

  it("gives the factors that it gives eagerly", function()
    local x = matrices.definite { 2, 4, 4 }
    for _, name in ipairs { "qr", "svd", "eigh" } do
      local compiled = { ty.compile(function(a) return linalg[name](a * 2) end)(x) }
      for i, factor in ipairs { linalg[name](x * 2) } do
        assert_close(factor, compiled[i])
      end
    end
  end)

  it("is saved, and loads once the library has been", function()
    files.in_folder(function(folder)
      local g, path = ty.graph(), folder .. "/fit.onnx"
      g:save(path, { g:build(function()
        local a = ty.placeholder("a", "float32", { -1, 2 })
        return linalg.lstsq(select(2, linalg.qr(a, "r")):abs(), { 6, 8 }):named "x"
      end) })
      expect.prints("there is no op 'qr'\n2.0\t4.0\n", ([[
        local path = %q
        print(select(2, pcall(ty.load_graph, path)):match "there is no op '%%w+'")
        require "tycho.linalg"
        local x = ty.session((ty.load_graph(path))):run({ a = { { 3, 0 }, { 0, 2 } } }, "x")
        print(table.unpack(x:round():totable()))
      ]]):format(path))
    end)
  end)
end)
