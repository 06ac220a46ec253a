local devices = require "spec.support.devices"
local expect = require "spec.support.expect"
local runner = require "spec.ops.runner"

-- Kernels have their large cases on the CPU. These are about how operands and results travel.
local SIZE_LIMIT = 24

local function primitives_only(self, op)
  if op.primitive then return self:forward(op) end
  return self:decompose(op)
end

-- Each gives a name, or devices to close afterwards. The table runs on the first.
local SETUPS = {
  { "a forwarding device", devices.forwarding },
  { "a forwarding device over another", function()
    local lower = devices.forwarding()
    return devices.forwarding(nil, lower), lower
  end },
  { "a device that decomposes every composite", function() return devices.new { execute = primitives_only } end },
  { "a physical device, with no stray copy", function() return "far:0" end, placement = "error" },
  { "a physical device with slots on the host", function() return "far:1" end },
}

for _, setup in ipairs(SETUPS) do
  describe("the table of cases on " .. setup[1], function()
    local stack
    lazy_setup(function()
      devices.load_far()
      stack = { setup[2]() }
    end)
    lazy_teardown(function()
      for _, device in ipairs(stack) do
        if device.close then device:close() end
      end
      devices.trim_far()
    end)

    for _, op in ipairs(runner.ops) do
      it(op, function()
        expect.configured({ placement = setup.placement }, function()
          runner.check(op, { device = tostring(stack[1]), size_limit = SIZE_LIMIT })
        end)
      end)
    end
  end)
end
