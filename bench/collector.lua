-- Eager loops in a state with a small Lua heap and with one of about 200 MB, under each collector. Times are the
-- processor's, so that another process is never taken for a pause.
-- "paused" is the time by which slow turns pass the median, which includes freeing the results, as any heap must.
-- "heap's cost" is the share of the time that the same loop does not need beside the small heap. It also has what no
-- pause shows: short steps of the collector, and results that land in memory that is not in cache.
local ty = require "tycho"
local nn = require "tycho.nn"

local SECONDS, HEAP_KILOBYTES = 4, 200 * 1024

local function is_slow(time, median) return time > 2 * median + 20e-6 end

-- `turn(calls)` is what is timed at once.
local function adding(length)
  local x = ty.randn { length }
  local function turn(calls)
    for _ = 1, calls do
      local _ = x + x
    end
  end
  return { name = "add " .. length, calls = math.max(1, 100000 // (length + 1000)), turn = turn }
end

local function inferring(batch)
  local model = nn.Sequential { nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10) }
  local x = ty.randn { batch, 784 }
  return { name = "MLP, batch " .. batch, calls = 1, turn = function() model(x) end }
end

local function time_turns(calls, turn)
  local times, start = {}, os.clock()
  local last = start
  while last - start < SECONDS do
    turn(calls)
    local now = os.clock()
    times[#times + 1], last = now - last, now
  end
  return times, last - start
end

-- Gives the seconds of a call, the longest turn, and the share of the time in pauses.
local function measure(mode, calls, turn)
  collectgarbage(mode)
  collectgarbage()
  ty.trim()
  local times, total = time_turns(calls, turn)
  table.sort(times)
  local median, paused = times[#times // 2], 0
  for _, time in ipairs(times) do
    if is_slow(time, median) then paused = paused + time - median end
  end
  return total / (#times * calls), times[#times], paused / total
end

ty.configure { threads = 1 }
local loops = { adding(16), adding(10000), adding(1000000), inferring(1), inferring(64) }
local world, beside_small = {}, {}
print(("%-8s%-14s%-14s%11s%13s%8s%13s"):format(
  "heap", "collector", "loop", "us a call", "longest, ms", "paused", "heap's cost"))
for _, heap in ipairs { "small", "200 MB" } do
  while heap ~= "small" and collectgarbage "count" < HEAP_KILOBYTES do
    table.insert(world, { 1, 2, 3, 4 })
  end
  for _, mode in ipairs { "generational", "incremental" } do
    for _, loop in ipairs(loops) do
      local each, longest, paused = measure(mode, loop.calls, loop.turn)
      local small = beside_small[mode .. loop.name]
      beside_small[mode .. loop.name] = small or each
      print(("%-8s%-14s%-14s%11.2f%13.1f%7.0f%%%13s"):format(heap, mode, loop.name, each * 1e6, longest * 1e3,
        100 * paused, small and ("%.0f%%"):format(100 * (1 - small / each)) or ""))
    end
  end
end
