-- Graphs for the specs of ONNX files. Each gives the graph, its outputs and a list of feeds by name.
local ty = require "tycho"
local nn = require "tycho.nn"

local graphs = {}

local function of_x(shape, samples, fn)
  local g, feeds = ty.graph(), {}
  for i, sample in ipairs(samples) do
    feeds[i] = { x = ty.is_tensor(sample) and sample or ty.randn(sample) }
  end
  return g, { g:build(function() return fn(ty.placeholder("x", "float32", shape), g) end) }, feeds
end

function graphs.cnn()
  local model = nn.Sequential {
    nn.Conv2d(1, 4, 3, { padding = 1 }), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(4, 8, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.5), nn.Linear(8 * 3 * 3, 10),
  }
  model:eval()
  return of_x({ -1, 1, 12, 12 }, { { 1, 1, 12, 12 }, { 5, 1, 12, 12 } }, function(x) return model(x):softmax() end)
end

function graphs.encoder()
  local embedding, attention = nn.Embedding(11, 16), nn.MultiheadAttention(16, 4)
  local first_norm, second_norm = nn.LayerNorm(16), nn.LayerNorm(16)
  local mlp = nn.Sequential { nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16) }
  local g = ty.graph()
  local y = g:build(function()
    local x = embedding(ty.placeholder("ids", "int64", { 3, 7 }))
    x = first_norm(x + attention(x, x, x, { causal = true }))
    return second_norm(x + mlp(x))
  end)
  return g, { y }, { { ids = ty.randint(1, 11, { 3, 7 }) } }
end

local function scalars(...)
  local list = {}
  for i, value in ipairs { ... } do
    list[i] = ty.tensor(value)
  end
  return list
end

-- The outer loop runs no times for 30, and uses a variable and an outer tensor. A loop and a branch are inside it.
local function nested(x, rate)
  local half = x * 0.5
  return ty.while_loop(function(_, value) return value:lt(20) end, function(count, value)
    local _, grown = ty.while_loop(function(i) return i:lt(2) end,
      function(i, inner) return i + 1, inner * rate + half end, { ty.tensor(0), value })
    return count + 1, ty.cond(grown:gt(6), function() return grown + 1 end, function() return grown * grown end)
  end, { ty.tensor(0), x })
end

function graphs.loops()
  local rate = ty.variable(ty.tensor(1.25))
  return of_x({}, scalars(0.75, 3, 30), function(x) return nested(x, rate) end)
end

function graphs.branch()
  return of_x({ -1 }, scalars({ 1, 2 }, { -3, 1, 1 }), function(x)
    return ty.cond(x:sum():gt(0), function() return x, ty.tensor { 7 } end, function() return -x, x * 2 end)
  end)
end

function graphs.growing_loop()
  return of_x({ -1 }, { { 1 }, { 3 } }, function(x)
    local function is_short(v) return ty.shape_of(v):lt(9) end
    return ty.while_loop(is_short, function(v) return ty.concat { v, v + 1 } end, { x })
  end)
end

function graphs.loop_gradients()
  local rate = ty.variable(ty.tensor(1.25))
  return of_x({}, scalars(0.75, 3, 30), function(x, g)
    local _, y = nested(x, rate)
    return y, table.unpack(g:gradients(y, { x, rate }))
  end)
end

function graphs.dropout()
  return of_x({ 40 }, { { 40 } }, function(x) return nn.Dropout(0.5)(x) + ty.randn { 1 } end)
end

return graphs
