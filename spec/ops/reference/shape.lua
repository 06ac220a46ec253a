-- Ops that rearrange elements, and those that make them from a description.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"

local reference = {}
local map = array.map

-- `source` gives the subscript in x of each element of the result.
local function moved(x, shape, source)
  return array.formula(x.dtype, shape, function(subscript) return x:at(source(subscript)) end)
end

local function reshaped(x, shape)
  return moved(x, shape, function(subscript) return array.subscript(array.offset(subscript, shape), x.shape) end)
end

function reference.identity(_, x) return reshaped(x, x.shape) end
reference.stop_gradient = reference.identity

function reference.broadcast_to(_, x, shape) return moved(x, shape, array.copy) end

function reference.reshape(_, x, shape)
  return reshaped(x, map(shape, function(n) return n == -1 and array.count(x.shape) // -array.count(shape) or n end))
end

function reference.flatten(options, x)
  local shape = #x.shape == 0 and { 1 } or x.shape
  local first, last = array.axis(options.first or 1, #shape), array.axis(options.last or -1, #shape)
  local merged = array.count(array.part(shape, first, last))
  return reshaped(x, array.join(array.part(shape, 1, first - 1), { merged }, array.part(shape, last + 1, #shape)))
end

function reference.squeeze(options, x)
  local axes, shape = array.axis_set(options.axes, #x.shape), {}
  for axis, length in ipairs(x.shape) do
    if length ~= 1 or not axes[axis] then shape[#shape + 1] = length end
  end
  return reshaped(x, shape)
end

function reference.unsqueeze(options, x)
  local rank, shape = #x.shape + #array.as_list(options.axes), array.copy(x.shape)
  local axes = array.axis_set(options.axes, rank)
  for axis = 1, rank do
    if axes[axis] then table.insert(shape, axis, 1) end
  end
  return reshaped(x, shape)
end

function reference.permute(options, x)
  local order = map(options.axes, function(axis) return array.axis(axis, #x.shape) end)
  return moved(x, map(order, function(axis) return x.shape[axis] end), function(subscript)
    local source = {}
    for place, axis in ipairs(order) do
      source[axis] = subscript[place]
    end
    return source
  end)
end

function reference.transpose(options, x)
  local a, b = array.axis(options.first or -2, #x.shape), array.axis(options.second or -1, #x.shape)
  local order = map(x.shape, function(_, axis) return axis == a and b or axis == b and a or axis end)
  return reference.permute({ axes = order }, x)
end

function reference.flip(options, x)
  local axes = array.axis_set(options.axes, #x.shape)
  return moved(x, x.shape, function(subscript)
    return map(subscript, function(i, axis) return axes[axis] and x.shape[axis] - 1 - i or i end)
  end)
end

function reference.shape_of(options, x)
  local lengths = options.axes and map(options.axes, function(axis) return x.shape[array.axis(axis, #x.shape)] end)
  lengths = lengths or x.shape
  return array.formula("int64", { #lengths }, function(subscript) return lengths[subscript[1] + 1] end)
end

function reference.concat(options, ...)
  local pieces, length = { ... }, 0
  local axis, dtype = array.axis(options.axis or 1, #pieces[1].shape), dtypes.promote(pieces)
  for _, piece in ipairs(pieces) do
    length = length + piece.shape[axis]
  end
  return array.formula(dtype, array.with(pieces[1].shape, axis, length), function(subscript)
    local place = subscript[axis]
    for _, piece in ipairs(pieces) do
      if place < piece.shape[axis] then return piece:at_as(array.with(subscript, axis, place), dtype) end
      place = place - piece.shape[axis]
    end
  end)
end

function reference.stack(options, ...)
  local layers = { ... }
  local shape, dtype = array.copy(layers[1].shape), dtypes.promote(layers)
  local axis = array.axis(options.axis or 1, #shape + 1)
  table.insert(shape, axis, #layers)
  return array.formula(dtype, shape, function(subscript)
    local rest = array.copy(subscript)
    return layers[table.remove(rest, axis) + 1]:at_as(rest, dtype)
  end)
end

local beyond_the_ends = {
  constant = function() return nil end,
  reflect = function(i, length) return i < 0 and -i or 2 * (length - 1) - i end,
  replicate = function(i, length) return i < 0 and 0 or length - 1 end,
  circular = function(i, length) return i % length end,
}

function reference.pad(options, x, pads, value)
  pads = map(x.shape, function(_, axis) return pads[axis] or { 0, 0 } end)
  local shape = map(x.shape, function(length, axis) return pads[axis][1] + length + pads[axis][2] end)
  return array.formula(x.dtype, shape, function(subscript)
    local source = {}
    for axis, length in ipairs(x.shape) do
      local i = subscript[axis] - pads[axis][1]
      source[axis] = i >= 0 and i < length and i or beyond_the_ends[options.mode or "constant"](i, length)
      if not source[axis] then return array.operand(value or 0):at_as({}, x.dtype) end
    end
    return x:at(source)
  end)
end

function reference.tile(_, x, repeats)
  local shape = {}
  for back = 0, math.max(#x.shape, #repeats) - 1 do
    table.insert(shape, 1, (x.shape[#x.shape - back] or 1) * (repeats[#repeats - back] or 1))
  end
  return moved(x, shape, function(subscript)
    return map(x.shape, function(length, axis) return subscript[#shape - #x.shape + axis] % length end)
  end)
end

for name, side in pairs { tril = -1, triu = 1 } do
  reference[name] = function(options, x)
    return array.formula(x.dtype, x.shape, function(at)
      return side * (at[#at] - at[#at - 1] - (options.diagonal or 0)) >= 0 and x:at(at) or 0
    end)
  end
end

-- The first subscript, step and length of a slice along every axis.
local function window(options, x, start, length)
  local spans = map(x.shape, function(whole) return { first = 0, step = 1, length = whole } end)
  local steps = array.as_list(options.step or 1)
  for i, axis in ipairs(array.as_list(options.axis or 1)) do
    local span, first = spans[array.axis(axis, #spans)], array.as_list(start)[i]
    span.first = first < 0 and first + span.length or first - (options.origin or 1)
    span.step, span.length = steps[i] or steps[1], array.as_list(length)[i]
  end
  return spans
end

function reference.slice(options, x, start, length)
  local spans = window(options, x, start, length)
  return moved(x, map(spans, function(span) return span.length end), function(subscript)
    return map(spans, function(span, axis) return span.first + subscript[axis] * span.step end)
  end)
end

function reference.update_slice(options, x, value, start, length)
  local spans = window(options, x, start, length)
  return array.formula(x.dtype, x.shape, function(subscript)
    local within = {}
    for axis, span in ipairs(spans) do
      within[axis] = math.tointeger((subscript[axis] - span.first) / span.step)
      if not within[axis] or within[axis] < 0 or within[axis] >= span.length then return x:at(subscript) end
    end
    return array.operand(value):at_as(within, x.dtype)
  end)
end

function reference.full(options, shape, value)
  value = array.operand(value)
  local dtype = options.dtype or value.is_number and "float32" or value.dtype
  return array.formula(dtype, shape, function(subscript) return value:at_as(subscript, dtype) end)
end

for name, value in pairs { zeros = 0, ones = 1 } do
  reference[name] = function(options, shape) return reference.full(options, shape, value) end
  reference[name .. "_like"] = function(options, x)
    return reference.full({ dtype = options.dtype or x.dtype }, x.shape, value)
  end
end

function reference.eye(options, rows, columns)
  return array.formula(options.dtype or "float32", { rows, columns or rows }, function(at)
    return at[1] == at[2] and 1 or 0
  end)
end

function reference.range(options, first, last, step)
  step = step or 1
  local count = math.max(0, math.floor((last - first) / step + 1e-9) + 1)
  return array.formula(options.dtype or "float32", { count }, function(at)
    return first + at[1] * step, math.type(first + step) == "float" and math.abs(first) + math.abs(last) or nil
  end)
end

function reference.linspace(options, first, last, count)
  local dtype = options.dtype or "float32"
  first, last = array.operand(first):real_at {}, array.operand(last):real_at {}
  return array.formula(dtype, { count }, function(at)
    local value = first + (last - first) * at[1] / math.max(count - 1, 1)
    return dtypes.convert(value, "float64", dtype), math.abs(first) + math.abs(last)
  end)
end

return reference
