-- faulty_host releases.lua SEED plays the scenes in coroutines, keeps all that they show it, and lets go of that in a
-- random order and by random means. The state then closes on what is left, half-played scenes included.
math.randomseed(tonumber((...)))
local ty = require "tycho"
local scenes = require "spec.faults.scenes"

local random = math.random

local ROUNDS = 4

local names, held = {}, {}
for name in pairs(scenes) do
  names[#names + 1] = name
end
table.sort(names)

local function hold(...)
  for _, value in pairs { ... } do
    held[#held + 1] = value
  end
  if coroutine.isyieldable() and random(3) == 1 then coroutine.yield() end
end

local function close(value)
  if type(value) == "thread" then return coroutine.close(value) end
  local _ <close> = value
end

local ENDINGS = {
  close,
  ty.free,
  coroutine.resume,
  function(value) setmetatable({}, { __gc = function() pcall(close, value) end }) end,
  function() collectgarbage("step", random(100)) end,
}

-- Whatever is still held can be used, or says why not.
local function use(value)
  if type(value) == "table" and value.step then return value:step(0) end
  return tostring(value)
end

local function let_go(count)
  for _ = 1, math.min(count, #held) do
    pcall(ENDINGS[random(#ENDINGS)], table.remove(held, random(#held)))
    pcall(use, held[random(#held + 1)])
  end
end

local function play()
  for _, name in ipairs(names) do
    local thread = coroutine.create(scenes[name])
    held[#held + 1] = thread
    coroutine.resume(thread, hold)
    let_go(random(0, 10))
  end
end

-- A resumed scene and a device's last callbacks hand over more.
local function settled_buffers()
  repeat
    let_go(#held)
    for _ = 1, 5 do
      collectgarbage()
    end
  until #held == 0
  return ty.memory().buffers
end

local buffers = settled_buffers()
for _ = 1, ROUNDS do
  collectgarbage(random(2) == 1 and "incremental" or "generational")
  play()
  assert(ty.memory().buffers > buffers, "nothing was held")
  assert(settled_buffers() == buffers, "buffers are left")
end
play()
