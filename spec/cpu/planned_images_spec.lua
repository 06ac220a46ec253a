-- A plan with steady weights packs them and keeps images with their channels innermost. Eager code, which the table of
-- cases checks, does neither.
local ty = require "tycho"
local expect = require "spec.support.expect"

-- Small whole numbers, whose sums are exact in any order.
local function numbers(shape, dtype) return ty.randint(-2, 2, shape):astype(dtype or "float32") end

local function check(fn, x)
  local wanted = fn(x)
  for _, threads in ipairs { 1, 3 } do
    expect.configured({ threads = threads }, function() assert.is_true(ty.compile(fn)(x):equal(wanted)) end)
  end
end

-- Between two other layers, so that its input has its channels innermost, and with an epilogue that broadcasts.
local function check_layer(shape, weight_shape, options, dtype)
  local outputs = weight_shape[1]
  local before, weight = numbers({ shape[2], 32, 1, 1 }, dtype), numbers(weight_shape, dtype)
  local bias, scale = numbers({ outputs }, dtype), numbers({ outputs, 1, 1 }, dtype)
  local other = numbers(ty.conv2d(ty.zeros(shape), weight, nil, options).shape, dtype)
  local function layer(x) return (ty.conv2d(x, weight, bias, options) * scale + other):relu() end
  local function bounded(x) return x:conv2d(before):conv2d(weight, nil, options):clamp(-9, 20) end
  check(layer, numbers(shape, dtype))
  check(bounded, numbers({ shape[1], 32, shape[3], shape[4] }, dtype))
  check(function(x) return layer(x:conv2d(before)) end, numbers({ shape[1], 32, shape[3], shape[4] }, dtype))
end

describe("a plan's images", function()
  before_each(function() ty.seed(1) end)

  for name, case in pairs {
    ["1x1, in several chunks"] = { { 2, 330, 7, 7 }, { 80, 330, 1, 1 } },
    ["1x1 with a stride and ragged channels"] = { { 1, 40, 15, 13 }, { 61, 40, 1, 1 }, { stride = 2 } },
    ["a stem"] = { { 2, 3, 61, 57 }, { 32, 3, 7, 7 }, { stride = 2, padding = 3 } },
    ["a dilation"] = { { 1, 48, 17, 19 }, { 32, 48, 3, 3 }, { dilation = { 4, 2 }, padding = { 4, 1, 2, 3 } } },
    ["many small images"] = { { 37, 40, 3, 3 }, { 64, 40, 2, 2 }, { padding = 1 } },
    ["rows that are cut"] = { { 1, 24, 7, 301 }, { 32, 24, 2, 3 }, { padding = 1 } },
    ["one long row"] = { { 2, 24, 1, 1301 }, { 32, 24, 1, 5 }, { padding = { 0, 2 } } },
    ["one result"] = { { 19, 16, 4, 4 }, { 64, 16, 4, 4 } },
    ["groups"] = { { 1, 48, 9, 9 }, { 96, 16, 3, 3 }, { groups = 3, padding = 1 } },
    ["depthwise"] = { { 2, 144, 14, 15 }, { 144, 1, 3, 3 }, { groups = 144, stride = 2, padding = 1 } },
    ["depthwise along a long row"] =
      { { 1, 168, 2, 211 }, { 168, 1, 2, 3 }, { groups = 168, dilation = { 1, 2 }, padding = { 2, 3 } } },
    ["depthwise with many taps"] = { { 2, 96, 9, 8 }, { 96, 1, 5, 5 }, { groups = 96, padding = 2 } },
    ["depthwise with ragged channels"] = { { 3, 77, 7, 7 }, { 77, 1, 5, 5 }, { groups = 77, padding = 2 } },
    ["Winograd's method on small images"] = { { 5, 272, 7, 5 }, { 80, 272, 3, 3 }, { padding = 1 } },
    ["Winograd's method with ragged channels"] = { { 1, 19, 23, 45 }, { 21, 19, 3, 3 } },
    ["float64"] = { { 1, 20, 9, 9 }, { 24, 20, 3, 3 }, { padding = 1 }, "float64" },
  } do
    it("take " .. name, function() check_layer(table.unpack(case, 1, 4)) end)
  end

  it("take batch norm, a shortcut and a clamp in the tile, to the bit", function()
    for _, channels in ipairs { 32, 45 } do
      local x, weight = ty.randn { 2, 40, 9, 7 }, ty.randn { channels, 40, 1, 1 }
      local mean, scale, bias = ty.randn { channels, 1, 1 }, ty.randn { channels, 1, 1 }, ty.randn { channels, 1, 1 }
      for _, finish in ipairs {
        function(y, shortcut) return ((y - mean) * scale + bias + shortcut):clamp(-1, 6) end,
        function(y) return (bias + scale * y):relu():tanh() end,
        function(y) return (mean - y) * scale end,
        function(y) return (y + bias) * scale - mean end,
        function(y) return y:clamp(2, 1) end,
      } do
        check(function(input)
          local shortcut = input:conv2d(weight * 0.5)
          return finish(input:conv2d(weight), shortcut) + shortcut
        end, x)
      end
    end
  end)

  it("keep a NaN through a clamp", function()
    local x, weight = ty.ones { 1, 32, 7, 7 }, ty.ones { 32, 32, 1, 1 }
    x[{ 1, 5, 3, 3 }] = 0 / 0
    assert.equal(32, ty.compile(function(input) return input:conv2d(weight):clamp(0, 6) end)(x):isnan():sum():item())
  end)

  it("multiply the padding of a depthwise layer by its weight", function()
    local before, weight = ty.ones { 32, 32, 1, 1 }, ty.ones { 32, 1, 3, 3 }
    weight[{ 2, 1, 1, 1 }] = 0 / 0
    local layers = ty.compile(function(x) return x:conv2d(before):conv2d(weight, nil, { groups = 32, padding = 1 }) end)
    assert.equal(49, layers(ty.ones { 1, 32, 7, 7 }):isnan():sum():item())
  end)

  it("share a transposed convolution's weight among strides and groups", function()
    local x, weight = numbers { 2, 300, 3, 4 }, numbers { 300, 32, 3, 2 }
    local ragged, bias = numbers { 300, 29, 4, 4 }, numbers { 29 }
    local uses = { {}, { stride = 2 }, { stride = { 4, 3 }, padding = 1 }, { dilation = 2 }, { groups = 2 } }
    check(function(input)
      local results = { ty.conv_transpose2d(input, ragged, bias, { stride = 2, padding = 1 }):flatten() }
      for i, options in ipairs(uses) do
        results[i + 1] = ty.conv_transpose2d(input, weight, nil, options):flatten()
      end
      return ty.concat(results)
    end, x)
  end)

  it("go through pooling, a transposed convolution and a join", function()
    local down, up = numbers { 32, 8, 3, 3 }, numbers { 32, 48, 4, 4 }
    check(function(x)
      local y = x:conv2d(down, nil, { padding = 1 })
      local pooled = ty.max_pool2d(y, 3, { stride = 2, padding = 1 }) + ty.avg_pool2d(y, 2)
      return ty.concat({ y, ty.conv_transpose2d(pooled, up, nil, { stride = 2, padding = 1 }):relu() }, 2)
    end, numbers { 2, 8, 46, 38 })
  end)

  it("have gradients", function()
    local first, second = numbers { 32, 16, 1, 1 }, numbers { 32, 1, 3, 3 }
    local function loss(x, weight)
      return ty.max_pool2d(x:conv2d(first):conv2d(weight, nil, { groups = 32, padding = 1 }), 2):sum()
    end
    local x = numbers { 3, 16, 8, 10 }
    check(ty.grad(function(input) return loss(input, second) end), x)
    check(ty.grad(function(weight) return loss(x, weight) end), second)
  end)

  require "spec.support.instruction_sets" "spec/cpu/planned_images_spec.lua"
end)
