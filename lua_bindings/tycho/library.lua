--- `ty.load_library`.
local core = require "tycho_core"

---@param add_methods fun(functions: table<string, function>)
---@return fun(path: string): { ops: string[], devices: string[] }
return function(add_methods)
  return function(path)
    local ops, devices, functions = core.load_library(path)
    add_methods(functions)
    return { ops = ops, devices = devices }
  end
end
