-- Eager loops in a state with a Lua heap of about 200 MB, under each collector. A turn that takes over four times the
-- median, and 20 microseconds more, counts as a pause for the collector.
local ty = require "tycho"

local SECONDS, HEAP_KILOBYTES = 4, 200 * 1024

local function time_turns(length)
  local x, calls = ty.randn { length }, math.max(1, 100000 // (length + 1000))
  local times, count = {}, 0
  local start = ty.now()
  local last = start
  while last - start < SECONDS do
    for _ = 1, calls do
      local _ = x + x
    end
    local now = ty.now()
    count = count + 1
    times[count], last = now - last, now
  end
  return times, (last - start) / (count * calls), last - start
end

local function report(heap, mode, length)
  collectgarbage(mode)
  collectgarbage()
  ty.trim()
  local times, each, total = time_turns(length)
  table.sort(times)
  local median, paused = times[#times // 2], 0
  for _, time in ipairs(times) do
    if time > 4 * median + 20e-6 then paused = paused + time - median end
  end
  local line = "%-8s%-14s%10d%14.2f%14.1f%9.0f%%"
  print(line:format(heap, mode, length, each * 1e6, times[#times] * 1e3, 100 * paused / total))
end

print(("%-8s%-14s%10s%14s%14s%10s"):format("heap", "collector", "elements", "us an add", "longest, ms", "paused"))
ty.configure { threads = 1 }
local world = {}
for _, heap in ipairs { "small", "200 MB" } do
  while heap ~= "small" and collectgarbage "count" < HEAP_KILOBYTES do
    table.insert(world, { 1, 2, 3, 4 })
  end
  for _, mode in ipairs { "generational", "incremental" } do
    for _, length in ipairs { 16, 10000, 1000000 } do
      report(heap, mode, length)
    end
  end
end
