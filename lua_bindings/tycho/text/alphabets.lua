--- How vocabularies spell bytes and spaces, for both encoding and decoding.
local reading = require "tycho.text.reading"

local alphabets = {}

--- Byte-level vocabularies give each byte a visible character: its own in Latin-1, or else the next from U+0100 on.
---@type table<string, string>, table<string, string>
alphabets.character_of_byte, alphabets.byte_of_character = {}, {}

local next_spare = 0x100
for byte = 0, 255 do
  local code = byte
  if byte <= 0x20 or byte >= 0x7f and byte <= 0xa0 or byte == 0xad then
    code, next_spare = next_spare, next_spare + 1
  end
  local character = code < 0x80 and string.char(code) or string.char(0xc0 + math.floor(code / 64), 0x80 + code % 64)
  alphabets.character_of_byte[string.char(byte)] = character
  alphabets.byte_of_character[character] = string.char(byte)
end

--- The character that a Metaspace writes for a space, and when it puts one first: "always", "first" or "never".
---@param step table
---@return string, string
function alphabets.metaspace(step)
  local scheme = reading.field(step, "prepend_scheme", "string", step.add_prefix_space == false and "never" or "always")
  if scheme ~= "always" and scheme ~= "first" and scheme ~= "never" then
    reading.refuse("the prepend_scheme %s is not supported", scheme)
  end
  return reading.field(step, "replacement", "string"), scheme
end

return alphabets
