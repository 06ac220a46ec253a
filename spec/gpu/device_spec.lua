local ty = require "tycho"
local dtypes = require "spec.ops.reference.dtypes"
local expect = require "spec.support.expect"
local gpu = require "spec.support.gpu"

local MIB = 1 << 20

local function on_gpu(values, dtype) return ty.tensor(values, { dtype = dtype }):to "gpu" end

local function settled()
  expect.settled_memory()
  return ty.memory "gpu"
end

local function gpus()
  local found = {}
  for _, device in ipairs(ty.devices()) do
    if device.kind == "gpu" then found[#found + 1] = device end
  end
  return found
end

local function card_bytes() return tonumber(gpus()[1].description:match "(%d+) MiB") * MIB end

-- Bytes with no period that divides a power of two, so that a misplaced piece shows.
local function pattern(size, start)
  local period = {}
  for i = 1, 251 do
    period[i] = (start + i) % 256
  end
  return string.char(table.unpack(period)):rep(size // 251 + 1):sub(1, size)
end

gpu.describe("a GPU", function()
  describe("as a device", function()
    it("D1: is listed after the CPU, with its architecture and memory", function()
      assert.equal("cpu:0", ty.devices()[1].name)
      assert.equal("gpu:0", gpus()[1].name)
      assert.matches("^.+, sm_%d+, %d+ MiB$", gpus()[1].description)
      expect.error("this runtime has cpu:0, gpu:0", ty.ones, { 1 }, { device = "gpu:" .. #gpus() })
    end)

    it("D2: counts a buffer until it is released, whatever its dtype or size", function()
      local before = settled()
      local large, flag, empty = ty.ones { 1000 }:clone():to "gpu", on_gpu(true), ty.zeros { 0, 3 }:to "gpu"
      assert.same({ "gpu:0", "gpu:0", "gpu:0" }, { large.device, flag.device, empty.device })
      assert.equal(before.live + 4001, settled().live)
      large:free()
      assert.equal(before.live + 1, ty.memory("gpu").live)
    end)

    it("D3: gives back every dtype in every layout, and shares a copy to itself", function()
      for dtype in dtypes.ALL:gmatch "%S+" do
        local x = ty.range(0, 23):reshape { 2, 3, 4 }:astype(dtype)
        for _, view in ipairs { ty.clone, ty.transpose, ty.flip, function(t) return t:slice(2, 2, 3) end } do
          assert.equal(view(x):tobytes(), view(x):to("gpu"):tobytes())
          assert.equal(view(x):tobytes(), view(x:to "gpu"):to("cpu"):tobytes())
        end
      end
      local x = on_gpu { 1, 2 }
      local before = ty.memory("gpu").allocations
      expect.values({ 1, 2 }, x:to "gpu")
      assert.equal(before, ty.memory("gpu").allocations)
    end)

    it("D4: runs an op where its variable is, else where it is asked to, else where its inputs are", function()
      local x, here = on_gpu { 1, 2 }, ty.tensor { 10, 20 }
      assert.equal("gpu:0", (here + x).device)
      assert.equal("cpu:0", ty.with_device("cpu", ty.add, here, x).device)
      assert.equal("gpu:0", ty.with_device("gpu", ty.add, here, here).device)
      local variable = ty.variable(x)
      ty.with_device("cpu", variable.assign_add, variable, here)
      assert.equal("gpu:0", variable:read().device)
      expect.values({ 11, 22 }, variable:read())
      expect.configured({ placement = "error" }, function()
        expect.error("gpu:0", ty.add, here, x)
        expect.values({ 3, 6 }, x * 3)
      end)
    end)

    it("brings a gradient back to its tensor's device", function()
      local gradient = ty.grad(function(x) return (x:to "gpu" ^ 2):sum() end)(ty.tensor { 1, 2 })
      assert.equal("cpu:0", gradient.device)
      expect.values({ 2, 4 }, gradient)
    end)

    it("exchanges values with a second GPU, each counting its own", function()
      if #gpus() < 2 then return pending "there is only one GPU" end
      local before = settled().live
      local there = (on_gpu { 1, 2 } * 2):to "gpu:1"
      local pinned = ty.tensor { 5, 6 }:pin():to "gpu:1"
      assert.same({ before, 16 }, { settled().live, ty.memory("gpu:1").live })
      assert.equal("gpu:1", (there + pinned).device)
      local across = ty.compile(function(x) return (x * x):to "gpu:0" + 1 end)(there + pinned)
      assert.equal("gpu:0", across.device)
      expect.values({ 50, 101 }, across)
    end)

    it("indexes past 2^31 elements", function()
      local function check()
        local ends = on_gpu({ 1, 2, 3, 4 }, "uint8")
        local large <close> = ends:unsqueeze(1):broadcast_to { (1 << 29) + 2, 4 } + 5
        local flipped <close> = large:flatten():flip() * 2
        expect.values({ 6, 7, 8, 9 }, large[-1])
        expect.values({ 18, 16, 14, 12 }, flipped:slice(1, 4))
        expect.values({ 18, 16, 14, 12 }, flipped:slice((1 << 31) + 5, 4))
      end
      if not gpu.double then return check() end
      gpu.with_setting("memory", 8 << 30, function() gpu.with_setting("blocks", 2, check) end)
      ty.trim "gpu"
    end)
  end)

  describe("forwarding", function()
    local function forwards(fn)
      local before = ty.memory("gpu").forwarded
      return fn(), ty.memory("gpu").forwarded - before
    end

    it("F1: takes a donated buffer of its own that is held once", function()
      local result, count = forwards(function() return on_gpu { 1, 2 }:donate() * 2 end)
      assert.same({ { 2, 4 }, 1 }, { result:totable(), count })
      result, count = forwards(function() return ty.tensor { 1, 2 }:donate():astype("float64", { device = "gpu" }) end)
      assert.same({ { 1, 2 }, 0 }, { result:totable(), count })
    end)

    it("F2: leaves alone a buffer with another reader, a feed and a fetched value", function()
      local x = on_gpu { 1, 2 }
      local view = x:flip()
      expect.values({ -1, -2 }, -x:donate())
      local triple = ty.compile(function(value) return value * 3 end)
      local first = triple(view)
      triple(first)
      assert.same({ { 2, 1 }, { 6, 3 } }, { view:totable(), first:totable() })
    end)

    it("F3: assigns in place, after every earlier read", function()
      local variable = ty.variable(on_gpu { 1, 2 } * 1)
      local queued, held = variable * 10, variable:read()
      variable:assign_add(1)
      expect.settled_memory()
      local _, count = forwards(function() variable:assign_add(1) return variable end)
      assert.equal(1, count)
      assert.same({ { 10, 20 }, { 1, 2 }, { 3, 4 } }, { queued:totable(), held:totable(), variable:totable() })
    end)

    it("F4: gives the same bits as without, also for a tensor that is passed twice", function()
      local function compute()
        local x = ty.randn({ 7, 7 }, { key = { 1, 2 } }):to "gpu"
        x = x:donate() * x
        return (x:transpose() + x:donate()):donate():tanh():donate():softmax(2):tobytes()
      end
      assert.equal(expect.configured({ forwarding = false }, compute), compute())
    end)
  end)

  describe("queueing", function()
    gpu.it_on_double("waits only to read", function()
      local function compute() return (on_gpu { 1, 2 } * 2 + on_gpu { 3, 4 }):exp():log():sum() end
      compute():item()
      local total
      local queueing = gpu.counted(function() total = compute() end)
      assert.same({ 0, 0, 2 }, { queueing.waits, queueing.downloads, queueing.uploads })
      local reading = gpu.counted(function() assert.near(13, total:item(), 1e-5) end)
      assert.same({ 1, 1 }, { reading.waits, reading.downloads })
    end)

    it("uploads what its source held, though that is overwritten or freed at once", function()
      for _, size in ipairs { 5, MIB - 1, 3 * MIB + 7, 19 * MIB + 1 } do
        local first, second = ty.frombytes(pattern(size, 1), "uint8"), ty.frombytes(pattern(size, 2), "uint8")
        local copies = { first:to "gpu", second:to "gpu" }
        local _ = first:donate() * 0
        second:free()
        _ = ty.frombytes(pattern(size, 3), "uint8")
        assert.is_true(copies[1]:tobytes() == pattern(size, 1) and copies[2]:tobytes() == pattern(size, 2), size)
      end
    end)

    it("uploads many small tensors in order", function()
      local copies = {}
      for i = 1, 2500 do
        copies[i] = (ty.zeros { 1000 } + i):to "gpu"
      end
      for i = 1, #copies, 49 do
        assert.same({ i, i }, { copies[i]:item(1), copies[i]:item(-1) })
      end
    end)

    it("uploads pinned memory, which no op or write then changes", function()
      local pinned = ty.tensor { 1, 2, 3 }:pin()
      assert.equal("cpu:0", pinned.device)
      local whole, part = pinned:to "gpu", pinned:slice(2, 2):to "gpu"
      local variable = ty.variable(pinned)
      pinned[1] = 9
      variable:assign_add(1)
      expect.values({ 9, 2, 3 }, pinned)
      local last = on_gpu { 4, 5 }:pin()
      local again = last:to "gpu"
      expect.values({ -4, -5 }, -last:donate())
      expect.settled_memory()
      assert.same({ { 1, 2, 3 }, { 2, 3 }, { 4, 5 } }, { whole:totable(), part:totable(), again:totable() })
      assert.same({ 0 }, ty.zeros { 0 }:pin():to("gpu").shape)
    end)

    gpu.it_on_double("uploads pinned memory of any size in one copy, without a wait", function()
      local pinned = ty.frombytes(pattern(19 * MIB, 4), "uint8"):pin()
      expect.settled_memory()
      local counts = gpu.counted(function() pinned:to "gpu" end)
      assert.same({ 1, 0 }, { counts.uploads, counts.waits })
      local other = pinned:pin { device = "gpu:1" }
      assert.same({ "cpu:0", 1 }, { other.device, gpu.counted(function() other:to "gpu:1" end).uploads })
    end)

    it("reports a bad value once, at the next read or wait, and goes on", function()
      local x = on_gpu({ 6, 8 }, "int32")
      local _ = x // on_gpu({ 1, 0 }, "int32")
      expect.error("on the GPU failed: integer division by zero", x.totable, x)
      expect.values({ 3, 4 }, x // 2)
      _ = x:take(on_gpu({ 1, 7 }, "int64"))
      expect.error("an earlier take on the GPU failed: position 7 is out of range", ty.synchronize)
      expect.values({ 8 }, x:take(on_gpu({ 2 }, "int64")))
    end)
  end)

  describe("memory", function()
    -- An upload of one byte and a view make a kernel's output of any size, which the double leaves mostly unwritten.
    local function filled(size) return on_gpu({ 1 }, "uint8"):broadcast_to { size } + 1 end

    local function briefly(fn)
      if not gpu.double then return fn() end
      gpu.with_setting("blocks", 1, function()
        fn()
        ty.synchronize()
      end)
    end

    after_each(function()
      settled()
      ty.trim "gpu"
    end)

    it("refuses more than the card has, and works afterwards", function()
      expect.error("out of memory on gpu:0", filled, card_bytes() + MIB)
      expect.values({ 2, 2 }, filled(2))
    end)

    it("collects garbage and empties its cache before it gives up", function()
      local size = card_bytes() // 5
      briefly(function()
        local held = { filled(size), filled(size), filled(size) }
        expect.error("out of memory on gpu:0", filled, 3 * size)
        assert.equal(2, held[3]:item(1))
        held[1], held[2], held[3] = nil, nil, nil
        assert.equal(2, filled(3 * size):item(1))
      end)
    end)

    gpu.it_on_double("empties its cache to make room for a kernel's code, or for cuBLAS", function()
      local x = on_gpu { { 1, 2 } }
      for expected, op in pairs { [2] = ty.ceil, [5] = function() return x:matmul(x:transpose()) end } do
        briefly(function() filled(100 * MIB):free() end)
        gpu.with_setting("memory", 100 * MIB, function() assert.equal(expected, op(x):item(1, -1)) end)
      end
    end)

    it("T6: stays bounded in a loop of throwaway tensors", function()
      local before, most = settled().live, 0
      briefly(function()
        for _ = 1, 200 do
          filled(16 * MIB)
          local memory = ty.memory "gpu"
          most = math.max(most, memory.live + memory.cached - before)
        end
      end)
      assert.is_true(most < 400 * MIB, most)
    end)

    gpu.it_on_double("comes from the cache once it is warm, and goes back to the driver when trimmed", function()
      filled(1000):free()
      settled()
      assert.equal(0, gpu.counted(function() filled(1000):free() end).allocations)
      local function held() return tonumber(gpu.double.leaks():match "(%d+) allocations" or 0) end
      settled()
      local before = held()
      ty.trim "gpu"
      assert.equal(0, ty.memory("gpu").cached)
      assert.is_true(held() < before)
    end)

    -- The double ends a process that leaks.
    it("T8: is all freed when the Lua state closes, with work still queued", function()
      expect.prints("queued\n", [[
        local nn = require "tycho.nn"
        model = nn.Sequential { nn.Linear(3, 3), nn.LayerNorm(3), nn.Linear(3, 3) }:to "gpu"
        pinned = ty.ones { 2, 3 }:pin()
        run = ty.compile(function(x) return model(model(model(x))) end)
        for _ = 1, 3 do result = run(pinned:to "gpu") end
        print "queued"]])
    end)
  end)
end)
