local ty = require "tycho"
local expect = require "spec.support.expect"

describe("ty.configure", function()
  it("changes only what it is given, and gives the settings as they were", function()
    local before = ty.configure()
    local changed =
      { threads = 3, memory_limit = 1 << 40, placement = "error", forwarding = false, soft_placement = true }
    expect.configured(changed, function()
      assert.same(changed, ty.configure { threads = 2 })
      changed.threads = 2
      assert.same(changed, ty.configure {})
    end)
    assert.same(before, ty.configure())
  end)

  it("takes 0, false or infinity for no memory limit", function()
    for _, none in ipairs { 0, false, math.huge } do
      expect.configured({ memory_limit = 1 << 40 }, function()
        ty.configure { memory_limit = none }
        assert.equal(0, ty.configure().memory_limit)
      end)
    end
  end)

  it("refuses a bad setting, and then changes none", function()
    local before = ty.configure()
    for name, values in pairs {
      threads = { 0, -1, 1.5, "2", 257, 1 << 32 | 1 },
      memory_limit = { -1, 0.5, "1GB", true },
      placement = { "soft", 1 },
      forwarding = { 0 },
    } do
      for _, value in ipairs(values) do
        local settings = { threads = 7, forwarding = false }
        settings[name] = value
        expect.error(name, ty.configure, settings)
      end
    end
    expect.error("table", ty.configure, 4)
    assert.same(before, ty.configure())
  end)
end)

describe("TYCHO_THREADS", function()
  it("sets the default thread count", function()
    expect.prints("3\n", "print(ty.configure().threads)", "TYCHO_THREADS=3")
    expect.prints("true\n", "print(ty.configure().threads >= 1)", "TYCHO_THREADS=")
  end)

  it("makes require fail, each time, unless it is a count", function()
    for _, value in ipairs { "0", "many", "2x" } do
      local output = expect.run_script('pcall(require, "tycho") require "tycho"', "TYCHO_THREADS=" .. value)
      assert.matches(("TYCHO_THREADS is '%s'"):format(value), output, 1, true)
    end
  end)
end)

describe("ty.memory", function()
  it("counts live, peak and cached bytes, buffers and allocations", function()
    expect.settled_memory()
    ty.trim()
    local before = ty.memory "cpu"
    local x = ty.frombytes(("\0"):rep(4096), "uint8")
    local during = ty.memory()
    x:free()
    local after = ty.memory()
    for count, growth in pairs { live = 4096, buffers = 1, allocations = 1 } do
      assert.equal(before[count] + growth, during[count], count)
    end
    assert.same({ before.live, before.buffers, 0, 4096 }, { after.live, after.buffers, before.cached, after.cached })
    assert.is_true(after.peak >= during.live)
    expect.error("'absent:0'", ty.memory, "absent")
  end)
end)

describe("The runtime", function()
  it("lists the CPU first, with its memory", function()
    local cpu = ty.devices()[1]
    assert.same({ "cpu:0", "cpu", ty.memory().allocations }, { cpu.name, cpu.kind, cpu.memory.allocations })
  end)

  it("has a clock that never goes back", function()
    local first = ty.now()
    assert.equal("float", math.type(first))
    assert.is_true(ty.now() >= first)
  end)

  it("takes only an integer as a seed", function()
    expect.error("integer", ty.seed, 0.5)
    expect.error("missing", ty.seed)
  end)
end)
