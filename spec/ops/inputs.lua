-- The words in which cases describe their tensors. A description has a shape and a way to pick values, and takes the
-- dtype under test unless `as` fixes one.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"

local inputs = {}

-- Larger tensors repeat this many values. It is prime, so no stride or block lines up with it.
local PERIOD = 2003

local Input = {}
Input.__index = Input

function inputs.is_input(value)
  return getmetatable(value) == Input
end

function inputs.are_small(case, largest)
  for _, value in pairs(case) do
    if inputs.is_input(value) and array.count(value.shape) > largest then return false end
  end
  return true
end

-- Stands for the dtype under test as the value of an option.
inputs.DTYPE = {}

-- Scrambles an integer, as SplitMix64 does.
function inputs.noise(n)
  n = n * 0x9E3779B97F4A7C15
  n = (n ~ n >> 30) * 0xBF58476D1CE4E5B9
  n = (n ~ n >> 27) * 0x94D049BB133111EB
  return n ~ n >> 31
end

-- `pick` gives a value from the dtype, 64 random bits and the element's number.
local function kind(name, pick, is_smooth)
  local pools = {}
  return function(shape)
    return setmetatable({ name = name, shape = shape, pick = pick, is_smooth = is_smooth, pools = pools }, Input)
  end
end

local function spread(bits, low, high)
  return low + (bits >> 11) / 2 ^ 53 * (high - low)
end

local function among(bits, low, high)
  return low + (bits >> 1) % (high - low + 1)
end

-- Floats from low to high, and integers from `least` to `most` as far as the dtype goes.
local function ranged(name, low, high, least, most)
  return kind(name, function(dtype, bits)
    local fact = dtypes.facts[dtype]
    if dtypes.is_float(dtype) then return spread(bits, low, high) end
    return among(bits, math.max(least, fact.least), dtype == "bool" and 1 or most)
  end, true)
end

inputs.any = ranged("any", -2, 2, -6, 6)
inputs.positive = ranged("positive", 0.25, 3, 1, 5)
inputs.near_one = ranged("near_one", 0.999, 1.001, 1, 1)
inputs.far = ranged("far", 1000, 1001, 100, 120)

inputs.nonzero = kind("nonzero", function(dtype, bits)
  local size = dtypes.is_float(dtype) and spread(bits, 0.25, 3) or among(bits, 1, 5)
  return bits & 1 == 0 and size or -size
end, true)

-- Integers over their whole range, and floats over many magnitudes.
inputs.wide = kind("wide", function(dtype, bits)
  return dtypes.is_float(dtype) and spread(bits, -1, 1) * 2 ^ (bits % 20 - 10) or dtype == "bool" and bits & 1 or bits
end)

-- Few distinct values, so that many tie and some are zero.
inputs.ties = kind("ties", function(_, bits) return among(bits, 0, 2) end)

-- The twelve hardest values of the dtype, in turn.
inputs.edges = kind("edges", function(dtype, _, number)
  local fact = dtypes.facts[dtype]
  local list = dtypes.is_float(dtype)
      and { 0.0, -0.0, 1, -1, 2.5, -0.5, fact.tiniest, fact.most, -fact.most, math.huge, -math.huge, 0 / 0 }
    or { 0, 1, -1, 2, -2, 7, -7, fact.most, fact.most - 1, fact.least, fact.least + 1, fact.most >> 1 }
  return list[(number - 1) % #list + 1]
end)

-- These values in turn. They count as smooth, so gradients are checked at them unless the case says otherwise.
function inputs.values(shape, list)
  return kind("values", function(_, _, number) return list[(number - 1) % #list + 1] end, true)(shape)
end

function inputs.positions(shape, low, high)
  return kind("positions", function(_, bits) return among(bits, low, high) end, true)(shape):as "int64"
end

function inputs.mask(shape)
  return inputs.any(shape):as "bool"
end

function Input:as(dtype)
  self.dtype = dtype
  return self
end

-- Does not repeat, for an op whose answer could otherwise always lie in the first period.
function Input:unrepeated()
  self.period = math.maxinteger
  return self
end

function Input:__tostring()
  return ("%s[%s]%s"):format(self.name, table.concat(self.shape, ", "), self.dtype and " " .. self.dtype or "")
end

-- The values as the reference's array and as row-major bytes. Each seed gives other values.
function Input:realize(dtype, seed)
  dtype = self.dtype or dtype
  local count = array.count(self.shape)
  local period = math.max(1, math.min(count, self.period or PERIOD))
  local key = ("%s %d %d"):format(dtype, seed, period)
  if not self.pools[key] then
    local values, encoded = {}, {}
    for i = 1, period do
      values[i] = dtypes.fit(self.pick(dtype, inputs.noise(seed << 32 | i), i), dtype)
      encoded[i] = dtypes.encode(values[i], dtype)
    end
    self.pools[key] = { values = values, bytes = table.concat(encoded) }
  end
  local pool = self.pools[key]
  local bytes = pool.bytes:rep(count // period) .. pool.bytes:sub(1, count % period * dtypes.facts[dtype].width)
  return array.stored(dtype, self.shape, pool.values), bytes
end

return inputs
