local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local ALL, INTEGERS = dtypes.ALL, dtypes.INTEGERS
local any, edges, positions, ties = inputs.any, inputs.edges, inputs.positions, inputs.ties
local SOME = "float64 float32 int16 bool"

return {
  {
    ops = "take",
    dtypes = SOME,
    { any { 5, 3 }, positions({ 7 }, 1, 5), dtypes = ALL },
    { any({ 5, 3 }):as "float32", inputs.positive { 4 }, dtypes = INTEGERS },
    { any { 2, 5, 3 }, positions({ 2, 2 }, -5, -1), axis = 2 },
    { any { 3, 5 }, positions({ 19 }, 0, 4), axis = -1, origin = 0 },
    { any { 5 }, positions({}, 1, 5) },
    { any { 5, 3 }, positions({ 0 }, 1, 5) },
    { any { 5, 0 }, positions({ 2 }, 1, 5) },
    { any { 5, 37 }, positions({ 7 }, 1, 5), dtypes = "float64 float32 int16 uint8" },
    { any { 3, 8209 }, positions({ 2 }, -3, -1), dtypes = "float32" },
    { any { 1009, 131 }, positions({ 37, 67 }, 1, 1009), dtypes = "float32" },
    { any { 67, 1009 }, positions({ 1031 }, 1, 1009), axis = 2, dtypes = "float32 uint8" },
  },
  {
    ops = "put put_add",
    dtypes = SOME,
    { any { 5, 3 }, positions({ 7 }, 1, 5), any { 7, 3 }, dtypes = ALL },
    { any { 3, 5 }, positions({ 7 }, 0, 4), any { 3, 7 }, axis = -1, origin = 0, dtypes = ALL },
    { any { 2, 5, 3 }, positions({ 2, 2 }, -5, -1), any { 2, 1 }, axis = 2 },
    { any { 5, 3 }, positions({ 4 }, 1, 5), any {} },
    { any { 5 }, positions({}, 1, 5), 1 },
    { any { 5, 3 }, positions({ 0 }, 1, 5), any { 3 } },
    { any { 43, 67 }, positions({ 61 }, 1, 43), any { 61, 67 }, dtypes = "float32" },
  },
  {
    ops = "gather",
    dtypes = SOME,
    { any { 3, 5 }, positions({ 3, 7 }, 1, 5), axis = 2, dtypes = ALL },
    { any { 4, 5, 3 }, positions({ 6, 2, 2 }, -4, -1), axis = 1 },
    { any { 5 }, positions({ 3 }, 0, 4), axis = -1, origin = 0 },
    { any { 3, 5 }, positions({ 3, 0 }, 1, 5), axis = 2 },
    { any { 67, 1009 }, positions({ 67, 1031 }, 1, 1009), axis = 2, dtypes = "float32" },
    { any { 1009, 37 }, positions({ 1531, 31 }, 1, 1009), axis = 1, dtypes = "float16" },
  },
  {
    ops = "scatter scatter_add",
    dtypes = SOME,
    { any { 3, 5 }, positions({ 3, 7 }, 1, 5), any { 3, 7 }, axis = 2, dtypes = ALL },
    { any { 4, 5, 3 }, positions({ 6, 2, 2 }, -4, -1), any { 2, 1 }, axis = 1 },
    { any { 5 }, positions({ 3 }, 0, 4), 1, axis = -1, origin = 0 },
    { any { 3, 5 }, positions({ 3, 0 }, 1, 5), any {}, axis = 2 },
    { any { 3, 401 }, positions({ 3, 1031 }, 1, 401), any { 3, 1031 }, axis = 2, dtypes = "float32" },
    { any { 53, 37 }, positions({ 67, 31 }, 1, 53), any { 67, 31 }, axis = 1, dtypes = "float32" },
  },
  {
    ops = "one_hot",
    dtypes = ALL,
    { positions({ 2, 3 }, 1, 4), 4, dtype = inputs.DTYPE },
    { ties { 5 }, 3, origin = 0, dtypes = INTEGERS },
    { positions({}, 1, 4), 4, dtypes = "int64" },
    { positions({ 0 }, 1, 4), 4, dtypes = "int64" },
  },
  {
    ops = "nonzero",
    dtypes = SOME,
    { ties { 2, 3, 4 }, dtypes = ALL },
    { edges { 12 }, origin = 0, dtypes = ALL },
    { inputs.positive {} },
    { inputs.values({ 2, 3 }, { 0 }) },
    { any { 3, 0 } },
    { ties { 37, 131 }, dtypes = "float32" },
    { inputs.values({ 71, 5, 3 }, { 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }) },
  },
}
