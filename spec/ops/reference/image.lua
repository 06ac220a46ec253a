-- Convolution, pooling and resizing.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"

local reference = {}
local abs = math.abs

local function nth(value, i)
  return type(value) == "table" and (value[i] or value[i - 2]) or value
end

-- How a window slides along the height (1) or the width (2).
local function sliding(options, axis, taps)
  local padding = options.padding or 0
  return {
    taps = taps,
    stride = nth(options.stride or options.kernel or 1, axis),
    dilation = nth(options.dilation or 1, axis),
    before = nth(padding, axis),
    after = nth(padding, axis + 2),
  }
end

local function span(slide) return (slide.taps - 1) * slide.dilation + 1 end
local function reach(slide, place, tap) return place * slide.stride - slide.before + tap * slide.dilation end

local function place_count(slide, length, rounds_up)
  local room = length + slide.before + slide.after - span(slide)
  if not rounds_up then return room // slide.stride + 1 end
  local count = -(-room // slide.stride) + 1
  return reach(slide, count - 1, 0) >= length and count - 1 or count
end

-- Where a tap meets the large image: each meeting has a `place` in the small image, a `tap` and a `pixel` in the large.
-- Each of these lists the meetings along one axis that share one of the three.
local function meetings_at_place(slide, place, length)
  local found = {}
  for tap = 0, slide.taps - 1 do
    local pixel = reach(slide, place, tap)
    if pixel >= 0 and pixel < length then found[#found + 1] = { place = place, tap = tap, pixel = pixel } end
  end
  return found
end

local function meetings_at_pixel(slide, pixel, places)
  local found = {}
  for tap = slide.taps - 1, 0, -1 do
    local place = math.tointeger((pixel - reach(slide, 0, tap)) / slide.stride)
    if place and place >= 0 and place < places then found[#found + 1] = { place = place, tap = tap, pixel = pixel } end
  end
  return found
end

local function meetings_at_tap(slide, tap, places, length)
  local found = {}
  for place = 0, places - 1 do
    local pixel = reach(slide, place, tap)
    if pixel >= 0 and pixel < length then found[#found + 1] = { place = place, tap = tap, pixel = pixel } end
  end
  return found
end

-- Adds up term(i, row, column) for i below `count` and every pair of meetings.
local function sum_over(count, rows, columns, term, start)
  local sum, size = start or 0, abs(start or 0)
  for i = 0, count - 1 do
    for _, row in ipairs(rows) do
      for _, column in ipairs(columns) do
        local value = term(i, row, column)
        sum, size = sum + value, size + abs(value)
      end
    end
  end
  return sum, size
end

function reference.conv2d(options, x, weight, bias)
  local outputs, inputs = weight.shape[1], weight.shape[2]
  local down, across = sliding(options, 1, weight.shape[3]), sliding(options, 2, weight.shape[4])
  local shape = { x.shape[1], outputs, place_count(down, x.shape[3]), place_count(across, x.shape[4]) }
  return array.formula(dtypes.promote { x, weight, bias }, shape, function(at)
    local first = at[2] // (outputs // (options.groups or 1)) * inputs
    local rows, columns = meetings_at_place(down, at[3], x.shape[3]), meetings_at_place(across, at[4], x.shape[4])
    return sum_over(inputs, rows, columns, function(c, row, column)
      return x:at { at[1], first + c, row.pixel, column.pixel } * weight:at { at[2], c, row.tap, column.tap }
    end, bias and bias:at { at[2] })
  end, 4 * inputs * down.taps * across.taps)
end

function reference.conv1d(options, x, weight, bias)
  local function as_image(line)
    local image = array.stored(line.dtype, { line.shape[1], line.shape[2], 1, line.shape[3] }, line.values)
    image.strides = { line.strides[1], line.strides[2], 0, line.strides[3] }
    return image
  end
  local padding = options.padding or 0
  local geometry = { stride = options.stride, dilation = options.dilation, groups = options.groups }
  geometry.padding = { 0, nth(padding, 1), 0, nth(padding, 2) }
  local image = reference.conv2d(geometry, as_image(x), as_image(weight), bias)
  return array.formula(image.dtype, { image.shape[1], image.shape[2], image.shape[4] }, function(at)
    return image.element { at[1], at[2], 0, at[3] }
  end, image.work)
end

function reference.conv_transpose2d(options, x, weight, bias)
  local groups, outputs = options.groups or 1, weight.shape[2]
  local inputs, shape = x.shape[2] // groups, { x.shape[1], outputs * groups }
  local slides = { sliding(options, 1, weight.shape[3]), sliding(options, 2, weight.shape[4]) }
  for axis, slide in ipairs(slides) do
    local covered = reach(slide, x.shape[2 + axis] - 1, slide.taps - 1) + 1 - slide.after
    shape[2 + axis] = options.size and options.size[axis] or covered + nth(options.output_padding or 0, axis)
  end
  return array.formula(dtypes.promote { x, weight, bias }, shape, function(at)
    local first = at[2] // outputs * inputs
    local rows = meetings_at_pixel(slides[1], at[3], x.shape[3])
    local columns = meetings_at_pixel(slides[2], at[4], x.shape[4])
    return sum_over(inputs, rows, columns, function(c, row, column)
      return x:at { at[1], first + c, row.place, column.place }
        * weight:at { first + c, at[2] % outputs, row.tap, column.tap }
    end, bias and bias:at { at[2] })
  end, 4 * inputs * slides[1].taps * slides[2].taps)
end

function reference.conv2d_weight_gradient(options, x, g, kernel)
  local groups = options.groups or 1
  local inputs, down, across = x.shape[2] // groups, sliding(options, 1, kernel[1]), sliding(options, 2, kernel[2])
  return array.formula(dtypes.promote { x, g }, { g.shape[2], inputs, kernel[1], kernel[2] }, function(at)
    local channel = at[1] // (g.shape[2] // groups) * inputs + at[2]
    local rows = meetings_at_tap(down, at[3], g.shape[3], x.shape[3])
    return sum_over(x.shape[1], rows, meetings_at_tap(across, at[4], g.shape[4], x.shape[4]), function(n, row, column)
      return x:at { n, channel, row.pixel, column.pixel } * g:at { n, at[1], row.place, column.place }
    end)
  end, 4 * g.shape[1] * g.shape[3] * g.shape[4])
end

-- The subscript of a pixel in the same plane as another.
local function in_plane(at, y, x)
  local moved = array.copy(at)
  moved[#at - 1], moved[#at] = y, x
  return moved
end

local function pooling(options, x)
  local pool = { height = x.shape[#x.shape - 1], width = x.shape[#x.shape] }
  local down, across = sliding(options, 1, nth(options.kernel, 1)), sliding(options, 2, nth(options.kernel, 2))
  local ceil = options.ceil_mode
  pool.shape = in_plane(x.shape, place_count(down, pool.height, ceil), place_count(across, pool.width, ceil))
  pool.work = 4 * down.taps * across.taps

  function pool.window(at)
    return meetings_at_place(down, at[#at - 1], pool.height), meetings_at_place(across, at[#at], pool.width)
  end

  function pool.covering(at)
    return meetings_at_pixel(down, at[#at - 1], pool.shape[#at - 1]),
      meetings_at_pixel(across, at[#at], pool.shape[#at])
  end

  -- The first greatest value of a window, or a NaN, and its offset in the plane.
  function pool.winner(at)
    local rows, columns = pool.window(at)
    local best, offset
    for _, row in ipairs(rows) do
      for _, column in ipairs(columns) do
        local value = x:at(in_plane(at, row.pixel, column.pixel))
        if not best or value > best or value ~= value then
          best, offset = value, row.pixel * pool.width + column.pixel
        end
      end
    end
    return best, offset
  end

  -- Padding counts unless told otherwise, but what ceil_mode adds beyond the padding never does.
  function pool.divisor(at)
    local rows, columns = pool.window(at)
    if options.count_include_pad == false then return #rows * #columns end
    return math.min(down.taps, pool.height + down.after - reach(down, at[#at - 1], 0))
      * math.min(across.taps, pool.width + across.after - reach(across, at[#at], 0))
  end

  return pool
end

function reference.max_pool2d(options, x)
  local pool = pooling(options, x)
  return array.formula(x.dtype, pool.shape, function(at) return (pool.winner(at)) end, pool.work)
end

function reference.max_pool2d_positions(options, x)
  local pool = pooling(options, x)
  return array.formula("int64", pool.shape, function(at) return select(2, pool.winner(at)) end, pool.work)
end

function reference.avg_pool2d(options, x)
  local pool = pooling(options, x)
  return array.formula(dtypes.real(x.dtype), pool.shape, function(at)
    local rows, columns = pool.window(at)
    local sum, size = sum_over(1, rows, columns, function(_, row, column)
      return x:real_at(in_plane(at, row.pixel, column.pixel))
    end)
    return sum / pool.divisor(at), size / pool.divisor(at)
  end, pool.work)
end

-- `share` says how much of a window's gradient goes to the pixel at an offset.
local function unpooling(share)
  return function(options, x, g)
    local pool = pooling(options, x)
    return array.formula(x.dtype, x.shape, function(at)
      local rows, columns = pool.covering(at)
      return sum_over(1, rows, columns, function(_, row, column)
        local window = in_plane(at, row.place, column.place)
        return g:at(window) * share(pool, window, row.pixel * pool.width + column.pixel)
      end)
    end, 4 * pool.work)
  end
end

reference.avg_pool2d_gradient = unpooling(function(pool, window) return 1 / pool.divisor(window) end)
reference.max_pool2d_gradient = unpooling(function(pool, window, offset)
  return select(2, pool.winner(window)) == offset and 1 or 0
end)

local interpolation = {
  bilinear = { radius = 1, weight = function(t) return 1 - t end },
  bicubic = {
    radius = 2,
    weight = function(t)
      local a = -0.75
      return t <= 1 and (a + 2) * t ^ 3 - (a + 3) * t ^ 2 + 1 or a * (t ^ 3 - 5 * t ^ 2 + 8 * t - 4)
    end,
  },
}

local function neighbours(options, place, old, new)
  local method, found = interpolation[options.mode], {}
  local center = options.align_corners and place * (old - 1) / math.max(new - 1, 1) or (place + 0.5) * old / new - 0.5
  for pixel = math.floor(center) + 1 - method.radius, math.floor(center) + method.radius do
    found[#found + 1] = { pixel = math.max(0, math.min(pixel, old - 1)), weight = method.weight(abs(center - pixel)) }
  end
  return found
end

function reference.resize(options, x, size)
  local height, width, shape = x.shape[#x.shape - 1], x.shape[#x.shape], in_plane(x.shape, size[1], size[2])
  if not interpolation[options.mode] then
    return array.formula(x.dtype, shape, function(at)
      return x:at(in_plane(at, at[#at - 1] * height // size[1], at[#at] * width // size[2]))
    end)
  end
  return array.formula(dtypes.real(x.dtype), shape, function(at)
    local rows = neighbours(options, at[#at - 1], height, size[1])
    local columns = neighbours(options, at[#at], width, size[2])
    local sum, terms = sum_over(1, rows, columns, function(_, row, column)
      return x:real_at(in_plane(at, row.pixel, column.pixel)) * row.weight * column.weight
    end)
    return sum, terms + 1
  end, 64)
end

return reference
