local ty = require "tycho"
local expect = require "spec.support.expect"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

local function on_gpu(values, dtype) return ty.tensor(values, { dtype = dtype }):to "gpu" end

local function check(ops, axis, ...)
  for op in ops:gmatch "%S+" do
    same.bytes(function(x, positions, values)
      if values then return ty[op](x, positions, values, { axis = axis }) end
      return ty[op](x, positions, { axis = axis })
    end, ...)
  end
end

gpu.describe("positions on the GPU", function()
  it("takes and puts rows of every width", function()
    for _, dtype in ipairs { "bool", "int8", "float16", "float32", "int64" } do
      for _, columns in ipairs { 1, 3, 6, 16 } do
        local x, positions = same.integers(0, 9, { 2, 9, columns }, dtype), same.integers(1, 9, { 3, 5 })
        check("take", 2, x, positions)
        check("put put_add", 2, x, positions, same.integers(0, 9, { 2, 3, 5, columns }, dtype))
        check("put put_add", 2, x, positions, same.integers(0, 9, { 3, 1, columns }, dtype))
      end
    end
  end)

  it("reads positions of every integer dtype, from either end", function()
    for _, dtype in ipairs { "int8", "int16", "int32", "int64" } do
      check("take", 1, same.reals { 200 }, ty.tensor({ -128, 127, -1, 1 }, { dtype = dtype }))
      check("take", 1, same.reals { 255 }, ty.tensor({ 255, 128, 1 }, { dtype = "u" .. dtype }))
    end
  end)

  it("takes a position and a value that are on the host", function()
    local x = same.reals({ 3, 8 }, "float16")
    same.bytes(function(a) return ty.take(a, 2), ty.put(a, -1, 7), ty.put_add(a, 1, 0.1) end, x)
  end)

  it("adds an embedding's gradient in the CPU's order", function()
    local tokens = ty.minimum(same.integers(1, 400, { 3, 1700 }), 300)
    for _, dtype in ipairs { "float32", "bfloat16", "float64" } do
      check("put_add", 1, same.reals({ 300, 4 }, dtype), tokens, same.reals({ 3, 1700, 4 }, dtype))
    end
  end)

  it("lets the last of many writes win", function()
    check("put scatter", 1, same.reals { 50 }, same.integers(1, 40, { 70000 }), same.reals { 70000 })
  end)

  it("scatters along each axis", function()
    for axis = 1, 3 do
      local x, positions = same.reals { 9, 10, 40 }, same.integers(1, 4, { 9, 7, 33 })
      check("gather", axis, x, positions)
      check("scatter scatter_add", axis, x, positions, same.reals { 9, 7, 33 })
    end
  end)

  it("scatters with positions that repeat along another axis, into a transposed tensor", function()
    for _, op in ipairs { "scatter", "scatter_add" } do
      local function write(x, positions, values)
        return ty[op](x:transpose(1, 2), ty.broadcast_to(positions, values.shape), values, { axis = 1 })
      end
      same.bytes(write, same.reals { 4, 20 }, same.integers(1, 20, { 1100, 1 }), same.reals { 1100, 4 })
    end
  end)

  -- The double would take minutes to fill so much, so it runs only the ends of each grid.
  it("reads and writes past 2^32 elements", function()
    local length = (1 << 32) + 64
    local function check_far_end()
      local x = ty.zeros({ length }, { dtype = "uint8", device = "gpu" })
      local positions = on_gpu({ length, 64, length - 1, length }, "int64")
      x = ty.update_slice(ty.donate(x), 7, length - 2, 1)
      x = ty.put(ty.donate(x), positions, on_gpu({ 1, 2, 3, 4 }, "uint8"))
      x = ty.put_add(ty.donate(x), positions, 10)
      assert.same({ 12, 7, 13, 24 }, ty.take(x, on_gpu({ 64, -3, -2, length }, "int64")):totable())
      x:free()
    end
    if not gpu.double then return check_far_end() end
    gpu.with_setting("memory", 2 * length, function() gpu.with_setting("blocks", 1, check_far_end) end)
  end)

  describe("a bad position", function()
    it("is reported at the next read, and reads as zero", function()
      for _, bad in ipairs { 0, 4, -4, math.maxinteger, math.mininteger } do
        local rows = ty.take(on_gpu { { 1, 2 }, { 3, 4 }, { 5, 6 } }, on_gpu({ 3, bad }, "int64"))
        expect.error("an earlier take on the GPU failed: position " .. bad, rows.totable, rows)
        expect.values({ { 5, 6 }, { 0, 0 } }, rows)
      end
    end)

    it("does not count from the end when it is unsigned", function()
      local picked = ty.take(on_gpu { 1, 2 }, on_gpu({ -1 }, "int64"):astype "uint64")
      expect.error("take", picked.totable, picked)
    end)

    it("is reported when there is nothing to move", function()
      local nothing, positions = ty.zeros { 3, 0 }:to "gpu", on_gpu({ 4 }, "int64")
      ty.take(nothing, positions)
      expect.error("position 4", positions.totable, positions)
      ty.put(nothing, positions, 1)
      expect.error("position 4", positions.totable, positions)
    end)

    it("costs a variable nothing, in a compiled function too", function()
      local v = ty.variable(on_gpu { 1, 2, 3 })
      local add = ty.compile(function(positions) v:assign(ty.put_add(v, positions, 1)) end)
      for round = 1, 4 do
        add(on_gpu({ 1, 1 }, "int64"))
        expect.error("position 4", function()
          add(on_gpu({ 2, 4 }, "int64"))
          v:totable()
        end)
        assert.same({ 1 + 2 * round, 2, 3 }, v:totable())
      end
    end)

    for _, op in ipairs { "put", "put_add", "scatter", "scatter_add" } do
      it("leaves the buffer that " .. op .. " took over as it was", function()
        local positions = ty.concat { same.integers(1, 3, { 1000 }), ty.tensor({ 4 }, { dtype = "int64" }) }
        local x = ty[op](ty.donate(on_gpu { 1, 2, 3 }), positions:to "gpu", 9, { axis = 1 })
        expect.error("an earlier " .. op .. " on the GPU failed: position 4", x.totable, x)
        expect.values({ 1, 2, 3 }, x)
        x = ty[op](ty.donate(x), on_gpu({ 2 }, "int64"), 9, { axis = 1 })
        expect.values({ 1, op:find "add" and 11 or 9, 3 }, x)
      end)
    end
  end)
end)
