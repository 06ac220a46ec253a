-- The networks as their papers define them, for one text, in float64: a head at a time, with no cache and no batch.
-- Each takes a checkpoint of tiny.lua.
local ty = require "tycho"

local plain = {}

local function parts_of(checkpoint, prefix)
  local net = {}
  function net.get(name)
    local tensor = checkpoint.weights[prefix .. name] or checkpoint.weights[name]
    return tensor and tensor:astype "float64"
  end
  function net.rows(name, ids) return net.get(name .. ".weight"):take(ids, { origin = 0 }) end
  local function biased(name, x) return x + (net.get(name .. ".bias") or 0) end
  function net.linear(name, x) return biased(name, x:matmul(net.get(name .. ".weight"):transpose())) end
  function net.conv1d(name, x) return biased(name, x:matmul(net.get(name .. ".weight"))) end
  function net.rms(name, x, eps)
    return biased(name, x / ((x * x):mean(2, { keepdims = true }) + eps):sqrt() * net.get(name .. ".weight"))
  end
  function net.norm(name, x, eps) return net.rms(name, x - x:mean(2, { keepdims = true }), eps) end
  return net
end

local function count_from_0(count) return ty.range(0, count - 1, { dtype = "int64" }) end

-- Takes lists of heads. Consecutive query heads share a key head.
local function attention(queries, keys, values, is_causal)
  local heads = {}
  for i, q in ipairs(queries) do
    local shared = (i - 1) * #keys // #queries + 1
    local weights = (q:matmul(keys[shared]:transpose()) / math.sqrt(8)):exp()
    if is_causal then weights = weights:tril() end
    heads[i] = weights:matmul(values[shared]) / weights:sum(2, { keepdims = true })
  end
  return ty.concat(heads, 2)
end

local function heads(x) return x:split(8, 2) end

function plain.gpt2(checkpoint, ids)
  local net = parts_of(checkpoint, "transformer.")
  local x = net.rows("wte", ids) + net.rows("wpe", count_from_0(#ids))
  for i = 0, 1 do
    local block = ("h.%d."):format(i)
    local q, k, v = table.unpack(net.conv1d(block .. "attn.c_attn", net.norm(block .. "ln_1", x, 1e-5)):split(32, 2))
    x = x + net.conv1d(block .. "attn.c_proj", attention(heads(q), heads(k), heads(v), true))
    local h = net.conv1d(block .. "mlp.c_fc", net.norm(block .. "ln_2", x, 1e-5))
    x = x + net.conv1d(block .. "mlp.c_proj", h / 2 * (1 + (math.sqrt(2 / math.pi) * (h + 0.044715 * h ^ 3)):tanh()))
  end
  return net.linear("wte", net.norm("ln_f", x, 1e-5))
end

local function rotated(head, frequencies, magnitude)
  local rows = head:totable()
  for position, row in ipairs(rows) do
    for i, frequency in ipairs(frequencies) do
      local cos, sin = math.cos((position - 1) * frequency), math.sin((position - 1) * frequency)
      row[i], row[i + 4] = row[i] * cos - row[i + 4] * sin, row[i] * sin + row[i + 4] * cos
    end
  end
  return ty.tensor(rows, { dtype = "float64" }) * magnitude
end

function plain.llama(checkpoint, ids, frequencies, magnitude)
  local net = parts_of(checkpoint, "model.")
  local function turned(name, x)
    local list = heads(net.linear(name .. "_proj", x))
    for i, head in ipairs(list) do
      if net.get(name .. "_norm.weight") then head = net.rms(name .. "_norm", head, 1e-6) end
      list[i] = rotated(head, frequencies or { 1, 100 ^ -0.25, 100 ^ -0.5, 100 ^ -0.75 }, magnitude or 1)
    end
    return list
  end
  local x = net.rows("embed_tokens", ids)
  for i = 0, 1 do
    local block = ("layers.%d."):format(i)
    local h, at = net.rms(block .. "input_layernorm", x, 1e-6), block .. "self_attn."
    local mixed = attention(turned(at .. "q", h), turned(at .. "k", h), heads(net.linear(at .. "v_proj", h)), true)
    x = x + net.linear(at .. "o_proj", mixed)
    h = net.rms(block .. "post_attention_layernorm", x, 1e-6)
    local gate, up = net.linear(block .. "mlp.gate_proj", h), net.linear(block .. "mlp.up_proj", h)
    x = x + net.linear(block .. "mlp.down_proj", gate / (1 + (-gate):exp()) * up)
  end
  return net.linear(checkpoint.config.tie_word_embeddings and "embed_tokens" or "lm_head", net.rms("norm", x, 1e-6))
end

function plain.gelu(x) return x / 2 * (1 + (x / math.sqrt(2)):erf()) end

-- Gives the hidden states, and the checkpoint's layers for a head to use.
function plain.bert(checkpoint, ids, types)
  local net = parts_of(checkpoint, "bert.")
  local x = net.rows("embeddings.word_embeddings", ids) + net.rows("embeddings.position_embeddings", count_from_0(#ids))
  x = net.norm("embeddings.LayerNorm", x + net.rows("embeddings.token_type_embeddings", types or { 0 }), 1e-12)
  for i = 0, 1 do
    local block = ("encoder.layer.%d."):format(i)
    local function part(name) return heads(net.linear(block .. "attention.self." .. name, x)) end
    local mixed = net.linear(block .. "attention.output.dense", attention(part "query", part "key", part "value"))
    x = net.norm(block .. "attention.output.LayerNorm", x + mixed, 1e-12)
    local h = net.linear(block .. "output.dense", plain.gelu(net.linear(block .. "intermediate.dense", x)))
    x = net.norm(block .. "output.LayerNorm", x + h, 1e-12)
  end
  return x, net
end

-- `strides` are those of the second stage's convolutions.
function plain.resnet(checkpoint, images, strides)
  local net = parts_of(checkpoint, "resnet.")
  local function unit(name, x, stride)
    local function channel(part) return net.get(name .. ".normalization." .. part):reshape { -1, 1, 1 } end
    local weight = net.get(name .. ".convolution.weight")
    x = ty.conv2d(x, weight, { stride = stride, padding = weight.shape[4] // 2 })
    return (x - channel "running_mean") / (channel "running_var" + 1e-5):sqrt() * channel "weight" + channel "bias"
  end
  local x = unit("embedder.embedder", images:astype "float64", 2):relu():max_pool2d(3, { stride = 2, padding = 1 })
  for stage = 0, 1 do
    local block, y = ("encoder.stages.%d.layers.0."):format(stage), x
    for i, stride in ipairs(strides) do
      y = unit(block .. "layer." .. i - 1, y, stage == 1 and stride or 1)
      if i < #strides then y = y:relu() end
    end
    x = (y + (stage == 1 and unit(block .. "shortcut", x, 2) or x)):relu()
  end
  return net.linear("classifier.1", x:mean { 3, 4 })
end

return plain
