--- A progress bar on standard error. It draws only on a terminal, so logs and pipes stay clean.
local core = require "tycho_core"
local check = require "tycho.check"

local BAR_WIDTH, SECONDS_BETWEEN_DRAWS = 24, 0.1

-- Wrapping is off while the line is written, since a line that wrapped could not be drawn over.
local ERASE_LINE, WRAP_OFF, WRAP_ON = "\r\27[K", "\27[?7l", "\27[?7h"

---@class tycho.data.Progress
---@field done integer
---@field total integer
---@field package label string
---@field package note string?
---@field package is_shown boolean
---@field package started number
---@field package drawn number when it was last drawn
local Progress = {}
Progress.__index = Progress

---@return string
function Progress:__tostring()
  local share = self.done < self.total and self.done / self.total or 1
  local filled = math.floor(share * BAR_WIDTH)
  local parts = { ("[%s%s] %d/%d"):format(("="):rep(filled), (" "):rep(BAR_WIDTH - filled), self.done, self.total) }
  if self.label ~= "" then table.insert(parts, 1, self.label) end
  if share > 0 and share < 1 then
    local left = math.ceil((core.now() - self.started) * (1 - share) / share)
    parts[#parts + 1] = ("%d:%02d left"):format(math.floor(left / 60), left % 60)
  end
  parts[#parts + 1] = self.note and tostring(self.note)
  return table.concat(parts, "  ")
end

--- Counts one more item as done. The last one closes the bar.
---@param note string? shown after the bar
function Progress:advance(note)
  self.done, self.note = self.done + 1, note
  if self.done >= self.total then
    self:close()
  elseif self.is_shown and core.now() - self.drawn >= SECONDS_BETWEEN_DRAWS then
    self.drawn = core.now()
    io.stderr:write(ERASE_LINE, WRAP_OFF, tostring(self), WRAP_ON)
  end
end

--- Erases the bar for good.
function Progress:close()
  if self.is_shown then io.stderr:write(ERASE_LINE) end
  self.is_shown = false
end

Progress.__close = Progress.close

--- Starts a bar for `total` items.
---@param total integer
---@param options { label: string? }?
---@return tycho.data.Progress
return function(total, options)
  return setmetatable({
    done = 0,
    total = check.count("progress", "the total", total, 0),
    label = check.options("progress", options, { label = "" }).label,
    is_shown = io ~= nil and core.is_terminal(),
    started = core.now(),
    drawn = -math.huge,
  }, Progress)
end
