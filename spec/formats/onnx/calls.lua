-- The calls of the op table's cases, each as a graph whose tensors are placeholders.
local ty = require "tycho"
local Call = require "spec.ops.call"
local runner = require "spec.ops.runner"
local array = require "spec.ops.reference.array"
local inputs = require "spec.ops.inputs"

local calls = { ops = runner.ops }

local LARGEST = 600

-- Gives the graph, its outputs and its feeds by name. With `is_dynamic` the length of each first axis is unknown.
local function as_graph(call, is_dynamic)
  local g, feeds = ty.graph(), {}
  local tensors = call:tensors "packed"
  local outputs = g:build(function()
    return call:run(array.map(tensors, function(tensor, slot)
      local shape = tensor.shape
      if is_dynamic and shape[1] then shape[1] = -1 end
      feeds["in" .. slot] = tensor
      return ty.placeholder("in" .. slot, tensor.dtype, shape)
    end))
  end)
  return g, outputs, feeds
end

-- Calls `use(label, graph, outputs, feeds, eager results)` for the op's small cases in those of the dtypes they list.
function calls.each(op, dtypes, use)
  for _, case in ipairs(runner.cases[op]) do
    for dtype in (inputs.are_small(case, LARGEST) and case.dtypes or ""):gmatch "%S+" do
      local call = (" " .. dtypes .. " "):find(" " .. dtype .. " ") and Call.new(op, case, dtype, "cpu")
      local results = call and call:run(call:tensors "packed")
      for _, is_dynamic in ipairs(call and results[1].size <= 10 * LARGEST and { false, true } or {}) do
        local g, outputs, feeds = as_graph(call, is_dynamic)
        use(tostring(call) .. (is_dynamic and ", dynamic" or ""), g, outputs, feeds, results)
      end
    end
  end
end

return calls
