local ty = require "tycho"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"
local refuses = require("spec.support.training").refuses

describe("a session", function()
  it("R1: keeps its graph alive", function()
    local session = ty.session((graphs.of_x({}, function(x) return (x + 1):named "y" end)))
    expect.settled_memory()
    expect.values(3, session:run({ x = 2 }, "y"))
  end)

  it("R1: sees nodes added since its last run, and shares its graph with others", function()
    local g, y = graphs.of_x({}, function(x) return x + 1 end)
    local first, second = ty.session(g), ty.session(g)
    expect.values(3, first:run({ x = 2 }, y))
    local z = g:build(ty.mul, y, y)
    expect.values(9, first:run({ x = 2 }, z))
    first:close()
    expect.values(16, second:run({ x = 3 }, z))
  end)

  it("R2: runs only what its fetches and targets need", function()
    local count = ty.variable(0)
    local g, y, bump = graphs.of_x({}, function(x)
      ty.placeholder "unfed"
      return x + 1, count:assign_add(x)
    end)
    local session <close> = ty.session(g)
    session:run({ x = 5 }, y)
    expect.values(0, count:read())
    expect.values(6, session:run({ x = 5 }, y, { targets = bump }))
    assert.is_nil(session:run({ x = 2 }, nil, { targets = { bump } }))
    expect.values(7, count:read())
  end)

  it("R2: refuses targets and fetches that it would otherwise pass over", function()
    local count = ty.variable(0)
    local g, y, bump = graphs.of_x({}, function(x) return x + 1, count:assign_add(x) end)
    local session <close> = ty.session(g)
    refuses(function() session:run({ x = 1 }, y, { targets = { step = bump } }) end, "run: needs a list")
    refuses(function() session:run({ x = 1 }, y, { targets = { nil, bump } }) end, "run: needs a list")
    refuses(function() session:run({ x = 1 }, { [y] = y }) end, "keys must be strings or numbers")
    refuses(function() session:run({ x = 1 }, { false, y }) end, "must be nodes or tensors")
    refuses(function() session:start({ x = 1 }, y).step() end, "step: needs a run")
  end)

  it("R2: feeds and fetches any tensor, and a feed cuts off its producers", function()
    local g, x, middle, y = graphs.of_x({ -1 }, function(x)
      local middle = x:exp()
      return x, middle, middle * 2
    end)
    local results = graphs.run(g, { [middle] = { 1, 2 } }, { y, again = { y, middle } })
    expect.values({ 2, 4 }, results[1])
    expect.values({ 2, 4 }, results.again[1])
    expect.values({ 1, 2 }, results.again[2])
    expect.values({ 7 }, graphs.run(g, { x = { 7 } }, x))
  end)

  it("R2: names a feed or a fetch that is missing or wrong", function()
    local g, x, y = graphs.of_x({ -1, 2 }, function(x) return x, -x end)
    local _, foreign = graphs.of_x({}, ty.neg)
    local session <close> = ty.session(g)
    local good = ty.ones { 1, 2 }
    refuses(function() session:run({}, y) end, "'x'", "[-1, 2]")
    refuses(function() session:run({ x = good:astype "int32" }, y) end, "'x'", "float32", "int32")
    refuses(function() session:run({ x = ty.ones { 2, 3 } }, y) end, "'x'", "[-1, 2]", "[2, 3]")
    refuses(function() session:run({ x = "text" }, y) end, "'x'")
    refuses(function() session:run({ x = good, [x] = good }, y) end, "'x' is fed twice")
    refuses(function() session:run({ w = good }, y) end, "'w'")
    refuses(function() session:run({ x = good }, "w") end, "'w'")
    refuses(function() session:run({ x = good }, foreign) end, "not in the session's graph")
    refuses(function() session:run({ x = good }, good) end, "of a graph")
    refuses(function() session:run({ x = y }, y) end, "'x'", "symbolic")
    refuses(function() session:prepare({ "x" }, y)() end, "takes 1 feeds, not 0")
    refuses(function() session:run({ x = good }, y, { timeout = 0 }) end, "timeout")
    refuses(function() ty.session(g, { optimize = { fuzion = false } }) end, "fuzion")
    expect.values({ { -1, -1 } }, session:run({ x = good }, y))
  end)

  it("R3: reads and writes a variable in the order in which they were built", function()
    local v = ty.variable(1)
    local g, reads, writes = graphs.built(function()
      local first, double = v:read(), v:assign(v * 2)
      local second, add = v:read(), v:assign_add(10)
      return { v:read(), second, first }, { add, double }
    end)
    expect.values({ 12, 2, 1 }, ty.stack(graphs.run(g, {}, reads, { targets = writes })))
    expect.values(12, v:read())
  end)

  it("R3, T9: never changes a value that was read from a variable that it writes in place", function()
    local v = ty.variable(ty.ones { 200, 200 })
    local g, step = graphs.built(function() return v:assign(v * 2) end)
    local run, before = ty.session(g):prepare({}, nil, { targets = step }), v:read()
    run()
    run()
    expect.values({ 1, 4 }, ty.stack { before:mean(), v:mean() })
  end)

  it("makes none of the writes that come after a kernel that fails", function()
    local small, large = ty.variable(0), ty.variable(ty.zeros { 200, 200 })
    local g, y, writes = graphs.of_x({}, function(x)
      return ty.ones { 2 }:take(x:astype "int64"), { small:assign_add(1), large:assign_add(1) }
    end)
    refuses(function() graphs.run(g, { x = 3 }, y, { targets = writes }) end, "take", "out of range")
    expect.values(0, small + large:max())
  end)

  it("refuses a variable whose dtype has changed", function()
    local v = ty.variable { 1, 2 }
    local g, y = graphs.built(function() return v * 2 end)
    local session <close> = ty.session(g)
    session:run({}, y)
    v:move "float64"
    refuses(function() session:run({}, y) end, "dtype has changed")
    refuses(function() graphs.run(g, {}, y) end, "dtype has changed")
  end)

  it("R4: gives results that outlast later runs and itself, and whose memory goes back with them", function()
    local g, y = graphs.of_x({ 10000 }, function(x) return x:cumsum():flip() + 1 end)
    local ones, zeros = ty.ones { 10000 }, ty.zeros { 10000 }
    local before, session = expect.settled_memory().live, ty.session(g)
    local first, second = session:run({ x = ones }, y), session:run({ x = zeros }, y)
    session:close()
    assert.same({ 10001, 1, 1 }, { first:item(1), second:item(1), ones:item(1) })
    first:free()
    second:free()
    assert.equal(before, expect.settled_memory().live)
  end)

  it("R5: allocates only the results of a prepared run", function()
    local w = ty.variable(ty.eye(64))
    local g, y = graphs.of_x({ 8, 64 }, function(x) return x:matmul(w):softmax():matmul(w):sum() end)
    local run, x = ty.session(g):prepare({ "x" }, y), ty.ones { 8, 64 }
    run(x)
    local before = ty.memory().allocations
    local result = run(x)
    assert.equal(before + 1, ty.memory().allocations)
    expect.values(8, result)
  end)

  it("R5: keeps a bounded number of plans", function()
    local g, y = graphs.of_x({ -1 }, function(x) return x:cumsum():sum() + ty.ones(x:shape_of()):cumsum():flip() end)
    local run = ty.session(g):prepare({ "x" }, y)
    local function buffers_after(first, last)
      for length = first, last do
        expect.values(length, run(ty.zeros { length })[1])
      end
      return expect.settled_memory().buffers
    end
    assert.equal(buffers_after(100, 140), buffers_after(141, 300))
  end)

  describe("with a long run", function()
    local session, count, runs, bump

    before_each(function()
      runs = ty.variable(0)
      local g
      g, bump, count = graphs.of_x({}, function(x) return runs:assign_add(1), graphs.count_to(x) end)
      session = ty.session(g)
    end)

    it("R6: stops at a deadline, with its variables as they were, and works afterwards", function()
      refuses(function() session:run({ x = math.huge }, count, { timeout = 0.01, targets = bump }) end, "deadline")
      expect.values(3, session:run({ x = 3 }, count, { timeout = 100, targets = bump }))
      expect.values(1, runs:read())
    end)

    it("R6: advances a slice at a time, between other runs", function()
      local long, short, slices = session:start({ x = 50 }, { count }), session:start({ x = 20 }, count), 1
      while not long:step(0) do
        slices = slices + 1
        short:step(0)
        expect.values(2, session:run({ x = 2 }, count))
      end
      assert.is_true(slices > 50)
      expect.values(50, long:result()[1])
      expect.values(20, short:result())
    end)

    it("R6: lets a run be abandoned or cancelled", function()
      local abandoned = session:start({ x = math.huge }, count, { targets = bump })
      local cancelled = session:start({ x = math.huge }, count, { targets = bump })
      assert.same({ false, false }, { abandoned:step(0), cancelled:step(0) })
      abandoned:close()
      session:cancel()
      refuses(function() abandoned:result() end, "closed")
      refuses(function() cancelled:result() end, "cancelled")
      refuses(function() cancelled:result() end, "cancelled")
      expect.values(3, session:run({ x = 3 }, count, { targets = bump }))
      expect.values(1, runs:read())
    end)

    it("R6: ends its runs when it closes, and refuses new ones", function()
      local run, prepared = session:start({ x = math.huge }, count), session:prepare({ "x" }, count)
      session:close()
      session:close()
      refuses(function() run:step() end, "cancelled")
      refuses(function() prepared(1) end, "closed")
      refuses(function() session:run({ x = 1 }, count) end, "closed")
    end)
  end)

  it("T8: may be left open, with runs, profiles and compiled functions, when Lua closes", function()
    expect.prints("3.0\n", [[
      local v, g = ty.variable { 1, 2 }, ty.graph()
      local y = g:build(function() return v:assign(v:flip()) and v:cumsum():sum() end)
      local session = ty.session(g)
      RUN, PROFILE = session:start({}, y), select(2, session:run({}, y, { profile = true }))
      COMPILED = ty.compile(function() return v:sum() end)
      LATE = setmetatable({}, { __gc = function() pcall(session.run, session, {}, y) pcall(COMPILED) end })
      RUN:step(0)
      print(COMPILED():item())
      os.exit(0, true)
    ]])
  end)
end)

describe("a run inside ty.grad", function()
  local w, session, scaled, plain, stopped, chosen, counted

  before_each(function()
    local g
    w = ty.variable(3)
    g, scaled, plain, stopped, chosen, counted = graphs.of_x({}, function(x)
      local branch = ty.cond(x:gt(0), function() return x * w end, function() return x end)
      return x * w, x + 1, x * ty.stop_gradient(w), branch, w:astype "int32" + 1
    end)
    session = ty.session(g)
  end)

  it("refuses a feed that is being differentiated, however the run is made", function()
    for _, run in ipairs {
      function(x) return session:run({ x = x }, plain) end,
      function(x) return session:run({ x = x * 2 }, plain) end,
      function(x) return session:start({ x = x }, plain):result() end,
      function(x) return ty.grad(function(y) return y * session:run({ x = x }, plain) end)(1) end,
      session:prepare({ "x" }, plain),
    } do
      refuses(function() ty.grad(run)(2) end, "'x' is fed a value that is being differentiated")
      refuses(function() ty.grad(run)(w) end, "'x' is fed a value that is being differentiated")
    end
  end)

  it("refuses fetches that come from such a variable, also through a branch", function()
    for _, fetch in ipairs { scaled, chosen } do
      refuses(function() ty.grad(function() return session:run({ x = 2 }, fetch) end)(w) end, "reads a variable")
      refuses(function() ty.grad(function() return session:start({ x = 2 }, fetch):result() end)(w) end, "a variable")
    end
  end)

  it("refuses a graph that has captured such a tensor", function()
    local function through_a_graph(t)
      local g, y = graphs.of_x({}, function(x) return x * t end)
      return graphs.run(g, { x = 2 }, y)
    end
    refuses(function() ty.grad(through_a_graph)(3) end, "reads a tensor")
  end)

  it("gives a constant where no gradient is lost", function()
    local function gradient_times(feeds, fetch)
      return ty.grad(function() return w * session:run(feeds, fetch) end)(w)
    end
    expect.values(6, gradient_times({ x = 5 }, plain))
    expect.values(15, gradient_times({ x = 5 }, stopped))
    expect.values(4, gradient_times({}, counted))
    expect.values(7, gradient_times({ [scaled] = 7 }, scaled))
    expect.values(6, ty.grad(function(x) return x * session:run({ x = ty.stop_gradient(x) }, scaled) end)(2))
  end)
end)

describe("an optimizer in a build", function()
  local w, optimizer

  -- Each step halves the distance to x.
  local function loss_of(x) return (w - x) ^ 2, w - x end

  before_each(function()
    w = ty.variable(0)
    optimizer = require("tycho.optim").SGD(w, { lr = 0.25 })
  end)

  it("takes a step for each run that needs the loss of minimize, and does no other write", function()
    local other = ty.variable(0)
    local g, loss, distance = graphs.of_x({}, function(x)
      other:assign_add(1)
      return optimizer:minimize(loss_of, x)
    end)
    local session <close> = ty.session(g)
    expect.values(16, session:run({ x = 4 }, loss))
    expect.values(4, session:run({ x = 4 }, loss))
    expect.values(-1, session:run({ x = 4 }, distance))
    assert.same({ 3, 2, 0 }, { w:item(), optimizer.steps:item(), other:item() })
  end)

  it("takes a step in each iteration of a loop", function()
    local g, _, loss = graphs.of_x({}, function(x)
      local function body(i) return i + 1, (optimizer:minimize(loss_of, x)) end
      return ty.while_loop(function(i) return i:lt(3) end, body, { 0, x })
    end)
    expect.values(1, graphs.run(g, { x = 4 }, loss))
    expect.values(3.5, w:read())
  end)

  it("takes the step of given gradients when the graph's writes are the targets", function()
    local g = graphs.of_x({}, function(x) optimizer:step(x) end)
    graphs.run(g, { x = 4 }, nil, { targets = g:writes() })
    assert.same({ -1, 1 }, { w:item(), optimizer.steps:item() })
  end)
end)

describe("a profile", function()
  local name = 'a "quoted"\nname\\'
  local profile

  setup(function()
    local g, y = graphs.of_x({}, graphs.count_to)
    y = g:node { op = "cumsum", name = name, inputs = { g:build(ty.unsqueeze, y, 1) } }
    profile = select(2, graphs.run(g, { x = 5 }, y, { profile = true }))
  end)

  it("counts each kernel's calls and time, the slowest first", function()
    local calls, total = {}, 0
    for i, timing in ipairs(profile) do
      calls[timing.kernel], total = timing.calls, total + timing.seconds
      assert.is_true(i == 1 or timing.seconds <= profile[i - 1].seconds)
      if timing.kernel == "cumsum" then assert.equal(name, timing.node) end
    end
    assert.same({ 6, 5, 1 }, { calls.lt, calls.add, calls.cumsum })
    assert.near(total, profile.seconds, 1e-12)
  end)

  it("prints a line for each kernel, whatever its name", function()
    local text = tostring(profile)
    assert.equal(#profile, select(2, text:gsub("\n", "")))
    assert.matches([[cumsum "a \"quoted\"\nname\\"]], text, 1, true)
  end)

  it("gives a Chrome trace with an event for each call", function()
    local events, calls, named = require("dkjson").decode(profile:trace()).traceEvents, 0, {}
    for _, timing in ipairs(profile) do
      calls = calls + timing.calls
    end
    for _, event in ipairs(events) do
      named[event.name] = event.args.node
      assert.same({ "X", "number", "number" }, { event.ph, type(event.ts), type(event.dur) })
    end
    assert.same({ calls, name }, { #events, named.cumsum })
  end)
end)
