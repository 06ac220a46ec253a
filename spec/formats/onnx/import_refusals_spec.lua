local lfs = require "lfs"
local tablex = require "pl.tablex"
local ty = require "tycho"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local models = require "spec.formats.onnx.models"
local field = require("spec.formats.onnx.protobuf").field

local function refuses(words, spec)
  spec.inputs, spec.outputs = spec.inputs or { { "x", "float32", { 2, 2 } } }, spec.outputs or "y"
  return expect.error(words, models.load, spec)
end

describe("importing refuses", function()
  it("with one list of all that is lacking, also in branches and functions and after other lacks", function()
    local branch = { { "SequenceEmpty", {}, "a" }, outputs = "a" }
    local message = refuses("the model needs what Tycho lacks: ", {
      { "com.example.Fused", "x", "a" }, { "com.example.Fused", "a", "b" }, { "Add", { "b", "b" }, "c", broadcast = 1 },
      { "Pad", { "x", "pads" }, "d", mode = "mirror" }, { "Cast", "x", "e", to = 17 }, { "Gelu", "x", "f" },
      { "Not", "x", "g" }, { "If", "g", "h", then_branch = branch, else_branch = branch }, { "local.F", "h", "y" },
      inputs = { { "x", "float32", { 2, 2 } }, { "text", 8 } },
      constants = { pads = ty.zeros({ 4 }, { dtype = "int64" }) },
      functions = { { { "Unheard", "a", "b" }, name = "F", inputs = "a", outputs = "b" } } })
    assert.equal("the dtype string; com.example.Fused; Add with the attribute broadcast; Pad with the mode 'mirror'; "
      .. "Cast with the dtype float8e4m3fn; Gelu of opset 18; Not with float32; SequenceEmpty; Unheard",
      message:match "lacks: (.*)")
  end)

  it("with a count of what the message has no room for", function()
    local spec = {}
    for i = 1, 200 do
      spec[i] = { "Unheard" .. i, "x", i == 200 and "y" or "" }
    end
    local message = refuses("Unheard1; Unheard2; ", spec)
    assert.equal(200, select(2, message:gsub("Unheard", "")) + message:match "and (%d+) more$")
  end)

  it("versions that are newer than its rules", function()
    refuses("lacks: IR version 99; opset 99", { { "Relu", "x", "y" }, opset = 99, ir_version = 99 })
  end)

  it("a model that contradicts itself, naming the node", function()
    refuses("Relu 'y': no input, initializer or earlier node gives 'z'", { { "Relu", "z", "y" } })
    refuses("the value 'y' is given twice", { { "Relu", "x", "y" }, { "Relu", "x", "y" } })
    refuses("input 2 is missing", { { "Add", "x", "y" } })
    refuses("at most 1 inputs", { { "Relu", { "x", "x" }, "y" } })
    refuses("mix float32 and float64", { { "Add", { "x", "w" }, "y" },
      constants = { w = ty.ones({}, { dtype = "float64" }) } })
    refuses("'axis' has the wrong type", { { "Softmax", "x", "y", axis = 1.0 } })
    refuses("there is no axis 5 among 2", { { "Flatten", "x", "y", axis = 5 } })
    refuses("declared as int64, but is float32", { { "Relu", "x", "y" }, outputs = { { "y", "int64" } } })
    refuses("'y': it has 4 bytes for float32 [1099511627776]",
      { constants = { y = models.tensor("float32", { 1 << 40 }, field(9, "abcd")) } })
    refuses("it has 0 values for the shape [3]", { constants = { y = models.tensor("int32", { 3 }, "") } })
  end)

  it("functions that recur, or multiply past all bounds", function()
    local function calling(name, callee, times)
      local spec = { { "Identity", "a", "b" }, name = name, inputs = "a", outputs = "b" }
      for i = 1, times do
        spec[i + 1] = { "local." .. callee, "a", "unread" .. i }
      end
      return spec
    end
    refuses("nest more than 30 deep", { { "local.F", "x", "y" }, functions = { calling("F", "F", 1) } })
    local functions = { calling("F0", "", 0) }
    for i = 1, 8 do
      functions[i + 1] = calling("F" .. i, "F" .. i - 1, 100)
    end
    refuses("expands to more than", { { "local.F8", "x", "y" }, functions = functions })
  end)

  it("a huge tensor from small ones only when it runs, at the memory limit", function()
    local function int64(value) return ty.tensor(value, { dtype = "int64" }) end
    local constants = { shape = int64 { 1 << 40 }, count = int64(1 << 40), one = int64(1), row = ty.ones { 2 } }
    local old = ty.configure { memory_limit = expect.settled_memory().live + (16 << 20) }
    finally(function() ty.configure(old) end)
    for op, inputs in pairs {
      ConstantOfShape = { "shape" }, Range = { "one", "count", "one" }, Tile = { "row", "shape" },
      Expand = { "one", "shape" },
    } do
      local g = models.load { { op, inputs, "big" }, { "CumSum", { "big", "zero" }, "y" }, outputs = "y",
        constants = tablex.union(constants, { zero = int64(0) }) }
      local session <close> = ty.session(g)
      expect.error("out of memory", session.run, session, {}, g.outputs)
    end
  end)

  it("a weight that claims more than the file holds, before allocating", function()
    for words, data in pairs { ["has 4 bytes for"] = field(9, "1234"), ["has 1 values for"] = field(4, 1.0) } do
      refuses(words, { { "Neg", "w", "y" }, constants = { w = models.tensor("float32", { 1 << 40 }, data) } })
    end
  end)

  it("a position that is out of range, when it runs", function()
    local feeds = { x = ty.ones { 3, 3 }, at = ty.tensor({ { 0, 3 } }, { dtype = "int64" }) }
    local spec = { { "GatherND", { "x", "at" }, "y" },
      inputs = { { "x", "float32", { -1, -1 } }, { "at", "int64", { 1, 2 } } } }
    expect.error("out of range", models.run, spec, feeds)
  end)
end)

describe("importing a model with a function and a loop", function()
  local body = { { "Add", { "v", "c" }, "w" }, inputs = { "i", "go", "v" }, outputs = { "go", "w", "w" } }
  local bytes = models.encode { { "Conv", { "x", "k" }, "c", pads = { 1, 1 } }, { "local.F", "c", "f" },
    { "Loop", { "n", "", "f" }, { "l", "all" }, body = body },
    { "MaxPool", "l", { "y", "at" }, kernel_shape = { 2 } },
    inputs = { { "x", "float32", { -1, 1, 4 } } }, outputs = { "y", "all" },
    constants = { k = ty.ones { 40, 1, 2 }, n = ty.tensor(2, { dtype = "int64" }) },
    functions = { { { "Elu", "a", "b", alpha = { refers = "k" } },
      name = "F", inputs = "a", outputs = "b", defaults = { k = 2.0 } } } }

  it("ends well or with an error under any memory limit, and leaks nothing", function()
    files.in_folder(function(folder)
      expect.prints("true\ttrue\n", ([[
        local before, failures, ok, result = ty.memory().buffers, 0
        repeat
          failures = failures + 1
          ty.configure { memory_limit = failures * 256 }
          ok, result = pcall(ty.load_graph, "%s")
          assert(ok or result:find "out of memory", result)
        until ok
        result = nil
        collectgarbage()
        print(failures > 100, ty.memory().buffers == before)
      ]]):format(files.write(folder .. "/m.onnx", bytes)))
    end)
  end)

  it("refuses or reads every damaged copy, and leaks nothing", function()
    ty.decode(bytes, "onnx")
    local before, refused = expect.settled_memory().buffers, 0
    for at = 1, #bytes do
      for _, bits in ipairs { 1, 2, 8, 128 } do
        local changed = bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ bits) .. bytes:sub(at + 1)
        local ok, problem = pcall(ty.decode, changed, "onnx")
        assert(ok or problem:find "decode: .", problem)
        refused = refused + (ok and 0 or 1)
      end
    end
    assert.is_true(refused > #bytes)
    assert.equal(before, expect.settled_memory().buffers)
  end)
end)

describe("external weights", function()
  local data = files.pack("<f", { 1, 2, 3, 4 })

  local function model_for(location, offset)
    local function entry(key, value) return field(13, field(1, key) .. field(2, value)) end
    local place = entry("location", location) .. entry("offset", offset or "4") .. entry("length", "8") .. field(14, 1)
    return models.encode { constants = { y = models.tensor("float32", { 2 }, place) }, outputs = "y" }
  end

  -- Gives `use` a folder with weights in it and in its subfolder "model", and a function that loads a model from there.
  local function with_weights(use)
    files.in_folder(function(folder)
      assert(lfs.mkdir(folder .. "/model") and lfs.mkdir(folder .. "/model/sub") and lfs.mkdir(folder .. "/model2"))
      for _, path in ipairs { "/outside.bin", "/model/w.bin", "/model/sub/w.bin", "/model2/w.bin" } do
        files.write(folder .. path, data)
      end
      use(folder, function(...)
        return ty.session(ty.load_graph(files.write(folder .. "/model/m.onnx", model_for(...)))):run({}, "y")
      end)
    end)
  end

  it("are read from the model's folder and below", function()
    with_weights(function(folder, load)
      assert(lfs.link("sub/w.bin", folder .. "/model/link.bin", true))
      for _, location in ipairs { "w.bin", "./sub/w.bin", "link.bin" } do
        expect.values({ 2, 3 }, load(location))
      end
    end)
  end)

  it("are read through a cache's links, which lead both files into one store", function()
    with_weights(function(folder)
      files.write(folder .. "/model2/blob", model_for "data")
      assert(lfs.link("../model2/blob", folder .. "/model/cached.onnx", true))
      assert(lfs.link("../model2/w.bin", folder .. "/model/data", true))
      expect.values({ 2, 3 }, ty.session(ty.load_graph(folder .. "/model/cached.onnx")):run({}, "y"))
    end)
  end)

  it("may not be outside it, by a path or by a link", function()
    with_weights(function(folder, load)
      assert(lfs.link("../outside.bin", folder .. "/model/link.bin", true))
      assert(lfs.link("../model2", folder .. "/model/up", true))
      local absolute = folder .. "/outside.bin"
      for _, location in ipairs { "../outside.bin", "sub/../../outside.bin", absolute, "link.bin", "up/w.bin" } do
        expect.error(location .. ": is outside the model's folder", load, location)
      end
    end)
  end)

  it("must be there in full", function()
    with_weights(function(_, load)
      expect.error("absent.bin: No such file", load, "absent.bin")
      expect.error("sub: not a file", load, "sub")
      expect.error("w.bin: cut short", load, "w.bin", "12")
      expect.error("w.bin: cut short", load, "w.bin", "99999999999999999999999")
      expect.error("not a count of bytes", load, "w.bin", "-4")
    end)
    expect.error("load the model by path", ty.decode, model_for "w.bin", "onnx")
  end)
end)
