-- Runs each of the cmocka specs in this folder as a process of its own.
local gpu = require "spec.support.gpu"
local shell = require "spec.support.shell"

gpu.describe("from C, on the GPU", function()
  local number = 0
  for promise in shell.built("gpu_specs --list"):gmatch "\t([^\n]*)" do
    number = number + 1
    local command = "gpu_specs " .. number
    it(promise, function() shell.built(command) end)
  end
end)
