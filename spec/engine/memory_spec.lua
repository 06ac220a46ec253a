-- Each of these runs in an interpreter of its own, whose heap and collector no other spec has touched.
local expect = require "spec.support.expect"

describe("Throwaway tensors", function()
  for _, mode in ipairs { "incremental", "generational" } do
    it(("T6: stay in bounded memory under the %s collector, small or large, young or aged"):format(mode), function()
      expect.prints("true\ttrue\n", ([[
        collectgarbage "%s"
        local small, most_heap = ty.ones { 16 }, 0
        for i = 1, 200000 do
          local _ = small + small
          if i %% 1000 == 0 then most_heap = math.max(most_heap, collectgarbage "count") end
        end
        local recent = {}
        for i = 1, 200 do
          recent[i %% 4] = ty.ones { 1 << 18 }
          for _ = 1, 500 do local _ = {} end
        end
        print(most_heap < 2048, ty.memory().peak < 16 << 20)
      ]]):format(mode))
    end)

    it(("T6: stay bounded beside a large Lua heap, whose collector stays %s"):format(mode), function()
      expect.prints(("true\ttrue\t%s\n"):format(mode), ([[
        collectgarbage "%s"
        local world, recent, small, most_buffers = {}, {}, ty.ones { 16 }, 0
        for i = 1, 60000 do world[i] = { i } end
        for _ = 1, 500000 do local _ = small + small end
        most_buffers = ty.memory().buffers
        for i = 1, 1500 do recent[i %% 8] = ty.ones { 1 << 18 } end
        print(most_buffers < 250000, ty.memory().peak < 256 << 20, collectgarbage "incremental")
      ]]):format(mode))
    end)
  end

  it("T6: take a large heap through few cycles, though Lua's own steps are the ones to end them", function()
    expect.prints("true\n", [[
      local world, small, cycles = {}, ty.ones { 16 }, 0
      for _ = 1, 10000 do local _ = small + small end -- under lua5.4's generational collector
      for i = 1, 600000 do world[i] = { i } end
      for _ = 1, 10000 do local _ = small + small end
      collectgarbage "incremental"
      local function count()
        cycles = cycles + 1
        setmetatable({}, { __gc = count })
      end
      count()
      for _ = 1, 500000 do local _ = small + small end
      print(cycles < 10 or cycles)
    ]])
  end)

  it("T6: stay bounded when they are subscripts, variables, gradients or errors", function()
    expect.prints("true\n", [[
      local x, gradient = ty.ones { 8, 1 << 14 }, ty.grad(function(x) return x:exp():sum() end)
      for _, make in ipairs {
        function() return x[1] end,
        function() return ty.variable(x + 1) end,
        function() return gradient(x) end,
        function() return pcall(ty.sum, x + 1, 9) end,
      } do
        for _ = 1, 300 do make() end
      end
      print(ty.memory().peak < 12 << 20)
    ]])
  end)

  it("are left alone while the host has stopped the collector", function()
    expect.prints("false\ttrue\ntrue\n", [[
      collectgarbage "stop"
      for _ = 1, 5000 do ty.ones { 1024 } end
      print(collectgarbage "isrunning", ty.memory().live >= 5000 * 4096)
      collectgarbage "restart"
      ty.ones { 1 }
      print(ty.memory().live < 4096)
    ]])
  end)
end)

describe("memory_limit", function()
  it("does not count garbage: an op, a constructor or a gradient collects and tries again", function()
    expect.prints("262144.0\n", [[
      local ballast = {} -- a large heap, so that no collection comes due by itself
      for i = 1, 20000 do ballast[i] = {} end
      ty.configure { memory_limit = 8 << 20 }
      local bytes, total = ("\0"):rep(1 << 20)
      local gradient = ty.grad(function(x) return x:exp():sum() end)
      for _ = 1, 30 do
        ty.ones { 1 << 18 }
        total = gradient(ty.frombytes(bytes, "float32")):sum()
      end
      print(total:item())
    ]])
  end)

  it("N6: leaves the random numbers as they would be without it", function()
    expect.prints("true\n", [[
      local function total()
        local sum = 0
        ty.seed(1)
        for _ = 1, 20 do sum = sum + ty.rand({ 1 << 16 }):item(1) end
        return sum
      end
      local unlimited = total()
      ty.configure { memory_limit = 700 << 10 }
      print(total() == unlimited)
    ]])
  end)

  it("refuses what cannot fit, keeps a tensor whose write it refused, and can be lifted", function()
    expect.prints("true\ttrue\t1.0\n0.0\n", [[
      local function is_refused(fn) return select(2, pcall(fn)):find "out of memory" ~= nil end
      ty.configure { memory_limit = 6 << 20 }
      local x = ty.ones { 1 << 20 }
      local view = x:flip()
      print(is_refused(function() return x + 1 end), is_refused(function() x[1] = 0 end), x:item(1))
      ty.configure { memory_limit = 0 }
      x[1] = 0
      print(x:item(1) * view:item(-1))
    ]])
  end)

  it("lets a training step fail at any cap without a leak, a stray tape or a wrong answer", function()
    expect.prints("true\n", [[
      local x = ty.linspace(-1, 1, 4096)
      local double = ty.custom_gradient(function(x) return x * 2 end, function(g) return g * 2 end)
      local gradient = ty.grad(function(x) return double(x:tanh()):softmax():var() end)
      local expected, refusals = gradient(x), 0
      collectgarbage()
      local buffers = ty.memory().buffers
      for limit = 1 << 12, 1 << 20, 1 << 12 do
        ty.configure { memory_limit = limit }
        local succeeded, result = pcall(gradient, x)
        ty.configure { memory_limit = 0 }
        assert(succeeded and result:equal(expected) or result:find "out of memory", result)
        refusals = refusals + (succeeded and 0 or 1)
        result = nil
        collectgarbage()
        assert(ty.memory().buffers == buffers)
      end
      print(refusals > 10 and refusals < 250)
    ]])
  end)
end)

describe("The end of a Lua state", function()
  it("T8: releases live tensors, views and variables, in a suspended coroutine too", function()
    expect.prints("", [[
      kept = { ty.ones { 3 }, ty.variable { 1 }, ty.ones({ 9, 9 }):transpose(), ty.random_state() }
      suspended = coroutine.wrap(function() local x <close> = ty.ones { 2 } coroutine.yield() end)
      suspended()
    ]])
  end)

  it("T8: lets a finalizer use tensors, during a collection and at the close", function()
    expect.prints("6.0\n6.0\n", [[
      local x = ty.tensor { 1, 2 }
      local function report() print(ty.grad(function(x) return (x * x):sum() end)(x):sum():item()) end
      setmetatable({}, { __gc = report })
      collectgarbage()
      last = setmetatable({}, { __gc = report })
    ]])
  end)

  it("T8: gives errors to a finalizer that outlives the module", function()
    local output, succeeded = expect.run_script [[
      local ty, x
      last = setmetatable({}, { __gc = function()
        for _, name in ipairs { "exp", "tensor", "item", "variable", "seed", "configure" } do
          io.write(select(2, pcall(ty[name], x)):find "closed" and "closed " or name .. " ")
        end
        for _, fn in pairs(ty) do pcall(fn) end
        print((pcall(tostring, x)) ~= nil, (pcall(ty.grad(ty.sum), 1)))
      end })
      ty = require "tycho"
      x = ty.ones { 1 }
    ]]
    assert.same({ ("closed "):rep(6) .. "true\tfalse\n", true }, { output, succeeded })
  end)

  it("T8: survives finalizers that free an op's arguments at any moment", function()
    expect.prints("done\n", [[
      collectgarbage("incremental", 1, 400, 0)
      local x
      for _ = 1, 300 do
        for _, use in ipairs { ty.totable, ty.sort, ty.variable, ty.grad(ty.sum), function(x) x[1] = x[2] end } do
          x = ty.ones { 20, 2 }
          setmetatable({}, { __gc = function() x:free() end })
          local succeeded, message = pcall(use, x)
          assert(succeeded or message:find "freed", message)
        end
      end
      print "done"
    ]])
  end)
end)
