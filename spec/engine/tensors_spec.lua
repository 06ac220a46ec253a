local ty = require "tycho"
local expect = require "spec.support.expect"

local function allocations_of(fn)
  local before = ty.memory().allocations
  fn()
  return ty.memory().allocations - before
end

-- The bytes that fn's tensors take, garbage included.
local function bytes_made_by(fn)
  local before = expect.settled_memory().live
  collectgarbage "stop"
  local succeeded, message = pcall(fn)
  local after = ty.memory().live
  collectgarbage "restart"
  assert(succeeded, message)
  return after - before
end

describe("A tensor", function()
  it("T1: of rank 0 holds one element", function()
    local x = ty.tensor(2.5)
    assert.same({ {}, 0, 1, 2.5, 2.5 }, { x.shape, x.ndim, x.size, x:item(), x:totable() })
  end)

  it("T1: may have a zero dimension, though min, max, argmin and argmax refuse an empty axis", function()
    local empty = ty.zeros { 2, 0 }
    expect.values({ {}, {} }, empty:exp())
    expect.values({ 0, 0 }, empty:sum(2))
    expect.values({ { 0 }, { 0 } }, empty:matmul(ty.zeros { 0, 1 }))
    for _, name in ipairs { "min", "max", "argmin", "argmax" } do
      expect.error("empty", ty[name], empty, 2)
      assert.same({ 0 }, ty[name](empty, 1).shape)
    end
  end)

  it("T1: has at most 8 axes", function()
    local deepest = ty.ones { 1, 2, 1, 2, 1, 2, 1, 2 }
    expect.values(32, (deepest + deepest):sum())
    expect.error("rank", ty.unsqueeze, deepest, 1)
    expect.error("rank", ty.ones, { 1, 1, 1, 1, 1, 1, 1, 1, 1 })
    expect.error("rank", ty.tensor, { deepest:totable() })
    expect.error("rank", ty.frombytes, "a", "uint8", { 1, 1, 1, 1, 1, 1, 1, 1, 1 })
  end)

  it("T2: with a negative dimension, too many elements or too few bytes is never allocated", function()
    local negative, huge = ty.tensor({ 2, -3 }, { dtype = "int64" }), ty.tensor({ 4, 1 << 61 }, { dtype = "int64" })
    assert.equal(0, allocations_of(function()
      expect.error("negative", ty.zeros, negative)
      expect.error("too many", ty.zeros, huge)
      expect.error("12 bytes, not 8", ty.frombytes, ("x"):rep(8), "float32", { 3 })
    end))
  end)

  it("T3: made from a string does not depend on it, whatever its place in a larger one", function()
    local x = ty.frombytes(string.pack("=Bdd", 0, 1.5, -2):sub(2), "float64")
    collectgarbage()
    expect.values({ 1.5, -2 }, x)
  end)

  it("T4: shares its buffer with its reshapes, transposes, large slices and broadcasts", function()
    local x = ty.ones { 256, 256 }
    assert.is_true(bytes_made_by(function()
      return x:reshape { -1 }, x:transpose(), x[{ { 2, 200 } }], x:broadcast_to { 9, 256, 256 }, x:flip()
    end) < 1024)
  end)

  it("T4: gives every op the same answer as a view and as a contiguous copy", function()
    ty.seed(1)
    local views = {
      ty.randn({ 6, 6 }):transpose(),
      ty.randn({ 6, 6 }):flip(),
      ty.randn({ 6 }):broadcast_to { 6, 6 },
      ty.randn({ 7, 12 })[{ { 2, 7 }, { 2, 12, 2 } }],
    }
    local function outcome(op, x, count)
      ty.seed(2)
      return pcall(op, table.unpack({ x, x, x }, 1, count))
    end
    local compared = 0
    for _, op in ipairs(ty.ops()) do
      for _, view in ipairs(op.internal and {} or views) do
        for count = 1, 3 do
          local copy_works, expected = outcome(ty[op.name], view:clone(), count)
          local view_works, actual = outcome(ty[op.name], view, count)
          assert.equal(copy_works, view_works, op.name)
          if copy_works then
            assert.same(expected.shape, actual.shape, op.name)
            assert.is_true(ty.allclose(actual, expected, { atol = 1e-5, equal_nan = true }), op.name)
            compared = compared + 1
          end
        end
      end
    end
    assert.is_true(compared > 300)
  end)

  it("T4: costs only the rows when a row is read and a row is written, in turn", function()
    local x = ty.zeros { 256, 1024 }
    local forwarded = ty.memory().forwarded
    assert.is_true(bytes_made_by(function()
      for row = 2, 33 do
        x[row] = x[row - 1] + 1
      end
    end) < 32 * 3 * 4096)
    assert.equal(32, ty.memory().forwarded - forwarded)
    assert.equal(32, x:item(33, 1024))
  end)

  it("T5: is the only one that a write to it reaches", function()
    local x = ty.tensor { { 1, 2 }, { 3, 4 } }
    local others = { x:reshape { 2, 2 }, x[{}], x:to "cpu", x:astype "float32", x:stop_gradient(), ty.variable(x) }
    x[1] = 0
    for _, other in ipairs(others) do
      expect.values({ { 1, 2 }, { 3, 4 } }, other)
    end
    local transposed, stretched = x:transpose(), ty.tensor({ 1, 2 }):broadcast_to { 2, 2 }
    transposed[{ 1, 2 }], stretched[{ 1, 2 }] = 9, 9
    expect.values({ { 0, 0 }, { 3, 4 } }, x)
    expect.values({ { 0, 9 }, { 0, 4 } }, transposed)
    expect.values({ { 1, 9 }, { 1, 2 } }, stretched)
  end)

  it("T5: reads the source of a write whole first, however the two overlap", function()
    local function after(key, source)
      local x = ty.range(1, 5)
      x[key] = source(x)
      return x
    end
    expect.values({ 1, 1, 2, 3, 4 }, after({ { 2, 5 } }, function(x) return x[{ { 1, 4 } }] end))
    expect.values({ 2, 3, 4, 5, 5 }, after({ { 1, 4 } }, function(x) return x[{ { 2, 5 } }] end))
    expect.values({ 5, 4, 3, 2, 1 }, after({ { 5, 1, -1 } }, function(x) return x end))
    expect.values({ 5, 1, 2, 3, 4 }, after(ty.tensor({ 2, 3, 4, 5, 1 }):astype "int64", function(x) return x end))
    local positions = ty.tensor({ 2, 3, 1 }, { dtype = "int64" })
    positions[positions] = { 10, 20, 30 }
    expect.values({ 30, 10, 20 }, positions)
  end)

  it("T7: can be freed early, twice even, after which any use is an error", function()
    local before = expect.settled_memory().live
    local x = ty.frombytes(("\0"):rep(4000), "float32")
    assert.equal(before + 4000, ty.memory().live)
    x:free()
    x:free()
    assert.equal(before, ty.memory().live)
    for _, use in ipairs {
      ty.exp, ty.item, ty.totable, ty.tobytes, ty.donate, ty.variable, ty.tensor,
      function() return x + 1 end,
      function() return x.shape end,
      function() return #x end,
      function() return x[1] end,
      function() x[1] = 0 end,
      function() return ty.concat { x, x } end,
    } do
      expect.error("freed", use, x)
    end
  end)

  it("T7: is freed at the end of a <close> variable's block, even by an error, while its views live on", function()
    local kept, view
    expect.error("stop", function()
      local x <close> = ty.tensor { 1, 2 }
      kept, view = x, x:flip()
      error "stop"
    end)
    expect.error("freed", ty.sum, kept)
    expect.values({ 2, 1 }, view)
  end)

  it("T9: read from a variable does not change when the variable does", function()
    local v = ty.variable { 1, 2, 3 }
    for _, write in ipairs {
      function() v:assign { 4, 5, 6 } end,
      function() v:assign_add(1) end,
      function() v:assign_slice({ 0 }, 2) end,
      function() v[3] = -1 end,
      function() v:free() end,
    } do
      local read, view, values = v:read(), v:reshape { 3 }, v:totable()
      write()
      expect.values(values, read)
      expect.values(values, view)
    end
  end)
end)
