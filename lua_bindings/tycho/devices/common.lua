--- What the bundled devices share: free names, facts about ops, and sizes.
local ty = require "tycho"
local check = require "tycho.check"

local common = {}

---@alias tycho.devices.Shaped { dtype: string, shape: integer[] }|tycho.Tensor a tensor, or one of `op.outputs`

--- The first of "kind:0", "kind:1", ... that no device has.
---@param kind string
---@return string
function common.free_name(kind)
  local is_taken, index = {}, 0
  for _, device in ipairs(ty.devices()) do
    is_taken[device.name] = true
  end
  while is_taken[kind .. ":" .. index] do
    index = index + 1
  end
  return kind .. ":" .. index
end

--- Checks a device's own options together with `name` and `over`, which all of them take.
---@param kind string
---@param options table?
---@param defaults table<string, any>
---@return table<string, any>
function common.options(kind, options, defaults)
  defaults.name, defaults.over = common.free_name(kind), check.none
  return check.options(kind, options, defaults)
end

local rows = {}

--- An op's row in `ty.ops()`, to which a library may add at any time.
---@param op tycho.Op
---@return table
function common.row(op)
  if not rows[op.name] then
    for _, row in ipairs(ty.ops()) do
      rows[row.name] = row
    end
  end
  return rows[op.name]
end

--- The ops whose result is their first input's memory, seen another way.
common.is_view = {
  broadcast_to = true, flatten = true, flip = true, permute = true, reshape = true, slice = true, squeeze = true,
  transpose = true, unsqueeze = true,
}

---@param x tycho.devices.Shaped|false
---@return boolean
function common.is_float(x)
  return x and x.dtype:find "float" ~= nil
end

--- The number of elements, or of those in one slice if the axes before `first` are left out.
---@param x tycho.devices.Shaped
---@param first integer?
---@return number
function common.count(x, first)
  local shape, count = x.shape, 1
  for axis = first or 1, #shape do
    count = count * shape[axis]
  end
  return count
end

---@param x tycho.devices.Shaped
---@return integer
function common.bytes(x)
  return common.count(x) * math.floor(tonumber(x.dtype:match "%d+" or 8) / 8)
end

--- Such as "float32 [2, 3]".
---@param x tycho.devices.Shaped
---@return string
function common.describe(x)
  return x.dtype .. " " .. check.shape_text(x.shape)
end

--- Applies `change` to a tensor, or to each one in nested tables, and gives the results in the same arrangement.
---@param tree any
---@param change fun(x: tycho.Tensor): any
---@return any
function common.map(tree, change)
  if check.has_values(tree) then return change(tree) end
  if not check.is_plain_table(tree) then return tree end
  local changed = {}
  for key, branch in pairs(tree) do
    changed[key] = common.map(branch, change)
  end
  return changed
end

return common
