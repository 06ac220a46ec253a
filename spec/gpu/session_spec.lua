local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"
local check_agreement = require "spec.session.agreement"
local expect = require "spec.support.expect"
local gpu = require "spec.support.gpu"

local function eager(fn) return fn end
local function unrecorded(fn) return ty.compile(fn, { optimize = { capture = false } }) end

local function batch(number, device)
  local key = { key = { 9, number } }
  return ty.randn({ 8, 6 }, key):to(device), ty.randint(1, 4, { 8 }, key):to(device)
end

-- A model, its optimizer, and a function that trains on the next batch and gives the loss.
local function trainer(device, compile, dropout)
  ty.seed(3)
  local model = nn.Sequential { nn.Linear(6, 12), nn.ReLU(), nn.Dropout(dropout or 0), nn.Linear(12, 4) }:to(device)
  local run = { model = model, adam = optim.Adam(model, { lr = 0.05 }), steps = 0 }
  local function loss(x, y) return nn.cross_entropy(model(x), y) end
  run.compiled = compile(function(x, y) return run.adam:minimize(loss, x, y) end)
  function run.step()
    run.steps = run.steps + 1
    return run.compiled(batch(run.steps, device))
  end
  return run
end

-- The losses of twelve steps, none read before the end. `between(run)` comes after the fourth and the eighth.
local function losses(device, compile, between, dropout)
  local run, all = trainer(device, compile, dropout), {}
  for i = 1, 12 do
    all[i] = run.step()
    if between and i % 4 == 0 then between(run) end
  end
  return ty.stack(all)
end

local function check_follows_cpu(between, dropout)
  expect.values(losses("cpu", eager, between, dropout):totable(), losses("gpu", ty.compile, between, dropout), 1e-4)
end

local function counted_steps(run, count)
  return gpu.counted(function()
    for _ = 1, count do run.step() end
  end)
end

-- Enough kernels that cannot be fused for a plan to record them.
local function stirred(x)
  for _ = 1, 4 do x = (x:cumsum(1) * 0.5):sin() end
  return x
end

local function stirred_thrice(x)
  local function body(i, y) return i + 1, stirred(y) + x end
  return (select(2, ty.while_loop(function(i) return i:lt(3) end, body, { 0, x })))
end

-- Calls fn compiled on the GPU and eagerly on the CPU, with one value after another.
local function check_replays(fn, size)
  local compiled, results, values = ty.compile(fn), {}, {}
  for i = 1, 4 do
    values[i] = ty.randn({ size or 5 }, { key = { 4, i } })
    results[i] = { compiled(values[i]:to "gpu") }
  end
  for i, value in ipairs(values) do
    for j, expected in ipairs { fn(value) } do
      assert.equal("gpu:0", results[i][j].device)
      expect.values(expected:totable(), results[i][j], 1e-4)
    end
  end
end

gpu.describe("sessions on the GPU", function()
  describe("a compiled training step", function()
    it("gives the losses of the CPU, of eager ops and of a plan that is not recorded", function()
      check_follows_cpu()
      local recorded = losses("gpu", ty.compile)
      expect.values(losses("gpu", eager):totable(), recorded, 1e-5)
      assert.equal(losses("gpu", unrecorded):tobytes(), recorded:tobytes())
    end)

    it("follows a changed learning rate", function()
      check_follows_cpu(function(run) run.adam.lr = run.steps / 50 end)
    end)

    it("follows loaded weights and moments", function()
      check_follows_cpu(function(run)
        run.saved = run.saved or { run.model:state(), run.adam:state() }
        run.model:load_state(run.saved[1])
        run.adam:load_state(run.saved[2])
      end)
    end)

    it("draws new dropout masks, which are the CPU's", function() check_follows_cpu(nil, 0.5) end)

    it("T9: leaves values that were read from its variables as they were", function()
      local run = trainer("gpu", ty.compile)
      for _ = 1, 3 do run.step() end
      local held = run.model[1].weight:read()
      local before = held:tobytes()
      for _ = 1, 3 do run.step() end
      assert.equal(before, held:tobytes())
      assert.not_equal(before, run.model[1].weight:read():tobytes())
    end)

    for _, dropout in ipairs { 0, 0.5 } do
      gpu.it_on_double("is recorded once, and then neither waits nor downloads, with dropout " .. dropout, function()
        local run = trainer("gpu", ty.compile, dropout)
        local warming, steady = counted_steps(run, 3), counted_steps(run, 10)
        assert.equal(1, warming.captures)
        assert.same({ 0, 0, 0, 0 }, { steady.captures, steady.waits, steady.downloads, steady.compilations })
        assert.same({ 10, 0, 0 }, { steady.graph_launches, steady.launches, steady.cublas_calls })
        assert.is_true(steady.uploads + steady.device_copies <= 10 * 8)
      end)
    end

    gpu.it_on_double("is recorded again when a variable's buffer moves", function()
      local run = trainer("gpu", ty.compile)
      counted_steps(run, 3)
      local held = run.model:state()
      assert.is_true(counted_steps(run, 3).captures > 0)
      assert.equal(0, counted_steps(run, 3).captures)
      assert.equal("gpu:0", held["0.weight"].device)
    end)

    gpu.it_on_double("downloads nothing eagerly either, and records nothing when told not to", function()
      for _, compile in ipairs { eager, unrecorded } do
        local counts = counted_steps(trainer("gpu", compile, 0.5), 4)
        assert.same({ 0, 0, 0 }, { counts.downloads, counts.captures, counts.graph_launches })
      end
    end)
  end)

  it("R4: leaves feeds and fetches on the device, of any size, each valid after later runs", function()
    check_replays(function(x)
      local y = stirred(x)
      return y, y, x, y:flip(), y:reshape { 5, 1 }, y:sum()
    end)
    check_replays(function(x) return stirred(x:slice(7, 5)) + x:slice(1, 5) end, 300000)
  end)

  it("replays the bodies of loops and branches", function()
    local function check()
      check_replays(function(x)
        local y = stirred_thrice(x)
        return ty.cond(x:sum():gt(0), function() return stirred(y) end, function() return stirred(-y) + x end)
      end)
    end
    if gpu.double then assert.is_true(gpu.counted(check).graph_launches >= 11) else check() end
  end)

  it("differentiates a loop", function()
    check_replays(ty.grad(function(x) return stirred_thrice(x):sum() end))
  end)

  it("reports a bad position from a replay, and goes on", function()
    local pick = ty.compile(function(x, at) return stirred(stirred(x):take(at)) end)
    local function picked(position)
      return pick(ty.ones { 3 }:to "gpu", ty.tensor({ position }, { dtype = "int64" })):item()
    end
    local right = picked(2)
    assert.equal(right, picked(2))
    expect.error("position 4 is out of range", picked, 4)
    assert.equal(right, picked(2))
  end)

  it("profiles each kernel of a plan that it has been replaying, and frees all when it closes", function()
    expect.settled_memory()
    local graph, before = ty.graph(), ty.memory("gpu").live
    local y = graph:build(function() return stirred(ty.placeholder("x", "float32", { 5 })) end)
    local session, feeds = ty.session(graph), { x = ty.ones { 5 }:to "gpu" }
    for _ = 1, 3 do session:run(feeds, y) end
    do
      local result, profile = session:run(feeds, y, { profile = true })
      expect.values(stirred(ty.ones { 5 }):totable(), result)
      local sums = 0
      for _, row in ipairs(profile) do sums = sums + (row.kernel == "cumsum" and row.calls or 0) end
      assert.equal(4, sums)
    end
    session:close()
    feeds.x:free()
    expect.settled_memory()
    assert.equal(before, ty.memory("gpu").live)
  end)

  it("agrees with the CPU on random programs, however they are optimized and spread", function()
    for seed = 1, 10 do
      check_agreement(seed, seed % 2 == 0 and { "gpu:0" } or { "gpu:0", "cpu:0" })
    end
  end)
end)
