--- What the package's Lua modules ask of the file system.
local core = require "tycho_core"
local check = require "tycho.check"

local paths = {}

--- A sandbox gives the package no `io`.
---@param caller string
function paths.check_access(caller)
  if not io then check.fail("%s: the host allows no access to files", caller) end
end

---@param path string
---@return boolean
function paths.exists(path)
  local file = io and io.open(path, "rb")
  return file ~= nil and file:close() ~= nil
end

---@param path string
---@return boolean
function paths.is_folder(path) return path ~= "" and paths.exists(path .. "/.") end

--- Refuses what the system would not take as it is.
---@param caller string
---@param path any
function paths.check(caller, path)
  paths.check_access(caller)
  if type(path) ~= "string" then check.fail("%s: the path must be a string, not a %s", caller, type(path)) end
  if path:find("\0", 1, true) then check.fail("%s: the path has a NUL byte", caller) end
end

--- The bytes of a file.
---@param caller string named in an error
---@param path string
---@return string
function paths.read(caller, path)
  paths.check(caller, path)
  local file, problem = io.open(path, "rb")
  if not file then check.fail("%s: %s", caller, problem) end
  ---@cast file -nil
  local bytes, cause = file:read "*a"
  file:close()
  if not bytes then check.fail("%s: %s: %s", caller, path, cause) end
  return bytes
end

--- Replaces a file in one step, or leaves it as it was.
---@param caller string named in an error
---@param path string
---@param bytes string
function paths.write(caller, path, bytes)
  paths.check(caller, path)
  local problem = core.save_bytes(path, bytes)
  if problem then check.fail("%s: %s", caller, problem) end
end

---@param caller string named in an error
---@param path string
function paths.make_folder(caller, path)
  paths.check(caller, path)
  local problem = core.make_folder(path)
  if problem then check.fail("%s: %s", caller, problem) end
end

return paths
