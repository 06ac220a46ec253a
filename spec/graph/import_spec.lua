local ty = require "tycho"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"
local refuses = require("spec.support.training").refuses

describe("importing a graph", function()
  local source, scale, host, input

  before_each(function()
    scale = ty.variable(2)
    source = graphs.of_x({ -1 }, function(x) return (x * scale):named "y" end)
    source:node { op = "neg", name = "z", inputs = { source:find "y" }, device = "cpu:0", colocate_with = { "y" } }
    host, input = graphs.built(function() return ty.placeholder("input", "float32", { 3 }) end)
  end)

  it("G11: prefixes names, maps inputs, infers shapes anew, shares variables and gives chosen outputs", function()
    local outputs = host:import(source, { prefix = "net", inputs = { x = input }, outputs = { "z", "y" } })
    assert.same({ "net/z", "net/y" }, graphs.names(outputs))
    assert.same({ 3 }, outputs[1].shape)
    assert.same({ "net/y" }, graphs.names(outputs[1].colocate_with))
    scale:assign(3)
    expect.values({ -3, -6, -9 }, graphs.run(host, { input = { 1, 2, 3 } }, outputs[1]))
  end)

  it("G11: gives a default device to the nodes that name none", function()
    host:import(source, { device = "elsewhere:1" })
    assert.same({ "elsewhere:1", "cpu:0" }, { host:find("y").device, host:find("z").device })
  end)

  it("G11: adds control dependencies", function()
    local bump = host:node { op = "assign_add", inputs = { 1 }, attrs = { variable = scale } }
    local y = host:import(source, { inputs = { x = input }, control_inputs = { bump }, outputs = { "y" } })[1]
    expect.values({ 3, 3, 3 }, graphs.run(host, { input = { 1, 1, 1 } }, y))
  end)

  it("G11: adds them also where every input is mapped", function()
    local bump = host:node { op = "assign_add", inputs = { 1 }, attrs = { variable = scale } }
    local negation = graphs.of_x({ 3 }, function(x) return (-x):named "y" end)
    host:import(negation, { inputs = { x = input }, control_inputs = { bump } })
    graphs.run(host, { input = { 1, 1, 1 } }, "y")
    expect.values(3, scale:read())
  end)

  it("G11: copies loops, branches and their gradients, also from the graph itself", function()
    local g, x, y = graphs.of_x({}, function(x)
      return x, ty.while_loop(function(v) return v:lt(100) end, function(v)
        return ty.cond(v:lt(10), function() return v * v end, function() return v * x end)
      end, { x })
    end)
    g:build(ty.named, g:gradients(y, x), "slope")
    host:import(g)
    g:import(g, { prefix = "again" })
    expect.values(5 * 3 ^ 4, graphs.run(host, { x = 3 }, "slope"))
    expect.values(7 * 2 ^ 6, graphs.run(g, { ["again/x"] = 2 }, "again/slope"))
  end)

  it("G11: needs no prefix where only automatic names and mapped placeholders clash", function()
    local g, x, y = graphs.of_x({ -1 }, function(x) return x, x * scale + 1 end)
    local doubled = g:import(source, { inputs = { x = y }, outputs = { "y" } })[1]
    expect.values({ 6, 10 }, graphs.run(g, { [x] = { 1, 2 } }, doubled))
    expect.values({ 3, 5 }, graphs.run(g, { x = { 1, 2 } }, y.name))
    refuses(function() g:import(source) end, "'x' already exists")
  end)

  it("G11: leaves the graph untouched if it fails", function()
    host:node { op = "neg", name = "z", inputs = { input } }
    for words, options in pairs {
      ["'z' already exists"] = {},
      ["no tensor 'w'"] = { prefix = "a", outputs = { "w" } },
      ["no tensor 'v'"] = { prefix = "a", inputs = { v = input } },
      ["cannot be replaced"] = { prefix = "a", inputs = { x = ty.ones { 2, 2 } } },
      ["by their names"] = { prefix = "a", inputs = { [source:find "x"] = input } },
      ["given by their names"] = { prefix = "a", outputs = { source:find "y" } },
      ["needs a list"] = { prefix = "a", outputs = { result = "y" } },
      ["another graph"] = { prefix = "a", inputs = { x = source:find "y" } },
    } do
      refuses(function() host:import(source, options) end, words)
      assert.same({ "input", "z" }, graphs.names(host:nodes()))
    end
    assert.is_nil(host:find "y")
  end)
end)
