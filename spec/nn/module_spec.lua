local ty = require "tycho"
local nn = require "tycho.nn"
local expect = require "spec.support.expect"
local t = require "spec.support.training"

local Tower = nn.Module:extend "Tower"

function Tower:init(width, depth)
  self.gain = ty.variable(2)
  self.calls = nn.buffer(0)
  self.count = ty.variable(ty.tensor(0, { dtype = "int32" }))
  self.offset = ty.ones { width }
  self.floors = t.list(depth, function() return nn.Linear(width, width, { bias = false }) end)
  self.extras = { dropout = nn.Dropout() }
end

function Tower:forward(x)
  self.calls:assign_add(1)
  return x * self.gain + self.offset, "second"
end

local function tied()
  local model = nn.Sequential { nn.Embedding(3, 2), nn.Linear(2, 3, { bias = false }) }
  model[2].weight = model[1].weight
  return model
end

describe("a module", function()
  it("runs forward when called, and gives all its results", function()
    local tower = Tower(2, 1)
    local y, second = tower(ty.tensor { 1, 2 })
    t.holds({ 3, 5 }, y)
    t.holds(1, tower.calls)
    assert.equal("second", second)
  end)

  it("finds parameters in fields, lists and children, and keeps buffers for its state", function()
    local model = nn.Sequential { ty.tanh, Tower(3, 2) }
    local parameters = { "1.floors.0.weight [3, 3]", "1.floors.1.weight [3, 3]", "1.gain []" }
    assert.same(parameters, t.layout(model:parameters()))
    assert.same({ "1.calls []", "1.count []", table.unpack(parameters) }, t.layout(model:state()))
    assert.equal(model[2].gain, model:parameters()["1.gain"])
  end)

  it("can extend another", function()
    local Doubled = nn.Linear:extend "Doubled"
    function Doubled:forward(x)
      return 2 * nn.Linear.forward(self, x)
    end
    local layer = Doubled(1, 1):load_state { weight = ty.tensor { { 3 } }, bias = ty.tensor { 1 } }
    t.holds({ 14 }, layer { 2 })
  end)

  it("lists a tied parameter once, saves it under each name, and loads it from either", function()
    local model = tied()
    assert.same({ "0.weight [3, 2]" }, t.layout(model:parameters()))
    assert.same({ "0.weight [3, 2]", "1.weight [3, 2]" }, t.layout(model:state()))
    model:load_state { ["1.weight"] = ty.ones { 3, 2 } }
    t.holds(6, model[1].weight:sum())
  end)

  it("bears a child that points back at it", function()
    local model = nn.Sequential { nn.Linear(1, 1) }
    model[1].parent = model
    assert.same({ "0.bias [1]", "0.weight [1, 1]" }, t.layout(model:eval():parameters()))
    assert.equal("Sequential {\n  0: Linear(1, 1)\n}", tostring(model))
  end)

  it("sets the mode of all under it, and of no other", function()
    local model, other = nn.Sequential { Tower(1, 1) }, nn.Dropout()
    assert.is_true(model[1].extras.dropout.training)
    assert.equal(model, model:eval())
    assert.same({ false, false, true }, { model.training, model[1].extras.dropout.training, other.training })
    assert.is_true(model:train()[1].extras.dropout.training)
  end)

  it("converts floats in place, and leaves integers alone", function()
    local tower = Tower(1, 1)
    local gain = tower.gain
    assert.equal(tower, tower:to("float64"):to "cpu")
    assert.equal(gain, tower.gain)
    for _, float in ipairs { gain, tower.calls, tower.offset, tower.floors[1].weight } do
      assert.equal("float64", float.dtype)
    end
    assert.equal("int32", tower.count.dtype)
    t.refuses(function() tower:to "int8" end, "float dtype", "int8")
    t.refuses(function() nn.ReLU():to "abacus" end, "abacus")
  end)

  it("prints as a tree", function()
    local want = {
      "Sequential {",
      "  0: Conv2d(1, 2, { 3, 1 }, { padding = \"same\" })",
      "  1: Tower(2, 1) {",
      "    extras.dropout: Dropout()",
      "    floors.0: Linear(2, 2, { bias = false })",
      "  }",
      "}",
    }
    local model = nn.Sequential { nn.Conv2d(1, 2, { 3, 1 }, { padding = "same" }), Tower(2, 1) }
    assert.equal(table.concat(want, "\n"), tostring(model))
  end)

  it("explains common slips", function()
    t.refuses(function() nn.Module()(1) end, "no forward")
    t.refuses(function() nn.Module.extend "Name" end, "nn.Module:extend")
    t.refuses(function() nn.ReLU(ty.ones { 1 }) end, "ReLU: takes no arguments")
    t.refuses(function() nn.Sequential(nn.ReLU(), nn.ReLU()) end, "one list")
    t.refuses(function() nn.Sequential { first = nn.ReLU() } end, "one list")
    t.refuses(function() nn.Sequential { nn.ReLU } end, "item 1", "the class ReLU")
    t.refuses(function() nn.ReLU():train "no" end, "boolean")
  end)
end)

describe("a module's state", function()
  local function network()
    return nn.Sequential { nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2) }
  end

  it("goes through a file's bytes, buffers included", function()
    local source, x = network(), ty.randn { 3, 1, 2, 2 }
    source(x)
    local copy = network():load_state(ty.decode(ty.encode(source:state(), "safetensors"), "safetensors"))
    assert.same(source:eval()(x):totable(), copy:eval()(x):totable())
    t.holds(1, copy[2].num_batches_tracked)
  end)

  it("shares no later write with its source or its copy", function()
    local source = nn.LayerNorm(2)
    local state = source:state()
    local copy = nn.LayerNorm(2):load_state(state)
    source.weight:assign_add(1)
    copy.weight:assign_add(2)
    t.holds({ { 2, 2 }, { 1, 1 }, { 3, 3 } }, ty.stack { source.weight, state.weight, copy.weight })
  end)

  it("takes the dtype of the module", function()
    local state = { weight = t.doubles { 3 }, bias = ty.tensor({ 2 }, { dtype = "bfloat16" }) }
    local layer = nn.LayerNorm(1):load_state(state)
    assert.same({ "float32", "float32" }, { layer.weight.dtype, layer.bias.dtype })
    t.holds({ 5 }, layer.weight + layer.bias)
  end)

  it("is refused with every fault named, and nothing changed", function()
    local model, state = network(), network():state()
    local before = model[1].weight:totable()
    state["0.bias"], state["1.running_var"], state.extra = nil, nil, ty.ones {}
    state["1.weight"], state["1.bias"], state["1.num_batches_tracked"] = ty.ones { 1 }, "text", ty.tensor(0.5)
    t.refuses(function() model:load_state(state) end, "missing 0.bias, 1.running_var;", "unexpected extra;",
      "1.weight ([1], not [2])", "1.bias (a string, not a tensor)", "1.num_batches_tracked (float32, not int64)")
    assert.same(before, model[1].weight:totable())
  end)

  it("is left as it was when memory runs out", function()
    local layer = nn.Linear(1024, 1024)
    local before, state = layer.bias:totable(), nn.Linear(1024, 1024):to("float64"):state()
    expect.with_room(1 << 20, function() t.refuses(function() layer:load_state(state) end, "out of memory") end)
    assert.same(before, layer.bias:totable())
  end)

  it("loads in part when not strict, and says what was left", function()
    local layer = nn.LayerNorm(1)
    local _, missing, unexpected = layer:load_state({ bias = ty.tensor { 4 }, extra = ty.ones {} }, { strict = false })
    assert.same({ { "weight" }, { "extra" }, { 4 } }, { missing, unexpected, layer.bias:totable() })
    t.refuses(function() layer:load_state({ bias = ty.ones { 2 } }, { strict = false }) end, "mismatched bias")
  end)
end)
