local ty = require "tycho"
local files = require "spec.support.files"
local shell = require "spec.support.shell"
local tiny = require "spec.models.tiny"

local function run(sample, folder, arguments)
  return shell.run(("scripts/lua samples/%s.lua --model %s %s"):format(sample, folder, arguments))
end

describe("the sample", function()
  it("generate.lua continues a prompt", function()
    tiny.gpt2():with_tokenizer():use(function(model, folder)
      local output, status = run("generate", folder, "--max-tokens 9 cab")
      assert.equal(0, status, output)
      assert.equal("cab" .. model:generate("cab", { max_tokens = 9 }), output:match "^[^\n]*")
      assert.matches("context length of 150", (run("generate", folder, "--max-tokens 200 cab")))
      assert.matches("has no ChatML", (run("generate", folder, "--chat cab")))
    end)
  end)

  it("semantic_search.lua puts the query's own line first", function()
    tiny.bert():with_tokenizer():use(function(_, folder)
      local path = files.write(folder .. "/lines.txt", "apple\r\n\r\nmelon\r\nkiwi")
      local output = run("semantic_search", folder, "--top 2 " .. path .. " melon")
      assert.matches("^1%.000  melon\n%-?0%.%d+  %a+\n$", output)
    end)
  end)

  it("classify_image.lua names the likeliest class", function()
    tiny.resnet():use(function(model, folder)
      local path = folder .. "/picture.png"
      require("tycho.image").save(path, ty.randint(0, 255, { 3, 30, 25 }, { key = { 1, 0 }, dtype = "uint8" }))
      local best = model:classify(path)[1]
      local wanted = ("%s\n  %5.1f%%  %s\n"):format(path, 100 * best.probability, best.label)
      assert.same({ wanted, 0 }, { run("classify_image", folder, "--top 1 " .. path) })
    end)
  end)

  for _, sample in ipairs { "generate", "semantic_search", "classify_image" } do
    it(sample .. ".lua explains its arguments", function()
      for _, arguments in ipairs { "", "--nonsense a b", "a b --model" } do
        local output, status = run(sample, "nowhere", arguments)
        assert.same({ "usage:", 2 }, { output:match "^%S+", status })
      end
    end)
  end
end)
