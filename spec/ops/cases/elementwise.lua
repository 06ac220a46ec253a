local dtypes = require "spec.ops.reference.dtypes"
local inputs = require "spec.ops.inputs"

local ALL, FLOATS, INTEGERS, NUMBERS = dtypes.ALL, dtypes.FLOATS, dtypes.INTEGERS, dtypes.NUMBERS
local any, edges, mask, nonzero = inputs.any, inputs.edges, inputs.mask, inputs.nonzero
local positive, ties, values, wide = inputs.positive, inputs.ties, inputs.values, inputs.wide

local function unary(ops, taken, domain)
  return {
    ops = ops,
    dtypes = taken,
    { domain { 3, 7 } },
    { domain {} },
    { domain { 2, 0 }, dtypes = taken:match "%S+" },
    { edges { 12 } },
    { domain { 67 }, dtypes = taken:find "float" and "float32" or "uint8" },
  }
end

-- The second operand comes from `right`, which keeps divisors and exponents legal.
local function binary(ops, taken, left, right)
  local first = taken:match "%S+"
  return {
    ops = ops,
    dtypes = taken,
    { left { 3, 7 }, right { 3, 7 } },
    { left { 2, 1, 3 }, right { 4, 1 } },
    { left { 19 }, 3, dtypes = taken:gsub("bool", "") },
    { 3, right { 19 }, dtypes = first },
    { left {}, right {}, dtypes = first },
    { left {}, right { 5 }, dtypes = first },
    { left { 0, 3 }, right { 3 }, dtypes = first },
  }
end

local function conversions()
  local group = { ops = "astype", dtypes = ALL }
  for target in ALL:gmatch "%S+" do
    group[#group + 1] = { edges { 12 }, dtype = target }
    group[#group + 1] = { wide { 3, 13 }, dtype = target }
    group[#group + 1] = { any { 3 }, dtype = target, dtypes = "float32" }
    group[#group + 1] = { edges { 67 }, dtype = target, dtypes = "float32" }
  end
  return group
end

-- uint64 has no dtype in common with the signed integers.
local function promotions()
  local group = { ops = "add lt" }
  for other in ALL:gmatch "%S+" do
    local partners = other == "uint64" and ALL:gsub(" int%d+", "") or ALL
    if other:find "^int" then partners = ALL:gsub("uint64", "") end
    group[#group + 1] = { any { 3 }, ties({ 3 }):as(other), dtypes = partners }
    group[#group + 1] = { any { 3 }, ties({}):as(other), dtypes = partners }
  end
  return group
end

return {
  unary("neg abs sign floor ceil round relu", NUMBERS, any),
  unary("exp expm1 sin cos tanh erf sigmoid silu softplus gelu gelu_tanh isnan isinf", ALL, any),
  unary("log log1p sqrt rsqrt", ALL, positive),
  unary("tan", ALL, function(shape) return values(shape, { 1, 0, 3, 4, 6 }) end),
  unary("bnot", INTEGERS .. " bool", wide),
  unary("clone", ALL, any),

  binary("add mul minimum maximum", ALL, any, any),
  binary("eq ne lt le gt ge", ALL, ties, ties),
  binary("sub", NUMBERS, any, any),
  binary("div atan2", ALL, any, nonzero),
  binary("floor_div mod", NUMBERS, any, nonzero),
  binary("pow", NUMBERS, positive, positive),
  binary("band bor bxor", INTEGERS .. " bool", wide, wide),
  binary("relu_gradient gelu_gradient fade", ALL, any, any),

  { ops = "add mul div atan2 minimum maximum eq ne lt le gt ge", dtypes = ALL, { edges { 12, 1 }, edges { 12 } } },
  { ops = "sub", dtypes = NUMBERS, { edges { 12, 1 }, edges { 12 } } },
  { ops = "floor_div mod pow", dtypes = FLOATS, { edges { 12, 1 }, edges { 12 } } },
  { ops = "floor_div mod", dtypes = INTEGERS, { edges { 12, 1 }, values({ 5 }, { 1, -1, 2, -7, 100 }) } },
  -- One divisor or exponent for all the elements takes another way.
  {
    ops = "floor_div mod",
    dtypes = INTEGERS,
    { wide { 131 }, 7 },
    { edges { 67 }, 2 },
    { wide { 67 }, 64 },
    { edges { 67 }, 127 },
    { wide { 67 }, 1 },
    { wide { 67 }, 32767, dtypes = "int16 int32" },
    { edges { 67 }, math.maxinteger, dtypes = "int64" },
    { wide { 20011 }, 100, dtypes = "int8 int32" },
  },
  { ops = "pow", dtypes = FLOATS, gradient = false, { edges { 37 }, 0.5 }, { edges { 37 }, -1 } },
  { ops = "pow", dtypes = FLOATS, gradient = false, { edges { 37 }, 2 }, { edges { 37 }, 3 } },
  {
    ops = "pow",
    dtypes = FLOATS,
    { wide { 21 }, positive { 21 }, dtypes = INTEGERS },
    { positive { 21 }, any { 21 } },
    { values({ 4 }, { 0, -1.5, 2, -0.5 }), 2 },
    { values({ 4 }, { 0, -1.5, 2, -0.5 }), 0 },
    { values({ 6, 1 }, { 0.0, -0.0, -1.5, 2, -0.25, 7 }), values({ 6 }, { 0.5, -1, 4, 5, -3, 1.7 }), gradient = false },
    { positive { 5 }, -0.5, dtypes = NUMBERS },
  },
  { ops = "add mul div", dtypes = ALL, { positive { 5 }, 0.1 }, { 0.1, positive {} } },

  promotions(),
  conversions(),

  {
    ops = "where",
    dtypes = ALL,
    { mask { 3, 7 }, any { 3, 7 }, any { 3, 7 } },
    { mask { 2, 1, 1 }, any { 3, 1 }, any { 4 } },
    { mask { 12 }, edges { 12 }, 1 },
    { mask {}, any {}, any {} },
    { mask { 0 }, any { 1 }, any { 2, 0 } },
    { mask { 5 }, 0.5, any { 5 } },
  },
  {
    ops = "bound",
    dtypes = NUMBERS,
    { any { 3, 7 }, any { 3, 1 }, any { 7 } },
    { edges { 12, 1, 1 }, edges { 12, 1 }, values({ 2 }, { 1, 3 }) },
    { edges { 12 }, values({}, { 1 }), edges { 12, 1 } },
    { edges { 37 }, -1, 2, dtypes = FLOATS, gradient = false },
    { edges { 37 }, 2, -1, dtypes = FLOATS, gradient = false },
  },
  {
    ops = "clamp",
    dtypes = NUMBERS,
    { any { 3, 7 }, min = 0, max = 1, dtypes = ALL },
    { any { 3, 7 }, min = any { 7 } },
    { any { 3, 7 }, max = 0.5 },
    { any {}, min = any {}, max = any { 0 } },
    { edges { 12 }, min = 1 },
    { edges { 12 }, max = 1 },
  },

  -- Past the program kernel's blocks, runs and transposing tiles, and large enough for threads.
  {
    ops = "add",
    dtypes = "float32 float16 int16",
    { any { 300007 }, any { 300007 } },
    { any { 541, 557 }, any { 541, 557 } },
    { any { 4099, 67 }, any { 67 } },
    { any { 23, 301 }, any { 23, 1 } },
    { any { 5, 53, 1031 }, any({ 53, 1 }):as "float64", dtypes = "float32" },
    { any { 2, 3, 2, 3, 2, 3, 2, 5 }, any { 3, 1, 3, 1, 3, 1, 5 }, dtypes = "float32" },
  },
  { ops = "exp gelu", dtypes = "float32 bfloat16", { any { 263, 769 } } },
  { ops = "where", dtypes = "float32", { mask { 263, 769 }, any { 769 }, any { 263, 769 } } },
  { ops = "clone", dtypes = "float64 float32 float16 uint8", { any { 1153, 1171 } }, { any { 67, 5, 131 } } },
  { ops = "clone", dtypes = "float32 float16 uint8", { wide { 3, 67 } }, { wide { 67, 3 } }, { wide { 17, 19 } } },
  {
    ops = "eq lt ge",
    dtypes = "float64 float32 int64 int16",
    { ties { 131 }, ties { 131 } },
    { edges { 131 }, 1 },
    { 1, edges { 131 } },
  },
  { ops = "isnan isinf", dtypes = FLOATS, { edges { 131 } } },
  { ops = "add minimum lt ne", dtypes = INTEGERS, { wide { 131 }, wide { 131 } } },
  { ops = "astype", dtypes = "float32 float64", { any { 601 }, dtype = "int64" } },
  { ops = "astype", dtypes = "float32 uint8", { wide { 263, 769 }, dtype = "float16" } },
}
