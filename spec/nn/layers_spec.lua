local ty = require "tycho"
local nn = require "tycho.nn"
local t = require "spec.support.training"

before_each(function() ty.seed(1) end)

describe("initial parameters", function()
  it("are uniform within PyTorch's bounds", function()
    for _, case in ipairs {
      { nn.Linear(25, 2000).weight, 1 / 5 },
      { nn.Linear(25, 2000).bias, 1 / 5 },
      { nn.Conv2d(8, 100, 3, { groups = 2 }).weight, 1 / 6 },
      { nn.LSTM(10, 64).weight_ih_l0, 1 / 8 },
      { nn.MultiheadAttention(24, 2).in_proj_weight, 1 / 4 },
    } do
      local scaled = case[1] / case[2]
      assert.near(0.99, scaled:max():item(), 0.0101)
      assert.near(-0.99, scaled:min():item(), 0.0101)
      assert.near(1 / 3, scaled:var():item(), 0.03)
    end
  end)

  it("are standard normal in an embedding, and zero in attention's biases", function()
    assert.near(1, nn.Embedding(100, 100).weight:std():item(), 0.03)
    local attention = nn.MultiheadAttention(4, 2)
    t.holds(0, attention.in_proj_bias:norm() + attention.out_proj.bias:norm())
  end)
end)

describe("Linear", function()
  it("maps the last axis", function()
    local layer, x = t.scrambled(nn.Linear(3, 2)), t.random { 2, 1, 3 }
    t.holds(t.affine(layer.weight:totable(), x[2][1]:totable(), layer.bias:totable()), layer(x)[2][1])
    t.has_gradients(layer:parameters(), function() return layer(x):sin():sum() end)
  end)

  it("refuses bad sizes and options", function()
    t.refuses(function() nn.Linear(2) end, "Linear: outputs")
    t.refuses(function() nn.Linear(2, 2, { bais = false }) end, "bais")
    t.refuses(function() nn.Linear(2, 2)(ty.ones { 4, 3 }) end, "[4, 3]")
  end)
end)

describe("Conv2d", function()
  it("applies its stride, padding, dilation and groups", function()
    local layer = t.scrambled(nn.Conv2d(2, 2, { 1, 2 }, { stride = 2, padding = { 0, 1 }, dilation = 3, groups = 2 }))
    local x = t.random { 1, 2, 1, 7 }
    local function pixel(channel, at)
      return layer.bias:item(channel) + t.total(2, function(k)
        local column = (at - 1) * 2 + (k - 1) * 3
        return column >= 1 and column <= 7 and x:item(1, channel, 1, column) * layer.weight:item(channel, 1, 1, k) or 0
      end)
    end
    t.holds({ t.list(2, function(c) return { t.list(3, function(at) return pixel(c, at) end) } end) }, layer(x))
  end)

  it("adds no padding if that is valid", function()
    assert.same({ 1, 1, 2, 3 }, nn.Conv2d(1, 1, 3, { padding = "valid" })(ty.ones { 1, 1, 4, 5 }).shape)
  end)

  it("keeps the size with same padding, the odd pixel going last", function()
    local layer = nn.Conv2d(1, 1, { 3, 2 }, { padding = "same", bias = false })
    layer.weight:assign(1)
    t.holds({ { { { 10, 6 }, { 10, 6 } } } }, layer { { { { 1, 2 }, { 3, 4 } } } })
  end)

  it("refuses settings that cannot work", function()
    t.refuses(function() nn.Conv2d(3, 4, 1, { groups = 2 }) end, "2 groups")
    t.refuses(function() nn.Conv2d(1, 1, { 3, 3, 3 }) end, "kernel")
    t.refuses(function() nn.Conv2d(1, 1, 3, { padding = "same", stride = 2 }) end, "stride of 1")
  end)
end)

describe("Embedding", function()
  local function table_of(options)
    return nn.Embedding(3, 1, options):load_state { weight = ty.tensor { { 10 }, { 20 }, { 30 } } }
  end

  it("counts rows from its origin, or from that of the call", function()
    t.holds({ { { 30 }, { 10 } } }, table_of() { { 3, 1 } })
    t.holds({ { 30 }, { 10 } }, table_of { origin = 0 } { 2, 0 })
    t.holds({ 20 }, table_of()(1, { origin = 0 }))
  end)

  it("refuses a row out of range, negative ones too", function()
    t.refuses(function() table_of() { 0 } end, "start at 1")
    t.refuses(function() table_of() { 4 } end, "4", "out of range")
    t.refuses(function() table_of { origin = 0 } { -1 } end, "-1", "out of range")
    t.refuses(function() table_of()(ty.tensor { 1 }) end, "integer dtype")
    t.refuses(function() nn.Embedding(3, 1, { origin = 0, padding_idx = 3 }) end, "padding_idx")
  end)

  it("starts the padding row at zero, and gives it no gradient", function()
    local layer = nn.Embedding(3, 1, { origin = 0, padding_idx = 1 })
    t.holds({ 0 }, layer(1))
    local gradients = ty.grad(function() return layer({ 2, 1, 2, 0 }):sum() end)(layer:parameters())
    t.holds({ { 1 }, { 0 }, { 2 } }, gradients.weight)
  end)
end)

-- The mean and the variance of a tensor's elements, in plain Lua.
local function moments(x)
  local values = x:flatten():totable()
  local mean = t.total(#values, function(i) return values[i] end) / #values
  return mean, t.total(#values, function(i) return (values[i] - mean) ^ 2 end) / #values
end

describe("LayerNorm", function()
  it("normalizes its last axes together", function()
    local layer, x = t.scrambled(nn.LayerNorm({ 2, 3 }, { eps = 0.1 })), t.random { 4, 2, 3 }
    local mean, variance = moments(x[3])
    local normal = (x:item(3, 2, 1) - mean) / math.sqrt(variance + 0.1)
    t.holds(normal * layer.weight:item(2, 1) + layer.bias:item(2, 1), layer(x)[{ 3, 2, 1 }])
  end)

  it("checks the shape even with no parameters", function()
    local layer = nn.LayerNorm(3, { elementwise_affine = false })
    assert.same({}, layer:state())
    t.refuses(function() layer(ty.ones { 3, 2 }) end, "[3, 2]", "end in [3]")
  end)
end)

describe("BatchNorm2d", function()
  local layer, x, mean, variance
  before_each(function()
    layer, x = t.scrambled(nn.BatchNorm2d(3, { momentum = 0.25 })), t.random { 2, 3, 2, 2 }
    mean, variance = moments(x[{ {}, 2 }])
  end)

  local function expect(center, spread, y)
    local normal = (x:item(1, 2, 2, 1) - center) / math.sqrt(spread + 1e-5)
    t.holds(normal * layer.weight:item(2) + layer.bias:item(2), y[{ 1, 2, 2, 1 }])
  end

  it("trains on the batch's statistics, and evaluates on the running ones", function()
    expect(mean, variance, layer(x))
    expect(0.25 * mean, 0.75 + 0.25 * variance * 8 / 7, layer:eval()(x))
    t.holds(1, layer.num_batches_tracked)
    assert.same({ "bias [3]", "num_batches_tracked []", "running_mean [3]", "running_var [3]", "weight [3]" },
      t.layout(layer:state()))
  end)

  it("uses the batch's in either mode when it tracks none", function()
    layer = t.scrambled(nn.BatchNorm2d(3, { track_running_stats = false }))
    expect(mean, variance, layer:eval()(x))
  end)

  it("keeps its precision far from zero, and a 16-bit dtype", function()
    local far = ty.randn({ 4, 3, 5, 5 }, { key = { 1, 0 }, dtype = "float32" }) + 1e5
    local exact = far:astype("float64"):layer_norm(nil, nil, { axes = { 1, 3, 4 } })
    layer = nn.BatchNorm2d(3)
    assert.is_true((layer(far) - exact):abs():max():item() < 1e-6)
    assert.equal("bfloat16", layer:to "bfloat16"(x:astype "bfloat16").dtype)
  end)

  it("has gradients in both modes", function()
    local sources = { x = ty.variable(x), weight = layer.weight, bias = layer.bias }
    for _, mode in ipairs { true, false } do
      t.has_gradients(sources, function() return layer:train(mode)(sources.x):sin():sum() end)
    end
  end)

  it("refuses other channels, and a batch with no variance to estimate", function()
    t.refuses(function() layer(ty.ones { 2, 1, 2, 2 }) end, "[N, 3, H, W]", "[2, 1, 2, 2]")
    t.refuses(function() layer(ty.ones { 1, 3, 1, 1 }) end, "two values")
    t.holds(0, layer.num_batches_tracked)
  end)
end)

describe("Dropout", function()
  it("zeros a share and scales the rest, gradients alike", function()
    local y
    local gradient = ty.grad(function(x)
      y = nn.Dropout(0.2)(x)
      return y:sum()
    end)(ty.ones { 10000 })
    assert.near(2000, y:eq(0):sum():item(), 200)
    t.holds(10000, (y:eq(0) | y:eq(1.25)):sum())
    assert.same(y:totable(), gradient:totable())
  end)

  it("draws anew each time, as the seed says", function()
    local function draw() return nn.Dropout()(ty.ones { 64 }):totable() end
    local first = draw()
    assert.not_same(first, draw())
    ty.seed(1)
    assert.same(first, draw())
  end)

  it("keeps all in evaluation, and none at 1", function()
    t.holds({ 1, 2 }, nn.Dropout(0.9):eval() { 1, 2 })
    t.holds({ 0, 0 }, nn.Dropout(1) { 1, math.huge })
    t.refuses(function() nn.Dropout(1.5) end, "from 0 to 1", "1.5")
  end)
end)

describe("layers without parameters", function()
  it("activate", function()
    t.holds({ 0, 2 }, nn.ReLU() { -1, 2 })
    t.holds(0.8413447, nn.GELU()(1))
    t.holds((1 + t.tanh(math.sqrt(2 / math.pi) * 1.044715)) / 2, nn.GELU { approximate = "tanh" }(1))
    t.refuses(function() nn.GELU { approximate = "fast" } end, "fast")
  end)

  it("pool and flatten", function()
    local x = ty.range(1, 8):reshape { 1, 1, 2, 4 }
    t.holds({ { 6, 8 } }, nn.Sequential { nn.MaxPool2d(2), nn.Flatten() }(x))
    t.holds({ { { 6, 7, 8 } } }, nn.Sequential { nn.MaxPool2d(2, { stride = 1 }), nn.Flatten(1, 2) }(x))
  end)
end)
