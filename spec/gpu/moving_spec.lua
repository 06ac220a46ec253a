local ty = require "tycho"
local core = require "tycho_core"
local expect = require "spec.support.expect"
local gpu = require "spec.support.gpu"
local same = require "spec.support.same_on_gpu"

local WIDTHS = { "uint8", "int16", "float32", "int64" }

gpu.describe("moving elements on the GPU", function()
  it("updates a slice at every alignment", function()
    for _, dtype in ipairs(WIDTHS) do
      for _, start in ipairs { 1, 2, 3, 5, 9, 17 } do
        for _, length in ipairs { 1, 6, 16, 32 } do
          same.bytes(
            function(x, value) return ty.update_slice(x, value, start, length, { axis = 2 }) end,
            same.integers(0, 99, { 3, 48 }, dtype),
            same.integers(100, 199, { 3, length }, dtype)
          )
        end
      end
    end
  end)

  it("updates a stepped slice of a transposed tensor with a number", function()
    local window, x = { axis = { 1, 3 }, step = { -2, 2 } }, same.reals { 4, 5, 6 }
    same.bytes(function(a) return ty.update_slice(a:transpose(1, 3), 7, { 6, 1 }, { 3, 2 }, window) end, x)
  end)

  gpu.it_on_double("writes into a donated cache with one launch and no new memory", function()
    local cache, step = ty.zeros { 2, 50, 8 }:to "gpu", ty.ones { 2, 1, 8 }:to "gpu"
    local counts = gpu.counted(function() cache = ty.update_slice(ty.donate(cache), step, 7, 1, { axis = 2 }) end)
    assert.same({ 1, 0, 0 }, { counts.launches, counts.allocations, counts.device_copies })
    assert.equal(16, cache:to("cpu"):sum():item())
  end)

  it("joins more tensors than one launch takes, and than a mask has bits", function()
    for _, dtype in ipairs(WIDTHS) do
      local parts = {}
      for i = 1, 40 do
        parts[i] = same.integers(0, 99, { 3, i % 5 * 4, 2 }, i == 35 and "uint8" or dtype)
      end
      same.bytes(function(...) return ty.concat({ ... }, 2) end, table.unpack(parts))
    end
  end)

  describe("find", function()
    local function find(mask, count) return core.internal_ops.find(mask, count) end

    it("gives the subscripts in order, across chunks", function()
      for _, shape in ipairs { { 1 }, { 255 }, { 7, 1, 300 }, { 1100, 1001 } } do
        local mask = same.integers(0, #shape == 2 and 200 or 1, shape):eq(0)
        local count = mask:sum():item()
        same.bytes(function(m) return find(m, count) end, mask)
      end
    end)

    it("reports a count that is too great", function()
      local found = find(ty.tensor { false, true }:to "gpu", 40)
      expect.error("the count is wrong", found.totable, found)
      assert.same({ 2 }, found:totable()[1])
    end)
  end)

  describe("pooling", function()
    local WINDOWS = {
      { kernel = 2 },
      { kernel = 3, stride = 2, padding = 1, ceil_mode = true },
      { kernel = { 2, 4 }, stride = { 3, 1 }, padding = { 1, 0, 0, 2 } },
    }

    local function with(window, name, value)
      local options = { [name] = value }
      for key, given in pairs(window) do
        options[key] = given
      end
      return options
    end

    local function check(op, options, x)
      local unpool, seed = core.internal_ops[op .. "_gradient"], same.reals(ty[op](x, options).shape, x.dtype)
      same.bytes(function(a, g) return ty[op](a, options), unpool(a, g, options) end, x, seed)
    end

    for _, dtype in ipairs { "float32", "float64", "bfloat16" } do
      it("gives the CPU's values, winners and gradients in " .. dtype, function()
        local x = same.integers(1, 9, { 2, 3, 13, 11 }, dtype)
        for _, window in ipairs(WINDOWS) do
          check("max_pool2d", window, x)
          check("max_pool2d", with(window, "dilation", 2), x)
          check("avg_pool2d", window, x)
          check("avg_pool2d", with(window, "count_include_pad", false), x)
        end
      end)
    end

    it("lets the first NaN win", function()
      local x = ty.tensor { { 9, 0 / 0, 1, 1 }, { 0 / 0, 10, 1, 1 } }:to "gpu"
      expect.values({ { 0 / 0, 1 } }, ty.max_pool2d(x, { kernel = 2 }))
      expect.values({ { 1, 2 } }, core.internal_ops.max_pool2d_positions(x, { kernel = 2 }))
    end)
  end)
end)
