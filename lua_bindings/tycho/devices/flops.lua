--- The floating-point operations in a primitive or elementwise op, from its shapes. A multiply-add counts as two, an
--- elementwise op as one for each element however dear it is, and moving or converting data as none.
local common = require "tycho.devices.common"

local count = common.count

---@type table<string, fun(inputs: any[], result: tycho.devices.Shaped, attrs: table): number>
local rules = {}

function rules.matmul(inputs, result)
  return 2.0 * count(result) * count(inputs[1], inputs[1].ndim)
end

function rules.conv2d(inputs, result)
  return count(result) * (2.0 * count(inputs[2], 2) + (inputs[3] and 1 or 0))
end

function rules.conv_transpose2d(inputs, result)
  return 2.0 * count(inputs[1]) * count(inputs[2], 2) + (inputs[3] and count(result) or 0)
end

function rules.conv2d_weight_gradient(inputs, result)
  return 2.0 * count(inputs[2]) * count(result, 2)
end

function rules.avg_pool2d(_, result, attrs)
  return count(result) * attrs.kernel[1] * attrs.kernel[#attrs.kernel]
end

function rules.avg_pool2d_gradient(inputs, _, attrs)
  return rules.avg_pool2d(inputs, inputs[2], attrs)
end

function rules.put_add(inputs)
  return count(inputs[3])
end

function rules.sum(inputs)
  return count(inputs[1])
end

function rules.astype()
  return 0
end

rules.max_pool2d, rules.scatter_add, rules.clone = rules.avg_pool2d, rules.put_add, rules.astype
rules.prod, rules.min, rules.max, rules.cumsum = rules.sum, rules.sum, rules.sum, rules.sum

---@param op tycho.Op
---@return number
return function(op)
  local result, rule = op.outputs[1], rules[op.name]
  if not common.is_float(result) then return 0 end
  if rule then return rule(op.inputs, result, op.attrs) end
  return common.row(op).elementwise and count(result) or 0
end
