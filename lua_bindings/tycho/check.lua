--- Argument checks for the package's Lua modules. Each error names the caller and carries the script's position.
local core = require "tycho_core"

local check = {}

--- Raises an error at the nearest line of the script.
---@param message string a format for the other arguments
function check.fail(message, ...)
  core.fail(message:format(...))
end

--- Writes a shape as the engine's messages do: `[2, 3]`.
---@param shape integer[]
---@return string
function check.shape_text(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

--- A tensor's shape. Refuses one of a graph whose rank is not known.
---@param caller string
---@param x tycho.Tensor
---@return integer[]
function check.shape(caller, x)
  local shape = x.shape
  if not shape then check.fail("%s: the rank is not known; assert_shape can give it", caller) end
  return shape
end

--- Whether a value is a tensor or a variable.
---@param value any
---@return boolean
function check.has_values(value)
  return core.is_tensor(value) or core.is_variable(value)
end

--- Whether a value is a table with no metatable, and so is data and not an object.
---@param value any
---@return boolean
function check.is_plain_table(value)
  return type(value) == "table" and getmetatable(value) == nil
end

--- Calls a function of the engine for `caller`, whose name replaces that function's in an error.
---@param caller string
---@param fn fun(...): any
---@return any
function check.on_behalf(caller, fn, ...)
  local succeeded, result = pcall(fn, ...)
  if succeeded then return result end
  local name, cause = (type(result) == "string" and result or ""):match "%f[%w]([%a_]+): (.*)"
  if core[name] or core.public_ops[name] or core.internal_ops[name] then check.fail("%s: %s", caller, cause) end
  error(result, 0) -- a callback's own
end

--- An operand as a tensor or variable that can be used many times. A donated one is taken, as an op would take it.
---@param value tycho.Operand
---@param caller string? named in an error
---@return tycho.Tensor
function check.tensor(value, caller)
  if not check.has_values(value) then return check.on_behalf(caller or "tensor", core.tensor, value) end
  ---@cast value tycho.Tensor
  return core.is_donated(value) and core.internal_ops.identity(value) or value
end

--- Stands among the defaults of `check.options` for an option that has none.
check.none = {}

--- The options over their defaults. Refuses a key that has no default, and a value of another type than its default.
---@param caller string
---@param options table?
---@param defaults table<string, any>
---@return table<string, any>
function check.options(caller, options, defaults)
  if options ~= nil and type(options) ~= "table" then
    check.fail("%s: the options must be a table, not a %s", caller, type(options))
  end
  local merged = {}
  for key, default in pairs(defaults) do
    if default ~= check.none then merged[key] = default end
  end
  for key, value in pairs(options or {}) do
    if defaults[key] == nil then check.fail("%s: unknown option '%s'", caller, tostring(key)) end
    if merged[key] ~= nil and type(value) ~= type(merged[key]) then
      check.fail("%s: %s must be a %s, not a %s", caller, key, type(merged[key]), type(value))
    end
    merged[key] = value
  end
  return merged
end

--- Refuses anything but a whole number of at least `least`.
---@param caller string
---@param name string
---@param value any
---@param least integer
---@return integer
function check.count(caller, name, value, least)
  if type(value) ~= "number" or value % 1 ~= 0 or value < least then
    check.fail("%s: %s must be an integer of at least %d, not %s", caller, name, least, tostring(value))
  end
  return math.floor(value)
end

--- Refuses what cannot be called.
---@param caller string
---@param fn any
function check.callable(caller, fn)
  local metatable = getmetatable(fn)
  if type(fn) ~= "function" and not (type(metatable) == "table" and metatable.__call) then
    check.fail("%s: needs a function, not a %s", caller, type(fn))
  end
end

-- ---- What differs in LuaJIT ----

--- `setmetatable`, for an object that has `__len`. LuaJIT ignores that on a table, so there a userdata stands for it.
---@param fields table
---@param metatable table
---@return any
function check.with_length(fields, metatable)
  local proxy = newproxy and newproxy(true) ---@diagnostic disable-line: deprecated, undefined-global
  if not proxy then return setmetatable(fields, metatable) end
  local own = getmetatable(proxy)
  own.__index, own.__newindex = fields, fields
  for event, handler in pairs(metatable) do
    own[event] = handler
  end
  return proxy
end

--- `table.unpack`, which LuaJIT has under another name.
check.unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated, undefined-global

return check
