-- Runs a folder of ONNX's node tests. As a script, it prints each test that does not pass, and then the counts:
--   scripts/lua spec/formats/onnx/node_tests.lua FOLDER [PATTERN]
local lfs = require "lfs"
local ty = require "tycho"
local files = require "spec.support.files"
local protobuf = require "spec.formats.onnx.protobuf"

local node_tests = {}

function node_tests.load(folder) return ty.load_graph(folder .. "/model.onnx") end

local function has_only_plain_tensors(model)
  local graph = protobuf.parse(protobuf.parse(model)[7][1])
  for _, values in ipairs { graph[11], graph[12] } do
    for _, value in ipairs(values) do
      local tensor_type = protobuf.parse(protobuf.parse(value)[2][1])[1][1]
      if not (tensor_type and protobuf.dtypes[protobuf.parse(tensor_type)[1][1]]) then return false end
    end
  end
  return true
end

-- Old tests hold bfloat16 as uint16, so a file's bits are read in the dtype that the model declares.
local function read_tensors(folder, kind, declared)
  local tensors = {}
  for i, symbolic in ipairs(declared) do
    local path = ("%s/%s_%d.pb"):format(folder, kind, i - 1)
    tensors[i] = protobuf.tensor(files.read(path), symbolic.dtype == "bfloat16" and "bfloat16" or nil)
  end
  return tensors
end

-- The suite's own tolerance, or two units in the last place of a half float.
local RTOL = { float32 = 1e-3, float64 = 1e-3, float16 = 2 ^ -9, bfloat16 = 2 ^ -6 }

local function agrees(actual, expected)
  if actual.dtype ~= expected.dtype or table.concat(actual.shape, " ") ~= table.concat(expected.shape, " ") then
    return false
  end
  local rtol = RTOL[actual.dtype]
  if not rtol then return actual:tobytes() == expected:tobytes() end
  return actual:astype("float64"):allclose(expected:astype "float64", { rtol = rtol, atol = 1e-5, equal_nan = true })
end

local function first_disagreement(g, folder, device)
  local session <close> = ty.session(g)
  for number = 0, math.huge do
    local data = ("%s/test_data_set_%d"):format(folder, number)
    if number > 0 and not lfs.attributes(data) then return nil end
    local feeds, expected = {}, read_tensors(data, "output", g.outputs)
    for i, value in ipairs(read_tensors(data, "input", g.inputs)) do
      feeds[g.inputs[i]] = device and value:to(device) or value
    end
    for i, result in ipairs(session:run(feeds, g.outputs)) do
      if not agrees(result:to "cpu", expected[i]) then
        return ("%s is\n%s\nand not\n%s"):format(g.outputs[i].name, result, expected[i])
      end
    end
  end
end

local function is_random(name) return name:find "bernoulli" or name:find "training_dropout" and not name:find "zero" end

local function verdict_on(folder, name, options)
  local is_loaded, g = pcall(options.load or node_tests.load, folder)
  if not is_loaded then return g:find "needs what Tycho lacks" and "refused" or "failed", g end
  local has_run, problem = pcall(first_disagreement, g, folder, options.device)
  return not has_run and "failed" or not problem and "passed" or is_random(name) and "random" or "wrong", problem
end

-- Gives the names and reasons under each verdict, for the tests that have only numeric and boolean tensors. The options
-- are a `pattern` of names, a `device` for the inputs, and another way to `load` a test's folder.
function node_tests.run(root, options)
  local verdicts, names = { passed = {}, refused = {}, random = {}, wrong = {}, failed = {} }, {}
  for name in lfs.dir(root) do
    if name:find "^test_" and name:find(options.pattern or "") then names[#names + 1] = name end
  end
  table.sort(names)
  for _, name in ipairs(names) do
    local folder = root .. "/" .. name
    if has_only_plain_tensors(files.read(folder .. "/model.onnx")) then
      local verdict, reason = verdict_on(folder, name, options)
      table.insert(verdicts[verdict], { name = name, reason = reason })
    end
  end
  return verdicts
end

local root, pattern = ...
if root == "spec.formats.onnx.node_tests" then return node_tests end

local verdicts, counts = node_tests.run(assert(root, "give a folder of node tests"), { pattern = pattern }), {}
for i, verdict in ipairs { "passed", "refused", "random", "wrong", "failed" } do
  counts[i] = #verdicts[verdict] .. " " .. verdict
  for _, test in ipairs(i > 1 and verdicts[verdict] or {}) do
    print(verdict, test.name, pattern and test.reason or test.reason:match "[^\n]*":gsub(".*model.onnx: ", "") .. "")
  end
end
print(table.concat(counts, ", "))
