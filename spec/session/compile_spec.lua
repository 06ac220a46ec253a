local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"
local t = require "spec.support.training"

-- The compiled function, and a function that tells how often it has been traced.
local function counted(fn)
  local traces = 0
  return ty.compile(function(...)
    traces = traces + 1
    return fn(...)
  end), function() return traces end
end

describe("a compiled function", function()
  it("takes and gives tensors, plain values and nested tables", function()
    local fn = ty.compile(function(batch, factor, nothing, label)
      return { total = batch.x * factor + batch.rest[1], { label, batch.x } }, nothing, factor, batch.rest[2]
    end)
    for _, start in ipairs { 1, 5 } do
      local results = table.pack(fn({ x = ty.tensor(start), rest = { ty.tensor(10), false } }, 2, nil, "text"))
      expect.values(2 * start + 10, results[1].total)
      expect.values(start, results[1][1][2])
      assert.same({ 4, "text", nil, 2, false }, { results.n, results[1][1][1], results[2], results[3], results[4] })
    end
    assert.equal(0, select("#", ty.compile(function() end)()))
  end)

  it("is traced once for each structure, shape, dtype and plain value", function()
    local fn, traces = counted(function(...) return ... end)
    local x, v = ty.ones { 2 }, ty.variable(1)
    local signatures = {
      {}, { x }, { x, x }, { ty.ones { 3 } }, { ty.ones { 2, 1 } }, { x:astype "int32" }, { { x } }, { { a = x } },
      { { { x } } }, { 1 }, { 1.0 }, { 0 / 0 }, { "1" }, { "a", "b" }, { "ab" }, { true }, { false }, { v },
      { ty.variable(1) }, { print }, { nn.ReLU() }, { nn.ReLU() },
    }
    for round = 1, 2 do
      for i, arguments in ipairs(signatures) do
        fn(table.unpack(arguments))
        assert.equal(round == 1 and i or #signatures, traces())
      end
    end
    expect.values({ 4, 3 }, fn(ty.tensor { 3, 4 }:flip()))
    assert.equal(#signatures, traces())
  end)

  it("keeps a bounded number of traces", function()
    local fn = ty.compile(function(x, k) return x:cumsum():sum() * k end)
    local x, before, most = ty.ones { 100 }, expect.settled_memory().buffers, { 0, 0 }
    for k = 1, 128 do
      expect.values(5050 * k, fn(x, k))
      local half = (k + 63) // 64
      if k % 8 == 0 then most[half] = math.max(most[half], expect.settled_memory().buffers - before) end
    end
    assert.equal(most[1], most[2])
  end)

  it("leaves its arguments alone, and gives results that are independent", function()
    local x, list = ty.tensor { 1, 2 }, {}
    local changed, same = ty.compile(function(v, items)
      local original = v:clone()
      v[{ 1 }], items[1] = 9, true
      return v, original
    end)(x, list)
    same[{ 2 }] = 7
    expect.values({ { 1, 2 }, { 9, 2 }, { 1, 7 } }, ty.stack { x, changed, same })
    assert.same({}, list)
  end)

  it("can be nested, differentiated, and called in a build", function()
    local cube = ty.compile(function(x) return x * x * x end)
    local x, g = ty.tensor(2), ty.graph()
    expect.values(512, ty.compile(function(v) return cube(cube(v)) end)(x))
    expect.values(12, ty.grad(cube)(x))
    expect.values(12, ty.compile(ty.grad(ty.compile(ty.grad(cube))))(x))
    expect.values(8, ty.session(g):run({}, g:build(cube, x)))
  end)

  it("uses a custom gradient", function()
    local scaled = ty.custom_gradient(ty.round, function(gradient) return gradient * 3 end)
    local slope = ty.compile(ty.grad(function(x) return (scaled(x) * x):sum() end))
    expect.values({ 1 + 3 * 1.25 }, slope(ty.tensor { 1.25 }))
  end)

  it("fixes captured Lua values when it is traced, and reads variables afresh", function()
    local number, tensor, variable = 1, ty.tensor { 10 }, ty.variable(100)
    local fn = ty.compile(function() return tensor + number + variable end)
    expect.values({ 111 }, fn())
    number, tensor[{ 1 }] = 2, 20
    variable:assign(200)
    expect.values({ 211 }, fn())
  end)

  it("makes a variable once, changes only its copy of a table, and does not open an object that it gives", function()
    local compiled = ty.compile(function(given)
      local total = ty.variable(0)
      given.seen = true
      return total:assign_add(given.x), setmetatable({ x = given.x }, {})
    end)
    local argument = { x = ty.tensor(6) }
    expect.values(6, (compiled(argument)))
    local total, object = compiled(argument)
    expect.values(12, total)
    assert.is_nil(argument.seen)
    assert.matches("symbolic", tostring(object.x))
  end)

  it("draws the random numbers that eager code would", function()
    local function noise() return ty.stack { ty.randn { 3 }, ty.rand { 3 } } end
    local compiled = ty.compile(noise)
    ty.seed(5)
    local expected = ty.stack { noise(), noise(), noise() }
    ty.seed(5)
    assert.is_true(ty.equal(expected, ty.stack { compiled(), noise(), compiled() }))
  end)

  it("points to ty.cond when it reads a value", function()
    for _, read in ipairs { ty.item, ty.totable, ty.tobytes, function(x) return x < 1 end } do
      t.refuses(function() ty.compile(function(x) return read(x), nil end)(ty.tensor(1)) end, "ty.cond")
    end
  end)

  it("passes on an error, and keeps none of the failed trace's writes", function()
    local count, thrown, fails = ty.variable(0), {}, true
    local fn = ty.compile(function()
      count:assign_add(1)
      if fails then error(thrown) end
    end)
    assert.equal(thrown, select(2, pcall(fn)))
    fails = false
    fn()
    expect.values(1, count:read())
  end)

  it("refuses what it cannot trace", function()
    local escaped, cycle, freed = nil, {}, ty.ones { 2 }
    local fn = ty.compile(function(x) escaped = x end)
    cycle[1] = cycle
    fn(freed)
    freed:free()
    t.refuses(function() fn(freed) end, "freed")
    t.refuses(function() fn(cycle) end, "hold themselves")
    t.refuses(function() ty.compile(function() return cycle end)() end, "hold themselves")
    t.refuses(function() return escaped + 1 end, "symbolic")
    t.refuses(function() fn(escaped) end, "symbolic")
    t.refuses(function() ty.compile(1) end, "compile")
    expect.error("yield", coroutine.wrap(ty.compile(coroutine.yield)))
  end)
end)

describe("a compiled model", function()
  local x = ty.ones { 4, 50 }

  it("draws new dropout masks, and follows eval and train without tracing again", function()
    local model = nn.Sequential { nn.Dropout(0.5) }
    local fn, traces = counted(model)
    for _ = 1, 2 do
      assert.is_false(ty.equal(fn(x), fn(x)))
      model:eval()
      assert.is_true(ty.equal(x, fn(x)))
      model:train()
    end
    assert.equal(2, traces())
  end)

  it("may set the mode itself", function()
    local model = nn.Dropout(0.5)
    local training, training_traces = counted(function() return model:train()(x) end)
    local evaluating, evaluating_traces = counted(function() return model:eval()(x) end)
    for _ = 1, 3 do
      assert.same({ false, true }, { ty.equal(x, training()), model.training })
      assert.same({ true, false }, { ty.equal(x, evaluating()), model.training })
    end
    assert.same({ 1, 1 }, { training_traces(), evaluating_traces() })
    local toggle = ty.compile(function() return model:train(not model.training).training end)
    assert.same({ true, false, true, false }, { toggle(), toggle(), toggle(), toggle() })
  end)

  it("uses loaded weights, and follows a change of dtype", function()
    local model, other = nn.Linear(50, 40), nn.Linear(50, 40)
    local fn = ty.compile(model)
    fn(x)
    model:load_state(other:state())
    expect.values(other(x):totable(), fn(x))
    model:to "float64"
    assert.equal("float64", fn(x).dtype)
  end)

  it("follows a changed learning rate", function()
    local w = ty.variable(0)
    local optimizer = optim.SGD({ w }, { lr = 1 })
    local step, traces = counted(function() return optimizer:minimize(function() return w * 1 end) end)
    step()
    optimizer.lr = 0.25
    step()
    expect.values(-1.25, w:read())
    assert.equal(1, traces())
  end)

  -- The losses of a few steps, the results of evaluation after each, and the last state, by name.
  local function history(make_model, make_optimizer, input, wrap)
    ty.seed(1)
    local model, record = make_model(), {}
    local scale = ty.variable(1)
    local optimizer = make_optimizer { model = model, scale = scale }
    local step = wrap(function(batch)
      return optimizer:minimize(function() return (model(batch * 1) * scale):sin():mean() end)
    end)
    local predict = wrap(function(batch) return (model(batch)) end)
    for i = 1, 3 do
      model:train()
      record["loss " .. i] = step(input)
      model:eval()
      record["prediction " .. i] = predict(input)
    end
    for _, state in ipairs { model:state(), optimizer:state() } do
      for name, value in pairs(state) do
        record[name] = value
      end
    end
    return record
  end

  local function trains_alike(make_model, make_optimizer, input)
    local compiled = history(make_model, make_optimizer, input, ty.compile)
    for name, value in pairs(history(make_model, make_optimizer, input, function(fn) return fn end)) do
      expect.values(value:totable(), compiled[name], 1e-4)
    end
  end

  local rows, images, sequences = ty.randn { 5, 4 }, ty.randn { 2, 2, 6, 6 }, ty.randn { 2, 3, 4 }
  for name, case in pairs {
    Linear = { rows, 4, 3 }, LayerNorm = { rows, 4 }, Dropout = { rows, 0.3 }, ReLU = { rows }, GELU = { rows },
    Conv2d = { images, 2, 3, 3 }, BatchNorm2d = { images, 2 }, MaxPool2d = { images, 2 }, Flatten = { images },
    Embedding = { ty.tensor({ 1, 3, 3 }, { dtype = "int64" }), 5, 4 }, MultiheadAttention = { sequences, 4, 2 },
    LSTM = { sequences, 4, 3 }, GRU = { sequences, 4, 3 },
  } do
    it(("trains with %s as eager code does"):format(name), function()
      local function descent(parameters) return optim.SGD(parameters, { lr = 0.5 }) end
      trains_alike(function() return nn[name](table.unpack(case, 2)) end, descent, case[1])
    end)
  end

  for name, options in pairs {
    SGD = { lr = 0.1, momentum = 0.9, weight_decay = 0.01, clip_value = 0.05 },
    Adam = { lr = 0.1, clip_norm = 0.1 },
    AdamW = { lr = 0.1, schedule = optim.cosine_decay(4) },
  } do
    it(("trains with %s as eager code does"):format(name), function()
      local function network() return nn.Sequential { nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2) } end
      trains_alike(network, function(parameters) return optim[name](parameters, options) end, rows)
    end)
  end

  it("has the losses and their gradients of eager code", function()
    local labels, odds = ty.tensor({ 1, 4, 2, 2, 3 }, { dtype = "int64" }), ty.rand { 5, 4 }
    for loss, wanted in pairs { [nn.cross_entropy] = labels, [nn.binary_cross_entropy] = odds, [nn.mse] = odds } do
      local both = ty.value_and_grad(loss)
      local value, gradient = both(rows:sigmoid(), wanted)
      local compiled_value, compiled_gradient = ty.compile(both)(rows:sigmoid(), wanted)
      expect.values(value:item(), compiled_value)
      expect.values(gradient:totable(), compiled_gradient)
    end
  end)
end)
