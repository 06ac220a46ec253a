-- Wrong values: some out of nowhere, and some that are nearly a right one.
local ty = require "tycho"
local core = require "tycho_core"

local values = {}

local random = math.random

function values.any_of(list) return list[random(#list)] end
local any_of = values.any_of

local NUMBERS = { 0, 1, -1, 2, -2, 3, 8, 9, 17, 33, 255, 257, 1000, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 31, -1 << 31,
  1 << 32, (1 << 32) + 1, 1 << 53, 1 << 62, math.maxinteger, math.mininteger, math.mininteger + 1, 0.5, -0.0, 1e-320,
  1e308, -1e308, 2.0 ^ 63, math.huge, -math.huge, 0 / 0 }

local DTYPES = { "float16", "bfloat16", "float64", "int8", "int32", "int64", "uint8", "uint64", "bool" }

local STRINGS = { "", "\0", "x\0y", "%s%n%d%", "x", "x:1", "x:-1", "cpu", "cpu:99999999999", ("long"):rep(700), "\xff",
  "a\xf0", "\xe2\x82", "\x80\x80", "é", "ij,jk->ik", "(a*)*b", "\\K", "tycho.box", "_LOADED", "shape", "while_loop",
  "cond", "placeholder", "recall", "fused", "custom_gradient", "read", "assign", "sort", "onnx", "csv", "npz" }

local function filled(count, item)
  local list = {}
  for i = 1, count do
    list[i] = item
  end
  return list
end

-- Its length is a power of two, though it has few items.
local function sparse(item)
  local keys = {}
  for power = any_of { 20, 30, 31, 32, 61 }, 0, -1 do
    keys[#keys + 1] = ("[%d] = ..."):format(1 << power)
  end
  return load(("return { %s }"):format(table.concat(keys, ", ")))(item)
end

local function nested(item)
  for _ = 1, any_of { 1, 8, 9, 33, 300 } do
    item = { item }
  end
  return item
end

local function cyclic(item)
  local loop = { item, item }
  loop[random(2)], loop.x = loop, loop
  return loop
end

local function repeated(item) return filled(any_of { 0, 2, 9, 17, 33, 300 }, item) end

local CONTAINERS = { sparse, nested, cyclic, repeated }

local function spent(x, how)
  local copy = x:clone()
  how(copy)
  return copy
end

local function odd_shape(rank)
  local shape = {}
  for axis = 1, rank do
    shape[axis] = any_of { 0, 1, 1, 1, 2, 3, 1 << 20, 1 << 31, 1 << 40 }
  end
  return shape
end

local TENSOR_CHANGES = {
  function(x) return x:astype(any_of(DTYPES)) end,
  function(x) return ty.full(x.shape, any_of(NUMBERS), { dtype = x.dtype }) end,
  function(x) return ty.ones({}, { dtype = x.dtype }):broadcast_to(odd_shape(x.ndim)) end,
  function(x) return ty.zeros(odd_shape(random(0, 8)), { dtype = x.dtype }) end,
  function(x) return x:unsqueeze(random(x.ndim + 1)) end,
  function(x) return x:flip():transpose() end,
  function(x) return x:slice(1, 0, { axis = random(x.ndim) }) end,
  function(x) return x[1] end,
  function(x) return x:clone():donate() end,
  function(x) return spent(x, ty.free) end,
  function(x) return spent(x, function(copy) return copy:donate():neg() end) end,
  function(x) return ty.variable(x) end,
  function(x) return x:totable() end,
  function(x) return ty.placeholder(nil, x.dtype, random(3) > 1 and filled(x.ndim, -1) or nil) end,
  function(x) return ty.graph():build(ty.placeholder, "x", x.dtype, x.shape) end,
}

-- Each event of the table acts, and then answers as the original would.
local function haunted(original, act)
  return setmetatable({}, {
    __index = function(_, key) act() return original[key] end,
    __len = function() act() return random(2) == 1 and #original or any_of(NUMBERS) end,
    __pairs = function() act() return next, original end,
    __newindex = act, __call = act, __tostring = act, __eq = act, __lt = act, __concat = act,
  })
end

-- A table's keys in an order that does not depend on addresses, as far as there is one.
function values.keys(of)
  local keys, others = {}, {}
  for key in next, of do
    table.insert(type(key) == "string" and keys or others, key)
  end
  table.sort(keys)
  return table.move(others, 1, #others, #keys + 1, keys)
end

-- Changes one item in place.
function values.spoil(target, world)
  local keys = values.keys(target)
  local key = keys[1] and random(8) > 1 and any_of(keys) or any_of { #keys + 1, world.any_key() }
  rawset(target, key, (values.near(rawget(target, key), world)))
end

local NEAR = {}

function NEAR.number(n) return any_of { n + 1, n - 1, -n, n * 2, any_of(NUMBERS), any_of(NUMBERS), any_of(NUMBERS) } end
function NEAR.boolean(b) return not b end

function NEAR.string(text, world)
  local at = random(#text + 1)
  return any_of { text:sub(1, at - 1), text:sub(1, at - 1) .. string.char(random(0, 255)) .. text:sub(at + 1),
    any_of(STRINGS), any_of(DTYPES), world.like(text) }
end

function NEAR.table(original, world)
  if random(10) == 1 then return haunted(original, world.act) end
  if random(10) == 1 then return any_of(CONTAINERS)(rawget(original, 1)) end
  local copy, metatable = {}, getmetatable(original)
  for key, item in next, original do
    copy[key] = item
  end
  values.spoil(copy, world)
  return setmetatable(copy, type(metatable) == "table" and metatable or nil)
end

NEAR["function"] = function(original, world)
  return function(...)
    world.act(...)
    local results = table.pack(original(...))
    if random(3) == 1 then values.spoil(results, world) end
    return table.unpack(results, 1, random(4) == 1 and random(0, 4) or #results)
  end
end

function NEAR.userdata(x, world)
  if not (core.is_tensor(x) or core.is_variable(x)) or random(4) == 1 then return world.like(x) end
  return select(2, pcall(any_of(TENSOR_CHANGES), x))
end

local STRANGERS = {
  function() return any_of(NUMBERS) end,
  function() return any_of(STRINGS) end,
  function() return ({ true, false, {} })[random(4)] end,
  function() return odd_shape(random(9)) end,
  function() return any_of { require("tycho_json").null, coroutine.create(error), (coroutine.running()), io.stdin } end,
  function(world) return any_of(CONTAINERS)(world.any()) end,
  function(world) return { [world.any_key()] = values.any(world) } end,
  function(world) return world.act end,
  function(world) return world.any() end,
  function(world) return world.any() end,
}

function values.any(world) return (any_of(STRANGERS)(world)) end

function values.near(value, world)
  local near = NEAR[type(value)]
  if near and random(6) > 1 then return (near(value, world)) end
  return values.any(world)
end

return values
