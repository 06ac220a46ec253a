--- Linear algebra over LAPACK. Its ops are an op library, which requiring this module loads.
local ty = require "tycho"
local check = require "tycho.check"

-- A host may have loaded it already, which is the only way into a sandbox.
if not rawget(ty, "lstsq") then
  if not package then check.fail "tycho.linalg: the host has not loaded its op library" end
  local path, places = package.searchpath("tycho_linalg", package.cpath)
  if not path then check.fail("tycho.linalg: its op library is not on package.cpath:\n\t%s", places) end
  ty.load_library(path --[[@as string]])
end

local linalg = {}
for name in ("solve inv det lstsq cholesky qr svd eigh"):gmatch "%S+" do
  linalg[name] = ty[name]
end

return linalg --[[@as tycho.Linalg]]
