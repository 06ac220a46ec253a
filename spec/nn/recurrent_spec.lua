local ty = require "tycho"
local nn = require "tycho.nn"
local t = require "spec.support.training"

local HIDDEN, STEPS = 2, 5

-- Each gives one unit's next state. `x(g)` and `h(g)` are what the input and the hidden state give its gate g.
local cells = {
  LSTM = function(x, h, _, c)
    c = t.sigmoid(x(2) + h(2)) * c + t.sigmoid(x(1) + h(1)) * t.tanh(x(3) + h(3))
    return t.sigmoid(x(4) + h(4)) * t.tanh(c), c
  end,
  GRU = function(x, h, before)
    local update = t.sigmoid(x(2) + h(2))
    return (1 - update) * t.tanh(x(3) + t.sigmoid(x(1) + h(1)) * h(3)) + update * before
  end,
}

local function advance(layer, suffix, input, h, c)
  local function project(source, vector)
    local ending = source .. suffix
    return t.affine(layer["weight_" .. ending]:totable(), vector, layer["bias_" .. ending]:totable())
  end
  local from_input, from_hidden, next_h, next_c = project("ih", input), project("hh", h), {}, {}
  for unit = 1, HIDDEN do
    local function gates(values)
      return function(gate) return values[(gate - 1) * HIDDEN + unit] end
    end
    next_h[unit], next_c[unit] = cells[layer.class_name](gates(from_input), gates(from_hidden), h[unit], c[unit])
  end
  return next_h, next_c
end

-- Two bidirectional layers over one sequence. Gives the outputs, and leaves the final states in h and c.
local function run(layer, sequence, h, c)
  for level = 0, 1 do
    local outputs = t.list(STEPS, function() return {} end)
    for direction, suffix in ipairs { "_l" .. level, "_l" .. level .. "_reverse" } do
      local i = 2 * level + direction
      for step = 1, STEPS do
        local at = direction == 1 and step or STEPS + 1 - step
        h[i], c[i] = advance(layer, suffix, sequence[at], h[i], c[i])
        table.move(h[i], 1, HIDDEN, #outputs[at] + 1, outputs[at])
      end
    end
    sequence = outputs
  end
  return sequence
end

for name, gates in pairs { LSTM = 4, GRU = 3 } do
  describe(name, function()
    local layer, x
    before_each(function()
      ty.seed(1)
      layer, x = t.scrambled(nn[name](3, HIDDEN, { num_layers = 2, bidirectional = true })), t.random { 3, STEPS, 3 }
    end)

    it("has PyTorch's names", function()
      local rows = gates * 2
      assert.same({ ("weight_hh_l0 [%d, 2]"):format(rows), ("weight_ih_l0 [%d, 3]"):format(rows) },
        t.layout(nn[name](3, 2, { bias = false }):state()))
      assert.equal(16, #t.layout(layer:state()))
    end)

    it("follows its equations through layers and directions", function()
      local h0, c0 = t.random { 4, 3, HIDDEN }, t.random { 4, 3, HIDDEN }
      local outputs, h, c = layer(x, h0, name == "LSTM" and c0 or nil)
      local want_h, want_c = h0[{ {}, 2 }]:totable(), c0[{ {}, 2 }]:totable()
      t.holds(run(layer, x[2]:totable(), want_h, want_c), outputs[2])
      t.holds(want_h, h[{ {}, 2 }])
      if name == "LSTM" then t.holds(want_c, c[{ {}, 2 }]) else assert.is_nil(c) end
    end)

    it("starts from zeros, and continues from its final state", function()
      t.holds(layer(x, ty.zeros { 4, 3, HIDDEN }):totable(), layer(x))
      layer = t.scrambled(nn[name](3, HIDDEN, { num_layers = 2 }))
      local rest = layer(x[{ {}, { 3, STEPS } }], select(2, layer(x[{ {}, { 1, 2 } }])))
      t.holds(layer(x)[{ {}, { 3, STEPS } }]:totable(), rest)
    end)

    it("drops between layers, in training only", function()
      layer = nn[name](3, HIDDEN, { num_layers = 2, dropout = 1 }):to "float64"
      assert.same(layer(x):totable(), layer(-x):totable())
      assert.is_true(layer(x):ne(0):all():item())
      assert.not_same(layer:eval()(x):totable(), layer(-x):totable())
    end)

    it("has gradients", function()
      local sources = layer:parameters()
      sources.x, sources.h = ty.variable(x), ty.variable(t.random { 4, 3, HIDDEN })
      t.has_gradients(sources, function()
        local outputs, h = layer(sources.x, sources.h)
        return outputs:sin():sum() + h:sum()
      end)
    end)

    it("refuses what does not fit", function()
      t.refuses(function() layer(x[1]) end, name, "[N, T, 3]", "[5, 3]")
      t.refuses(function() layer(x, ty.zeros { 4, 1, HIDDEN }) end, "initial h", "[4, 3, 2]")
      t.refuses(function() layer(ty.zeros { 1, 0, 3 }) end, "no steps")
    end)
  end)
end
