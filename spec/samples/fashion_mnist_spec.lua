local ty = require "tycho"
local files = require "spec.support.files"
local t = require "spec.support.training"
local shell = require "spec.support.shell"

describe("the Fashion-MNIST demo", function()
  it("learns from a few images, in flat memory, and saves its weights", function()
    local stem = os.tmpname()
    local path = stem .. ".safetensors"
    finally(function()
      os.remove(stem)
      os.remove(path)
    end)
    local output, status = shell.run("scripts/demo --epochs 2 --limit 1000 --output " .. path)
    assert.equal(0, status, output)

    local epoch = "loss ([%d.]+)  [%d.]+ s  live ([%d.]+) MB  peak [%d.]+ MB\n"
    local first_loss, first_live, loss, live = output:match("epoch 1/2  " .. epoch .. "epoch 2/2  " .. epoch)
    assert.is_true(tonumber(loss) < tonumber(first_loss), output)
    assert.equal(first_live, live)
    assert.is_true(tonumber(output:match "\ntest accuracy (0%.%d%d%d%d)\n$") > 0.65, output)
    assert.same({
      "0.bias [16]", "0.weight [16, 1, 3, 3]",
      "3.bias [32]", "3.weight [32, 16, 3, 3]",
      "7.bias [10]", "7.weight [10, 1568]",
    }, t.layout(ty.load(path)))
  end)

  it("reaches the same loss and weights compiled and eagerly, under checked and split in two", function()
    local function train(device, mode)
      return files.in_folder(function(folder)
        local command = "scripts/demo --epochs 1 --limit 201 --device %s --mode %s --output %s/w.npz"
        local output = shell.output(command:format(device, mode, folder))
        return { loss = tonumber(output:match "epoch 1/1  loss ([%d.]+)"), weights = ty.load(folder .. "/w.npz") }
      end)
    end
    local plain = train("cpu", "eager")
    local ways = { "cpu compiled", "checked eager", "checked compiled", "parallel eager", "parallel compiled" }
    for _, way in ipairs(ways) do
      local run = train(way:match "(%a+) (%a+)")
      assert.near(plain.loss, run.loss, 2e-4, way)
      for name, weight in pairs(plain.weights) do
        assert.near(0, (run.weights[name] - weight):abs():mean():item(), 1e-5, name)
      end
    end
  end)

  it("explains its options when one is wrong", function()
    for _, arguments in ipairs { "--epoch 1", "--epochs many", "--limit 0", "--mode lazy", "--output" } do
      local output, status = shell.run("scripts/lua samples/fashion_mnist.lua " .. arguments)
      assert.same({ "usage", 2 }, { output:match "^%a+", status })
    end
  end)

  it("names a file that is missing", function()
    local output, status = shell.run "scripts/lua samples/fashion_mnist.lua --data spec"
    assert.equal(1, status)
    assert.matches("spec/train-images-idx3-ubyte.gz", output, 1, true)
  end)
end)
