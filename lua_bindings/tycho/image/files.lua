--- Reads PNG and JPEG, and writes PNG.
local native = require "tycho_image" ---@type tycho.NativeImage
local ty = require "tycho"
local check = require "tycho.check"
local orientation = require "tycho.image.orientation"
local paths = require "tycho.paths"

local files = {}

local PNG_START, JPEG_START, MOST_PIXELS = "\137PNG\r\n\26\n", "\255\216\255", 134217728

---@class tycho.image.LoadOptions
---@field channels integer? 1 grey, 2 grey and alpha, 3 RGB, 4 RGBA; 3 unless told
---@field max_pixels integer? a larger image is refused from its header; 2^27 unless told
---@field upright boolean? whether to turn a JPEG as its EXIF orientation says; true unless told

local function read_options(caller, options)
  options = check.options(caller, options, { channels = 3, max_pixels = MOST_PIXELS, upright = true })
  options.channels = check.count(caller, "channels", options.channels, 1)
  options.max_pixels = check.count(caller, "max_pixels", options.max_pixels, 1)
  if options.channels > 4 then check.fail("%s: channels must be 1 to 4, not %d", caller, options.channels) end
  return options
end

local function decode(place, bytes, options)
  if not native.decode then check.fail("%s: the host allows no images to be decoded", place) end
  local is_jpeg = bytes:sub(1, #JPEG_START) == JPEG_START
  if not is_jpeg and bytes:sub(1, #PNG_START) ~= PNG_START then check.fail("%s: not a PNG or JPEG image", place) end
  local height, width = native.measure(bytes)
  if not height then check.fail("%s: the header is damaged, or the image is too large or of a rare kind", place) end
  if height * width > options.max_pixels then
    check.fail("%s: %d by %d pixels is more than max_pixels, %d", place, width, height, options.max_pixels)
  end
  local pixels, cause = native.decode(bytes, options.channels)
  if not pixels then check.fail("%s: cannot be decoded: %s", place, cause) end
  local picture = ty.frombytes(pixels, "uint8", { height, width, options.channels }):permute { 3, 1, 2 }
  return is_jpeg and options.upright and orientation.upright(picture, orientation.of(bytes)) or picture
end

--- Decodes the bytes of a PNG or JPEG file.
---@param bytes string
---@param options tycho.image.LoadOptions?
---@return tycho.Tensor picture uint8 [C, H, W]
function files.decode(bytes, options)
  if type(bytes) ~= "string" then check.fail("image.decode: needs a string of bytes, not a %s", type(bytes)) end
  return decode("image.decode", bytes, read_options("image.decode", options))
end

--- Loads a PNG or JPEG file, whatever its name.
---@param path string
---@param options tycho.image.LoadOptions?
---@return tycho.Tensor picture uint8 [C, H, W]
function files.load(path, options)
  local bytes = paths.read("image.load", path)
  return decode("image.load: " .. path, bytes, read_options("image.load", options))
end

local function as_bytes(picture)
  if picture.dtype == "uint8" then return picture end
  if picture.dtype ~= "bool" and not picture.dtype:find "float" then
    check.fail("image.save: the image must be uint8, bool or floats from 0 to 1, not %s", picture.dtype)
  end
  return picture:astype("float32"):clamp(0, 1):mul(255):round():astype "uint8"
end

--- Saves a PNG file, whole or not at all.
---@param path string
---@param picture tycho.Operand [H, W] or [C, H, W] with 1 to 4 channels: uint8, bool, or floats from 0 to 1
function files.save(path, picture)
  paths.check("image.save", path)
  if not path:lower():find "%.png$" then check.fail("image.save: writes only PNG, so '%s' must end in .png", path) end
  picture = check.tensor(picture, "image.save")
  local planes = picture.ndim == 2 and picture:unsqueeze(1) or picture
  local channels, height, width = check.unpack(planes.shape)
  if planes.ndim ~= 3 or channels > 4 or planes.size == 0 then
    check.fail("image.save: needs [H, W] or [C, H, W] with 1 to 4 channels, not %s", check.shape_text(picture.shape))
  end
  local bytes, cause = native.encode_png(as_bytes(planes):permute({ 2, 3, 1 }):tobytes(), height, width, channels)
  if not bytes then check.fail("image.save: %s: %s", path, cause) end
  paths.write("image.save", path, bytes)
end

return files
