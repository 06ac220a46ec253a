--- Tycho's tensors and the functions on them. Every op is both a function here and a method.
local core = require "tycho_core"
local autodiff = require "tycho.autodiff"
local compile = require "tycho.compile"
local control = require "tycho.control"
local derived = require "tycho.derived"
local device = require "tycho.device"
local graph = require "tycho.graph"
local session = require "tycho.session"

---@type table<string, any>
local ty = { version = core.version }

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
for name in ("configure memory trim devices synchronize execute ops now load save"):gmatch "%S+" do
  ty[name] = core[name]
end
for _, functions in ipairs { autodiff, control } do
  for name, transform in pairs(functions) do
    ty[name] = transform
  end
end
ty.graph, ty.placeholder, ty.session, ty.compile = graph.new, graph.placeholder, session.new, compile
ty.load_graph, ty.decode, ty.encode = graph.load, graph.decode, graph.encode
add_methods { named = graph.named }
ty.register_device, ty.with_device = device.register, device.with
ty.load_library = require "tycho.library"(ty)

core.install(function(tensor)
  return require "tycho.format"(tensor)
end)

return ty --[[@as tycho]]
