--- Fields of Lua tables that a trace depends on. A trace notes each one that it reads, and holds only while they agree.
local core = require "tycho_core"

local guards = {}

---@alias tycho.Guard { owner: table, key: string, value: any }

---@type tycho.Guard[]?
local noted

---@param owner table
---@param key string
---@return any
function guards.read(owner, key)
  local value = rawget(owner, key)
  if noted then noted[#noted + 1] = { owner = owner, key = key, value = value } end
  return value
end

---@param owner table
---@param key string
---@param value any
function guards.write(owner, key, value)
  if rawget(owner, key) == value then return end
  rawset(owner, key, value)
  core.advance_epoch()
end

--- Starts noting reads in a list, or with nil stops. Gives the list that was in use.
---@param list tycho.Guard[]?
---@return tycho.Guard[]?
function guards.note_in(list)
  local outer = noted
  noted = list
  return outer
end

---@param list tycho.Guard[]
---@return boolean
function guards.hold(list)
  for _, guard in ipairs(list) do
    if rawget(guard.owner, guard.key) ~= guard.value then return false end
  end
  return true
end

return guards
