--- A chain of modules.
local check = require "tycho.check"
local named = require "tycho.named"
local Module = require "tycho.nn.module"

--- Its layers are its list items: `model[1]` is the first, whose parameters are named `0.weight` and so on.
---@class tycho.nn.Sequential: tycho.nn.Module
---@overload fun(...): any
local Sequential = Module:extend "Sequential"

---@param layers (tycho.nn.Module|function)[]
function Sequential:init(layers, ...)
  if not named.is_list(layers) or Module.is_module(layers) or select("#", ...) > 0 then
    check.fail "Sequential: takes one list, as in nn.Sequential { first, second }"
  end
  for i, layer in ipairs(layers) do
    if not Module.is_module(layer) and type(layer) ~= "function" then
      local given = type(layer) == "table" and layer.class_name and "the class " .. layer.class_name
      check.fail("Sequential: item %d must be a module or a function, not %s", i, given or ("a " .. type(layer)))
    end
    self[i] = layer
  end
end

--- Gives each layer the first result of the one before.
---@param x any
---@return any
function Sequential:forward(x)
  for _, layer in ipairs(self) do
    x = layer(x)
  end
  return x
end

return Sequential
