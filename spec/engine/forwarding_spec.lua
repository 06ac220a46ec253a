local ty = require "tycho"
local expect = require "spec.support.expect"

-- How many buffers fn passes on, and then its result.
local function forwarded_by(fn)
  local before = ty.memory().forwarded
  local result = fn()
  return ty.memory().forwarded - before, result
end

describe("A donated tensor", function()
  it("F1: gives its buffer to the next op, and cannot be used after it", function()
    local x = ty.tensor { 1, 4 }
    assert.equal(x, x:donate())
    assert.same({ 2 }, x.shape)
    local count, result = forwarded_by(function() return x:sqrt() end)
    assert.equal(1, count)
    expect.values({ 1, 2 }, result)
    expect.error("donated", ty.sum, x)
  end)

  it("F1: keeps its buffer from a result of another dtype or size", function()
    assert.equal(0, (forwarded_by(function()
      return ty.tensor({ 1, 4 }, { dtype = "int32" }):donate():sqrt(), ty.tensor({ 1 }):donate() + ty.tensor { 1, 2 }
    end)))
  end)

  it("F1: never gives away a variable's buffer", function()
    local first = ty.tensor { 1, 2 }
    local v = ty.variable(first)
    assert.equal(0, (forwarded_by(function() return -first:donate(), -v:read():donate() end)))
    expect.values({ 1, 2 }, v)
    expect.error("variable", ty.donate, v)
  end)

  it("F2: is not overwritten while a view or a tape can still read it", function()
    local x = ty.tensor { 1, 2 }
    local view = x:flip()
    expect.values({ -1, -2 }, -x:donate())
    expect.values({ 2, 1 }, view)
    local gradient = ty.grad(function(y)
      local constant = ty.tensor { 3, 5 }
      local product = (y * y):donate() * constant
      return product:sum() + (-constant:donate()):sum()
    end)
    expect.values({ 6, 20 }, gradient(ty.tensor { 1, 2 }))
  end)

  it("F2: is the only kind that is reused", function()
    local x = ty.tensor { 1, 2 }
    assert.equal(0, (forwarded_by(function() return ((x + 1) * 2):exp() end)))
  end)

  it("F2: keeps its values when the op fails", function()
    local x = ty.tensor({ 8, 6, 4 }, { dtype = "int64" })
    expect.error("zero", ty.floor_div, x:donate(), { 2, 2, 0 })
    expect.values({ 8, 6, 4 }, x)
  end)

  it("F4: gives the same bits with forwarding on and off, also when it is passed twice", function()
    ty.seed(1)
    local source = ty.randn { 129, 129 }
    for name, fn in pairs {
      twice = function(x) return x * x end,
      beside_its_transpose = function(x) return source:transpose() - x end,
      chosen = function(x) return ty.where(source:gt(0), x, x) end,
      chained = function(x) return x:gelu():donate():softmax():donate():layer_norm():donate():cumsum() end,
      product = function(x) return x:matmul(x) end,
    } do
      local function run() return fn(source:clone():donate()):tobytes() end
      local count, without = forwarded_by(function() return expect.configured({ forwarding = false }, run) end)
      assert.equal(0, count, name)
      assert.is_true(without == run(), name)
    end
  end)
end)

describe("An assignment", function()
  it("F3: reuses its variable's buffer, unless an earlier read still holds it", function()
    local v = ty.variable { 1, 2, 3 }
    expect.settled_memory()
    assert.equal(3, (forwarded_by(function() return v:assign(2):assign_add({ 1, 2, 3 }):assign_slice({ 0 }, 3) end)))
    local read = v:read()
    assert.equal(0, (forwarded_by(function() return v:assign_add(v:flip()) end)))
    expect.values({ 3, 4, 0 }, read)
    expect.values({ 3, 8, 3 }, v)
  end)
end)
