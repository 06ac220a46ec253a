--- Where a run's time went: a list of its kernels, the slowest first, that prints as a table.
local core = require "tycho_core"

---@class tycho.Profile
---@field [integer] { node: string, kernel: string, calls: integer, seconds: number }
---@field seconds number in all
---@field package box userdata
local Profile = {}
local metatable = { __index = Profile }

--- The kernel calls as JSON in Chrome's trace format.
---@return string
function Profile:trace()
  return core.trace(self.box)
end

---@param self tycho.Profile
function metatable.__tostring(self)
  local lines = { ("%12s %6s %8s  %s"):format("microseconds", "share", "calls", "kernel and node") }
  for _, timing in ipairs(self) do
    local share = self.seconds > 0 and 100 * timing.seconds / self.seconds or 0
    local node = ("%q"):format(timing.node):gsub("\n", "n")
    lines[#lines + 1] = ("%12.1f %5.1f%% %8d  %s %s"):format(
      1e6 * timing.seconds, share, timing.calls, timing.kernel, node)
  end
  return table.concat(lines, "\n")
end

local profile = {}

---@param box userdata
---@return tycho.Profile
function profile.new(box)
  local self = core.timings(box)
  table.sort(self, function(a, b) return a.seconds > b.seconds end)
  self.box, self.seconds = box, 0
  for _, timing in ipairs(self) do
    self.seconds = self.seconds + timing.seconds
  end
  return setmetatable(self, metatable)
end

return profile
