-- Tiny models with random weights, written as folders in the layouts of transformers and timm.
local lfs = require "lfs"
local ty = require "tycho"
local models = require "tycho.models"
local files = require "spec.support.files"

local tiny = { WIDTH = 32, TOKENS = 40 }
local WIDTH, TOKENS, INNER = tiny.WIDTH, tiny.TOKENS, 48

local function json(value)
  if type(value) ~= "table" then return type(value) == "string" and '"' .. value .. '"' or tostring(value) end
  local parts, is_list = {}, value[1] ~= nil or next(value) == nil
  for key, item in pairs(value) do
    parts[#parts + 1] = is_list and json(item) or json(key) .. ": " .. json(item)
  end
  return (is_list and "[%s]" or "{%s}"):format(table.concat(parts, ", "))
end

-- A checkpoint is `config`, `weights`, and `files` for its other JSON files.
local Checkpoint = {}
Checkpoint.__index = Checkpoint

local function checkpoint(config, changes)
  for key, value in pairs(changes or {}) do
    config[key] = value
  end
  return setmetatable({ config = config, weights = {}, files = {}, draws = 0 }, Checkpoint)
end

function Checkpoint:add(name, shape, spread, mean)
  self.draws = self.draws + 1
  self.weights[name] = ty.randn(shape, { key = { 7, self.draws << 20 } }) * (spread or 0.3) + (mean or 0)
end

-- A weight, and a bias of the given length if there is one.
function Checkpoint:layer(name, shape, bias)
  self:add(name .. ".weight", shape, 0.3, #shape == 1 and 1 or 0)
  if bias then self:add(name .. ".bias", { bias }) end
end

function Checkpoint:rename(pattern, replacement)
  local renamed = {}
  for name, tensor in pairs(self.weights) do
    renamed[name:gsub(pattern, replacement)] = tensor
  end
  self.weights = renamed
  return self
end

function Checkpoint:write(folder)
  self.files["config.json"] = self.config
  for name, contents in pairs(self.files) do
    lfs.mkdir(folder .. "/" .. name:match "^(.-)[^/]*$")
    files.write(folder .. "/" .. name, json(contents))
  end
  if next(self.weights) then ty.save(folder .. "/model.safetensors", self.weights) end
  return folder
end

-- Calls `use` with the loaded model and its folder.
function Checkpoint:use(use)
  return files.in_folder(function(folder) return use(models.load(self:write(folder)), folder) end)
end

-- The model alone. Its folder is gone, so it has no tokenizer.
function Checkpoint:load()
  return self:use(function(model) return model end)
end

-- Gives the tokens the letters from "a" on, and then digits, as a tokenizer of single characters.
function Checkpoint:with_tokenizer()
  local vocab = {}
  for id, letter in ("abcdefghijklmnopqrstuvwxyz0123456789.,!?"):gmatch "()(.)" do
    vocab[letter] = id - 1
  end
  self.files["tokenizer.json"] = {
    model = { type = "BPE", vocab = vocab, merges = {} },
    pre_tokenizer = { type = "ByteLevel", add_prefix_space = false },
    decoder = { type = "ByteLevel" },
  }
  return self
end

function tiny.gpt2(changes)
  local made = checkpoint(
    { model_type = "gpt2", vocab_size = TOKENS, n_embd = WIDTH, n_head = 4, n_layer = 2, n_positions = 150 }, changes)
  made:layer("transformer.wte", { TOKENS, WIDTH })
  made:layer("transformer.wpe", { made.config.n_positions, WIDTH })
  made:layer("transformer.ln_f", { WIDTH }, WIDTH)
  for i = 0, 1 do
    local block = ("transformer.h.%d."):format(i)
    made:layer(block .. "ln_1", { WIDTH }, WIDTH)
    made:layer(block .. "ln_2", { WIDTH }, WIDTH)
    made:layer(block .. "attn.c_attn", { WIDTH, 3 * WIDTH }, 3 * WIDTH)
    made:layer(block .. "attn.c_proj", { WIDTH, WIDTH }, WIDTH)
    made:layer(block .. "mlp.c_fc", { WIDTH, 4 * WIDTH }, 4 * WIDTH)
    made:layer(block .. "mlp.c_proj", { 4 * WIDTH, WIDTH }, WIDTH)
  end
  return made
end

-- Four query heads of width 8 share two key heads.
function tiny.llama(changes)
  local made = checkpoint({
    model_type = "llama", vocab_size = TOKENS, hidden_size = WIDTH, intermediate_size = INNER, num_hidden_layers = 2,
    num_attention_heads = 4, num_key_value_heads = 2, max_position_embeddings = 700, rope_theta = 100,
  }, changes)
  local kind = made.config.model_type
  made:layer("model.embed_tokens", { TOKENS, WIDTH })
  made:layer("model.norm", { WIDTH })
  for i = 0, 1 do
    local block = ("model.layers.%d."):format(i)
    made:layer(block .. "input_layernorm", { WIDTH })
    made:layer(block .. "post_attention_layernorm", { WIDTH })
    for _, part in ipairs { { "q", WIDTH }, { "k", 16 }, { "v", 16 } } do
      made:layer(block .. "self_attn." .. part[1] .. "_proj", { part[2], WIDTH }, kind == "qwen2" and part[2])
      if kind == "qwen3" and part[1] ~= "v" then made:layer(block .. "self_attn." .. part[1] .. "_norm", { 8 }) end
    end
    made:layer(block .. "self_attn.o_proj", { WIDTH, WIDTH })
    made:layer(block .. "mlp.gate_proj", { INNER, WIDTH })
    made:layer(block .. "mlp.up_proj", { INNER, WIDTH })
    made:layer(block .. "mlp.down_proj", { WIDTH, INNER })
  end
  if not made.config.tie_word_embeddings then made:layer("lm_head", { TOKENS, WIDTH }) end
  return made
end

function tiny.bert(changes)
  local made = checkpoint({
    model_type = "bert", vocab_size = TOKENS, hidden_size = WIDTH, intermediate_size = INNER, num_hidden_layers = 2,
    num_attention_heads = 4, max_position_embeddings = 30,
  }, changes)
  made:layer("embeddings.word_embeddings", { TOKENS, WIDTH })
  made:layer("embeddings.position_embeddings", { 30, WIDTH })
  made:layer("embeddings.token_type_embeddings", { 2, WIDTH })
  made:layer("embeddings.LayerNorm", { WIDTH }, WIDTH)
  made:layer("pooler.dense", { WIDTH, WIDTH }, WIDTH)
  for i = 0, 1 do
    local block = ("encoder.layer.%d."):format(i)
    for _, part in ipairs { "self.query", "self.key", "self.value", "output.dense" } do
      made:layer(block .. "attention." .. part, { WIDTH, WIDTH }, WIDTH)
    end
    made:layer(block .. "attention.output.LayerNorm", { WIDTH }, WIDTH)
    made:layer(block .. "intermediate.dense", { INNER, WIDTH }, INNER)
    made:layer(block .. "output.dense", { WIDTH, INNER }, WIDTH)
    made:layer(block .. "output.LayerNorm", { WIDTH }, WIDTH)
  end
  return made
end

local function convolution(made, name, inputs, outputs, kernel)
  made:add(name .. ".convolution.weight", { outputs, inputs, kernel, kernel }, (inputs * kernel * kernel) ^ -0.5)
  made:layer(name .. ".normalization", { outputs }, outputs)
  made:add(name .. ".normalization.running_mean", { outputs })
  made:add(name .. ".normalization.running_var", { outputs }, 0.1, 1)
end

-- transformers' ResNet with stages of 8 and 16 channels, a block each, and three classes.
function tiny.resnet(changes)
  local made = checkpoint({
    model_type = "resnet", architectures = { "ResNetForImageClassification" }, layer_type = "basic", depths = { 1, 1 },
    hidden_sizes = { 8, 16 }, embedding_size = 8, id2label = { ["0"] = "ant", ["1"] = "bee", ["2"] = "cat" },
  }, changes)
  made.files["preprocessor_config.json"] = { size = 16, crop_pct = 0.8, image_std = { 0.25, 0.5, 1 } }
  convolution(made, "resnet.embedder.embedder", 3, 8, 7)
  for stage, outputs in ipairs { 8, 16 } do
    local block, inner = ("resnet.encoder.stages.%d.layers.0."):format(stage - 1), outputs // 4
    local steps = made.config.layer_type == "basic" and { { 8, outputs, 3 }, { outputs, outputs, 3 } }
      or { { 8, inner, 1 }, { inner, inner, 3 }, { inner, outputs, 1 } }
    for i, step in ipairs(steps) do
      convolution(made, block .. "layer." .. i - 1, table.unpack(step))
    end
    if stage == 2 then convolution(made, block .. "shortcut", 8, 16, 1) end
  end
  made:layer("classifier.1", { 3, 16 }, 3)
  return made
end

-- Ids that follow no pattern.
function tiny.ids(count, seed)
  return ty.randint(0, TOKENS - 1, { count }, { key = { seed or 1, 0 } }):totable()
end

return tiny
