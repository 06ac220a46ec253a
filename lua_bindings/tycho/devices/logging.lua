--- A device that writes a line for each op, before it runs.
local ty = require "tycho"
local common = require "tycho.devices.common"

---@param value any a number, a boolean, a string, or nested lists of them
---@return string
local function literal(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = literal(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

--- Numbers, shapes and bounds arrive as small tensors on the CPU, and their values say more than their shapes.
---@param input tycho.Tensor|false
---@return string
local function input_text(input)
  if not input then return "nil" end
  local is_setting = input.device == "cpu:0" and (input.ndim == 0 or input.dtype == "int64" and input.size <= 8)
  return is_setting and literal(input:totable()) or common.describe(input)
end

---@param op tycho.Op
---@return string
local function op_text(op)
  local arguments, results = {}, {}
  for i, input in ipairs(op.inputs) do
    arguments[i] = input_text(input)
  end
  for _, attr in ipairs(common.row(op).attrs) do
    local value = op.attrs[attr.name]
    if value ~= nil then table.insert(arguments, attr.name .. " = " .. literal(value)) end
  end
  for i, output in ipairs(op.outputs) do
    results[i] = common.describe(output)
  end
  local pass = op.gradient_of and (" (gradient of %s)"):format(op.gradient_of) or ""
  return ("%s: %s(%s) -> %s%s"):format(
    op.line or "?", op.name, table.concat(arguments, ", "), table.concat(results, ", "), pass)
end

---@param line string
local function to_standard_error(line)
  if io then io.stderr:write(line, "\n") else print(line) end
end

---@param options { name: string?, over: string|tycho.Device?, write: fun(line: string)? }?
---@return tycho.Device
return function(options)
  local given = common.options("logging", options, { write = to_standard_error })
  return ty.register_device(given.name, {
    over = given.over,
    description = "logs each op",
    lines = true,
    execute = function(self, op)
      given.write(op_text(op))
      return self:forward(op)
    end,
  })
end
