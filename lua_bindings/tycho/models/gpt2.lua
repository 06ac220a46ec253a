--- GPT-2: learned positions, and blocks that normalize before attention and before the feed-forward layers.
local nn = require "tycho.nn"
local config = require "tycho.models.config"
local Decoder = require "tycho.models.decoder"
local layers = require "tycho.models.layers"

local Linear = layers.Linear

local function LayerNorm(settings)
  return nn.LayerNorm(settings.n_embd, { eps = settings.layer_norm_epsilon })
end

local Block = nn.Module:extend "Block"

function Block:init(settings, layout)
  local width = settings.n_embd
  local inner = settings.n_inner and config.count(settings, "n_inner") or (4 * width)
  self.width, self.head_width = width, layout.head_width
  self.activation = config.choose(settings, "activation_function", layers.activations)
  self.ln_1, self.ln_2 = LayerNorm(settings), LayerNorm(settings)
  self.attn = { c_attn = Linear(width, 3 * width), c_proj = Linear(width, width) }
  self.mlp = { c_fc = Linear(width, inner), c_proj = Linear(inner, width) }
  self.dropout = nn.Dropout(settings.resid_pdrop)
end

---@param x tycho.Tensor [N, L, width]
---@param attend tycho.models.Attend
---@param keep tycho.models.Keep
---@return tycho.Tensor
function Block:forward(x, attend, keep)
  local parts = self.attn.c_attn(self.ln_1(x)):split(self.width, 3)
  for i, part in ipairs(parts) do
    parts[i] = layers.split_heads(part, self.head_width)
  end
  x = keep(x) + self.dropout(self.attn.c_proj(keep(attend(parts[1], parts[2], parts[3]))))
  return x + self.dropout(self.mlp.c_proj(self.activation(self.mlp.c_fc(self.ln_2(x)))))
end

local GPT2 = Decoder:extend "GPT2"

GPT2.architectures = { GPT2LMHeadModel = true, GPT2Model = true }
GPT2.prefix, GPT2.embedding_name = "transformer.", "wte"
GPT2.leftovers = { "%.attn%.bias$", "%.attn%.masked_bias$" }
GPT2.fixed = { add_cross_attention = false, scale_attn_weights = true, scale_attn_by_inverse_layer_idx = false }
GPT2.defaults = {
  vocab_size = 50257,
  n_positions = 1024,
  n_embd = 768,
  n_layer = 12,
  n_head = 12,
  activation_function = "gelu_new",
  layer_norm_epsilon = 1e-5,
  embd_pdrop = 0.1,
  attn_pdrop = 0.1,
  resid_pdrop = 0.1,
  tie_word_embeddings = true,
}

function GPT2:build(settings)
  local head_width = config.share(settings, "n_embd", "n_head")
  self.context_length = settings.n_positions
  self.layout = { layers = settings.n_layer, key_heads = settings.n_head, head_width = head_width }
  self:add_ends(settings.n_embd)
  self.wpe = layers.Embedding(settings.n_positions, settings.n_embd)
  self.dropout, self.attention_dropout = nn.Dropout(settings.embd_pdrop), nn.Dropout(settings.attn_pdrop)
  self.h = {}
  for i = 1, settings.n_layer do
    self.h[i] = Block(settings, self.layout)
  end
  self.ln_f = LayerNorm(settings)
end

--- The blocks' matrices are stored as [inputs, outputs], and decoding reads them faster as [outputs, inputs].
function GPT2.is_stored_transposed(_, name)
  return name:find "%.c_%a+%.weight$" ~= nil
end

---@param ids tycho.Tensor [N, L]
---@param positions tycho.Tensor [L]
---@param context tycho.models.Context
---@return tycho.Tensor
function GPT2:transform(ids, positions, context)
  local x = self.dropout(self.wte(ids) + self.wpe(positions))
  for i, block in ipairs(self.h) do
    x = block(x, self:attender(i, context), self:keeper(i, context))
  end
  return self.ln_f(x)
end

return GPT2
