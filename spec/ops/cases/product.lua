local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local FLOATS, INTEGERS, NUMBERS = dtypes.FLOATS, dtypes.INTEGERS, dtypes.NUMBERS
local any, mask, values, wide = inputs.any, inputs.mask, inputs.values, inputs.wide
local SOME = "float64 float32 int32"

return {
  {
    ops = "matmul",
    dtypes = SOME,
    { any { 7, 5 }, any { 5, 9 }, dtypes = NUMBERS },
    { wide { 3, 5 }, wide { 5, 4 }, dtypes = INTEGERS },
    { any { 19 }, any { 19 }, dtypes = NUMBERS },
    { any { 3, 5 }, any { 5 } },
    { any { 5 }, any { 2, 5, 3 } },
    { any { 2, 3, 5 }, any { 5 } },
    { any { 2, 3, 4 }, any { 4, 5 } },
    { any { 3, 1, 4 }, any { 4, 5 } },
    { any { 3, 4 }, any { 2, 4, 5 } },
    { any { 2, 1, 3, 4 }, any { 3, 4, 2 } },
    { any { 3, 1 }, any { 1, 4 } },
    { any { 3, 0 }, any { 0, 4 } },
    { any { 0, 3 }, any { 3, 4 } },
    { any { 0, 2, 3 }, any { 3, 4 } },
    { any { 3, 4 }, any({ 4, 2 }):as "float16", dtypes = FLOATS .. " int8" },
  },
  -- With few rows a row-major b is streamed, and a transposed one, as in linear, is taken by dot products.
  {
    ops = "matmul",
    dtypes = "float64 float32",
    { any { 1, 523 }, any { 523, 1103 }, dtypes = "float64 float32 float16" },
    { any { 3, 301 }, any { 301, 67 }, dtypes = "float64 float32 int32" },
    { any { 6, 29 }, any { 29, 131 } },
    { any { 1103, 523 }, any { 523 }, dtypes = "float32 bfloat16" },
    { any { 59, 523 }, any { 523, 277 }, dtypes = FLOATS .. " int64" }, -- row groups, depth and column blocks
    { any { 59, 257 }, any({ 257, 37 }):as "bfloat16", dtypes = "float32" },
    { any { 2111, 37 }, any { 37, 43 } }, -- more rows than a task takes
    { any { 3, 5, 43, 67 }, any { 5, 67, 37 } },
    { any { 769, 773 }, any { 773, 771 }, dtypes = "float32" }, -- BLAS
  },
  {
    ops = "linear",
    dtypes = SOME,
    { any { 3, 5 }, any { 4, 5 }, any { 4 }, dtypes = NUMBERS },
    { any { 2, 3, 5 }, any { 4, 5 } },
    { any { 5 }, any { 4, 5 }, any { 4 } },
    { inputs.far { 2, 5 }, inputs.far { 4, 5 }, any({ 4 }):as "float32", dtypes = "int8 float16" },
    { any { 0, 5 }, any { 4, 5 }, any { 4 } },
    { any { 2, 0 }, any { 4, 0 }, any { 4 } },
    { any { 1, 523 }, any { 1103, 523 }, any { 1103 }, dtypes = "float64 float32" },
    { any { 3, 301 }, any { 67, 301 }, dtypes = "float64 float32 float16 int32" },
  },
  {
    ops = "einsum",
    dtypes = "float64 int32",
    { "bij,bjk->bik", any { 2, 2, 3 }, any { 2, 3, 2 }, dtypes = NUMBERS },
    { "kj,ji", any { 2, 3 }, any { 3, 4 } },
    { "aB", any { 2, 3 } },
    { "ii", any { 3, 3 } },
    { "iji->ji", any { 3, 2, 3 } },
    { "iii->i", any { 3, 3, 3 } },
    { "ij->", any { 2, 3 } },
    { "i,j->ji", any { 2 }, any { 3 } },
    { "i,i,i->", any { 3 }, any { 3 }, any { 3 } },
    { ",i->i", any {}, any { 3 } },
    { ",", any {}, any {} },
    { "ij, jk, kl -> li", any { 2, 3 }, any { 3, 2 }, any { 2, 3 } },
    { "...ij,...jk->...ik", any { 2, 1, 2, 3 }, any { 3, 3, 2 } },
    { "i...,i", any { 2, 3, 2 }, any { 2 } },
    { "...i->i", any { 2, 3, 2 } },
    { "ij,ij->i", any { 2, 1 }, any { 2, 3 } },
    { "ij,ij,ij->j", any { 1, 3 }, any { 2, 1 }, any { 2, 3 } },
    { "abcd,dbe->eca", any { 2, 3, 2, 2 }, any { 2, 3, 2 } },
    { "ij,jk->ik", any { 2, 0 }, any { 0, 3 } },
  },
  {
    ops = "attention",
    dtypes = "float64 float32",
    { any { 2, 3, 4 }, any { 2, 5, 4 }, any { 2, 5, 2 }, dtypes = FLOATS },
    { any { 3, 4 }, any { 5, 4 }, any { 5, 2 }, causal = true, scale = 0.3 },
    { any { 4, 2 }, any { 2, 2 }, any { 2, 3 }, causal = true }, -- the first queries see no key
    { any { 2, 2, 3, 2 }, any { 2, 1, 4, 2 }, any { 4, 2 }, mask = mask { 2, 3, 4 } },
    { any { 3, 2 }, any { 4, 2 }, any { 2, 4, 2 }, mask = any { 2, 1, 4 }, causal = true },
    { any { 2, 2 }, any { 2, 2 }, any { 2, 2 }, mask = values({ 2, 2 }, { 0, 0, 1, 0 }):as "bool", dtypes = FLOATS },
    { any { 2, 3 }, any { 5, 3 }, any { 5, 2 }, key_length = 3, causal = true },
    { any { 3, 2, 2, 3 }, any { 3, 2, 4, 3 }, any { 3, 2, 4, 2 }, key_length = values({ 3 }, { 3, 0, 4 }):as "int32" },
    { any { 0, 4 }, any { 5, 4 }, any { 5, 2 } },
    { any { 3, 4 }, any { 0, 4 }, any { 0, 2 } },
    { any { 2, 3, 67, 19 }, any { 2, 3, 131, 19 }, any { 2, 3, 131, 23 }, causal = true, dtypes = "float32" },
  },
}
