-- A scene for each reader and writer that Lua can reach. The folder must hold a.jpeg.
local ty = require "tycho"
local image, json, text = require "tycho.image", require "tycho.json", require "tycho.text"
local tokenizers = require "spec.text.tokenizers"

local scenes = {}

local x = ty.tensor { { 0.25, 0.5 }, { 0.75, 1 } }

for _, format in ipairs { "safetensors", "npz" } do
  scenes[format] = function() return ty.decode(ty.encode({ x = x }, format), format).x end
end

function scenes.npy() return ty.decode(ty.encode(x, "npy"), "npy") end

function scenes.csv()
  return (ty.decode(ty.encode(x, "csv", { names = { "a", "b" } }), "csv", { columns = { "b" } }))
end

function scenes.onnx()
  local g = ty.graph()
  g:build(function() return ty.variable(x):read():exp() end)
  local loaded = ty.decode(ty.encode(g, "onnx"), "onnx")
  return ty.session(loaded):run({}, loaded.outputs[1])
end

function scenes.json() return ty.tensor(json.decode '{ "a": [1, 2], "b": { "c": "d" } }'.a) end

function scenes.png()
  image.save("a.png", x)
  return image.load "a.png"
end

local jpeg_file <close> = assert(io.open("a.jpeg", "rb"))
local jpeg = jpeg_file:read "a"

function scenes.jpeg() return image.decode(jpeg) end

tokenizers.LLAMA.pre_tokenizer = { type = "Split", pattern = { Regex = "(a|▁)+" }, behavior = "Isolated" }
local tokenizer_files = { ["tokenizer.json"] = tokenizers.to_json(tokenizers.LLAMA) }

function scenes.tokenizer()
  local tokenizer = text.load(tokenizer_files)
  return ty.tensor { tokenizer:decode(tokenizer:encode "▁a€a"):byte(1, -1) }
end

return scenes
