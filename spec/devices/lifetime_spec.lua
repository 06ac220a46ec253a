local ty = require "tycho"
local devices = require "spec.support.devices"
local expect = require "spec.support.expect"

local refuses = expect.error

local function is_listed(name)
  for _, device in ipairs(ty.devices()) do
    if device.name == name then return true end
  end
  return false
end

describe("the life of a Lua device", function()
  it("C1, C2: is deleted once when its name is malformed or in use, or its definition is wrong", function()
    local deleted = 0
    local function delete() deleted = deleted + 1 end
    local first <close> = devices.new()
    refuses("is not a device name", ty.register_device, "Lua 1", { delete = delete })
    refuses("already exists", ty.register_device, first.name, { delete = delete })
    refuses("already exists", ty.register_device, "cpu", { delete = delete })
    refuses("'absent:0' was not found", ty.register_device, "wrong", { delete = delete, over = "absent" })
    refuses("execute", ty.register_device, "wrong", { delete = delete, execute = 1 })
    refuses("exeucte", ty.register_device, "wrong", { delete = delete, exeucte = print })
    assert.equal(6, deleted)
    assert.is_false(is_listed "wrong:0")
  end)

  it("C2: stays registered when the script forgets it", function()
    local name = devices.recording().name
    expect.settled_memory()
    expect.values({ 2 }, ty.ones({ 1 }):to(name) * 2)
  end)

  it("C2: keeps its name and works until it is closed and its last tensor is gone, and is deleted once", function()
    local deleted = 0
    local device = devices.new { delete = function() deleted = deleted + 1 end }
    local name, source = device.name, ty.ones { 2 }
    local x = source:to(device)
    device:close()
    device:close()
    local y = x + x
    x:free()
    assert.same({ 0, true, name }, { deleted, is_listed(name), y.device })
    refuses("already exists", ty.register_device, name)
    y:free()
    assert.same({ 1, false }, { deleted, is_listed(name) })
    refuses("was not found", source.to, source, name)
    refuses("has not been deleted", device.wrap, device, source)
    device:close()
    ty.register_device(name):close()
    assert.equal(1, deleted)
  end)

  it("C2, C9: outlasts a device that is over it", function()
    local order = {}
    local function delete(self) table.insert(order, self.name) end
    local lower = devices.new { delete = delete }
    local upper = devices.new { delete = delete, over = lower }
    lower:close()
    assert.same({}, order)
    upper:close()
    assert.same({ upper.name, lower.name }, order)
  end)

  it("C2: is deleted though a compiled function and a session have used it", function()
    local is_deleted = false
    local device = devices.new { delete = function() is_deleted = true end }
    local double = ty.compile(function(x) return x * 2 end)
    expect.values({ 2 }, double(ty.ones({ 1 }):to(device)))
    device:close()
    expect.settled_memory()
    assert.is_true(is_deleted)
    local again <close> = ty.register_device(device.name, { execute = function() error "the namesake" end })
    refuses("the namesake", double, ty.ones({ 1 }):to(again))
  end)

  it("C3: counts each payload as a buffer, and releases it once", function()
    local released = {}
    local device <close> = devices.new { release = function(_, payload) table.insert(released, payload) end }
    local payload = {}
    local x, y = device:wrap(payload, "float64", { 2, 3 }), device:wrap("text", "int8", {})
    local same = x:to(device)
    assert.same({ "float64", { 2, 3 }, device.name }, { x.dtype, x.shape, x.device })
    assert.same({ 2, 49 }, { ty.memory(device).buffers, ty.memory(device).live })
    assert.equal(payload, device:unwrap(same))
    x:free()
    y:free()
    assert.same({ "text" }, released)
    same:free()
    assert.equal(payload, released[2])
    assert.same({ 2, 0 }, { #released, ty.memory(device).buffers })
  end)

  it("C3: shows a payload to its own device alone, and refuses one that it cannot describe", function()
    local device <close> = devices.new()
    local other <close> = devices.new()
    local x = device:wrap("secret", "float32", { 1 })
    assert.equal(x, other:unwrap(x))
    refuses("needs copy_from", x.totable, x)
    refuses("cannot be forwarded", ty.exp, x)
    refuses("needs a dtype and a shape", device.wrap, device, "bare")
    refuses("wrap", device.wrap, device, "negative", "float32", { -1 })
    refuses("already on", device.wrap, device, x)
  end)

  it("C3: keeps the tensors inside a payload that only the engine holds", function()
    local device <close> = devices.new { copy_from = function(self, x) return self:unwrap(x).inner end }
    local variable = ty.variable(device:wrap({ inner = ty.tensor { 1, 2 } }, "float32", { 2 }))
    expect.settled_memory()
    expect.values({ 1, 2 }, variable:read())
  end)

  it("C3: serves ty.synchronize, also through a device over it that has no such callback", function()
    local waits = 0
    local lower <close> = devices.new { synchronize = function() waits = waits + 1 end }
    ty.synchronize(lower.name)
    ty.synchronize()
    local upper <close> = devices.new { over = lower }
    ty.synchronize(upper)
    assert.equal(3, waits)
  end)

  it("C3: only warns of an error in release or delete", function()
    expect.prints("tycho: release of loud:0: first\ntycho: delete of loud:0: second\nend\n", [[
      local device = ty.register_device("loud", {
        release = function() error("first", 0) end,
        delete = function() error("second", 0) end,
      })
      device:wrap(1, "float32", {}):free()
      device:close()
      io.stderr:write "end\n"
    ]])
  end)

  it("can be registered and closed thousands of times", function()
    local deleted, listed = 0, #ty.devices()
    local function churn()
      for _ = 1, 1500 do
        local device <close> = devices.new { delete = function() deleted = deleted + 1 end }
        local x <close> = ty.ones({ 2 }, { device = device })
        local _ <close> = x + 1
      end
      expect.settled_memory()
      return collectgarbage "count"
    end
    local kilobytes = churn()
    assert.is_true(churn() < kilobytes + 64)
    assert.equal(3000, deleted)
    assert.is_true(#ty.devices() <= listed)
  end)

  it("makes room for itself by collecting the garbage that holds closed devices", function()
    expect.prints("ok\n", [[
      collectgarbage("setpause", 1000)
      for i = 1, 2000 do
        local device <close> = ty.register_device("brief:" .. i)
        device:wrap(i, "float32", {})
      end
      for i = 1, 3 do
        local device <close> = ty.register_device "same"
        device:wrap(i, "float32", {})
      end
      print "ok"
    ]])
  end)

  for _, mode in ipairs { "incremental", "generational" } do
    it(("uses bounded memory for throwaway tensors with the %s collector"):format(mode), function()
      expect.prints("true\ttrue\n", ("collectgarbage '%s'\n"):format(mode) .. [[
        local boxed = ty.register_device("boxed", {
          execute = function(self, op)
            return self:wrap({ ty.ones(op.outputs[1].shape) }, op.outputs[1].dtype, op.outputs[1].shape)
          end,
        })
        local plain = ty.register_device("plain", { execute = function(self, op) return self:forward(op) end })
        for _, device in ipairs { boxed, plain } do
          local large, small = ty.ones({ 1 << 16 }):to(device), ty.ones({}):to(device)
          for _ = 1, 1000 do local _ = -large end
          for _ = 1, 20000 do local _ = -small end
        end
        print(ty.memory().peak < 32 << 20, ty.memory(boxed).buffers + ty.memory().buffers < 10000)
      ]])
    end)
  end
end)

describe("closing Lua with live custom tensors", function()
  local PRELUDE = [[
    local function noisy(name, over)
      return ty.register_device(name, {
        over = over,
        execute = function(self, op)
          if self.during then self.during() end
          return self:forward(op)
        end,
        release = function(self) if self.releasing then self.releasing() end end,
        delete = function(self) print("delete " .. self.name) end,
      })
    end
    LOWER = noisy "lower"
    UPPER = noisy("upper", LOWER)
    X = ty.ones({ 2 }):to(UPPER)
    V, BOXED = ty.variable(X), UPPER:wrap({ X }, "float32", {})
    STEP = ty.compile(function(x) V:assign_add(x * X) return V:sum() end)
    STEP(X)
  ]]
  local function ends_cleanly(source) expect.prints("delete upper:0\ndelete lower:0\n", PRELUDE .. source) end

  it("deletes each device once, the upper first", function() ends_cleanly "" end)

  it("lets finalizers and releases go on using them", function()
    ends_cleanly [[
      LATE = setmetatable({}, { __gc = function() pcall(STEP, X) pcall(ty.exp, X) end })
      function UPPER.releasing() pcall(ty.ones, { 1 }, { device = LOWER }) end
    ]]
  end)

  it("works from inside an op", function()
    ends_cleanly "function LOWER.during() os.exit(0, true) end; X:exp()"
  end)

  it("works from inside a run, in a coroutine", function()
    ends_cleanly "function LOWER.during() os.exit(0, true) end; coroutine.wrap(STEP)(X)"
  end)

  it("works from inside a release", function()
    ends_cleanly "function UPPER.releasing() UPPER.releasing = nil; os.exit(0, true) end; BOXED:free()"
  end)
end)
