--- What the language models share: the output layer, causal attention, and generation. A family adds `transform`, which
--- takes ids to hidden states, and sets `layout` and `context_length`.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.nn.common"
local generation = require "tycho.models.generation"
local layers = require "tycho.models.layers"
local Model = require "tycho.models.pretrained"

--- Takes the heads of queries, keys and values, each [N, heads, L, width], and gives [N, L, heads * width].
---@alias tycho.models.Attend fun(q: tycho.Tensor, k: tycho.Tensor, v: tycho.Tensor): tycho.Tensor

--- Takes [N, L, width], and leaves out the tokens that nothing further needs.
---@alias tycho.models.Keep fun(x: tycho.Tensor): tycho.Tensor

--- What tokens may attend to besides each other.
---@class tycho.models.Context
---@field mask tycho.Tensor? [N, L], false at padding
---@field remember function? adds a layer's keys and values to a cache, and gives all of those
---@field key_length tycho.Tensor? how much of the cache is then filled
---@field keep tycho.models.Keep? gives the tokens whose results are wanted, if not all are

---@class tycho.models.Decoder: tycho.models.Model
---@field layout { layers: integer, key_heads: integer, head_width: integer }
---@field context_length integer
---@field embedding_name string
local Decoder = Model:extend "Decoder"

Decoder.files = { "generation_config.json", "tokenizer.json", "tokenizer_config.json" }
Decoder.tokens, Decoder.stream, Decoder.generate = generation.tokens, generation.stream, generation.generate

--- Adds the layers at either end, and the settings for generation.
---@param width integer
function Decoder:add_ends(width)
  local settings, tokens = self.config, self.config.vocab_size
  self[self.embedding_name] = layers.Embedding(tokens, width)
  if not settings.tie_word_embeddings then self.lm_head = layers.Linear(width, tokens, { bias = false }) end
  self.generation = generation.settings(self.source:json "generation_config.json" or settings)
end

---@return tycho.nn.Module
function Decoder:embedding()
  return self[self.embedding_name]
end

--- A checkpoint may keep tied weights under either name, or under both.
---@param tensors table<string, tycho.Tensor>
function Decoder:reconcile(tensors)
  local name, head = self.embedding_name .. ".weight", tensors["lm_head.weight"]
  if self.lm_head or not head then return end
  if tensors[name] and not tensors[name]:equal(head) then
    check.fail("models.load: config.json has tie_word_embeddings, but lm_head.weight differs from %s", name)
  end
  self._stored_names[name] = self._stored_names[name] or "lm_head.weight"
  tensors[name], tensors["lm_head.weight"] = tensors[name] or head, nil
end

--- Gives a layer its attention. Query heads that share a key head go on an axis of their own, over which the keys and
--- values broadcast, so that those are never repeated.
---@param layer integer
---@param context tycho.models.Context
---@return tycho.models.Attend
function Decoder:attender(layer, context)
  local mask = context.mask and context.mask:unsqueeze { 2, 3, 4 }
  local options = { causal = true, mask = mask, key_length = context.key_length }
  return function(q, k, v)
    if context.remember then k, v = context.remember(layer, k, v) end
    local shape = q.shape
    local grouped = q:reshape { shape[1], self.layout.key_heads, -1, shape[3], shape[4] }
    local mixed = common.attend(grouped, k:unsqueeze(3), v:unsqueeze(3), options, self.attention_dropout)
    return layers.merge_heads(mixed:flatten(2, 3))
  end
end

local function keep_all(x) return x end

--- After the last layer's attention, no token needs another.
---@param layer integer
---@param context tycho.models.Context
---@return tycho.models.Keep
function Decoder:keeper(layer, context)
  return layer == self.layout.layers and context.keep or keep_all
end

---@param hidden tycho.Tensor [..., width]
---@return tycho.Tensor [..., vocabulary]
function Decoder:logits(hidden)
  if self.lm_head then return self.lm_head(hidden) end
  return self:embedding():project(hidden)
end

--- The logits of the token after each one.
---@param ids tycho.Operand [N, L]
---@param options { mask: tycho.Operand? }? the mask is [N, L], and 0 or false at padding
---@return tycho.Tensor [N, L, vocabulary]
function Decoder:forward(ids, options)
  local given = check.options(self.class_name, options, { mask = check.none })
  ids = self:check_ids(ids)
  local mask = given.mask and common.shaped(self.class_name, "the mask", given.mask, ids.shape):astype "bool"
  return self:logits(self:transform(ids, ty.range(0, ids.shape[2] - 1, { dtype = "int64" }), { mask = mask }))
end

return Decoder
