-- Each script here runs twice, and differs only in the device that its model moves to.
local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local gpu = require "spec.support.gpu"
local shell = require "spec.support.shell"

local function reals(...) return ty.randn({ ... }, { key = { 1, 1 } }) end
local function integers(values) return ty.tensor(values, { dtype = "int64" }) end

local LAYERS = {
  Linear = function() return nn.Linear(4, 3), reals(2, 4) end,
  Conv2d = function() return nn.Conv2d(2, 4, 3, { padding = 1, groups = 2 }), reals(2, 2, 4, 4) end,
  Embedding = function() return nn.Embedding(5, 3, { padding_idx = 2 }), integers { 1, 2, 5, 1 } end,
  LayerNorm = function() return nn.LayerNorm(4), reals(3, 4) end,
  BatchNorm2d = function() return nn.BatchNorm2d(2), reals(3, 2, 2, 2) end,
  MultiheadAttention = function() return nn.MultiheadAttention(4, 2, { dropout = 0.25 }), reals(2, 3, 4) end,
  LSTM = function() return nn.LSTM(3, 2, { bidirectional = true }), reals(2, 2, 3) end,
  GRU = function() return nn.GRU(3, 2, { num_layers = 2, dropout = 0.25 }), reals(2, 2, 3) end,
  ["layers with no weights"] = function()
    local stack = { nn.Conv2d(1, 2, 1), nn.GELU(), nn.MaxPool2d(2), nn.Dropout(), nn.ReLU(), nn.Flatten() }
    return nn.Sequential(stack), reals(2, 1, 4, 4)
  end,
}

local OPTIMIZERS = {
  SGD = { lr = 0.1, momentum = 0.9, nesterov = true, weight_decay = 0.1, clip_value = 0.2 },
  Adam = { lr = 0.1, clip_norm = 0.5, schedule = optim.warmup(2, optim.cosine_decay(4)) },
  AdamW = { lr = 0.1, schedule = optim.step_decay(2, 0.5) },
}

local LOSSES = {
  mse = function(y) return nn.mse(y, reals(2, 3)) end,
  binary_cross_entropy = function(y) return nn.binary_cross_entropy(y, reals(2, 3):sigmoid(), { logits = true }) end,
  cross_entropy = function(y)
    return nn.cross_entropy(y, integers { 3, 1 }, { weight = reals(3):abs(), label_smoothing = 0.1 })
  end,
}

local function wavy(y) return (y + 1):sin():mean() end

-- Trains with inputs that stay on the CPU, and gives the state and an output.
local function train(device, compile, make, optimizer_name, loss)
  ty.seed(1)
  local model, input = make()
  local optimizer = optim[optimizer_name](model, OPTIMIZERS[optimizer_name])
  model:to(device)
  local step = compile(function(x) return optimizer:minimize(function() return loss((model(x))) end) end)
  for _ = 1, 3 do step(input) end
  local outcome = model:state()
  outcome.output = model:eval()(input)
  return outcome
end

local function check_training(...)
  local function eager(fn) return fn end
  local expected = train("cpu", eager, ...)
  for _, compile in ipairs { eager, ty.compile } do
    local actual = train("gpu", compile, ...)
    for name, value in pairs(expected) do
      assert.equal("gpu:0", actual[name].device, name)
      expect.values(value:totable(), actual[name], 1e-4)
    end
  end
end

gpu.describe("a model that has moved to the GPU", function()
  for name, make in pairs(LAYERS) do
    it("trains " .. name .. " as the CPU does", function() check_training(make, "SGD", wavy) end)
  end
  for name in pairs(OPTIMIZERS) do
    it("trains with " .. name .. " as the CPU does", function() check_training(LAYERS.Linear, name, wavy) end)
  end
  for name, loss in pairs(LOSSES) do
    it("trains on " .. name .. " as the CPU does", function() check_training(LAYERS.Linear, "SGD", loss) end)
  end

  it("saves the files that it would from the CPU, and loads them where it is", function()
    files.in_folder(function(folder)
      local model = nn.Linear(3, 2)
      local expected = model:state()
      ty.save(folder .. "/cpu.safetensors", expected)
      ty.save(folder .. "/gpu.safetensors", model:to("gpu"):state())
      ty.save(folder .. "/gpu.npz", model:state())
      assert.equal(files.read(folder .. "/cpu.safetensors"), files.read(folder .. "/gpu.safetensors"))
      local loaded = nn.Linear(3, 2):to("gpu"):load_state(ty.load(folder .. "/gpu.npz"))
      assert.equal("gpu:0", loaded.weight.device)
      assert.equal(expected.weight:tobytes(), loaded:to("cpu").weight:read():tobytes())
    end)
  end)

  it("prints as it does there, but for the device", function()
    for _, x in ipairs { reals(), reals(2, 3):transpose(), reals(40, 40), reals(3):gt(0) } do
      assert.equal(tostring(x):gsub("cpu:0", "gpu:0"), (tostring(x:to "gpu")))
    end
    assert.equal(tostring(nn.Linear(3, 2)), tostring(nn.Linear(3, 2):to "gpu"))
  end)

  it("gives the Fashion-MNIST demo the CPU's loss and accuracy", function()
    local data = os.getenv "TYCHO_FASHION_MNIST"
    local function demo(device)
      return files.in_folder(function(folder)
        local command = "scripts/lua samples/fashion_mnist.lua --epochs 3 --limit 4 --device %s --output %s/w.npz %s"
        local output = shell.output(command:format(device, folder, data and "--data " .. shell.quote(data) or ""))
        return tonumber(output:match "epoch 3/3  loss ([%d.]+)"), output:match "test accuracy ([%d.]+)"
      end)
    end
    local expected_loss, expected_accuracy = demo "cpu"
    local loss, accuracy = demo "gpu"
    assert.near(expected_loss, loss, 1e-3)
    assert.equal(expected_accuracy, accuracy)
  end)
end)
