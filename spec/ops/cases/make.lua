local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local ALL, FLOATS, NUMBERS = dtypes.ALL, dtypes.FLOATS, dtypes.NUMBERS
local any, DTYPE = inputs.any, inputs.DTYPE
local KEY = { 0x0123456789abcdef, -0x0fedcba987654321 }

return {
  { ops = "zeros ones", dtypes = ALL, { { 3, 7 }, dtype = DTYPE }, { {}, dtype = DTYPE }, { { 2, 0 }, dtype = DTYPE } },
  { ops = "zeros ones", dtypes = "float32", { { 613, 601 } } },
  { ops = "zeros_like ones_like", dtypes = ALL, { any { 3, 7 } }, { any {}, dtype = "int16" }, { any { 0 } } },
  {
    ops = "full",
    dtypes = ALL,
    { { 3, 7 }, 1, dtype = DTYPE },
    { { 2, 3 }, any { 3 } },
    { { 0 }, any {} },
    { {}, 0.1, dtype = DTYPE, dtypes = FLOATS },
    { { 2 }, 7, dtypes = "float32" },
    { { 2 }, math.maxinteger, dtype = DTYPE, dtypes = "int64 uint64" },
  },
  { ops = "eye", dtypes = ALL, { 3, dtype = DTYPE }, { 2, 5, dtype = DTYPE }, { 0, 2, dtype = DTYPE } },
  {
    ops = "range",
    dtypes = NUMBERS,
    { 1, 37, dtype = DTYPE },
    { 9, 0, -2, dtype = DTYPE },
    { 3, 2, dtype = DTYPE },
    { 0, 1, dtype = DTYPE, dtypes = "bool" },
    { 0, 0.3, 0.1, dtype = DTYPE, dtypes = FLOATS },
    { math.maxinteger - 5, math.maxinteger, 2, dtype = DTYPE, dtypes = "int64" },
    { -7, 450001, 3, dtype = DTYPE, dtypes = "float32 int32" },
  },
  {
    ops = "linspace",
    dtypes = FLOATS,
    { 0, 8, 5, dtype = DTYPE, dtypes = ALL },
    { 1, -0.3, 19, dtype = DTYPE },
    { any {}, any {}, 4, dtype = "float64" },
    { 2, 5, 1, dtype = DTYPE },
    { 2, 5, 0, dtype = DTYPE },
  },
  {
    ops = "rand randn",
    dtypes = FLOATS,
    { { 3, 43 }, dtype = DTYPE, key = KEY },
    { {}, dtype = DTYPE, key = { 1, 0 } },
    { { 0 }, dtype = DTYPE, key = KEY },
    { { 40009 }, dtype = DTYPE, key = KEY, dtypes = "float64 float32" },
  },
  {
    ops = "randint",
    dtypes = ALL,
    { 0, 1, { 3, 43 }, dtype = DTYPE, key = KEY },
    { 5, 5, {}, key = KEY, dtypes = "int64" },
    { 1, 6, { 0 }, key = KEY, dtypes = "int64" },
    { -1000, 1000000, { 40009 }, dtype = DTYPE, key = KEY, dtypes = "int64 int32" },
  },
}
