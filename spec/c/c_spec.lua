-- Runs each of the cmocka specs in this folder as a process of its own, so that a crash fails only that one.
local run_built = require "spec.support.run_built"

local listed, listing = run_built "c_specs --list"
assert(listed and listing ~= "", listing)

describe("From C,", function()
  local number = 0
  for subject, promise in listing:gmatch "([%w_]+)%.c\t([^\n]*)" do
    number = number + 1
    local command = "c_specs " .. number
    it(("%s: %s"):format(subject, promise), function() assert(run_built(command)) end)
  end
end)
