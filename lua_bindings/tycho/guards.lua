--- Fields of Lua tables that a trace depends on. A trace holds only while those that it read agree, and each use of it
--- repeats its writes.
local core = require "tycho_core"

local guards = {}

---@alias tycho.Fields table<table, table<string, { value: any }>> by owner and key
---@alias tycho.Guards { reads: tycho.Fields, writes: tycho.Fields }

---@type tycho.Guards?
local noted

---@param fields tycho.Fields
---@param owner table
---@param key string
local function note(fields, owner, key)
  fields[owner] = fields[owner] or {}
  fields[owner][key] = { value = rawget(owner, key) }
end

---@return tycho.Guards
function guards.new()
  return { reads = {}, writes = {} }
end

---@param owner table
---@param key string
---@return any
function guards.read(owner, key)
  if noted and not (noted.writes[owner] and noted.writes[owner][key]) then note(noted.reads, owner, key) end
  return rawget(owner, key)
end

---@param owner table
---@param key string
---@param value any
function guards.write(owner, key, value)
  if rawget(owner, key) ~= value then core.advance_epoch() end
  rawset(owner, key, value)
  if noted then note(noted.writes, owner, key) end
end

--- Starts noting reads and writes, or with nil stops. Gives what they were being noted in.
---@param into tycho.Guards?
---@return tycho.Guards?
function guards.note_in(into)
  local outer = noted
  noted = into
  return outer
end

--- Tells whether the reads still hold, and if so repeats the writes.
---@param traced tycho.Guards
---@return boolean
function guards.pass(traced)
  for owner, fields in pairs(traced.reads) do
    for key, field in pairs(fields) do
      if rawget(owner, key) ~= field.value then return false end
    end
  end
  for owner, fields in pairs(traced.writes) do
    for key, field in pairs(fields) do
      guards.write(owner, key, field.value)
    end
  end
  return true
end

return guards
