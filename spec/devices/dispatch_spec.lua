local ty = require "tycho"
local devices = require "spec.support.devices"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"

local refuses = expect.error

-- A forwarding device that keeps every op in its field `ops`.
local function keeping()
  local device = devices.new {
    lines = true,
    execute = function(self, op)
      table.insert(self.ops, op)
      return self:forward(op)
    end,
  }
  device.ops = {}
  return device
end

local function this_line()
  local caller = debug.getinfo(2, "Sl")
  return ("%s:%d"):format(caller.short_src, caller.currentline)
end

describe("ops on a Lua device", function()
  lazy_setup(devices.load_far)

  it("C4: copies call copy_to and copy_from, and a refusal reaches the caller", function()
    local calls, refusal = {}, {}
    local device <close> = devices.new {
      copy_to = function(self, x)
        table.insert(calls, "from " .. x.device)
        return x.size < 3 and self:wrap(x:totable(), x.dtype, x.shape) or error(refusal)
      end,
      copy_from = function(self, x)
        table.insert(calls, "out")
        return x.size > 1 and ty.tensor(self:unwrap(x)) or error "too precious"
      end,
    }
    local far = ty.tensor({ 1, 2 }):to("far:0"):to(device):to "far:1"
    assert.same({ "far:1", { "from far:0", "out" } }, { far.device, calls })
    expect.values({ 1, 2 }, far)
    assert.equal(refusal, select(2, pcall(far.to, ty.ones { 3 }, device)))
    refuses("too precious", far.to, ty.ones({ 1 }):to(device), "cpu")
  end)

  it("C5: follow a custom input, and get the others as they are", function()
    local device <close> = keeping()
    local result = ty.where(ty.tensor { true, false }, ty.ones({ 2 }):to "far:0", ty.zeros({ 2 }):to(device))
    local inputs = device.ops[1].inputs
    assert.same({ "cpu:0", "far:0", device.name }, { inputs[1].device, inputs[2].device, inputs[3].device })
    assert.equal(device.name, result.device)
    expect.values({ 1, 0 }, result)
  end)

  it("C5: refuse inputs on two custom devices, unless a physical one is asked for", function()
    local first <close> = devices.recording()
    local second <close> = devices.recording()
    local a, b = ty.ones({ 2 }):to(first), ty.ones({ 2 }):to(second)
    local both = ("%s and %s"):format(first.name, second.name)
    refuses(both, ty.add, a, b)
    refuses(both, ty.compile(ty.add), a, b)
    local sum = ty.add(a, b, { device = "far:0" })
    assert.same({ "far:0", {}, {} }, { sum.device, first.seen, second.seen })
    expect.values({ 2, 2 }, sum)
  end)

  it("C6: show their name, inputs, attributes, outputs and whether they were placed explicitly", function()
    local device <close> = keeping()
    ty.ones({ 2, 3 }):to(device):sum(2, { keepdims = true })
    ty.linear(ty.ones { 1, 2 }, ty.ones { 3, 2 }, { device = device })
    local sum, linear = table.unpack(device.ops)
    assert.same({ "sum", { 2 }, true, false }, { sum.name, sum.attrs.axes, sum.attrs.keepdims, sum.explicit })
    assert.same({ { dtype = "float32", shape = { 2, 1 } } }, sum.outputs)
    assert.same({ 2, true, false }, { #linear.inputs, linear.explicit, linear.primitive })
    expect.settled_memory()
    expect.values({ { 1, 1, 1 }, { 1, 1, 1 } }, sum.inputs[1])
  end)

  it("C6: never overwrite an input that the device has kept, even a donated one or a plan's", function()
    local device <close> = keeping()
    local zero = ty.zeros({ 2 }):to(device)
    ty.exp((ty.tensor({ 1, 2 }):to(device):donate()))
    local shifted = ty.compile(function(x) return (x:cumsum() + zero):to("cpu"):cumsum() end)
    shifted(ty.tensor { 1, 2 })
    shifted(ty.tensor { 5, 5 })
    expect.values({ 1, 2 }, device.ops[1].inputs[1])
    expect.values({ 1, 3 }, device.ops[2].inputs[1])
  end)

  it("C6: can be decomposed if they are composites", function()
    local seen = {}
    local device <close> = devices.new {
      execute = function(self, op)
        seen[op.name] = true
        if op.name == "linear" or op.name == "sin" then return self:decompose(op) end
        return self:forward(op)
      end,
    }
    local x = ty.tensor({ { 1, 2 } }):to(device)
    expect.values({ { 6 } }, x:linear(x, ty.ones { 1 }))
    assert.is_true(seen.add)
    refuses("primitive", ty.sin, x)
  end)

  it("C6: carry their seed and counter if they are random", function()
    local device <close> = keeping()
    ty.seed(7)
    local expected = { ty.rand { 3 }, ty.rand { 3 } }
    ty.seed(7)
    for i = 1, 2 do
      expect.values(expected[i]:totable(), ty.rand({ 3 }, { device = device }))
      local op = device.ops[i]
      expect.values({ 7, i - 1 }, op.inputs[#op.inputs])
    end
  end)

  it("C6: carry their line, and in a backward pass the op that they differentiate", function()
    local device <close> = keeping()
    local line
    local function loss(x)
      local y
      y, line = x:sin(), this_line()
      return y:sum()
    end
    for _, fn in ipairs { ty.grad(loss), ty.compile(ty.grad(loss)) } do
      device.ops = {}
      fn(ty.ones({ 2 }):to(device))
      local by_name = {}
      for _, op in ipairs(device.ops) do
        by_name[op.name] = op
      end
      assert.same({ line, "sin" }, { by_name.cos.line, by_name.cos.gradient_of })
      if by_name.sin then assert.same({ line }, { by_name.sin.line, by_name.sin.gradient_of }) end
    end
  end)

  it("C7: have their results checked", function()
    local results
    local device <close> = devices.new { execute = function() return table.unpack(results) end }
    local x, freed = ty.ones({ 2 }):to(device), ty.ones { 2 }
    freed:free()
    for words, given in pairs {
      ["gave 0 results, not 1"] = {},
      ["gave 2 results, not 1"] = { x, x },
      ["must be a tensor"] = { 1 },
      ["a result must be a tensor"] = { ty.variable { 1, 1 } },
      ["was freed"] = { freed },
      ["gave int64 [2] in place of float32 [2]"] = { ty.ones({ 2 }, { dtype = "int64" }) },
      ["gave float32 [1, 2] in place of float32 [2]"] = { ty.ones { 1, 2 } },
      ["symbolic"] = { (select(2, graphs.of_x({ 2 }, ty.exp))) },
    } do
      results = given
      assert.matches(device.name, refuses(words, ty.exp, x), 1, true)
      refuses(words, ty.compile(ty.exp), x)
    end
    results = { ty.ones { 2 } }
    assert.equal(device.name, x:exp().device)
  end)

  it("C7: stop at depth 32 if the device keeps dispatching to itself", function()
    local depth = 0
    local device <close> = devices.new {
      execute = function(_, op)
        depth = depth + 1
        return ty.execute(op.name, op.inputs, op.attrs)
      end,
    }
    refuses(device.name .. " keeps calling itself", ty.exp, ty.ones({ 2 }):to(device))
    assert.equal(32, depth)
  end)

  it("C9: leave a custom gradient's value where it is, whatever device its argument is on", function()
    local first <close> = devices.new()
    local second <close> = devices.new()
    for _, target in ipairs { second.name, "cpu:0", "far:0" } do
      local send = ty.custom_gradient(function(x) return x:to(target) end, function(seed) return seed:to(first) * 3 end)
      local function both(x) return send(x), ty.grad(function(v) return send(v):sum() end)(x) end
      for _, fn in ipairs { both, ty.compile(both) } do
        local value, gradient = fn(ty.ones({ 2 }):to(first))
        assert.same({ target, first.name, { 3, 3 } }, { value.device, gradient.device, gradient:totable() })
      end
    end
  end)

  for _, over in ipairs { "cpu", "far:0", "far:1" } do
    it("C9: train a variable, eagerly and compiled, on two devices stacked over " .. over, function()
      local lower <close> = devices.recording(over)
      local upper <close> = devices.recording(lower)
      local w = ty.variable(ty.tensor({ 1, 2 }):to(upper))
      local function step() w:assign_add(ty.grad(function() return (w * w):sum() end)(w) * -0.25) end
      local compiled = ty.compile(step)
      step()
      compiled()
      compiled()
      w[1] = 3
      expect.values({ 3, 0.25 }, w:read())
      assert.same({ upper.name, lower.over }, { w.device, lower:unwrap(upper:unwrap(w)).device })
      assert.is_true(#upper.seen > 0)
      assert.same(upper.seen, lower.seen)
    end)
  end
end)

describe("with_device", function()
  local function default() return ty.zeros({ 1 }).device end

  it("nests, passes values through, and yields to a device that an op names", function()
    local device <close> = devices.new()
    local results = { ty.with_device(device, function(given)
      return given, default(), ty.with_device("cpu", default), default(), ty.zeros({ 1 }, { device = "cpu" }).device
    end, 5) }
    assert.same({ 5, device.name, "cpu:0", device.name, "cpu:0" }, results)
    refuses("'absent:0' was not found", ty.with_device, "absent", default)
  end)

  it("ends on an error, and refuses a yield", function()
    local device <close> = devices.new()
    local raised = {}
    assert.equal(raised, select(2, pcall(ty.with_device, device, error, raised)))
    refuses("yield", coroutine.wrap(ty.with_device), device, coroutine.yield)
    assert.equal("cpu:0", default())
  end)

  it("does not reach into a device's callback", function()
    local inside
    local device <close> = devices.forwarding(function() inside = default() end)
    ty.with_device(device, default)
    assert.equal("cpu:0", inside)
  end)

  it("refuses ops once its device has been closed and deleted", function()
    local device = devices.new()
    refuses(device.name .. " has been closed", ty.with_device, device, function()
      device:close()
      return default()
    end)
  end)

  it("applies around a compiled function and inside one", function()
    local device <close> = devices.recording()
    local x, around = ty.ones { 2 }, ty.compile(ty.neg)
    for _ = 1, 2 do
      assert.same({ "cpu:0", device.name }, { around(x).device, ty.with_device(device, around, x).device })
    end
    local inside = ty.compile(function(v) return ty.with_device(device, ty.abs, v:neg()), v:exp() end)
    local placed, other = inside(x)
    assert.same({ device.name, "cpu:0", { "neg", "neg", "abs" } }, { placed.device, other.device, device.seen })
  end)
end)
