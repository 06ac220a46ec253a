-- Small tokenizer.json files of three families, as tables.
local function to_json(value)
  if type(value) == "string" then
    return '"' .. value:gsub('[%c"\\]', function(byte) return ("\\u%04x"):format(byte:byte()) end) .. '"'
  end
  if type(value) ~= "table" then return tostring(value) end
  local parts, is_list = {}, value[1] ~= nil or next(value) == nil
  for key, item in (is_list and ipairs or pairs)(value) do
    parts[#parts + 1] = (is_list and "" or to_json(key) .. ":") .. to_json(item)
  end
  return (is_list and "[%s]" or "{%s}"):format(table.concat(parts, ","))
end

local function vocabulary(tokens)
  local ids, count = {}, 0
  for token in tokens:gmatch "[^ ]+" do
    ids[token], count = count, count + 1
  end
  return ids
end

local BERT = {
  added_tokens = { { id = 2, content = "[CLS]", special = true }, { id = 3, content = "[SEP]", special = true } },
  normalizer = { type = "BertNormalizer", lowercase = true },
  pre_tokenizer = { type = "BertPreTokenizer" },
  post_processor = { type = "BertProcessing", cls = { "[CLS]", 2 }, sep = { "[SEP]", 3 } },
  decoder = { type = "WordPiece", prefix = "##", cleanup = true },
  model = {
    unk_token = "[UNK]",
    continuing_subword_prefix = "##",
    max_input_chars_per_word = 10,
    vocab = vocabulary "[PAD] [UNK] [CLS] [SEP] a b c ##a ##s ca cafe , $ 日 本",
  },
}

-- In the byte-level alphabet Ġ is a space, Ã© is é, and ï¿½ is U+FFFD.
local GPT = {
  added_tokens = { { id = 20, content = "<|end|>", special = true } },
  pre_tokenizer = { type = "ByteLevel", add_prefix_space = false },
  decoder = { type = "ByteLevel" },
  model = {
    vocab = vocabulary "a b c Ġ Ã © ï ¿ ½ bc ab aa aaaa Ġa abc ' s 's",
    merges = { "b c", "a b", "a a", "aa aa", "Ġ a", "' s" },
  },
}

local LLAMA = {
  added_tokens = { { id = 1, content = "<s>", special = true } },
  pre_tokenizer = { type = "Metaspace", replacement = "▁", prepend_scheme = "first", split = false },
  post_processor = {
    type = "TemplateProcessing",
    single = { { SpecialToken = { id = "<s>", type_id = 0 } }, { Sequence = { id = "A", type_id = 0 } } },
    pair = { { Sequence = { id = "B", type_id = 1 } }, { Sequence = { id = "A", type_id = 0 } } },
    special_tokens = { ["<s>"] = { ids = { 1 } } },
  },
  decoder = {
    type = "Sequence",
    decoders = {
      { type = "Replace", pattern = { String = "▁" }, content = " " },
      { type = "ByteFallback" },
      { type = "Fuse" },
      { type = "Strip", content = " ", start = 1, stop = 0 },
    },
  },
  model = {
    type = "BPE",
    unk_token = "<unk>",
    fuse_unk = true,
    byte_fallback = true,
    vocab = vocabulary "<unk> <s> <0xE2> <0x82> <0xAC> ▁ a ▁a",
    merges = { { "▁", "a" } },
  },
}

return { to_json = to_json, vocabulary = vocabulary, BERT = BERT, GPT = GPT, LLAMA = LLAMA }
