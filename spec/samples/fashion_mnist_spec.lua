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

  it("reaches the same loss compiled and eagerly", function()
    local function loss_in(mode)
      return files.in_folder(function(folder)
        local command = "scripts/demo --epochs 1 --limit 200 --mode %s --output %s/w.npz"
        local output = shell.run(command:format(mode, folder))
        return assert(tonumber(output:match "epoch 1/1  loss ([%d.]+)  [%d.]+ s"), output)
      end)
    end
    assert.near(loss_in "eager", loss_in "compiled", 2e-3)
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
