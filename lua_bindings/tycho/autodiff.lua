--- Gradients of Lua functions, with respect to a tensor, a variable or a nested table of them.
local core = require "tycho_core"
local check = require "tycho.check"

local autodiff = {}

---@param value any
---@return boolean
local function is_float(value)
  return check.has_values(value) and value.dtype:find "float" ~= nil
end

--- A place in a table.
---@class tycho.Slot
---@field owner table
---@field key any

--- What is known of the tables under an argument. They may be shared, and may form cycles.
---@class tycho.Survey
---@field root table holds the argument at [1]
---@field leaves tycho.Slot[] where the floats are
---@field holders table<table, tycho.Slot[]> where each table is

---@param survey tycho.Survey
---@param owner table
local function explore(survey, owner)
  for key, item in next, owner do
    if is_float(item) then
      table.insert(survey.leaves, { owner = owner, key = key })
    elseif type(item) == "table" then
      if not survey.holders[item] then
        survey.holders[item] = {}
        explore(survey, item)
      end
      table.insert(survey.holders[item], { owner = owner, key = key })
    end
  end
end

--- The argument with `values[i]` at its ith leaf, where there is such a value. Each table on a path to one of those is
--- replaced by what `remake` gives for it, once, so that sharing and cycles are kept. Nil if there is none.
---@param survey tycho.Survey
---@param values table<integer, tycho.Tensor>
---@param remake fun(original: table): table
---@return any
local function rebuild(survey, values, remake)
  local remade = { [survey.root] = {} }
  local function put(slot, value)
    local owner = slot.owner
    if not remade[owner] then
      remade[owner] = remake(owner)
      for _, holder in ipairs(survey.holders[owner]) do
        put(holder, remade[owner])
      end
    end
    rawset(remade[owner], slot.key, value)
  end
  for i, value in pairs(values) do
    put(survey.leaves[i], value)
  end
  return remade[survey.root][1]
end

---@param original table
---@return table
local function copy_of(original)
  local copy = {}
  for key, item in next, original do
    copy[key] = item
  end
  local metatable = getmetatable(original)
  return type(metatable) == "table" and setmetatable(copy, metatable) or copy
end

---@return table
local function new_table()
  return {}
end

--- What the tape watches, and what the function sees. Each tensor gets a stand-in with the same values, so that the
--- tape can tell it from other uses of the original.
---@param survey tycho.Survey
---@return tycho.Tensor[] sources, any argument
local function prepare(survey)
  local sources, stand_ins = {}, {}
  for i, leaf in ipairs(survey.leaves) do
    local value = rawget(leaf.owner, leaf.key)
    stand_ins[i] = core.is_tensor(value) and core.internal_ops.identity(value) or nil
    sources[i] = stand_ins[i] or value
  end
  return sources, rebuild(survey, stand_ins, copy_of) or survey.root[1]
end

---@param survey tycho.Survey
---@param gradients tycho.Tensor[]
---@param value tycho.Tensor
local function deliver(survey, gradients, value, ...)
  return value, rebuild(survey, gradients, new_table), ...
end

--- Makes a function that gives fn's first result, its gradient for the first argument, and then fn's other results.
---@param fn fun(...): tycho.Tensor, ...
---@return fun(...): tycho.Tensor, any, ...
function autodiff.value_and_grad(fn)
  check.callable("grad", fn)
  return function(first, ...)
    local survey = { root = { type(first) == "number" and core.tensor(first) or first }, leaves = {}, holders = {} }
    explore(survey, survey.root)
    if #survey.leaves == 0 then
      local given = check.has_values(first) and first.dtype or "a " .. type(first)
      check.fail("grad: the first argument must be or hold a float tensor or variable, but is %s", given)
    end
    local sources, argument = prepare(survey)
    return deliver(survey, core.differentiate(sources, fn, argument, ...))
  end
end

--- Makes a function that gives the gradient of fn's first result for the first argument, and then fn's other results.
---@param fn fun(...): tycho.Tensor, ...
---@return fun(...): any, ...
function autodiff.grad(fn)
  local both = autodiff.value_and_grad(fn)
  return function(...)
    return select(2, both(...))
  end
end

--- Makes a function of tensors that computes `forward`, with the gradients that `backward(gradient, output, ...)` gives
--- for the arguments: one each, or nil for zero.
---@param forward fun(...: tycho.Tensor): tycho.Tensor
---@param backward fun(gradient: tycho.Tensor, output: tycho.Tensor, ...: tycho.Tensor): ...
---@return fun(...: tycho.Operand): tycho.Tensor
function autodiff.custom_gradient(forward, backward)
  check.callable("custom_gradient", forward)
  check.callable("custom_gradient", backward)
  return function(...)
    local count, arguments, stopped = select("#", ...), { ... }, {}
    if count == 0 then check.fail "custom_gradient: the function needs an argument" end
    for i = 1, count do
      arguments[i] = core.internal_ops.identity(arguments[i])
      stopped[i] = core.public_ops.stop_gradient(arguments[i])
    end
    return core.attach_gradient(backward, (forward(check.unpack(stopped))), check.unpack(arguments))
  end
end

return autodiff
