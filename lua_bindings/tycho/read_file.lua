local check = require "tycho.check"

--- The bytes of a file.
---@param caller string named in an error
---@param path string
---@return string
return function(caller, path)
  if type(path) ~= "string" then check.fail("%s: the path must be a string, not a %s", caller, type(path)) end
  local file, problem = io.open(path, "rb")
  if not file then check.fail("%s: %s", caller, problem) end
  ---@cast file -nil
  local bytes, cause = file:read "*a"
  file:close()
  if not bytes then check.fail("%s: %s: %s", caller, path, cause) end
  return bytes
end
