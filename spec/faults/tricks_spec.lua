-- Particular ways in which a script might pull memory from under the binding. Each is a process of its own.
local expect = require "spec.support.expect"

local PRELUDE = [[
  local core = require "tycho_core"
  local function refuses(words, ...)
    local succeeded, message = pcall(...)
    assert(not succeeded and message:find(words, 1, true), message)
  end
  -- Calls `use` once for each of its first allocations, with `act` run there by a finalizer.
  local function at_each_allocation(prepare, act, use)
    for nth = 1, 8 do
      local subject = prepare()
      local function ambush(left)
        setmetatable({}, { __gc = function() if left > 1 then ambush(left - 1) else act(subject) end end })
      end
      collectgarbage("generational", 256) -- which is kept as 0
      collectgarbage "step"
      ambush(nth)
      pcall(use, subject)
      collectgarbage("generational", 20)
    end
  end
]]

local function survives(script) expect.prints("done\n", PRELUDE .. script .. " print 'done'") end

describe("The binding survives", function()
  it("a collection with no C stack left for finalizers", function()
    survives [[
      local function deep(n) if n > 0 then return pcall(deep, n - 1) end collectgarbage() end
      for depth = 185, 200 do
        for _ = 1, 10 do ty.ones { 3 } ty.graph() require "tycho_text".regex "a" end
        deep(depth)
        collectgarbage()
      end
      assert(ty.ones { 3 }:sum():item() == 3)
    ]]
  end)

  it("a graph that is used between being given up and being finalized", function()
    survives [[
      collectgarbage "stop"
      collectgarbage("incremental", 100, 1, 1)
      local graph
      do
        local doomed = ty.graph()
        for _ = 1, 1000 do setmetatable({}, { __gc = function() end }) end
        setmetatable({}, { __gc = function() graph = doomed end })
      end
      repeat collectgarbage "step" until graph
      graph:build(function() collectgarbage() ty.ones { 2 }:exp() end)
      assert(#graph:nodes() > 0)
    ]]
  end)

  it("a finalizer that frees a tensor as it is asked about", function()
    survives [[
      at_each_allocation(function() return ty.graph():build(ty.placeholder, "x") end, ty.free,
        function(x) return x.name, x.outputs end)
      local device = ty.register_device "plain"
      at_each_allocation(function() return ty.ones { 2 }:to(device) end, ty.free,
        function(x) return device:unwrap(x):sum() end)
    ]]
  end)

  it("a list that grows during a call, or whose length is far more than it holds", function()
    survives [[
      ty.graph():build(function()
        local x = ty.placeholder("x", "float32", {})
        at_each_allocation(function() return { x } end, function(list) list[2], list[3] = x, x end,
          function(list) core.gradients({ x }, {}, list) end)
        local keys = {}
        for power = 31, 0, -1 do keys[#keys + 1] = ("[%d] = ..."):format(1 << power) end
        local sparse = load("return {" .. table.concat(keys, ",") .. "}")(x)
        refuses("holes", core.gradients, { x }, {}, sparse)
        refuses("holes", ty.stack, sparse)
      end)
    ]]
  end)

  it("wrong arguments to the native half, and changes to its tables", function()
    survives [[
      refuses("expected a run", core.close_run, ty.graph().box)
      refuses("value expected", core.with_device, "cpu")
      refuses("not a position", core.list_nodes, ty.graph().box, 1 << 31)
      refuses("a table of its own", core.add_device, { "tycho.box" }, "thief", "cpu", "")
      refuses("a table of its own", core.add_device, { ty.register_device "first" }, "second", "cpu", "")
      refuses("anything to recall", ty.compile(core.internal_ops.recall), 1)
      refuses("anything to recall", ty.compile(core.internal_ops.recall), ty.ones { 2 })
      core.methods.shape = 1000
      assert(ty.ones { 2 }.shape == nil)

      local text, image = require "tycho_text", require "tycho_image"
      assert(getmetatable(text.regex "a") == false)
      refuses("UTF-8", text.split, text.regex ".", { "a\xf0" }, "Isolated")
      refuses("UTF-8", text.replace, text.regex ".", "a\xf0", "b")
      local keys = {}
      for power = 61, 0, -1 do keys[#keys + 1] = ("[%d] = 1"):format(1 << power) end
      refuses("too long", text.bpe, {}, load("return {" .. table.concat(keys, ",") .. "}")(), {}, "", "")
      refuses("out of range", image.encode_png, ("x"):rep(9), 1, 1, 9)
      refuses("out of range", image.encode_png, "x", -1, -1, 1)
    ]]
  end)
end)
