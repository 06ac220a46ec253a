-- Scenes, as in ../scenes.lua, for the modules beside `ty` and for files. They give nothing. The working folder has
-- a tiny model in each of gpt2, llama, bert and resnet.
local ty = require "tycho"
local data, nn, optim = require "tycho.data", require "tycho.nn", require "tycho.optim"
local devices, image, json = require "tycho.devices", require "tycho.image", require "tycho.json"
local linalg, models, text = require "tycho.linalg", require "tycho.models", require "tycho.text"
local native_text = require "tycho_text"

local scenes = {}

local function any_of(list) return list[math.random(#list)] end

function scenes.files(meddle)
  local x, graph = ty.rand { 2, 2 }, ty.graph()
  ty.save("x.safetensors", { x = x }, { metadata = { by = "me" } })
  meddle(ty.load("x.safetensors", { metadata = true }))
  meddle(ty.decode(ty.encode(x, "csv", { names = { "a", "b" }, delimiter = ";" }), "csv", { columns = { "a", 2 } }))
  meddle(ty.decode(ty.encode({ x = x }, "npz", { compress = true }), "npz"), ty.decode(ty.encode(x, "npy"), "npy"))
  graph:save("x.onnx", graph:build(function() return ty.placeholder("x", "float32", { -1, 2 }):matmul(x) end))
  meddle(ty.load_graph "x.onnx", ty.decode(ty.encode(graph, "onnx"), "onnx"), json.decode '{ "a": [1, null, "b"] }')
  meddle(ty.configure(ty.configure { placement = "copy" }), ty.devices(), ty.trim "cpu")
end

function scenes.training(meddle)
  local model = nn.Sequential { nn.Conv2d(1, 2, 3, { padding = 1 }), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.5), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 2) }
  local schedule = any_of { optim.cosine_decay(9), optim.step_decay(2, 0.5), optim.linear_decay(9, 0.1) }
  local optimizer = any_of { optim.SGD, optim.Adam, optim.AdamW }(model:parameters(),
    { lr = 0.1, clip_norm = 1, schedule = optim.warmup(2, schedule) })
  local progress <close> = data.progress(1, { label = "epoch" })
  for x, y in data.batches({ ty.rand { 2, 1, 4, 4 }, ty.tensor({ 1, 2 }, { dtype = "int64" }) }, 2) do
    optimizer:minimize(function() meddle(model, optimizer, x) return nn.cross_entropy(model(x), y) end)
    progress:advance "note"
  end
  meddle(model:load_state(model:state()), optimizer:load_state(optimizer:state()), tostring(model:eval():to "float64"))
end

function scenes.sequences(meddle)
  local x = nn.Embedding(5, 4)(ty.tensor({ { 1, 2 } }, { dtype = "int64" }))
  local y = any_of { nn.LSTM, nn.GRU }(4, 4)(nn.MultiheadAttention(4, 2)(x))
  meddle(nn.mse(y, x), nn.binary_cross_entropy(y, x:sigmoid()))
end

function scenes.devices(meddle)
  local kind = any_of { "logging", "profiler", "checked", "meta", "quantized", "parallel" }
  local options = { logging = { write = meddle }, quantized = { precision = "e5m2" },
    parallel = { over = { "cpu", "cpu" } } }
  local device <close> = devices[kind](options[kind])
  local x = ty.ones { 2, 2 }:to(device)
  meddle(device, ty.grad(function(u) return u:matmul(u):sum() end)(x))
  if kind == "parallel" then meddle(device:sum(device:pack { 1, 2 }), device:first(device:split(ty.ones { 2 }))) end
  if kind == "meta" then meddle(device:measure(ty.exp, x)) end
  if kind == "profiler" then meddle(device:report()) end
end

function scenes.linalg(meddle)
  local a = ty.tensor { { 2, 1 }, { 1, 4 } }
  for _, op in pairs(linalg) do
    if not pcall(op, a) then op(a, a) end
  end
  meddle(a, ty.grad(linalg.det)(a))
end

function scenes.images(meddle)
  image.save("x.png", ty.rand { 3, 6, 8 })
  local resized = image.resize(image.load "x.png", 5, { mode = "bicubic" })
  meddle(image.normalize(image.center_crop(image.crop(resized, 1, 1, 4, 4), 2), { 0, 0, 0 }, { 1, 1, 1 }))
end

function scenes.texts(meddle)
  local tokenizer, spaces = text.load "gpt2", native_text.regex "\\s+|é"
  meddle(tokenizer, tokenizer:decode(tokenizer:encode "two cafés"), tokenizer:encode_batch({ "a" }), tokenizer:id "a")
  meddle(tokenizer:stream():push(3), native_text.normalize("é\u{323}", "NFD"), native_text.lower "É")
  meddle(spaces, native_text.split(spaces, { "a bé" }, "Isolated"), native_text.replace(spaces, "a bé", "[$0]"))
  native_text.word_piece({ a = 1 }, { b = 2 }, 0, 100, 5)({ "ab", "c" }, {})
  native_text.bpe({ a = 1, b = 2 }, { 1, 2, 3 }, {}, "", "", 0, false, false)({ "abab" }, {})
end

function scenes.models(meddle)
  local family = any_of { "gpt2", "llama", "bert", "resnet" }
  local model = models.load(family)
  if family == "resnet" then return meddle(model, model(ty.rand { 1, 3, 8, 8 })) end
  meddle(model, model(ty.tensor({ { 1, 2 } }, { dtype = "int64" })))
  meddle(family == "bert" and model:embed { "ab" } or model:generate("ab", { max_tokens = 2, temperature = 0.5 }))
end

return scenes
