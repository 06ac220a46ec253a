-- Tycho's side of the benchmark. Runs each line of its input as a Lua chunk and prints the result on a line.
local scope = setmetatable({ ty = require "tycho" }, { __index = _G })

-- Seconds for that many evaluations of an expression, written out in a loop as a user would write it.
function scope.time(expression, count)
  local loop = assert(load(("for _ = 1, ... do local _ = %s end"):format(expression), "=row", "t", scope))
  scope.ty.synchronize()
  local start = scope.ty.now()
  loop(count)
  scope.ty.synchronize()
  return scope.ty.now() - start
end

io.stdout:setvbuf "line"
for line in io.lines() do
  print((assert(load(line, "=request", "t", scope))()))
end
