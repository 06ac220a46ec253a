-- Says what PNG or JPEG pictures show.
local hub, json, models = require "tycho.hub", require "tycho.json", require "tycho.models"

local options, paths = dofile(arg[0]:match "^(.-)[^/]*$" .. "command_line.lua")([[
usage: classify_image.lua [OPTION]... PICTURE...
  --model NAME   a folder, or a model on huggingface.co (timm/resnet18.a1_in1k)
  --labels NAME  a model whose config.json names the classes; for timm's ImageNet models, microsoft/resnet-50
  --top N        how many classes to show (5)
  --device NAME  where to compute (cpu)
]], 1)

local model = models.load(options.model):fold():to(options.device)

-- timm's folders do not name ImageNet's classes, so the names come from the config of a model that does.
local namer = options.labels or not model.labels and options.model:find "^timm/.*_in1k$" and "microsoft/resnet-50"
local names = namer and json.load(hub.folder(namer, { required = { "config.json" } }) .. "/config.json").id2label or {}

for _, path in ipairs(paths) do
  local classes = model:classify(path, { top = options.top })
  print(path)
  for _, class in ipairs(classes) do
    local name = names[tostring(class.id)] or class.label or "class " .. class.id
    print(("  %5.1f%%  %s"):format(100 * class.probability, name))
  end
end
