--- Images as tensors of [C, H, W], and what prepares them for a model. The last two axes are the height and the width,
--- so a batch works too.
local native = require "tycho_image" ---@type tycho.NativeImage
local ty = require "tycho"
local check = require "tycho.check"
local files = require "tycho.image.files"

local image = { load = files.load, decode = files.decode, save = files.save }

local MODES = { nearest = true, bilinear = true, bicubic = true, lanczos = true }
local MOST_VALUES = 2 ^ 31 - 1

--- Gives the picture as a tensor, its height and its width.
local function measured(caller, picture)
  picture = check.tensor(picture, caller)
  if picture.ndim < 2 or picture.size == 0 then
    check.fail("%s: needs pixels in [..., H, W], not %s", caller, check.shape_text(picture.shape))
  end
  return picture, picture.shape[picture.ndim - 1], picture.shape[picture.ndim]
end

local function height_and_width(caller, size)
  if type(size) ~= "table" then size = { size, size } end
  if #size ~= 2 then check.fail("%s: the size must be a number or { height, width }", caller) end
  return check.count(caller, "the size", size[1], 1), check.count(caller, "the size", size[2], 1)
end

--- A number is the new shorter side, and the longer one rounds down.
local function resized(size, height, width)
  local new_height, new_width = height_and_width("image.resize", size)
  if type(size) == "table" then return new_height, new_width end
  if height < width then return new_height, math.floor(size * width / height) end
  return math.floor(size * height / width), new_width
end

--- Bytes are rounded between the two passes, so their order matters. Like Pillow 13, this starts with the height only
--- if that shrinks by more than twice what the width does.
local function resample(bytes, dtype, mode, height, width, new_height, new_width)
  if height - new_height > math.max(0, 2 * (width - new_width)) then
    bytes, height = native.resample(bytes, dtype, height, width, new_height, mode), new_height
  end
  if new_width ~= width then bytes = native.resample(bytes, dtype, width, 1, new_width, mode) end
  return new_height == height and bytes or native.resample(bytes, dtype, height, new_width, new_height, mode)
end

--- Resizes with antialiasing, as Pillow does. It runs on the CPU and has no gradient; `ty.resize` is the op.
---@param picture tycho.Operand uint8 or floats
---@param size integer|integer[] the shorter side, or { height, width }
---@param options { mode: "nearest"|"bilinear"|"bicubic"|"lanczos"|nil }? bilinear unless told
---@return tycho.Tensor
function image.resize(picture, size, options)
  local mode = check.options("image.resize", options, { mode = "bilinear" }).mode
  if not MODES[mode] then
    check.fail("image.resize: mode must be nearest, bilinear, bicubic or lanczos, not '%s'", mode)
  end
  local old, height, width = measured("image.resize", picture)
  local dtype = old.dtype:find "float" and "float32" or old.dtype
  if dtype ~= "float32" and dtype ~= "uint8" then check.fail("image.resize: needs uint8 or floats, not %s", dtype) end
  local new_height, new_width = resized(size, height, width)
  if old.size / (height * width) * new_width * new_height > MOST_VALUES then
    check.fail("image.resize: %s by %s pixels is too large", new_width, new_height)
  end
  local bytes = resample(old:astype(dtype):tobytes(), dtype, mode, height, width, new_height, new_width)
  local shape = { check.unpack(old.shape) }
  shape[#shape - 1], shape[#shape] = new_height, new_width
  return ty.frombytes(bytes, dtype, shape, { device = old.device }):astype(old.dtype)
end

local function crop(caller, picture, top, left, height, width)
  local whole, whole_height, whole_width = measured(caller, picture)
  if top + height - 1 > whole_height or left + width - 1 > whole_width then
    local message = "%s: %d rows from %d and %d columns from %d do not fit in %s"
    check.fail(message, caller, height, top, width, left, check.shape_text(whole.shape))
  end
  return whole:slice({ top, left }, { height, width }, { -2, -1 })
end

--- A rectangle that lies inside the picture. Its first row and column count from 1.
---@param picture tycho.Operand
---@param top integer
---@param left integer
---@param height integer
---@param width integer
---@return tycho.Tensor
function image.crop(picture, top, left, height, width)
  local function count(name, value) return check.count("image.crop", name, value, 1) end
  top, left = count("top", top), count("left", left)
  return crop("image.crop", picture, top, left, count("height", height), count("width", width))
end

--- Half of what is left over, with a half rounded to the even number, as torchvision has it.
local function margin(spare) return math.max(0, math.floor(spare / 2) + (spare % 4 == 3 and 1 or 0)) end

---@param picture tycho.Operand
---@param size integer|integer[] a square's side, or { height, width }
---@return tycho.Tensor
function image.center_crop(picture, size)
  local whole, whole_height, whole_width = measured("image.center_crop", picture)
  local height, width = height_and_width("image.center_crop", size)
  local top, left = 1 + margin(whole_height - height), 1 + margin(whole_width - width)
  return crop("image.center_crop", whole, top, left, height, width)
end

local function per_channel(name, values, picture)
  if type(values) == "number" then return values end
  values = check.tensor(values, "image.normalize")
  if values.size ~= picture.shape[picture.ndim - 2] then
    check.fail("image.normalize: %s has %d values for %s", name, values.size, check.shape_text(picture.shape))
  end
  return values:astype(picture.dtype):reshape({ -1, 1, 1 }):to(picture.device)
end

--- (picture - mean) / std for each channel. uint8 first becomes float32 from 0 to 1.
---@param picture tycho.Operand [..., C, H, W]
---@param mean tycho.Operand? a number, or one for each channel; 0 unless told
---@param std tycho.Operand? likewise; 1 unless told
---@return tycho.Tensor
function image.normalize(picture, mean, std)
  local values = measured("image.normalize", picture)
  if values.dtype == "uint8" then values = values / 255 end
  if not values.dtype:find "float" then check.fail("image.normalize: needs uint8 or floats, not %s", values.dtype) end
  return (values - per_channel("mean", mean or 0, values)) / per_channel("std", std or 1, values)
end

return image
