local ty = require "tycho"
local expect = require "spec.support.expect"
local plain = require "spec.models.plain"
local tiny = require "spec.models.tiny"

local IDS = tiny.ids(12)

local function agree(wanted, tensor) expect.values(wanted:totable(), tensor, 1e-4) end

describe("a language model", function()
  it("gives GPT-2's logits", function()
    local checkpoint = tiny.gpt2()
    agree(plain.gpt2(checkpoint, IDS), checkpoint:load()({ IDS })[1])
  end)

  for _, kind in ipairs { "llama", "mistral", "qwen2", "qwen3" } do
    it("gives the logits of " .. kind, function()
      local checkpoint = tiny.llama { model_type = kind, tie_word_embeddings = kind == "qwen2" }
      agree(plain.llama(checkpoint, IDS), checkpoint:load()({ IDS })[1])
    end)
  end

  -- The frequencies and the magnitude are those of transformers' LlamaRotaryEmbedding for each scaling.
  local LINEAR = { 0.25, 0.07905694, 0.025, 0.007905695 }
  for name, case in pairs {
    linear = { { rope_scaling = { type = "linear", factor = 4 } }, LINEAR },
    ["in the newer keys"] = {
      { rope_theta = 7, rope_parameters = { rope_type = "linear", factor = 4, rope_theta = 100 } }, LINEAR,
    },
    llama3 = {
      { rope_scaling = { rope_type = "llama3", factor = 8, low_freq_factor = 1, high_freq_factor = 4,
        original_max_position_embeddings = 64 } },
      { 1, 0.2443846, 0.01304226, 0.003952847 },
    },
    yarn = {
      { rope_scaling = { rope_type = "yarn", factor = 4, original_max_position_embeddings = 64 } },
      { 1, 0.2371708, 0.05, 0.007905695 }, 1.1386294,
    },
  } do
    it("scales its RoPE: " .. name, function()
      local checkpoint = tiny.llama(case[1])
      agree(plain.llama(checkpoint, IDS, case[2], case[3]), checkpoint:load()({ IDS })[1])
    end)
  end

  it("hides padding on either side from a batch", function()
    local checkpoint = tiny.llama()
    local mask = { { 1, 1, 1, 0 }, { 0, 0, 1, 1 } }
    local logits = checkpoint:load()({ { 5, 6, 7, 9 }, { 9, 9, 3, 4 } }, { mask = mask })
    agree(plain.llama(checkpoint, { 5, 6, 7 }), logits[{ 1, { 1, 3 } }])
    agree(plain.llama(checkpoint, { 3, 4 }), logits[{ 2, { 3, 4 } }])
  end)

  it("refuses ids that it cannot read", function()
    local model = tiny.gpt2():load()
    expect.error("GPT2: the ids must be [N, L], not [2]", model, { 1, 2 })
    expect.error("must have an integer dtype", model, ty.ones { 1, 2 })
    expect.error("151 tokens do not fit the context length of 150", model, { tiny.ids(151) })
    expect.error("a graph must know how many tokens", function()
      ty.graph():build(function() return model(ty.placeholder("ids", "int64", { 1, -1 })) end)
    end)
    expect.error("40 is out of range", model, { { 40 } })
    expect.error("-1 is out of range", model, { { -1 } })
    expect.error("the mask must be [1, 2], not [1, 1]", model, { { 1, 2 } }, { mask = { { 1 } } })
  end)
end)

describe("BERT", function()
  it("gives the hidden states of each text in a padded batch", function()
    local checkpoint = tiny.bert()
    local options = { mask = { { 1, 1, 1, 1 }, { 1, 1, 0, 0 } }, type_ids = { { 0, 0, 1, 1 }, { 0, 0, 0, 0 } } }
    local hidden = checkpoint:load()({ { 5, 6, 7, 8 }, { 3, 4, 0, 0 } }, options)
    agree(plain.bert(checkpoint, { 5, 6, 7, 8 }, { 0, 0, 1, 1 }), hidden[1])
    agree(plain.bert(checkpoint, { 3, 4 }), hidden[{ 2, { 1, 2 } }])
  end)

  local function with_classes(architecture)
    local labels = { ["0"] = "no", ["1"] = "maybe", ["2"] = "yes" }
    local checkpoint = tiny.bert({ architectures = { architecture }, id2label = labels }):rename("^", "bert.")
    checkpoint:layer("classifier", { 3, tiny.WIDTH }, 3)
    return checkpoint
  end

  it("classifies a text", function()
    local checkpoint = with_classes "BertForSequenceClassification"
    local model, hidden, net = checkpoint:load(), plain.bert(checkpoint, IDS)
    agree(net.linear("classifier", net.linear("pooler.dense", hidden[1]):tanh()), model({ IDS })[1])
    assert.same({ [0] = "no", "maybe", "yes" }, model.labels)
  end)

  it("counts classes that have no names, and reads names as timm writes them", function()
    local checkpoint = with_classes "BertForSequenceClassification"
    checkpoint.config.id2label, checkpoint.config.num_labels = nil, 3
    assert.same({ 1, 3 }, checkpoint:load()({ IDS }).shape)
    for _, names in ipairs { { "a", "b", "c" }, { ["0"] = "a", ["1"] = "b", ["2"] = "c" } } do
      checkpoint.config.label_names = names
      assert.same({ [0] = "a", "b", "c" }, checkpoint:load().labels)
    end
    checkpoint.config.id2label = { yes = "0" }
    expect.error("has the id 'yes', which is no number", checkpoint.load, checkpoint)
  end)

  it("classifies tokens, with no pooler", function()
    local checkpoint = with_classes "BertForTokenClassification"
    checkpoint.weights["bert.pooler.dense.weight"], checkpoint.weights["bert.pooler.dense.bias"] = nil, nil
    local hidden, net = plain.bert(checkpoint, IDS)
    agree(net.linear("classifier", hidden), checkpoint:load()({ IDS })[1])
  end)

  it("fills in masked tokens, from a checkpoint with the first names for layer norms", function()
    local checkpoint = tiny.bert { architectures = { "BertForMaskedLM" } }
    checkpoint:layer("cls.predictions.transform.dense", { tiny.WIDTH, tiny.WIDTH }, tiny.WIDTH)
    checkpoint:layer("cls.predictions.transform.LayerNorm", { tiny.WIDTH }, tiny.WIDTH)
    checkpoint:add("cls.predictions.bias", { tiny.TOKENS })
    local hidden, net = plain.bert(checkpoint, IDS)
    hidden = plain.gelu(net.linear("cls.predictions.transform.dense", hidden))
    hidden = net.norm("cls.predictions.transform.LayerNorm", hidden, 1e-12)
    local wanted = net.linear("embeddings.word_embeddings", hidden) + net.get "cls.predictions.bias"
    agree(wanted, checkpoint:rename("Norm.weight", "Norm.gamma"):rename("Norm.bias", "Norm.beta"):load()({ IDS })[1])
  end)
end)

describe("sentence embeddings", function()
  local function modules(...)
    local list = {}
    for i, kind in ipairs { ... } do
      list[i] = { type = "sentence_transformers.models." .. kind, path = i - 1 .. "_" .. kind }
    end
    return list
  end

  it("are each text's normalized mean, whatever its batch and padding", function()
    local checkpoint, texts = tiny.bert(), {}
    checkpoint.files["modules.json"] = modules("Transformer", "Pooling", "Normalize")
    for i = 1, 45 do
      texts[i] = tiny.ids(i % 5 == 0 and 30 - i // 2 or 1 + i % 8, i)
    end
    local vectors = checkpoint:use(function(model) return model:embed(texts) end)
    for i, ids in ipairs(texts) do
      local mean = plain.bert(checkpoint, ids):mean(1)
      agree(mean / (mean * mean):sum():sqrt(), vectors[i])
    end
  end)

  it("pool as the folder says", function()
    local checkpoint = tiny.bert()
    local hidden = plain.bert(checkpoint, IDS)
    local function pooled(settings)
      checkpoint.files["1_Pooling/config.json"] = settings
      return checkpoint:use(function(model) return model:embed({ IDS })[1] end)
    end
    agree(hidden[1], pooled { pooling_mode_cls_token = true, pooling_mode_mean_tokens = false })
    agree(hidden:max(1), pooled { pooling_mode = "max" })
    expect.error('pooling_mode = "lasttoken" is not supported', pooled, { pooling_mode_lasttoken = true })
    expect.error('"cls+max" is not', pooled, { pooling_mode_cls_token = true, pooling_mode_max_tokens = true })
    checkpoint.files["modules.json"] = modules("Transformer", "Pooling", "Dense")
    expect.error('modules.json asks for type = "sentence_transformers.models.Dense"', pooled, {})
  end)

  it("take text, and cut it where the folder says", function()
    local checkpoint = tiny.bert():with_tokenizer()
    checkpoint.files["sentence_bert_config.json"] = { max_seq_length = 3 }
    checkpoint:use(function(model)
      agree(plain.bert(checkpoint, { 2, 0, 1 }):mean(1), model:embed "cabbage")
      assert.same({ 0, tiny.WIDTH }, model:embed({}).shape)
      expect.error("item 2 is neither a text nor its ids", model.embed, model, { "a", 5 })
    end)
  end)
end)

describe("ResNet", function()
  local images = ty.randn({ 2, 3, 20, 24 }, { key = { 1, 0 } })

  for name, case in pairs {
    ["basic blocks"] = { {}, { 2, 1 } },
    bottlenecks = { { layer_type = "bottleneck" }, { 1, 2, 1 } },
    ["bottlenecks that stride first"] = { { layer_type = "bottleneck", downsample_in_bottleneck = true }, { 2, 1, 1 } },
  } do
    it("gives the logits of " .. name .. ", also with its batch norms folded", function()
      local checkpoint = tiny.resnet(case[1])
      local model, wanted = checkpoint:load(), plain.resnet(checkpoint, images, case[2])
      agree(wanted, model(images))
      agree(wanted, model:fold():fold()(images))
      assert.not_matches("BatchNorm", tostring(model))
    end)
  end

  it("classifies a picture after its own preprocessing", function()
    local checkpoint = tiny.resnet()
    -- The shorter side is 16 / 0.8 already, so the picture is only cropped and normalized.
    local picture = ty.randint(0, 255, { 3, 20, 24 }, { key = { 2, 0 }, dtype = "uint8" })
    local input = (picture[{ {}, { 3, 18 }, { 5, 20 } }] / 255 - 0.5) / ty.tensor({ 0.25, 0.5, 1 }):reshape { 3, 1, 1 }
    local chances, ids = plain.resnet(checkpoint, input:unsqueeze(1), { 2, 1 })[1]:softmax():sort { descending = true }
    checkpoint:use(function(model)
      local classes = model:classify(picture)
      assert.equal(3, #classes)
      for i, class in ipairs(classes) do
        assert.same({ ids:item(i) - 1, ({ "ant", "bee", "cat" })[ids:item(i)] }, { class.id, class.label })
        assert.near(chances:item(i), class.probability, 1e-5)
      end
      assert.equal(1, #model:classify(picture, { top = 1 }))
      expect.error("the images are uint8; pass them through preprocess", model, picture:unsqueeze(1))
      expect.error("the picture must be uint8, not float32", model.classify, model, picture:astype "float32")
      expect.error("must be [3, H, W], not [20, 24, 3]", model.classify, model, picture:permute { 2, 3, 1 })
    end)
  end)
end)
