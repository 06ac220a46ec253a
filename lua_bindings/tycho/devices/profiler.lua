--- A device that counts the calls, time and bytes of each op.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.devices.common"

---@class tycho.devices.Tally
---@field op string
---@field calls integer
---@field seconds number
---@field bytes integer of the inputs and the results

---@class tycho.devices.Profiler: tycho.Device
---@field package tallies table<string, tycho.devices.Tally>

---@param tensors (tycho.Tensor|false)[]
---@return integer
local function bytes_in(tensors)
  local bytes = 0
  for _, tensor in ipairs(tensors) do
    bytes = bytes + (tensor and common.bytes(tensor) or 0)
  end
  return bytes
end

---@param self tycho.devices.Profiler
---@param op tycho.Op
local function execute(self, op)
  local started = ty.now()
  local results = { self:forward(op) }
  ty.synchronize(self.over) -- a device with a queue has only begun the work
  local seconds = ty.now() - started

  local tally = self.tallies[op.name] or { op = op.name, calls = 0, seconds = 0, bytes = 0 }
  tally.calls, tally.seconds = tally.calls + 1, tally.seconds + seconds
  if not common.is_view[op.name] then tally.bytes = tally.bytes + bytes_in(op.inputs) + bytes_in(results) end
  self.tallies[op.name] = tally
  return check.unpack(results)
end

local printable = {}

function printable.__tostring(tallies)
  local lines = { ("%12s %6s %8s %14s  %s"):format("microseconds", "share", "calls", "bytes", "op") }
  for i, tally in ipairs(tallies) do
    local share = tallies.seconds > 0 and 100 * tally.seconds / tallies.seconds or 0
    lines[i + 1] = ("%12.1f %5.1f%% %8d %14d  %s"):format(
      1e6 * tally.seconds, share, tally.calls, tally.bytes, tally.op)
  end
  return table.concat(lines, "\n")
end

--- The tallies so far, the slowest op first, with their `seconds` in all. It prints as a table.
---@param self tycho.devices.Profiler
---@return { [integer]: tycho.devices.Tally, seconds: number }
local function report(self)
  local tallies, seconds = {}, 0
  for op, tally in pairs(self.tallies) do
    tallies[#tallies + 1] = { op = op, calls = tally.calls, seconds = tally.seconds, bytes = tally.bytes }
    seconds = seconds + tally.seconds
  end
  table.sort(tallies, function(a, b) return a.seconds > b.seconds end)
  tallies.seconds = seconds
  return setmetatable(tallies, printable)
end

---@param self tycho.devices.Profiler
local function reset(self)
  self.tallies = {}
end

---@param options { name: string?, over: string|tycho.Device? }?
---@return tycho.devices.Profiler
return function(options)
  local given = common.options("profiler", options, {})
  local device = ty.register_device(given.name, { over = given.over, description = "times each op", execute = execute })
  ---@cast device tycho.devices.Profiler
  device.tallies, device.report, device.reset = {}, report, reset
  return device
end
