-- Devices for specs to run on.
local ty = require "tycho"
local expect = require "spec.support.expect"
local libraries = require "spec.support.libraries"

local devices = {}

-- Adds far:0 and far:1, the physical devices of spec/libraries/far_device.c.
function devices.load_far() ty.load_library(libraries.path "fixture_far_device") end

-- Their caches take some of the host's memory, which would count against a later spec's limit.
function devices.trim_far()
  expect.settled_memory()
  ty.trim "far:0"
  ty.trim "far:1"
end

local count = 0

-- A device with a name of its own, since a closed one keeps its name until its tensors are collected.
function devices.new(definition)
  count = count + 1
  return ty.register_device("lua:" .. count, definition)
end

-- One that forwards every op, after calling `observe(op, self)` if there is one.
function devices.forwarding(observe, over)
  return devices.new {
    over = over,
    execute = function(self, op)
      if observe then observe(op, self) end
      return self:forward(op)
    end,
  }
end

-- One that also lists the names of its ops in its field `seen`.
function devices.recording(over)
  local device = devices.forwarding(function(op, self) table.insert(self.seen, op.name) end, over)
  device.seen = {}
  return device
end

return devices
