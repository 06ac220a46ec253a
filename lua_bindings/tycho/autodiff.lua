--- Gradients of Lua functions, with respect to a tensor, a variable or a nested table of them.
local core = require "tycho_core"
local check = require "tycho.check"

local autodiff = {}

---@param value any
---@return boolean
local function is_float(value)
  return check.has_values(value) and value.dtype:find "float" ~= nil
end

--- Collects the float leaves under `value`. Each tensor is replaced by a new one of the same values, so that the tape can
--- tell it from other uses of the original. Gives what the function should see, and a tree of places in `sources`.
---@param value any
---@param sources tycho.Tensor[]
---@param open table<table, boolean> the tables being visited
---@return any argument, integer|table|nil places
local function collect(value, sources, open)
  if is_float(value) then
    sources[#sources + 1] = core.is_variable(value) and value or core.internal_ops.identity(value)
    return sources[#sources], #sources
  end
  if type(value) ~= "table" or open[value] then return value, nil end
  open[value] = true
  local copy, places, has_changed = {}, nil, false
  for key, item in next, value do
    local place
    copy[key], place = collect(item, sources, open)
    has_changed = has_changed or not rawequal(copy[key], item) and place ~= nil
    if place then
      places = places or {}
      places[key] = place
    end
  end
  open[value] = nil
  return has_changed and setmetatable(copy, getmetatable(value)) or value, places
end

---@param places integer|table
---@param gradients tycho.Tensor[]
---@return any
local function arrange(places, gradients)
  if type(places) == "number" then return gradients[places] end
  for key, place in pairs(places) do
    places[key] = arrange(place, gradients)
  end
  return places
end

---@param places integer|table
---@param gradients tycho.Tensor[]
---@param value tycho.Tensor
local function deliver(places, gradients, value, ...)
  return value, arrange(places, gradients), ...
end

---@param caller string
---@param fn any
local function check_callable(caller, fn)
  local metatable = getmetatable(fn)
  if type(fn) ~= "function" and not (type(metatable) == "table" and metatable.__call) then
    check.fail("%s: needs a function, not a %s", caller, type(fn))
  end
end

--- Makes a function that gives fn's first result, its gradient for the first argument, and then fn's other results.
---@param fn fun(...): tycho.Tensor, ...
---@return fun(...): tycho.Tensor, any, ...
function autodiff.value_and_grad(fn)
  check_callable("grad", fn)
  return function(first, ...)
    local sources = {}
    local argument, places = collect(type(first) == "number" and core.tensor(first) or first, sources, {})
    if not places then
      local given = check.has_values(first) and first.dtype or "a " .. type(first)
      check.fail("grad: the first argument must be or hold a float tensor or variable, but is %s", given)
    end
    return deliver(places --[[@as table]], core.differentiate(sources, fn, argument, ...))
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
  check_callable("custom_gradient", forward)
  check_callable("custom_gradient", backward)
  local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated, undefined-global
  return function(...)
    local count, arguments, stopped = select("#", ...), { ... }, {}
    if count == 0 then check.fail "custom_gradient: the function needs an argument" end
    for i = 1, count do
      arguments[i] = core.internal_ops.identity(arguments[i])
      stopped[i] = core.public_ops.stop_gradient(arguments[i])
    end
    return core.attach_gradient(backward, (forward(unpack(stopped))), unpack(arguments))
  end
end

return autodiff
