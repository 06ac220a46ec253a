local ty = require "tycho"
local devices = require "tycho.devices"
local expect = require "spec.support.expect"

local function here() return "observers_spec.lua:" .. debug.getinfo(2, "l").currentline end

describe("a bundled device", function()
  after_each(expect.settled_memory)

  for kind, make in pairs(devices) do
    it(kind .. " takes a free name or the one given, and refuses unknown options", function()
      local first <close>, named = make(), make { name = "mine:7" }
      local second <close> = make()
      assert.matches("^" .. kind .. ":%d+$", first.name)
      assert.not_equal(first.name, second.name)
      assert.equal("mine:7", named.name)
      expect.error("already exists", make, { name = "mine:7" })
      named:close()
      expect.error(kind .. ": unknown option 'under'", make, { under = "cpu" })
      expect.error(kind == "meta" and "unknown option" or "absent", make, { over = "absent:0" })
    end)
  end

  it("stacks on the others", function()
    local lines = {}
    local half <close> = devices.quantized { precision = "float16" }
    local checked <close> = devices.checked { over = half }
    local profiler <close> = devices.profiler { over = checked }
    local log <close> = devices.logging { over = profiler, write = function(line) table.insert(lines, line) end }
    local x = ty.tensor { 2049, 300 }:to(log)
    expect.values({ 2048, 301 }, x + 1, 0)
    expect.error(here() .. ": mul made an infinity", function() return x * x end)
    assert.same({ 2, "add" }, { #lines, profiler:report()[1].op })
  end)
end)

describe("devices.logging", function()
  local lines, log
  before_each(function()
    lines = {}
    log = devices.logging { write = function(line) table.insert(lines, line:match "[^/]*$") end }
  end)
  after_each(function() log:close() end)

  it("shows shapes, numbers, attributes and the script's line", function()
    local x = ty.ones { 2, 3 }:to(log)
    local result, line = (x * 2):reshape { 3, 2 }:sum(2), here()
    expect.values({ 4, 4, 4 }, result)
    assert.same({
      line .. ": mul(float32 [2, 3], 2) -> float32 [2, 3]",
      line .. ": reshape(float32 [2, 3], {3, 2}) -> float32 [3, 2]",
      line .. ": sum(float32 [3, 2], axes = {2}, keepdims = false) -> float32 [3]",
    }, lines)
  end)

  it("shows a backward op at the line of its forward op", function()
    local fn, line = function(x) return ty.exp(x) end, here()
    ty.grad(fn)(ty.tensor(1):to(log))
    assert.equal(line .. ": mul(float32 [], float32 []) -> float32 [] (gradient of exp)", lines[#lines])
  end)

  it("shows absent inputs, and nothing for printing", function()
    local x = ty.ones { 2 }:to(log)
    assert.equal(("[1. 1.] (float32 [2] on %s)"):format(log), tostring(x))
    x:clamp { max = 0.5 }
    assert.equal(1, #lines)
    assert.matches("clamp(float32 [2], nil, 0.5)", lines[1], 1, true)
  end)

  it("writes to standard error unless told", function()
    local source = 'ty.ones({ 2 }):to(require "tycho.devices".logging()):neg()'
    expect.prints("(command line):2: neg(float32 [2]) -> float32 [2]\n", source)
  end)
end)

describe("devices.profiler", function()
  it("counts calls and bytes, sorts by time, prints and resets", function()
    local profiler <close> = devices.profiler()
    local x = ty.ones { 4, 8 }:to(profiler)
    expect.values(16, (x + x):matmul(x:transpose())[{ 1, 1 }])
    profiler:reset()
    local product = x:matmul(x:transpose())
    ty.compile(function(v) return (v + v + v):sort() end)(product)
    local report, counts = profiler:report(), {}
    product:exp()
    for i, tally in ipairs(report) do
      counts[tally.op] = { tally.calls, tally.bytes }
      assert.is_true(tally.seconds <= (report[i - 1] or report).seconds)
    end
    assert.same({ transpose = { 1, 0 }, matmul = { 1, 320 }, add = { 2, 384 }, sort = { 1, 256 } }, counts)
    assert.matches("^microseconds +share +calls +bytes +op\n", tostring(report))
    assert.matches("%% +2 +384  add", tostring(report))
  end)
end)
