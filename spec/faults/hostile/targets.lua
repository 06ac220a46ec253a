-- The functions that a script without the debug library can reach, and for each the arguments of some sound calls.
local values = require "spec.faults.hostile.values"

local targets = { list = {} }

local EXAMPLES_KEPT = 4

local by_function, by_name = setmetatable({}, { __mode = "k" }), {}

-- Closures of one piece of Lua count as one target, which is the latest of them.
function targets.add(fn, name)
  if by_function[fn] then return end
  local about = debug.getinfo(fn, "S")
  if about.what ~= "C" and not about.source:find "^.%[tycho%]" and not about.source:find "confine" then return end
  local key = about.what == "C" and name or about.source .. about.linedefined
  if not by_name[key] then
    by_name[key] = { name = name, examples = {}, calls = 0, successes = 0 }
    table.insert(targets.list, by_name[key])
  end
  by_function[fn], by_name[key].fn = by_name[key], fn
end

-- Adds the functions in a table, in the tables within it, and in their metatables.
function targets.walk(value, name, seen)
  if type(value) == "function" then targets.add(value, name) end
  if seen[value == nil or value ~= value or value] then return end
  if type(value) == "table" or type(value) == "userdata" then
    seen[value] = true
    if value ~= io.stdin then targets.walk(getmetatable(value), name .. "'s metatable", seen) end
  end
  for _, key in ipairs(type(value) == "table" and values.keys(value) or {}) do
    if type(key) == "string" then targets.walk(rawget(value, key), name .. "." .. key, seen) end
  end
end

-- A tensor's metatable is hidden, so its events are reached by operators.
for operator in ("a+b a-b a*b a/b a%b a^b a//b a&b a|b a~b -a ~a a<b a<=b a==b #a a[b] tostring(a)"):gmatch "%S+" do
  targets.add(load("local a, b = ... return " .. operator, "=[tycho]" .. operator), operator)
end
targets.add(load("local a, b, c = ... a[b] = c", "=[tycho]newindex"), "a[b]=c")
targets.add(load("local a <close> = ...", "=[tycho]close"), "<close>")

local EVENTS = { index = "=[tycho]a[b]0", newindex = "=[tycho]newindex0", add = "=[tycho]a+b0", lt = "=[tycho]a<b0" }

function targets.remember(target, fn, arguments)
  target.examples[math.random(math.min(#target.examples + 1, EXAMPLES_KEPT))] = { fn = fn, arguments = arguments }
end

local function arguments_at(level, about)
  local arguments = { n = about.ntransfer }
  for i = 1, arguments.n do
    arguments[i] = select(2, debug.getlocal(level, about.ftransfer + i - 1))
  end
  for i = 1, about.what == "C" and 0 or math.huge do
    local name, value = debug.getlocal(level, -i)
    if not name then break end
    arguments.n, arguments[arguments.n + 1] = arguments.n + 1, value
  end
  return arguments
end

-- Runs a scene, and gives the calls of targets that it made, a few of each.
function targets.record(scene)
  local made, counts = {}, {}
  debug.sethook(function()
    local about = debug.getinfo(2, "fn")
    local event = about.namewhat == "metamethod" and by_name[EVENTS[about.name]]
    local target = by_function[about.func] or event
    if not target then return end
    counts[target] = (counts[target] or 0) + 1
    if counts[target] > EXAMPLES_KEPT then return end
    local fn = by_function[about.func] and about.func or target.fn
    made[#made + 1] = { target = target, fn = fn, arguments = arguments_at(3, debug.getinfo(2, "rS")) }
  end, "c")
  local succeeded, failure = pcall(scene)
  debug.sethook()
  return made, succeeded, failure
end

return targets
