-- Gives a list of small sound calls from the table of cases: `most` at most for each op, in float32 if it has that.
local Call = require "spec.ops.call"
local array = require "spec.ops.reference.array"
local inputs = require "spec.ops.inputs"
local runner = require "spec.ops.runner"

local LARGEST = 1000

local function is_small(case)
  for _, value in pairs(case) do
    if inputs.is_input(value) and array.count(value.shape) > LARGEST then return false end
  end
  return true
end

return function(most)
  local calls = {}
  for _, op in ipairs(runner.ops) do
    local before = #calls
    for _, case in ipairs(runner.cases[op]) do
      local dtype = case.dtypes:match "float32" or case.dtypes:match "%S+"
      if #calls - before < most and is_small(case) then calls[#calls + 1] = Call.new(op, case, dtype) end
    end
    assert(#calls > before, op .. " has no small case")
  end
  return calls
end
