local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lfs = require "lfs"
local ty = require "tycho"

local sample = files.read "spec/formats/onnx/version_1.onnx"

-- ---- Protobuf and CRC-32, from their definitions ----

local field = require("spec.formats.onnx.protobuf").field
local function metadata(key, value) return field(14, field(1, key) .. field(2, value)) end

local crc_table = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do
    crc = crc >> 1 ~ (crc & 1) * 0xedb88320
  end
  crc_table[byte] = crc
end

local function crc32(text)
  local crc = 0xffffffff
  for at = 1, #text do
    crc = crc >> 8 ~ crc_table[(crc ~ text:byte(at)) & 255]
  end
  return ("%08x"):format(crc ~ 0xffffffff)
end

local function model_of(graph) return "\8\8" .. field(7, graph) .. field(8, "\16\18") end

local description = sample:match "tycho%.graph\18..(.*end %[[%d :]*%]\n)"

-- The sample with another description and a checksum to match. The first entry for a key counts.
local function described(text)
  return metadata("tycho.graph", text) .. metadata("tycho.graph.crc32", crc32(text)) .. sample
end

local function decodes(bytes)
  local ok, result = pcall(ty.decode, bytes, "onnx")
  assert(ok or result:find "decode: ." and not result:find "out of memory", result)
  if ok then ty.encode(result, "onnx") end
  return ok
end

describe("loading refuses", function()
  it("a file that is cut short or is not ONNX, by its name", function()
    files.in_folder(function(folder)
      for _, bytes in ipairs { "", "not a model", sample:sub(1, #sample // 2) } do
        expect.error("bad.onnx: not an ONNX file", ty.load_graph, files.write(folder .. "/bad.onnx", bytes))
      end
    end)
  end)

  it("a saved graph whose operators were edited", function()
    expect.error("operators have been edited", ty.decode, (sample:gsub("\3Mul", "\3Div", 1)), "onnx")
  end)

  it("a later version, and an op that the runtime lacks", function()
    expect.error("version 2 of Tycho's graph format", ty.decode, metadata("tycho.version", "2") .. sample, "onnx")
    expect.error("no op 'fft'", ty.decode, described((description:gsub('"neg"', '"fft"'))), "onnx")
  end)

  it("graphs nested deeply enough to overflow the stack", function()
    local graph = ""
    for _ = 1, 5000 do
      graph = field(1, field(5, field(6, graph)))
    end
    expect.error("nest too deeply", ty.decode, model_of(graph), "onnx")
    local test = 'constant "bool" [ ] #01\n'
    local branch = 'node "cond" "c" "" [ 1 ] [ ] [ ] 1 0 0 0 0 0\nchild\n'
    expect.error("expected less nesting", ty.decode, described(test .. branch:rep(5000)), "onnx")
  end)

  it("every truncation, and reads or refuses changed bytes, leaking nothing", function()
    local before, state, refused = expect.settled_memory().buffers, 1, 0
    for at = 1, #sample do
      assert(not decodes(sample:sub(1, at - 1)), "read when cut at " .. at)
      state = state * 48271 % 0x7fffffff
      local changed = sample:sub(1, at - 1) .. string.char(sample:byte(at) ~ state % 255 + 1) .. sample:sub(at + 1)
      refused = refused + (decodes(changed) and 0 or 1)
    end
    assert.is_true(refused > 0.9 * #sample)
    assert.equal(before, expect.settled_memory().buffers)
  end)

  it("or reads a description that is wrong in spite of its checksum, leaking nothing", function()
    local before, state, refused, alphabet = expect.settled_memory().buffers, 1, 0, '0123456789 "[]\n?#%:-a'
    assert.is_true(decodes(described(description)))
    for at = 1, #description do
      state = state * 48271 % 0x7fffffff
      local place = state % (description:find("^%d", at) and 10 or #alphabet) + 1
      local changed = description:sub(1, at - 1) .. alphabet:sub(place, place) .. description:sub(at + 1)
      refused = refused + (decodes(described(changed)) and 0 or 1)
      if at % 7 == 0 then assert.is_false(decodes(described(description:sub(1, at - 1)))) end
    end
    assert.is_true(refused > #description / 2)
    assert.equal(before, expect.settled_memory().buffers)
  end)
end)

describe("saving refuses", function()
  local function graph_of(fn)
    local g = ty.graph()
    return g, g:build(fn)
  end

  it("more than 2 GB, and leaves the old file", function()
    local huge = ty.broadcast_to(ty.tensor(1), { 1 << 29 })
    local g = graph_of(function() return -huge end)
    files.in_folder(function(folder)
      local path = files.write(folder .. "/g.onnx", "old")
      expect.error("g.onnx: the graph passes the 2 GB", g.save, g, path)
      assert.equal("old", files.read(path))
      for name in lfs.dir(folder) do
        assert.is_nil(name:find "tmp")
      end
    end)
  end)

  it("outputs that are not the graph's, and what is not a graph", function()
    local g, x = graph_of(function() return ty.ones { 2 } end)
    local _, other = graph_of(function() return ty.ones { 2 } end)
    expect.error("a tensor or a node of the graph", ty.encode, g, "onnx", { outputs = { other } })
    expect.error("a tensor or a node of the graph", ty.encode, g, "onnx", { outputs = { ty.ones { 2 } } })
    expect.error("no node 'y'", ty.encode, g, "onnx", { outputs = "y" })
    expect.error("must be a list", ty.encode, g, "onnx", { outputs = { x, y = x } })
    expect.error("needs a graph", ty.encode, ty.ones { 2 }, "onnx")
    expect.error("the path", g.save, g)
  end)

  it("branches nested more than 30 deep", function()
    local function nested(depth)
      if depth == 0 then return ty.tensor(1) end
      return ty.cond(ty.ones {}, function() return nested(depth - 1) end, function() return ty.tensor(0) end)
    end
    local loaded = ty.decode(ty.encode(graph_of(function() return nested(30) end), "onnx"), "onnx")
    expect.values(1, ty.session(loaded):run({}, loaded.outputs[1]))
    expect.error("nest only 30 deep", ty.encode, graph_of(function() return nested(31) end), "onnx")
  end)

  it("a variable whose dtype has changed", function()
    local w = ty.variable { 1, 2 }
    local g = graph_of(function() return w * 2 end)
    w:move "float64"
    expect.error("dtype has changed", ty.encode, g, "onnx")
  end)
end)

describe("under a memory limit", function()
  it("saving and loading end well or with an error, and leak nothing", function()
    expect.prints("true\ttrue\n", [[
      local sample = io.open("spec/formats/onnx/version_1.onnx", "rb"):read "a"
      local function again() return ty.encode(ty.decode(sample, "onnx"), "onnx") end
      local bytes, failures, ok, result = again(), 0
      collectgarbage()
      local before = ty.memory().buffers
      repeat
        failures = failures + 1
        ty.configure { memory_limit = failures * 256 }
        ok, result = pcall(again)
        assert(result == bytes or result:find "out of memory", result)
      until ok
      collectgarbage()
      print(failures > 100, ty.memory().buffers == before)
    ]])
  end)
end)
