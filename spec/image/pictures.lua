-- Builds image files from their published layouts, with no help from Tycho. gzip does the deflating and the CRC.
local files = require "spec.support.files"

local pictures = {}

function pictures.chunk(kind, data)
  return string.pack(">I4", #data) .. kind .. data .. files.gzip(kind .. data):sub(-8, -5):reverse()
end

local function zlib(data)
  local low, high = 1, 0
  for i = 1, #data do
    low = (low + data:byte(i)) % 65521
    high = (high + low) % 65521
  end
  return "\x78\x9c" .. files.gzip(data):sub(11, -9) .. string.pack(">I2I2", high, low)
end

-- Of one row.
function pictures.png(width, depth, color_type, row, chunks, claimed_height)
  local header = string.pack(">I4I4BBBBB", width, claimed_height or 1, depth, color_type, 0, 0, 0)
  local pixels = pictures.chunk("IDAT", zlib("\0" .. row))
  return "\x89PNG\r\n\x1a\n" .. pictures.chunk("IHDR", header) .. (chunks or "") .. pixels .. pictures.chunk("IEND", "")
end

function pictures.segment(marker, data) return string.pack(">BBI2", 0xff, marker, #data + 2) .. data end

function pictures.exif(order, orientation)
  local entries = string.pack(order .. "I2I2I4I4 I2I2I4I2I2", 0x0100, 4, 1, 24, 0x0112, 3, 1, orientation, 0)
  local start = (order == "<" and "II" or "MM") .. string.pack(order .. "I2I4I2", 42, 8, 2)
  return pictures.segment(0xe1, "Exif\0\0" .. start .. entries .. "\0\0\0\0")
end

-- A grey JPEG of two rows of three flat 8 by 8 blocks, whose values are 136, 145, 155, and 166, 178, 191. A block is a
-- byte: the code 00 for a difference of 4 bits, that difference, and the code 00 for the end of the block.
function pictures.jpeg(segments)
  local segment, one_code = pictures.segment, "\0\1" .. ("\0"):rep(14)
  return "\xff\xd8"
    .. (segments or "")
    .. segment(0xdb, "\0" .. ("\8"):rep(64))
    .. segment(0xc0, string.pack(">BI2I2BBBB", 8, 16, 24, 1, 1, 0x11, 0))
    .. segment(0xc4, "\x00" .. one_code .. "\4" .. "\x10" .. one_code .. "\0")
    .. segment(0xda, "\1\1\0\0\63\0")
    .. string.char(8 << 2, 9 << 2, 10 << 2, 11 << 2, 12 << 2, 13 << 2)
    .. "\xff\xd9"
end

return pictures
