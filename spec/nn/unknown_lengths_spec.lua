local ty = require "tycho"
local nn = require "tycho.nn"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"

describe("in a graph with an unknown batch", function()
  local layers = {
    { "Dropout", function() return nn.Dropout(0.5) end, { 6 } },
    { "MultiheadAttention", function() return nn.MultiheadAttention(8, 2) end, { 5, 8 } },
    { "LSTM", function() return nn.LSTM(4, 3) end, { 5, 4 } },
    { "GRU", function() return nn.GRU(4, 3, { bidirectional = true }) end, { 5, 4 } },
    { "BatchNorm2d", function() return nn.BatchNorm2d(2) end, { 2, 3, 3 } },
    { "LayerNorm", function() return nn.LayerNorm(4) end, { 5, 4 } },
    { "Conv2d", function() return nn.Sequential { nn.Conv2d(2, 3, 3), nn.Flatten() } end, { 2, 5, 5 } },
  }
  for _, case in ipairs(layers) do
    local name, make, item_shape = table.unpack(case)
    it(name .. " gives its eager result for each size of batch", function()
      local layer, g = make(), ty.graph()
      local y = g:build(function() return layer(ty.placeholder("x", "float32", { -1, table.unpack(item_shape) })) end)
      local session <close> = ty.session(g)
      for _, batch in ipairs { 1, 3 } do
        local x = ty.randn { batch, table.unpack(item_shape) }
        ty.seed(batch)
        local expected = layer(x)
        ty.seed(batch)
        local found = session:run({ x = x }, y)
        assert.same(expected.shape, found.shape)
        assert.is_true(ty.allclose(found, expected, { atol = 1e-6 }))
      end
    end)
  end

  it("a recurrent layer refuses an unknown number of steps", function()
    local layer = nn.LSTM(4, 3)
    assert.error_matches(function()
      ty.graph():build(function() return layer(ty.placeholder("x", "float32", { 2, -1, 4 })) end)
    end, "how many steps")
  end)
end)

describe("in a graph with other unknown lengths", function()
  local function in_graph(shape, fn, x)
    local graph, y = graphs.of_x(shape, fn)
    return graphs.run(graph, { x = x }, y)
  end

  it("label smoothing shares itself among the classes of each run", function()
    local function loss(x) return nn.cross_entropy(x, { 1 }, { label_smoothing = 0.3 }) end
    local chances = { 0.5, 0.25, 0.25 }
    local expected = -0.8 * math.log(chances[1]) - 0.1 * math.log(chances[2]) - 0.1 * math.log(chances[3])
    expect.values(expected, in_graph({ 1, -1 }, loss, ty.log { chances }))
  end)

  it("attention drops the weights that it does eagerly", function()
    local layer, x = nn.MultiheadAttention(8, 2, { dropout = 0.5 }), ty.randn { 2, 5, 8 }
    ty.seed(1)
    local expected = layer(x)
    ty.seed(1)
    expect.values(expected:totable(), in_graph({ 2, -1, 8 }, layer, x))
  end)

  it("split refuses to cut one", function()
    expect.error("split: the length of axis 1 is not known", graphs.of_x, { -1, 4 }, function(x) return x:split(2) end)
  end)

  it("whatever needs the rank says so", function()
    for name, fn in pairs {
      split = function(x) return x:split(2) end,
      LayerNorm = nn.LayerNorm(4),
      LSTM = nn.LSTM(4, 3),
      mse = function(x) return nn.mse(x, x) end,
      cross_entropy = function(x) return nn.cross_entropy(x, { 1 }) end,
    } do
      expect.error(name .. ": the rank is not known", graphs.of_x, nil, fn)
    end
  end)
end)

it("saving a module points to its state", function()
  assert.error_matches(function() ty.encode(nn.Linear(1, 1), "safetensors") end, ":state()", 1, true)
end)
