-- C8: whatever a callback does, the op that called it gives the right values or an error, and nothing leaks.
local ty = require "tycho"
local devices = require "spec.support.devices"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"
local libraries = require "spec.support.libraries"

local refuses = expect.error

describe("C8: a device's callback", function()
  local device, during, buffers

  local function on_device(values) return ty.tensor(values):to(device) end

  -- Does this in the next op, before forwarding it, and then collects garbage.
  local function once(action)
    function during(op)
      during = nil
      action(op)
      expect.settled_memory()
    end
  end

  before_each(function()
    buffers, during = expect.settled_memory().buffers, nil
    device = devices.forwarding(function(op) return during and during(op) end)
  end)

  after_each(function()
    assert.is_nil(during)
    device:close()
    expect.settled_memory()
    assert.equal(buffers, expect.settled_memory().buffers)
    refuses("was not found", ty.memory, device.name)
  end)

  -- Each takes a tensor { 1, 2 } of the device, and gives { 2, 4 }.
  local USES = {
    ["arithmetic"] = function(x) return x + x end,
    ["a composite"] = function(x) return x:unsqueeze(2):linear(ty.full({ 1, 1 }, 2)):flatten() end,
    ["a variadic list"] = function(x) return ty.stack({ x, x }):sum(1) end,
    ["a donation"] = function(x) return x:donate() * 2 end,
    ["a subscript"] = function(x) return x[{ ty.tensor({ 1, 2 }, { dtype = "int64" }) }] * 2 end,
    ["a gradient"] = function(x) return ty.grad(function(v) return (v * v):sum() end)(x) end,
    ["a variable's write"] = function(x) return ty.variable(x):assign_add(x):read() end,
    ["a compiled function"] = function(x) return ty.compile(function(v) return v:abs() + v end)(x) end,
    ["a compiled donation"] = function(x) return ty.compile(function(v) return v[1] * 2 end) { x:donate() } end,
    ["a sliced run"] = function(x)
      local graph, y = graphs.of_x({ 2 }, function(v) return v:abs() + v end)
      local session <close> = ty.session(graph)
      return session:start({ x = x }, y):result()
    end,
  }

  for name, use in pairs(USES) do
    describe("in " .. name, function()
      it("may raise any value, or try to yield", function()
        local raised = {}
        once(function() error(raised) end)
        assert.equal(raised, select(2, pcall(use, on_device { 1, 2 })))
        once(coroutine.yield)
        refuses("yield", coroutine.wrap(use), on_device { 1, 2 })
        expect.values({ 2, 4 }, use(on_device { 1, 2 }))
      end)

      it("may free the caller's handle", function()
        local x = on_device { 1, 2 }
        once(function() x:free() end)
        expect.values({ 2, 4 }, use(x))
        refuses("the tensor was", x.totable, x)
      end)

      it("may write to the caller's handle, unless it is donated", function()
        local x = on_device { 1, 2 }
        local function write() x[1] = 9 end
        once(function() return name:find "donation" and refuses("donated", write) or write() end)
        expect.values({ 2, 4 }, use(x))
        if not name:find "donation" then expect.values({ 9, 2 }, x) end
      end)

      it("may free and write to op.inputs", function()
        once(function(op)
          for i, input in ipairs(op.inputs) do
            op.inputs[i] = input:to(input.device)
            if input.ndim > 0 then input[1] = 0 end
            input:free()
          end
        end)
        expect.values({ 2, 4 }, use(on_device { 1, 2 }))
      end)

      it("may close its own device", function()
        once(function() device:close() end)
        expect.values({ 2, 4 }, use(on_device { 1, 2 }))
      end)

      it("may do the same thing again, in a coroutine", function()
        once(function() expect.values({ 2, 4 }, coroutine.wrap(use)(on_device { 1, 2 })) end)
        expect.values({ 2, 4 }, use(on_device { 1, 2 }))
      end)
    end)
  end

  it("gets an error if it forwards an input that it has freed", function()
    once(function(op) op.inputs[1]:free() end)
    refuses("was freed", ty.exp, on_device { 1 })
  end)

  it("may empty the list that holds its inputs", function()
    for _, join in ipairs { ty.concat, ty.compile(ty.concat) } do
      local list = { on_device { 1 }, ty.tensor { 2 }, on_device({ 3 }):donate() }
      once(function() list[1], list[2], list[3] = nil, nil, nil end)
      expect.values({ 1, 2, 3 }, join(list))
    end
  end)

  it("may free or write to the tensor that a subscript is writing", function()
    local x = on_device { 1, 2 }
    for _, meddle in ipairs { x.free, function() x[2] = 7 end } do
      once(function() meddle(x) end)
      x[1] = 5
      expect.values({ 5, 2 }, x)
    end
  end)

  it("may read or free the variable that is being written, but not write or move it", function()
    local function add(w) w:assign_add(1) end
    local function set(w) w[{ {} }] = ty.tensor { 2, 3 } end
    for _, write in ipairs { add, set, ty.compile(add) } do
      local w = ty.variable(on_device { 1, 2 })
      once(function()
        expect.values({ 1, 2 }, w:read())
        refuses("being written", w.assign, w, 0)
        refuses("being written", w.move, w, "cpu")
      end)
      write(w)
      expect.values({ 2, 3 }, w:read())
      once(function() w:free() end)
      write(w)
    end
  end)

  it("may write or move a variable that is only being read", function()
    local function double(w) return w:abs() + w end
    for _, meddle in ipairs { function(w) w:assign(0) end, function(w) w:move "cpu" end } do
      local w, compiled = ty.variable(on_device { 1, 2 }), ty.compile(double)
      once(function() meddle(w) end)
      expect.values({ 2, 4 }, compiled(w))
      expect.values(double(w):totable(), compiled(w))
    end
  end)

  it("may call the running compiled function, with enough new shapes to make it forget its traces", function()
    local compiled = ty.compile(function(x) return x:abs():sum() end)
    once(function() expect.values(3, compiled(on_device { 3, 0 })) end)
    expect.values(3, compiled(on_device { 1, -2 }))
    once(function()
      for length = 1, 40 do
        expect.values(length, compiled(ty.ones { length }))
      end
    end)
    expect.values(3, compiled(on_device { 1, -2 }))
  end)

  describe("in a session", function()
    local session, y, feeds

    before_each(function()
      local graph
      graph, y = graphs.of_x({ 2 }, function(x) return x:neg():abs() + x end)
      session, feeds = ty.session(graph), { x = on_device { 1, 2 } }
    end)

    after_each(function() session, y, feeds = nil, nil, nil end)

    it("may close it", function()
      once(function() session:close() end)
      refuses("cancelled", session.run, session, feeds, y)
      refuses("closed", session.run, session, feeds, y)
    end)

    it("may run it, after making it drop its plans", function()
      once(function()
        devices.new():close()
        expect.values({ 2, 4 }, session:run(feeds, y))
      end)
      expect.values({ 2, 4 }, session:run(feeds, y))
    end)

    it("may close the sliced run, but not step it", function()
      local run = session:start(feeds, y)
      once(function()
        refuses("its own callback", run.step, run)
        run:close()
      end)
      refuses("cancelled", run.step, run, math.huge)
      expect.values({ 2, 4 }, session:run(feeds, y))
    end)
  end)

  it("runs on the calling coroutine, though the one that registered it has died", function()
    local caller
    local orphan <close> = coroutine.wrap(devices.forwarding)(function() caller = coroutine.running() end)
    expect.settled_memory()
    local thread = coroutine.create(ty.neg)
    expect.values({ -1 }, select(2, coroutine.resume(thread, ty.ones({ 1 }):to(orphan))))
    assert.equal(thread, caller)
  end)

  it("never runs on another thread", function()
    ty.load_library(libraries.path "fixture_other_thread")
    expect.values({ -1 }, ty.neg_on_another_thread(ty.tensor { 1 }))
    refuses("only when its own state calls it", ty.neg_on_another_thread, on_device { 1 })
    expect.values({ -1 }, -on_device { 1 })
  end)

  it("is hidden from the tape and the trace around it, and may have its own", function()
    local counter = ty.variable(0)
    local function count()
      counter:assign_add(ty.grad(function(v) return v * 1 end)(ty.tensor(5)))
    end
    for _, use in ipairs { USES["a gradient"], ty.compile(USES["a gradient"]) } do
      once(count)
      expect.values({ 2, 4 }, use(on_device { 1, 2 }))
      expect.values({ 2, 4 }, use(on_device { 1, 2 }))
    end
    expect.values(2, counter:read())
  end)
end)
