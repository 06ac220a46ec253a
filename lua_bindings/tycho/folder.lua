--- Files by name: a folder on disk, or a table of their bytes, which serves where there is no access to files.
local ty = require "tycho"
local check = require "tycho.check"
local json = require "tycho.json"
local paths = require "tycho.paths"

---@class tycho.Folder
---@field place string|table<string, string>
---@field caller string named in an error
local Folder = {}
Folder.__index = Folder

---@param caller string
---@param place string|table<string, string>
---@return tycho.Folder
function Folder.open(caller, place)
  if type(place) ~= "table" then
    paths.check(caller, place)
    return setmetatable({ place = place, caller = caller }, Folder)
  end
  local files = {}
  for file, bytes in pairs(place) do
    if type(file) ~= "string" or type(bytes) ~= "string" then
      check.fail("%s: a table must give each file's bytes as a string, under its name", caller)
    end
    files[file] = bytes
  end
  return setmetatable({ place = files, caller = caller }, Folder)
end

--- What messages call a file.
---@param file string
---@return string
function Folder:path(file)
  return type(self.place) == "table" and file or self.place .. "/" .. file
end

---@param file string
---@return boolean
function Folder:has(file)
  if type(self.place) == "table" then return self.place[file] ~= nil end
  return paths.exists(self:path(file))
end

---@param file string
---@return string
function Folder:read(file)
  if type(self.place) == "string" then return paths.read(self.caller, self:path(file)) end
  if not self:has(file) then check.fail("%s: the table has no %s", self.caller, file) end
  return self.place[file]
end

--- The object or list in a JSON file, if the file is there.
---@param file string
---@return table?
function Folder:json(file)
  if not self:has(file) then return nil end
  local contents = json.decode(self:read(file), self.caller .. ": " .. self:path(file))
  if type(contents) ~= "table" then check.fail("%s: %s holds no settings", self.caller, self:path(file)) end
  return contents
end

---@param file string in safetensors
---@return table<string, tycho.Tensor>
function Folder:tensors(file)
  if type(self.place) == "string" then return ty.load(self:path(file)) --[[@as table]] end
  return ty.decode(self:read(file), "safetensors") --[[@as table]]
end

--- Lets go of the bytes of weights, once they are tensors.
function Folder:forget_tensors()
  local files = self.place
  if type(files) ~= "table" then return end
  for file in pairs(files) do
    if file:find "%.safetensors$" then files[file] = nil end
  end
end

return Folder
