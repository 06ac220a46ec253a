-- Runs each cmocka spec of a program as a process of its own, so that a crash fails only that one.
local busted = require "busted"
local shell = require "spec.support.shell"

return function(title, program)
  local listing = shell.built(program .. " --list")
  assert(listing ~= "", program .. " has no specs")
  busted.describe(title, function()
    local number = 0
    for subject, promise in listing:gmatch "([%w_]+)%.c\t([^\n]*)" do
      number = number + 1
      local command = program .. " " .. number
      busted.it(("%s: %s"):format(subject, promise), function() shell.built(command) end)
    end
  end)
end
