-- Reading and writing at positions.
local array = require "spec.ops.reference.array"

local reference = {}

local function place(position, length, options)
  return position < 0 and position + length or position - (options.origin or 1)
end

-- Each of these gives the shape that is read or written, and the subscript in x of each of its elements.
local function slices(options, x, positions)
  local axis, rank = array.axis(options.axis or 1, #x.shape), #positions.shape
  local shape = array.join(array.part(x.shape, 1, axis - 1), positions.shape, array.part(x.shape, axis + 1, #x.shape))
  return shape, function(at)
    local found = place(positions:at(array.part(at, axis, axis + rank - 1)), x.shape[axis], options)
    return array.join(array.part(at, 1, axis - 1), { found }, array.part(at, axis + rank, #at))
  end
end

local function elements(options, x, positions)
  local axis = array.axis(options.axis, #x.shape)
  return positions.shape, function(at) return array.with(at, axis, place(positions:at(at), x.shape[axis], options)) end
end

local function reader(locate)
  return function(options, x, positions)
    local shape, source = locate(options, x, positions)
    return array.formula(x.dtype, shape, function(subscript) return x:at(source(subscript)) end)
  end
end

local function writer(locate, adds)
  return function(options, x, positions, values)
    local shape, target = locate(options, x, positions)
    local written, sizes = {}, {}
    for subscript in array.each(shape) do
      local at, value = target(subscript), array.operand(values):at_as(subscript, x.dtype)
      local offset = array.offset(at, x.shape)
      written[offset] = adds and (written[offset] or x:at(at)) + value or value
      sizes[offset] = adds and (sizes[offset] or math.abs(x:at(at))) + math.abs(value) or nil
    end
    return array.formula(x.dtype, x.shape, function(subscript)
      local offset = array.offset(subscript, x.shape)
      return written[offset] or x:at(subscript), sizes[offset]
    end)
  end
end

reference.take, reference.put, reference.put_add = reader(slices), writer(slices, false), writer(slices, true)
reference.gather = reader(elements)
reference.scatter, reference.scatter_add = writer(elements, false), writer(elements, true)

function reference.one_hot(options, positions, classes)
  return array.formula(options.dtype or "int64", array.join(positions.shape, { classes }), function(at)
    return place(positions:at(array.part(at, 1, #at - 1)), classes, options) == at[#at] and 1 or 0
  end)
end

function reference.nonzero(options, x)
  local found = {}
  for subscript in array.each(x.shape) do
    if x:at(subscript) ~= 0 then found[#found + 1] = subscript end
  end
  return array.formula("int64", { #found, #x.shape }, function(at)
    return found[at[1] + 1][at[2] + 1] + (options.origin or 1)
  end)
end

return reference
