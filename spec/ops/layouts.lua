-- Ways to lay a tensor out in memory. Each takes a row-major tensor, frees it, and gives the only holder of a buffer,
-- so that donating the result lets an op reuse that buffer.
local ty = require "tycho"
local array = require "spec.ops.reference.array"

local layouts = {}

local function through(x, ...)
  for _, step in ipairs { ... } do
    local previous <close> = x
    x = step(previous)
  end
  return x
end

local function reverse_axes(x)
  return x:permute { axes = array.map(x.shape, function(_, axis) return -axis end) }
end

function layouts.packed(x) return x end
function layouts.transposed(x) return through(x, reverse_axes, ty.clone, reverse_axes) end
function layouts.flipped(x) return through(x, ty.flip, ty.clone, ty.flip) end

-- Every second element of a buffer, starting at the second.
function layouts.stepped(x)
  if x.ndim == 8 then return x end
  local function interleave(values) return ty.stack({ values:ones_like(), values }, -1) end
  local function every_second(both) return both:slice(2, 1, -1) end
  return through(x, interleave, every_second, function(column) return column:squeeze(-1) end)
end

function layouts.mixed(x, slot)
  return layouts[({ "packed", "transposed", "flipped" })[slot % 3 + 1]](x)
end

local function repeated_axis(shape, slot)
  local axis = slot % 2 == 1 and #shape or 1
  return (shape[axis] or 0) > 1 and axis
end

-- A stride of 0 along one axis. This alone changes the values, as `repeat_values` does for the reference.
function layouts.repeated(x, slot)
  local shape = x.shape
  local axis = repeated_axis(shape, slot)
  if not axis then return x end
  local function first_slice(whole) return whole:slice(1, 1, axis) end
  return through(x, first_slice, function(slice) return slice:broadcast_to(shape) end)
end

function layouts.repeat_values(stored, slot)
  local axis, repeated = repeated_axis(stored.shape, slot), array.stored(stored.dtype, stored.shape, stored.values)
  if axis then repeated.strides[axis] = 0 end
  return repeated
end

return layouts
