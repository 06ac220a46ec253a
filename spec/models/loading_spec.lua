local ty = require "tycho"
local models, nn, optim = require "tycho.models", require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local plain = require "spec.models.plain"
local t = require "spec.support.training"
local tiny = require "spec.models.tiny"

local IDS = tiny.ids(9)

local function refuses(words, checkpoint) expect.error(words, checkpoint.load, checkpoint) end

local function gives_logits(wanted, model) expect.values(wanted:totable(), model({ IDS })[1], 1e-4) end

describe("models.load", function()
  it("reads names without the prefix, and passes over what is no weight", function()
    local checkpoint = tiny.gpt2():rename("^transformer%.", "")
    checkpoint.weights["h.0.attn.bias"] = ty.ones { 1, 1, 4, 4 }
    gives_logits(plain.gpt2(checkpoint, IDS), checkpoint:load())
  end)

  it("reads a table of files' bytes, and saves it as a folder", function()
    local checkpoint = tiny.gpt2()
    local wanted = plain.gpt2(checkpoint, IDS)
    files.in_folder(function(folder)
      checkpoint:write(folder)
      local given = {}
      for _, file in ipairs { "config.json", "model.safetensors" } do
        given[file] = files.read(folder .. "/" .. file)
      end
      local model = models.load(given)
      gives_logits(wanted, model)
      model:save(folder .. "/new/copy")
      gives_logits(wanted, models.load(folder .. "/new/copy"))
      assert.is_string(given["model.safetensors"])
      given["model.safetensors"] = nil
      expect.error("the table has no model.safetensors", models.load, given)
      expect.error("each file's bytes as a string", models.load, { ["config.json"] = {} })
    end)
  end)

  it("reads shards, but only from the model's folder", function()
    local checkpoint, shards, map = tiny.llama(), { {}, {} }, {}
    local wanted = plain.llama(checkpoint, IDS)
    for name, tensor in pairs(checkpoint.weights) do
      local shard = name:find "mlp" and 1 or 2
      shards[shard][name], map[name] = tensor, shard .. ".safetensors"
    end
    checkpoint.weights, checkpoint.files["model.safetensors.index.json"] = {}, { weight_map = map }
    files.in_folder(function(folder)
      for i, shard in ipairs(shards) do
        ty.save(("%s/%d.safetensors"):format(folder, i), shard)
      end
      gives_logits(wanted, models.load(checkpoint:write(folder)))
      map["lm_head.weight"] = "../2.safetensors"
      expect.error("in the model's folder, not ../2.safetensors", models.load, checkpoint:write(folder))
    end)
  end)

  for _, dtype in ipairs { "bfloat16", "float16" } do
    it("keeps matrices in " .. dtype .. " and computes in float32", function()
      for family, make in pairs { gpt2 = tiny.gpt2, llama = tiny.llama } do
        local checkpoint = make()
        for name, tensor in pairs(checkpoint.weights) do
          checkpoint.weights[name] = tensor:astype(dtype)
        end
        local model = checkpoint:load()
        assert.same({ dtype, "float32" }, { model:embedding().weight.dtype, model({ IDS }).dtype })
        gives_logits(plain[family](checkpoint, IDS), model)
      end
    end)
  end

  it("finds tied weights under either name or both, and keeps one", function()
    local checkpoint = tiny.llama { tie_word_embeddings = true }
    local wanted, weights = plain.llama(checkpoint, IDS), checkpoint.weights
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    assert.is_nil(checkpoint:load():state()["lm_head.weight"])
    weights["model.embed_tokens.weight"] = nil
    gives_logits(wanted, checkpoint:load())
    weights["model.embed_tokens.weight"] = weights["lm_head.weight"] + 1
    refuses("has tie_word_embeddings, but lm_head.weight differs", checkpoint)
  end)

  it("draws no random numbers, and never holds the weights twice", function()
    files.in_folder(function(folder)
      local checkpoint = tiny.gpt2 { n_positions = 1 << 16 } -- a table of 8 MB
      expect.prints("0\ttrue\n", ([[
        local model = require("tycho.models").load %q
        print(ty.random_state():item(2), ty.memory().peak < 9 << 20)
      ]]):format(checkpoint:write(folder)))
    end)
  end)

  it("names the tensors that do not suit the config", function()
    local checkpoint = tiny.llama()
    checkpoint.weights["model.norm.weight"], checkpoint.weights["model.norm.bias"] = nil, ty.ones { 32 }
    checkpoint.weights["lm_head.weight"] = ty.ones { 4, 32 }
    refuses("mismatched lm_head.weight ([4, 32], not [40, 32]); missing norm.weight; unexpected norm.bias", checkpoint)
    checkpoint.weights["lm_head.weight"] = ty.ones({ 40, 32 }, { dtype = "int8" })
    refuses("lm_head.weight (int8, not floats)", checkpoint)
    refuses("and 3 more", tiny.llama { num_hidden_layers = 3 })
    checkpoint.weights = {}
    refuses("has no model.safetensors", checkpoint)
  end)

  it("refuses by name what a config asks for in vain", function()
    for words, checkpoint in pairs {
      ['model_type = "t5" is not supported; the choices are bert, gpt2'] = tiny.llama { model_type = "t5" },
      ['"LlamaForSequenceClassification" is not'] = tiny.llama { architectures = { "LlamaForSequenceClassification" } },
      ['hidden_act = "mish"'] = tiny.llama { hidden_act = "mish" },
      ['rope_type = "dynamic"'] = tiny.llama { rope_scaling = { type = "dynamic", factor = 2 } },
      ["factor must be a number above 0, not nil"] = tiny.llama { rope_scaling = { type = "linear" } },
      ["partial_rotary_factor = 0.5"] = tiny.llama { partial_rotary_factor = 0.5 },
      ["use_sliding_window = true"] = tiny.llama { model_type = "qwen2", use_sliding_window = true },
      ['layer_types = "sliding_attention"'] = tiny.llama { layer_types = { "full_attention", "sliding_attention" } },
      ["quantization_config"] = tiny.llama { quantization_config = { bits = 4 } },
      ["num_key_value_heads = 3 does not divide"] = tiny.llama { num_key_value_heads = 3 },
      ['hidden_size must be a number, not "32"'] = tiny.llama { hidden_size = "32" },
      ["head_dim must be an integer"] = tiny.llama { head_dim = "8" },
      ["scale_attn_by_inverse_layer_idx = true"] = tiny.gpt2 { scale_attn_by_inverse_layer_idx = true },
      ['position_embedding_type = "relative_key"'] = tiny.bert { position_embedding_type = "relative_key" },
      ["is_decoder = true"] = tiny.bert { is_decoder = true },
      ['layer_type = "fancy"'] = tiny.resnet { layer_type = "fancy" },
      ['architecture = "resnet50d"'] = tiny.resnet { model_type = false, architecture = "resnet50d" },
    } do
      refuses(words, checkpoint)
    end
    files.in_folder(function(folder) expect.error("has no config.json", models.load, folder) end)
  end)

  it("ends Mistral's context at its sliding window", function()
    assert.equal(20, tiny.llama({ model_type = "mistral", sliding_window = 20 }):load().context_length)
  end)
end)

describe("a loaded model", function()
  local ids = ty.tensor({ IDS }, { dtype = "int64" })

  local function next_token_loss(model)
    return nn.cross_entropy(model(ids)[{ 1, { 1, -2 } }], ids[{ 1, { 2 } }], { origin = 0 })
  end

  for family, make in pairs { gpt2 = tiny.gpt2, llama = tiny.llama } do
    it("fine-tunes, and generates what it learnt: " .. family, function()
      local model, rest = make():load(), { table.unpack(IDS, 3) }
      local function continuation() return model:generate({ IDS[1], IDS[2] }, { max_tokens = #rest }) end
      assert.not_same(rest, continuation())
      local adam = optim.Adam(model:parameters(), { lr = 0.01 })
      local step = ty.compile(function() return adam:minimize(function() return next_token_loss(model) end) end)
      for _ = 1, 40 do
        step()
      end
      assert.same(rest, continuation())
    end)
  end

  it("has right gradients, through tied weights and shared key heads", function()
    local model = tiny.llama({ tie_word_embeddings = true }):load():to "float64"
    t.has_gradients(model:parameters(), function() return next_token_loss(model) end)
  end)

  it("drops out only while training", function()
    for _, checkpoint in ipairs { tiny.gpt2(), tiny.bert(), tiny.llama { attention_dropout = 0.5 } } do
      local model = checkpoint:load()
      local steady = model(ids)
      assert.is_false(steady:allclose(model:train()(ids)))
      assert.is_true(steady:equal(model:eval()(ids)))
    end
  end)

  it("generates on another device", function()
    local device <close> = require("tycho.devices").checked { name = "model:0" }
    local model = tiny.llama():load()
    local wanted = model:generate(IDS, { max_tokens = 4 })
    assert.equal("model:0", model:to(device)(ids).device)
    assert.same(wanted, model:generate(IDS, { max_tokens = 4 }))
  end)

  it("saves a folder with the checkpoint's names and files, also over its own", function()
    local checkpoint = tiny.gpt2():with_tokenizer()
    checkpoint:use(function(model, folder)
      model.ln_f.bias:assign(2)
      for _, target in ipairs { folder .. "/it's new/tuned", folder } do
        model:save(target)
        assert.same(t.layout(checkpoint.weights), t.layout(ty.load(target .. "/model.safetensors")))
        local saved = models.load(target)
        assert.is_true(model(ids):equal(saved(ids)))
        assert.same({ 2, 0, 1 }, (saved:tokenizer():encode "cab"))
      end
      expect.error("save: cannot make", model.save, model, folder .. "/config.json/inside")
      expect.error("no longer describes this model's layers", model.save, model:quantize(), folder)
    end)
  end)

  it("takes a new head", function()
    local model, images = tiny.resnet():load(), ty.randn({ 2, 3, 16, 16 }, { key = { 1, 0 } })
    model.fc = nn.Linear(16, 5)
    local before = model.bn1.running_mean:read()
    local sgd = optim.SGD(model:train():parameters(), { lr = 0.05 })
    local function step() return sgd:minimize(function() return nn.cross_entropy(model(images), { 5, 1 }) end) end
    assert.is_true(step() > step())
    assert.is_false(before:equal(model.bn1.running_mean:read()))
  end)
end)

describe("the int8 form", function()
  -- Rounds each 32 neighbours along the inputs to 127 steps of their largest.
  local function rounded(matrix)
    local rows = matrix:totable()
    for _, row in ipairs(rows) do
      for first = 1, #row, 32 do
        local group = { table.unpack(row, first, first + 31) }
        local step = math.max(math.max(table.unpack(group)), -math.min(table.unpack(group))) / 127
        for i = first, first + 31 do
          row[i] = step > 0 and math.floor(row[i] / step + 0.5) * step or 0
        end
      end
    end
    return ty.tensor(rows)
  end

  it("is GPT-2 with its weights rounded, a row of zeros among them", function()
    local checkpoint = tiny.gpt2()
    checkpoint.weights["transformer.wte.weight"][IDS[2] + 1] = 0
    local model = checkpoint:load():quantize():quantize()
    for name, tensor in pairs(checkpoint.weights) do
      if tensor.ndim == 2 then
        checkpoint.weights[name] = name:find "%.c_" and rounded(tensor:transpose()):transpose() or rounded(tensor)
      end
    end
    gives_logits(plain.gpt2(checkpoint, IDS), model)
    assert.same(checkpoint:load():generate(IDS, { max_tokens = 8 }), model:generate(IDS, { max_tokens = 8 }))
  end)

  it("leaves a layer whose rows do not divide into groups", function()
    local mlp = tiny.llama():load():quantize().layers[1].mlp
    assert.same({ "int8", "float32" }, { mlp.up_proj.weight.dtype, mlp.down_proj.weight.dtype })
  end)
end)
