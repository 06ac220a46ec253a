--- Tycho's tensors and the functions on them. Every op is both a function here and a method.
local core = require "tycho_core"
local autodiff = require "tycho.autodiff"
local derived = require "tycho.derived"

---@type tycho
local ty = { version = core.version } ---@diagnostic disable-line: missing-fields

---@param functions table<string, function>
local function add_methods(functions)
  for name, method in pairs(functions) do
    ty[name], core.methods[name] = method, method
  end
end

add_methods(core.public_ops)
add_methods(derived)
for name in ("item totable tobytes to move donate free"):gmatch "%S+" do
  add_methods { [name] = core[name] }
end
for name in ("tensor frombytes variable is_tensor is_variable seed random_state"):gmatch "%S+" do
  ty[name] = core[name]
end
for name in ("configure memory trim devices ops now load save decode encode"):gmatch "%S+" do
  ty[name] = core[name]
end
for name, transform in pairs(autodiff) do
  ty[name] = transform
end

core.install(debug and debug.getinfo(1, "S").source:match "^(.*)init%.lua$" or "", function(tensor)
  return require "tycho.format"(tensor)
end)

return ty
