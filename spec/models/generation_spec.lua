local ty = require "tycho"
local sampling = require "tycho.models.sampling"
local expect = require "spec.support.expect"
local tiny = require "spec.models.tiny"

local PROMPT = tiny.ids(5)

-- The ids must be the likeliest ones by a single pass over the whole text, which uses no cache.
local function are_greedy(model, prompt, ids)
  local all = table.move(ids, 1, #ids - 1, #prompt + 1, { table.unpack(prompt) })
  assert.same(model({ all })[{ 1, { #prompt } }]:argmax(2, { origin = 0 }):totable(), ids)
end

describe("generation", function()
  local random_state
  setup(function() random_state = ty.random_state():read() end)
  teardown(function() ty.random_state():assign(random_state) end)

  for family, make in pairs { gpt2 = tiny.gpt2, llama = tiny.llama } do
    it("agrees with a whole pass, whatever chunks the prompt takes: " .. family, function()
      local model = make():load()
      for _, length in ipairs { 140, 1, 2, 8, 9, 23, 24, 33, 96, 129 } do
        local prompt = tiny.ids(length, length)
        are_greedy(model, prompt, model:generate(prompt, { max_tokens = 6 }))
      end
    end)
  end

  it("fills the context to its end, and says when a request would pass it", function()
    local model, prompt = tiny.gpt2():load(), tiny.ids(147)
    local ids = model:generate(prompt)
    assert.equal(3, #ids)
    are_greedy(model, prompt, ids)
    local message = "a prompt of 147 tokens and 4 more do not fit the context length of 150"
    expect.error(message, model.tokens, model, prompt, { max_tokens = 4 })
    expect.error("a prompt of 150 tokens and 1 more do not fit", model.tokens, model, tiny.ids(150))
  end)

  it("makes a larger cache for a longer text", function()
    local model = tiny.llama():load()
    for _, prompt in ipairs { PROMPT, tiny.ids(510) } do
      are_greedy(model, prompt, model:generate(prompt, { max_tokens = 8 }))
    end
  end)

  it("traces once for each size of chunk, and holds no more memory as it goes", function()
    local model, traces = tiny.llama():load(), 0
    function model.transform(...)
      traces = traces + 1
      return getmetatable(model).transform(...)
    end
    local tokens, live = model:tokens(PROMPT, { max_tokens = 200 }), {}
    for i = 1, 200 do
      tokens()
      if i == 5 or i == 200 then live[i] = expect.settled_memory().live end
    end
    model:generate(tiny.ids(15), { max_tokens = 3 })
    assert.same({ 2, live[5] }, { traces, live[200] })
  end)

  it("keeps two streams of one model apart", function()
    local model, prompts, ids = tiny.llama():load(), { PROMPT, tiny.ids(11, 2) }, { {}, {} }
    local streams = { model:tokens(prompts[1]), model:tokens(prompts[2]) }
    for turn = 0, 11 do
      table.insert(ids[turn % 2 + 1], (streams[turn % 2 + 1]()))
    end
    are_greedy(model, prompts[1], ids[1])
    are_greedy(model, prompts[2], ids[2])
  end)

  it("stops before a stop token of the folder or the caller", function()
    local checkpoint = tiny.llama()
    local free = checkpoint:load():generate(PROMPT, { max_tokens = 5 })
    checkpoint.files["generation_config.json"] = { eos_token_id = { 1000, free[3] } }
    local model = checkpoint:load()
    local tokens = model:tokens(PROMPT)
    assert.same({ free[1], free[2] }, { tokens(), tokens(), tokens(), (tokens()) })
    assert.same({ free[1] }, model:generate(PROMPT, { stop = { free[2] } }))
    assert.same(free, model:generate(PROMPT, { stop = {}, max_tokens = 5 }))
    assert.same({}, tiny.llama({ eos_token_id = free[1] }):load():generate(PROMPT))
  end)

  it("samples when the folder or the caller says so, and repeats for a seed", function()
    local checkpoint = tiny.llama()
    local function run(options)
      ty.seed(1)
      return checkpoint:load():generate(PROMPT, options)
    end
    local greedy, sampled = run { max_tokens = 20 }, run { max_tokens = 20, temperature = 2, top_p = 0.9 }
    assert.not_same(greedy, sampled)
    assert.not_same(greedy, run { max_tokens = 20, top_k = 30 })
    checkpoint.files["generation_config.json"] = { do_sample = true, temperature = 2, top_p = 0.9, max_new_tokens = 20 }
    assert.same(sampled, run())
    assert.same(greedy, run { temperature = 0 })
  end)

  it("gives text for text, whole or in pieces", function()
    tiny.llama():with_tokenizer():use(function(model)
      local letters, pieces = {}, {}
      for i, id in ipairs(model:generate({ 2, 0, 1 }, { max_tokens = 7 })) do
        letters[i] = ("abcdefghijklmnopqrstuvwxyz0123456789.,!?"):sub(id + 1, id + 1)
      end
      for piece in model:stream("cab", { max_tokens = 7 }) do
        pieces[#pieces + 1] = piece
      end
      assert.same(letters, pieces)
      assert.equal(table.concat(letters), model:generate("cab", { max_tokens = 7 }))
    end)
  end)

  it("refuses bad requests before it starts", function()
    local checkpoint = tiny.llama()
    local model = checkpoint:load()
    for words, request in pairs {
      ["the prompt is empty"] = { {} },
      ["token id 40 is past the 40 tokens"] = { { 40 } },
      ["must be a list of token ids, not a number"] = { 3 },
      ["has no tokenizer.json"] = { "text" },
      ["unknown option 'beams'"] = { PROMPT, { beams = 2 } },
      ["temperature must be a number at least 0"] = { PROMPT, { temperature = -1 } },
      ["top_p must be a number from 0 to 1"] = { PROMPT, { top_p = 2 } },
      ["top_k must be an integer"] = { PROMPT, { top_k = 1.5 } },
      ["max_tokens must be an integer"] = { PROMPT, { max_tokens = -1 } },
    } do
      expect.error(words, model.tokens, model, table.unpack(request))
    end
    checkpoint.files["generation_config.json"] = { num_beams = 4, typical_p = 1 }
    model = checkpoint:load()
    expect.error("generation_config.json asks for num_beams = 4", model.tokens, model, PROMPT)
    model.generation.unsupported = nil
    assert.equal(2, #model:generate(PROMPT, { max_tokens = 2 }))
    checkpoint.files["generation_config.json"] = { encoder_repetition_penalty = 2 }
    expect.error("asks for encoder_repetition_penalty = 2", model.tokens, checkpoint:load(), PROMPT)
  end)

  it("writes nothing for an id that is past the tokenizer's", function()
    local checkpoint = tiny.gpt2():with_tokenizer()
    checkpoint.files["tokenizer.json"].model.vocab = { a = 0 }
    checkpoint:use(function(model)
      local wanted = ""
      for id in model:tokens("aa", { max_tokens = 5 }) do
        wanted = wanted .. (id == 0 and "a" or "")
      end
      assert.is_true(#wanted < 5)
      assert.equal(wanted, model:generate("aa", { max_tokens = 5 }))
    end)
  end)

  describe("draws tokens", function()
    local CHANCES, DRAWS = { 0.1, 0.4, 0.2, 0.3 }, 2000

    local function shares(logits, settings, seen)
      local counts = { 0, 0, 0, 0 }
      setmetatable(settings, { __index = { temperature = 1, top_k = 0, top_p = 1, repetition_penalty = 1 } })
      ty.seed(3)
      for _ = 1, DRAWS do
        local id = sampling.choose(logits, seen or {}, settings)
        counts[id + 1] = (counts[id + 1] or 0) + 1 / DRAWS
      end
      return counts
    end

    for name, case in pairs {
      ["by their chances"] = { {}, CHANCES },
      ["by their squares at half the temperature"] = { { temperature = 0.5 }, { 1 / 30, 16 / 30, 4 / 30, 9 / 30 } },
      ["greedily at a tiny temperature"] = { { temperature = 1e-300 }, { 0, 1, 0, 0 } },
      ["from the top k"] = { { top_k = 2 }, { 0, 4 / 7, 0, 3 / 7 } },
      ["from the fewest that reach top_p"] = { { top_p = 0.75 }, { 0, 4 / 9, 2 / 9, 3 / 9 } },
      ["from at least one"] = { { top_p = 0 }, { 0, 1, 0, 0 } },
      ["from the top p of the top k"] = { { top_k = 3, top_p = 0.75 }, { 0, 4 / 7, 0, 3 / 7 } },
      ["less if they were seen"] = { { repetition_penalty = 2 }, { 10 / 76, 16 / 76, 20 / 76, 30 / 76 }, { 1, 1 } },
    } do
      it(name, function()
        for i, share in ipairs(shares(ty.tensor(CHANCES):log(), case[1], case[3])) do
          assert.near(case[2][i], share, case[2][i] == 0 and 0 or 0.035)
        end
      end)
    end

    it("from a nucleus of many", function()
      -- The chances fall slowly, so half of them lies in the first 438 tokens.
      local last = 0
      for place in pairs(shares(ty.range(0, 999) * -0.0005, { top_p = 0.5 })) do
        last = math.max(last, place)
      end
      assert.near(437, last, 3)
    end)
  end)
end)
