local ty = require "tycho"
local expect = require "spec.support.expect"

local function sum_of_squares(x) return (x * x):sum() end

-- A tape left open would hold on to this result, and so keep it from being forwarded.
local function assert_no_tape_watches(variable)
  local before = ty.memory().forwarded
  ty.neg(ty.neg(variable):donate())
  assert.equal(before + 1, ty.memory().forwarded)
end

describe("ty.grad and ty.value_and_grad", function()
  it("give the gradient for the first argument, in its shape and dtype, and then the other results", function()
    local function scaled(x, scale, note) return sum_of_squares(x) * scale, note, nil end
    local results = table.pack(ty.value_and_grad(scaled)(ty.tensor({ 1, 2 }, { dtype = "float16" }), 3, "note"))
    local value, gradient, note = table.unpack(results)
    assert.same({ 4, 15, "note" }, { results.n, value:item(), note })
    assert.same({ { 6, 12 }, "float16" }, { gradient:totable(), gradient.dtype })
    assert.equal("note", select(2, ty.grad(scaled)(1, 1, "note")))
  end)

  it("take a Lua number, a variable, or an object that can be called", function()
    expect.values(6, ty.grad(sum_of_squares)(3))
    local v = ty.variable { 1, 2 }
    expect.values({ 2, 4 }, ty.grad(function() return sum_of_squares(v) end)(v))
    expect.values(6, ty.grad(setmetatable({}, { __call = function(_, x) return x * x end }))(3))
  end)

  it("mirror a tree of tables, leaving out what is not a float, and keep its metatables", function()
    local class = { __index = { loss = function(self) return self.layers[1].w * self.layers[2] * self.count end } }
    local tree = { layers = { { w = ty.tensor(2) }, ty.variable(5) }, count = ty.tensor(3):astype "int64", name = "a" }
    tree.unused, tree.empty = ty.ones { 2 }, {}
    local weight = tree.layers[1].w
    local gradients = ty.grad(function(model) return model:loss() end)(setmetatable(tree, class))
    assert.same({ 15, 6 }, { gradients.layers[1].w:item(), gradients.layers[2]:item() })
    expect.values({ 0, 0 }, gradients.unused)
    assert.same({}, { gradients.count, gradients.name, gradients.empty })
    assert.equal(weight, tree.layers[1].w)
  end)

  it("follow a table that holds itself or is held twice, by whichever path it is used", function()
    local shared = { w = ty.tensor(3) }
    local tree = { first = shared, second = shared }
    shared.owner = tree
    local gradients = ty.grad(function(t)
      assert.equal(t.first, t.second)
      return t.first.w * t.second.owner.first.w
    end)(tree)
    assert.same({ 6, 6 }, { gradients.first.w:item(), gradients.second.w:item() })
  end)

  it("tell an argument from other uses of the same tensor", function()
    local x = ty.tensor(3)
    expect.values(3, ty.grad(function(y) return y * x end)(x))
    local gradients = ty.grad(function(pair) return pair[1] * pair[2] * pair[2] end) { x, x }
    assert.same({ 9, 18 }, { gradients[1]:item(), gradients[2]:item() })
  end)

  it("give zeros without dependence, and stop at stop_gradient, integers and Lua values", function()
    expect.values({ 0, 0 }, ty.grad(function() return ty.tensor(1) end)(ty.ones { 2 }))
    expect.values(1, ty.grad(function(x) return x end)(3))
    expect.values(27, ty.grad(function(x) return x * x:stop_gradient() * x:astype "int64" * x:item() end)(3))
  end)

  it("follow Lua's own control flow", function()
    local function square_until_large(x)
      while x < 50 do
        x = x * x
      end
      return x
    end
    expect.values(4 * 27, ty.grad(square_until_large)(3))
  end)

  it("nest to any order, and keep the levels apart", function()
    local grad = ty.grad
    expect.values(24 * 3, grad(grad(grad(function(x) return x ^ 4 end)))(3))
    expect.values(1, grad(function(x) return x * grad(function(y) return x + y end)(1) end)(1))
    local v = ty.variable(2)
    expect.values(12, grad(grad(function() return v ^ 3 end))(v))
  end)

  it("use the values that the function saw, whatever is freed or assigned afterwards", function()
    local v = ty.variable { 1, 2 }
    expect.values({ 2, 4 }, ty.grad(function()
      local read <close> = v:read()
      local loss = sum_of_squares(read)
      v:assign(0)
      collectgarbage()
      return loss
    end)(v))
  end)

  it("refuse what has no gradient", function()
    expect.error("needs a function", ty.grad, 1)
    expect.error("int64", ty.grad(ty.sum), ty.tensor({ 1 }, { dtype = "int64" }))
    expect.error("float tensor", ty.grad(ty.sum), { 1, 2 })
    expect.error("[2]; sum them", ty.grad(ty.exp), ty.ones { 2 })
    expect.error("must be a tensor", ty.grad(ty.item), 1)
    expect.error("missing", ty.grad(function() end), 1)
    expect.error("float result", ty.grad(ty.argmax), ty.ones { 2 })
  end)

  it("pass an error value on as it was raised, and end cleanly", function()
    local v, raised = ty.variable { 1 }, {}
    assert.equal(raised, select(2, pcall(ty.grad(ty.grad(function() error(raised) end)), v)))
    assert_no_tape_watches(v)
    expect.values(6, ty.grad(function(x)
      assert.is_false(pcall(ty.grad(error), x))
      return x * x
    end)(3))
  end)

  it("refuse a yield and end cleanly, but run inside and around coroutines", function()
    local v = ty.variable { 1 }
    expect.error("yield", coroutine.wrap(ty.grad(coroutine.yield)), v)
    assert_no_tape_watches(v)
    expect.values(6, coroutine.wrap(ty.grad(sum_of_squares))(3))
    expect.values(6, ty.grad(function(x) return coroutine.wrap(function() coroutine.yield(x * x) end)() end)(3))
  end)

  it("report runaway nesting as an error", function()
    local function forever(x) return ty.grad(forever)(x) end
    local v = ty.variable { 1 }
    expect.error("overflow", forever, v)
    assert_no_tape_watches(v)
  end)
end)

describe("ty.custom_gradient", function()
  local function with_rule(backward) return ty.grad(ty.custom_gradient(ty.sum, backward)) end

  it("computes the function, and asks the rule with the gradient, the output and the arguments", function()
    local seen
    local product = ty.custom_gradient(ty.mul, function(gradient, output, a, b)
      seen = { gradient:item(), output:item(), a:item(), b:item() }
      return gradient * 100, nil
    end)
    expect.values(6, product(2, 3))
    local gradients = ty.grad(function(t) return product(t[1], t[2]) * 5 end) { ty.tensor(2), ty.tensor(3) }
    assert.same({ 5, 6, 2, 3 }, seen)
    assert.same({ 500, 0 }, { gradients[1]:item(), gradients[2]:item() })
  end)

  it("sums a broadcast gradient, and leaves the gradients of captured values alone", function()
    local v = ty.variable(2)
    local spread = ty.custom_gradient(function(x) return x * v * ty.ones { 3 } end, function(g) return g end)
    local gradients = ty.grad(function(t) return spread(t.x):sum() end) { x = ty.tensor(5), v = v }
    assert.same({ 3, 15 }, { gradients.x:item(), gradients.v:item() })
  end)

  it("has a rule that can be differentiated, take gradients, collect garbage and free its arguments", function()
    local cube = ty.custom_gradient(function(x) return x ^ 3 end, function(gradient, output, x)
      output:free()
      collectgarbage()
      return gradient * ty.grad(function(y) return y ^ 3 end)(x)
    end)
    expect.values(12, ty.grad(cube)(2))
    expect.values(12, coroutine.wrap(ty.grad(ty.grad(cube)))(2))
  end)

  it("keeps its rule for as long as a tape needs it, and no longer", function()
    local watched = setmetatable({}, { __mode = "v" })
    expect.values(7, ty.grad(function(x)
      local slope = ty.tensor(7)
      local y = ty.custom_gradient(ty.neg, function() return slope end)(x)
      watched[1] = slope
      collectgarbage()
      return y
    end)(1))
    expect.settled_memory()
    assert.is_nil(watched[1])
  end)

  it("passes the rule's error value on as it was raised, once, and refuses its yield", function()
    local v, raised = ty.variable { 1 }, {}
    assert.equal(raised, select(2, pcall(with_rule(function() error(raised) end), v)))
    expect.error("axis 2", ty.sum, v, 2)
    expect.error("yield", coroutine.wrap(with_rule(coroutine.yield)), v)
    assert_no_tape_watches(v)
  end)

  it("refuses a gradient of the wrong type or shape", function()
    local x = ty.ones { 3 }
    expect.error("tensor or nil", with_rule(function() return "1" end), x)
    expect.error("[2]", with_rule(function() return ty.ones { 2 } end), x)
    expect.error("freed", with_rule(function(gradient) return gradient, gradient:free() end), x)
    expect.error("needs a function", ty.custom_gradient, ty.sum)
  end)
end)
