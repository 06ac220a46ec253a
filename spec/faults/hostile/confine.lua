-- Keeps the package in the working folder and off the network, whatever it is given.
local ty = require "tycho"
local core = require "tycho_core"

local function stays_inside(path)
  return type(path) ~= "string" or not (path:find "^/" or path:find("..", 1, true))
end

local function guard(owner, name, place)
  local unguarded = owner[name]
  owner[name] = function(...)
    assert(stays_inside((select(place, ...))), "outside the working folder")
    return unguarded(...)
  end
end

for name, place in pairs { load = 1, save = 1, save_bytes = 1, make_folder = 1, load_graph = 1, save_graph = 2 } do
  guard(core, name, place)
end
ty.load, ty.save = core.load, core.save
guard(io, "open", 1)
rawset(io, "popen", function() error "no other programs" end)
package.loaded["tycho.hub"] = { folder = function(name) return name end }

local load_library, linalg = core.load_library, package.searchpath("tycho_linalg", package.cpath)
function core.load_library(path, ...)
  return load_library(type(path) == "string" and path ~= linalg and "./absent.so" or path, ...)
end

return stays_inside
