--- The update rules, which are PyTorch's. Each temporary is donated to the op that uses it, so a step leaves no
--- parameter-sized garbage.
local ty = require "tycho"
local core = require "tycho_core"
local check = require "tycho.check"
local numbers = require "tycho.numbers"
local Optimizer = require "tycho.optim.optimizer"

local rules = {}

--- a + factor * b, in a new tensor.
---@param a tycho.Tensor
---@param factor number
---@param b tycho.Tensor
---@return tycho.Tensor
local function add_scaled(a, factor, b)
  return a + (b * factor):donate()
end

--- factor * state + news, in a new tensor. Idle state reaches 0, and does not linger among the subnormals.
---@param state tycho.Tensor
---@param factor number
---@param news tycho.Tensor
---@return tycho.Tensor
local function renewed(state, factor, news)
  return core.internal_ops.fade(state, factor):donate() + news
end

--- Runs an update on the gradient plus decay * parameter.
---@param decay number
---@param update function
---@return function
local function with_decay_in_gradient(decay, update)
  if decay == 0 then return update end
  return function(parameter, gradient, slots, scalars)
    local decayed = add_scaled(gradient, decay, parameter)
    update(parameter, decayed, slots, scalars)
    decayed:free()
  end
end

--- Stochastic gradient descent.
---@param parameters any a module, a variable, or nested tables of them
---@param options table? `momentum`, `nesterov`, and those of every optimizer
---@return tycho.optim.Optimizer
function rules.SGD(parameters, options)
  local given = Optimizer.options("SGD", options, { momentum = 0, nesterov = false, weight_decay = 0 })
  local momentum = numbers.check("SGD", "momentum", given.momentum, "at least 0")
  if given.nesterov and momentum == 0 then check.fail "SGD: nesterov needs a momentum" end

  local function update(parameter, gradient, slots, scalars)
    local direction, velocity = gradient, slots.momentum_buffer
    if velocity then
      velocity:assign(renewed(velocity, momentum, gradient):donate())
      direction = given.nesterov and add_scaled(gradient, momentum, velocity):donate() or velocity
    end
    parameter:assign_add((direction * scalars.stride):donate())
  end

  return Optimizer.new("SGD", parameters, given, {
    slots = momentum > 0 and { "momentum_buffer" } or {},
    scalars = function(lr) return { stride = -lr } end,
    update = with_decay_in_gradient(given.weight_decay, update),
  })
end

---@param name string
---@param given table<string, any>
---@return tycho.optim.Rule
local function adam_rule(name, given)
  if #given.betas ~= 2 then check.fail("%s: betas must be two numbers", name) end
  local beta1 = numbers.check(name, "betas[1]", given.betas[1], "at least 0 and below 1")
  local beta2 = numbers.check(name, "betas[2]", given.betas[2], "at least 0 and below 1")
  local eps = numbers.check(name, "eps", given.eps, "at least 0")
  local rule = { slots = { "exp_avg", "exp_avg_sq" } }

  -- Both bias corrections are folded into the scalars, which saves a pass over each parameter.
  function rule.scalars(lr, step)
    local root = ty.sqrt(1 - beta2 ^ step)
    return { lr = lr, stride = lr * root / (beta1 ^ step - 1), eps = eps * root }
  end

  function rule.update(parameter, gradient, slots, scalars)
    local mean, square = slots.exp_avg, slots.exp_avg_sq
    mean:assign(renewed(mean, beta1, (gradient * (1 - beta1)):donate()):donate())
    square:assign(renewed(square, beta2, ((gradient * (1 - beta2)):donate() * gradient):donate()):donate())
    local spread = ty.sqrt(square):donate() + scalars.eps
    parameter:assign_add(((mean / spread:donate()):donate() * scalars.stride):donate())
  end

  return rule
end

--- Adam. Its weight decay is added to the gradient.
---@param parameters any a module, a variable, or nested tables of them
---@param options table? `betas`, `eps`, and those of every optimizer
---@return tycho.optim.Optimizer
function rules.Adam(parameters, options)
  local given = Optimizer.options("Adam", options, { betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0 })
  local rule = adam_rule("Adam", given)
  rule.update = with_decay_in_gradient(given.weight_decay, rule.update)
  return Optimizer.new("Adam", parameters, given, rule)
end

--- Adam whose weight decay shrinks the parameters directly.
---@param parameters any a module, a variable, or nested tables of them
---@param options table? `betas`, `eps`, and those of every optimizer
---@return tycho.optim.Optimizer
function rules.AdamW(parameters, options)
  local given = Optimizer.options("AdamW", options, { betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0.01 })
  local rule = adam_rule("AdamW", given)
  local adam_update = rule.update
  function rule.update(parameter, gradient, slots, scalars)
    parameter:assign_add((parameter * (scalars.lr * -given.weight_decay)):donate())
    adam_update(parameter, gradient, slots, scalars)
  end
  return Optimizer.new("AdamW", parameters, given, rule)
end

return rules
