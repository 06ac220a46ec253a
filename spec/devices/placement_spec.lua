local ty = require "tycho"
local check_agreement = require "spec.session.agreement"
local devices = require "spec.support.devices"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"

local refuses, on = expect.error, ty.with_device

local function far(values) return ty.tensor(values):to "far:0" end

describe("physical devices", function()
  lazy_setup(devices.load_far)

  it("D1, D2: are listed, and count the buffers that they hold", function()
    expect.settled_memory()
    local before = ty.memory "far:1"
    local x, empty = ty.ones({ 100 }):to "far:1", ty.ones({ 0 }, { dtype = "int8" }):to "far:1"
    assert.same({ "far:1", "far:1" }, { x.device, empty.device })
    local listed = {}
    for _, device in ipairs(ty.devices()) do
      listed[device.name] = { device.kind, device.memory.live }
    end
    assert.same({ "far", before.live + 400 }, listed["far:1"])
    x:free()
    assert.equal(before.live, ty.memory("far:1").live)
  end)

  it("D3: give a view's values to the host, and share the buffer in a copy to themselves", function()
    local x = far { { 1, 2 }, { 3, 4 } }
    local allocations = ty.memory("far:0").allocations
    x:to "far:0"
    assert.equal(allocations, ty.memory("far:0").allocations)
    expect.values({ { 2, 4 }, { 1, 3 } }, x:transpose():flip(1):to "far:1")
  end)

  it("D4: run an op where its variable is, else where it was asked to, else where its inputs are", function()
    local function devices_of(near, x, w)
      on("cpu", w.assign_add, w, near)
      return near + near, near + x, on("far:1", ty.add, x, x), w:read()
    end
    for _, fn in ipairs { devices_of, ty.compile(devices_of) } do
      local a, b, c, d = fn(ty.tensor { 1 }, far { 10 }, ty.variable(far { 5 }))
      assert.same({ "cpu:0", "far:0", "far:1", "far:0" }, { a.device, b.device, c.device, d.device })
      expect.values({ 2, 11, 20, 6 }, ty.concat { a, b, c, d })
    end
  end)

  it("D4: follow the placement policy, also in a plan that was made under another", function()
    local near, x = ty.tensor { 1 }, far { 10 }
    for _, add in ipairs { ty.add, ty.compile(ty.add) } do
      expect.values({ 11 }, add(near, x))
      expect.configured({ placement = "error" }, function()
        refuses("'a' is on cpu:0, but add runs on far:0", add, near, x)
        expect.values({ 11 }, add(near:to "far:0", x))
        expect.values({ 12 }, add(x, 2))
      end)
    end
    expect.prints(("tycho: 'b' is on cpu:0, but add runs on far:0\n"):rep(2), [[
      require("spec.support.devices").load_far()
      ty.configure { placement = "warn" }
      for _, add in ipairs { ty.add, ty.compile(ty.add) } do add(ty.ones({ 1 }):to "far:0", ty.ones { 1 }) end
    ]])
  end)

  it("D4: train under the policy 'error' when every tensor is on the device", function()
    local w, x = ty.variable(far { { 1, 2 }, { 3, 4 } }), far { { 1, 0 } }
    local function step() w:assign_add(ty.grad(function() return x:matmul(w):relu():mean() end)(w) * -2) end
    expect.configured({ placement = "error" }, function()
      step()
      ty.compile(step)()
    end)
    expect.values({ { 0, 0 }, { 3, 4 } }, w:read())
  end)

  it("D4: hold a composite's inputs to the policy, but not the tensors that it makes for itself", function()
    local x, near = far { { 1, 2 }, { 3, 4 } }, ty.eye(2)
    local slope = ty.grad(function(a, b) return ty.einsum("ij,jk->ik", a, b):tril():sum() end)
    expect.configured({ placement = "error" }, function()
      for _, fn in ipairs { slope, ty.compile(slope) } do
        expect.values({ { 1, 3 }, { 3, 7 } }, fn(x, x))
        refuses("is on cpu:0, but einsum runs on far:0", fn, x, near)
      end
    end)
  end)

  it("D4: refuse an op that they have no kernel for, unless placement is soft", function()
    local x = far { { 2, 0 }, { 0, 3 } }
    for _, det in ipairs { require("tycho.linalg").det, ty.compile(require("tycho.linalg").det) } do
      refuses("far:0 has no kernel", det, x)
      expect.configured({ soft_placement = true }, function()
        assert.equal("cpu:0", det(x).device)
        expect.values(6, det(x))
      end)
    end
  end)

  it("D6: give a kernel its host slots with the strides that it was prepared for", function()
    local function product(x) return x:matmul(x:flip()) end
    for _, fn in ipairs { product, ty.compile(product) } do
      expect.values(10, fn(ty.tensor({ 1, 2, 3 }):to "far:1"))
    end
  end)
end)

describe("placement in a session", function()
  lazy_setup(devices.load_far)
  lazy_teardown(devices.trim_far)

  -- Gives the result for x, and the plan's instructions as "label device".
  local function planned(fn, x, options)
    local graph, y = graphs.of_x(x.shape, fn)
    local session <close> = ty.session(graph, options)
    local text, steps = session:explain({ x = x }, y), {}
    for label, rest in text:gmatch "\n *%d+  (.-) of ([^\n]*)" do
      steps[#steps + 1] = label .. " " .. (rest:match " on (%S+)" or "cpu:0")
    end
    return session:run({ x = x }, y), steps, text
  end

  it("copies a value once for all its readers, and fuses within each device", function()
    local result, steps, text = planned(function(x)
      local near = x:neg():abs()
      local distant = on("far:0", function() return near * near + near end)
      return on("cpu", function() return distant * 2 - 1 end)
    end, ty.tensor { 1, 2 })
    expect.values({ 3, 11 }, result)
    assert.same({ "neg+abs cpu:0", "transfer far:0", "mul+add far:0", "transfer cpu:0", "mul+sub cpu:0" }, steps)
    assert.matches("^2 kernels on cpu:0, arena %d+ bytes\n1 kernel on far:0, arena %d+ bytes\n", text)
  end)

  it("leaves out a copy that only comes back, and takes one between two devices through the host", function()
    local result, steps = planned(function(x) return x:to("cpu"):to("far:0"):neg():to "far:1" end, far { 1 })
    expect.values({ -1 }, result)
    assert.same({ "neg far:0", "transfer cpu:0", "transfer far:1" }, steps)
  end)

  it("R4: keeps feeds and fetches on their device, and gives its memory back with the last of them", function()
    local x = far { 1, 2 }
    expect.settled_memory()
    local buffers = ty.memory("far:0").buffers
    local result, steps = planned(function(v) return v:cumsum():cumsum() end, x)
    assert.same({ "far:0", { "cumsum far:0", "cumsum far:0" } }, { result.device, steps })
    assert.equal(buffers + 1, ty.memory("far:0").buffers)
    expect.values({ 1, 4 }, result)
    result:free()
    assert.equal(buffers, ty.memory("far:0").buffers)
  end)

  it("gives a custom device its ops one at a time, in every run", function()
    local device <close> = devices.recording()
    local result, steps, text = planned(function(x) return (x:neg():to(device):abs() * 2):to "cpu" end, far { 1 })
    expect.values({ 2 }, result)
    assert.same({ "abs", "mul" }, device.seen)
    assert.same({ "eager abs " .. device.name, "eager mul " .. device.name }, { table.unpack(steps, 3, 4) })
    assert.matches("ops on " .. device.name, text, 1, true)
  end)

  it("G4: runs a colocated node with its feed or its variable, wherever that is now", function()
    local w, one = ty.variable(far { 1 }), ty.ones { 1 }
    local graph, x, read = graphs.of_x({ 1 }, function(v) return v, w:read() end)
    local function beside(node) return graph:node { op = "neg", inputs = { one }, colocate_with = { node } } end
    local session <close> = ty.session(graph)
    local fetches = { beside(x), beside(read) }
    local function devices_for(feed)
      local results = session:run({ x = feed }, fetches)
      return { results[1].device, results[2].device }
    end
    assert.same({ "cpu:0", "far:0" }, devices_for(one))
    w:move "far:1"
    assert.same({ "far:0", "far:1" }, devices_for(far { 1 }))
    local torn = graph:node { op = "neg", inputs = { one }, colocate_with = { read }, device = "far:0" }
    refuses("no device satisfies both", session.run, session, {}, torn)
  end)

  it("runs a node whose device is absent on the CPU only if placement is soft, and there once it exists", function()
    local graph = ty.graph()
    local y = graph:node { op = "neg", inputs = { ty.ones { 1 } }, device = "late:0" }
    refuses("'late:0' was not found", graphs.run, graph, {}, y)
    local session <close> = ty.session(graph, { soft_placement = true })
    assert.equal("cpu:0", session:run({}, y).device)
    local late = ty.register_device "late:0"
    assert.equal("late:0", session:run({}, y).device)
    late:close()
    expect.settled_memory()
    assert.equal("cpu:0", session:run({}, y).device)
  end)

  it("follows a variable that moves between runs, and fails a run that it moves under", function()
    local device <close> = devices.new()
    local w = ty.variable { 0 }
    local graph, y = graphs.built(function() return w:assign_add(graphs.count_to(2) + w:cumsum() * 0) end)
    local session <close> = ty.session(graph)
    for i, name in ipairs { "far:0", device.name, "far:1", "cpu:0" } do
      w:move(name)
      local result = session:run({}, y)
      assert.same({ name, name, { 2 * i } }, { w.device, result.device, result:totable() })
    end
    local run = session:start({}, y)
    w:move "far:0"
    refuses("has moved to far:0", run.result, run)
  end)

  it("lets a branch write a variable with a value whose length only the run can tell", function()
    for _, name in ipairs { "cpu", "far:0" } do
      local w = ty.variable(ty.zeros({ 2 }):to(name))
      ty.compile(function(x)
        ty.cond(x:sum():gt(0), function()
          w:assign_add(x:nonzero():flatten())
          return x
        end, function() return x end)
      end)(ty.tensor { 1, 0, 1 })
      expect.values({ 1, 3 }, w:read())
    end
  end)

  it("fails a sliced run whose variable is written between slices, and keeps that write", function()
    for _, name in ipairs { "cpu", "far:0" } do
      local w = ty.variable(ty.zeros({ 1 }):to(name))
      local graph, y = graphs.built(function() return w:assign(w:cumsum() + graphs.count_to(5)) end)
      local session <close> = ty.session(graph)
      local run = session:start({}, y)
      assert.is_false(run:step(0))
      w:assign(100)
      refuses("written between its slices", run.result, run)
      expect.values({ 105 }, session:run({}, y))
    end
  end)

  it("leaves a large variable unwritten when a later op refuses its index", function()
    local device <close> = devices.new()
    for _, name in ipairs { "cpu", "far:0", device.name } do
      local w = ty.variable(ty.zeros({ 1 << 16 }):to(name))
      local step = ty.compile(function(x, index)
        w:assign_add(1)
        return x:take(index)
      end)
      local x = ty.ones({ 3 }):to(name)
      refuses("out of range", step, x, ty.tensor({ 4 }, { dtype = "int64" }))
      step(x, ty.tensor({ 3 }, { dtype = "int64" }))
      assert.same({ 1, 1 }, { w:min():item(), w:max():item() })
    end
  end)

  for name, over in pairs { ["the CPU"] = "cpu", ["a physical device"] = "far:1" } do
    it("gives the CPU's results for random programs spread over it, two physical devices and one over " .. name,
      function()
        local device <close> = devices.forwarding(nil, over)
        for seed = 1, 100 do
          check_agreement(seed + (over == "cpu" and 0 or 100), { "cpu", "far:0", "far:1", device.name })
        end
      end)
  end
end)
