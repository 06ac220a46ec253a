--- `ty.load_library`.
local core = require "tycho_core"

---@class tycho.Library
---@field ops string[]
---@field devices string[]

---@param ty table<string, any> the module, which gains a function for each op
---@return fun(path: string): tycho.Library
return function(ty)
  return function(path)
    local ops, devices, functions = core.load_library(path, ty, core.methods)
    for name, op in pairs(functions) do
      if not core.public_ops[name] then core.public_ops[name], ty[name], core.methods[name] = op, op, op end
    end
    return { ops = ops, devices = devices }
  end
end
