--- A model's config.json, over the defaults that transformers gives it.
local check = require "tycho.check"
local named = require "tycho.named"

local config = {}

--- The metatable keeps a module from searching its config for parameters.
local Config = {}

--- A value of a JSON file, as a message shows it.
---@param value any
---@return string
local function shown(value)
  if type(value) == "table" then return "{...}" end
  return type(value) == "string" and ("%q"):format(value) or tostring(value)
end

--- Raises the error for a setting that is not implemented.
---@param file string
---@param key string|number
---@param value any
function config.refuse(file, key, value)
  check.fail("models: %s asks for %s = %s, which is not supported", file, key, shown(value))
end

--- Refuses the settings that have another value than the only one that is implemented. False also stands for empty.
---@param file string
---@param given table
---@param fixed table<string, any>
function config.insist(file, given, fixed)
  for _, key in ipairs(named.sorted_keys(fixed)) do
    local value = given[key]
    local is_empty = value == nil or type(value) == "table" and next(value) == nil
    if not is_empty and value ~= fixed[key] then config.refuse(file, key, value) end
  end
end

--- The entry of `choices` that a setting names.
---@generic T
---@param given table
---@param key string
---@param choices table<string, T>
---@return T
function config.choose(given, key, choices)
  if choices[given[key]] == nil then
    local known = table.concat(named.sorted_keys(choices), ", ")
    check.fail("models: %s = %s is not supported; the choices are %s", key, shown(given[key]), known)
  end
  return choices[given[key]]
end

--- A setting that must be a whole number from 1.
---@param given table
---@param key string
---@return integer
function config.count(given, key)
  return check.count("models: config.json", key, given[key], 1)
end

--- The width of one of a number of heads.
---@param given table
---@param whole string the key of what is divided
---@param parts string the key of how many share it
---@return integer
function config.share(given, whole, parts)
  if given[whole] % config.count(given, parts) ~= 0 then
    check.fail("models: config.json: %s = %d does not divide %s = %d", parts, given[parts], whole, given[whole])
  end
  return math.floor(given[whole] / given[parts])
end

--- The settings over their defaults. Each must have its default's type, and be a count if that is one.
---@param given table
---@param defaults table<string, any>
---@return table<string, any>
function config.complete(given, defaults)
  local settings = setmetatable({}, Config)
  for key, value in pairs(given) do
    settings[key] = value
  end
  for key, default in pairs(defaults) do
    if given[key] == nil then settings[key] = default end
    if type(settings[key]) ~= type(default) then
      check.fail("models: config.json: %s must be a %s, not %s", key, type(default), shown(given[key]))
    end
    local is_count = type(default) == "number" and default >= 1
    if is_count then settings[key] = config.count(settings, key) end
  end
  return settings
end

return config
