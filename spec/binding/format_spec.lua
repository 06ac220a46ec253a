-- The expected values are what NumPy's str() gives at a line width of 80, where NumPy has the case.
local ty = require "tycho"

local nan, inf = 0 / 0, math.huge

local function values_of(x)
  return (tostring(x):match "^(.*)%s%(.*%)$")
end

local function lines(...)
  return table.concat({ ... }, "\n")
end

local function counting(shape, count)
  return ty.range(1, count, { dtype = "int32" }):reshape(shape)
end

describe("tostring", function()
  for _, case in ipairs {
    { "float32", { 1, 2, 3 }, "[1. 2. 3.]" },
    { "float32", { 0.1, -12.25, 3 }, "[  0.1  -12.25   3.  ]" },
    { "float32", { 1 / 3, 0.0, -0.0 }, "[ 0.33333334  0.         -0.        ]" },
    { "float64", { math.pi, 1 / 3 }, "[3.14159265 0.33333333]" },
    { "float64", { 0.1 + 0.2, 0.9999999999 }, "[0.3 1. ]" },
    { "float16", { 0.1, 3.14159 }, "[0.1  3.14]" },
    { "float16", { 65504 }, "[6.55e+04]" },
    { "bfloat16", { 0.1, 3.14159 }, "[0.1  3.14]" },
    { "float32", { 1e-4 }, "[0.0001]" },
    { "float32", { 1e-5, 2.5e-5 }, "[1.0e-05 2.5e-05]" },
    { "float32", { 1, 1000 }, "[   1. 1000.]" },
    { "float32", { 1, -1001 }, "[ 1.000e+00 -1.001e+03]" },
    { "float16", { 1.077e-4, 4.947e-5 }, "[1.077e-04 4.947e-05]" },
    { "float16", { 4112 }, "[4.11e+03]" },
    { "float32", { 1e10 }, "[1.e+10]" },
    { "float32", { 1e-45 }, "[1.e-45]" },
    { "float64", { 1e300, 1, 0 }, "[1.e+300 1.e+000 0.e+000]" },
    { "float32", { nan, 1.5, -inf, inf }, "[ nan  1.5 -inf  inf]" },
    { "float32", { -nan, nan }, "[nan nan]" },
    { "float32", { 1e20, nan }, "[1.e+20    nan]" },
    { "bool", { true, false }, "[ true false]" },
    { "int8", { -128, 7 }, "[-128    7]" },
    { "int64", { math.mininteger, (1 << 53) + 1 }, "[-9223372036854775808     9007199254740993]" },
    { "uint64", { -1, math.mininteger }, "[18446744073709551615  9223372036854775808]" },
    { "float32", 21, "21.0" },
    { "float32", 0.1, "0.1" },
    { "float32", 1e-7, "1e-07" },
    { "float32", -inf, "-inf" },
    { "float64", math.pi, "3.141592653589793" },
    { "float64", 1.5e300, "1.5e+300" },
    { "bool", false, "false" },
    { "uint64", -2, "18446744073709551614" },
  } do
    local dtype, data, expected = table.unpack(case)
    it(("writes %s as %s"):format(dtype, expected), function()
      assert.equal(expected, values_of(ty.tensor(data, { dtype = dtype })))
    end)
  end

  it("labels the values, beside one line and under several", function()
    assert.equal("[1. 2.] (float32 [2] on cpu:0)", tostring(ty.tensor { 1, 2 }))
    assert.equal("2.5 (float32 [] on cpu:0)", tostring(ty.tensor(2.5)))
    assert.equal("[] (float32 [2, 0, 3] on cpu:0)", tostring(ty.zeros { 2, 0, 3 }))
    assert.equal("[1. 2.] (variable float32 [2] on cpu:0)", tostring(ty.variable { 1, 2 }))
    assert.equal(lines("[[1 2]", " [3 4]]", "(int32 [2, 2] on cpu:0)"), tostring(counting({ 2, 2 }, 4)))
  end)

  it("follows a view's strides", function()
    assert.equal(lines("[[1 4]", " [2 5]", " [3 6]]"), values_of(counting({ 2, 3 }, 6):transpose()))
  end)

  it("puts a blank line between blocks for each axis that they span", function()
    local expected = lines("[[[[1 2]]", "", "  [[3 4]]]", "", "", " [[[5 6]]", "", "  [[7 8]]]]")
    assert.equal(expected, values_of(counting({ 2, 2, 1, 2 }, 8)))
  end)

  it("wraps a long row under its first element", function()
    local first = "[[ 1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25"
    assert.equal(lines(first, "  26 27 28]]"), values_of(counting({ 1, 28 }, 28)))
  end)

  it("summarises more than a thousand elements", function()
    assert.is_nil(tostring(counting({ 1000 }, 1000)):find("...", 1, true))
    assert.equal("[   1    2    3 ...  999 1000 1001]", values_of(counting({ 1001 }, 1001)))
    local expected = lines("[[   1    2]", " [   3    4]", " [   5    6]", " ...")
      .. lines("", " [1995 1996]", " [1997 1998]", " [1999 2000]]")
    assert.equal(expected, values_of(counting({ 1000, 2 }, 2000)))
  end)

  it("reads only what it shows, and shows at most a thousand elements at any rank", function()
    for rank = 1, 8 do
      local shape = {}
      for axis = 1, rank do
        shape[axis] = rank == 1 and 1 << 50 or 101
      end
      local vast, allocations = ty.tensor(7):broadcast_to(shape), ty.memory().allocations
      local _, shown = values_of(vast):gsub("7%.", "")
      assert.is_true(shown >= 6 and shown <= 1000)
      assert.equal(allocations, ty.memory().allocations)
    end
  end)

  it("names a freed or donated tensor, and does not take up a donation", function()
    local freed, donor = ty.ones { 2 }, ty.ones({ 2 }):donate()
    freed:free()
    assert.equal("(freed tensor)", tostring(freed))
    assert.equal("[1. 1.]", values_of(donor))
    ty.exp(donor)
    assert.equal("(donated tensor)", tostring(donor))
  end)
end)
