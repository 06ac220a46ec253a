-- Protobuf's wire format and ONNX's tensors, from their definitions.
local ty = require "tycho"

local protobuf = {}

-- By ONNX's number.
protobuf.dtypes = { "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", [9] = "bool", [10] = "float16",
  [11] = "float64", [12] = "uint32", [13] = "uint64", [16] = "bfloat16" }

local function varint(n) return n >> 7 == 0 and string.char(n) or string.char(n & 127 | 128) .. varint(n >> 7) end
protobuf.varint = varint

-- A field of bytes, of an integer or of a float32.
function protobuf.field(number, value)
  if math.type(value) == "integer" then return varint(number << 3) .. varint(value) end
  if math.type(value) == "float" then return varint(number << 3 | 5) .. string.pack("<f", value) end
  return varint(number << 3 | 2) .. varint(#value) .. value
end

local function read_varint(bytes, at)
  local value, shift = 0, 0
  repeat
    local byte = bytes:byte(at)
    value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
  until byte < 128
  return value, at
end

-- A message as a list of values for each field's number: integers for varints, and otherwise bytes.
function protobuf.parse(bytes)
  local fields, at = setmetatable({}, { __index = function() return {} end }), 1
  while at <= #bytes do
    local tag, value
    tag, at = read_varint(bytes, at)
    local size = ({ [1] = 8, [5] = 4 })[tag & 7]
    if not size then value, at = read_varint(bytes, at) end
    if tag & 7 == 2 then size = value end
    if size then value, at = bytes:sub(at, at + size - 1), at + size end
    fields[tag >> 3] = fields[tag >> 3]
    table.insert(fields[tag >> 3], value)
  end
  return fields
end

-- Elements that are varints, each cut down to the width.
local function narrowed(packed, width)
  local elements, at = {}, 1
  while at <= #packed do
    local value
    value, at = read_varint(packed, at)
    elements[#elements + 1] = string.pack("<i8", value):sub(1, width)
  end
  return table.concat(elements)
end

-- A TensorProto, whose bits are read as `dtype` if that is given.
function protobuf.tensor(bytes, dtype)
  local fields = protobuf.parse(bytes)
  dtype = dtype or protobuf.dtypes[fields[2][1]]
  local width = (tonumber(dtype:match "%d+") or 8) // 8
  local data = fields[9][1] or fields[4][1] or fields[10][1]
  return ty.frombytes(data or narrowed(fields[5][1] or fields[7][1] or fields[11][1] or "", width), dtype, fields[1])
end

return protobuf
