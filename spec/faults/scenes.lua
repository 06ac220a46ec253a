-- Small sound programs that between them use the whole engine. Each gives a tensor, the same every time. Each passes
-- what it holds to `meddle` wherever a script has control, and above all inside callbacks.
local ty = require "tycho"

local scenes = {}

local device_count = 0

-- A scene that failed may still hold its device's name.
local function register(definition)
  device_count = device_count + 1
  return ty.register_device("scene:" .. device_count, definition)
end

function scenes.values(meddle)
  local x = ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = "float64" })
  local picks = ty.frombytes(string.pack("i8i8", 2, 1), "int64", { 2 })
  x[{ 1, { 2, 3 } }], x[picks] = 7, x[{ picks, {} }] * 2
  meddle(x, picks, x[x:gt(7)], tostring(x), x.shape, x.dtype, #x, x[1][1] < x[2][2], x:item(1, 2), x:totable())
  local y <close> = (-x % 5):donate():exp():to "cpu"
  return y + ty.frombytes(y:tobytes(), "float64", { 2, 3 })
end

function scenes.variables(meddle)
  local v = ty.variable { 1, 2, 3 }
  local before = v:read()
  v[2] = 5
  meddle(v, before, v:assign_add(before), v:assign_slice({ 9 }, { 1 }), v:move "float64", ty.random_state())
  ty.seed(7)
  return v:assign(v + before) + ty.randperm(3):sum() + ty.multinomial(before, 3):max():lt(4) + ty.rand { 3 }:floor()
end

function scenes.gradients(meddle)
  local square = ty.custom_gradient(function(x) return x * x end, function(gradient, output, x)
    meddle(gradient, output, x)
    return 2 * gradient * x
  end)
  local scale = ty.variable(3)
  local inner = ty.grad(function(x) meddle(x, scale) return (square(x) * x * scale):sum() end)
  local _, found = ty.value_and_grad(function(all) return inner(all.x):sum() end) { x = ty.tensor { 1, 2 }, scale }
  return found.x + found[1]
end

function scenes.graphs(meddle)
  local source, graph, weight = ty.graph(), ty.graph(), ty.variable { 1, 2 }
  source:build(function() meddle(source, (ty.placeholder("x", "float32", { -1 }) * weight):named "y") end)
  local x = graph:node { op = "neg", name = "x", inputs = { { 3, 4 } } }
  local y = graph:import(source, { prefix = "net", inputs = { x = x }, outputs = { "y" }, control_inputs = { x } })[1]
  local slope = graph:gradients(y, weight, { seeds = { { 1, 2 } } })
  meddle(graph, graph:nodes(), graph:find "x", graph:writes(), graph:variables(), graph:todot(), tostring(graph))
  meddle(y, y.name, y.op, y.inputs, y.outputs, y.attrs, x.consumers, y.control_inputs, y.colocate_with, y == x)
  return ty.session(graph, { optimize = false }):run({}, slope)
end

function scenes.runs(meddle)
  local graph, total = ty.graph(), ty.variable { 0, 0 }
  local y, write = graph:build(function()
    local x = ty.placeholder("x", "float32", { -1, 2 })
    return x:matmul { { 1, 2 }, { 3, 4 } }:relu(), total:assign_add(x:sum(1))
  end)
  local session, feeds = ty.session(graph, { threads = 1 }), { x = { { 1, 2 } } }
  local fetched, profile = session:run(feeds, { y = y }, { targets = write, profile = true })
  local run, prepared = session:start(feeds, y), session:prepare({ "x" }, y)
  meddle(session, run, run:step(0), prepared, profile, tostring(profile), profile:trace(), session:explain(feeds, y))
  local result = fetched.y + run:result() + prepared(ty.ones { 1, 2 }) + total
  meddle(session:start(feeds, y), session:cancel(), session:close())
  return result
end

function scenes.control(meddle)
  return ty.compile(ty.grad(function(x)
    local _, grown = ty.while_loop(function(i) meddle(i) return i:lt(2) end, function(i, value)
      meddle(i, value, x)
      return i + 1, ty.cond(i:gt(0), function() meddle(value) return value * x end, function() return -value end)
    end, { 0, x }, { shapes = { {}, { -1 } } })
    return grown:sum()
  end))(ty.tensor { 2, 3 })
end

function scenes.compiled(meddle)
  local weight = ty.variable { 1, 2 }
  local step = ty.compile(function(given, factor)
    meddle(given, weight)
    weight:assign_add(given.x:sum() * factor)
    return { found = given.x:nonzero():sum() + weight }, "done"
  end)
  meddle(step, step({ x = ty.tensor { 1, 0 } }, 2), step({ x = ty.tensor { 0, 1 } }, 2))
  return step({ x = ty.tensor { 1, 2, 3 }:donate() }, 3).found
end

function scenes.forwarding_device(meddle)
  local device <close> = register {
    lines = true,
    execute = function(self, op)
      meddle(self, op, op.inputs, op.inputs[1])
      return (op.primitive and self.forward or self.decompose)(self, op)
    end,
    synchronize = meddle,
    release = meddle,
    delete = meddle,
  }
  local x, scale = ty.tensor { 1, 2 }:to(device), ty.with_device(device, ty.variable, 2)
  local slope = ty.compile(ty.grad(function(u) return (u * u * scale):mean() end))
  meddle(x, scale, slope, device:unwrap(x), ty.synchronize(device), ty.memory(device))
  scale[{}] = 3
  return (slope(x) + ty.execute("neg", { x }, {})):to "cpu"
end

function scenes.wrapping_device(meddle)
  local device <close> = register {
    copy_to = function(self, x) meddle(self, x) return self:wrap({ x }, x.dtype, x.shape) end,
    copy_from = function(self, x) meddle(self, x) return self:unwrap(x)[1] end,
    execute = function(self, op)
      local result = self:unwrap(op.inputs[1])[1]:exp()
      meddle(self, op, result)
      return self:wrap({ result }, result.dtype, result.shape)
    end,
    release = meddle,
  }
  local graph = ty.graph()
  local y = graph:build(function() return ty.placeholder("x", "float32", { 2 }, device.name):exp():exp() end)
  local session = ty.session(graph)
  local run = session:start({ x = ty.tensor { 0, 1 }:to(device) }, y)
  meddle(graph, session, run, device)
  return run:result():to "cpu"
end

return scenes
