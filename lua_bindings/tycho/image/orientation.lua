--- Cameras store pixels as the sensor saw them, and say in an EXIF tag which way is up.
local orientation = {}

local APP1, START_OF_SCAN, FILL, ORIENTATION_TAG, ENTRY_SIZE = 0xe1, 0xda, 0xff, 0x0112, 12

--- The unsigned number at an offset from 0, or 0 past the end.
local function number_at(bytes, offset, size, is_little_endian)
  local number = 0
  for i = 1, offset + size <= #bytes and size or 0 do
    number = number * 256 + bytes:byte(offset + (is_little_endian and size + 1 - i or i))
  end
  return number
end

local function exif_of(jpeg)
  local offset = 2
  while jpeg:byte(offset + 1) == FILL and jpeg:byte(offset + 2) ~= START_OF_SCAN do
    local marker, length = jpeg:byte(offset + 2), number_at(jpeg, offset + 2, 2)
    if marker == APP1 and jpeg:sub(offset + 5, offset + 10) == "Exif\0\0" then
      return jpeg:sub(offset + 11, offset + 2 + length)
    end
    offset = offset + (marker == FILL and 1 or 2 + length)
  end
  return ""
end

--- EXIF's code, which is 1 for upright and for a tag that is missing or damaged.
---@param jpeg string
---@return integer
function orientation.of(jpeg)
  local exif = exif_of(jpeg)
  local function read(offset, size) return number_at(exif, offset, size, exif:sub(1, 2) == "II") end
  local directory = read(4, 4)
  for i = 0, read(directory, 2) - 1 do
    local entry = directory + 2 + i * ENTRY_SIZE
    if read(entry, 2) == ORIENTATION_TAG then return read(entry + 8, 2) end
  end
  return 1
end

-- The axes of [C, H, W] to reverse, after codes 5 to 8 have swapped the last two.
local FLIPS = { [2] = { 3 }, [3] = { 2, 3 }, [4] = { 2 }, [6] = { 3 }, [7] = { 2, 3 }, [8] = { 2 } }

---@param picture tycho.Tensor [C, H, W]
---@param code integer
---@return tycho.Tensor
function orientation.upright(picture, code)
  if code >= 5 and code <= 8 then picture = picture:permute { 1, 3, 2 } end
  return FLIPS[code] and picture:flip(FLIPS[code]) or picture
end

return orientation
