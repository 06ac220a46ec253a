local ty = require "tycho"
local nn = require "tycho.nn"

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

it("saving a module points to its state", function()
  assert.error_matches(function() ty.encode(nn.Linear(1, 1), "safetensors") end, ":state()", 1, true)
end)
