-- ONNX's own tests of its operators, as Debian installs them.
local lfs = require "lfs"
local ty = require "tycho"
local files = require "spec.support.files"
local models = require "spec.formats.onnx.models"
local node_tests = require "spec.formats.onnx.node_tests"
local protobuf = require "spec.formats.onnx.protobuf"

local DATA = "/usr/share/libonnx-testdata/data/"
local it_with_data = lfs.attributes(DATA) and it or pending
local field = protobuf.field

-- The first two expect what ONNX has since corrected, and the others feed a shape that their model does not declare.
local FAULTY = { "^test_resize_downsample_scales_%a+_align_corners$", "^test_castlike_.*BFLOAT16" }

-- No test may fail or be wrong, and at least this many must pass.
local function holds(count, folder, options)
  local verdicts, problems = node_tests.run(DATA .. folder, options), {}
  for _, verdict in ipairs { "wrong", "failed" } do
    for _, test in ipairs(verdicts[verdict]) do
      if not (test.name:find(FAULTY[1]) or test.name:find(FAULTY[2])) then problems[test.name] = test.reason end
    end
  end
  assert.same({}, problems)
  assert(#verdicts.passed >= count, ("only %d passed"):format(#verdicts.passed))
end

-- Loads a test with what `rewrite` makes of each input, given its ValueInfoProto and its data.
local function with_inputs(rewrite)
  return function(folder)
    local model = protobuf.parse(files.read(folder .. "/model.onnx"))
    local graph, parts = protobuf.parse(model[7][1]), {}
    for _, number in ipairs { 1, 5, 11, 12 } do
      for i, bytes in ipairs(graph[number]) do
        local data = number == 11 and files.read(("%s/test_data_set_0/input_%d.pb"):format(folder, i - 1))
        parts[#parts + 1] = data and rewrite(bytes, data) or field(number, bytes)
      end
    end
    return ty.decode(field(1, 8) .. field(7, table.concat(parts)) .. field(8, model[8][1]), "onnx")
  end
end

describe("ONNX's node tests", function()
  it_with_data("pass or are refused", function() holds(864, "node", {}) end)

  it_with_data("do so with unknown lengths in their inputs of several axes", function()
    holds(850, "node", { load = with_inputs(function(info, data)
      local fields = protobuf.parse(data)
      if #fields[1] < 2 or fields[2][1] ~= 1 then return nil end
      local unknown = table.move({ -1, -1, -1, -1, -1, -1, -1 }, 1, #fields[1], 1, {})
      return field(11, models.value { protobuf.parse(info)[1][1], "float32", unknown })
    end) })
  end)

  it_with_data("do so with constants for inputs", function()
    holds(850, "node", { load = with_inputs(function(info, data)
      local name, fields = protobuf.parse(info)[1][1], protobuf.parse(protobuf.parse(info)[2][1])
      return field(5, data .. field(8, name) .. field(2, protobuf.parse(fields[1][1])[1][1]))
    end) })
  end)

  it_with_data("do so when they are saved and loaded again", function()
    local function load(folder) return ty.decode(ty.encode(node_tests.load(folder), "onnx"), "onnx") end
    holds(864, "node", { load = load })
  end)

  it_with_data("do so on a device that checks each op", function()
    holds(864, "node", { device = require("tycho.devices").checked() })
  end)

  it_with_data("include models from PyTorch, of opset 6", function()
    holds(74, "pytorch-converted", {})
    holds(28, "pytorch-operator", {})
  end)
end)
