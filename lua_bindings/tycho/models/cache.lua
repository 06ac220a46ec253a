--- The keys and values of the tokens so far, and the compiled step that adds to them. A step's position is a tensor, so
--- one plan serves every position, and there is one plan for each size of chunk.
local ty = require "tycho"
local numbers = require "tycho.numbers"

--- A prompt is read in chunks of these sizes, and what follows it a token at a time.
local CHUNK_SIZES = { 128, 32, 8 }
local LEAST_CAPACITY = 512

---@class tycho.models.Cache
---@field capacity integer
---@field length integer how many positions are filled
---@field reader table? the list of ids whose beginning they hold
---@field step function
local Cache = {}
Cache.__index = Cache

--- The variables are [1, heads, capacity, width].
---@param model tycho.models.Decoder
---@param capacity integer
---@return { keys: tycho.Variable, values: tycho.Variable }[]
local function new_layers(model, capacity)
  local weight, layout, layers = model:embedding().weight, model.layout, {}
  local shape = { 1, layout.key_heads, capacity, layout.head_width }
  local options = { dtype = numbers.working_dtype(weight.dtype), device = weight.device }
  for i = 1, layout.layers do
    layers[i] = { keys = ty.variable(ty.zeros(shape, options)), values = ty.variable(ty.zeros(shape, options)) }
  end
  return layers
end

--- Makes a cache with room for at least `positions`. The room doubles, so that a model seldom needs a new one.
---@param model tycho.models.Decoder
---@param positions integer
---@return tycho.models.Cache
function Cache.new(model, positions)
  local capacity = LEAST_CAPACITY
  while capacity < positions do
    capacity = 2 * capacity
  end
  capacity = math.min(capacity, model.context_length)
  local layers = new_layers(model, capacity)

  -- `start` and `last` are the positions, from 0, of the chunk's first token and its last real one. Padding comes after
  -- that, so no real token attends to it, and later steps write over its keys. The last token is picked by a mask,
  -- because an op that can fail, as `take` can, would make the plan copy the caches to keep them whole.
  local step = ty.compile(function(ids, start, last)
    local count = ids.shape[2]
    local function remember(layer, keys, values)
      layers[layer].keys:assign_slice(keys, start, 3, { origin = 0 })
      layers[layer].values:assign_slice(values, start, 3, { origin = 0 })
      return layers[layer].keys, layers[layer].values
    end
    local places = ty.range(0, count - 1, { dtype = "int64" }) + start
    local function keep(x) return ty.where(places:eq(last):unsqueeze(2), x, 0):sum(2, { keepdims = true }) end
    local context = { key_length = start + count, remember = remember, keep = keep }
    return model:logits(model:transform(ids, places, context)):flatten()
  end)
  return setmetatable({ capacity = capacity, length = 0, step = step }, Cache)
end

--- The largest chunk that the tokens would mostly fill.
---@param waiting integer
---@return integer
local function chunk_size(waiting)
  if waiting == 1 then return 1 end
  for _, size in ipairs(CHUNK_SIZES) do
    if waiting >= 0.75 * size then return size end
  end
  return CHUNK_SIZES[#CHUNK_SIZES]
end

--- Reads the tokens that were added to a list since the last call, or all of a list that is not the last one read.
---@param ids integer[]
---@return tycho.Tensor logits of the token after them
function Cache:read(ids)
  if self.reader ~= ids then self.reader, self.length = ids, 0 end
  local int64 = { dtype = "int64" }
  local logits
  while self.length < #ids do
    local chunk, waiting = {}, #ids - self.length
    for i = 1, math.min(chunk_size(waiting), self.capacity - self.length) do
      chunk[i] = ids[self.length + i] or 0
    end
    local length = self.length + math.min(#chunk, waiting)
    logits = self.step(ty.tensor({ chunk }, int64), ty.tensor(self.length, int64), ty.tensor(length - 1, int64))
    self.length = length
  end
  return logits
end

return Cache
