local ty = require "tycho"
local nn = require "tycho.nn"
local t = require "spec.support.training"

-- The output for one query of one item. `extra(n, i, j)` is added to the score of key j.
local function attend_one(layer, inputs, n, i, extra)
  local width, keys = layer.width, inputs[2].shape[2]
  local function project(part, at)
    local rows = { { (part - 1) * width + 1, part * width } }
    local weight = layer[("qkv"):sub(part, part) .. "_proj_weight"] or layer.in_proj_weight[rows]
    return t.affine(weight:totable(), inputs[part][{ n, at }]:totable(), layer.in_proj_bias[rows]:totable())
  end
  local q, size = project(1, i), width // layer.heads
  local k, v = t.list(keys, function(j) return project(2, j) end), t.list(keys, function(j) return project(3, j) end)
  local mixed = t.list(width, function(column)
    local before = (column - 1) // size * size
    local function power(j)
      local score = t.total(size, function(d) return q[before + d] * k[j][before + d] end)
      return math.exp(score / math.sqrt(size) + extra(n, i, j))
    end
    return t.total(keys, function(j) return power(j) * v[j][column] end) / t.total(keys, power)
  end)
  return t.affine(layer.out_proj.weight:totable(), mixed, layer.out_proj.bias:totable())
end

local function expected(layer, inputs, extra)
  return t.list(#inputs[1], function(n)
    return t.list(inputs[1].shape[2], function(i) return attend_one(layer, inputs, n, i, extra) end)
  end)
end

local function only_if(is_seen)
  return is_seen and 0 or -math.huge
end

local function unmasked()
  return 0
end

describe("MultiheadAttention", function()
  local layer, x, memory
  before_each(function()
    ty.seed(1)
    layer, x, memory = t.scrambled(nn.MultiheadAttention(6, 2)), t.random { 2, 3, 6 }, t.random { 2, 4, 6 }
  end)

  it("has PyTorch's names", function()
    assert.same({ "in_proj_bias [18]", "in_proj_weight [18, 6]", "out_proj.bias [6]", "out_proj.weight [6, 6]" },
      t.layout(layer:state()))
    assert.same({ "k_proj_weight [2, 3]", "out_proj.weight [2, 2]", "q_proj_weight [2, 2]", "v_proj_weight [2, 2]" },
      t.layout(nn.MultiheadAttention(2, 1, { kdim = 3, bias = false }):state()))
  end)

  it("attends to its input, causally if asked", function()
    t.holds(expected(layer, { x, x, x }, unmasked), layer(x))
    t.holds(expected(layer, { x, x, x }, function(_, i, j) return only_if(j <= i) end), layer(x, { causal = true }))
  end)

  it("attends to keys and values of other widths", function()
    layer = t.scrambled(nn.MultiheadAttention(6, 3, { kdim = 2, vdim = 5 }))
    local key, value = t.random { 2, 4, 2 }, t.random { 2, 4, 5 }
    t.holds(expected(layer, { x, key, value }, unmasked), layer(x, key, value))
  end)

  it("combines its masks", function()
    local inputs, added = { x, memory, memory }, t.random { 3, 4 }
    local key_mask = { { true, true, false, true }, { true, false, true, true } }
    t.holds(expected(layer, inputs, function(n, i, j) return added:item(i, j) + only_if(key_mask[n][j]) end),
      layer(x, memory, { mask = added, key_mask = key_mask }))
    local each = ty.rand({ 2, 3, 4 }):gt(0.5) | ty.range(1, 4):eq(1)
    t.holds(expected(layer, inputs, function(n, i, j) return only_if(each:item(n, i, j) and key_mask[n][j]) end),
      layer(x, memory, memory, { mask = each, key_mask = key_mask }))
    t.holds(expected(layer, inputs, function(n, _, j) return only_if(j <= n + 1) end),
      layer(x, memory, { key_length = { 2, 3 } }))
  end)

  it("gives the output bias for a query that sees nothing", function()
    t.holds(layer.out_proj.bias:totable(), layer(x, { key_mask = ty.zeros({ 2, 3 }, { dtype = "bool" }) })[{ 1, 1 }])
  end)

  it("drops whole weights in training only", function()
    local dropping = nn.MultiheadAttention(6, 1, { dropout = 0.5, bias = false }):to "float64"
    local one_key, queries = memory[{ { 1, 1 }, { 1, 1 } }], t.random { 1, 200, 6 }
    local ratios = (dropping(queries, one_key) / dropping:eval()(queries, one_key))[1]
    t.holds(0, (ratios * (ratios - 2)):norm() + ratios:std(2):norm())
    assert.near(1, ratios:mean():item(), 0.3)
  end)

  it("has gradients", function()
    t.has_gradients(layer:parameters(), function()
      return layer(layer(x, { causal = true }), memory):sin():sum()
    end)
  end)

  it("refuses what does not fit", function()
    t.refuses(function() nn.MultiheadAttention(6, 4) end, "4 heads", "6")
    t.refuses(function() layer(x[1]) end, "[N, L, 6]", "[3, 6]")
    t.refuses(function() layer(x, memory, x) end, "the value", "[2, 4, 6]")
    t.refuses(function() layer(x, { key_mask = ty.ones { 2, 3 } }) end, "bool")
    t.refuses(function() layer(x, { is_causal = true }) end, "is_causal")
  end)
end)
