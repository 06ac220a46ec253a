--- The files that a model came from.
local Folder = require "tycho.folder"
local hub = require "tycho.hub"
local paths = require "tycho.paths"

---@class tycho.models.Source: tycho.Folder
---@field name string as the user gave it, for messages
local Source = setmetatable({}, Folder)
Source.__index = Source

--- Fetches only config.json, so that a model which cannot run is refused before its weights are downloaded.
---@param given string|table<string, string> a folder, a model on huggingface.co, or files' bytes by name
---@return tycho.models.Source
function Source.open(given)
  local is_named = type(given) == "string"
  local place = is_named and hub.folder(given --[[@as string]], { required = { "config.json" } }) or given
  local source = setmetatable(Folder.open("models.load", place), Source) --[[@as tycho.models.Source]]
  source.name = is_named and given --[[@as string]] or "the table"
  return source
end

--- Fetches those of the files that the model has.
---@param files string[]
function Source:fetch(files)
  if type(self.place) == "string" then hub.folder(self.name, { required = { "config.json" }, optional = files }) end
end

--- Copies a file, if it is there, into another folder, which is made if need be.
---@param file string
---@param folder string
function Source:copy(file, folder)
  if not self:has(file) then return end
  local path = folder .. "/" .. file
  paths.make_folder("save", path:match "^(.*/)")
  paths.write("save", path, self:read(file))
end

return Source
