-- One case of one op in one dtype, which can be put to the engine or to the reference.
local ty = require "tycho"
local core = require "tycho_core"
local array = require "spec.ops.reference.array"
local inputs = require "spec.ops.inputs"
local layouts = require "spec.ops.layouts"
local reference = require "spec.ops.reference.init"

local Call = {}
Call.__index = Call

-- The keys of a case that speak to the runner. All others are the op's arguments and options.
local DIRECTIONS = { dtypes = true, gradient = true }

local function argument_keys(case)
  local names = {}
  for key in pairs(case) do
    if type(key) == "string" and not DIRECTIONS[key] then names[#names + 1] = key end
  end
  table.sort(names)
  return array.join(array.map(case, function(_, place) return place end), names)
end

function Call.new(op, case, dtype, device)
  local call = setmetatable({ op = op, case = case, dtype = dtype, device = device, keys = argument_keys(case) }, Call)
  call.operands, call.bytes, call.is_smooth = {}, {}, case.gradient ~= false
  for _, key in ipairs(call.keys) do
    if inputs.is_input(case[key]) then
      local slot = #call.operands + 1
      call.operands[slot], call.bytes[slot] = case[key]:realize(dtype, slot)
      call.is_smooth = call.is_smooth and case[key].is_smooth
    end
  end
  return call
end

-- The positional arguments and the options, with `operands` in place of the descriptions.
function Call:arguments(operands)
  local positional, options, slot = {}, {}, 0
  for _, key in ipairs(self.keys) do
    local value = self.case[key]
    if inputs.is_input(value) then
      slot = slot + 1
      value = operands[slot]
    end
    (type(key) == "string" and options or positional)[key] = value == inputs.DTYPE and self.dtype or value
  end
  return positional, options
end

function Call:tensors(layout)
  return array.map(self.operands, function(operand, slot)
    return layouts[layout](ty.frombytes(self.bytes[slot], operand.dtype, operand.shape, { device = self.device }), slot)
  end)
end

function Call:run(tensors)
  local positional, options = self:arguments(tensors)
  if #tensors == 0 then options.device = self.device end
  positional[#positional + 1] = next(options) and options or nil
  return { (ty[self.op] or core.internal_ops[self.op])(table.unpack(positional)) }
end

function Call:expected(layout)
  local operands = layout == "repeated" and array.map(self.operands, layouts.repeat_values) or self.operands
  local positional, options = self:arguments(operands)
  return { reference[self.op](options, table.unpack(positional)) }
end

local function show(value)
  if value == inputs.DTYPE then return "DTYPE" end
  if type(value) ~= "table" or inputs.is_input(value) then return tostring(value) end
  return "{" .. table.concat(array.map(value, show), ", ") .. "}"
end

function Call:__tostring()
  local arguments = array.map(self.keys, function(key)
    return (type(key) == "string" and key .. " = " or "") .. show(self.case[key])
  end)
  return ("%s(%s) in %s"):format(self.op, table.concat(arguments, ", "), self.dtype)
end

return Call
