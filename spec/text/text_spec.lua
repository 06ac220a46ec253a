local tablex = require "pl.tablex"
local ty = require "tycho"
local text = require "tycho.text"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local tokenizers = require "spec.text.tokenizers"

local to_json, vocabulary = tokenizers.to_json, tokenizers.vocabulary
local BERT, GPT, LLAMA = tokenizers.BERT, tokenizers.GPT, tokenizers.LLAMA

-- A tokenizer of the file with some of its members replaced.
local function load(file, changes, config)
  return files.in_folder(function(folder)
    files.write(folder .. "/tokenizer.json", to_json(tablex.union(file, changes or {})))
    if config then files.write(folder .. "/tokenizer_config.json", to_json(config)) end
    return text.load(folder)
  end)
end

local function spelled(tokenizer, sample, options)
  local tokens = {}
  for i, id in ipairs(tokenizer:encode(sample, options)) do
    tokens[i] = tokenizer:token(id)
  end
  return table.concat(tokens, " ")
end

local function split_by(regex, behavior) return { type = "Split", pattern = { Regex = regex }, behavior = behavior } end

-- Shows the words that reach the model, if they are among these.
local function words_of(words, stages, sample)
  local model = { type = "BPE", ignore_merges = true, merges = {}, vocab = vocabulary(words) }
  return spelled(load({ model = model }, stages), sample)
end

describe("WordPiece", function()
  it("normalizes, splits, and takes the longest pieces", function()
    assert.equal("[CLS] cafe ##s , a $ 日 本 b [SEP]", spelled(load(BERT), " CAF\u{ad}És,\u{a0}a$日本\0b\r\n"))
  end)

  it("loads from a table of files' bytes", function()
    local tokenizer = text.load { ["tokenizer.json"] = to_json(BERT), ["tokenizer_config.json"] = '{"pad_token":"a"}' }
    assert.same({ { 2, 4, 3 }, 4 }, { tokenizer:encode "a", tokenizer.pad_id })
    expect.error("text.load: the table has no tokenizer.json", text.load, {})
  end)

  it("makes one unknown token of a word with an unknown part, or that is too long", function()
    assert.same({ 2, 1, 4, 1, 3 }, load(BERT):encode "cafesx a aaaaaaaaaaa")
  end)

  it("decodes without special tokens unless asked", function()
    assert.equal("cafes, a", load(BERT):decode(ty.tensor({ 2, 10, 8, 11, 4, 3 }, { dtype = "int64" })))
    assert.equal("[CLS] a", load(BERT):decode({ 2, 4 }, { special_tokens = true }))
  end)
end)

describe("BPE", function()
  it("merges by rank and then from the left, within words", function()
    assert.equal("a bc Ġ aaaa aa a 's Ġ Ġa Ã ©", spelled(load(GPT), "abc aaaaaaa's  aé"))
  end)

  it("replaces invalid UTF-8", function()
    local tokenizer = load(GPT)
    for bytes, count in pairs { ["\xff"] = 1, ["\xe2\x82"] = 1, ["\xc0\xaf"] = 2, ["\xed\xa0\x80"] = 3 } do
      assert.equal("a" .. ("\u{fffd}"):rep(count) .. "b", tokenizer:decode(tokenizer:encode("a" .. bytes .. "b")))
    end
  end)

  it("falls back on bytes, and then on one unknown token", function()
    assert.equal("<s> ▁a ▁ <0xE2> <0x82> <0xAC> <unk> <s> a", spelled(load(LLAMA), "a €xy<s>a"))
    assert.equal("a € a", load(LLAMA):decode { 1, 7, 5, 2, 3, 4, 7 })
  end)

  it("streams whole characters", function()
    local stream = load(LLAMA):stream()
    assert.same({ "a", " a", "", "€" }, { stream:push(7), stream:push { 7, 2 }, stream:push(3), stream:push(4) })
    stream = load(GPT):stream()
    assert.same({ "a", "é", "", "\u{fffd}" }, { stream:push { 0, 4 }, stream:push(5), stream:push(4), stream:finish() })
  end)

  it("decodes a token that it has seen before by where it now stands", function()
    local tokenizer = load(GPT)
    assert.equal("aé\u{fffd}a\u{fffd}é", tokenizer:decode { 0, 4, 5, 4, 0, 5, 4, 5 })
    tokenizer = load(LLAMA)
    assert.same({ "a a", "a" }, { tokenizer:decode { 7, 7 }, tokenizer:decode { 7 } })
  end)

  it("strips nothing, however often it is told to", function()
    local strip = { type = "Strip", content = "", start = 1e18, stop = 0 }
    local decoder = { type = "Sequence", decoders = { { type = "Fuse" }, strip } }
    assert.equal("a", load(GPT, { decoder = decoder }):decode { 0 })
  end)

  it("encodes a very long word", function()
    local ids = load(GPT):encode(("a"):rep(400001))
    assert.same({ 100001, 12, 12, 0 }, { #ids, ids[1], ids[100000], ids[100001] })
  end)
end)

describe("added tokens", function()
  it("are found whole, the longest first, unless the text is plain", function()
    local added = { GPT.added_tokens[1], { id = 21, content = "<|", normalized = false } }
    added[3] = { id = 22, content = "%]" }
    local tokenizer = load(GPT, { added_tokens = added })
    assert.same({ 0, 20, 21, 22, 1 }, tokenizer:encode "a<|end|><|%]b")
    assert.same({ 0, 22 }, tokenizer:encode("a<|end|>%]", { plain = true }))
    assert.same({ 23, 20 }, { tokenizer.size, tokenizer:id "<|end|>" })
  end)

  it("take in white space, or keep to whole words", function()
    local added = {
      { id = 20, content = "<m>", lstrip = true, rstrip = true },
      { id = 21, content = "cc", single_word = true },
    }
    assert.equal("a <m> a c c Ġ cc", spelled(load(GPT, { added_tokens = added }), "a \u{3000}<m> acc cc"))
  end)

  it("are sought after normalizing if they say so", function()
    local added = { { id = 20, content = "Zork", normalized = true }, { id = 21, content = "Q", normalized = false } }
    assert.same({ 2, 20, 21, 1, 3 }, load(BERT, { added_tokens = added }):encode "ZÖRK Q q")
  end)
end)

describe("the stages", function()
  for behavior, words in pairs {
    Removed = "a b c",
    Isolated = "a - b - - c",
    Contiguous = "a - b -- c",
    MergedWithPrevious = "a- b- - c",
    MergedWithNext = "a -b - -c",
  } do
    it("split with " .. behavior, function()
      local split = { type = "Split", pattern = { String = "-" }, behavior = behavior }
      assert.equal(words, words_of(words, { pre_tokenizer = split }, "a-b--c"))
    end)
  end

  for _, case in ipairs {
    { { type = "Digits", individual_digits = true }, "a12b", "a 1 2 b" },
    { { type = "Digits", individual_digits = false }, "a12b", "a 12 b" },
    { { type = "Whitespace" }, "a_é?! b", "a_é ?! b" },
    { { type = "Punctuation" }, "a+“b", "a + “ b" },
    { { type = "Metaspace", replacement = "▁" }, "a  b", "▁a ▁ ▁b" },
    { { type = "ByteLevel", add_prefix_space = true }, "a\n", "Ġa Ċ" },
    { split_by([[\p{N}{1,3}]], "Isolated"), "12345", "123 45" },
    { split_by([[\s|\p{Han}]], "Removed"), "a\t\u{180e}。日b", "a \u{180e}。 b" },
  } do
    it(("cut %s with %s"):format(case[3], case[1].type), function()
      local sequence = { type = "Sequence", pretokenizers = { case[1] } }
      assert.equal(case[3], words_of(case[3], { pre_tokenizer = sequence }, case[2]))
    end)
  end

  for _, case in ipairs {
    { { type = "NFC" }, "e\u{301}ﬁ", "éﬁ" },
    { { type = "NFKC" }, "e\u{301}ﬁ", "éfi" },
    { { type = "NFD" }, "é\u{300}\u{323}", "e\u{323}\u{301}\u{300}" },
    { { type = "NFKD" }, "é²", "e\u{301}2" },
    { { type = "Lowercase" }, "İΣÄ", "i\u{307}σä" },
    { { type = "StripAccents" }, "e\u{301}", "e" },
    { { type = "Strip", strip_left = true, strip_right = true }, " \na\u{a0}", "a" },
    { { type = "Prepend", prepend = "▁" }, "a", "▁a" },
    { { type = "Replace", pattern = { Regex = "a+" }, content = "$0$0" }, "baab", "b$0$0b" },
  } do
    it("normalize with " .. case[1].type, function()
      assert.equal(case[3], words_of(case[3], { normalizer = case[1] }, case[2]))
    end)
  end
end)

describe("a model's inputs", function()
  it("are padded to the longest row, with type ids and a mask", function()
    local batch = load(BERT):encode_batch { "a", { "a b", "c" } }
    files.assert_tensor("int64", { 2, 6 }, { { 2, 4, 3, 0, 0, 0 }, { 2, 4, 5, 3, 6, 3 } }, batch.input_ids)
    expect.values({ { 0, 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 1, 1 } }, batch.token_type_ids)
    expect.values({ { 1, 1, 1, 0, 0, 0 }, { 1, 1, 1, 1, 1, 1 } }, batch.attention_mask)
    assert.same({ 0, 0 }, load(BERT):encode_batch({}).input_ids.shape)
  end)

  it("are padded as the configuration and the options say", function()
    local config = { eos_token = { content = "<|end|>" }, padding_side = "left", model_max_length = 9 }
    local tokenizer = load(GPT, {}, config)
    assert.same({ 20, 9 }, { tokenizer.eos_id, tokenizer.max_length })
    expect.values({ { 20, 20, 0 } }, tokenizer:encode_batch({ "a" }, { pad_to = 3 }).input_ids)
    local options = { pad_to_multiple_of = 4, padding_side = "right", pad_id = 7 }
    expect.values({ { 0, 7, 7, 7 } }, tokenizer:encode_batch({ "a" }, options).input_ids)
  end)

  it("follow the template", function()
    assert.equal("▁ ▁a", spelled(load(LLAMA), "a", { pair = " " }))
    assert.equal("a b", spelled(load(BERT), "a", { pair = "b", special_tokens = false }))
    local roberta = { type = "RobertaProcessing", cls = { "[CLS]", 2 }, sep = { "[SEP]", 3 } }
    assert.same({ 2, 4, 3, 3, 5, 3 }, load(BERT, { post_processor = roberta }):encode("a", { pair = "b" }))
  end)

  it("are truncated only on request, and keep their special tokens", function()
    local bert = load(BERT, { truncation = { max_length = 3 } })
    assert.equal("[CLS] a b c [SEP]", spelled(bert, "a b c"))
    assert.equal("[CLS] a b [SEP]", spelled(bert, "a b c", { max_length = 4 }))
    assert.equal("[CLS] b c [SEP]", spelled(bert, "a b c", { max_length = 4, truncation_side = "left" }))
    assert.equal("[CLS] a b [SEP] c [SEP]", spelled(bert, "a b c a", { pair = "c b a", max_length = 6 }))
    local options = { pair = "c b", max_length = 7, truncation = "only_second" }
    assert.equal("[CLS] a b c [SEP] c [SEP]", spelled(bert, "a b c", options))
    expect.error("nothing of that text fits in 7 tokens", bert.encode, bert, "a b c a", options)
  end)
end)

describe("tycho.text refuses", function()
  it("what it does not support, by name", function()
    for words, changes in pairs {
      ["tokenizer.json: the model Unigram is not supported"] = { model = { vocab = { { "a", 0 } } } },
      ["the normalizer Precompiled is not"] = { normalizer = { type = "Precompiled" } },
      ["the pre-tokenizer UnicodeScripts is not"] = { pre_tokenizer = { type = "UnicodeScripts" } },
      ["the post-processor Other is not"] = { post_processor = { type = "Other" } },
      ["the decoder CTC is not"] = { decoder = { type = "CTC" } },
      ["the decoder Strip is not supported after"] = { decoder = LLAMA.decoder.decoders[4] },
      ["'\\h' in the pattern"] = { pre_tokenizer = split_by("\\h+", "Isolated") },
      ["missing closing parenthesis"] = { pre_tokenizer = split_by("(", "Isolated") },
      ["longer than 8192 bytes"] = { pre_tokenizer = split_by(("a"):rep(8193), "Isolated") },
      ["BPE with dropout"] = { model = { type = "BPE", vocab = { a = 0 }, dropout = 0.1 } },
      ["merge 1 does not join"] = { model = { vocab = { a = 0 }, merges = { "a a" } } },
      ["the id of 'a' is -1"] = { model = { vocab = { a = -1 }, merges = {} } },
      ["'individual_digits' of Digits is missing"] = { pre_tokenizer = { type = "Digits" } },
    } do
      expect.error(words, load, GPT, changes)
    end
    expect.error("'model' is missing", load, { hidden_size = 1 })
  end)

  it("a pattern that backtracks without end, or a little at every position", function()
    for regex, sample in pairs { ["(a|aa)+\\d"] = ("a"):rep(100), ["(a|aa){1,12}\\d"] = ("a"):rep(5000) } do
      local replace = { type = "Replace", pattern = { Regex = regex }, content = "" }
      for _, stage in ipairs { { pre_tokenizer = split_by(regex, "Isolated") }, { normalizer = replace } } do
        local tokenizer = load(GPT, stage)
        expect.error("cannot be matched on this text", tokenizer.encode, tokenizer, sample)
        assert.same({ 1 }, tokenizer:encode "b")
      end
    end
  end)

  it("bad arguments", function()
    local bert = load(BERT)
    expect.error("encode_batch takes a list", bert.encode, bert, { "a" })
    expect.error("a text must be a string, not a number", bert.encode_batch, bert, { "a", 1 })
    expect.error("unknown option 'pad_to'", bert.encode, bert, "a", { pad_to = 3 })
    expect.error("padding_side must be right or left", bert.encode_batch, bert, { "a" }, { padding_side = "up" })
    expect.error("no room for the special tokens", bert.encode, bert, "a", { max_length = 1 })
    expect.error("text 1 has 3 tokens, more than pad_to", bert.encode_batch, bert, { "a" }, { pad_to = 2 })
    expect.error("no token has the id 99", bert.decode, bert, { 99 })
    expect.error("one axis, not [1, 2]", bert.decode, bert, ty.zeros { 1, 2 })
  end)
end)
