local ty = require "tycho"
local expect = require "spec.support.expect"

local nan, infinity = 0 / 0, math.huge

local function tables_of(pieces)
  for i, piece in ipairs(pieces) do
    pieces[i] = piece:totable()
  end
  return pieces
end

describe("split", function()
  it("cuts pieces of one size but for the last, or of the listed sizes, along any axis", function()
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, tables_of(ty.range(1, 5):split(2)))
    assert.same({ {}, { 1 }, { 2, 3 }, {} }, tables_of(ty.range(1, 3):split { 0, 1, 2, 0 }))
    assert.same({ { { 1 }, { 3 } }, { { 2 }, { 4 } } }, tables_of(ty.split({ { 1, 2 }, { 3, 4 } }, 1, -1)))
    assert.same({ { 1 }, { 2 } }, tables_of(ty.range(1, 2):donate():split(1)))
    assert.same({ {} }, tables_of(ty.zeros({ 0 }):split(2)))
    assert.same({ { { 1, 2 } }, { { 3 } } }, tables_of(ty.split({ { 1, 2, 3 } }, 2, { axis = 2 })))
  end)

  it("passes gradients", function()
    expect.values({ 0, 0, 1 }, ty.grad(function(x) return x:split(2)[2] end)(ty.ones { 3 }))
  end)

  it("refuses sizes and axes that do not fit", function()
    local x = ty.ones { 3 }
    expect.error("add up to 4", ty.split, x, { 2, 2 })
    expect.error("split: ", ty.split, x, { 1e300 })
    expect.error("split: ", ty.split, x, { math.maxinteger, math.maxinteger, 5 })
    expect.error("at least 1", ty.split, x, 0)
    expect.error("at least 0", ty.split, x, { -1, 4 })
    expect.error("axis 2", ty.split, x, 1, 2)
  end)
end)

describe("equal", function()
  it("compares shapes and values, not dtypes, and NaN equals nothing", function()
    local x = ty.tensor { 1, 2 }
    assert.same({ true, true, true }, { x:equal { 1, 2 }, x:equal(x:astype "int8"), ty.equal({}, {}) })
    assert.same({ false, false, false }, { x:equal { 1, 3 }, x:equal { { 1, 2 } }, ty.equal(nan, nan) })
  end)

  it("reads Lua numbers as the tensor beside them holds its own", function()
    local values = { float64 = 0.1, float32 = 0.1, float16 = 0.1, int32 = (1 << 24) + 1, uint64 = 1 << 60 }
    for dtype, value in pairs(values) do
      assert.is_true(ty.tensor({ value }, { dtype = dtype }):equal { value }, dtype)
    end
    assert.is_false(ty.tensor({ 1 << 24 }, { dtype = "int32" }):equal { (1 << 24) + 1 })
    assert.is_false(ty.tensor({ 1 }, { dtype = "int8" }):equal { 1.5 })
    assert.is_false(ty.tensor({ 1 }, { dtype = "int8" }):equal { (1 << 40) + 1 })
  end)
end)

describe("allclose", function()
  it("allows atol plus rtol times the second operand, after broadcasting", function()
    assert.is_true(ty.allclose({ 1000, 1000.005 }, 1000))
    assert.is_false(ty.allclose({ 1000, 1000.02 }, 1000))
    assert.is_true(ty.allclose(0.1, 0, { atol = 0.2 }))
    assert.same({ true, false }, { ty.allclose(1, 2, { rtol = 0.5 }), ty.allclose(2, 1, { rtol = 0.5 }) })
    expect.error("[3]", ty.allclose, { 1, 2 }, { 1, 2, 3 })
  end)

  it("finds an infinity close only to itself, and NaN only when asked", function()
    assert.is_true(ty.allclose(infinity, infinity))
    assert.same({ false, false }, { ty.allclose(1, infinity), ty.allclose(-infinity, infinity) })
    assert.same({ false, true }, { ty.allclose(nan, nan), ty.allclose(nan, nan, { equal_nan = true }) })
  end)

  it("takes a donated tensor, as any op does", function()
    assert.is_true(ty.ones({ 2 }):donate():allclose(1))
  end)
end)
