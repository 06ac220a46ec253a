local expect = require "spec.support.expect"
local runner = require "spec.ops.runner"

local CPU = { device = "cpu" }

local WITHOUT_CASES = {
  ["read assign assign_add assign_slice next_random_key"] = "they act on variables, not on tensors",
  ["fused custom_gradient"] = "their attributes are C objects",
  ["to"] = "it places every input of the table, and computes nothing",
  ["placeholder recall while_loop cond assert_shape"] = "they belong to graphs, whose specs cover them",
  ["pin"] = "it needs a GPU, whose specs cover it",
  ["find"] = "nonzero is this op, given the count that it needs",
  ["randperm multinomial"] = "random_spec.lua checks their distributions",
}

describe("the table of cases", function()
  it("covers every op", function()
    local excused, uncovered = {}, {}
    for names in pairs(WITHOUT_CASES) do
      for name in names:gmatch "%S+" do
        excused[name] = true
      end
    end
    -- A new process has only the engine's own ops, whatever libraries this one has loaded.
    for name in expect.run_script 'for _, op in ipairs(require("tycho").ops()) do print(op.name) end':gmatch "%S+" do
      if not runner.cases[name] and not excused[name] then uncovered[#uncovered + 1] = name end
      excused[name] = nil
    end
    assert.same({}, uncovered)
    assert.same({}, excused)
  end)

  it("covers every dtype that an op takes", function()
    local untested = {}
    for _, op in ipairs(runner.ops) do
      local list = runner.untested_dtypes(op, CPU)
      untested[op] = list[1] and list
    end
    assert.same({}, untested)
  end)

  for _, op in ipairs(runner.ops) do
    it(op, function() runner.check(op, CPU) end)
  end

  require "spec.support.instruction_sets" "spec/ops/table_spec.lua"
end)
