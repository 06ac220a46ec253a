local ty = require "tycho"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"
local refuses = require("spec.support.training").refuses

describe("a graph's nodes", function()
  local g, x

  before_each(function() g, x = graphs.of_x({ 2, 3 }, function(input) return input end) end)

  it("G1: take inputs, attributes, a name, a device, control inputs and nodes to be colocated with", function()
    local first = g:node { op = "neg", name = "first", inputs = { x } }
    local total = g:node {
      op = "sum", name = "total", inputs = { x }, attrs = { axes = { 2 }, keepdims = true }, device = "cpu",
      control_inputs = { first }, colocate_with = { "x" },
    }
    assert.same({ "total", "sum", "cpu:0", { 2, 1 } }, { total.name, total.op, total.device, total.shape })
    assert.same({ axes = { 2 }, keepdims = true }, total.attrs)
    assert.same({ "first" }, graphs.names(total.control_inputs))
    assert.same({ "x" }, graphs.names(total.colocate_with))
    expect.values({ { 6 }, { 15 } }, graphs.run(g, { x = { { 1, 2, 3 }, { 4, 5, 6 } } }, total))
  end)

  it("G1: cannot be changed afterwards", function()
    local constant = ty.ones { 3 }
    local y = g:build(function() return x + constant end)
    constant[{ 1 }] = 100
    y.inputs[1], y.shape[1] = nil, 7
    assert.has_error(function() y.name = "other" end)
    assert.same({ "x", { 2, 3 } }, { y.inputs[1].name, y.shape })
    expect.values(6, graphs.run(g, { x = ty.zeros { 2, 3 } }, y):sum())
  end)

  it("G1, G2: a description that is wrong is an ordinary error, and leaves the graph as it was", function()
    local _, foreign = graphs.of_x({ 2, 3 }, function(input) return input end)
    for words, description in pairs {
      ["'x' already exists"] = { op = "neg", name = "x", inputs = { x } },
      ["may not be empty"] = { op = "neg", name = "", inputs = { x } },
      ["frobnicate"] = { op = "frobnicate", inputs = { x } },
      ["colour"] = { op = "sum", inputs = { x }, attrs = { colour = 1 } },
      ["keepdims"] = { op = "sum", inputs = { x }, attrs = { keepdims = "yes" } },
      ["axis 3"] = { op = "sum", inputs = { x }, attrs = { axes = { 3 } } },
      ["another graph"] = { op = "add", inputs = { x, foreign } },
      ["not in this graph"] = { op = "neg", inputs = { x }, control_inputs = { foreign } },
      ["no node 'ghost'"] = { op = "neg", inputs = { x }, colocate_with = { "ghost" } },
      ["cpu:one"] = { op = "neg", inputs = { x }, device = "cpu:one" },
      ["add"] = { op = "add", inputs = { x } },
      ["inptus"] = { op = "neg", inptus = { x } },
    } do
      refuses(function() g:node(description) end, words)
      assert.same({ "x" }, graphs.names(g:nodes()))
    end
  end)

  it("G3: can be found, listed, and asked for their inputs, outputs and consumers", function()
    local square = g:node { op = "mul", name = "square", inputs = { x, x } }
    local values, positions = g:node { op = "sort", name = "order", inputs = { x } }
    g:node { op = "add", name = "both", inputs = { square, positions } }
    assert.same({ "x", "square", "order", "both" }, graphs.names(g:nodes()))
    assert.same({ "square", "order" }, graphs.names(x.consumers))
    assert.same({ "both" }, graphs.names(values.consumers))
    assert.same({ "square", "order:1" }, graphs.names(g:find("both").inputs))
    assert.same({ "order", "order:1" }, graphs.names(values.outputs))
    assert.equal("int64", g:find("order:1").dtype)
    assert.same({}, { g:find "absent", g:find "order:2", g:find "order:" })
  end)

  it("G3: list each of many consumers once and in order, and none whose build failed", function()
    local expected, clashing = {}, graphs.of_x({ 2, 3 }, function(input) return (input * input):named "use1" end)
    for i = 1, 40 do
      expected[i] = g:node { op = "mul", name = "use" .. i, inputs = { x, x } }.name
      g:build(ty.neg, g:find(expected[i]))
      refuses(function() g:import(clashing, { inputs = { x = x } }) end, "use1")
    end
    assert.same(expected, graphs.names(x.consumers))
  end)

  it("G3: count a branch as the consumer of what its nodes read", function()
    local p = g:build(ty.placeholder, "p", "bool", {})
    local y = g:build(ty.cond, p, function() return x:sin() end, function() return x:cos() end)
    assert.same({ y.name }, graphs.names(x.consumers))
  end)

  it("take automatic names from past those that they found in use", function()
    for number = 4, 6 do
      g:node { op = "sin", name = "sin_" .. number, inputs = { x } }
    end
    local made = { g:build(function() return x:sin(), x:cos(), x:sin() end) }
    assert.same({ "sin_7", "cos_7", "sin_8" }, graphs.names(made))
  end)

  it("G4: colocation is transitive, and a group that no device satisfies is an error", function()
    local feeds = { x = ty.ones { 2, 3 } }
    local a = g:node { op = "neg", name = "a", inputs = { x }, device = "cpu:0" }
    local b = g:node { op = "neg", name = "b", inputs = { x }, colocate_with = { a } }
    expect.values(-6, graphs.run(g, feeds, b):sum())
    g:node { op = "neg", name = "c", inputs = { x }, device = "elsewhere:0", colocate_with = { b } }
    refuses(function() graphs.run(g, feeds, a) end, "no device satisfies", "'a'", "'c'")
  end)

  it("G4: one on a device that is absent runs only under soft placement", function()
    local feeds, y = { x = ty.ones { 2, 3 } }, g:node { op = "neg", name = "y", inputs = { x }, device = "elsewhere" }
    refuses(function() graphs.run(g, feeds, y) end, "'y'", "elsewhere")
    expect.values(-6, ty.session(g, { soft_placement = true }):run(feeds, y):sum())
  end)

  it("are made only inside a build, which ends cleanly on an error and refuses a yield", function()
    refuses(function() return x + 1 end, "build")
    refuses(function() ty.placeholder("y", "float32", {}) end, "build")
    local thrown = {}
    assert.equal(thrown, select(2, pcall(g.build, g, function() error(thrown) end)))
    expect.error("yield", coroutine.wrap(function() g:build(coroutine.yield) end))
    expect.values(2, ty.tensor(1) + 1)
  end)

  it("are drawn with users' names as text", function()
    g:build(function()
      local y = (-x):named 'a"]; n0 -> n0 [x="\n\\'
      return ty.cond(y:sum():gt(0), function() return y end, function() return y:exp() end)
    end)
    local dot = g:todot()
    local outside_labels = dot:gsub("\\.", ""):gsub('"[^"\n]*"', "")
    assert.matches("^digraph {\n.*}\n$", dot)
    assert.matches([[a\"]; n0 -> n0 [x=\"]], dot, 1, true)
    assert.matches("n0 %-> n1 .*", outside_labels)
    assert.matches("subgraph.*if_false.*exp", dot)
    assert.is_nil(outside_labels:find "n0 %-> n0" or outside_labels:find '"')
  end)
end)

describe("shapes in a graph", function()
  local function inferred(shape, fn) return select(2, graphs.of_x(shape, fn)).shape end

  it("G5: are inferred with unknown lengths and unknown rank", function()
    assert.same({ -1, 5 }, inferred({ -1, 3 }, function(x) return x:matmul(ty.ones { 3, 5 }) end))
    assert.same({ 4, 3 }, inferred({ -1, 3 }, function(x) return x + ty.ones { 4, 1 } end))
    assert.same({ -1, 6 }, inferred({ -1, 3 }, function(x) return ty.concat({ x, x }, 2) end))
    assert.same({ -1, 2 }, inferred({ 4, 3 }, function(x) return x:nonzero() end))
    assert.is_nil(inferred(nil, function(x) return x:exp() + 1 end))
    assert.same({}, inferred(nil, function(x) return x:sum() end))
  end)

  it("G5: a provable mismatch rejects the node", function()
    local g, x = graphs.of_x({ -1, 3 }, function(input) return input end)
    refuses(function() g:build(ty.matmul, x, ty.ones { 4, 4 }) end, "matmul", "[-1, 3]", "[4, 4]")
    assert.equal(1, #g:nodes())
  end)

  it("G5: use constant and partly known shape values", function()
    assert.same({ 6 }, inferred({ -1, 3 }, function(x) return ty.zeros(x:shape_of(2) * 2) end))
    assert.same({ 3, -1 }, inferred({ -1, 3 }, function(x) return ty.ones(x:shape_of():flip()) end))
    assert.same({ -1 }, inferred({ -1, 3 }, function(x) return ty.ones((x:shape_of()[1] + 1):unsqueeze(1)) end))
  end)

  it("G6: an asserted shape merges with what is known, and is checked in the run", function()
    local g, y = graphs.of_x({ 2, -1 }, function(x) return x:assert_shape { -1, 3 }:named "y" end)
    assert.same({ 2, 3 }, y.shape)
    assert.same({ 2, 3 }, graphs.run(g, { x = ty.ones { 2, 3 } }, y).shape)
    refuses(function() graphs.run(g, { x = ty.ones { 2, 4 } }, y) end, "[2, 4]", "[-1, 3]")
    refuses(function() g:build(ty.assert_shape, y, { 3, -1 }) end, "[2, 3]", "[3, -1]")
  end)

  it("G6: one that depends on values is checked also as a control input or a target", function()
    local g, x, found = graphs.of_x({ 3 }, function(x) return x, x:nonzero():assert_shape { 2, 1 } end)
    local guarded = g:node { op = "neg", inputs = { x }, control_inputs = { found } }
    expect.values({ -1, 0, -1 }, graphs.run(g, { x = { 1, 0, 1 } }, guarded))
    refuses(function() graphs.run(g, { x = { 1, 1, 1 } }, found) end, "[3, 1]", "[2, 1]")
    refuses(function() graphs.run(g, { x = { 1, 1, 1 } }, guarded) end, "[3, 1]", "[2, 1]")
    refuses(function() graphs.run(g, { x = { 1, 1, 1 } }, x, { targets = found }) end, "[3, 1]", "[2, 1]")
  end)
end)

describe("a graph of 100,000 nodes", function()
  it("is built, differentiated, run and freed as one chain", function()
    local g, x, y = graphs.of_x({ 2 }, function(x)
      local y = x
      for _ = 1, 50000 do
        y = (y + 1):flip()
      end
      return x, y
    end)
    local results = graphs.run(g, { x = { 1, 2 } }, { y, g:gradients(y, x, { seeds = ty.tensor { 3, 4 } }) })
    expect.values({ 50001, 50002 }, results[1], 0)
    expect.values({ 3, 4 }, results[2])
  end)

  it("is run side by side, with more holes in its arena than the planner keeps", function()
    local g, y = graphs.of_x({ 2 }, function(x)
      local early, late = {}, {}
      for i = 1, 50000 do
        early[i], late[i] = x * i, x + i
      end
      local total = ty.concat(early):max()
      return ty.concat(late):max() + total
    end)
    expect.values(2 * 50000 + 50002, graphs.run(g, { x = { 1, 2 } }, y), 0)
  end)
end)
