-- Every op in plain Lua, from its definition. Nothing here calls the engine.
local reference = {}

for family in ("elementwise reduce shape index product image random"):gmatch "%S+" do
  for name, definition in pairs(require("spec.ops.reference." .. family)) do
    reference[name] = definition
  end
end

return reference
