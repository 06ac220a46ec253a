local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local ALL, FLOATS, INTEGERS = dtypes.ALL, dtypes.FLOATS, dtypes.INTEGERS
local any, edges, far, nonzero = inputs.any, inputs.edges, inputs.far, inputs.nonzero
local ties, values, wide = inputs.ties, inputs.values, inputs.wide
local INF, NAN = math.huge, 0 / 0
local SOME = "float64 float32 int32"

-- Rows: a NaN, both infinities, one infinity, only -inf, and large values.
local awkward = values({ 5, 3 }, { 1, NAN, 2, INF, 0, -INF, -INF, 1, 2, -INF, -INF, -INF, 6e4, -6e4, 5e4 })

-- Every 211th element is NaN.
local function rare_nan(shape)
  local list = { [211] = NAN }
  for i = 1, 210 do
    list[i] = inputs.noise(i) % 64 / 8 - 4
  end
  return values(shape, list)
end

-- Clusters of values that differ only in their lowest bits, far from one another.
local function clustered(shape)
  local list = {}
  for i = 1, 1499 do
    list[i] = (inputs.noise(i) % 3 - 1) * (1 << 50) + inputs.noise(-i) % 400
  end
  return values(shape, list)
end

-- Every 1,009th element is `rare`, and the others are `usual`.
local function mostly(usual, rare, shape)
  local list = { [1009] = rare }
  for i = 1, 1008 do
    list[i] = usual
  end
  return values(shape, list)
end

-- A result may be settled by its first elements, by a late one, or by none.
local function truths(op, usual, rare)
  return {
    ops = op,
    dtypes = "bool float64 int16",
    { mostly(usual, rare, { 9, 701 }), axes = 2 },
    { mostly(usual, rare, { 301, 37 }), axes = 1 },
    { mostly(usual, rare, { 701, 9 }), axes = 2 },
    { mostly(usual, rare, { 70001 }), dtypes = "bool" },
    { values({ 70001 }, { usual }), dtypes = "bool" },
  }
end

return {
  truths("any", 0, 1),
  truths("all", 1, 0),
  {
    ops = "sum mean prod min max var std any all logsumexp norm",
    dtypes = SOME,
    { any { 3, 7 }, dtypes = ALL },
    { any { 3, 37 }, axes = 2, dtypes = ALL },
    { any { 3, 19 }, axes = 1, keepdims = true, dtypes = ALL },
    { any { 2, 3, 4 }, axes = { 1, -1 } },
    { any { 2, 3, 1, 4 }, axes = { 3, 2 }, keepdims = true },
    { any { 0, 3 }, axes = 2 },
    { any { 0, 1 << 20 }, axes = 2, dtypes = "float32", gradient = false },
    { any {}, gradient = false },
    { ties { 4, 5 }, axes = 2 },
    { awkward, axes = 2, dtypes = FLOATS, gradient = false },
  },
  { ops = "sum mean prod min max any all logsumexp norm", dtypes = "float64", { any {} }, { any { 2, 3 }, axes = {} } },
  { ops = "sum mean prod var std any all logsumexp norm", dtypes = SOME, gradient = false, { any { 3, 0 }, axes = 2 } },
  { ops = "sum prod min max", dtypes = INTEGERS, { wide { 3, 37 }, axes = 2 }, { wide { 5, 19 }, axes = 1 } },
  { ops = "prod", dtypes = FLOATS, { values({ 3, 3 }, { 2, 0, 3, 0, 0, 2, 0, 0, 0 }), axes = 2 } },
  {
    ops = "var std",
    dtypes = "float64 float32",
    { any { 3, 5 }, axes = 2, correction = 0 },
    { any { 3, 5 }, correction = 2.5 },
    { far { 3, 1201 }, axes = 2 },
    { far { 1201, 3 }, axes = 1 },
  },
  {
    ops = "norm",
    dtypes = "float64 float32 float16 int32",
    { any { 3, 5 }, axes = 2, p = 0 },
    { any { 3, 5 }, axes = 2, p = 1 },
    { any { 9, 37 }, axes = 1, p = 1 },
    { any { 2, 40003 }, axes = 2, p = 1, gradient = false },
    { any { 3, 5 }, axes = 1, p = 3 },
    { any { 3, 5 }, axes = 2, p = INF },
    { any { 3, 5 }, p = -INF, keepdims = true },
    { nonzero { 3, 5 }, axes = 2, p = 0.5 },
    { nonzero { 3, 5 }, axes = 2, p = -2 },
    { values({ 2 }, { 3e200, -4e200 }), dtypes = "float64", gradient = false },
    { values({ 2 }, { 3e-30, -4e-30 }), dtypes = "float32" },
  },
  {
    ops = "argmin argmax",
    dtypes = ALL,
    { wide { 3, 37 }, axis = 2 },
    { ties { 5, 19 }, axis = 1, keepdims = true },
    { ties { 3, 4, 5 }, origin = 0 },
    { edges { 11 } },
    { any {}, dtypes = SOME },
    { any { 0, 3 }, axis = -1, dtypes = SOME },
    { awkward, axis = 2, dtypes = FLOATS },
    { wide({ 70001 }):unrepeated(), dtypes = "float32" },
    { any { 1531, 211 }, axis = 1, dtypes = "float32" },
    { any { 211, 1531 }, axis = 2, dtypes = "float32 int8" },
  },

  -- Groups of rows, groups of columns, runs, and populations that are split into parts.
  {
    ops = "sum max var",
    dtypes = "float32",
    { any { 280001 } },
    { any { 67, 4201 }, axes = 2, dtypes = "float32 float16 int16" },
    { any { 131, 2141 }, axes = 1, dtypes = "float32 float64" },
    { any { 20011, 15 }, axes = 1 },
    { any { 40009, 7 }, axes = 2 },
    { any { 37, 9, 29, 31 }, axes = { 1, 3, 4 } },
  },
  { ops = "min max", dtypes = "float32", { wide({ 70001 }):unrepeated() } },

  -- Short rows, few columns and both at once are staged. A NaN or a tie may lie in any block of a row, or any part.
  {
    ops = "sum var min max",
    dtypes = "float64 float32 float16 int64 int8 uint8",
    gradient = false,
    { any { 301, 3 }, axes = 2 },
    { any { 1501, 3 }, axes = 1 },
    { any { 101, 5, 3 }, axes = 2 },
    { any { 3, 601 }, axes = 2, dtypes = "float32 float16 int8 uint8" },
    { any { 35, 67 }, axes = 1 },
  },
  {
    ops = "min max",
    dtypes = ALL,
    gradient = false,
    { wide { 5, 601 }, axes = 2 },
    { rare_nan { 9, 131 }, axes = 2, dtypes = FLOATS },
    { rare_nan { 37, 19 }, axes = 1, dtypes = FLOATS },
  },
  {
    ops = "argmin argmax",
    dtypes = "float64 float32 float16 int64 int32 uint8 bool",
    { wide { 301, 3 }, axis = 2 },
    { wide { 1501, 3 }, axis = 1 },
    { ties { 101, 5, 3 }, axis = 2 },
    { wide { 5, 601 }, axis = 2 },
    { any { 7, 271 }, axis = 2 },
    { wide { 35, 67 }, axis = 1 },
    { ties { 35, 67 }, axis = 1 },
    { wide({ 30011, 3 }):unrepeated(), axis = 1, dtypes = "float32 uint8" },
    { ties { 70001 }, dtypes = "float32 uint8" },
    { rare_nan { 9, 131 }, axis = 2, dtypes = FLOATS },
    { rare_nan { 37, 19 }, axis = 1, dtypes = FLOATS },
    { values({ 19, 37 }, { -INF }), axis = 1, dtypes = FLOATS },
    { values({ 19, 37 }, { INF }), axis = 2, dtypes = FLOATS },
  },
  {
    ops = "mean std norm logsumexp",
    dtypes = "float32",
    { any { 67, 4201 }, axes = 2 },
    { any { 9001, 9 }, axes = 1 },
  },
  { ops = "prod", dtypes = "float32", { inputs.near_one { 70001 } } },

  {
    ops = "sum_to",
    dtypes = ALL,
    { any { 2, 3, 4 }, { 3, 1 } },
    { any { 2, 3 }, { 2, 3 } },
    { any { 2, 3 }, {} },
    { any { 0, 3 }, { 1, 3 } },
  },
  {
    ops = "cumsum",
    dtypes = ALL,
    { any { 2, 19 } },
    { wide { 3, 4, 3 }, axis = 2 },
    { any { 3, 0 }, axis = 1, dtypes = SOME },
    { any { 0, 3 }, axis = 1, dtypes = SOME },
    { any { 9, 5, 2 }, axis = 2, dtypes = SOME },
    { any { 23, 4201 }, dtypes = "float32" },
    { any { 3, 67, 1031 }, axis = 2, dtypes = "float32 int32" },
  },

  {
    ops = "softmax log_softmax",
    dtypes = SOME,
    { any { 2, 19 }, dtypes = ALL },
    { any { 2, 3, 4 }, axis = 2 },
    { any { 3, 1 } },
    { any { 3, 0 } },
    { any { 0, 3 } },
    { far { 2, 5 }, dtypes = "float32" },
    { awkward, dtypes = FLOATS, gradient = false },
    { any { 53, 2141 }, dtypes = "float32 float16" },
    { any { 131, 1031 }, axis = 1, dtypes = "float32" },
  },
  { ops = "softmax", dtypes = FLOATS, gradient = false, { awkward, masked = true } },
  {
    ops = "layer_norm rms_norm",
    dtypes = "float64 float32 float16",
    { any { 2, 19 }, dtypes = ALL },
    { any { 2, 3, 5 }, any { 5 }, eps = 0.1 },
    { any { 2, 3, 5 }, any { 3, 5 }, axes = { -2, -1 } },
    { any { 2, 3, 5 }, any { 3, 1 }, axes = { 1, 3 } },
    { any { 0, 3 }, any { 3 } },
    { any { 3, 0 } },
    { far { 2, 601 }, dtypes = "float32" },
    { any { 35, 3 }, any { 3 } },
    { any { 53, 2141 }, any { 2141 }, dtypes = "float32 bfloat16" },
  },
  {
    ops = "layer_norm",
    dtypes = FLOATS,
    { any { 2, 19 }, any { 19 }, any { 19 } },
    { any { 2, 5 }, any({ 5 }):as "float32", any({ 5 }):as "float32" },
    { any { 4, 3 }, any { 3 }, any { 4, 1 }, axes = 1 },
  },

  {
    ops = "sort argsort",
    dtypes = ALL,
    { any { 2, 9 } },
    { ties { 7, 3 }, axis = 1, descending = true, origin = 0 },
    { edges { 25 } },
    { edges { 45 }, descending = true },
    { any { 3, 0 }, dtypes = SOME },
    { any { 0, 3 }, dtypes = SOME },
  },
  -- The method changes past rows of 7, 128 and 4,096, and for a k of at most a quarter of the row.
  {
    ops = "sort",
    dtypes = "float64 float32 int64 uint8",
    { wide { 301 } },
    { edges { 37, 7 }, gradient = false },
    { wide { 2, 128 }, descending = true },
    { wide({ 9001 }):unrepeated() },
    { ties { 5003 }, descending = true },
    { clustered { 3, 101 }, dtypes = "float64 int64", gradient = false },
    { clustered { 4099 }, dtypes = "float64 int64", gradient = false },
    { wide { 3, 2503 }, descending = true, dtypes = "float32 int64" },
    { any { 131, 29 }, axis = 1, dtypes = "float32" },
  },
  {
    ops = "topk",
    dtypes = ALL,
    { any { 2, 9 }, 3 },
    { edges { 67 }, 4 },
    { edges { 1201 }, 9, largest = false },
    { ties { 1201 }, 9 },
    { any { 35, 5 }, 2, dtypes = SOME },
    { rare_nan { 3, 701 }, 5, largest = false, dtypes = FLOATS, gradient = false },
    { wide({ 9001 }):unrepeated(), 2100, dtypes = "float32 int64" },
    { ties { 67, 2 }, 4, axis = 1, largest = false },
    { any { 2, 3 }, 0, dtypes = SOME },
    { any { 40 }, 1, origin = 0, dtypes = SOME },
    { any { 19, 1201 }, 300, dtypes = "float32" },
    { any { 3, 1201 }, 301, largest = false, dtypes = "float32" },
  },
}
