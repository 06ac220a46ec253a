--- Choosing the next token from its logits. The steps and their order are those of transformers.
local ty = require "tycho"
local check = require "tycho.check"
local numbers = require "tycho.numbers"

local sampling = {}

--- Sorting a whole vocabulary would take as long as a small model's step, and a nucleus is seldom larger than this.
local LIKELY_NUCLEUS = 256
local COLDEST = 1e-30 -- a lower temperature could round to 0 in float32

---@class tycho.models.Sampling
---@field temperature number 0 for the likeliest token
---@field top_k integer 0 for no limit
---@field top_p number
---@field repetition_penalty number

---@param caller string
---@param settings tycho.models.Sampling
function sampling.check(caller, settings)
  numbers.check(caller, "temperature", settings.temperature, "at least 0")
  numbers.check(caller, "top_p", settings.top_p, "from 0 to 1")
  numbers.check(caller, "repetition_penalty", settings.repetition_penalty, "above 0")
  check.count(caller, "top_k", settings.top_k, 0)
end

---@param logits tycho.Tensor
---@param seen integer[]
---@param penalty number
---@return tycho.Tensor
local function penalize(logits, seen, penalty)
  local ids = ty.tensor(seen, { dtype = "int64" })
  local scores = logits:take(ids, { origin = 0 })
  return logits:put(ids, ty.where(scores:lt(0), scores * penalty, scores / penalty), { origin = 0 })
end

--- The fewest tokens whose chances add up to `share`: their chances, followed by zeros, and their positions.
---@param chances tycho.Tensor
---@param share number
---@return tycho.Tensor, tycho.Tensor
local function nucleus(chances, share)
  local likeliest, places = chances:topk(math.min(LIKELY_NUCLEUS, #chances))
  if likeliest:sum():item() < share then likeliest, places = chances:sort { descending = true } end
  local before = likeliest:cumsum() - likeliest
  return ty.where(before:lt(share):bor(before:eq(0)), likeliest, 0), places
end

---@param logits tycho.Tensor [vocabulary]
---@param seen integer[] the tokens so far
---@param settings tycho.models.Sampling
---@return integer id
function sampling.choose(logits, seen, settings)
  if settings.repetition_penalty ~= 1 then logits = penalize(logits, seen, settings.repetition_penalty) end
  if settings.temperature < COLDEST then return logits:argmax({ origin = 0 }):item() --[[@as integer]] end
  local top, within
  if settings.top_k > 0 and settings.top_k < #logits then logits, top = logits:topk(settings.top_k) end
  local chances = ((logits - logits:max()) / settings.temperature):softmax()
  if settings.top_p < 1 then chances, within = nucleus(chances, settings.top_p) end
  local place = ty.multinomial(chances):item()
  if within then place = within:item(place) end
  if top then place = top:item(place) end
  return place - 1
end

return sampling
