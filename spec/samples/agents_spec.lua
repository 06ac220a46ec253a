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
    ["while true do pcall(function() while true do end end) end"] = "deadline",
  } do
    it("goes on and reloads the script after " .. fault, function()
      local output = play(("local positions = ...; return function() %s end"):format(fault), 11)
      assert.matches("frame 0: [^\n]*" .. words .. ".*frame 10: loading the script.*frame 10: %d+%% have", output)
    end)
  end
end)
