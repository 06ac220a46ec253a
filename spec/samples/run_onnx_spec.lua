local ty = require "tycho"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local models = require "spec.formats.onnx.models"
local shell = require "spec.support.shell"

describe("samples/run_onnx.lua", function()
  local function with_model(op, use)
    files.in_folder(function(folder)
      local inputs = { { "a", "float32", { -1, 2 } }, { "b", "float32" } }
      files.write(folder .. "/m.onnx", models.encode { { op, { "a", "b" }, "y" }, inputs = inputs, outputs = "y" })
      ty.save(folder .. "/a.npy", ty.tensor { { 5, 7 } })
      ty.save(folder .. "/b.npy", ty.tensor(1))
      use(function(words) return shell.run("scripts/lua samples/run_onnx.lua " .. words:gsub("@", folder)) end, folder)
    end)
  end

  it("describes a model, and runs it on inputs in order or by name", function()
    with_model("Sub", function(sample, folder)
      local description = "input  a: float32 [?, 2]\ninput  b: float32 of any shape\noutput y: float32 of any shape\n"
        .. "ops    identity 1, placeholder 2, sub 1\n"
      assert.same({ description, 0 }, { sample "@/m.onnx" })
      local result = "y =\n[[4. 6.]] (float32 [1, 2] on cpu:0)\n"
      assert.same({ description .. result, 0 }, { sample "@/m.onnx @/a.npy @/b.npy" })
      assert.matches("1 kernel on cpu:0", (sample "@/m.onnx b=@/b.npy a=@/a.npy --explain --save @/y.npz"))
      expect.values({ { 4, 6 } }, ty.load(folder .. "/y.npz").y)
    end)
  end)

  it("says what a model lacks, and fails", function()
    with_model("Unheard", function(sample, folder)
      local message = ("load_graph: %s/m.onnx: the model needs what Tycho lacks: Unheard\n"):format(folder)
      assert.same({ message, 1 }, { sample "@/m.onnx" })
    end)
  end)
end)
