--- ResNet, from timm's checkpoints and from transformers'. The layers have timm's names, which are torchvision's too.
local ty = require "tycho"
local nn = require "tycho.nn"
local check = require "tycho.check"
local named = require "tycho.named"
local numbers = require "tycho.numbers"
local common = require "tycho.nn.common"
local config = require "tycho.models.config"
local layers = require "tycho.models.layers"
local Model = require "tycho.models.pretrained"
local preprocessing = require "tycho.models.preprocessing"
local weights = require "tycho.models.weights"

local Conv2d = nn.Conv2d:extend "Conv2d"

function Conv2d:init(inputs, outputs, kernel, stride, groups)
  self.window = { stride = stride, padding = math.floor(kernel / 2), groups = groups }
  self.weight = weights.blank { outputs, math.floor(inputs / (groups or 1)), kernel, kernel }
end

--- Convolutions that each lead to a batch norm. A chain keeps the keys of each such pair in `steps`.
local Chain = nn.Module:extend "Chain"

local function add_step(owner, convolution_key, norm_key, convolution)
  owner[convolution_key], owner[norm_key] = convolution, nn.BatchNorm2d(convolution.weight.shape[1])
  owner.steps = owner.steps or {}
  table.insert(owner.steps, { convolution_key, norm_key })
end

--- Runs the steps, with a ReLU between each and the next.
local function run_steps(owner, x)
  for i, keys in ipairs(owner.steps) do
    local convolution, norm = owner[keys[1]], owner[keys[2]]
    x = convolution(i > 1 and x:relu() or x)
    if norm then x = norm(x) end
  end
  return x
end

--- By its running statistics a batch norm only scales and shifts each channel, which its convolution can do for free.
local function fold_steps(owner)
  for _, keys in ipairs(owner.steps) do
    local convolution, norm = owner[keys[1]], owner[keys[2]]
    if norm then
      local scale = numbers.widen(norm.weight) / ty.sqrt(numbers.widen(norm.running_var) + norm.eps)
      convolution.weight = common.parameter(convolution.weight * scale:reshape { -1, 1, 1, 1 })
      convolution.bias = common.parameter(norm.bias - norm.running_mean * scale)
      owner[keys[2]] = nil
    end
  end
end

Chain.forward, Chain.fold = run_steps, fold_steps

local Block = Chain:extend "Block"

---@param shape tycho.models.ResNetShape
---@param inputs integer
---@param outputs integer
---@param stride integer
function Block:init(shape, inputs, outputs, stride)
  if shape.is_bottleneck then
    local inner = math.floor(outputs / 4) * (shape.widening or 1)
    add_step(self, "conv1", "bn1", Conv2d(inputs, inner, 1, shape.strides_first and stride or 1))
    add_step(self, "conv2", "bn2", Conv2d(inner, inner, 3, shape.strides_first and 1 or stride, shape.groups))
    add_step(self, "conv3", "bn3", Conv2d(inner, outputs, 1, 1))
  else
    add_step(self, "conv1", "bn1", Conv2d(inputs, outputs, 3, stride))
    add_step(self, "conv2", "bn2", Conv2d(outputs, outputs, 3, 1))
  end
  if stride > 1 or inputs ~= outputs then
    self.downsample = Chain()
    add_step(self.downsample, 1, 2, Conv2d(inputs, outputs, 1, stride))
  end
end

function Block:forward(x)
  local shortcut = self.downsample and self.downsample(x) or x
  return (run_steps(self, x) + shortcut):relu()
end

-- The two kinds of config

---@class tycho.models.ResNetShape
---@field depths integer[] the blocks in each stage
---@field widths integer[] the channels that each stage gives
---@field stem integer
---@field channels integer
---@field classes integer 0 for a model that gives its features
---@field is_bottleneck boolean?
---@field widening integer? multiplies the channels inside a bottleneck
---@field groups integer?
---@field strides_first boolean? whether a bottleneck's first convolution has its stride, and not the second
---@field first_stride integer?

local TIMM = {
  resnet18 = { depths = { 2, 2, 2, 2 } },
  resnet34 = { depths = { 3, 4, 6, 3 } },
  resnet26 = { depths = { 2, 2, 2, 2 }, widening = 1 },
  resnet50 = { depths = { 3, 4, 6, 3 }, widening = 1 },
  resnet101 = { depths = { 3, 4, 23, 3 }, widening = 1 },
  resnet152 = { depths = { 3, 8, 36, 3 }, widening = 1 },
  wide_resnet50_2 = { depths = { 3, 4, 6, 3 }, widening = 2 },
  wide_resnet101_2 = { depths = { 3, 4, 23, 3 }, widening = 2 },
  resnext50_32x4d = { depths = { 3, 4, 6, 3 }, widening = 2, groups = 32 },
  resnext101_32x8d = { depths = { 3, 4, 23, 3 }, widening = 4, groups = 32 },
}
local TIMM_ARGUMENTS = { in_chans = true, num_classes = true, global_pool = true, zero_init_last = true }

---@return tycho.models.ResNetShape
local function timm_shape(settings)
  local kind, arguments = config.choose(settings, "architecture", TIMM), settings.model_args or {}
  for key, value in pairs(arguments) do
    if not TIMM_ARGUMENTS[key] then config.refuse("the model_args of config.json", key, value) end
  end
  config.insist("the model_args of config.json", arguments, { global_pool = "avg" })
  return {
    depths = kind.depths,
    widths = kind.widening and { 256, 512, 1024, 2048 } or { 64, 128, 256, 512 },
    stem = 64,
    channels = arguments.in_chans or 3,
    classes = check.count("models: config.json", "num_classes", settings.num_classes or 1000, 0),
    is_bottleneck = kind.widening ~= nil,
    widening = kind.widening,
    groups = kind.groups,
  }
end

---@return tycho.models.ResNetShape
local function transformers_shape(settings, classes)
  return {
    depths = settings.depths,
    widths = settings.hidden_sizes,
    stem = settings.embedding_size,
    channels = settings.num_channels,
    classes = settings.architectures == "ResNetModel" and 0 or classes,
    is_bottleneck = config.choose(settings, "layer_type", { basic = false, bottleneck = true }),
    strides_first = settings.downsample_in_bottleneck,
    first_stride = settings.downsample_in_first_stage and 2 or 1,
  }
end

---@class tycho.models.ResNet: tycho.models.Model
local ResNet = Model:extend "ResNet"

ResNet.architectures = { ResNetForImageClassification = true, ResNetModel = true }
ResNet.files, ResNet.prefix = { preprocessing.file }, "resnet."
ResNet.fixed = { hidden_act = "relu", global_pool = "avg" }
ResNet.defaults = {
  depths = { 3, 4, 6, 3 },
  hidden_sizes = { 256, 512, 1024, 2048 },
  embedding_size = 64,
  num_channels = 3,
  layer_type = "bottleneck",
}

function ResNet:build(settings)
  local shape = settings.model_type and transformers_shape(settings, self:class_count()) or timm_shape(settings)
  add_step(self, "conv1", "bn1", Conv2d(shape.channels, shape.stem, 7, 2))
  self.channels, self.stage_count = shape.channels, #shape.depths
  local inputs = shape.stem
  for stage, depth in ipairs(shape.depths) do
    local blocks, stride = {}, stage > 1 and 2 or shape.first_stride or 1
    local outputs = check.count("models: config.json", "each stage's hidden_sizes", shape.widths[stage], 1)
    for i = 1, check.count("models: config.json", "each of depths", depth, 1) do
      blocks[i], inputs = Block(shape, inputs, outputs, i == 1 and stride or 1), outputs
    end
    self["layer" .. stage] = nn.Sequential(blocks)
  end
  if shape.classes > 0 then self.fc = layers.Linear(inputs, shape.classes) end
end

local RENAMINGS = {
  { "^classifier%.1", "fc" },
  { "^embedder%.embedder", "layer.0" },
  { "^encoder%.stages%.(%d+)%.layers", function(stage) return "layer" .. tonumber(stage) + 1 end },
  { "layer%.(%d)%.convolution", function(step) return "conv" .. tonumber(step) + 1 end },
  { "layer%.(%d)%.normalization", function(step) return "bn" .. tonumber(step) + 1 end },
  { "shortcut%.convolution", "downsample.0" },
  { "shortcut%.normalization", "downsample.1" },
}

--- timm's name for a tensor of transformers.
function ResNet.name_of(_, stored)
  for _, renaming in ipairs(RENAMINGS) do
    stored = stored:gsub(renaming[1], renaming[2])
  end
  return stored
end

--- Some checkpoints leave out the count of batches, which no result depends on.
function ResNet:reconcile(tensors)
  named.walk(self, function(name, value)
    if name:find "num_batches_tracked$" then tensors[name] = tensors[name] or value:read() end
    return nn.Module.is_module(value)
  end)
end

--- Merges each batch norm into its convolution, for inference.
---@return tycho.models.Model self
function ResNet:fold()
  fold_steps(self)
  self:convert "fold"
  -- The old weights are as large as the model, and nothing will ask for buffers of their sizes again.
  if collectgarbage "isrunning" then collectgarbage() end
  ty.trim(self.conv1.weight.device)
  return self
end

--- What the classifier sees.
---@param images tycho.Operand [N, channels, H, W], preprocessed
---@return tycho.Tensor [N, width]
function ResNet:features(images)
  local x = common.shaped("ResNet", "the images", images, { "N", self.channels, "H", "W" })
  if not x.dtype:find "float" then check.fail("ResNet: the images are %s; pass them through preprocess", x.dtype) end
  x = ty.max_pool2d(run_steps(self, x):relu(), 3, { stride = 2, padding = 1 })
  for stage = 1, self.stage_count do
    x = self["layer" .. stage](x)
  end
  return x:mean { 3, 4 }
end

---@param images tycho.Operand [N, channels, H, W], preprocessed
---@return tycho.Tensor result the logits, or the features if there is no classifier
function ResNet:forward(images)
  local features = self:features(images)
  return self.fc and self.fc(features) or features
end

--- An image resized, cropped and normalized as the model's config says.
---@param picture string|tycho.Tensor a file, or uint8 [3, H, W]
---@return tycho.Tensor [3, size, size]
function ResNet:preprocess(picture)
  self._recipe = self._recipe or preprocessing.recipe(self.source, self.config)
  return preprocessing.apply(self._recipe, picture)
end

--- The likeliest classes of an image, the likeliest first.
---@param picture string|tycho.Tensor a file, or uint8 [3, H, W]
---@param options { top: integer? }?
---@return { id: integer, label: string?, probability: number }[]
function ResNet:classify(picture, options)
  local top = check.count("classify", "top", check.options("classify", options, { top = 5 }).top, 1)
  if not self.fc then check.fail "classify: this checkpoint has no classifier" end
  local compiled = self._compiled
  compiled.chances = compiled.chances or ty.compile(function(x) return self(x:unsqueeze(1))[1]:softmax() end)
  local chances = compiled.chances(self:preprocess(picture))
  local likeliest, ids = chances:topk(math.min(top, #chances), { origin = 0 })
  local classes = {}
  for i, id in ipairs(ids:totable() --[[@as integer[] ]]) do
    classes[i] = { id = id, label = self.labels and self.labels[id], probability = likeliest:item(i) }
  end
  return classes
end

return ResNet
