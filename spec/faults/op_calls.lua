-- Gives a list of small sound calls from the table of cases: `most` at most for each op, in float32 if it has that.
local Call = require "spec.ops.call"
local inputs = require "spec.ops.inputs"
local runner = require "spec.ops.runner"

local LARGEST = 1000

return function(most)
  local calls = {}
  for _, op in ipairs(runner.ops) do
    local before = #calls
    for _, case in ipairs(runner.cases[op]) do
      local dtype = case.dtypes:match "float32" or case.dtypes:match "%S+"
      if #calls - before < most and inputs.are_small(case, LARGEST) then
        calls[#calls + 1] = Call.new(op, case, dtype)
      end
    end
    assert(#calls > before, op .. " has no small case")
  end
  return calls
end
