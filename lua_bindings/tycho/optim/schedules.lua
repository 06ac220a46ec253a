--- Learning-rate schedules. A schedule maps the number of steps already taken, a float64 tensor, to a factor on the
--- learning rate. It is made of ops and keeps no state, so it can be traced, and it resumes with its optimizer.
local ty = require "tycho"
local check = require "tycho.check"
local numbers = require "tycho.numbers"

---@alias tycho.optim.Schedule fun(taken: tycho.Tensor): tycho.Tensor|number

local schedules = {}

--- Multiplies by `factor` after every `interval` steps.
---@param interval integer
---@param factor number
---@return tycho.optim.Schedule
function schedules.step_decay(interval, factor)
  check.count("step_decay", "the interval", interval, 1)
  numbers.check("step_decay", "the factor", factor, "at least 0")
  return function(taken)
    return ty.pow(factor, ty.floor_div(taken, interval))
  end
end

--- Multiplies by `factor` after each step.
---@param factor number
---@return tycho.optim.Schedule
function schedules.exponential_decay(factor)
  return schedules.step_decay(1, numbers.check("exponential_decay", "the factor", factor, "at least 0"))
end

--- Falls from 1 to `final` in `steps` steps, and stays there.
---@param caller string
---@param steps integer
---@param final number?
---@param height fun(progress: tycho.Tensor): tycho.Tensor 1 at a progress of 0, and 0 at 1
---@return tycho.optim.Schedule
local function falling(caller, steps, final, height)
  check.count(caller, "steps", steps, 1)
  local floor = numbers.check(caller, "the final factor", final or 0, "at least 0")
  return function(taken)
    return floor + (1 - floor) * height(ty.minimum(taken / steps, 1))
  end
end

--- Falls in a straight line to `final`, 0 unless given.
---@param steps integer
---@param final number?
---@return tycho.optim.Schedule
function schedules.linear_decay(steps, final)
  return falling("linear_decay", steps, final, function(progress) return 1 - progress end)
end

--- Falls along half a cosine to `final`, 0 unless given.
---@param steps integer
---@param final number?
---@return tycho.optim.Schedule
function schedules.cosine_decay(steps, final)
  return falling("cosine_decay", steps, final, function(progress) return (1 + ty.cos(math.pi * progress)) / 2 end)
end

--- Rises from 1 / steps to 1 over the first `steps` steps, and then follows `after` from its beginning.
---@param steps integer
---@param after tycho.optim.Schedule?
---@return tycho.optim.Schedule
function schedules.warmup(steps, after)
  check.count("warmup", "steps", steps, 1)
  if after ~= nil and type(after) ~= "function" then
    check.fail("warmup: what follows must be a schedule, not a %s", type(after))
  end
  return function(taken)
    return ty.where(ty.lt(taken, steps), (taken + 1) / steps, after and after(ty.maximum(taken - steps, 0)) or 1)
  end
end

return schedules
