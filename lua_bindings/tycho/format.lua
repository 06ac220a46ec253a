--- A tensor as text: its values laid out as NumPy lays them out, and then its dtype, shape and device.
--- On the CPU, only the elements that are shown are read.
local core = require "tycho_core"
local check = require "tycho.check"
local digits = require "tycho.digits"

local LINE_WIDTH = 80
local MOST_SHOWN = 1000
local GAP = 0 -- stands among an axis's positions for those left out

---@param lengths integer[]
---@return number
local function product(lengths)
  local result = 1
  for _, length in ipairs(lengths) do
    result = result * length
  end
  return result
end

--- How many positions of each axis to show. A large tensor keeps three at each end, and if that is still too many its
--- axes keep fewer, outermost first.
---@param shape integer[]
---@return integer[]
local function shown_lengths(shape)
  local shown = { check.unpack(shape) }
  if product(shape) <= MOST_SHOWN then return shown end
  for _, most in ipairs { 6, 4, 2 } do
    for axis = 1, #shape do
      if most == 6 or product(shown) > MOST_SHOWN then shown[axis] = math.min(shown[axis], most) end
    end
  end
  return shown
end

---@param shape integer[]
---@return integer[][] positions for each axis
local function shown_positions(shape)
  local axes = {}
  for axis, shown in ipairs(shown_lengths(shape)) do
    local positions, skipped = {}, shape[axis] - shown
    for i = 1, shown do
      positions[#positions + 1] = 2 * i <= shown and i or i + skipped
      if skipped > 0 and 2 * i == shown then positions[#positions + 1] = GAP end
    end
    axes[axis] = positions
  end
  return axes
end

---@param x tycho.Tensor
---@param axes integer[][]
---@return any[] values in row-major order
local function read_shown(x, axes)
  local values, place = {}, {}
  local function visit(axis)
    if axis > #axes then
      values[#values + 1] = core.item(x, check.unpack(place))
      return
    end
    for _, position in ipairs(axes[axis]) do
      place[axis] = position
      if position ~= GAP then visit(axis + 1) end
    end
  end
  visit(1)
  return values
end

--- Joins the words of the last axis into lines that leave room for the brackets on both sides.
---@param words string[]
---@param rank integer
---@return string
local function wrap(words, rank)
  local lines = { words[1] }
  for i = 2, #words do
    local longer = lines[#lines] .. " " .. words[i]
    if #longer + 2 * rank <= LINE_WIDTH then
      lines[#lines] = longer
    else
      lines[#lines] = lines[#lines]:gsub(" +$", "")
      lines[#lines + 1] = words[i]
    end
  end
  return table.concat(lines, "\n" .. (" "):rep(rank))
end

---@param cells string[] in row-major order
---@param axes integer[][]
---@return string
local function bracket(cells, axes)
  local rank, used = #axes, 0
  local function block(axis)
    if axis > rank then
      used = used + 1
      return cells[used]
    end
    local parts = {}
    for i, position in ipairs(axes[axis]) do
      parts[i] = position == GAP and "..." or block(axis + 1)
    end
    local separator = ("\n"):rep(rank - axis) .. (" "):rep(axis)
    return "[" .. (axis == rank and wrap(parts, rank) or table.concat(parts, separator)) .. "]"
  end
  return block(1)
end

---@param x tycho.Tensor
---@return string
local function values_text(x)
  if x.size == 0 then return "[]" end
  if x.ndim == 0 then return digits.scalar(core.item(x), x.dtype) end
  local axes = shown_positions(x.shape)
  return bracket(digits.aligned(read_shown(x, axes), x.dtype), axes)
end

--- Another device is asked for the values once, so that printing runs no ops there. Nil if it refuses.
---@param x tycho.Tensor
---@return string?
local function given_text(x)
  if x.device == "cpu:0" then return values_text(x) end
  local is_given, copy = pcall(core.to, x, "cpu")
  return is_given and core.with_device("cpu", values_text, copy) or nil
end

---@param x tycho.Tensor a tensor or a variable
---@return string
return function(x)
  local fate = core.fate(x)
  if fate then return ("(%s tensor)"):format(fate) end
  if core.is_node(x) then return ("(node '%s' = %s)"):format(x.name, x.op) end
  if x.op then
    local shape = x.shape and check.shape_text(x.shape) or "of unknown rank"
    return ("(symbolic %s %s '%s' = %s)"):format(x.dtype, shape, x.name, x.op)
  end
  local values, kind = core.outside_builds(given_text, x), core.is_variable(x) and "variable " or ""
  local label = ("(%s%s %s on %s)"):format(kind, x.dtype, check.shape_text(x.shape), x.device)
  if not values then return label end
  local fits_beside = not values:find "\n" and #values + #label < LINE_WIDTH
  return values .. (fits_beside and " " or "\n") .. label
end
