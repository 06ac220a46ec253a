local calls = require "spec.formats.onnx.calls"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local graphs = require "spec.formats.onnx.graphs"
local names_of = require("spec.support.graphs").names
local ty = require "tycho"

local function reloaded(g, outputs) return ty.decode(ty.encode(g, "onnx", { outputs = outputs }), "onnx") end

local function results_of(g, outputs, feeds)
  local session <close> = ty.session(g)
  local results = session:run(feeds, outputs)
  for i, result in ipairs(results) do
    results[i] = { result.dtype, result.shape, result:tobytes() }
  end
  return results
end

local function check_round_trip(label, g, outputs, feeds)
  local bytes = ty.encode(g, "onnx", { outputs = outputs })
  local loaded = ty.decode(bytes, "onnx")
  ty.seed(7)
  local expected = results_of(g, outputs, feeds)
  ty.seed(7)
  assert.same(expected, results_of(loaded, loaded.outputs, feeds), label)
  assert(ty.encode(loaded, "onnx") == bytes, label .. " is saved differently once loaded")
end

describe("a saved graph", function()
  local random_state
  setup(function() random_state = ty.random_state():read() end)
  teardown(function() ty.random_state():assign(random_state) end)

  it("gives the same results, and the same bytes again, for every op family", function()
    local count = 0
    for _, op in ipairs(calls.ops) do
      calls.each(op, "float32 int64", function(...)
        check_round_trip(...)
        count = count + 1
      end)
    end
    assert.is_true(count > 2000)
  end)

  for name, make in pairs(graphs) do
    it("gives the same results for " .. name, function()
      local g, outputs, all_feeds = make()
      for _, feeds in ipairs(all_feeds) do
        check_round_trip(name, g, outputs, feeds)
      end
    end)
  end

  it("keeps constants and variables of every dtype", function()
    for dtype, about in pairs(files.dtypes) do
      local g, few = ty.graph(), ty.frombytes(files.data_of(dtype, "<"), dtype, { 2 })
      local many, variable = few:tile { 9, 1 }, ty.variable(few)
      g:build(function() return few:flip(), many:flatten(), variable:read() end)
      local loaded = reloaded(g)
      local results = ty.session(loaded):run({}, loaded.outputs)
      files.assert_tensor(dtype, { 2 }, { about.values[2], about.values[1] }, results[1])
      assert.equal(files.data_of(dtype, "<"):rep(9), results[2]:tobytes())
      files.assert_tensor(dtype, { 2 }, about.values, results[3])
    end
  end)

  it("keeps names, attributes, devices, control edges and colocation", function()
    local g, counter, odd = ty.graph(), ty.variable(ty.tensor(0)), 'a "b" %20\n\u{e9}:1'
    local x = g:build(ty.placeholder, "_1", "float64", { -1, 3 })
    g:node { op = "assign_add", name = "bump", inputs = { 1 }, attrs = { variable = counter } }
    g:node { op = "neg", name = "far", inputs = { x }, device = "gpu:3" }
    g:node { op = "norm", name = odd, inputs = { x }, attrs = { axes = { 2 }, p = 1.1, keepdims = true },
      device = "cpu", control_inputs = { "bump" }, colocate_with = { x } }
    local loaded = reloaded(g)
    local node = loaded:find(odd)
    assert.same({ "_1" }, names_of(loaded.inputs))
    assert.same({ "far", odd }, names_of(loaded.outputs))
    assert.same({ "float64", { -1, 3 } }, { loaded.inputs[1].dtype, loaded.inputs[1].shape })
    assert.same({ "norm", { axes = { 2 }, p = 1.1, keepdims = true } }, { node.op, node.attrs })
    assert.same({ "bump", "_1" }, { node.control_inputs[1].name, node.colocate_with[1].name })
    assert.equal("gpu:3", loaded:find "far".device)
    ty.session(loaded):run({ _1 = ty.ones({ 1, 3 }, { dtype = "float64" }) }, node)
    assert.same({ 1, 0 }, { loaded:variables()[1]:item(), counter:item() })
  end)

  it("holds only what its outputs need, which may be nodes or names", function()
    local g, w = ty.graph(), ty.variable { 1, 2 }
    g:build(function()
      local x = ty.placeholder("x", "float32", { 2 })
      return (x * w):named "y", (ty.placeholder("label", "float32", { 2 }) - x):named "error"
    end)
    local reset = g:node { op = "assign", name = "reset", inputs = { 0 }, attrs = { variable = w } }
    local loaded = reloaded(g, "y")
    assert.same({ { "x" }, { "y" } }, { names_of(loaded.inputs), names_of(loaded.outputs) })
    assert.same({}, { loaded:find "error", loaded:find "reset" })
    assert.equal("assign", reloaded(g, { "y", reset }):find "reset".op)
    assert.same({ "x", "y" }, names_of(reloaded(reloaded(g, { "x", "y" })).outputs))
  end)

  it("shares a variable among its nodes and loops, but not with the graph that was saved", function()
    local g, w = ty.graph(), ty.variable { 1, 2 }
    local after = g:build(function()
      ty.while_loop(function(i) return i:lt(3) end, function(i)
        w:assign(w * 2)
        return i + 1
      end, { ty.tensor(0) }):named "count"
      return w + 0
    end)
    w:assign { 3, 4 }
    local loaded = reloaded(g)
    expect.values({ 24, 32 }, ty.session(loaded):run({}, { "count", after.name })[2])
    assert.equal(1, #loaded:variables())
    expect.values({ 24, 32 }, loaded:variables()[1]:read())
    expect.values({ 3, 4 }, w:read())
  end)

  it("can be differentiated through its loops after loading", function()
    local g = ty.graph()
    g:build(function()
      return ty.while_loop(function(v) return v:lt(100) end, function(v) return v * v end,
        { ty.placeholder("x", "float32", {}) })
    end)
    local loaded = reloaded(g)
    local slope = loaded:gradients(loaded.outputs[1], "x")
    expect.values(8 * 2 ^ 7, ty.session(loaded):run({ x = ty.tensor(2) }, slope))
  end)

  it("keeps the value of a custom gradient, and refuses to differentiate it", function()
    local g = ty.graph()
    local rounded = ty.custom_gradient(ty.round, function(seed) return seed end)
    local loaded = reloaded(g, { g:build(function() return rounded(ty.placeholder("x", "float32", {})) end) })
    expect.values(3, ty.session(loaded):run({ x = ty.tensor(2.75) }, loaded.outputs[1]))
    expect.error("rule is code, and was not saved", loaded.gradients, loaded, loaded.outputs, "x")
  end)

  it("can be imported from its file, with or without a prefix", function()
    files.in_folder(function(folder)
      local g, outputs, feeds = graphs.loop_gradients()
      g:save(folder .. "/g.onnx", outputs)
      local host, names = ty.graph(), names_of(outputs)
      local plain = host:import(folder .. "/g.onnx", { outputs = names })
      local wired = host:import(folder .. "/g.onnx", { prefix = "b", inputs = { x = "x" }, outputs = names })
      assert.same(results_of(g, outputs, feeds[1]), results_of(host, plain, feeds[1]))
      assert.same(results_of(g, outputs, feeds[1]), results_of(host, wired, feeds[1]))
      local count = #host:nodes()
      expect.error("missing.onnx: No such file", host.import, host, folder .. "/missing.onnx")
      assert.equal(count, #host:nodes())
    end)
  end)

  it("can be saved and loaded in the middle of another graph's build", function()
    local g, outputs, feeds = graphs.loops()
    local host = ty.graph()
    local loaded = host:build(reloaded, g, outputs)
    assert.equal(0, #host:nodes())
    assert.same(results_of(g, outputs, feeds[1]), results_of(loaded, loaded.outputs, feeds[1]))
  end)

  it("may be a chain of 100,000 nodes", function()
    local g = ty.graph()
    g:build(function()
      local x = ty.placeholder("x", "float32", {})
      for _ = 1, 100000 do
        x = x + 1
      end
    end)
    local loaded = reloaded(g)
    assert.equal(100001, #loaded:nodes())
    assert.same({ "add_100000" }, names_of(loaded.outputs))
  end)
end)

-- The file was written by the first release, and must never be written again. Its graph, for w = {2, 3}, has
-- y = x * w^2 from a loop, negated by a branch if x sums to less than 0; slope, the gradient of y for w; total, the sum
-- of a constant 1..20; padded, x padded by reflection; noise, a random number; and step, which adds 1 to w.
describe("a file of version 1", function()
  it("loads and runs", function()
    local g = ty.load_graph "spec/formats/onnx/version_1.onnx"
    assert.same({ { "x" }, { "y", "slope", "total", "padded", "noise" } }, { names_of(g.inputs), names_of(g.outputs) })
    local session <close> = ty.session(g)
    local results = session:run({ x = ty.tensor { 1, -5 } }, { "y", "slope", "total", "padded" })
    for i, expected in ipairs { { -4, 45 }, { -4, 30 }, 210, { -5, 1, -5 } } do
      expect.values(expected, results[i])
    end
    session:run({}, { "step" })
    expect.values({ 9, 16 }, session:run({ x = ty.tensor { 1, 1 } }, "y"))
  end)
end)
