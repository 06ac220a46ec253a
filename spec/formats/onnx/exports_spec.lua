-- Whole models from other programs, against ONNX Runtime in the Python that scripts/bench installs.
local ty = require "tycho"
local files = require "spec.support.files"
local peers = require "spec.formats.onnx.peers"

local it_with_runtime = peers.it_with "onnx onnxruntime"
local it_with_exporters = peers.it_with "onnxruntime onnxscript timm transformers"

-- Runs a model on each recorded set of inputs, and gives how many kernels of each name its last plan has.
local function check(folder)
  local model, plan = ty.load_graph(folder .. "/model.onnx")
  local session <close> = ty.session(model)
  for number = 1, 3 do
    local recorded, feeds = ty.load(("%s/%d.npz"):format(folder, number)), {}
    for _, input in ipairs(model.inputs) do
      feeds[input] = recorded[input.name]
    end
    for i, result in ipairs(session:run(feeds, model.outputs)) do
      assert.same(recorded["result/" .. i].shape, result.shape)
      assert(result:allclose(recorded["result/" .. i], { rtol = 0, atol = 1e-4 }), folder .. " differs")
    end
    plan = session:explain(feeds, model.outputs)
  end
  assert(not plan:find "%[[%d, ]*%-1", folder .. " has a shape that its plan does not know:\n" .. plan)
  return model, plan
end

local function count(model, op)
  local total = 0
  for _, node in ipairs(model:nodes()) do
    total = total + (node.op == op and 1 or 0)
  end
  return total
end

describe("an imported model gives what ONNX Runtime does, at three sizes:", function()
  it_with_exporters("ResNet, ViT, LSTM and GPT-2 from both of PyTorch's exporters", function()
    files.in_folder(function(folder)
      peers.run("exports.py", folder)
      local attentions = { resnet = 0, vit = 2, lstm = 0, gpt2 = 2 }
      for name, expected in pairs(attentions) do
        for _, exporter in ipairs { "torchscript", "dynamo" } do
          assert.equal(expected, count(check(("%s/%s_%s"):format(folder, name, exporter)), "attention"), name)
        end
      end
    end)
  end)

  it_with_runtime("Xenova/all-MiniLM-L6-v2 #download", function()
    local file = "onnx/model.onnx"
    local path = require("tycho.hub").folder("Xenova/all-MiniLM-L6-v2", { required = { file } }) .. "/" .. file
    files.in_folder(function(folder)
      peers.run("exports.py", folder, path)
      local model, plan = check(folder .. "/minilm")
      assert.same({ 13, 6, 6 }, { count(model, "layer_norm"), count(model, "gelu"), count(model, "attention") })
      assert.equal(36, select(2, plan:gsub("packed constant", "")))
    end)
  end)

  it_with_runtime("operators with attributes that ONNX's own tests leave out", function()
    files.in_folder(function(folder)
      peers.run("variations.py", folder)
      local verdicts = require("spec.formats.onnx.node_tests").run(folder, {})
      assert.same({ {}, {}, {} }, { verdicts.refused, verdicts.wrong, verdicts.failed })
      assert.is_true(#verdicts.passed > 900)
    end)
  end)
end)
