local ty = require "tycho"
local expect = require "spec.support.expect"
local shell = require "spec.support.shell"

describe("Under a host's deadline:", function()
  local report = shell.built "clock_host spec/limits/stopping.lua"
  assert(report ~= "")
  for line in report:gmatch "[^\n]+" do
    local promise, outcome = line:match "([^\t]*)\t?(.*)"
    it(promise, function() assert.equal("ok", outcome) end)
  end
end)

describe("A run's timeout", function()
  local function times_out(fn)
    local graph = ty.graph()
    local result = graph:build(function() return fn(ty.placeholder("x", "float32", { -1 })) end)
    local session <close> = ty.session(graph)
    expect.error("deadline", session.run, session, { x = { 1 } }, result, { timeout = 0.02, targets = graph:writes() })
  end
  local function endless(x) return x:broadcast_to({ 1 << 50 }):sum() end

  it("stops one long kernel, an op whose shape was not known, and folding", function()
    times_out(endless)
    times_out(function(x) return x:broadcast_to(x:nonzero():flatten() * (1 << 50)):sum() end)
    times_out(function(x) return x + endless(ty.tensor { 1 }) end)
  end)

  it("stops work that follows a write, which then does not happen", function()
    local variable = ty.variable(ty.zeros { 1 << 16 })
    times_out(function(x) return variable:assign_add(x):broadcast_to({ 1 << 34, 1 << 16 }):sum() end)
    assert.equal(0, variable:max():item())
  end)
end)

describe("Work that is cut into pieces to be stoppable gives the same:", function()
  local LONG = (1 << 20) + 37
  local counting = ty.range(1, LONG, { dtype = "float64" })
  local function ones(...) return ty.ones({ ... }, { dtype = "float64" }) end
  local function total(n) return n * (n + 1) / 2 end

  it("dot products and running sums", function()
    local columns = ty.stack({ counting, 2 * counting }):transpose()
    expect.values({ { total(LONG), 2 * total(LONG) } }, ones(1, LONG):matmul(columns), 0)
    assert.equal(total(LONG), counting:astype("int64"):matmul(ones(LONG):astype "int64"):item())
    expect.values({ 3 * LONG }, ty.ones({ 1, LONG }):matmul(ty.full({ LONG }, 3, { dtype = "float16" })), 0)
    assert.equal(total(LONG), counting:cumsum():item(LONG))
    assert.equal(LONG, ones(LONG, 2):cumsum(1):item(LONG, 2))
  end)

  it("a product that is large enough for CBLAS", function()
    local a, b = ty.randint(0, 3, { 1536, 1601 }):astype "float32", ty.randint(0, 3, { 1601, 1537 }):astype "float32"
    assert.is_true(a:matmul(b):sum(2):eq(a:matmul(b:sum(2))):all():item()) -- every sum is exact
  end)

  it("rows too long for a kernel", function()
    expect.values(LONG / total(LONG) * 1e6, 1e6 * counting:log():softmax()[LONG], 1e-9)
    expect.values((LONG - 1) / 2 / math.sqrt((LONG * LONG - 1) / 12), counting:layer_norm()[LONG], 1e-9)
    expect.values({ { (LONG + 1) / 2 } }, ty.attention(ones(1, 1), ones(LONG, 1), counting:unsqueeze(2)), 1e-9)
  end)

  it("sorting, selecting and indexing", function()
    local shuffled = ty.randperm(LONG)
    assert.is_true(shuffled:sort():eq(counting):all():item())
    assert.is_true(shuffled:topk(5000, { largest = false }):eq(ty.range(1, 5000)):all():item())
    assert.is_true(counting:take(shuffled):eq(shuffled):all():item())
    assert.is_true(counting:nonzero():flatten():eq(counting):all():item())
    assert.equal(2 * total(LONG), ty.put_add(0 * ones(1, LONG), { 1, 1 }, counting):sum():item())
    expect.values({ LONG }, ty.multinomial(counting:eq(LONG):astype "float32"))
    expect.error("out of range", ty.take, ones(LONG - 1), shuffled)
  end)

  it("deep convolutions and large pools", function()
    local channels = counting:slice(1, 1 << 18):reshape { 1, -1, 1, 1 }
    local image = channels:broadcast_to { 1, 1 << 18, 1, 9 }
    expect.values({ 5 + total(1 << 18) }, ty.conv2d(image, ones(1, 1 << 18, 1, 1), { 5 }):mean():unsqueeze(1), 0)
    local rising = counting:slice(1, 260 * 260):reshape { 260, 260 }
    for _, size in ipairs { 240, 258 } do
      local corners = rising:slice({ size, size }, { 261 - size, 261 - size }, { 1, 2 })
      assert.is_true(rising:max_pool2d(size, { stride = 1 }):eq(corners):all():item())
    end
  end)
end)
