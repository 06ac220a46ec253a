--- Limits on gradients. Each takes a tensor or nested tables of them, and gives new ones in the same arrangement.
local ty = require "tycho"
local check = require "tycho.check"
local named = require "tycho.named"
local numbers = require "tycho.numbers"

local clipping = {}

--- Applies `change` to each tensor, in a fixed order.
---@param caller string
---@param gradients any
---@param change fun(gradient: tycho.Tensor): tycho.Tensor?
---@return any
local function map(caller, gradients, change)
  if check.has_values(gradients) then return change(gradients) end
  if type(gradients) ~= "table" then
    check.fail("%s: a gradient must be a tensor, not a %s", caller, type(gradients))
  end
  local changed = {}
  for _, key in ipairs(named.sorted_keys(gradients)) do
    changed[key] = map(caller, gradients[key], change)
  end
  return changed
end

--- Scales the gradients together so that their Euclidean norm is at most `limit`. Also gives the norm that they had.
---@generic T
---@param gradients T
---@param limit number
---@return T, tycho.Tensor
function clipping.clip_norm(gradients, limit)
  numbers.check("clip_norm", "the limit", limit, "above 0")
  local norms = {}
  map("clip_norm", gradients, function(gradient)
    norms[#norms + 1] = numbers.widen(gradient):norm()
  end)
  local norm = #norms > 0 and ty.stack(norms):norm() or ty.tensor(0)
  local scale = ty.minimum(limit / (norm + 1e-6), 1)
  return map("clip_norm", gradients, function(gradient)
    return numbers.cast(numbers.widen(gradient) * scale, gradient.dtype)
  end), norm
end

--- Limits each element to lie between -limit and limit.
---@generic T
---@param gradients T
---@param limit number
---@return T
function clipping.clip_value(gradients, limit)
  numbers.check("clip_value", "the limit", limit, "above 0")
  return map("clip_value", gradients, function(gradient)
    return gradient:clamp(-limit, limit)
  end)
end

return clipping
