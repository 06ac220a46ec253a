-- faulty_host allocations.lua SUBJECTS ALLOCATOR STRIDE fails each allocation in turn, or every so many, once and from
-- then on. The subjects are "ops", "scenes" or "readers", and the allocator is "runtime" or "lua". A buffer that is
-- left over is noticed here, and any other block by the host.
local subjects, allocator, stride = ...
local host = require "host"
local ty = require "tycho"

local ATTEMPTS_PER_COLLECTION = 16

-- Lua asks a second time after an emergency collection. The binding does so too, unless the collector is stopped.
local MODES = {
  runtime = { { name = "once", count = 1 }, { name = "onward" }, { name = "once and retried", count = 1, gc = true } },
  lua = { { name = "once", count = 2 }, { name = "onward" } },
}

local function settled_buffers()
  for _ = 1, 4 do
    collectgarbage()
  end
  return ty.memory().buffers
end

local function bytes_of(results)
  local parts = {}
  for i, result in ipairs(results) do
    parts[i] = result:tobytes()
  end
  return table.concat(parts)
end

-- A stack that Lua cannot grow is an overflow to it.
local function is_for_memory(message)
  return message:find "out of memory" or allocator == "lua" and (message:find "enough memory" or message:find "stack")
end

local function attempt(subject, mode, nth, expected)
  local place = ("%s, with allocation %d refused %s"):format(subject.name, nth, mode.name)
  host.note(place)
  collectgarbage(mode.gc and "restart" or "stop")
  local succeeded, result, has_refused = host.refusing(allocator, nth, mode.count, subject.run)
  collectgarbage "restart"
  if succeeded then
    assert(bytes_of(result) == expected, place .. ", gives a wrong answer")
  elseif not (has_refused and is_for_memory(result)) then
    error(("%s: %s"):format(place, result))
  end
  return has_refused, succeeded
end

-- Each sweep ends with an attempt in which nothing is refused, and so with the right answer.
local function sweep(subject)
  local expected, failures = bytes_of(subject.run()), 0
  for _, mode in ipairs(MODES[allocator]) do
    for turn = 0, math.huge do
      local has_refused, succeeded = attempt(subject, mode, turn * tonumber(stride) + 1, expected)
      if not has_refused then break end
      failures = failures + (succeeded and 0 or 1)
      if subjects ~= "ops" and turn % ATTEMPTS_PER_COLLECTION == 0 then collectgarbage() end
    end
  end
  return failures
end

local list = {}
if subjects == "ops" then
  local with_gradients = require "spec.ops.planned".with_gradients
  for _, call in ipairs(require "spec.faults.op_calls"(1)) do
    local tensors = call:tensors "transposed"
    local function run() return with_gradients(call, tensors) end
    list[#list + 1] = { name = call.op, run = run }
    list[#list + 1] = { name = call.op .. " compiled", run = function() return ty.compile(run)() end }
  end
else
  for name, scene in pairs(require("spec.faults." .. subjects)) do
    list[#list + 1] = { name = name, run = function() return { scene(function() end) } end }
  end
end

local failures, buffers = 0, settled_buffers()
for _, subject in ipairs(list) do
  failures = failures + sweep(subject)
  assert(settled_buffers() == buffers, subject.name .. " leaks")
end
print(failures .. " clean failures")
