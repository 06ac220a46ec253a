-- Runs each of the cmocka specs in this folder as a process of its own, so that a crash fails only that one.
local shell = require "spec.support.shell"

local listing = shell.built "c_specs --list"
assert(listing ~= "", "there are no C specs")

describe("From C,", function()
  local number = 0
  for subject, promise in listing:gmatch "([%w_]+)%.c\t([^\n]*)" do
    number = number + 1
    local command = "c_specs " .. number
    it(("%s: %s"):format(subject, promise), function() shell.built(command) end)
  end
end)
