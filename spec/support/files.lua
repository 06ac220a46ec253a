-- Builds files for the specs of the formats from their published layouts, with no help from Tycho.
local assert = require "luassert"
local lfs = require "lfs"
local dir = require "pl.dir"
local utils = require "pl.utils"
local shell = require "spec.support.shell"

local files = {}

function files.read(path) return (assert(utils.readfile(path, true))) end

function files.write(path, bytes)
  assert(utils.writefile(path, bytes, true))
  return path
end

-- Calls `use` with the path of an empty folder, which is removed afterwards.
function files.in_folder(use)
  local folder = os.tmpname()
  assert(os.remove(folder) and lfs.mkdir(folder))
  local _ <close> = setmetatable({}, { __close = function() dir.rmtree(folder) end })
  return use(folder)
end

-- Makes the locale "comma", for LOCPATH. localedef warns of the categories left out, and compiles the rest.
function files.comma_locale(folder)
  local charmap = { "<code_set_name> ASCII", "<escape_char> /", "CHARMAP" }
  for code = 0, 127 do
    table.insert(charmap, ("<U%04X> /x%02x"):format(code, code))
  end
  files.write(folder .. "/charmap", table.concat(charmap, "\n") .. "\nEND CHARMAP\n")
  files.write(folder .. "/source", 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
  shell.output(("cd %s && localedef -c -f ./charmap -i ./source ./comma 2>&1; test -d comma"):format(folder))
end

-- The code is a byte order and then one type, as in ">i2".
function files.pack(code, values)
  return string.pack(code:sub(1, 1) .. code:sub(2):rep(#values), table.unpack(values))
end

-- Two values of each dtype, their bits for string.pack where those differ, and each format's name for the dtype.
files.dtypes = {
  float32 = { values = { 1.5, -2.0 ^ 100 }, pack = "f", safetensors = "F32", npy = "f4", idx = 0x0d },
  float64 = { values = { 0.1, -1e300 }, pack = "d", safetensors = "F64", npy = "f8", idx = 0x0e },
  float16 = { values = { 1.5, -65504 }, bits = { 0x3e00, 0xfbff }, pack = "I2", safetensors = "F16", npy = "f2" },
  bfloat16 = { values = { 1.5, -2.0 ^ 100 }, bits = { 0x3fc0, 0xf180 }, pack = "I2", safetensors = "BF16" },
  int8 = { values = { -128, 127 }, pack = "i1", safetensors = "I8", npy = "i1", idx = 0x09 },
  int16 = { values = { -32768, 258 }, pack = "i2", safetensors = "I16", npy = "i2", idx = 0x0b },
  int32 = { values = { -1 << 31, 0x01020304 }, pack = "i4", safetensors = "I32", npy = "i4", idx = 0x0c },
  int64 = { values = { math.mininteger, (1 << 53) + 1 }, pack = "i8", safetensors = "I64", npy = "i8" },
  uint8 = { values = { 255, 1 }, pack = "I1", safetensors = "U8", npy = "u1", idx = 0x08 },
  uint16 = { values = { 65535, 258 }, pack = "I2", safetensors = "U16", npy = "u2" },
  uint32 = { values = { 0xffffffff, 258 }, pack = "I4", safetensors = "U32", npy = "u4" },
  uint64 = { values = { 0xffffffffffffffff, 258 }, pack = "I8", safetensors = "U64", npy = "u8" },
  bool = { values = { true, false }, bits = { 1, 0 }, pack = "I1", safetensors = "BOOL", npy = "b1" },
}

function files.data_of(dtype, order)
  local about = files.dtypes[dtype]
  return files.pack(order .. about.pack, about.bits or about.values)
end

function files.assert_tensor(dtype, shape, values, tensor)
  assert.same({ dtype, shape, values }, { tensor.dtype, tensor.shape, tensor:totable() })
end

function files.gzip(bytes)
  return files.in_folder(function(folder)
    return shell.output("gzip -nc " .. files.write(folder .. "/plain", bytes))
  end)
end

function files.idx(code, shape, data)
  return string.pack(">I2BB", 0, code, #shape) .. files.pack(">I4", shape) .. data
end

function files.safetensors(header, data) return string.pack("<s8", header) .. (data or "") end

function files.npy_with(header, data, version)
  return "\x93NUMPY" .. string.pack((version or 1) == 1 and "<BBs2" or "<BBs4", version or 1, 0, header) .. data
end

function files.npy(descr, shape, data, version)
  local header = ("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n"):format(descr, shape)
  return files.npy_with(header, data, version)
end

-- The fields that a member's two headers share, its ZIP64 field and its data. gzip does the deflating and the CRC.
local function zip_member(name, bytes, options)
  local gzip = files.gzip(bytes)
  local data, size = options.deflate and gzip:sub(11, -9) or bytes, options.claimed_size or #bytes
  local extra = options.zip64 and string.pack("<I2I2I8I8", 1, 16, size, #data) or ""
  local sizes = options.zip64 and ("\xff"):rep(8) or string.pack("<I4I4", #data, size)
  local start = string.pack("<I2I2I2I2I2", 45, 0, options.method or options.deflate and 8 or 0, 0, 33)
  return start .. gzip:sub(-8, -5) .. sizes .. string.pack("<I2I2", #name, #extra), extra, data
end

-- Each member is { name, bytes }.
function files.zip(members, options)
  options = options or {}
  local body, directory, count = "", "", #members
  for _, member in ipairs(members) do
    local name = member[1]
    local fields, extra, data = zip_member(name, member[2], options)
    directory = directory .. "PK\1\2\45\0" .. fields .. string.pack("<I2I2I2I4I4", 0, 0, 0, 0, #body) .. name .. extra
    body = body .. "PK\3\4" .. fields .. name .. extra .. data
  end
  if not options.zip64 then
    return body .. directory .. "PK\5\6" .. string.pack("<I4I2I2I4I4I2", 0, count, count, #directory, #body, 0)
  end
  local record = "PK\6\6" .. string.pack("<I8I2I2I8I8I8I8I8", 44, 45, 45, 0, count, count, #directory, #body)
  local locator = "PK\6\7" .. string.pack("<I4I8I4", 0, #body + #directory, 1)
  return body .. directory .. record .. locator .. "PK\5\6\0\0\0\0" .. ("\xff"):rep(12) .. "\0\0"
end

return files
