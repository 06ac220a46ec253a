--- The Llama family: rotary positions, grouped-query attention, RMS norms and gated feed-forward layers.
--- Mistral is the same network, Qwen2 adds biases to queries, keys and values, and Qwen3 normalizes queries and keys.
local nn = require "tycho.nn"
local config = require "tycho.models.config"
local Decoder = require "tycho.models.decoder"
local layers = require "tycho.models.layers"
local Rope = require "tycho.models.rope"

local Linear, RMSNorm = layers.Linear, layers.RMSNorm

local Attention = nn.Module:extend "Attention"

function Attention:init(settings, layout)
  local width, head_width = settings.hidden_size, layout.head_width
  local queries, keys = settings.num_attention_heads * head_width, layout.key_heads * head_width
  local inward = { bias = settings.attention_bias or settings.model_type == "qwen2" }
  self.head_width = head_width
  self.q_proj = Linear(width, queries, inward)
  self.k_proj, self.v_proj = Linear(width, keys, inward), Linear(width, keys, inward)
  self.o_proj = Linear(queries, width, { bias = settings.attention_bias })
  if settings.model_type == "qwen3" then
    self.q_norm, self.k_norm = RMSNorm(head_width, settings.rms_norm_eps), RMSNorm(head_width, settings.rms_norm_eps)
  end
end

---@param x tycho.Tensor [N, L, width]
---@param turn fun(heads: tycho.Tensor): tycho.Tensor
---@param attend tycho.models.Attend
---@param keep tycho.models.Keep
---@return tycho.Tensor
function Attention:forward(x, turn, attend, keep)
  local q = layers.split_heads(self.q_proj(x), self.head_width)
  local k = layers.split_heads(self.k_proj(x), self.head_width)
  local v = layers.split_heads(self.v_proj(x), self.head_width)
  if self.q_norm then q, k = self.q_norm(q), self.k_norm(k) end
  return self.o_proj(keep(attend(turn(q), turn(k), v)))
end

local FeedForward = nn.Module:extend "FeedForward"

function FeedForward:init(settings)
  local width, inner, options = settings.hidden_size, settings.intermediate_size, { bias = settings.mlp_bias }
  self.activation = config.choose(settings, "hidden_act", layers.activations)
  self.gate_proj, self.up_proj = Linear(width, inner, options), Linear(width, inner, options)
  self.down_proj = Linear(inner, width, options)
end

function FeedForward:forward(x)
  return self.down_proj(self.activation(self.gate_proj(x)) * self.up_proj(x))
end

local Block = nn.Module:extend "Block"

function Block:init(settings, layout)
  self.input_layernorm = RMSNorm(settings.hidden_size, settings.rms_norm_eps)
  self.self_attn = Attention(settings, layout)
  self.post_attention_layernorm = RMSNorm(settings.hidden_size, settings.rms_norm_eps)
  self.mlp = FeedForward(settings)
end

function Block:forward(x, turn, attend, keep)
  x = keep(x) + self.self_attn(self.input_layernorm(x), turn, attend, keep)
  return x + self.mlp(self.post_attention_layernorm(x))
end

local Llama = Decoder:extend "Llama"

Llama.architectures = {}
for _, family in ipairs { "Llama", "Mistral", "Qwen2", "Qwen3" } do
  Llama.architectures[family .. "ForCausalLM"], Llama.architectures[family .. "Model"] = true, true
end
Llama.prefix, Llama.embedding_name = "model.", "embed_tokens"
Llama.leftovers = { "rotary_emb%.inv_freq$" }
Llama.fixed = { use_sliding_window = false, rope_interleaved = false }
Llama.defaults = {
  vocab_size = 32000,
  hidden_size = 4096,
  intermediate_size = 11008,
  num_hidden_layers = 32,
  num_attention_heads = 32,
  max_position_embeddings = 2048,
  hidden_act = "silu",
  rms_norm_eps = 1e-6,
  attention_bias = false,
  attention_dropout = 0,
  mlp_bias = false,
  tie_word_embeddings = false,
  layer_types = {},
}

--- Every token sees all those before it, so a model with a sliding window is right only for as long as that window.
---@param settings table
---@return integer
local function context_length(settings)
  for _, kind in ipairs(settings.layer_types) do
    if kind ~= "full_attention" then config.refuse("config.json", "layer_types", kind) end
  end
  if settings.model_type ~= "mistral" or not settings.sliding_window then return settings.max_position_embeddings end
  return math.min(settings.max_position_embeddings, config.count(settings, "sliding_window"))
end

function Llama:build(settings)
  local key_heads = settings.num_key_value_heads or settings.num_attention_heads
  settings.num_key_value_heads = key_heads
  config.share(settings, "num_attention_heads", "num_key_value_heads")
  local head_width = settings.head_dim and config.count(settings, "head_dim")
    or config.share(settings, "hidden_size", "num_attention_heads")
  self.context_length = context_length(settings)
  self.layout = { layers = settings.num_hidden_layers, key_heads = key_heads, head_width = head_width }
  self:add_ends(settings.hidden_size)
  self.rope, self.attention_dropout = Rope.new(settings, head_width), nn.Dropout(settings.attention_dropout)
  self.layers = {}
  for i = 1, settings.num_hidden_layers do
    self.layers[i] = Block(settings, self.layout)
  end
  self.norm = RMSNorm(settings.hidden_size, settings.rms_norm_eps)
end

---@param ids tycho.Tensor [N, L]
---@param positions tycho.Tensor [L]
---@param context tycho.models.Context
---@return tycho.Tensor
function Llama:transform(ids, positions, context)
  local x = self.embed_tokens(ids)
  local turn = self.rope:at(positions, x)
  for i, block in ipairs(self.layers) do
    x = block(x, turn, self:attender(i, context), self:keeper(i, context))
  end
  return self.norm(x)
end

return Llama
