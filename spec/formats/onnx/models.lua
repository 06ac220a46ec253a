-- Writes ONNX models as another program would, with no help from Tycho's own writer.
local ty = require "tycho"
local protobuf = require "spec.formats.onnx.protobuf"

local field = protobuf.field
local models = {}

local function repeated(number, items, encode)
  local parts = {}
  for i, item in ipairs(type(items) == "string" and { items } or items or {}) do
    parts[i] = field(number, encode and encode(item) or item)
  end
  return table.concat(parts)
end

local function sorted_names(values)
  local names = {}
  for name in pairs(values or {}) do
    if type(name) == "string" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

local function data_type(dtype)
  for number, name in pairs(protobuf.dtypes) do
    if name == dtype then return number end
  end
  return dtype
end

-- A TensorProto, with the fields that hold its data.
function models.tensor(dtype, shape, data) return repeated(1, shape) .. field(2, data_type(dtype)) .. data end

local function tensor(value)
  return type(value) == "string" and value or models.tensor(value.dtype, value.shape, field(9, value:tobytes()))
end

-- { name, dtype, shape }, where -1 is a named length; or only a name.
function models.value(value)
  if type(value) == "string" then return field(1, value) end
  local dims = repeated(1, value[3], function(dim) return dim < 0 and field(2, "n") or field(1, dim) end)
  return field(1, value[1]) .. field(2, field(1, field(1, data_type(value[2])) .. (value[3] and field(2, dims) or "")))
end

local graph

-- The field that holds each type of attribute, and the type's number.
local KINDS = { float = { 2, 1 }, integer = { 3, 2 }, string = { 4, 3 } }

-- A number, a string, a list of those, a tensor, a graph, or { refers = name }.
local function attribute(name, value)
  local start = field(1, name)
  if type(value) == "userdata" then return start .. field(5, tensor(value)) .. field(20, 4) end
  if type(value) ~= "table" then
    local kind = KINDS[math.type(value) or "string"]
    return start .. field(kind[1], value) .. field(20, kind[2])
  end
  if value.refers then return start .. field(21, value.refers) end
  if value.outputs then return start .. field(6, graph(value)) .. field(20, 5) end
  local kind = KINDS[math.type(value[1] or 0) or "string"]
  return start .. repeated(kind[1] + 5, value) .. field(20, kind[2] + 5)
end

local function attributes(number, values)
  return repeated(number, sorted_names(values), function(name) return attribute(name, values[name]) end)
end

-- { "domain.Op:overload", inputs, outputs, attribute = value... }
local function node(spec)
  local domain, op, overload = spec[1]:match "^(.-)%.?([^.:]*):?([^.:]*)$"
  return repeated(1, spec[2]) .. repeated(2, spec[3]) .. field(4, op) .. attributes(5, spec) .. field(7, domain)
    .. field(8, overload)
end

-- A list of nodes, with `inputs`, `outputs` and `constants` by name.
function graph(spec)
  local function initializer(name) return field(8, name) .. tensor(spec.constants[name]) end
  return repeated(1, spec, node) .. repeated(5, sorted_names(spec.constants), initializer)
    .. repeated(11, spec.inputs, models.value) .. repeated(12, spec.outputs, models.value)
end

-- A list of nodes in the domain "local", with a `name`, `inputs`, `outputs`, `attributes` and `defaults`.
local function function_of(spec)
  return field(1, spec.name) .. repeated(4, spec.inputs) .. repeated(5, spec.outputs) .. repeated(6, spec.attributes)
    .. repeated(7, spec, node) .. field(9, field(2, spec.opset or 18)) .. field(10, "local")
    .. attributes(11, spec.defaults) .. field(13, spec.overload or "")
end

-- A graph that may also have an `opset`, an `ir_version` and `functions`.
function models.encode(spec)
  return field(1, spec.ir_version or 10) .. field(7, graph(spec)) .. field(8, field(2, spec.opset or 18))
    .. repeated(25, spec.functions, function_of)
end

function models.load(spec) return ty.decode(models.encode(spec), "onnx") end

-- Unless the model lists its inputs, they are the feeds with unknown lengths. Its output is "y" unless it says so.
function models.run(spec, feeds)
  local inputs = {}
  for i, name in ipairs(sorted_names(feeds)) do
    inputs[i] = { name, feeds[name].dtype, ty.full({ feeds[name].ndim }, -1, { dtype = "int64" }):totable() }
  end
  spec.inputs, spec.outputs = spec.inputs or inputs, spec.outputs or "y"
  local g = models.load(spec)
  return table.unpack(ty.session(g):run(feeds or {}, g.outputs))
end

return models
