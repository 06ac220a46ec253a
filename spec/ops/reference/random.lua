-- Random numbers as docs/numbers.md defines them, so that every device draws the same ones.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"
local philox = require "spec.ops.reference.philox"

local reference = {}
local WORD = 0xffffffff

local function word(key, index)
  local block, seed, counter = index // 4, key[1], key[2]
  local words = philox({ block & WORD, block >> 32, counter & WORD, counter >> 32 }, { seed & WORD, seed >> 32 })
  return words[index % 4 + 1]
end

local function long_word(key, index)
  return word(key, 2 * index + 1) << 32 | word(key, 2 * index)
end

local function fraction(key, index, dtype)
  local precision = dtypes.facts[dtype].precision
  local bits = dtype == "float64" and long_word(key, index) or word(key, index) << 32
  return (bits >> 64 - precision) / 2 ^ precision
end

local function drawn(dtype, shape, draw)
  return array.formula(dtype, shape, function(subscript) return draw(array.offset(subscript, shape)) end, 50)
end

function reference.rand(options, shape)
  local dtype = options.dtype or "float32"
  return drawn(dtype, shape, function(index) return fraction(options.key, index, dtype) end)
end

function reference.randn(options, shape)
  local wide = options.dtype == "float64" and "float64" or "float32"
  return drawn(options.dtype or "float32", shape, function(index)
    local radius = math.sqrt(-2 * math.log(1 - fraction(options.key, index & ~32, wide)))
    local angle = 2 * math.pi * fraction(options.key, index | 32, wide)
    return radius * (index & 32 == 0 and math.cos(angle) or math.sin(angle)), radius
  end)
end

-- For fewer than 2^31 choices, which keeps the products within Lua's integers.
function reference.randint(options, low, high, shape)
  local choices = high - low + 1
  return drawn(options.dtype or "int64", shape, function(index)
    local bits = long_word(options.key, index)
    return low + ((bits >> 32) * choices + ((bits & WORD) * choices >> 32) >> 32)
  end)
end

return reference
