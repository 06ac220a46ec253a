--- Variables keyed by dotted name, as modules and optimizers keep them: finding them, saving them and restoring them.
local core = require "tycho_core"
local check = require "tycho.check"

local named = {}

--- The string and number keys of a table in a fixed order, numbers first.
---@param items table
---@return (string|number)[]
function named.sorted_keys(items)
  local keys = {}
  for key in next, items do
    if type(key) == "string" or type(key) == "number" then keys[#keys + 1] = key end
  end
  table.sort(keys, function(a, b)
    if type(a) == type(b) then return a < b end
    return type(a) == "number"
  end)
  return keys
end

--- Whether a value is a table with no keys besides 1 to its length.
---@param value any
---@return boolean
function named.is_list(value)
  return type(value) == "table" and #named.sorted_keys(value) == #value
end

--- The items of a list are named from 0, as in PyTorch's checkpoints.
---@param prefix string
---@param key string|number
---@return string
function named.join(prefix, key)
  local name = tostring(type(key) == "number" and key - 1 or key)
  return prefix == "" and name or prefix .. "." .. name
end

--- Calls `visit` for each value under `root`, in a fixed order, and enters the tables for which it gives true. A table
--- that leads back to one being visited is left out.
---@param root table
---@param visit fun(name: string, value: any, owner: table, key: string|number): boolean?
function named.walk(root, visit)
  local open = {}
  local function enter(owner, prefix)
    open[owner] = true
    for _, key in ipairs(named.sorted_keys(owner)) do
      local name, value = named.join(prefix, key), owner[key]
      if not open[value] and visit(name, value, owner, key) then enter(value, name) end
    end
    open[owner] = nil
  end
  enter(root, "")
end

--- The leaves of nested tables by dotted name. Anything else is one leaf, named as the first item of a list is.
---@param tree any
---@return table<string, any>
function named.flatten(tree)
  local leaves = {}
  named.walk(type(tree) == "table" and tree or { tree }, function(name, value)
    if type(value) == "table" then return true end
    leaves[name] = value
  end)
  return leaves
end

--- Keeps each variable under the first of its names alone.
---@param variables table<string, tycho.Variable>
---@return table<string, tycho.Variable>
function named.distinct(variables)
  local kept, seen = {}, {}
  for _, name in ipairs(named.sorted_keys(variables)) do
    local variable = variables[name]
    if not seen[variable] then
      kept[name], seen[variable] = variable, true
    end
  end
  return kept
end

--- The present values, which later writes do not change.
---@param variables table<string, tycho.Variable>
---@return table<string, tycho.Tensor>
function named.snapshot(variables)
  local values = {}
  for name, variable in pairs(variables) do
    values[name] = variable:read()
  end
  return values
end

--- Why a value cannot replace a variable's, if it cannot.
---@param value any
---@param variable tycho.Variable
---@return string?
function named.misfit(value, variable)
  if not check.has_values(value) then return ("a %s, not a tensor"):format(type(value)) end
  local given, wanted = check.shape_text(value.shape), check.shape_text(variable.shape)
  if given ~= wanted then return ("%s, not %s"):format(given, wanted) end
  if value.dtype:find "float" and not variable.dtype:find "float" then
    return ("%s, not %s"):format(value.dtype, variable.dtype)
  end
  return nil
end

--- A variable with several names is missing only if none of them is given.
---@param variables table<string, tycho.Variable>
---@param state table<string, any>
---@return table<"missing"|"unexpected"|"mismatched", string[]>
local function compare(variables, state)
  local found, is_given = { missing = {}, unexpected = {}, mismatched = {} }, {}
  for _, name in ipairs(named.sorted_keys(state)) do
    local variable = variables[name]
    if variable then
      is_given[variable] = true
      local misfit = named.misfit(state[name], variable)
      if misfit then table.insert(found.mismatched, ("%s (%s)"):format(name, misfit)) end
    else
      table.insert(found.unexpected, name)
    end
  end
  for _, name in ipairs(named.sorted_keys(variables)) do
    if not is_given[variables[name]] then table.insert(found.missing, name) end
  end
  return found
end

--- Gives each variable its value from `state`, or raises with every fault and changes none.
---@param variables table<string, tycho.Variable>
---@param state table<string, tycho.Tensor>
---@param is_strict boolean whether missing and unexpected names are faults
---@return string[] missing, string[] unexpected
function named.restore(variables, state, is_strict)
  if type(state) ~= "table" then check.fail("load_state: needs a table of tensors, not a %s", type(state)) end
  local found, faults = compare(variables, state), {}
  for _, kind in ipairs(is_strict and { "missing", "unexpected", "mismatched" } or { "mismatched" }) do
    if #found[kind] > 0 then faults[#faults + 1] = kind .. " " .. table.concat(found[kind], ", ") end
  end
  if #faults > 0 then check.fail("load_state: %s", table.concat(faults, "; ")) end

  -- Whatever can run out of memory comes first: a new variable's value is one that an assignment adopts as it is.
  local staged = {}
  for _, name in ipairs(named.sorted_keys(state)) do
    local variable = variables[name]
    if variable then staged[variable] = core.variable(state[name]):move(variable.dtype):move(variable.device) end
  end
  for variable, value in pairs(staged) do
    variable:assign(value)
    value:free()
  end
  return found.missing, found.unexpected
end

return named
