--- What the layers share: making parameters and checking inputs.
local ty = require "tycho"
local check = require "tycho.check"

local common = {}

--- A parameter drawn uniformly between -bound and bound.
---@param shape integer[]
---@param bound number
---@return tycho.Variable
function common.uniform(shape, bound)
  return common.parameter((ty.rand(shape):donate() - 0.5):donate() * (2 * bound))
end

--- A variable that is the only holder of a new tensor's buffer, so that its first update is in place too.
---@param value tycho.Tensor
---@return tycho.Variable
function common.parameter(value)
  local variable = ty.variable(value)
  value:free()
  return variable
end

--- Refuses a tensor whose shape is not `wanted`, in which a string or a graph's -1 stands for any length.
---@param caller string
---@param name string
---@param value any
---@param wanted (integer|string)[]
---@return tycho.Tensor
function common.shaped(caller, name, value, wanted)
  if value == nil then check.fail("%s: missing %s", caller, name) end
  local tensor = check.tensor(value, caller)
  local shape = check.shape(caller, tensor)
  local fits = #shape == #wanted
  for axis, length in ipairs(wanted) do
    fits = fits and (type(length) == "string" or shape[axis] == length or shape[axis] == -1 or length == -1)
  end
  if not fits then
    check.fail("%s: %s must be %s, not %s", caller, name, check.shape_text(wanted), check.shape_text(shape))
  end
  return tensor
end

--- The lengths of x's leading axes and then more: a table if they are known, and a tensor if a graph must compute them.
---@param x tycho.Tensor
---@param leading integer[] the axes
---@param ... integer
---@return tycho.Operand
function common.shape_from(x, leading, ...)
  local lengths = {}
  for i, axis in ipairs(leading) do
    lengths[i] = x.shape[axis]
    if lengths[i] == -1 then return ty.concat { x:shape_of(leading), ty.tensor({ ... }, { dtype = "int64" }) } end
  end
  for _, length in ipairs { ... } do
    lengths[#lengths + 1] = length
  end
  return lengths
end

---@param caller string
---@param origin any
function common.check_origin(caller, origin)
  if origin ~= 0 and origin ~= 1 then check.fail("%s: origin must be 0 or 1, not %s", caller, origin) end
end

--- Class labels or rows as a tensor. Lua numbers become integers, and a tensor must hold integers already.
---@param caller string
---@param name string
---@param value tycho.Operand
---@return tycho.Tensor
function common.positions(caller, name, value)
  local tensor = check.has_values(value) and check.tensor(value)
    or check.on_behalf(caller .. ": " .. name, ty.tensor, value, { dtype = "int64" })
  if not tensor.dtype:find "int" then
    check.fail("%s: %s must have an integer dtype such as int64, not %s", caller, name, tensor.dtype)
  end
  return tensor
end

--- `ty.attention`, whose weights go through a Dropout layer while that is training.
---@param q tycho.Tensor
---@param k tycho.Tensor
---@param v tycho.Tensor
---@param options table
---@param dropout tycho.nn.Module?
---@return tycho.Tensor
function common.attend(q, k, v, options, dropout)
  if not (dropout and dropout.p > 0 and dropout.training) then return ty.attention(q, k, v, options) end
  -- Attending to the identity gives the weights themselves, masked by the op's own rules.
  local identity = ty.eye(k:shape_of(-2), { dtype = k.dtype, device = k.device })
  return dropout(ty.attention(q, k, identity, options)):matmul(v)
end

return common
