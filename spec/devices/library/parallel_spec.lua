local ty = require "tycho"
local devices, nn, optim = require "tycho.devices", require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"

describe("devices.parallel", function()
  local left, right, both
  setup(function()
    left, right = devices.checked(), devices.profiler()
    both = devices.parallel { over = { left, right } }
  end)
  teardown(function()
    for _, device in ipairs { both, left, right } do device:close() end
    expect.settled_memory()
  end)

  local function parts(x) return { both:unpack(x)[1]:totable(), both:unpack(x)[2]:totable() } end

  for mode, prepare in pairs { eagerly = function(fn) return fn end, compiled = ty.compile } do
    it("packs, computes on each replica and unpacks, " .. mode, function()
      local fn = prepare(function(a, b) return both:unpack(both:pack { a, b } * 2 + ty.tensor { 0, 1 }) end)
      for _, first in ipairs { 1, 5 } do
        local results = fn(ty.tensor { first, 2 }, ty.tensor { 3, 4 }:to(left))
        assert.same({ left.name, right.name }, { results[1].device, results[2].device })
        assert.same({ { 2 * first, 5 }, { 6, 9 } }, { results[1]:totable(), results[2]:totable() })
      end
    end)

    it("sums and averages tensors and tables of them, " .. mode, function()
      local fn = prepare(function(x) return both:sum { x = x, { x:gt(1) } }, both:mean(x), both:first(x) end)
      local sums, mean, first = fn(both:split(ty.tensor { 1, 2, 30, 40 }))
      assert.same({ both.name, both.name, left.name }, { sums.x.device, mean.device, first.device })
      expect.values({ 31, 42 }, sums.x)
      expect.values({ 1, 2 }, sums[1][1])
      expect.values({ 15.5, 21 }, mean)
      expect.values({ 1, 2 }, first)
    end)

    it("has gradients through pack, sum and unpack, to the second order, " .. mode, function()
      local function f(p) -- b * (a * a + b * b)
        local x = both:pack { p[1], p[2] }
        return both:unpack(x * both:sum(x * x))[2]
      end
      local point = ty.tensor { 3, 5 }
      local gradient = prepare(ty.grad(f))(point)
      assert.equal("cpu:0", gradient.device)
      expect.values({ 2 * 3 * 5, 9 + 3 * 25 }, gradient)
      expect.values({ 2 * 3, 6 * 5 }, prepare(ty.grad(function(p) return ty.grad(f)(p)[2] end))(point))
    end)

    it("draws differently on each replica, repeatably, and on the first as the CPU does, " .. mode, function()
      local draw = prepare(function() return ty.rand({ 8 }, { device = both }) end)
      ty.seed(5)
      local plain = ty.rand { 8 }:totable()
      ty.seed(5)
      local drawn, next_drawn = parts(draw()), parts(draw())
      assert.same(plain, drawn[1])
      assert.not_same(drawn[1], drawn[2])
      assert.not_same(drawn[2], next_drawn[1])
      ty.seed(5)
      assert.same(drawn, parts(draw()))
    end)

    it("keeps the weights of its replicas alike through dropout, " .. mode, function()
      local model = nn.Sequential { nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 1) }:to(both)
      local adam, before = optim.AdamW(model, { clip_norm = 1 }), model[1].weight:totable()
      local step = prepare(function(x)
        return both:minimize(adam, function(rows) return model(rows):sum(), "more" end, both:split(x))
      end)
      for _ = 1, 3 do assert.equal("more", select(2, step(ty.randn { 4, 3 }))) end
      local weights = parts(model[1].weight)
      assert.same(weights[1], weights[2])
      assert.not_same(before, weights[1])
    end)
  end

  it("keeps dtypes, NaNs and ops with several results", function()
    assert.same({ { true, false }, { true, true } }, parts(both:pack { { true, false }, { true, true } }))
    expect.values(1, both:unpack(both:pack { 0 / 0, 1 })[2])
    assert.same({ { 2, 1 }, { 1, 2 } }, parts(select(2, both:pack { { 5, 4 }, { 6, 7 } }:sort())))
  end)

  it("gives a value only where the replicas agree", function()
    local x = both:pack { 1, 2 }
    expect.error("replicas of a tensor on " .. both.name .. " differ", x.item, x)
    assert.equal(("(float32 [] on %s)"):format(both), tostring(x))
    expect.values(0, x - x)
  end)

  it("refuses parts that do not match", function()
    expect.error("pack: needs a list of 2 tensors", both.pack, both, { 1 })
    expect.error("pack: replica 1 has float32 [], but replica 2 has float32 [1]", both.pack, both, { 1, { 2 } })
    expect.error("split: cannot share the rows of float32 [3] among 2", both.split, both, ty.ones { 3 })
    expect.error("but replica 2 has int64 [2, 1]", ty.nonzero, both:pack { { 0, 1 }, { 1, 1 } })
    expect.error("sum: needs a tensor", both.sum, both, "x")
    expect.error("minimize: needs an optimizer", both.minimize, both, print)
    expect.error("at least 1", devices.parallel, { over = {} })
    expect.error("over lists 1 devices, not 2", devices.parallel, { over = { "cpu" }, replicas = 2 })
  end)

  it("takes a number of replicas, and leaves no device behind", function()
    expect.settled_memory()
    local before = #ty.devices()
    local three = devices.parallel { replicas = 3 }
    expect.values(6, three:sum(three:pack { 1, 2, 3 }))
    three:close()
    expect.settled_memory()
    expect.settled_memory()
    assert.equal(before, #ty.devices())
  end)
end)
