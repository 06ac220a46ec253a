--- How an image becomes a classifier's input, as timm's config.json or transformers' preprocessor_config.json says.
local check = require "tycho.check"
local image = require "tycho.image"
local common = require "tycho.nn.common"
local config = require "tycho.models.config"

local preprocessing = { file = "preprocessor_config.json" }

---@class tycho.models.Recipe
---@field resized integer|integer[] the shorter side, or both
---@field size integer of the square that is cut from the middle
---@field mode string
---@field mean number[]
---@field std number[]

local TIMM_DEFAULTS = {
  input_size = { 3, 224, 224 },
  crop_pct = 0.875,
  crop_mode = "center",
  interpolation = "bicubic",
  mean = { 0.485, 0.456, 0.406 },
  std = { 0.229, 0.224, 0.225 },
}

---@return tycho.models.Recipe
local function timm_recipe(given)
  local settings = config.complete(given, TIMM_DEFAULTS)
  local size = settings.input_size[2]
  if settings.input_size[3] ~= size then
    config.refuse("config.json", "input_size", table.concat(settings.input_size, "x"))
  end
  local side = math.floor(size / settings.crop_pct)
  return {
    resized = config.choose(settings, "crop_mode", { center = side, squash = { side, side } }),
    size = size,
    mode = config.choose(settings, "interpolation", { bilinear = "bilinear", bicubic = "bicubic" }),
    mean = settings.mean,
    std = settings.std,
  }
end

local HALVES = { 0.5, 0.5, 0.5 }
local CONVNEXT_DEFAULTS = { crop_pct = 0.875, resample = 3, image_mean = HALVES, image_std = HALVES }
local CONVNEXT_FIXED =
  { do_resize = true, do_rescale = true, do_normalize = true, do_center_crop = false, rescale_factor = 1 / 255 }

--- transformers gives ResNet the processor of ConvNeXt, which stops cropping at 384 pixels.
---@return tycho.models.Recipe
local function transformers_recipe(given)
  local kind = tostring(given.image_processor_type or given.feature_extractor_type or "ConvNext")
  if not kind:find "^ConvNext" then config.refuse(preprocessing.file, "image_processor_type", kind) end
  config.insist(preprocessing.file, given, CONVNEXT_FIXED)
  local settings = config.complete(given, CONVNEXT_DEFAULTS)
  local size = type(given.size) == "table" and given.size.shortest_edge or given.size or 384
  size = check.count("models: " .. preprocessing.file, "size", size, 1)
  return {
    resized = size < 384 and math.floor(size / settings.crop_pct) or { size, size },
    size = size,
    mode = config.choose(settings, "resample", { [2] = "bilinear", [3] = "bicubic" }),
    mean = settings.image_mean,
    std = settings.image_std,
  }
end

---@param source tycho.models.Source
---@param settings table the model's config
---@return tycho.models.Recipe
function preprocessing.recipe(source, settings)
  if not settings.model_type then return timm_recipe(settings.pretrained_cfg or settings) end
  local given = source:json(preprocessing.file)
  if not given then check.fail("preprocess: %s has no %s", source.name, preprocessing.file) end
  return transformers_recipe(given)
end

---@param recipe tycho.models.Recipe
---@param picture string|tycho.Tensor a file, or uint8 [3, H, W]
---@return tycho.Tensor
function preprocessing.apply(recipe, picture)
  if type(picture) == "string" then picture = image.load(picture) end
  picture = common.shaped("preprocess", "the picture", picture, { #recipe.mean, "H", "W" })
  if picture.dtype ~= "uint8" then check.fail("preprocess: the picture must be uint8, not %s", picture.dtype) end
  local resized = image.resize(picture, recipe.resized, { mode = recipe.mode })
  return image.normalize(image.center_crop(resized, recipe.size), recipe.mean, recipe.std)
end

return preprocessing
