--- Reads the parts of a tokenizer.json. A refusal is raised as `{ refusal = message }`, and `text.load` adds the path.
local reading = {}

---@param message string a format for the other arguments
function reading.refuse(message, ...) error { refusal = message:format(...) } end

--- A member of an object, which must have this Lua type. It is required unless it has a default.
---@param object any
---@param key string|integer
---@param kind string
---@param default any
---@return any
function reading.field(object, key, kind, default)
  if type(object) ~= "table" then reading.refuse("expected an object with '%s', not a %s", key, type(object)) end
  local value = object[key]
  if value == nil then value = default end
  if type(value) ~= kind then
    local owner = type(object.type) == "string" and " of " .. object.type or ""
    reading.refuse("'%s'%s %s", key, owner, value == nil and "is missing" or "must be a " .. kind)
  end
  return value
end

--- Refuses what is not an id.
---@param value any
---@param token any named in a refusal
---@return integer
function reading.id(value, token)
  if type(value) ~= "number" or value % 1 ~= 0 or value < 0 or value >= 2 ^ 31 then
    reading.refuse("the id of '%s' is %s", tostring(token), tostring(value))
  end
  return value
end

--- The steps of a stage, in order, with its Sequences flattened.
---@param stage table? as it is in the file
---@param members string the key of a Sequence's list
---@param steps table[]? to append to
---@return table[]
function reading.steps(stage, members, steps)
  steps = steps or {}
  if stage == nil then return steps end
  if reading.field(stage, "type", "string") ~= "Sequence" then
    steps[#steps + 1] = stage
    return steps
  end
  for _, member in ipairs(reading.field(stage, members, "table")) do
    reading.steps(member, members, steps)
  end
  return steps
end

--- Calls the maker of a step's type with the step and the other arguments.
---@param role string named in a refusal
---@param makers table<string, function>
---@param step table
---@return any
function reading.make(role, makers, step, ...)
  if not makers[step.type] then reading.refuse("the %s %s is not supported", role, tostring(step.type)) end
  return makers[step.type](step, ...)
end

return reading
