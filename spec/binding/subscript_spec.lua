local ty = require "tycho"
local expect = require "spec.support.expect"

local function at(positions) return ty.tensor(positions, { dtype = "int64" }) end

-- Element { i, j } of the grid is the number "ij", and element { i, j, k } of the cube is "ijk".
local function grid() return ty.tensor { { 11, 12, 13, 14 }, { 21, 22, 23, 24 }, { 31, 32, 33, 34 } } end
local function cube() return grid():unsqueeze(3) * 10 + ty.tensor { 1, 2 } end

local rows, columns = ty.tensor { true, false, true }, ty.tensor { false, true, false, true }

local forms = {
  { "a position", grid, 2, { 21, 22, 23, 24 } },
  { "a position from the end", grid, -1, { 31, 32, 33, 34 } },
  { "a position on each axis", grid, { 2, -2 }, 23 },
  { "no parts", grid, {}, grid():totable() },
  { "a whole axis", grid, { {}, 2 }, { 12, 22, 32 } },
  { "a range with both ends", grid, { { 2, 3 }, { 1, -3 } }, { { 21, 22 }, { 31, 32 } } },
  { "a range to the end", grid, { 1, { 3 } }, { 13, 14 } },
  { "a range of one, which keeps its axis", grid, { { 2, 2 }, 1 }, { 21 } },
  { "a step", grid, { 1, { 1, 4, 2 } }, { 11, 13 } },
  { "a negative step", grid, { { -1, 1, -1 }, 4 }, { 34, 24, 14 } },
  { "a step longer than the axis", grid, { 1, { 2, 4, math.maxinteger } }, { 12 } },
  { "an empty range", grid, { 1, { 3, 2 } }, {} },
  { "a range from just past the end", grid, { 1, { 5, 4 } }, {} },
  { "a tensor of positions", grid, at { 3, -3 }, { { 31, 32, 33, 34 }, { 11, 12, 13, 14 } } },
  { "a tensor of one position", grid, { at(2), at(3) }, 23 },
  { "a matrix of positions", grid, { 2, at { { 1, 2 }, { 4, 3 } } }, { { 21, 22 }, { 24, 23 } } },
  { "narrow positions", grid, { 1, at({ 2, 1 }):astype "uint8" }, { 12, 11 } },
  { "no positions", grid, { 1, at {} }, {} },
  { "paired tensors", grid, { at { 1, 3 }, at { -1, 2 } }, { 14, 32 } },
  { "tensors that broadcast", grid, { at { { 1 }, { 3 } }, at { 2, 4 } }, { { 12, 14 }, { 32, 34 } } },
  { "a mask of an axis", grid, { rows, { 1, 2 } }, { { 11, 12 }, { 31, 32 } } },
  { "a mask of a later axis", grid, { 2, columns }, { 22, 24 } },
  { "a mask of every axis", grid, grid():gt(31), { 32, 33, 34 } },
  { "a mask that picks nothing", grid, grid():lt(0), {} },
  { "a mask beside positions", grid, { rows, at { 4, 1 } }, { 14, 31 } },
  { "a mask of two axes and a position", cube, { grid():gt(32), 2 }, { 332, 342 } },
  { "neighbouring tensors, which stay in place", cube, { { 1, 2 }, at { 4, 1 }, at { 1, 2 } },
    { { 141, 112 }, { 241, 212 } } },
  { "tensors apart, which come first", cube, { at { 3, 1 }, { 1, 3 }, at { 1, 2 } },
    { { 311, 321, 331 }, { 112, 122, 132 } } },
}

local function each_number(nested, visit)
  if type(nested) ~= "table" then return visit(nested) end
  local results = {}
  for i, item in ipairs(nested) do
    results[i] = each_number(item, visit)
  end
  return results
end

describe("A subscript", function()
  for _, form in ipairs(forms) do
    local name, make, key, picked = table.unpack(form)

    -- The whole tensor, with `change` applied to the picked elements and `otherwise` to the rest.
    local function whole(change, otherwise)
      local is_picked = {}
      each_number(picked, function(number) is_picked[number] = true end)
      return each_number(make():totable(), function(number)
        return is_picked[number] and change(number) or otherwise or number
      end)
    end

    it("reads, writes and differentiates by " .. name, function()
      expect.values(picked, make()[key])
      expect.values(picked, ty.variable(make())[key])
      for _, x in ipairs { make(), ty.variable(make()) } do
        x[key] = -x[key]
        expect.values(whole(function(number) return -number end), x)
        x[key] = 7
        expect.values(whole(function() return 7 end), x)
      end
      expect.values(whole(function() return 1 end, 0), ty.grad(function(x) return x[key]:sum() end)(make()))
    end)
  end

  it("broadcasts the value written, which may be a table", function()
    local x = grid()
    x[{ { 1, 2 }, { 1, 2 } }] = { 1, 2 }
    x[{ {}, 4 }] = ty.tensor { 0 }
    expect.values({ { 1, 2, 13, 0 }, { 1, 2, 23, 0 }, { 31, 32, 33, 0 } }, x)
  end)

  it("keeps the tensor's dtype, and refuses a value that it cannot hold", function()
    local x, wide = ty.zeros({ 2 }, { dtype = "int8" }), ty.zeros({ 1 }, { dtype = "int64" })
    x[1], wide[1] = 3.0, math.maxinteger
    expect.error("cannot hold 0.5", function() x[2] = 0.5 end)
    expect.error("cannot hold 300", function() x[2] = 300 end)
    expect.error("astype", function() x[2] = ty.tensor(1) end)
    assert.same({ "int8", { 3, 0 }, math.maxinteger }, { x.dtype, x:totable(), wide:item() })
  end)

  it("gives a read-only result, and names the form that works", function()
    local x = grid()
    expect.error("t[{ i, j }] = v", function() x[1][2] = 0 end)
    local row = x[1]:clone()
    row[2] = 0
    expect.values({ 11, 0, 13, 14 }, row)
    expect.values(12, x[1][2])
  end)

  it("passes gradients to both the tensor and the value of a write", function()
    local gradients = ty.grad(function(both)
      local y = both.x * 1
      y[{ { 2, 3 } }] = both.value
      return (y * ty.tensor { 1, 2, 3 }):sum()
    end) { x = ty.ones { 3 }, value = ty.tensor(5) }
    expect.values({ 1, 0, 0 }, gradients.x)
    expect.values(5, gradients.value)
  end)

  it("refuses a bad key, for reading and for writing, and changes nothing", function()
    local x = grid()
    for _, case in ipairs {
      { 4, "position 4" }, { -4, "position -4" }, { { 1, 5 }, "position 5" }, { { { 2, 4 } }, "position 4" },
      { at { 1, 4 }, "position 4" }, { { at { 1 }, at { 5 } }, "position 5" }, { { at { 0 }, at { 1 } }, "start at 1" },
      { { 1, 1, 1 }, "too many" }, { 1.5, "integer" }, { true, "boolean" }, { { "1" }, "string" },
      { { { 1, 2, 0 } }, "step" }, { { { 1, 2, 3, 1 } }, "integer tensor" }, { { [2] = 1 }, "holes" },
      { columns, "mask [4]" }, { ty.tensor { 1 }, "integer" }, { { at { 1, 2 }, at { 1, 2, 3 } }, "[3]" },
    } do
      local key, words = table.unpack(case)
      expect.error(words, function() return x[key] end)
      expect.error(words, function() x[key] = 0 end)
    end
    expect.error("[2]", function() x[1] = { 1, 2 } end)
    expect.error("missing", function() x[1] = nil end)
    expect.values(grid():totable(), x)
  end)

  it("is what item takes when it is given one table", function()
    assert.equal(2, ty.tensor({ { 1, 2 }, { 3, 4 } }):item { 1, 2 })
  end)
end)
