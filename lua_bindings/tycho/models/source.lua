--- The folder that a model came from.
local check = require "tycho.check"
local hub = require "tycho.hub"
local json = require "tycho.json"
local paths = require "tycho.paths"
local quoted = require "tycho.shell_word"

---@class tycho.models.Source
---@field name string as the user gave it
---@field folder string
local Source = {}
Source.__index = Source

--- Fetches only config.json, so that a model which cannot run is refused before its weights are downloaded.
---@param name string a folder, or a model on huggingface.co
---@return tycho.models.Source
function Source.open(name)
  return setmetatable({ name = name, folder = hub.folder(name, { required = { "config.json" } }) }, Source)
end

--- Fetches those of the files that the model has.
---@param files string[]
function Source:fetch(files)
  hub.folder(self.name, { required = { "config.json" }, optional = files })
end

---@param file string
---@return string
function Source:path(file)
  return self.folder .. "/" .. file
end

--- The path of a file, if it is there.
---@param file string
---@return string?
function Source:find(file)
  return paths.exists(self:path(file)) and self:path(file) or nil
end

--- The contents of a JSON file, if it is there.
---@param file string
---@return table?
function Source:json(file)
  if not self:find(file) then return nil end
  local contents = json.load(self:path(file), "models.load")
  if type(contents) ~= "table" then check.fail("models.load: %s holds no settings", self:path(file)) end
  return contents
end

local COPY = [[mkdir -p -- "${to%/*}" && { [ "$from" -ef "$to" ] || cp -- "$from" "$to"; } && echo copied]]

--- Copies a file, if it is there, into another folder, which is made if need be.
---@param file string
---@param folder string
function Source:copy(file, folder)
  if not self:find(file) then return end
  local variables = ("exec 2>&1; from=%s to=%s\n"):format(quoted(self:path(file)), quoted(folder .. "/" .. file))
  local pipe = assert(io.popen(variables .. COPY))
  local reply = pipe:read "*a"
  pipe:close()
  if reply ~= "copied\n" then check.fail("save: cannot write %s into %s: %s", file, folder, reply) end
end

return Source
