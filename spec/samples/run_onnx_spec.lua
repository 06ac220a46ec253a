local ty = require "tycho"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local models = require "spec.formats.onnx.models"
local shell = require "spec.support.shell"

local function with_model(program, op, use)
  files.in_folder(function(folder)
    local inputs = { { "a", "float32", { -1, 2 } }, { "b", "float32" } }
    files.write(folder .. "/m.onnx", models.encode { { op, { "a", "b" }, "y" }, inputs = inputs, outputs = "y" })
    ty.save(folder .. "/a.npy", ty.tensor { { 5, 7 } })
    ty.save(folder .. "/b.npy", ty.tensor(1))
    use(function(words) return shell.run(program .. " " .. words:gsub("@", folder)) end, folder)
  end)
end

describe("samples/run_onnx.lua", function()
  local program = "scripts/lua samples/run_onnx.lua"

  it("describes a model, and runs it on inputs in order or by name", function()
    with_model(program, "Sub", function(sample, folder)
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
    with_model(program, "Unheard", function(sample, folder)
      local message = ("load_graph: %s/m.onnx: the model needs what Tycho lacks: Unheard\n"):format(folder)
      assert.same({ message, 1 }, { sample "@/m.onnx" })
    end)
  end)
end)

describe("samples/run_onnx.c", function()
  local program = ("build/%s/sample_run_onnx"):format(os.getenv "TYCHO_BUILD" or "release")

  it("runs a model on its inputs, and prints the first values of each output", function()
    with_model(program, "Sub", function(sample, folder)
      assert.same({ "y: float32 [1, 2] = 4 6\n", 0 }, { sample "@/m.onnx @/a.npy @/b.npy" })
      ty.save(folder .. "/a.npy", ty.range(1, 12, { dtype = "float32" }):reshape { 6, 2 })
      assert.same({ "y: float32 [6, 2] = 0 1 2 3 4 5 6 7 8 9 ...\n", 0 }, { sample "@/m.onnx @/a.npy @/b.npy" })
    end)
  end)

  it("says what is wrong with its arguments, and fails", function()
    with_model(program, "Sub", function(sample)
      for words, wanted in pairs {
        [""] = { "^usage", 2 },
        ["@/m.onnx @/a.npy"] = { "needs 2 npy files, not 1", 2 },
        ["@/m.onnx @/a.npy @/c.npy"] = { "^not found: .*c%.npy", 1 },
        ["@/m.onnx @/b.npy @/a.npy"] = { "^invalid argument: .*'a'", 1 },
        ["@/a.npy"] = { "^data loss: ", 1 },
      } do
        local output, status = sample(words)
        assert.matches(wanted[1], output)
        assert.equal(wanted[2], status)
      end
    end)
  end)
end)
