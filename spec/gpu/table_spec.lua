local gpu = require "spec.support.gpu"
local runner = require "spec.ops.runner"

-- A real card takes every case.
local SIZE_LIMIT = gpu.double and 1100 or nil

gpu.describe("the table of cases on the GPU", function()
  for _, op in ipairs(runner.ops) do
    it(op, function() runner.check(op, { device = "gpu", size_limit = SIZE_LIMIT }) end)
  end
end)
