-- Puts saved graphs to onnx.checker and ONNX Runtime, in the Python that scripts/bench installs.
local calls = require "spec.formats.onnx.calls"
local files = require "spec.support.files"
local graphs = require "spec.formats.onnx.graphs"
local peers = require "spec.formats.onnx.peers"
local ty = require "tycho"

local it_with_peers = peers.it_with "onnx onnxruntime"

-- Calls `add_all` with a function that takes a label, a graph, its outputs, feeds and results. Gives each verdict.
local function judge(add_all)
  return files.in_folder(function(folder)
    local labels, verdicts = {}, {}
    add_all(function(label, g, outputs, feeds, results)
      labels[#labels + 1] = label
      for i, result in ipairs(results) do
        feeds["result/" .. i] = result
      end
      files.write(("%s/%d.onnx"):format(folder, #labels), ty.encode(g, "onnx", { outputs = outputs }))
      files.write(("%s/%d.safetensors"):format(folder, #labels), ty.encode(feeds, "safetensors"))
    end)
    for verdict in peers.run("judge.py", folder):gmatch "[^\n]+" do
      verdicts[#verdicts + 1] = { label = labels[#verdicts + 1], verdict = verdict }
    end
    assert.equal(#labels, #verdicts)
    return verdicts
  end)
end

local function matches_any(label, patterns)
  for _, pattern in ipairs(patterns) do
    if label:find(pattern) then return true end
  end
  return false
end

-- The calls that docs/onnx.md lists as having no standard form.
local OWN = {
  "^rand", "^multinomial", "^conv2d_weight_gradient", "^%a+_pool2d_", "^sum_to.*dynamic", "^pow.* in int",
  "^pow.* in bool", "uint64", "sort%(any%[3, 0%]", "^topk%(any%[2, 3%], 0%)", "^nonzero%(positive%[%]",
  "pool2d.*ceil_mode = true, kernel = {1, 2}, stride = 3",
}

-- Those that it lists as limits: integer totals past 2^53, pooling -inf, and an output of unknown rank.
local LIMITS = { "^sum%(wide.* in int", "^prod%(wide.* in int", "^max_pool2d%(values", "^squeeze%([^=]*%) .*dynamic" }

describe("ONNX Runtime", function()
  it_with_peers("gives the same answers for every op family, with known and unknown lengths", function()
    local failures, same = {}, 0
    for _, found in ipairs(judge(function(add)
      for _, op in ipairs(calls.ops) do
        calls.each(op, "float32 int16 bool", add)
      end
    end)) do
      local label, verdict = found.label, found.verdict
      local is_excused = verdict == "own" and matches_any(label, OWN) or matches_any(label, LIMITS)
      if verdict == "same" then
        same = same + 1
      elseif not (is_excused or verdict == "unsupported: NumPy has no bfloat16") then
        failures[#failures + 1] = label .. ": " .. verdict:sub(1, 200)
      end
    end
    assert.same({}, failures)
    assert.is_true(same > 2000)
  end)

  it_with_peers("runs models, loops and branches, and the checker passes graphs with Tycho's operators", function()
    local expected = { cnn = "same", encoder = "same", loops = "same", branch = "same", growing_loop = "same",
      loop_gradients = "own", dropout = "own", update = "own" }
    for _, found in ipairs(judge(function(add)
      for name, make in pairs(graphs) do
        local g, outputs, all_feeds = make()
        for _, feeds in ipairs(all_feeds) do
          add(name, g, outputs, feeds, ty.session(g):run(feeds, outputs))
        end
      end
      local g, w = ty.graph(), ty.variable { 1, 2 }
      g:build(function() return w:assign(w * 2), w + 1 end)
      add("update", g, nil, {}, {})
    end)) do
      assert.equal(expected[found.label], found.verdict, found.label)
    end
  end)
end)
