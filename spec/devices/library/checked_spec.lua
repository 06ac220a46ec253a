local ty = require "tycho"
local devices, nn = require "tycho.devices", require "tycho.nn"
local expect = require "spec.support.expect"

local function here() return "checked_spec.lua:" .. debug.getinfo(2, "l").currentline end

describe("devices.checked", function()
  local checked
  setup(function() checked = devices.checked() end)
  teardown(function() checked:close() end)

  local function on_device(values) return ty.tensor(values):to(checked) end

  for mode, prepare in pairs { eagerly = function(fn) return fn end, compiled = ty.compile } do
    it("names the first op that makes a NaN or an infinity, and its line, " .. mode, function()
      local line
      local fn = prepare(function(x)
        local logarithm; logarithm, line = x:log(), here()
        return logarithm:exp():sum()
      end)
      expect.values(3, fn(on_device { 1, 2 }))
      expect.error(("%s: log made a NaN in float32 [2] on %s"):format(line, checked), fn, on_device { 1, -1 })
      expect.error(line .. ": log made an infinity", fn, on_device { 1, 0 })
    end)

    it("blames the forward line for a fault in the backward pass, " .. mode, function()
      local root, line = function(x) return x:sqrt():sum() end, here()
      local message = expect.error(line .. ": div made an infinity", prepare(ty.grad(root)), on_device { 4, 0 })
      assert.matches("in the gradient of sqrt", message)
    end)

    it("lets attention mask keys and whole rows, " .. mode, function()
      local attention, x = nn.MultiheadAttention(4, 2), ty.randn { 2, 3, 4 }
      local inf = math.huge
      local options = { causal = true, key_length = 2, mask = { { -inf, -inf, -inf }, { 0, -inf, 0 }, { 0, 0, 0 } } }
      local function slope(v) return ty.grad(function(u) return attention(u, options):sum() end)(v) end
      local expected = slope(x):totable()
      attention:to(checked)
      expect.values(expected, prepare(slope)(x:to(checked)))
    end)

    it("lets losses meet impossible classes, " .. mode, function()
      for _, case in ipairs {
        { nn.cross_entropy, { { 0, -math.huge, 1 } }, { 1 } },
        { nn.cross_entropy, { { 0, -math.huge, 1 } }, { { 0.5, 0, 0.5 } } },
        { nn.cross_entropy, { { 0, -math.huge, 1 }, { -math.huge, 0, 0 } }, { 3, 9 }, { ignore_index = 9 } },
        { nn.binary_cross_entropy, { 0, 1, 0.5 }, { 1, 1, 0 } },
        { nn.binary_cross_entropy, { -math.huge, math.huge }, { 0, 1 }, { logits = true } },
      } do
        local both = ty.value_and_grad(function(x) return case[1](x, case[3], case[4]) end)
        local loss, gradient = both(ty.tensor(case[2]))
        local checked_loss, checked_gradient = prepare(both)(on_device(case[2]))
        expect.values(loss:item(), checked_loss)
        expect.values(gradient:totable(), checked_gradient)
      end
    end)
  end

  it("passes on what was put there", function()
    local mask = ty.full({ 2 }, -math.huge, { device = checked })
    expect.values({ 1, 0 }, ty.where(on_device { true, false }, 1, mask):softmax())
    expect.values({ 0 / 0, math.huge }, on_device { 0 / 0, math.huge } * 2)
    expect.values(math.huge, on_device { 1, math.huge }:sum())
  end)

  it("is not blinded by one that is elsewhere in the tensor", function()
    expect.error("exp made an infinity", ty.exp, on_device { -math.huge, 1000 })
    expect.error("sqrt made a NaN", ty.sqrt, on_device { 0 / 0, -1 })
    expect.error("mul made a NaN", ty.mul, on_device { math.huge }, 0)
  end)
end)
