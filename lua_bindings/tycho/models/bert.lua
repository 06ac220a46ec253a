--- The BERT encoder, alone or under a head that classifies texts, classifies tokens or fills in masked ones.
local ty = require "tycho"
local nn = require "tycho.nn"
local check = require "tycho.check"
local common = require "tycho.nn.common"
local config = require "tycho.models.config"
local layers = require "tycho.models.layers"
local Model = require "tycho.models.pretrained"
local sentences = require "tycho.models.sentences"
local weights = require "tycho.models.weights"

local Linear, Embedding = layers.Linear, layers.Embedding

local function LayerNorm(settings)
  return nn.LayerNorm(settings.hidden_size, { eps = settings.layer_norm_eps })
end

--- Ends each half of a block: projects its result, adds its input and normalizes.
local Output = nn.Module:extend "Output"

function Output:init(settings, inputs)
  self.dense, self.LayerNorm = Linear(inputs, settings.hidden_size), LayerNorm(settings)
  self.dropout = nn.Dropout(settings.hidden_dropout_prob)
end

function Output:forward(result, input)
  return self.LayerNorm(self.dropout(self.dense(result)) + input)
end

local SelfAttention = nn.Module:extend "SelfAttention"

function SelfAttention:init(settings)
  local width = settings.hidden_size
  self.head_width = config.share(settings, "hidden_size", "num_attention_heads")
  self.query, self.key, self.value = Linear(width, width), Linear(width, width), Linear(width, width)
  self.dropout = nn.Dropout(settings.attention_probs_dropout_prob)
end

function SelfAttention:forward(x, mask)
  local function heads(projection) return layers.split_heads(projection(x), self.head_width) end
  local q, k, v = heads(self.query), heads(self.key), heads(self.value)
  return layers.merge_heads(common.attend(q, k, v, { mask = mask }, self.dropout))
end

local Block = nn.Module:extend "Block"

function Block:init(settings)
  self.activation = config.choose(settings, "hidden_act", layers.activations)
  self.attention = { self = SelfAttention(settings), output = Output(settings, settings.hidden_size) }
  self.intermediate = { dense = Linear(settings.hidden_size, settings.intermediate_size) }
  self.output = Output(settings, settings.intermediate_size)
end

function Block:forward(x, mask)
  x = self.attention.output(self.attention.self(x, mask), x)
  return self.output(self.activation(self.intermediate.dense(x)), x)
end

-- Heads. Each adds its layers to the model, and gives the function from hidden states to the model's result.

local function no_head()
  return function(hidden) return hidden end
end

local function token_classes(model, settings)
  model.classifier = Linear(settings.hidden_size, model:class_count())
  model.dropout = nn.Dropout(settings.classifier_dropout or settings.hidden_dropout_prob)
  return function(hidden) return model.classifier(model.dropout(hidden)) end
end

local function text_classes(model, settings)
  local classify = token_classes(model, settings)
  return function(hidden) return classify(model:pool(hidden)) end
end

local function masked_tokens(model, settings)
  config.insist("config.json", settings, { tie_word_embeddings = true })
  local activation = config.choose(settings, "hidden_act", layers.activations)
  local transform = { dense = Linear(settings.hidden_size, settings.hidden_size), LayerNorm = LayerNorm(settings) }
  model.cls = { predictions = { transform = transform, bias = weights.blank { settings.vocab_size } } }
  return function(hidden)
    local features = transform.LayerNorm(activation(transform.dense(hidden)))
    return model.embeddings.word_embeddings:project(features) + model.cls.predictions.bias
  end
end

---@class tycho.models.Bert: tycho.models.Model
local Bert = Model:extend "Bert"

Bert.architectures = {
  BertModel = no_head,
  BertForSequenceClassification = text_classes,
  BertForTokenClassification = token_classes,
  BertForMaskedLM = masked_tokens,
  BertForPreTraining = masked_tokens,
}
Bert.files = { "tokenizer.json", "tokenizer_config.json", check.unpack(sentences.files) }
Bert.prefix = "bert."
Bert.leftovers = { "position_ids$", "^cls%.seq_relationship%.", "^cls%.predictions%.decoder%." }
Bert.fixed = { position_embedding_type = "absolute", is_decoder = false, add_cross_attention = false }
Bert.defaults = {
  vocab_size = 30522,
  hidden_size = 768,
  intermediate_size = 3072,
  num_hidden_layers = 12,
  num_attention_heads = 12,
  max_position_embeddings = 512,
  type_vocab_size = 2,
  hidden_act = "gelu",
  layer_norm_eps = 1e-12,
  hidden_dropout_prob = 0.1,
  attention_probs_dropout_prob = 0.1,
}
Bert.embed = sentences.embed

function Bert:build(settings)
  local width = settings.hidden_size
  self.context_length = settings.max_position_embeddings
  self.embeddings = {
    word_embeddings = Embedding(settings.vocab_size, width),
    position_embeddings = Embedding(settings.max_position_embeddings, width),
    token_type_embeddings = Embedding(settings.type_vocab_size, width),
    LayerNorm = LayerNorm(settings),
    dropout = nn.Dropout(settings.hidden_dropout_prob),
  }
  self.encoder = { layer = {} }
  for i = 1, settings.num_hidden_layers do
    self.encoder.layer[i] = Block(settings)
  end
  self.pooler = { dense = Linear(width, width) }
  self.head = self.architectures[settings.architectures or "BertModel"](self, settings)
end

--- The first checkpoints have TensorFlow's names for a layer norm's parameters.
function Bert.name_of(_, stored)
  return (stored:gsub("LayerNorm%.gamma$", "LayerNorm.weight"):gsub("LayerNorm%.beta$", "LayerNorm.bias"))
end

function Bert:reconcile(tensors)
  local needs_pooler = self.config.architectures == "BertForSequenceClassification"
  if not needs_pooler and not tensors["pooler.dense.weight"] then self.pooler = nil end
end

---@class tycho.models.BertOptions
---@field mask tycho.Operand? [N, L], 0 or false at padding
---@field type_ids tycho.Operand? [N, L], which of two texts each token is from

--- The last layer's hidden states.
---@param ids tycho.Operand [N, L]
---@param options tycho.models.BertOptions?
---@return tycho.Tensor [N, L, width]
function Bert:encode(ids, options)
  local given = check.options("Bert", options, { mask = check.none, type_ids = check.none })
  ids = self:check_ids(ids)
  local types = given.type_ids and common.positions("Bert", "type_ids", given.type_ids)
  types = types and common.shaped("Bert", "type_ids", types, ids.shape) or ty.zeros({ 1 }, { dtype = "int64" })
  local mask = given.mask and common.shaped("Bert", "the mask", given.mask, ids.shape):astype("bool"):unsqueeze { 2, 3 }
  local positions, tables = ty.range(0, ids.shape[2] - 1, { dtype = "int64" }), self.embeddings
  local x = tables.word_embeddings(ids) + tables.token_type_embeddings(types) + tables.position_embeddings(positions)
  x = tables.dropout(tables.LayerNorm(x))
  for _, block in ipairs(self.encoder.layer) do
    x = block(x, mask)
  end
  return x
end

--- BERT's own summary of each text, from its first token.
---@param hidden tycho.Tensor [N, L, width]
---@return tycho.Tensor [N, width]
function Bert:pool(hidden)
  if not self.pooler then check.fail "pool: this checkpoint has no pooler" end
  return self.pooler.dense(hidden[{ {}, 1 }]):tanh()
end

--- The head's logits, or without a head the hidden states.
---@param ids tycho.Operand [N, L]
---@param options tycho.models.BertOptions?
---@return tycho.Tensor
function Bert:forward(ids, options)
  return self.head(self:encode(ids, options))
end

return Bert
