-- Trains a small convolutional network on Fashion-MNIST, saves its weights and reports its accuracy.
local ty = require "tycho"
local data, devices = require "tycho.data", require "tycho.devices"
local nn, optim = require "tycho.nn", require "tycho.optim"

local options, words, refuse = dofile(arg[0]:match "^(.-)[^/]*$" .. "command_line.lua")([[
usage: fashion_mnist.lua [OPTION VALUE]...
  --epochs N     passes over the training images (3)
  --limit N      use only the first N training and test images
  --seed N       for the initial weights and the shuffling (0)
  --data FOLDER  where the four IDX files are (/usr/share/datasets/fashion-mnist)
  --output FILE  where the weights go (fashion_mnist.safetensors)
  --device NAME  where to compute: a device, or one of checked, logging, parallel, profiler and quantized (cpu)
  --mode MODE    "compiled" runs each step as one planned graph, and "eager" op by op (compiled)
]], 0)
local MODES = { compiled = ty.compile, eager = function(fn) return fn end }
if #words > 0 or options.epochs < 0 or (options.limit or 1) < 1 or not MODES[options.mode] then refuse() end

local device = devices[options.device] and devices[options.device]() or options.device
local is_parallel = options.device == "parallel"

local function load_examples(prefix)
  local function load(name)
    local all = ty.load(("%s/%s-%s-ubyte.gz"):format(options.data, prefix, name))
    return all:slice(1, math.min(#all, options.limit or #all)):to(device)
  end
  return { load("images-idx3"):unsqueeze(2), load "labels-idx1" }
end

-- Images stay bytes until a batch is used. These are the mean and the deviation of the training pixels.
local function standardize(images)
  return (images - 72.94) / 90.02
end

local train_step = MODES[options.mode](function(model, optimizer, images, labels)
  local function loss_of(x, y) return nn.cross_entropy(model(standardize(x)), y, { origin = 0 }) end
  if is_parallel and #images % #device.replicas == 0 then -- otherwise each replica takes the whole batch
    return device:minimize(optimizer, loss_of, device:split(images), device:split(labels))
  end
  return optimizer:minimize(loss_of, images, labels)
end)

local count_correct = MODES[options.mode](function(model, images, labels)
  return model(standardize(images)):argmax(2, { origin = 0 }):eq(labels):sum()
end)

local function train_epoch(model, optimizer, examples, label)
  local batches, total = data.batches(examples, 64), 0
  local progress <close> = data.progress(#batches, { label = label })
  model:train()
  for images, labels in batches do
    local loss = train_step(model, optimizer, images, labels)
    total = total + loss:item() * #images
    progress:advance(("loss %.4f"):format(loss:item()))
  end
  return total / #examples[1]
end

local function accuracy(model, examples)
  local correct = 0
  model:eval()
  for images, labels in data.batches(examples, 64, { shuffle = false }) do
    correct = correct + count_correct(model, images, labels):item()
  end
  return correct / #examples[1]
end

ty.seed(options.seed)
local training, test = load_examples "train", load_examples "t10k"
local model = nn.Sequential {
  nn.Conv2d(1, 16, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2),
  nn.Conv2d(16, 32, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2),
  nn.Flatten(), nn.Linear(32 * 7 * 7, 10),
}:to(device)
local optimizer = optim.Adam(model:parameters(), { lr = 2e-3 })

for epoch = 1, options.epochs do
  local label, started = ("epoch %d/%d"):format(epoch, options.epochs), ty.now()
  local loss = train_epoch(model, optimizer, training, label)
  local seconds = ty.now() - started
  collectgarbage() -- so that the live figure counts no garbage
  local memory = ty.memory(device)
  print(("%s  loss %.4f  %.1f s  live %.1f MB  peak %.1f MB"):format(
    label, loss, seconds, memory.live / 1e6, memory.peak / 1e6))
end

ty.save(options.output, model:state())
print("saved " .. options.output)
print(("test accuracy %.4f"):format(accuracy(model, test)))
if options.device == "profiler" then print(device:report()) end
