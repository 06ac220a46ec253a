local files = require "spec.support.files"
local shell = require "spec.support.shell"

local function play(script, frames)
  local output
  files.in_folder(function(folder)
    files.write(folder .. "/script.lua", script)
    output = shell.built(("sample_agents %s %d"):format(shell.quote(folder .. "/script.lua"), frames))
  end)
  return output
end

describe("samples/agents.c", function()
  it("has its script learn to bring the agents to the target", function()
    local output = shell.built "sample_agents samples/agents.lua 150"
    assert.matches("frame 0: %d%% have arrived", output)
    assert.is_true(tonumber(output:match "frame 149: (%d+)%%") >= 90, output)
  end)

  for fault, words in pairs {
    ["require('tycho').load 'a.npy'"] = "no access to files",
    ["positions:assign(0)"] = "reading only",
    ["require('tycho').ones { 1 << 24 }"] = "out of memory",
    ["local text = ('x'):rep(1 << 25)"] = "not enough memory",
    ["setmetatable({}, { __gc = function() while true do end end })"] = "may not have finalizers",
    ["require('tycho').register_device('d', { delete = function() while true do end end }); error 'oops'"] = "oops",
    ["require('tycho').configure { memory_limit = 1 }; error 'oops'"] = "oops",
    ["while true do pcall(function() while true do end end) end"] = "deadline",
  } do
    it("goes on and reloads the script after " .. fault, function()
      local output = play(("local positions = ...; return function() %s end"):format(fault), 11)
      assert.matches(("frame 0: [^\n]*%s.*frame 10: [^\n]*%s.*frame 10: %%d+%%%% have"):format(words, words), output)
    end)
  end
end)
