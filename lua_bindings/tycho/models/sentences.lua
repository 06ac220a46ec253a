--- Sentence embeddings, as sentence-transformers makes them: an encoder's hidden states, pooled and perhaps normalized.
local ty = require "tycho"
local check = require "tycho.check"
local named = require "tycho.named"
local config = require "tycho.models.config"

local sentences = {}

local MODULES, ENCODER, POOLING = "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"
sentences.files = { MODULES, ENCODER, POOLING }

--- Short texts run together, in batches of about this many tokens.
local BATCH_TOKENS = 256

--- Each takes hidden states [N, L, width] and a mask [N, L, 1].
local poolings = {}

function poolings.mean(hidden, mask)
  return ty.where(mask, hidden, 0):sum(2) / mask:sum(2)
end

function poolings.max(hidden, mask)
  return ty.where(mask, hidden, -math.huge):max(2)
end

function poolings.cls(hidden)
  return hidden[{ {}, 1 }]
end

--- Older files have a flag for each way to pool, such as pooling_mode_mean_tokens.
---@param given table
---@return function
local function pooling_of(given)
  local modes = { given.pooling_mode }
  for _, key in ipairs(named.sorted_keys(given)) do
    local mode = given[key] == true and tostring(key):match "^pooling_mode_(.+)"
    if mode then modes[#modes + 1] = mode:gsub("_tokens?$", "") end
  end
  if type(modes[1]) == "table" then modes = modes[1] end
  return config.choose({ pooling_mode = modes[1] and table.concat(modes, "+") or "mean" }, "pooling_mode", poolings)
end

---@param modules table[]
---@return boolean
local function is_normalized(modules)
  for i, module in ipairs(modules) do
    local kind = tostring(module.type):match "[^.]*$"
    if kind ~= ({ "Transformer", "Pooling", "Normalize" })[i] then config.refuse(MODULES, "type", module.type) end
    if kind == "Pooling" and module.path ~= "1_Pooling" then config.refuse(MODULES, "path", module.path) end
  end
  return #modules == 3
end

--- The compiled function from ids and a mask to embeddings, and the most tokens that it reads of a text.
---@param model tycho.models.Bert
---@return { run: function, max_length: integer }
local function new_embedder(model)
  local source = model.source
  local encoder, pool = source:json(ENCODER) or {}, pooling_of(source:json(POOLING) or {})
  local normalizes = is_normalized(source:json(MODULES) or {})
  config.insist(ENCODER, encoder, { do_lower_case = false })
  local run = ty.compile(function(ids, mask)
    local vectors = pool(model:encode(ids, { mask = mask }), mask:unsqueeze(3))
    return normalizes and vectors / vectors:norm(2, { keepdims = true }):clamp(1e-12) or vectors
  end)
  return { run = run, max_length = math.min(encoder.max_seq_length or math.huge, model.context_length) }
end

--- Lengths are padded to 8, 16, 24, 32, 48, 64, 96 and so on, which keeps plans few and padding under a third.
---@param length integer
---@return integer
local function padded_length(length)
  local step = 8
  while length > 4 * step do
    step = 2 * step
  end
  return math.max(math.ceil(length / step), 1) * step
end

--- Embeds the texts that pad to one length, in full batches and then one at a time, which makes two plans at most.
---@param run function
---@param texts { ids: integer[], place: integer }[]
---@param length integer
---@param vectors tycho.Tensor[] gets each text's at its place
local function embed_alike(run, texts, length, vectors)
  local full, done = math.max(math.floor(BATCH_TOKENS / length), 1), 0
  while done < #texts do
    local ids, mask = {}, {}
    for row = 1, #texts - done >= full and full or 1 do
      local tokens = texts[done + row].ids
      ids[row], mask[row] = {}, {}
      for i = 1, length do
        ids[row][i], mask[row][i] = tokens[i] or 0, i <= #tokens
      end
    end
    local batch = run(ty.tensor(ids, { dtype = "int64" }), ty.tensor(mask))
    for row = 1, #ids do
      vectors[texts[done + row].place] = batch[row]
    end
    done = done + #ids
  end
end

--- The embedding [width] of a text, or those [N, width] of a list. In a list, token ids may stand for a text.
---@param model tycho.models.Bert
---@param texts string|(string|integer[])[]
---@return tycho.Tensor
function sentences.embed(model, texts)
  if type(texts) == "string" then return sentences.embed(model, { texts }):squeeze(1) end
  if not named.is_list(texts) then check.fail("embed: needs a text or a list of texts, not a %s", type(texts)) end
  if #texts == 0 then return ty.zeros { 0, model.config.hidden_size } end
  model._compiled.embedder = model._compiled.embedder or new_embedder(model)
  local embedder, by_length, vectors = model._compiled.embedder, {}, {}
  for place, text in ipairs(texts) do
    local ids = type(text) == "string" and model:tokenizer():encode(text, { max_length = embedder.max_length }) or text
    if not named.is_list(ids) or #ids == 0 then check.fail("embed: item %d is neither a text nor its ids", place) end
    local length = math.max(math.min(padded_length(#ids), model.context_length), #ids)
    by_length[length] = by_length[length] or {}
    table.insert(by_length[length], { ids = ids, place = place })
  end
  for length, alike in pairs(by_length) do
    embed_alike(embedder.run, alike, length, vectors)
  end
  return ty.stack(vectors)
end

return sentences
