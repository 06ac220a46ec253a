local ty = require "tycho"
local expect = require "spec.support.expect"

describe("A variable", function()
  it("is made as a tensor is, and stands for its value wherever one is wanted", function()
    local v = ty.variable({ { 1, 2 } }, { dtype = "int32" })
    assert.same({ { 1, 2 }, "int32", "cpu:0", 2, 2, 1 }, { v.shape, v.dtype, v.device, v.ndim, v.size, #v })
    assert.same({ true, false, true }, { ty.is_variable(v), ty.is_tensor(v), ty.is_tensor(v:read()) })
    expect.values({ { 2, 4 } }, v + v)
    assert.equal(2, v:item(1, 2))
  end)

  it("made from another is independent of it", function()
    local first = ty.variable { 1 }
    local second = ty.variable(first)
    first:assign_add(1)
    second:assign_add(10)
    assert.same({ 2, 11 }, { first:item(), second:item() })
  end)

  it("takes values that broadcast, in its own dtype, and each write gives the variable", function()
    local v = ty.variable(ty.zeros({ 2, 2 }, { dtype = "float64" }))
    assert.equal(v, v:assign { 0.1, 0.2 })
    assert.equal(v, v:assign_add(ty.tensor({ { 1 }, { 2 } }, { dtype = "int8" })))
    assert.equal("float64", v.dtype)
    expect.values({ { 0.1 + 1, 0.2 + 1 }, { 0.1 + 2, 0.2 + 2 } }, v, 0)
  end)

  it("takes a slice at a start that may be a tensor or count from the end", function()
    local v = ty.variable(ty.zeros { 2, 4 })
    v:assign_slice({ { 1, 2 }, { 3, 4 } }, ty.tensor(2, { dtype = "int64" }), 2)
    v:assign_slice({ { 9 } }, -1, -1)
    expect.values({ { 0, 1, 2, 9 }, { 0, 3, 4, 9 } }, v)
  end)

  it("is written through a subscript in place, unless a read still holds its value", function()
    local v = ty.variable(ty.zeros { 256, 1024 })
    local rows = ty.tensor({ 2, 256 }, { dtype = "int64" })
    expect.with_room(512 << 10, function() -- none for a second copy
      v[1], v[rows], v[{ 3, { 1, 2 } }] = 1, 2, { 3, 4 }
      v[4] = v[3]
    end)
    local before = v:read()
    v[{ 1, 1 }] = 9
    expect.values({ { 1, 1 }, { 2, 2 }, { 3, 4 }, { 3, 4 }, { 0, 0 } }, before[{ { 1, 5 }, { 1, 2 } }])
    assert.same({ 9, 2 }, { v:item(1, 1), v:item(256, 1024) })
  end)

  it("is written through a subscript from itself, under a tape, and in a compiled function", function()
    local v = ty.variable { 1, 2, 3 }
    v[{ { -1, 1, -1 } }] = v
    expect.values({ 6, 4, 2 }, ty.grad(function()
      local squares = (v * v):sum()
      v[1] = 0
      return squares
    end)(v))
    local set = ty.compile(function(x) v[2] = x end)
    set(ty.tensor(5))
    set(ty.tensor(6))
    expect.error("position 4", function() v[ty.tensor({ 1, 4 }, { dtype = "int64" })] = 7 end)
    expect.values({ 0, 6, 1 }, v)
  end)

  it("may be its own operand", function()
    local v = ty.variable { 1, 2, 3 }
    expect.values({ 2, 4, 6 }, v:assign_add(v))
    expect.values({ 6, 4, 2 }, v:assign(v:flip()))
    expect.values({ 6, 6, 4 }, v:assign_slice(v[{ { 1, 2 } }], 2))
  end)

  it("refuses another shape, a lossy dtype or a slice past its end, and stays as it was", function()
    local v = ty.variable({ 1, 2 }, { dtype = "int64" })
    expect.error("[3]", ty.assign, v, { 1, 2, 3 })
    expect.error("[2, 2]", ty.assign_add, v, { { 1, 2 }, { 3, 4 } })
    expect.error("astype", ty.assign, v, ty.ones { 2 })
    expect.error("0.5", ty.assign_add, v, 0.5)
    expect.error("assign_slice", ty.assign_slice, v, { 7, 8 }, 2)
    expect.error("ty.variable", ty.assign, v:read(), 0)
    expect.values({ 1, 2 }, v)
  end)

  it("moves to another dtype as the same variable", function()
    local v = ty.variable { 1.5 }
    assert.equal(v, v:move "float16")
    assert.same({ "float16", { 1.5 } }, { v.dtype, v:totable() })
  end)

  it("holds the random state, which can be saved and put back", function()
    local saved = ty.random_state():read()
    local first = ty.rand { 4 }
    assert.is_false(first:equal(ty.rand { 4 }))
    ty.random_state():assign(saved)
    assert.is_true(first:equal(ty.rand { 4 }))
  end)
end)
