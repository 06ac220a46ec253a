local ty = require "tycho"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"
local t = require "spec.support.training"

-- Gives body(values...) again and again, `count` times.
local function repeated(count, body, ...)
  return select(2, ty.while_loop(
    function(i) return i:lt(count) end, function(i, ...) return i + 1, body(...) end, { 0, ... }))
end

for mode, wrap in pairs { eager = function(fn) return fn end, compiled = ty.compile } do
  describe("loops and branches, " .. mode, function()
    it("G7: have values of their own, so that a write changes no outer tensor", function()
      local x, bumped, outer, chosen = wrap(function(x)
        local bumped = repeated(2, function(v)
          v[1] = v[1] + 1
          return v
        end, x)
        local outer = repeated(2, function(v)
          v[2] = 0
          return x
        end, x)
        local chosen = ty.cond(x:sum():gt(0), function() return x end, function() return -x end)
        outer[1], chosen[1] = 7, 9
        return x, bumped, outer, chosen
      end)(ty.tensor { 1, 2 })
      expect.values({ { 1, 2 }, { 3, 2 }, { 7, 2 }, { 9, 2 } }, ty.stack { x, bumped, outer, chosen })
    end)

    it("G7: say what is wrong with their values and shapes", function()
      local function below(v) return v:sum():lt(5) end
      local function same(v) return v end
      for words, fn in pairs {
        ["while_loop: the condition is nil"] = function(x) ty.while_loop(function() end, same, { x }) end,
        ["while_loop: value 1 is nil"] = function(x) ty.while_loop(below, function() return nil end, { x }) end,
        ["while_loop: needs a list"] = function(x) ty.while_loop(below, ty.exp, { x, other = x }) end,
        ["must be a shape or false"] = function(x) ty.while_loop(below, ty.exp, { x }, { shapes = { 2 } }) end,
        ["shapes has the key 2"] = function(x) ty.while_loop(below, ty.exp, { x }, { shapes = { [2] = {} } }) end,
        ["but the start gives"] = function(x) ty.while_loop(below, ty.exp, { x }, { shapes = { { 3 } } }) end,
        ["cond: value 1 is a table"] = function(x) ty.cond(true, function() return { x } end, error) end,
      } do
        t.refuses(function() wrap(fn)(ty.tensor { 1, 2 }) end, words)
      end
    end)
  end)
end

describe("a loop", function()
  it("G7: tests its condition first", function()
    local g, y = graphs.of_x({}, graphs.count_to)
    for limit, count in pairs { [-1] = 0, [0] = 0, [1] = 1, [4.5] = 5 } do
      expect.values(count, graphs.run(g, { x = limit }, y))
    end
  end)

  it("G7: nests, and uses outer tensors and variables", function()
    local calls, step = ty.variable(0), ty.variable(2)
    local g, y = graphs.of_x({}, function(x)
      return repeated(x, function(outer)
        return repeated(x + 1, function(inner)
          calls:assign_add(1)
          return inner + step
        end, outer)
      end, x)
    end)
    expect.values(3 + 3 * 4 * 2, graphs.run(g, { x = 3 }, y))
    expect.values(12, calls:read())
  end)

  it("G7: keeps what its condition writes, also in the test that ends it", function()
    local tests = ty.variable(0)
    local g, y = graphs.of_x({}, function(x)
      return ty.while_loop(function()
        tests:assign_add(1)
        return tests:lt(x)
      end, function(total) return total + tests end, { 0 })
    end)
    expect.values(1 + 2 + 3, graphs.run(g, { x = 4 }, y))
    expect.values(4, tests:read())
  end)

  it("G7: moves all its values at once", function()
    local g, a, b = graphs.of_x({ 2 }, function(x)
      return repeated(3, function(first, second) return second:flip(), first end, x, x * 10)
    end)
    local results = graphs.run(g, { x = { 1, 2 } }, { a, b })
    expect.values({ 10, 20 }, results[1])
    expect.values({ 2, 1 }, results[2])
  end)

  it("G7: may change a length only where that is declared", function()
    local function doubled(x, shapes)
      local function goes_on(v) return v:sum():lt(8) end
      return ty.while_loop(goes_on, function(v) return ty.concat { v, v } end, { x }, shapes)
    end
    local g, x, y = graphs.of_x({ 1 }, function(x) return x, doubled(x, { shapes = { { -1 } } }) end)
    assert.same({ -1 }, y.shape)
    expect.values({ 2, 2, 2, 2 }, graphs.run(g, { x = { 2 } }, y))
    t.refuses(function() g:build(doubled, x) end, "while_loop", "[1]", "[2]")
    t.refuses(function() doubled(ty.ones { 1 }) end, "while_loop", "[1]", "[2]")
  end)

  it("G7: nests deeply where a value grows at every level", function()
    local function grown(x, depth)
      if depth == 0 then return x end
      local function body(i, own)
        return i + 1, ty.concat { own, grown(ty.ones { 1 }, depth - 1) }
      end
      return select(2, ty.while_loop(function(i) return i:lt(1) end, body, { 0, x }, { shapes = { [2] = { -1 } } }))
    end
    assert.same({ 29 }, ty.compile(grown)(ty.ones { 1 }, 28).shape)
  end)

  it("G7: keeps a value of unknown length that only its condition reads", function()
    local function last_tested(x)
      local function goes_on(i, tested) return (tested * 2):sum():lt(100) & i:lt(3) end
      local function body(i) return i + 1, ty.ones { 2 } * i end
      return select(2, ty.while_loop(goes_on, body, { 0, x }, { shapes = { [2] = { -1 } } }))
    end
    expect.values({ 2, 2 }, ty.compile(last_tested)(ty.ones { 1 }))
  end)

  it("G7: leaves its parent unchanged until it is finished, and for good if it is rejected", function()
    local g, x = graphs.of_x({ 2 }, function(input) return input end)
    local escaped
    local function goes_on(v) return v:sum():lt(9) end
    for words, body in pairs {
      ["gives float64"] = function(v) return v:astype "float64" end,
      ["lacks value 1"] = function() end,
      ["2 values"] = function(v) return v, v end,
      ["matmul"] = function(v) return v:matmul(ty.ones { 3, 3 }) end,
    } do
      t.refuses(function() g:build(ty.while_loop, goes_on, body, { x }) end, words)
    end
    t.refuses(function() g:build(ty.while_loop, ty.neg, ty.neg, { x }) end, "one element", "[2]")
    g:build(ty.while_loop, goes_on, function(v)
      escaped = v + x
      assert.same({ "x" }, graphs.names(g:nodes()))
      return escaped
    end, { x })
    assert.equal(2, #g:nodes())
    t.refuses(function() g:build(ty.neg, escaped) end, "only inside its loop")
    t.refuses(function() graphs.run(g, { x = { 1, 1 } }, escaped) end, "only inside its loop")
  end)

  it("G8: uses constant memory", function()
    local g, y = graphs.of_x({}, function(x)
      return repeated(x, function(v) return v:flip() + 1 end, ty.zeros { 99 })
    end)
    local session <close> = ty.session(g)
    local function allocations(count)
      local before = ty.memory().allocations
      expect.values(count, session:run({ x = count }, y)[1])
      return ty.memory().allocations - before
    end
    allocations(1)
    assert.equal(allocations(2), allocations(5000))
  end)

  it("G8: can be cancelled if it is endless, even with nothing to compute", function()
    local g, y = graphs.of_x({}, function(x)
      return ty.while_loop(function() return true end, function(v) return v end, { x })
    end)
    local session <close> = ty.session(g)
    local run <close> = session:start({ x = 1 }, y)
    assert.is_false(run:step(0.001))
    session:cancel()
    t.refuses(function() run:step() end, "cancelled")
  end)
end)

describe("a conditional", function()
  it("G7: runs only the chosen branch", function()
    local taken = ty.variable { 0, 0 }
    local g, y = graphs.of_x({}, function(x)
      return ty.cond(x:gt(0), function()
        taken:assign_add { 1, 0 }
        return ty.tensor { 10, 20 }:take(x:astype "int64")
      end, function()
        taken:assign_add { 0, 1 }
        return x
      end)
    end)
    expect.values(20, graphs.run(g, { x = 2 }, y))
    expect.values(-7, graphs.run(g, { x = -7 }, y))
    expect.values(-8, graphs.run(g, { x = -8 }, y))
    expect.values({ 1, 2 }, taken:read())
    t.refuses(function() graphs.run(g, { x = 3 }, y) end, "take", "out of range")
  end)

  it("G7: has the shape that its branches agree on, and refuses those that differ in dtype or count", function()
    local g, y = graphs.of_x({}, function(x)
      return ty.cond(x, function() return ty.ones { 2, 3 } end, function() return ty.ones { 2, 5 } end)
    end)
    assert.same({ 2, -1 }, y.shape)
    assert.same({ 2, 5 }, graphs.run(g, { x = 0 }, y).shape)
    t.refuses(function() g:build(ty.cond, g:find "x", function() return 1 end, function() return true end) end, "bool")
    t.refuses(function() g:build(ty.cond, g:find "x", function() return 1 end, function() end) end, "1 and 0")
  end)
end)

describe("gradients in a graph", function()
  it("G9: take seeds, add up over consumers and results, and are zero without a dependence", function()
    local unused = ty.variable { 1, 1, 1 }
    local g, x, y, z = graphs.of_x({ 2 }, function(x) return x, x * x + x, x:sum() end)
    local found = g:gradients({ y, z }, { x = x, unused = unused }, { seeds = { { 10, 100 }, false } })
    local results = graphs.run(g, { x = { 1, 2 } }, { found, g:gradients(y, "x") })
    expect.values({ 31, 501 }, results[1].x)
    expect.values({ 0, 0, 0 }, results[1].unused)
    expect.values({ 3, 5 }, results[2])
  end)

  it("G9: refuse results and sources that they would otherwise pass over", function()
    local g, x, y = graphs.of_x({}, function(x) return x, x * x end)
    t.refuses(function() g:gradients({ loss = y }, x) end, "gradients: needs a list")
    t.refuses(function() g:gradients(y, x, { seeds = { loss = 2 } }) end, "gradients: needs a list")
    t.refuses(function() g:gradients(nil, x) end, "needs results and sources")
    t.refuses(function() g:gradients(y, { [x] = x }) end, "keys must be strings or numbers")
  end)

  it("G9: refuse a second gradient, also for a source that the first one only recalls", function()
    local w = ty.variable(3)
    local g, x, y = graphs.of_x({}, function(x)
      return x, ty.cond(x:gt(0), function() return x * x * w end, function() return x end)
    end)
    t.refuses(function() g:gradients(g:gradients(y, x), w) end, "no gradient of its own")
  end)

  it("G9: fail by name and add nothing", function()
    local g, x, count, slope = graphs.of_x({}, function(x)
      return x, x:astype "int32", ty.grad(function(v) return repeated(x, ty.sin, v) end)(x)
    end)
    local size = #g:nodes()
    t.refuses(function() g:gradients(count, x) end, "float", "int32")
    t.refuses(function() g:gradients(slope, x) end, "while_loop", "no gradient")
    assert.equal(size, #g:nodes())
  end)

  local function branching(x, w)
    return ty.cond(x:sum():gt(0), function() return (x * w):sin() - 0.6 end, function() return x:exp() + w end)
  end

  for name, step in pairs {
    ["a loop"] = function(x, w) return (x * w):tanh() + x:flip() end,
    ["conditionals in a loop"] = branching,
    ["nested loops"] = function(x, w) return repeated(2, function(v) return branching(v, w) * x end, x) end,
  } do
    it("G9: agree with finite differences through " .. name .. " of any trip count", function()
      local w = ty.variable(t.doubles { 0.7, -1.3 })
      local g, x, y = graphs.built(function()
        local x = ty.placeholder("x", "float64", { -1 })
        return x, repeated(ty.placeholder "trips", function(v) return step(v, w) end, x):sum()
      end)
      local session <close> = ty.session(g)
      local gradients, start, direction = g:gradients(y, { x, w }), t.doubles { 0.4, 0.3 }, t.doubles { 1e-6, -2e-6 }
      for _, trips in ipairs { 0, 1, 2, 7 } do
        local function at(dx, dw)
          w:assign(t.doubles { 0.7, -1.3 } + dw * direction)
          return session:run({ x = start + dx * direction, trips = trips }, y):item()
        end
        local slopes = { (at(1, 0) - at(-1, 0)) / 2, (at(0, 1) - at(0, -1)) / 2 }
        at(0, 0)
        for i, gradient in ipairs(session:run({ x = start, trips = trips }, gradients)) do
          assert.near(slopes[i], (gradient * direction):sum():item(), 1e-5 * math.abs(slopes[i]) + 1e-14)
        end
      end
    end)
  end
end)
