--- Loops and branches on tensors: nodes inside a build or a compiled function, and Lua's own everywhere else.
local core = require "tycho_core"
local check = require "tycho.check"
local graph = require "tycho.graph"

local control = {}

--- Tensors as they are, a variable's present value, and tensors made from anything else.
---@param caller string
---@return tycho.Tensor ...
local function as_tensors(caller, ...)
  local values = { ... }
  for i = 1, select("#", ...) do
    if values[i] == nil then check.fail("%s: value %d is nil", caller, i) end
    if type(values[i]) == "table" and check.has_values((select(2, next(values[i])))) then
      check.fail("%s: value %d is a table of tensors; give them as separate values", caller, i)
    end
    values[i] = core.is_variable(values[i]) and values[i]:read() or check.tensor(values[i], caller)
  end
  return check.unpack(values)
end

---@param caller string
---@param fn function
---@return function
local function giving_tensors(caller, fn)
  return function(...) return as_tensors(caller, fn(...)) end
end

--- Makes each value a tensor of its own, as a node's outputs are, so that writing to it changes no other.
---@param values tycho.Tensor[]
---@param owned tycho.Tensor[] those that are so already, which stay writable without a copy
---@return tycho.Tensor[]
local function own(values, owned)
  for i, value in ipairs(values) do
    if value ~= owned[i] then values[i] = core.internal_ops.identity(value) end
  end
  return values
end

---@param caller string
---@param condition tycho.Operand?
---@return tycho.Tensor
local function as_condition(caller, condition)
  if condition == nil then check.fail("%s: the condition is nil", caller) end
  return (as_tensors(caller, condition))
end

---@param caller string
---@param condition tycho.Operand
---@return boolean
local function holds(caller, condition)
  local tensor = as_condition(caller, condition)
  if tensor.size ~= 1 then
    check.fail("%s: a condition must be one element, not %s", caller, check.shape_text(tensor.shape))
  end
  local value = tensor:item()
  return value ~= false and value ~= 0
end

---@param shape integer[]
---@param declared integer[]|false
---@return boolean
local function conforms(shape, declared)
  for axis, dim in ipairs(declared or {}) do
    if dim ~= -1 and dim ~= shape[axis] then return false end
  end
  return not declared or #shape == #declared
end

--- Holds an eager loop to the rule that a graph's has, so that one works where the other does.
---@param initial tycho.Tensor[]
---@param shapes (integer[]|false)[]
---@return fun(source: string, values: tycho.Tensor[]): tycho.Tensor[]
local function checker_of(initial, shapes)
  local dtypes, declared = {}, {}
  for i, value in ipairs(initial) do
    dtypes[i], declared[i] = value.dtype, shapes[i] == nil and value.shape or shapes[i]
  end
  return function(source, values)
    if #values ~= #dtypes then check.fail("while_loop: the body gives %d values, not %d", #values, #dtypes) end
    for i, value in ipairs(values) do
      if value.dtype ~= dtypes[i] or not conforms(value.shape, declared[i]) then
        check.fail("while_loop: value %d is %s %s, but %s gives %s %s", i, dtypes[i],
          declared[i] and check.shape_text(declared[i]) or "of any shape", source, value.dtype,
          check.shape_text(value.shape))
      end
    end
    return values
  end
end

---@param shapes table
---@param count integer of the loop's values
local function check_shapes(shapes, count)
  for place, shape in pairs(shapes) do
    if type(place) ~= "number" or place % 1 ~= 0 or place < 1 or place > count then
      check.fail("while_loop: shapes has the key %s, but the values are 1 to %d", tostring(place), count)
    end
    if shape and type(shape) ~= "table" then
      check.fail("while_loop: shapes[%d] must be a shape or false, not a %s", place, type(shape))
    end
  end
end

--- Replaces the values with `body(values...)` for as long as `condition(values...)` holds, and gives the last ones.
---@param condition fun(...: tycho.Tensor): tycho.Operand
---@param body fun(...: tycho.Tensor): ...
---@param initial tycho.Operand[]
---@param options { shapes: (integer[]|false)[]? }? what holds of a value's shape in every iteration; -1 is any length
---@return tycho.Tensor ...
function control.while_loop(condition, body, initial, options)
  check.callable("while_loop", condition)
  check.callable("while_loop", body)
  local shapes = check.options("while_loop", options, { shapes = {} }).shapes
  if type(initial) ~= "table" or #initial == 0 then check.fail "while_loop: needs a list of initial values" end
  check_shapes(shapes, #graph.list("while_loop", initial))
  local values, step = { as_tensors("while_loop", check.unpack(initial)) }, giving_tensors("while_loop", body)
  if core.is_building() then
    return core.while_loop(function(...) return as_condition("while_loop", condition(...)) end, step, values, shapes)
  end
  local checked = checker_of(values, shapes)
  values = own(checked("the start", values), {})
  while holds("while_loop", condition(check.unpack(values))) do
    values = own(checked("the body", { step(check.unpack(values)) }), values)
  end
  return check.unpack(values)
end

--- Gives the results of `if_true()` or of `if_false()`. Only the chosen one runs.
---@param condition tycho.Operand
---@param if_true fun(): ...
---@param if_false fun(): ...
---@return tycho.Tensor ...
function control.cond(condition, if_true, if_false)
  check.callable("cond", if_true)
  check.callable("cond", if_false)
  if core.is_building() then
    return core.cond(giving_tensors("cond", if_true), giving_tensors("cond", if_false), as_condition("cond", condition))
  end
  return check.unpack(own({ as_tensors("cond", (holds("cond", condition) and if_true or if_false)()) }, {}))
end

return control
