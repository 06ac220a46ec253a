-- Holds a call in a graph to the same call run at once: its results, and its gradients if it has any.
local ty = require "tycho"
local array = require "spec.ops.reference.array"
local compare = require "spec.ops.compare"

local planned = {}

local function with_gradients(call, tensors)
  local results = call:run(tensors)
  if not (call.is_smooth and call.dtype:find "float" and results[1].dtype:find "float") then return results end
  for slot, tensor in ipairs(tensors) do
    local function loss(x)
      local changed = { table.unpack(tensors) }
      changed[slot] = x
      return call:run(changed)[1]:sin():sum()
    end
    if tensor.dtype:find "float" then results[#results + 1] = ty.grad(loss)(tensor) end
  end
  return results
end

planned.with_gradients = with_gradients

local function check_alike(actual, expected)
  if #actual ~= #expected then compare.fail("there are %d results, not %d", #actual, #expected) end
  for i, result in ipairs(actual) do
    compare.layout("result " .. i, result, expected[i])
    if result:tobytes() ~= expected[i]:tobytes() then
      local tolerance = (result.dtype:find "16" and 2e-2 or 1e-4) * (expected[i]:abs():max():item() + 1)
      if not (result.dtype:find "float" and (result - expected[i]):abs():max():item() <= tolerance) then
        compare.fail("result %d is\n%s\nand not\n%s", i, result, expected[i])
      end
    end
  end
end

function planned.check_compiled(call, layout)
  local tensors = call:tensors(layout)
  check_alike(ty.compile(with_gradients)(call, tensors), with_gradients(call, tensors))
end

-- The operands' lengths are not known until the run.
function planned.check_unknown_lengths(call, layout)
  local graph, tensors, feeds = ty.graph(), call:tensors(layout), {}
  local fetches = graph:build(function()
    return with_gradients(call, array.map(tensors, function(tensor, slot)
      feeds["x" .. slot] = tensor
      return ty.placeholder("x" .. slot, tensor.dtype, array.map(tensor.shape, function() return -1 end))
    end))
  end)
  check_alike(ty.session(graph):run(feeds, fetches), with_gradients(call, tensors))
end

return planned
