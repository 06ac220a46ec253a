local optim = require "tycho.optim"
local t = require "spec.support.training"

describe("schedules", function()
  local root = math.sqrt(0.5)
  for name, case in pairs {
    step_decay = { optim.step_decay(2, 0.1), { 1, 1, 0.1, 0.1, 0.01, 0.01 } },
    exponential_decay = { optim.exponential_decay(0.5), { 1, 0.5, 0.25, 0.125 } },
    linear_decay = { optim.linear_decay(4, 0.2), { 1, 0.8, 0.6, 0.4, 0.2, 0.2 } },
    cosine_decay = { optim.cosine_decay(4), { 1, (1 + root) / 2, 0.5, (1 - root) / 2, 0, 0 } },
    warmup = { optim.warmup(3), { 1 / 3, 2 / 3, 1, 1, 1 } },
    ["warmup before another"] = { optim.warmup(2, optim.linear_decay(2)), { 0.5, 1, 1, 0.5, 0, 0 } },
  } do
    it(name .. " gives its factors", function()
      for step, factor in ipairs(case[2]) do
        t.holds(factor, case[1](t.doubles(step - 1)))
      end
    end)
  end

  it("refuse bad settings", function()
    t.refuses(function() optim.cosine_decay(0) end, "cosine_decay: steps")
    t.refuses(function() optim.step_decay(10) end, "step_decay: the factor")
    t.refuses(function() optim.warmup(10, 0.5) end, "schedule")
  end)
end)
