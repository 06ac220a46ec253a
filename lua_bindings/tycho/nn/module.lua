--- The base class of every layer and model. A module registers nothing: its parameters, buffers and children are
--- whatever its fields hold, directly or inside plain tables.
local core = require "tycho_core"
local check = require "tycho.check"
local guards = require "tycho.guards"
local named = require "tycho.named"

---@class tycho.nn.Module
---@field class_name string
---@field training boolean
---@field [any] any
---@overload fun(...): any
local Module = { class_name = "Module" }

local classes = setmetatable({}, { __mode = "k" })
local buffers = setmetatable({}, { __mode = "k" })

---@param value any
---@return boolean
function Module.is_module(value)
  return type(value) == "table" and classes[getmetatable(value)] == true
end

--- Visits every field of a module, of its children and of their plain tables.
---@param module tycho.nn.Module
---@param visit fun(name: string, value: any, owner: table, key: string|number)
function Module.each_field(module, visit)
  named.walk(module, function(name, value, owner, key)
    visit(name, value, owner, key)
    return Module.is_module(value) or check.is_plain_table(value)
  end)
end

-- Printing

local LONGEST_PRINTED_TABLE = 16

--- A constructor's argument as Lua source, or nil for one that is no simple setting.
---@param value any
---@param depth integer how many levels of tables may follow
---@return string?
local function setting_text(value, depth)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) == "number" or type(value) == "boolean" then return tostring(value) end
  if depth == 0 or not check.is_plain_table(value) then return nil end
  local parts = {}
  for i, key in ipairs(named.sorted_keys(value)) do
    local text = setting_text(value[key], depth - 1)
    if not text or i > LONGEST_PRINTED_TABLE then return nil end
    parts[i] = key == i and text or key .. " = " .. text
  end
  return #parts > 0 and "{ " .. table.concat(parts, ", ") .. " }" or nil
end

---@return string
local function arguments_text(...)
  local parts = {}
  for i = 1, select("#", ...) do
    parts[#parts + 1] = setting_text(select(i, ...), 2)
  end
  return table.concat(parts, ", ")
end

---@param module tycho.nn.Module
---@param open table<table, boolean> the modules being printed
---@return string
local function describe(module, open)
  local lines = {}
  open[module] = true
  named.walk(module, function(name, value)
    if Module.is_module(value) and not open[value] then
      lines[#lines + 1] = ("  %s: %s\n"):format(name, (describe(value, open):gsub("\n", "\n  ")))
    end
    return check.is_plain_table(value)
  end)
  open[module] = nil
  local call = ("%s(%s)"):format(module.class_name, module._arguments)
  if #lines == 0 then return call end
  return ("%s {\n%s}"):format(module._arguments == "" and module.class_name or call, table.concat(lines))
end

-- Classes

---@param class tycho.nn.Module
---@return tycho.nn.Module
local function construct(class, ...)
  local module = setmetatable({ _arguments = arguments_text(...) }, class)
  module:init(...)
  return module
end

local function call_forward(module, ...)
  return module:forward(...)
end

--- The mode is a guarded field, so that a compiled function knows which modes its trace saw.
local function set_field(module, key, value)
  if key == "training" then return guards.write(module, "_is_evaluating", not value or nil) end
  rawset(module, key, value)
end

local function to_text(module)
  return describe(module, {})
end

--- A class is the metatable of its instances. Lua does not inherit metamethods, so each class has its own.
---@param class any
---@param base tycho.nn.Module?
---@return tycho.nn.Module
local function make_class(class, base)
  classes[class] = true
  class.__newindex, class.__call, class.__tostring = set_field, call_forward, to_text
  function class.__index(module, key)
    if key == "training" then return not guards.read(module, "_is_evaluating") end
    return class[key]
  end
  return setmetatable(class, { __index = base, __call = construct })
end

--- Makes a subclass. Calling a class makes an instance and runs `init`; calling an instance runs `forward`.
---@param name string
---@return any class
function Module:extend(name)
  if not classes[self] or type(name) ~= "string" then check.fail 'extend: write it as nn.Module:extend "Name"' end
  return make_class({ class_name = name }, self)
end

function Module:init(...)
  if select("#", ...) > 0 then check.fail("%s: takes no arguments", self.class_name) end
end

function Module:forward()
  check.fail("%s: has no forward method", self.class_name)
end

-- Parameters and state

--- Makes a variable that is saved and moved with its module, but is not one of its parameters.
---@param value tycho.Operand
---@return tycho.Variable
function Module.buffer(value)
  local variable = core.variable(value)
  buffers[variable] = true
  return variable
end

---@param method string
---@param module any
local function check_self(method, module)
  if not Module.is_module(module) then check.fail("%s: needs a module first; write model:%s(...)", method, method) end
end

---@param method string
---@param module tycho.nn.Module
---@return table<string, tycho.Variable>
local function variables_of(method, module)
  check_self(method, module)
  local variables = {}
  Module.each_field(module, function(name, value)
    if core.is_variable(value) then variables[name] = value end
  end)
  return variables
end

--- The float variables that are not buffers, by dotted name. A shared one appears once.
---@return table<string, tycho.Variable>
function Module:parameters()
  local parameters = named.distinct(variables_of("parameters", self))
  for name, variable in pairs(parameters) do
    if buffers[variable] or not variable.dtype:find "float" then parameters[name] = nil end
  end
  return parameters
end

--- The present value of every parameter and buffer, under each of its names.
---@return table<string, tycho.Tensor>
function Module:state()
  return named.snapshot(variables_of("state", self))
end

--- Takes the values of a state, converted to each variable's dtype and device. A failure changes nothing.
---@param state table<string, tycho.Tensor>
---@param options { strict: boolean? }?
---@return tycho.nn.Module self, string[] missing, string[] unexpected
function Module:load_state(state, options)
  local given = check.options("load_state", options, { strict = true })
  return self, named.restore(variables_of("load_state", self), state, given.strict)
end

-- Modes and places

--- Puts the module and all under it in training mode, or with false in evaluation mode.
---@param is_training boolean?
---@return tycho.nn.Module self
function Module:train(is_training)
  check_self("train", self)
  if is_training ~= nil and type(is_training) ~= "boolean" then
    check.fail("train: takes a boolean, not a %s", type(is_training))
  end
  self.training = is_training ~= false
  Module.each_field(self, function(_, value)
    if Module.is_module(value) then value.training = self.training end
  end)
  return self
end

---@return tycho.nn.Module self
function Module:eval()
  check_self("eval", self)
  return self:train(false)
end

--- Moves every variable and tensor to a device, or converts the float ones to a float dtype. Variables keep their
--- identity, so optimizers and ties hold.
---@param target string|tycho.Device
---@return tycho.nn.Module self
function Module:to(target)
  check_self("to", self)
  local probe = check.on_behalf("to", core.move, core.variable(0), target)
  local is_dtype = probe.dtype == target
  if not probe.dtype:find "float" then check.fail("to: a module needs a float dtype, not %s", target) end
  Module.each_field(self, function(_, value, owner, key)
    if not check.has_values(value) or is_dtype and not value.dtype:find "float" then return end
    if core.is_variable(value) then
      value:move(target)
    else
      owner[key] = is_dtype and value:astype(target) or value:to(target)
    end
  end)
  return self
end

return make_class(Module)
