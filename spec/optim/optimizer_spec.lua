local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"
local t = require "spec.support.training"

-- The published rules, for one number. Each gives the next w, and keeps what it must in `memory`.
local function sgd(o, w, g, memory)
  g = g + (o.weight_decay or 0) * w
  memory.velocity = (o.momentum or 0) * (memory.velocity or 0) + g
  return w - o.lr * (o.nesterov and g + o.momentum * memory.velocity or memory.velocity)
end

local function adam_step(o, g, memory, step)
  local b1, b2 = table.unpack(o.betas or { 0.9, 0.999 })
  memory.m, memory.v = b1 * (memory.m or 0) + (1 - b1) * g, b2 * (memory.v or 0) + (1 - b2) * g * g
  return o.lr * memory.m / (1 - b1 ^ step) / (math.sqrt(memory.v / (1 - b2 ^ step)) + (o.eps or 1e-8))
end

local formulas = {
  SGD = sgd,
  Adam = function(o, w, g, ...) return w - adam_step(o, g + (o.weight_decay or 0) * w, ...) end,
  AdamW = function(o, w, g, ...) return w * (1 - o.lr * (o.weight_decay or 0.01)) - adam_step(o, g, ...) end,
}

for i, case in ipairs {
  { "SGD", { lr = 0.1 } },
  { "SGD", { lr = 0.1, momentum = 0.9, weight_decay = 0.2 } },
  { "SGD", { lr = 0.1, momentum = 0.5, nesterov = true } },
  { "Adam", { lr = 0.1 } },
  { "Adam", { lr = 0.1, betas = { 0.5, 0.8 }, eps = 0.01, weight_decay = 0.2 } },
  { "AdamW", { lr = 0.1 } },
  { "AdamW", { lr = 0.1, betas = { 0, 0.5 }, weight_decay = 0.3 } },
} do
  local name, options = case[1], case[2]
  describe(("%s (case %d)"):format(name, i), function()
    it("follows its formula", function()
      local want, memories = { 1, -2 }, { {}, {} }
      local w = ty.variable(t.doubles(want))
      local optimizer = optim[name](w, options)
      for step = 1, 8 do
        t.holds(math.sin(want[1]) + math.sin(want[2]), optimizer:minimize(function() return w:sin():sum() end))
        want = t.list(2, function(k) return formulas[name](options, want[k], math.cos(want[k]), memories[k], step) end)
        t.holds(want, w)
      end
    end)

    it("leaves no garbage of a parameter's size, and spares the caller's gradient", function()
      local w, gradient = ty.variable(ty.ones { 1 << 14 }), ty.ones { 1 << 14 }
      local optimizer = optim[name](w, options)
      optimizer:step(gradient)
      collectgarbage()
      local before = ty.memory().live
      optimizer:step(gradient)
      assert.is_true(ty.memory().live - before < 1 << 14)
      t.holds(1 << 14, gradient:sum())
    end)

    it("resumes bit for bit from a file's bytes", function()
      local x = ty.randn { 4, 3 }
      local function start()
        local model = nn.Linear(3, 2)
        local settings = { schedule = optim.warmup(2, optim.cosine_decay(9)), clip_norm = 0.5 }
        for key, value in pairs(options) do settings[key] = value end
        return model, optim[name](model, settings)
      end
      local function train(model, optimizer)
        for _ = 1, 3 do optimizer:minimize(function() return model(x):sin():sum() end) end
        return model.weight:tobytes()
      end
      local model, optimizer = start()
      optimizer.lr = 0.07
      train(model, optimizer)
      local copy, resumed = start()
      copy:load_state(model:state())
      resumed:load_state(ty.decode(ty.encode(optimizer:state(), "safetensors"), "safetensors"))
      assert.equal(train(model, optimizer), train(copy, resumed))
    end)
  end)
end

describe("an optimizer", function()
  local w, b
  before_each(function() w, b = ty.variable { 1, 2 }, ty.variable(3) end)

  it("keeps its learning rate and its count in variables", function()
    local optimizer = optim.SGD(b, { lr = 1 })
    local lr = optimizer.lr
    optimizer.lr = 0.5
    optimizer:step(ty.tensor(1))
    optimizer.lr = optimizer.lr / 2
    optimizer:step(ty.tensor(1))
    t.holds(2.25, b)
    t.holds(0.25, lr)
    assert.is_true(ty.is_variable(lr) and ty.is_variable(optimizer.steps))
    assert.equal("SGD(lr = 0.25, steps = 2)", tostring(optimizer))
  end)

  it("passes arguments to the loss, and gives all its results", function()
    local loss, note = optim.SGD(b, { lr = 1 }):minimize(function(scale) return b * scale, "note" end, 2)
    assert.same({ 6, "note", 1 }, { loss:item(), note, b:item() })
  end)

  it("takes nested parameters and modules, and gradients in the same arrangement", function()
    local layer = nn.LayerNorm(1)
    local parameters = { { w }, b = b, layer = layer }
    local function loss() return w:sum() + 2 * b + layer.bias:sum() end
    optim.SGD(parameters, { lr = 1 }):step(ty.grad(loss)(parameters))
    assert.same({ { 0, 1 }, 1, { -1 } }, { w:totable(), b:item(), layer.bias:totable() })
  end)

  it("updates a tied parameter once, by the sum of its gradients", function()
    optim.SGD({ first = b, second = b }, { lr = 0.1 }):minimize(function() return b * b end)
    t.holds(2.4, b)
  end)

  it("lets idle state reach zero, where rounding alone would leave it subnormal", function()
    for _, dtype in ipairs { "float32", "float64" } do
      for _, wrap in ipairs { ty.compile, function(fn) return fn end } do
        local weight = ty.variable(ty.ones({ 37 }, { dtype = dtype }))
        local first, second = optim.Adam({ w = weight }), optim.SGD({ w = weight }, { momentum = 0.9 })
        local step = wrap(function(gradient) return first:step { w = gradient }, second:step { w = gradient } end)
        local tiny = dtype == "float32" and 1e-34 or 1e-304
        local states = { first.slots.w.exp_avg, second.slots.w.momentum_buffer }
        for _, state in ipairs(states) do state:assign(-tiny) end
        step(ty.zeros_like(weight))
        for _, state in ipairs(states) do assert.near(-0.9, state:item(1) / tiny, 1e-6) end
        for _ = 1, 60 do step(ty.zeros_like(weight)) end
        for _, state in ipairs(states) do assert.is_false(state:ne(0):any():item()) end
      end
    end
  end)

  it("clips and schedules", function()
    local function loss() return (w * ty.tensor { 3, 40 }):sum() end
    local optimizer = optim.SGD(w, { lr = 2, clip_value = 4, clip_norm = 1, schedule = optim.exponential_decay(0.5) })
    optimizer:minimize(loss)
    optimizer:minimize(loss)
    t.holds({ 1 - 3 * 0.6, 2 - 3 * 0.8 }, w)
    t.holds(0.5, optimizer:scheduled_lr())
  end)

  it("follows its module to another dtype, and keeps float32 moments for float16", function()
    local layer = nn.LayerNorm(2)
    local optimizer = optim.Adam(layer, { lr = 0.25 })
    for dtype, moments in pairs { float16 = "float32", float64 = "float64" } do
      layer:to(dtype)
      optimizer:minimize(function() return layer.weight:sum() end)
      assert.same({ dtype, moments }, { layer.weight.dtype, optimizer:state()["bias.exp_avg"].dtype })
    end
    assert.near(0.5, layer.weight:item(1), 1e-6)
    t.holds({ 0, 0 }, layer.bias)
  end)

  it("never reads a value in a step", function()
    local methods = require("tycho_core").methods
    local item, totable = methods.item, methods.totable
    finally(function() methods.item, methods.totable = item, totable end)
    local optimizer = optim.AdamW(w, { clip_norm = 1, schedule = optim.warmup(2, optim.cosine_decay(5)) })
    methods.item, methods.totable = nil, nil
    optimizer:minimize(function() return nn.cross_entropy(w, 1, { ignore_index = 2, label_smoothing = 0.1 }) end)
    assert.equal(1, item(optimizer.steps))
  end)

  it("changes nothing when the gradients, the loss or a state are wrong", function()
    local optimizer = optim.Adam { a = b, w = w, z = ty.variable(0) }
    local before = ty.encode(optimizer:state(), "safetensors")
    t.refuses(function() optimizer:step { a = ty.tensor(1), w = ty.ones { 1 } } end,
      "'w' is [1], not [2]", "'z' is missing")
    t.refuses(function() optimizer:minimize(function() return w * 2 end) end, "one element")
    t.refuses(function() optimizer:minimize(w:sum()) end, "needs a function")
    t.refuses(function() optimizer:load_state(optim.SGD({ w = w }, { lr = 9, momentum = 0.9 }):state()) end,
      "missing a.exp_avg, a.exp_avg_sq", "unexpected w.momentum_buffer")
    assert.same({ before, 3 }, { ty.encode(optimizer:state(), "safetensors"), b:item() })
  end)

  it("refuses bad settings", function()
    t.refuses(function() optim.SGD {} end, "no parameters")
    t.refuses(function() optim.SGD { w = ty.ones { 2 } } end, "'w' is not a float variable")
    t.refuses(function() optim.SGD(w, { learning_rate = 1 }) end, "learning_rate")
    t.refuses(function() optim.SGD(w, { nesterov = true }) end, "momentum")
    t.refuses(function() optim.Adam(w, { betas = { 0.9, 1 } }) end, "betas[2]")
    t.refuses(function() optim.Adam(w, { lr = -1 }) end, "lr", "-1")
    t.refuses(function() optim.Adam(w).lr = 0 / 0 end, "lr", "nan")
    t.refuses(function() optim.SGD(w).momentum = 0.5 end, "only lr")
  end)
end)
