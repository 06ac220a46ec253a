--- `ty.register_device`, `ty.with_device`, and the object that a device's callbacks get as `self`.
local core = require "tycho_core"
local check = require "tycho.check"

---@class tycho.Op one use of an op, as `execute` sees it
---@field name string
---@field inputs (tycho.Tensor|false)[] false holds the place of an optional one that is absent
---@field attrs table<string, any>
---@field outputs { dtype: string, shape: integer[] }[] a length that depends on the data is -1
---@field explicit boolean whether it was asked to run here, and did not just follow an input
---@field primitive boolean whether it has no decomposition
---@field gradient_of string? in a backward pass, the op being differentiated
---@field line string? "file:line" of the script, for a device that asks for lines

---@class tycho.DeviceDefinition
---@field over (string|tycho.Device)? the device beneath; the CPU by default
---@field description string?
---@field lines boolean? whether ops carry `line`
---@field copy_to (fun(self: tycho.Device, tensor: tycho.Tensor): tycho.Tensor)?
---@field copy_from (fun(self: tycho.Device, tensor: tycho.Tensor): tycho.Tensor)?
---@field execute (fun(self: tycho.Device, op: tycho.Op): tycho.Tensor, ...)?
---@field synchronize fun(self: tycho.Device)?
---@field release fun(self: tycho.Device, payload: any)?
---@field delete fun(self: tycho.Device)?

---@class tycho.Device
---@field name string
---@field over string
---@field wrap fun(self: tycho.Device, payload: any, dtype: string?, shape: integer[]?): tycho.Tensor
---@field unwrap fun(self: tycho.Device, tensor: any): any
---@field forward fun(self: tycho.Device, op: tycho.Op): tycho.Tensor, ...
---@field decompose fun(self: tycho.Device, op: tycho.Op): tycho.Tensor, ...
---@field close fun(self: tycho.Device)
---@field [any] any a device may keep its own state here
local Device = {
  wrap = core.wrap,
  unwrap = core.unwrap,
  forward = core.forward,
  decompose = core.decompose,
  close = core.close_device,
}

local metatable = {
  __index = Device,
  __name = "tycho.device",
  __close = core.close_device,
  __tostring = function(device) return device.name end,
}

--- In the order that the binding keeps them, after the object itself.
local CALLBACKS = { "copy_to", "copy_from", "execute", "synchronize", "release", "delete" }

---@param device tycho.Device
---@param name string
---@param definition tycho.DeviceDefinition?
local function register(device, name, definition)
  local defaults, callbacks = { over = check.none, description = "", lines = false }, { device }
  for _, key in ipairs(CALLBACKS) do
    defaults[key] = check.none
  end
  local given = check.options("register_device", definition, defaults)
  for place, key in ipairs(CALLBACKS) do
    if given[key] ~= nil then check.callable("register_device: " .. key, given[key]) end
    callbacks[place + 1] = given[key]
  end
  device.name, device.over = core.add_device(callbacks, name, given.over or "cpu", given.description, given.lines)
end

---@param name string
---@param definition tycho.DeviceDefinition?
---@return tycho.Device
local function register_device(name, definition)
  local device = setmetatable({ name = tostring(name) }, metatable)
  local succeeded, failure = pcall(register, device, name, definition)
  if not succeeded and collectgarbage "isrunning" then
    -- Garbage may be all that holds a closed device's name or place. Tensors inside a payload take a second cycle.
    collectgarbage()
    collectgarbage()
    succeeded, failure = pcall(register, device, name, definition)
  end
  if succeeded then return device end
  if type(definition) == "table" and definition.delete then pcall(definition.delete, device) end
  error(failure, 0)
end

--- Calls `fn(...)`. The ops in it that name no device run on this one.
---@param device string|tycho.Device
---@param fn function
---@return any ...
local function with_device(device, fn, ...)
  check.callable("with_device", fn)
  return core.with_device(device, fn, ...)
end

return { register = register_device, with = with_device }
