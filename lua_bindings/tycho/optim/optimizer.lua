--- What every optimizer does around its update rule. All that changes from step to step is in variables, and a step
--- never reads a value, so a trace of one step holds for the next.
local ty = require "tycho"
local check = require "tycho.check"
local graph = require "tycho.graph"
local named = require "tycho.named"
local numbers = require "tycho.numbers"
local clipping = require "tycho.optim.clipping"

---@alias tycho.optim.Slots table<string, tycho.Variable> what a rule remembers about one parameter
---@alias tycho.optim.Scalars table<string, tycho.Tensor>

---@class tycho.optim.Rule
---@field slots string[]
---@field scalars fun(lr: tycho.Tensor, step: tycho.Tensor): tycho.optim.Scalars those of one step, which counts from 1
---@field update fun(p: tycho.Variable, gradient: tycho.Tensor, slots: tycho.optim.Slots, scalars: tycho.optim.Scalars)

---@class tycho.optim.Optimizer
---@field lr tycho.Variable|number reads as a variable; assigning to the field writes to that variable
---@field steps tycho.Variable how many have been taken
---@field parameters table<string, tycho.Variable>
---@field package name string
---@field package rule tycho.optim.Rule
---@field package settings table<string, any>
---@field package order string[]
---@field package slots table<string, tycho.optim.Slots>
---@field package variables table<string, tycho.Variable> the whole state
local Optimizer = {}

local metatable = {}

function metatable.__index(optimizer, key)
  return key == "lr" and optimizer.variables.lr or Optimizer[key]
end

function metatable.__newindex(optimizer, key, value)
  if key ~= "lr" then check.fail("%s: only lr can be set, not %s", optimizer.name, tostring(key)) end
  if not check.has_values(value) then numbers.check(optimizer.name, "lr", value, "at least 0") end
  optimizer.variables.lr:assign(value)
end

function metatable.__tostring(optimizer)
  return ("%s(lr = %g, steps = %d)"):format(optimizer.name, optimizer.lr:item(), optimizer.steps:item())
end

--- Checks the options that every optimizer takes, beside a rule's own.
---@param name string
---@param options table?
---@param defaults table<string, any>
---@return table<string, any>
function Optimizer.options(name, options, defaults)
  defaults.lr, defaults.schedule, defaults.clip_norm, defaults.clip_value = 1e-3, check.none, check.none, check.none
  local given = check.options(name, options, defaults)
  numbers.check(name, "weight_decay", given.weight_decay, "at least 0")
  for _, limit in ipairs { "clip_norm", "clip_value" } do
    if given[limit] then numbers.check(name, limit, given[limit], "above 0") end
  end
  if given.schedule and type(given.schedule) ~= "function" then
    check.fail("%s: schedule must be a function, not a %s", name, type(given.schedule))
  end
  return given
end

--- The same tree, with each module replaced by its parameters.
---@param tree any
---@return any
local function open_modules(tree)
  if type(tree) ~= "table" then return tree end
  if type(tree.parameters) == "function" then return tree:parameters() end
  local opened = {}
  for key, branch in pairs(tree) do
    opened[key] = open_modules(branch)
  end
  return opened
end

---@param name string
---@param tree any
---@return table<string, tycho.Variable>
local function find_parameters(name, tree)
  local leaves = named.flatten(open_modules(tree))
  if next(leaves) == nil then check.fail("%s: there are no parameters", name) end
  for key, leaf in pairs(leaves) do
    if not (ty.is_variable(leaf) and leaf.dtype:find "float") then
      check.fail("%s: the parameter '%s' is not a float variable; ty.variable makes one", name, key)
    end
  end
  return named.distinct(leaves)
end

---@param name string
---@param parameters any a module, a variable, or nested tables of them
---@param settings table<string, any> from `Optimizer.options`
---@param rule tycho.optim.Rule
---@return tycho.optim.Optimizer
function Optimizer.new(name, parameters, settings, rule)
  local self = { name = name, rule = rule, settings = settings, slots = {} }
  self.parameters = find_parameters(name, parameters)
  self.order = named.sorted_keys(self.parameters)
  self.steps = ty.variable(ty.zeros({}, { dtype = "int64" }))
  self.variables = { steps = self.steps, lr = ty.variable(ty.zeros({}, { dtype = "float64" })) }
  for key, parameter in pairs(self.parameters) do
    self.slots[key] = {}
    for _, slot in ipairs(rule.slots) do
      local zeros = ty.zeros_like(parameter, { dtype = numbers.working_dtype(parameter.dtype) })
      self.slots[key][slot] = ty.variable(zeros)
      self.variables[key .. "." .. slot] = self.slots[key][slot]
      zeros:free()
    end
  end
  setmetatable(self, metatable).lr = settings.lr
  return self
end

--- Moves a parameter's slots after it, should its module have moved, and gives their dtype and device.
---@param self tycho.optim.Optimizer
---@param key string
---@return string dtype, string device
local function follow(self, key)
  local parameter = self.parameters[key]
  local dtype, device = numbers.working_dtype(parameter.dtype), parameter.device
  for _, slot in pairs(self.slots[key]) do
    if slot.dtype ~= dtype or slot.device ~= device then slot:move(dtype):move(device) end
  end
  return dtype, device
end

--- The learning rate of the next step: `lr` times the schedule's factor.
---@return tycho.Tensor
function Optimizer:scheduled_lr()
  local schedule = self.settings.schedule
  return self.variables.lr * (schedule and schedule(self.steps:astype "float64") or 1)
end

--- Makes a function that gives this step's scalars in a dtype on a device, converting them once for each.
---@param self tycho.optim.Optimizer
---@return fun(dtype: string, device: string): tycho.optim.Scalars
local function step_scalars(self)
  local exact, converted = self.rule.scalars(self:scheduled_lr(), self.steps:astype "float64" + 1), {}
  return function(dtype, device)
    local place = dtype .. device
    if not converted[place] then
      converted[place] = {}
      for _, key in ipairs(named.sorted_keys(exact)) do
        converted[place][key] = exact[key]:astype(dtype):to(device)
      end
    end
    return converted[place]
  end
end

---@param self tycho.optim.Optimizer
---@param gradients table<string, tycho.Tensor> one that fits for each parameter
local function update(self, gradients)
  local settings, scalars = self.settings, step_scalars(self)
  if settings.clip_value then gradients = clipping.clip_value(gradients, settings.clip_value) end
  if settings.clip_norm then gradients = clipping.clip_norm(gradients, settings.clip_norm) end
  for _, key in ipairs(self.order) do
    local dtype, device = follow(self, key)
    self.rule.update(self.parameters[key], numbers.cast(gradients[key], dtype), self.slots[key], scalars(dtype, device))
  end
  self.steps:assign_add(1)
end

--- Updates every parameter. The gradients are arranged or named as the parameters were; any others are ignored.
---@param gradients tycho.Tensor|table
function Optimizer:step(gradients)
  local given, own, faults = named.flatten(gradients), {}, {}
  for _, key in ipairs(self.order) do
    own[key] = given[key]
    local fault = own[key] == nil and "missing" or named.misfit(own[key], self.parameters[key])
    if fault then faults[#faults + 1] = ("the gradient of '%s' is %s"):format(key, fault) end
  end
  if #faults > 0 then check.fail("%s: %s", self.name, table.concat(faults, "; ")) end
  update(self, own)
end

---@param self tycho.optim.Optimizer
---@param loss tycho.Tensor
---@param gradients table<string, tycho.Tensor>
local function descend(self, loss, gradients, ...)
  update(self, gradients)
  for _, gradient in pairs(gradients) do
    gradient:free()
  end
  return loss, ...
end

--- Takes one step down the gradient of `loss_of(...)`, and gives its results: the loss before the step, and any others.
---@param loss_of fun(...): tycho.Tensor, ...
---@return tycho.Tensor loss, any ...
function Optimizer:minimize(loss_of, ...)
  if type(loss_of) ~= "function" then
    local given = ty.is_tensor(loss_of) and "tensor" or type(loss_of)
    check.fail("minimize: needs a function that computes the loss, not a %s", given)
  end
  local differentiated = ty.value_and_grad(function(_, ...) return loss_of(...) end)
  return graph.with_writes(function(...) return descend(self, differentiated(self.parameters, ...)) end, ...)
end

--- The learning rate, the step count and the slots of each parameter, as a flat table of tensors.
---@return table<string, tycho.Tensor>
function Optimizer:state()
  return named.snapshot(self.variables)
end

--- Resumes from a state. A failure changes nothing.
---@param state table<string, tycho.Tensor>
---@return tycho.optim.Optimizer self
function Optimizer:load_state(state)
  for _, key in ipairs(self.order) do
    follow(self, key)
  end
  named.restore(self.variables, state, true)
  return self
end

return Optimizer
