-- faulty_host main.lua SEED ROUNDS, in its own folder. A round records the calls that a scene makes, and makes them
-- again a little wrong, amid callbacks and finalizers that do their worst. Then every function is called, even if no
-- scene uses it, and once more after the state has begun to close. It passes by not crashing, hanging or leaking.
local seed, rounds = ...
math.randomseed(tonumber(seed))

-- Made first, so it is finalized after the package's own end.
local last_words = setmetatable({}, { __gc = function(self) return self.say and self.say() end })
package.loaded.last_words = last_words

local host = require "host"
local stays_inside = require "spec.faults.hostile.confine"
local ty = require "tycho"
local core = require "tycho_core"
local targets = require "spec.faults.hostile.targets"
local values = require "spec.faults.hostile.values"

local random, any_of = math.random, values.any_of

local POOL_SIZE, DEEPEST, CALLS_PER_ROUND, CALLS_PER_TARGET = 40, 3, 60, 3

-- ---- The pool: what calls have given, by type ----

local world, pool, option_names = {}, {}, { "device", "dtype", "box" }
local seen = setmetatable({}, { __mode = "k" })

local function keep(...)
  for i = 1, math.min(select("#", ...), 8) do
    local value = select(i, ...)
    local kind = pool[type(value)] or {}
    if value ~= nil and stays_inside(value) then
      pool[type(value)], kind[random(math.min(#kind + 1, POOL_SIZE))] = kind, value
    end
    if type(value) == "table" and type(rawget(value, "box")) == "userdata" then keep(rawget(value, "box")) end
  end
end

function world.like(value) return any_of(pool[type(value)] or { value }) end
function world.any() return world.like(any_of { 0, "", pool, keep, io.stdin, io.stdin }) end
function world.any_key() return any_of(option_names) end

-- ---- Mischief, done inside callbacks, metamethods and finalizers ----

local recorded, running, depth, hostile_call = {}, {}, 0, nil

local function destroy(victim)
  if type(victim) == "userdata" then return pcall(core.free, victim) or pcall(core.close_run, victim) end
  if type(victim) ~= "table" then return end
  if getmetatable(victim) then return pcall(core.close_run, victim.box), victim:close() end
  for _, key in ipairs(values.keys(victim)) do
    if type(victim[key]) == "userdata" then destroy(victim[key]) end
    if math.type(key) and random(2) == 1 then victim[key] = nil end
  end
end

local function victim_among(...)
  local arguments = random(3) == 1 and { ... } or running[random(#running + 1)] or pool.userdata
  return arguments[random(math.max(#arguments, 1))]
end

-- With no C stack left, Lua frees userdata whose finalizers it could not call.
local function collect_at_the_bottom()
  if not pcall(collect_at_the_bottom) then collectgarbage() end
end

local MISCHIEF = {
  function() error(values.any(world)) end,
  function() coroutine.yield() end,
  function() collectgarbage() end,
  collect_at_the_bottom,
  function(...) destroy(victim_among(...)) end,
  function(...) destroy(victim_among(...)) collectgarbage() end,
  function(...) local list = victim_among(...) if not seen[list] then list[#list + 1] = list[1] end end,
  function() hostile_call(any_of(recorded)) end,
  function() hostile_call(any_of(recorded), true) end,
  function() coroutine.wrap(hostile_call)(any_of(recorded)) end,
}

function world.act(...)
  keep(...)
  if depth >= DEEPEST then return end
  local choice = random(#MISCHIEF)
  depth = depth + 1
  local succeeded, failure = pcall(MISCHIEF[choice], ...)
  depth = depth - 1
  if choice == 1 and not succeeded then error(failure, 0) end
end

-- Has a finalizer act at the nth allocation from now. A multiplier of 256 is kept as 0, which collects at every one.
local function ambush(nth)
  setmetatable({}, { __gc = function()
    if nth > 1 then return ambush(nth - 1) end
    pcall(world.act)
  end })
end

local function ambushed(fn, ...)
  collectgarbage("generational", 256)
  collectgarbage "step"
  ambush(random(6))
  local _ <close> = setmetatable({}, { __close = function() collectgarbage("generational", 20) end })
  return fn(...)
end

-- ---- Calls ----

local function plainly(fn, ...) return fn(...) end

local SETTINGS = {
  function(fn, ...) return ty.graph():build(fn, ...) end,
  function(fn, ...) return ty.compile(fn)(...) end,
  function(fn, ...) return ty.grad(function(...) return fn(...):sum() end)(...) end,
  function(fn, ...) return coroutine.wrap(fn)(...) end,
  function(fn, ...) return ty.with_device(world.like(pool), fn, ...) end,
  ambushed, ambushed, plainly, plainly, plainly, plainly, plainly,
}

local function spoiled(sound)
  local arguments = table.move(sound, 1, sound.n, 1, { n = sound.n })
  for _ = 1, any_of { 1, 1, 1, 2, 3 } do
    local place = random(12) == 1 and arguments.n + 1 or random(math.max(arguments.n, 1))
    arguments[place], arguments.n = values.near(arguments[place], world), math.max(arguments.n, place)
  end
  if random(20) == 1 then arguments.n = random(0, arguments.n) end
  return arguments
end

local function describe(call, arguments)
  local words = {}
  for i = 1, math.min(arguments.n, 10) do
    local value = arguments[i]
    words[i] = type(value) == "string" and ("%q"):format(value:sub(1, 30)) or math.type(value) and value or type(value)
  end
  return ("%s(%s)"):format(call.target.name, table.concat(words, ", "))
end

local function finish(call, arguments, succeeded, ...)
  keep(...)
  if not succeeded then return end
  call.target.successes = call.target.successes + 1
  if #call.target.examples == 0 then targets.remember(call.target, call.fn, arguments) end
end

function hostile_call(call, is_sound)
  local arguments = is_sound and call.arguments or spoiled(call.arguments)
  local setting = any_of(SETTINGS)
  running[depth + 1], call.target.calls = arguments, call.target.calls + 1
  if depth == 0 then host.note(describe(call, arguments)) end
  finish(call, arguments, pcall(setting, call.fn, table.unpack(arguments, 1, arguments.n)))
end

local function briefly(fn, ...)
  local arguments = table.pack(...)
  host.briefly(function() fn(table.unpack(arguments, 1, arguments.n)) end)
  running, depth = {}, 0
end

-- A remembered call, or one made up from the pool.
local function call_of(target)
  local example = target.examples[1] and any_of(target.examples)
    or { fn = target.fn, arguments = { n = random(3), world.any(), world.any(), world.any() } }
  return { target = target, fn = example.fn, arguments = example.arguments }
end

-- ---- Rounds ----

local scenes, op_calls = {}, require "spec.faults.op_calls"(3)
for _, group in ipairs { require "spec.faults.scenes", (require "spec.faults.hostile.library_scenes") } do
  for _, name in ipairs(values.keys(group)) do
    scenes[#scenes + 1] = { name = name, play = group[name] }
  end
end
local function some_ops()
  for _ = 1, 10 do
    local call = any_of(op_calls)
    keep(table.unpack(call:run(call:tensors(any_of { "packed", "transposed", "flipped" }))))
  end
end
for _ = 1, #scenes // 3 do
  scenes[#scenes + 1] = { name = "ops", play = some_ops }
end

local function find_targets(...)
  keep(...)
  for i = 1, select("#", ...) do
    targets.walk(select(i, ...), "a result", seen)
  end
end

local function find_modules()
  for _, name in ipairs(values.keys(package.loaded)) do
    if name:find "^tycho" then targets.walk(package.loaded[name], name, seen) end
  end
end

local function rehearse(scene)
  host.note("the scene " .. scene.name)
  local made, succeeded, failure = targets.record(function() scene.play(keep) end)
  for _, call in ipairs(made) do
    targets.remember(call.target, call.fn, call.arguments)
  end
  recorded = made[1] and made or recorded
  return succeeded, failure
end

local function play_round(scene, settings)
  pcall(ty.configure, settings)
  rehearse(scene)
  for _ = 1, 3 do
    host.note(("the scene %s, meddled with"):format(scene.name))
    briefly(scene.play, function(...) return random(4) == 1 and world.act(...) or keep(...) end)
  end
  for _ = 1, CALLS_PER_ROUND do
    briefly(hostile_call, any_of(recorded))
  end
end

local function call_everything(times, through)
  for _, target in ipairs(targets.list) do
    for _ = 1, times do
      through(hostile_call, call_of(target))
    end
  end
end

-- Spoils the tables that the native half reads, and then any of the package's.
local function tamper()
  for name, value in pairs(core.methods) do
    if math.type(value) then core.methods[name] = values.near(value, world) end
  end
  for _ = 1, 20 do
    local module = package.loaded[any_of { "tycho", "tycho_core", "tycho.check", "tycho.graph", "tycho.session" }]
    values.spoil(module, world)
  end
end

for _, op in ipairs(ty.ops()) do
  for _, attribute in ipairs(op.attrs) do
    option_names[#option_names + 1] = attribute.name
  end
end
find_modules()
for _, scene in ipairs(scenes) do
  scene.play(find_targets)
  find_modules()
  assert(rehearse(scene))
end

local settings = ty.configure {}
for _ = 1, tonumber(rounds) do
  play_round(any_of(scenes), settings)
end
call_everything(CALLS_PER_TARGET, briefly)

local uncalled, accepted = {}, 0
for _, target in ipairs(targets.list) do
  if target.calls == 0 then uncalled[#uncalled + 1] = target.name end
  accepted = accepted + math.min(target.successes, 1)
end
print(("%d functions, of which %d accepted a call; uncalled: %s"):format(#targets.list, accepted, uncalled[1]))

briefly(tamper)
for _, scene in ipairs(scenes) do
  host.note(("the scene %s, after tampering"):format(scene.name))
  briefly(scene.play, keep)
end

-- No hook can stop Lua code in a finalizer, so only the native functions are called there.
function last_words.say()
  depth = DEEPEST
  for _, target in ipairs(targets.list) do
    local call = call_of(target)
    host.note(target.name .. ", as the state closes")
    if debug.getinfo(call.fn, "S").what == "C" and not target.name:find "^tycho_[jti]" then
      pcall(call.fn, table.unpack(call.arguments, 1, call.arguments.n))
    end
  end
end
