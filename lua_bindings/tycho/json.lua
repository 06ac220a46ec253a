--- Reads the JSON that comes with models. A member that is null is left out; any other null is `json.null`.
--- A whole number up to 2^53 is a Lua integer, however it is spelled.
local native = require "tycho_json" ---@type tycho.NativeJson
local check = require "tycho.check"
local paths = require "tycho.paths"

local BYTE_ORDER_MARK = "\239\187\191"

local json = { null = native.null }

---@param text string
---@param place string? named in an error
---@return any
function json.decode(text, place)
  if type(text) ~= "string" then check.fail("json.decode: needs a string, not a %s", type(text)) end
  local value, problem = native.decode(text:sub(1, 3) == BYTE_ORDER_MARK and text:sub(4) or text)
  if problem then check.fail("%s: not JSON in UTF-8: %s", place or "json.decode", problem) end
  return value
end

---@param path string
---@param caller string? named in an error
---@return any
function json.load(path, caller)
  caller = caller or "json.load"
  return json.decode(paths.read(caller, path), caller .. ": " .. path)
end

return json
