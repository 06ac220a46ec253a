--- Rotary position embeddings: each pair of a head's features turns by its frequency times the token's position.
--- Feature i is paired with feature i + width / 2, as in transformers' checkpoints.
local ty = require "tycho"
local check = require "tycho.check"
local config = require "tycho.models.config"
local numbers = require "tycho.numbers"

---@class tycho.models.Rope
---@field frequencies number[] Lua numbers, which converting a model to 16 bits leaves exact
---@field magnitude number multiplies queries and keys
local Rope = {}
Rope.__index = Rope

local function positive(settings, key, default)
  return numbers.check("models: the RoPE of config.json", key, settings[key] or default, "above 0")
end

local function ramp(value, low, high)
  return math.min(math.max((value - low) / (high - low), 0), 1)
end

--- A scaling slows the pairs by up to `factor`, to stretch the context. Each gives a function for how fully a pair is
--- slowed, from 0 to 1, and may give a magnitude.
---@type table<string, function>
local scalings = {}

function scalings.default()
  return function() return 0 end
end

function scalings.linear()
  return function() return 1 end
end

--- Leaves alone the pairs that turned many times within the original context.
function scalings.llama3(settings)
  local context = positive(settings, "original_max_position_embeddings")
  local few, many = positive(settings, "low_freq_factor"), positive(settings, "high_freq_factor")
  return function(_, frequency) return 1 - ramp(context * frequency / (2 * math.pi), few, many) end
end

--- The same idea with a ramp over the pairs, and sharper attention to make up for the longer context.
function scalings.yarn(settings, width)
  config.insist("the RoPE of config.json", settings, { mscale = false, mscale_all_dim = false, truncate = true })
  local context, factor = positive(settings, "original_max_position_embeddings"), positive(settings, "factor")
  local function pair_that_turns(times)
    return width * math.log(context / (times * 2 * math.pi)) / (2 * math.log(settings.rope_theta))
  end
  local low = math.max(math.floor(pair_that_turns(positive(settings, "beta_fast", 32))), 0)
  local high = math.min(math.ceil(pair_that_turns(positive(settings, "beta_slow", 1))), width - 1)
  local magnitude = positive(settings, "attention_factor", 0.1 * math.log(math.max(factor, 1)) + 1)
  return function(pair) return ramp(pair, low, high == low and low + 0.001 or high) end, magnitude
end

--- The settings in one table, from the older keys of config.json or the newer.
---@param given table
---@return table
local function settings_of(given)
  local nested = given.rope_scaling or given.rope_parameters or {}
  if type(nested) ~= "table" then config.refuse("config.json", "rope_scaling", nested) end
  return setmetatable({
    rope_type = nested.rope_type or nested.type or "default",
    rope_theta = positive(nested, "rope_theta", given.rope_theta or 10000),
    partial_rotary_factor = nested.partial_rotary_factor or given.partial_rotary_factor,
    original_max_position_embeddings = given.original_max_position_embeddings
      or nested.original_max_position_embeddings
      or given.max_position_embeddings,
  }, { __index = nested })
end

---@param given table the model's config
---@param width integer of a head
---@return tycho.models.Rope
function Rope.new(given, width)
  if width % 2 ~= 0 then check.fail("models: config.json: RoPE needs heads of an even width, not %d", width) end
  local settings = settings_of(given)
  config.insist("config.json", settings, { partial_rotary_factor = 1 })
  local slowing, magnitude = config.choose(settings, "rope_type", scalings)(settings, width)
  local factor = settings.rope_type == "default" and 1 or positive(settings, "factor")
  local frequencies = {}
  for pair = 0, width / 2 - 1 do
    local frequency = settings.rope_theta ^ (-2 * pair / width)
    frequencies[pair + 1] = frequency * (1 + slowing(pair, frequency) * (1 / factor - 1))
  end
  return setmetatable({ frequencies = frequencies, magnitude = magnitude or 1 }, Rope)
end

--- Gives a function that turns heads [N, heads, L, width] to their positions.
---@param positions tycho.Tensor [L]
---@param like tycho.Tensor has the dtype and device to work in
---@return fun(x: tycho.Tensor): tycho.Tensor
function Rope:at(positions, like)
  local options = { dtype = like.dtype, device = like.device }
  local angles = positions:astype(like.dtype):reshape { -1, 1, 1 } * ty.tensor(self.frequencies, options)
  local cosines = angles:cos() * self.magnitude
  local sines = angles:sin() * ty.tensor({ { -self.magnitude }, { self.magnitude } }, options)
  return function(x)
    local shape = x.shape
    local halves = x:reshape { shape[1], shape[2], shape[3], 2, #self.frequencies }
    return (halves * cosines + halves:flip(4) * sines):reshape(shape)
  end
end

return Rope
