-- Published models. The expected values came from transformers 5 and timm 1.0, in float32.
local ty = require "tycho"
local models = require "tycho.models"
local files = require "spec.support.files"
local published = require "spec.support.published"
local shell = require "spec.support.shell"

local PROMPT = "The history of the city begins with a small fishing village on the river, which"

local function holds(wanted, vector, ids, tolerance)
  for i, id in ipairs(ids) do
    assert.near(wanted[i], vector:item(id + 1), tolerance)
  end
end

describe("a published model #download", function()
  for name, case in pairs {
    ["distilbert/distilgpt2"] = {
      logits = { -76.0476, -80.0993, -78.1208, -75.2714 },
      text = " is a small fishing village"
        .. (". The village is a small fishing village, which is a small fishing village"):rep(3),
    },
    ["HuggingFaceTB/SmolLM2-135M-Instruct"] = {
      logits = { 1.3567, 0.2043, -3.3059, 0.9653 },
      text = " was founded by the Norse settlers in the 9th century. The village was a thriving community, with a"
        .. " strong sense of community and a deep connection to the natural world.\n\nThe village was surrounded by"
        .. " a dense forest, which provided the village",
    },
  } do
    it("gives the logits and 50 greedy tokens of " .. name, function()
      published.need(name, pending)
      local model = models.load(name)
      local ids = model:tokenizer():encode(PROMPT)
      local logits = model({ ids })[1]
      holds(case.logits, logits[-1], { 0, 1000, 20000, 49000 }, 1e-3)
      assert.equal(case.text, model:generate(PROMPT, { max_tokens = 50 }))

      local exact, rounded = logits:log_softmax(), model:quantize()({ ids })[1]:log_softmax()
      local divergence = (exact:exp() * (exact - rounded)):sum(2):mean():item()
      assert.is_true(divergence < 0.05, "int8 diverges by " .. divergence)
    end)
  end

  it("embeds as all-MiniLM-L6-v2 does", function()
    local model = models.load "sentence-transformers/all-MiniLM-L6-v2"
    local texts = { "A cat sits on the mat.", "Stocks fell sharply after the café's owner spoke in Zürich." }
    local vectors = model:embed(texts)
    holds({ 0.126535, -0.032851, -0.029060, 0.044407 }, vectors[1], { 0, 1, 2, 3 }, 1e-5)
    holds({ 0.049517, 0.026888, 0.096034, 0.073142 }, vectors[2], { 0, 1, 2, 3 }, 1e-5)
  end)

  it("finds the line that answers a query, in the sample", function()
    files.in_folder(function(folder)
      local path = files.write(folder .. "/lines.txt", "Rates rose again.\nA kitten naps.\nIt will rain.\n")
      local output = shell.output("scripts/lua samples/semantic_search.lua " .. path .. " 'sleeping cat'")
      assert.matches("^0%.%d+  A kitten naps%.\n", output)
    end)
  end)

  it("classifies a chequered picture as timm's ResNet-18 does", function()
    local squares = (ty.range(0, 319) // 20 + ty.range(0, 239):unsqueeze(2) // 20) % 2
    local picture = (squares * 200 + ty.range(0, 40, 20):reshape { 3, 1, 1 }):astype "uint8"
    local model = models.load "timm/resnet18.a1_in1k"
    local logits = model(model:preprocess(picture):unsqueeze(1))[1]
    holds({ -7.432177, -8.738999, -5.963649, -5.914711 }, logits, { 0, 300, 600, 999 }, 1e-3)
    files.in_folder(function(folder)
      require("tycho.image").save(folder .. "/board.png", picture)
      local output = shell.output("scripts/lua samples/classify_image.lua " .. folder .. "/board.png")
      assert.matches("23.1%  shoji\n   21.7%  shower curtain\n", output, 1, true)
    end)
  end)
end)
