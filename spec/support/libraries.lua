-- The op libraries of the configuration under test.
local libraries = {}

function libraries.path(name) return assert(package.searchpath(name, package.cpath)) end

return libraries
