--- A device that raises at the first op that makes a NaN or an infinity. One that an op only passes on is not its
--- fault: masks hold infinities on purpose.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.devices.common"

---@param x tycho.Tensor
---@return tycho.Tensor
local function is_not_finite(x)
  return ty.bor(x:isnan(), x:isinf())
end

local FAULTS = {
  { name = "a NaN", is_at = ty.isnan, is_excused_by = ty.isnan },
  { name = "an infinity", is_at = ty.isinf, is_excused_by = is_not_finite },
}

--- An elementwise op is excused only at the places where an input was bad, and any other op everywhere.
---@param self tycho.Device
---@param op tycho.Op
---@param result tycho.Tensor
---@param fault table
---@return boolean
local function has_made(self, op, result, fault)
  local is_new = fault.is_at(result)
  if not is_new:any():item() then return false end
  for _, input in ipairs(op.inputs) do
    if common.is_float(input) then
      local is_excused = fault.is_excused_by(self:unwrap(input))
      is_new = ty.band(is_new, ty.bnot(common.row(op).elementwise and is_excused or is_excused:any()))
    end
  end
  return is_new:any():item() == true
end

---@param self tycho.Device
---@param op tycho.Op
---@param result tycho.Tensor
local function inspect(self, op, result)
  for _, fault in ipairs(FAULTS) do
    if has_made(self, op, result, fault) then
      local pass = op.gradient_of and ", in the gradient of " .. op.gradient_of or ""
      error(("%s: %s made %s in %s on %s%s"):format(
        op.line or "?", op.name, fault.name, common.describe(result), self.name, pass), 0)
    end
  end
end

---@param self tycho.Device
---@param op tycho.Op
local function execute(self, op)
  local results = { self:forward(op) }
  for _, result in ipairs(results) do
    if common.is_float(result) and not common.is_view[op.name] then inspect(self, op, self:unwrap(result)) end
  end
  return check.unpack(results)
end

---@param options { name: string?, over: string|tycho.Device? }?
---@return tycho.Device
return function(options)
  local given = common.options("checked", options, {})
  return ty.register_device(given.name, {
    over = given.over,
    description = "raises at a new NaN or infinity",
    lines = true,
    execute = execute,
  })
end
