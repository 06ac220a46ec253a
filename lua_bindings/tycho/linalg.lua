--- Linear algebra over LAPACK. Its ops are an op library, which requiring this module loads.
local ty = require "tycho"
local check = require "tycho.check"

local path, places = package.searchpath("tycho_linalg", package.cpath)
if not path then check.fail("tycho.linalg: its op library is not on package.cpath:\n\t%s", places) end

local linalg = {}
for _, name in ipairs(ty.load_library(path --[[@as string]]).ops) do
  linalg[name] = ty[name]
end

return linalg --[[@as tycho.Linalg]]
