-- For clock_host: the longest that each family of work goes without looking at its deadline, in processor time.
-- A pattern picks cases by name, and lists each.
local ty = require "tycho"
local cases = require "spec.limits.long_work"

local ELEMENTS, SECONDS = 1 << 26, 1
local pattern = ...
ty.configure { threads = 1 }

local worst
local function report()
  if worst then print(("| %s | %s | %.1f |"):format(worst.case.family, worst.case.name, 1e3 * worst.gap)) end
  worst = nil
end

print "| Work | Slowest case | ms |\n|---|---|---|"
for _, case in ipairs(cases) do
  if case.name:find(pattern or "") then
    collectgarbage()
    local work = case.make(ELEMENTS)
    collectgarbage "stop"
    local failure, _, gap = host.watch(work, { seconds = SECONDS })
    collectgarbage "restart"
    assert(not failure or failure:find "deadline", failure)
    if pattern or (worst and worst.case.family ~= case.family) then report() end
    if not worst or gap > worst.gap then worst = { case = case, gap = gap } end
  end
end
report()
print(("\nStack used: %d KB"):format(host.stack_used() // 1024))
