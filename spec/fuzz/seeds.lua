-- The inputs that fuzzing starts from. seeds.write(target, folder) makes them with Tycho's writers and the specs' own.
local lfs = require "lfs"
local tablex = require "pl.tablex"
local ty = require "tycho"
local calls = require "spec.formats.onnx.calls"
local files = require "spec.support.files"
local graphs = require "spec.formats.onnx.graphs"
local pictures = require "spec.image.pictures"
local protobuf = require "spec.formats.onnx.protobuf"
local tokenizers = require "spec.text.tokenizers"

local NODE_TESTS, LONGEST = "/usr/share/libonnx-testdata/data/node/", 8192

local makers = {}

local function pair_of(dtype) return ty.frombytes(files.data_of(dtype, "<"), dtype, { 1, 2 }) end

function makers.safetensors(add)
  for dtype in pairs(files.dtypes) do
    local tensors = { a = pair_of(dtype), ["é"] = ty.zeros { 0, 3 }, c = ty.tensor(1) }
    add(ty.encode(tensors, "safetensors", { metadata = { key = "value" } }))
  end
end

function makers.npy(add)
  for dtype, about in pairs(files.dtypes) do
    if about.npy then
      add(ty.encode(pair_of(dtype), "npy"))
      add(files.npy(">" .. about.npy, "(2L, 1)", files.data_of(dtype, ">"), 2))
    end
  end
  add(files.gzip(files.npy_with("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2)}", "abcd")))
end

function makers.npz(add)
  for _, compress in ipairs { false, true } do
    add(ty.encode({ a = pair_of "int16", ["é"] = ty.zeros { 0 } }, "npz", { compress = compress }))
    for _, zip64 in ipairs { false, true } do
      add(files.zip({ { "a.npy", files.npy("|u1", "(2,)", "ab") } }, { deflate = compress, zip64 = zip64 }))
    end
  end
end

function makers.idx(add)
  for dtype, about in pairs(files.dtypes) do
    if about.idx then add(files.idx(about.idx, { 1, 2 }, files.data_of(dtype, ">"))) end
  end
  add(files.gzip(files.idx(8, { 2 }, "a")) .. files.gzip "b")
end

function makers.csv(add)
  local defaults = ("\0"):rep(9)
  for dtype in pairs(files.dtypes) do
    add(defaults .. ty.encode(pair_of(dtype), "csv", { names = { "a", 'b "c"' } }))
  end
  add(defaults .. "\u{feff}sep=;\r\na;b;\r\n1.234,5;\u{2212}2e3;\r\nNA;-inf;\r\n;;\r\n")
  add(defaults .. files.gzip '1\t"2"\n\ntrue\t#N/A\n')
  add '\1\2\3\1\1\7\2a\255Title\na;text;b\n1\u{a0}000;"x\ny";18446744073709551615\n'
end

-- In the form that onnx.c explains.
local function description_of(g, outputs)
  local model, parts = protobuf.parse(ty.encode(g, "onnx", { outputs = outputs })), {}
  for _, entry in ipairs(tablex.imap(protobuf.parse, model[14])) do
    if entry[1][1] == "tycho.graph" then parts[1] = "#" .. entry[2][1] .. "\0" end
  end
  for _, initializer in ipairs(protobuf.parse(model[7][1])[5]) do
    parts[#parts + 1] = protobuf.field(5, initializer)
  end
  return table.concat(parts)
end

-- A second graph in a model is merged into the first. This one makes constants of all inputs but the first.
local function constants_of(folder)
  local parts = {}
  for i = 1, math.huge do
    local path = ("%s/test_data_set_0/input_%d.pb"):format(folder, i)
    if not lfs.attributes(path) then return i > 1 and protobuf.field(7, table.concat(parts)) or "" end
    parts[i] = protobuf.field(5, files.read(path))
  end
end

function makers.onnx(add)
  for _, make in pairs(graphs) do
    local g, outputs = make()
    add(description_of(g, outputs))
    add((ty.encode(g, "onnx", { outputs = outputs }):gsub("tycho%.([vg])", "other.%1")))
  end
  for _, op in ipairs(calls.ops) do
    local count = 0
    calls.each(op, "float32", function(_, g, outputs)
      count = count + 1
      if count % 5 == 1 then add(description_of(g, outputs)) end
    end)
  end
  for name in lfs.dir(NODE_TESTS) do
    local folder = NODE_TESTS .. name
    if name:find "^test_" then add(files.read(folder .. "/model.onnx") .. constants_of(folder)) end
  end
end

local function steps(members, list) return { type = "Sequence", [members] = list } end

local STAGES = {
  {},
  { truncation = { strategy = "OnlyFirst", max_length = 8, direction = "Left" }, padding = { pad_id = 1 } },
  { added_tokens = { { id = 30, content = "ab", single_word = true, lstrip = true, rstrip = true } } },
  { post_processor = { type = "RobertaProcessing", cls = { "a", 1 }, sep = { "b", 2 } } },
  { decoder = steps("decoders", { { type = "Metaspace", replacement = "▁" }, { type = "BPEDecoder", suffix = "a" } }) },
  {
    normalizer = steps("normalizers", {
      { type = "NFKC" }, { type = "NFD" }, { type = "StripAccents" }, { type = "Lowercase" },
      { type = "Strip", strip_left = true, strip_right = true }, { type = "Prepend", prepend = "▁" },
      { type = "Replace", pattern = { Regex = "(a|b)+?c*" }, content = "$" },
    }),
  },
  {
    pre_tokenizer = steps("pretokenizers", {
      { type = "Split", pattern = { Regex = [[(?i:'s)|\p{L}{1,3}|\s+(?!\S)]] }, behavior = "Isolated", invert = false },
      { type = "Digits", individual_digits = true }, { type = "Punctuation", behavior = "MergedWithNext" },
      { type = "Whitespace" }, { type = "WhitespaceSplit" }, { type = "CharDelimiterSplit", delimiter = "," },
    }),
  },
}

function makers.tokenizer(add)
  for _, family in ipairs { tokenizers.BERT, tokenizers.GPT, tokenizers.LLAMA } do
    for _, stages in ipairs(STAGES) do
      add(tokenizers.to_json(tablex.union(family, stages)) .. "\0 abc aaaa's CAFÉs, 12€ 日[SEP]<s> ab <|end|>\xe2\x82")
    end
  end
end

function makers.exif(add)
  for code = 1, 8 do
    add(pictures.jpeg(pictures.segment(0xe0, "JFIF") .. "\xff" .. pictures.exif(code % 2 == 0 and "<" or ">", code)))
  end
end

local seeds = { targets = tablex.keys(makers) }
table.sort(seeds.targets)

-- Gives how many it wrote.
function seeds.write(target, folder)
  local count = 0
  assert(makers[target], "there is no such target")(function(bytes)
    if #bytes > LONGEST then return end
    count = count + 1
    files.write(("%s/%d"):format(folder, count), bytes)
  end)
  return count
end

return seeds
