--- Optimizers, gradient clipping and learning-rate schedules.
local clipping = require "tycho.optim.clipping"
local rules = require "tycho.optim.rules"
local schedules = require "tycho.optim.schedules"

return {
  SGD = rules.SGD,
  Adam = rules.Adam,
  AdamW = rules.AdamW,

  clip_norm = clipping.clip_norm,
  clip_value = clipping.clip_value,

  step_decay = schedules.step_decay,
  exponential_decay = schedules.exponential_decay,
  linear_decay = schedules.linear_decay,
  cosine_decay = schedules.cosine_decay,
  warmup = schedules.warmup,
}
