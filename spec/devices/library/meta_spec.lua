local ty = require "tycho"
local devices, nn, optim = require "tycho.devices", require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"

describe("devices.meta", function()
  local meta
  setup(function() meta = devices.meta() end)
  teardown(function() meta:close() end)

  local function blank(...) return ty.zeros({ ... }, { device = meta }) end

  it("has shapes, prints them, and refuses values", function()
    local x = ty.ones { 2, 3 }:to(meta):matmul(blank(3, 5))
    assert.equal(("(float32 [2, 5] on %s)"):format(meta), tostring(x))
    assert.equal(("(variable float32 [2, 5] on %s)"):format(meta), tostring(ty.variable(x)))
    expect.error("has a shape but no values", x.totable, x)
    expect.error("depends on values", ty.nonzero, x)
  end)

  it("holds a model that no memory could", function()
    local layer = ty.with_device(meta, nn.Linear, 1 << 20, 1 << 20, { bias = false })
    local cost = meta:measure(layer, blank(1 << 24, 1 << 20))
    assert.equal(2 ^ 65, cost.flops)
    assert.equal(4 * (2 ^ 40 + 2 * 2 ^ 44), cost.peak)
  end)

  it("counts products, convolutions, reductions and elementwise ops", function()
    for _, case in ipairs {
      { 2 * 7 * 2 * 3 * 5, ty.matmul, blank(7, 2, 3), blank(3, 5) },
      { 2 * 3, ty.matmul, blank(3), blank(3) },
      { 2 * 2 * 3 * 5 + 2 * 5, ty.linear, blank(2, 3), blank(5, 3), blank(5) },
      { 2 * 2 * 3 * 5, ty.einsum, "ij,jk->ik", blank(2, 3), blank(3, 5) },
      { 2 * (6 * 8 * 8) * (2 * 3 * 3), ty.conv2d, blank(1, 4, 10, 10), blank(6, 2, 3, 3), { groups = 2 } },
      { 2 * (6 * 8) * (4 * 3), ty.conv1d, blank(1, 4, 10), blank(6, 4, 3) },
      { 4 * 4, ty.max_pool2d, blank(1, 1, 4, 4), 2 },
      { 6, ty.add, blank(2, 1), blank(3) },
      { 6, ty.sum, blank(2, 3) },
      { 0, ty.reshape, blank(2, 3), { 6 } },
      { 0, ty.astype, blank(2, 3), "float64" },
    } do
      assert.equal(case[1], meta:measure(table.unpack(case, 2)).flops)
    end
    local products = 2 * 2 * 32 * 32 * 64
    local cost = meta:measure(ty.attention, blank(32, 64), blank(32, 64), blank(32, 64))
    assert.is_true(cost.ops.attention > products and cost.ops.attention < 1.05 * products)
  end)

  it("counts twice the forward products in the backward pass, compiled too", function()
    local weights = { x = blank(2, 3, 8, 8), kernel = blank(4, 3, 3, 3), matrix = blank(6, 5) }
    local slopes = ty.value_and_grad(function(p) return p.x:conv2d(p.kernel):matmul(p.matrix):sum() end)
    local convolution, product = 2 * (2 * 4 * 6 * 6) * 27, 2 * (2 * 4 * 6 * 5) * 6
    for _, fn in ipairs { slopes, ty.compile(slopes) } do
      local cost, _, gradients = meta:measure(fn, weights)
      assert.same({ 4, 3, 3, 3 }, gradients.kernel.shape)
      assert.same({ convolution, convolution, convolution, 3 * product },
        { cost.ops.conv2d, cost.ops.conv_transpose2d, cost.ops.conv2d_weight_gradient, cost.ops.matmul })
      assert.equal(convolution + product + 2 * 4 * 6 * 5, cost.flops - cost.backward_flops)
    end
  end)

  it("holds a buffer from its birth to its last use, whatever the collector does", function()
    local x = blank(1000)
    local function chain(between)
      local y = x
      for _ = 1, 10 do
        y = y:exp():reshape { 10, 100 }:softmax()
        between()
      end
    end
    assert.equal(3 * 4000, meta:measure(chain, collectgarbage).peak)
    assert.equal(3 * 4000, meta:measure(chain, os.clock).peak)
    assert.equal(4 * 4000, meta:measure(function() return { x:exp(), x:log() }, x:sin() end).peak)
  end)

  it("measures a training step, the same each time", function()
    local model = nn.Sequential { nn.Linear(100, 100), nn.ReLU(), nn.Dropout(), nn.Linear(100, 10) }:to(meta)
    local adam, x, labels = optim.Adam(model), blank(8, 100), ty.ones({ 8 }, { dtype = "int64" })
    local function step() return adam:minimize(function() return nn.cross_entropy(model(x), labels) end) end
    local first, parameter_bytes = meta:measure(step), 4 * (101 * 100 + 101 * 10)
    assert.same(first, (meta:measure(step)))
    assert.is_true(first.peak > 4 * parameter_bytes and first.peak < 8 * parameter_bytes)
    assert.matches("^[%d.]+ GFLOP %([%d.]+ backward%), peak [%d.]+ MB$", tostring(first))
  end)

  it("can measure again after an error", function()
    expect.error("already measuring", meta.measure, meta, meta.measure, meta, print)
    expect.error("no values", meta.measure, meta, ty.nonzero, blank(3))
    assert.same({ exp = 3 }, meta:measure(ty.exp, blank(3)).ops)
  end)
end)
