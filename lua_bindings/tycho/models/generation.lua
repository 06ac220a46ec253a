--- Generating from a language model. `tokens` does the work; `stream` and `generate` are views of it.
local check = require "tycho.check"
local named = require "tycho.named"
local Cache = require "tycho.models.cache"
local config = require "tycho.models.config"
local sampling = require "tycho.models.sampling"

local generation = {}

local USUAL_MAX_TOKENS = 256

--- The settings of generation_config.json that would change the tokens and are not implemented, with the value at which
--- each does nothing.
local UNSUPPORTED = {
  num_beams = 1,
  penalty_alpha = 0,
  min_length = 0,
  min_new_tokens = 0,
  no_repeat_ngram_size = 0,
  encoder_no_repeat_ngram_size = 0,
  encoder_repetition_penalty = 1,
  top_h = false,
  min_p = 0,
  typical_p = 1,
  epsilon_cutoff = 0,
  eta_cutoff = 0,
  guidance_scale = 1,
  bad_words_ids = false,
  suppress_tokens = false,
  begin_suppress_tokens = false,
  sequence_bias = false,
  forced_bos_token_id = false,
  forced_eos_token_id = false,
  exponential_decay_length_penalty = false,
  stop_strings = false,
  force_words_ids = false,
  dola_layers = false,
  token_healing = false,
  watermarking_config = false,
}

---@class tycho.models.GenerationOptions
---@field max_tokens integer?
---@field temperature number?
---@field top_k integer?
---@field top_p number?
---@field repetition_penalty number?
---@field stop integer[]?

--- A model's own options for generation. `unsupported` holds what it asks for in vain, which `tokens` refuses.
---@param given table generation_config.json
---@return table
function generation.settings(given)
  local stop, unsupported = given.eos_token_id, {}
  for key, idle in pairs(UNSUPPORTED) do
    if given[key] ~= idle then unsupported[key] = given[key] end
  end
  return {
    max_tokens = given.max_new_tokens,
    temperature = given.do_sample and (given.temperature or 1) or 0,
    top_k = given.do_sample and (given.top_k or 50) or 0,
    top_p = given.do_sample and given.top_p or 1,
    repetition_penalty = given.repetition_penalty or 1,
    stop = type(stop) == "table" and stop or { stop },
    unsupported = unsupported,
  }
end

---@param model tycho.models.Decoder
---@param options tycho.models.GenerationOptions?
---@return table
local function settings_of(model, options)
  local own = model.generation
  config.insist("generation_config.json", own.unsupported or {}, UNSUPPORTED)
  local asks_to_sample = type(options) == "table" and (options.top_k or options.top_p)
  local settings = check.options("generate", options, {
    max_tokens = check.none,
    temperature = asks_to_sample and own.temperature == 0 and 1 or own.temperature,
    top_k = own.top_k,
    top_p = own.top_p,
    repetition_penalty = own.repetition_penalty,
    stop = own.stop,
  })
  sampling.check("generate", settings --[[@as tycho.models.Sampling]])
  return settings
end

--- A copy of a list of token ids.
---@param name string
---@param ids any
---@param count number every id is below it
---@return integer[]
local function checked_ids(name, ids, count)
  if not named.is_list(ids) then check.fail("generate: %s must be a list of token ids, not a %s", name, type(ids)) end
  local copy = {}
  for i, id in ipairs(ids) do
    copy[i] = check.count("generate", "a token id of " .. name, id, 0)
    if id >= count then check.fail("generate: token id %d is past the %d tokens", id, count) end
  end
  return copy
end

--- The length at which generation ends. A limit that the caller set must fit the context; any other gives way to it.
---@param model tycho.models.Decoder
---@param prompt integer its length
---@param max_tokens integer?
---@return integer
local function final_length(model, prompt, max_tokens)
  if prompt == 0 then check.fail "generate: the prompt is empty" end
  local usual = math.min(model.generation.max_tokens or USUAL_MAX_TOKENS, math.max(model.context_length - prompt, 1))
  local count = check.count("generate", "max_tokens", max_tokens or usual, 0)
  if prompt + count > model.context_length then
    local message = "generate: a prompt of %d tokens and %d more do not fit the context length of %d"
    check.fail(message, prompt, count, model.context_length)
  end
  return prompt + count
end

---@param model tycho.models.Decoder
---@param positions integer
---@return tycho.models.Cache
local function cache_for(model, positions)
  local compiled = model._compiled
  if not compiled.cache or compiled.cache.capacity < positions then compiled.cache = Cache.new(model, positions) end
  return compiled.cache
end

---@param model tycho.models.Decoder
---@param prompt string|integer[]
---@return integer[]
local function prompt_ids(model, prompt)
  local ids = type(prompt) == "string" and model:tokenizer():encode(prompt) or prompt
  return checked_ids("the prompt", ids, model.config.vocab_size)
end

--- An iterator over the ids that follow a prompt. Each call computes one. A stop token ends it and is left out.
---@param model tycho.models.Decoder
---@param prompt string|integer[]
---@param options tycho.models.GenerationOptions?
---@return fun(): integer?
function generation.tokens(model, prompt, options)
  local settings, is_stop = settings_of(model, options), {}
  for _, id in ipairs(checked_ids("stop", settings.stop, math.huge)) do
    is_stop[id] = true
  end
  local ids = prompt_ids(model, prompt)
  local last = final_length(model, #ids, settings.max_tokens)
  return function()
    if #ids >= last then return nil end
    local id = sampling.choose(cache_for(model, last):read(ids), ids, settings)
    if is_stop[id] then
      last = #ids
      return nil
    end
    ids[#ids + 1] = id
    return id
  end
end

--- An iterator over the text that follows a prompt, in pieces that never split a character. A model's vocabulary is
--- often padded past its tokenizer's, and an id from there adds no text.
---@param model tycho.models.Decoder
---@param prompt string|integer[]
---@param options tycho.models.GenerationOptions?
---@return fun(): string?
function generation.stream(model, prompt, options)
  local ids, tokenizer = prompt_ids(model, prompt), model:tokenizer()
  local tokens, decoder, is_finished = generation.tokens(model, ids, options), tokenizer:stream(), false
  decoder:push(ids) -- how a token is spelled can depend on whether it begins the text
  return function()
    while not is_finished do
      local id = tokens()
      is_finished = id == nil
      local piece = is_finished and decoder:finish() or tokenizer:token(id) and decoder:push(id) or ""
      if piece ~= "" then return piece end
    end
    return nil
  end
end

--- What follows a prompt: text after text, and a list of ids after a list.
---@param model tycho.models.Decoder
---@param prompt string|integer[]
---@param options tycho.models.GenerationOptions?
---@return string|integer[]
function generation.generate(model, prompt, options)
  local is_text, parts = type(prompt) == "string", {}
  for part in (is_text and generation.stream or generation.tokens)(model, prompt, options) do
    parts[#parts + 1] = part
  end
  return is_text and table.concat(parts) or parts
end

return generation
