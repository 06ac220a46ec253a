local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local ALL, FLOATS = dtypes.ALL, dtypes.FLOATS
local any, edges, ties, wide = inputs.any, inputs.edges, inputs.ties, inputs.wide
local BOTH = "float64 float32"
local POOLED = FLOATS .. " int8 int16 int32 uint8 uint16 uint32 bool"

return {
  {
    ops = "conv2d",
    dtypes = BOTH,
    { any { 2, 2, 5, 4 }, any { 3, 2, 3, 2 }, any { 3 }, dtypes = FLOATS },
    { any { 1, 2, 5, 7 }, any { 2, 2, 3, 3 }, stride = 2, padding = 1 },
    { any { 1, 4, 7, 6 }, any { 6, 2, 2, 3 }, any { 6 }, stride = { 3, 1 }, dilation = { 2, 2 }, groups = 2 },
    { any { 2, 3, 4, 5 }, any { 3, 1, 3, 3 }, padding = { 0, 2, 1, 0 }, groups = 3 },
    { any { 1, 1, 9, 11 }, any { 2, 1, 3, 2 }, stride = { 2, 4 }, dilation = { 2, 6 }, padding = { 1, 2 } },
    { any { 1, 3, 5, 5 }, any { 2, 3, 1, 1 }, stride = 3 },
    { any { 1, 1, 1, 2 }, any { 1, 1, 2, 2 }, padding = 3 },
    { any { 0, 2, 3, 3 }, any { 3, 2, 2, 2 }, any { 3 } },
    { any { 1, 0, 3, 3 }, any { 3, 0, 2, 2 }, any { 3 } },
    { any { 1, 2, 3, 3 }, any { 0, 2, 2, 2 } },
    { any { 1, 2, 3, 3 }, any({ 2, 2, 2, 2 }):as "float16" },
    -- Several rectangles down and across, blocks of output channels, and threads.
    { any { 2, 3, 67, 71 }, any { 13, 3, 3, 3 }, any { 13 }, padding = 1 },
    { any { 1, 2, 5, 1103 }, any { 7, 2, 2, 5 }, stride = { 1, 2 }, padding = { 1, 3, 0, 1 } },
    { any { 1, 67, 29, 31 }, any { 53, 67, 3, 3 }, stride = 2, dilation = { 1, 3 }, dtypes = "float32 float16" },
    { any { 3, 38, 23, 19 }, any { 38, 1, 5, 5 }, any { 38 }, padding = 2, groups = 38, dtypes = "float32" },
    -- Channels in the lanes: several images to a part, chunks of the weight, and groups.
    { any { 21, 37, 4, 3 }, any { 71, 37, 3, 3 }, any { 71 }, padding = 1 },
    { any { 2, 301, 7, 7 }, any { 32, 301, 1, 1 }, dtypes = "float32" },
    { any { 2, 40, 9, 9 }, any { 64, 20, 3, 3 }, stride = 2, groups = 2, dtypes = "float32" },
    { any { 3, 77, 7, 7 }, any { 77, 1, 3, 3 }, any { 77 }, padding = 1, groups = 77 },
  },
  {
    ops = "conv1d",
    dtypes = BOTH,
    { any { 2, 2, 7 }, any { 3, 2, 3 }, any { 3 }, dtypes = FLOATS },
    { any { 1, 4, 9 }, any { 2, 2, 2 }, stride = 2, dilation = 3, padding = { 2, 0 }, groups = 2 },
    { any { 0, 2, 7 }, any { 3, 2, 3 }, padding = 1 },
    { any { 2, 5, 2141 }, any { 9, 5, 7 }, padding = 3, dtypes = "float32" },
  },
  {
    ops = "conv_transpose2d",
    dtypes = BOTH,
    { any { 2, 2, 3, 2 }, any { 2, 3, 2, 3 }, any { 3 }, dtypes = FLOATS },
    { any { 1, 2, 3, 4 }, any { 2, 2, 3, 3 }, stride = 2, padding = 1, output_padding = { 1, 0 } },
    { any { 1, 4, 3, 3 }, any { 4, 3, 2, 3 }, any { 6 }, stride = { 3, 1 }, dilation = 2, groups = 2 },
    { any { 1, 1, 4, 3 }, any { 1, 2, 3, 2 }, stride = { 2, 4 }, dilation = { 2, 6 }, padding = { 1, 2, 0, 1 } },
    { any { 1, 3, 2, 2 }, any { 3, 2, 1, 1 }, stride = 3, size = { 6, 5 } },
    { any { 1, 1, 7, 7 }, any { 1, 1, 2, 2 }, padding = 3 },
    { any { 2, 3, 1, 1 }, any { 3, 2, 4, 3 }, stride = { 1, 2 }, padding = { 1, 0 }, output_padding = { 0, 1 } },
    { any { 0, 2, 3, 3 }, any { 2, 3, 2, 2 } },
    { any { 1, 0, 3, 3 }, any { 0, 3, 2, 2 }, any { 3 } },
    { any { 2, 13, 37, 41 }, any { 13, 7, 4, 3 }, any { 7 }, stride = 2, padding = 1 },
    { any { 1, 3, 4, 601 }, any { 3, 2, 2, 5 }, stride = { 1, 3 }, dilation = { 1, 2 }, dtypes = "float32" },
    { any { 1, 58, 23, 29 }, any { 58, 27, 3, 3 }, groups = 2, dtypes = "float32" },
    { any { 17, 70, 3, 4 }, any { 70, 32, 3, 1 }, any { 32 }, stride = 2, dtypes = "float32" },
    { any { 3, 77, 5, 5 }, any { 77, 1, 5, 5 }, stride = 2, padding = 2, groups = 77, dtypes = "float32" },
  },
  {
    ops = "conv2d_weight_gradient",
    dtypes = BOTH,
    { any { 2, 2, 5, 4 }, any { 2, 3, 3, 3 }, { 3, 2 }, dtypes = FLOATS },
    { any { 1, 4, 7, 6 }, any { 1, 6, 2, 3 }, { 2, 2 }, stride = { 3, 1 }, dilation = { 2, 3 }, groups = 2 },
    { any { 1, 1, 3, 3 }, any { 1, 2, 3, 4 }, { 2, 2 }, padding = { 0, 2, 1, 0 } },
    { any { 0, 2, 3, 3 }, any { 0, 3, 2, 2 }, { 2, 2 } },
    -- Shares of the batch, rectangles across, and blocks of input and of output channels.
    { any { 19, 3, 7, 9 }, any { 19, 5, 7, 9 }, { 3, 3 }, padding = 1 },
    { any { 1, 2, 4, 601 }, any { 1, 3, 3, 299 }, { 2, 5 }, stride = { 1, 2 } },
    { any { 2, 101, 19, 21 }, any { 2, 67, 17, 19 }, { 3, 3 } },
    { any { 3, 77, 19, 21 }, any { 3, 77, 10, 11 }, { 3, 3 }, stride = 2, padding = 1, groups = 77 },
  },

  {
    ops = "max_pool2d max_pool2d_positions avg_pool2d",
    dtypes = BOTH,
    { any { 2, 4, 5 }, kernel = 2, dtypes = POOLED },
    { ties { 1, 2, 5, 6 }, kernel = { 3, 2 }, stride = { 1, 2 }, padding = 1, dtypes = "float32 uint8" },
    { any { 5, 6 }, kernel = 3, stride = 2, padding = 1, ceil_mode = true },
    { any { 2, 5, 5 }, kernel = 2, padding = 1, ceil_mode = true }, -- no window starts in the padding
    { any { 5, 7 }, kernel = { 1, 2 }, stride = 3, ceil_mode = true },
    { any { 4, 5 }, kernel = 3, stride = 1, padding = { 0, 2, 1, 0 } },
    { any { 0, 4, 4 }, kernel = 2 },
    { any { 3, 21, 11 }, kernel = { 2, 3 }, stride = { 3, 2 }, padding = { 0, 1 } }, -- rows of windows as planes
    -- Bands of rows, and more planes than lanes.
    { any { 19, 101, 67 }, kernel = 3, stride = 2, padding = 1, ceil_mode = true },
    { any { 3, 7, 2141 }, kernel = 2, dtypes = "float16 int32" },
  },
  {
    ops = "max_pool2d max_pool2d_positions",
    dtypes = BOTH,
    { any { 2, 6, 7 }, kernel = { 2, 3 }, stride = { 1, 2 }, dilation = 2, padding = 1, ceil_mode = true },
    { edges { 4, 6 }, kernel = { 1, 2 }, stride = 1, dtypes = POOLED },
    { inputs.values({ 2, 2 }, { -math.huge }), kernel = 2, padding = 1, gradient = false },
    { wide { 3, 131, 67 }, kernel = 3, stride = 1, dilation = { 3, 1 }, padding = 1, dtypes = "float32 uint32" },
  },
  {
    ops = "avg_pool2d",
    dtypes = ALL,
    { any { 5, 6 }, kernel = 3, stride = 2, padding = 1, ceil_mode = true, count_include_pad = false },
  },
  {
    ops = "max_pool2d_gradient avg_pool2d_gradient",
    dtypes = BOTH,
    { any { 2, 4, 5 }, any { 2, 2, 2 }, kernel = 2, dtypes = FLOATS },
    { ties { 5, 6 }, any { 3, 4 }, kernel = 3, stride = 2, padding = 1, ceil_mode = true },
    { any { 0, 4, 4 }, any { 0, 2, 2 }, kernel = 2 },
    { any { 37, 53, 67 }, any { 37, 27, 34 }, kernel = 3, stride = 2, padding = 1 },
  },

  {
    ops = "resize",
    dtypes = BOTH,
    { any { 2, 3, 4 }, { 5, 3 }, dtypes = ALL },
    { any { 3, 4 }, { 5, 3 }, mode = "bilinear", dtypes = ALL },
    { any { 2, 5, 3 }, { 2, 7 }, mode = "bilinear", align_corners = true },
    { any { 4, 5 }, { 7, 3 }, mode = "bicubic", dtypes = FLOATS },
    { any { 5, 3 }, { 1, 6 }, mode = "bicubic", align_corners = true },
    { any { 1, 1 }, { 2, 3 }, mode = "bicubic" },
    { any { 0, 2, 2 }, { 3, 3 }, mode = "bilinear" },
    { any { 2, 2 }, { 0, 3 } },
    { any { 3, 67, 131 }, { 149, 101 }, mode = "bilinear", dtypes = "float32" },
  },
}
