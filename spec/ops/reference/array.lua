-- What the reference takes and gives. Axes count from 1, and subscripts from 0.
--
-- An operand is stored: strides over a list of values, which repeats if the array is larger than the list.
-- A result is a formula for one element, so that a large one can be sampled. The formula gives the value and, unless
-- the value must be exact, the size of the terms it came from, to which rounding errors are proportional.
local dtypes = require "spec.ops.reference.dtypes"

local array = {}
array.__index = array

function array.copy(list)
  return { table.unpack(list) }
end

function array.with(list, index, value)
  local changed = array.copy(list)
  changed[index] = value
  return changed
end

function array.part(list, first, last)
  return { table.unpack(list, first, last) }
end

function array.join(...)
  local joined = {}
  for _, list in ipairs { ... } do
    table.move(list, 1, #list, #joined + 1, joined)
  end
  return joined
end

function array.as_list(value)
  return type(value) == "table" and value or { value }
end

function array.map(list, change)
  local changed = {}
  for i, item in ipairs(list) do
    changed[i] = change(item, i)
  end
  return changed
end

function array.count(shape)
  local count = 1
  for _, length in ipairs(shape) do
    count = count * length
  end
  return count
end

function array.offset(subscript, shape)
  local offset = 0
  for axis = 1, #shape do
    offset = offset * shape[axis] + subscript[axis]
  end
  return offset
end

function array.subscript(offset, shape)
  local subscript = {}
  for axis = #shape, 1, -1 do
    subscript[axis], offset = offset % shape[axis], offset // shape[axis]
  end
  return subscript
end

-- Visits the subscripts of a shape in row-major order.
function array.each(shape)
  local offset, count = -1, array.count(shape)
  return function()
    offset = offset + 1
    return offset < count and array.subscript(offset, shape) or nil
  end
end

function array.axis(axis, rank)
  return axis < 0 and axis + rank + 1 or axis
end

-- The set of the listed axes, or of all.
function array.axis_set(axes, rank)
  local set = {}
  for i = 1, axes and #array.as_list(axes) or rank do
    set[axes and array.axis(array.as_list(axes)[i], rank) or i] = true
  end
  return set
end

function array.broadcast(shapes)
  local result = {}
  for _, shape in ipairs(shapes) do
    while #result < #shape do
      table.insert(result, 1, 1)
    end
    for axis, length in ipairs(shape) do
      if length ~= 1 then result[#result - #shape + axis] = length end
    end
  end
  return result
end

function array.stored(dtype, shape, values)
  local strides, stride = {}, 1
  for axis = #shape, 1, -1 do
    strides[axis], stride = shape[axis] == 1 and 0 or stride, stride * shape[axis]
  end
  return setmetatable({ dtype = dtype, shape = shape, strides = strides, values = values }, array)
end

-- An array as it is, and a Lua number as a weak scalar.
function array.operand(value)
  if type(value) ~= "number" then return value end
  local scalar = array.stored(math.type(value) == "float" and "float64" or "int64", {}, { value })
  scalar.is_number = true
  return scalar
end

-- `work` is roughly how many terms an element takes.
function array.formula(dtype, shape, element, work)
  return { dtype = dtype, shape = shape, element = element, work = work or 1 }
end

-- Subscripts align at their ends, so an array broadcasts to any that is longer.
function array:place(subscript)
  local strides, place = self.strides, 0
  local skipped = #subscript - #strides
  for axis = 1, #strides do
    place = place + subscript[skipped + axis] * strides[axis]
  end
  return place
end

function array:at(subscript)
  return self.values[self:place(subscript) % #self.values + 1]
end

function array:real_at(subscript)
  return dtypes.to_real(self:at(subscript), self.dtype)
end

function array:at_as(subscript, dtype)
  return dtypes.convert(self:at(subscript), self.dtype, dtype)
end

local function collect(self, axes, axis, place, list)
  while axis <= #self.shape and not axes[axis] do
    axis = axis + 1
  end
  local values, period, stride = self.values, #self.values, self.strides[axis] or 0
  local is_innermost = true
  for later = axis + 1, #self.shape do
    is_innermost = is_innermost and not axes[later]
  end
  local filled = #list + 1
  for i = 0, (self.shape[axis] or 1) - 1 do
    if is_innermost then
      list[filled + i] = values[(place + i * stride) % period + 1]
    else
      collect(self, axes, axis + 1, place + i * stride, list)
    end
  end
  return list
end

-- The elements, in row-major order, that differ from the one at a subscript only along a set of axes.
function array:along(axes, subscript)
  local start = array.part(subscript, #subscript - #self.shape + 1, #subscript)
  for axis in pairs(axes) do
    start[axis] = 0
  end
  return collect(self, axes, 1, self:place(start), {})
end

function array:reals_along(axes, subscript)
  local list = self:along(axes, subscript)
  for i = 1, dtypes.is_float(self.dtype) and 0 or #list do
    list[i] = dtypes.to_real(list[i], self.dtype)
  end
  return list
end

-- Turns a function of the line through a subscript into one that runs once for each line.
function array:per_line(axes, compute)
  local known = {}
  return function(subscript)
    local start = array.copy(subscript)
    for axis in pairs(axes) do
      start[axis] = 0
    end
    local place = self:place(start)
    known[place] = known[place] or compute(start)
    return known[place]
  end
end

return array
