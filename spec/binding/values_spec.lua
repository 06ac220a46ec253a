local ty = require "tycho"
local expect = require "spec.support.expect"

local function of(dtype, values) return ty.tensor(values or { 1 }, { dtype = dtype }) end

describe("ty.tensor", function()
  it("makes float32 of any numbers and bool of booleans, shaped as they nest", function()
    local x = ty.tensor { { 1, 2, 3 }, { 4, 5, 6.5 } }
    assert.same({ { 2, 3 }, "float32", "cpu:0", 2, 6, 2 }, { x.shape, x.dtype, x.device, x.ndim, x.size, #x })
    assert.equal("bool", ty.tensor({ true, false }).dtype)
    assert.same({ 2, 0 }, ty.tensor({ {}, {} }).shape)
    expect.error("no length", function() return #ty.tensor(1) end)
  end)

  it("holds each dtype's extremes, and gives them back as Lua values and as bytes", function()
    for dtype, case in pairs {
      int8 = { "i1", -128, 127 }, int16 = { "i2", -32768, 32767 }, int32 = { "i4", -1 << 31, (1 << 31) - 1 },
      int64 = { "i8", math.mininteger, math.maxinteger }, uint8 = { "I1", 0, 255 }, uint16 = { "I2", 0, 65535 },
      uint32 = { "I4", 0, (1 << 32) - 1 }, uint64 = { "I8", 0, 0xffffffffffffffff },
      float32 = { "f", 2 ^ -149, -2 ^ 127 }, float64 = { "d", 2 ^ -1074, 0.1 },
    } do
      local format, low, high = table.unpack(case)
      local x, bytes = of(dtype, { low, high }), string.pack(format:rep(2), low, high)
      assert.same({ low, high }, x:totable())
      assert.equal(math.type(high), math.type(x:item(2)))
      assert.equal(bytes, x:tobytes())
      assert.same({ { low }, { high } }, ty.frombytes(bytes, dtype, { 2, 1 }):totable())
    end
    assert.equal(string.pack("I2I2", 0x3c00, 0x7bff), of("float16", { 1, 65504 }):tobytes())
    assert.equal(string.pack("I2", 0xbf80), of("bfloat16", { -1 }):tobytes())
    assert.equal("\0\1", ty.frombytes("\0\7", "bool"):tobytes())
  end)

  it("refuses a number that its dtype would change, and asks for a dtype when the default would round", function()
    expect.error("dtype", ty.tensor, { 16777217 })
    expect.error("dtype", ty.full, { 1 }, 16777217)
    expect.error("int8 cannot hold 128", of, "int8", { 128 })
    expect.error("uint8 cannot hold -1", of, "uint8", { -1 })
    expect.error("int64 cannot hold 1.5", of, "int64", { 1.5 })
    expect.values({ 16777216 }, of("float32", { 16777217 }), 0)
  end)

  it("refuses ragged, mixed, holed, keyed or endless tables, and says where", function()
    local endless, long = {}, ty.range(1, 100):totable()
    endless[1], long.dtype = endless, "int8"
    expect.error("at [2], a row has 1", ty.tensor, { { 1, 2 }, { 3 } })
    expect.error("at [2, 1]", ty.tensor, { { 1 }, { "2" } })
    expect.error("boolean", ty.tensor, { 1, true })
    expect.error("ty.stack", ty.tensor, { ty.tensor(1) })
    expect.error("holes", ty.tensor, { [1] = 1, [3] = 3 })
    expect.error("'dtype'", ty.tensor, { 1, 2, dtype = "int8" })
    expect.error("'dtype'", ty.tensor, long)
    expect.error("rank", ty.tensor, endless)
  end)

  it("copies a tensor, in another dtype if asked", function()
    local copy = of("int8", ty.tensor { 1.5, -2 })
    assert.same({ "int8", { 1, -2 } }, { copy.dtype, copy:totable() })
  end)
end)

describe("Reading a tensor", function()
  it("gives a Lua value from item, by positions or for the only element", function()
    local x = ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }):transpose()
    assert.same({ 4, 6, 3 }, { x:item(1, 2), x:item(-1, -1), x:item(3.0, 1) })
    assert.same({ 7, true }, { of("int8", { { 7 } }):item(), x:gt(0):all():item() })
    expect.error("[3, 2]", ty.item, x)
    expect.error("position 4", ty.item, x, 4, 1)
    expect.error("too many", ty.item, x, 1, 1, 1)
  end)

  it("gives a view's elements in row-major order", function()
    assert.equal("\1\3\2\4", of("uint8", { { 1, 2 }, { 3, 4 } }):transpose():tobytes())
  end)

  it("gives a shape that is the reader's own, and no field can be set", function()
    local x = ty.ones { 2 }
    x.shape[1] = 5
    assert.same({ 2 }, x.shape)
    expect.error("'shape'", function() x.shape = { 1, 2 } end)
  end)
end)

describe("Promotion", function()
  it("between tensors is PyTorch's", function()
    for _, case in ipairs {
      { "bool", "int8", "int8" }, { "uint8", "int8", "int16" }, { "uint8", "int32", "int32" },
      { "int32", "int64", "int64" }, { "int64", "float16", "float16" }, { "float16", "bfloat16", "float32" },
      { "bfloat16", "float32", "float32" }, { "float32", "float64", "float64" },
    } do
      local a, b, both = table.unpack(case)
      assert.same({ both, both }, { (of(a) + of(b)).dtype, (of(b) * of(a)).dtype })
    end
    expect.error("no common dtype", ty.add, of "uint64", of "int64")
  end)

  it("lets a number or a rank-0 tensor keep a tensor's dtype, unless it is of a higher kind", function()
    assert.equal("int8", (of "int8" + 1).dtype)
    assert.equal("float16", (2.5 * of "float16").dtype)
    assert.equal("float16", (of "float16" + of("float64", 1)).dtype)
    assert.equal("float32", (of "int64" * 0.5).dtype)
    assert.equal("float64", (of "int64" * of("float64", 1)).dtype)
    assert.equal("int64", (of "bool" + 1).dtype)
    expect.values({ 1 + 0.1 }, of "float64" + 0.1, 0)
    expect.values({ 1 + 0.1 }, of "float64" + { 0.1 }, 0)
  end)

  it("compares a narrow integer with any number by value", function()
    expect.values({ true }, of("uint8", { 200 }):lt(300))
    expect.values({ true }, of("uint8", { 200 }):gt(-1))
    expect.values({ false }, of("uint8", { 44 }):eq(300))
  end)
end)

describe("Operators", function()
  it("broadcast, take a number on either side, and round as Lua's do", function()
    local lefts, rights = { -7.5, 7.5, 4 }, { 2, -2 }
    for _, symbol in ipairs { "+", "-", "*", "/", "//", "%", "^" } do
      local apply = load("local a, b = ... return a " .. symbol .. " b")
      local table_of = apply(ty.tensor(lefts):unsqueeze(2), ty.tensor(rights))
      for i, a in ipairs(lefts) do
        expect.values({ apply(a, 2), apply(a, -2) }, table_of[i])
        expect.values(apply(a, 2), apply(ty.tensor(a), 2))
        expect.values(apply(a, 2), apply(a, ty.variable(2)))
      end
    end
    expect.values({ -1 }, -of "int8")
  end)

  it("divide integers truly with /", function()
    local half = of "int64" / 2
    assert.same({ "float32", { 0.5 } }, { half.dtype, half:totable() })
  end)

  it("& | and ~ are logic on bools and bits on integers, and refuse floats", function()
    local a, b = ty.tensor { true, true, false }, ty.tensor { true, false, false }
    expect.values({ true, false, false }, a & b)
    expect.values({ true, true, false }, a | b)
    expect.values({ false, true, false }, a ~ b)
    expect.values({ false, false, true }, ~a)
    expect.values({ 254 }, ~of "uint8")
    expect.error("float32", function() return ty.ones { 1 } & 1 end)
  end)

  it("< and <= give booleans for one element, and raise otherwise", function()
    local one, two = ty.tensor { 1 }, ty.tensor(2)
    assert.same({ true, false, true, true, false }, { one < two, two <= one, one <= 1, 3 > two, one < 0 / 0 })
    expect.error("x:lt(y)", function() return ty.ones { 2 } < 1 end)
  end)

  it("== is identity, while eq, ne, lt, le, gt and ge compare each element", function()
    local x = ty.tensor { 1, 2, 3 }
    assert.is_false(x == x:clone())
    local answers = { eq = "\0\1\0", ne = "\1\0\1", lt = "\1\0\0", le = "\1\1\0", gt = "\0\0\1", ge = "\0\1\1" }
    for name, expected in pairs(answers) do
      assert.same({ "bool", expected }, { x[name](x, 2).dtype, x[name](x, 2):tobytes() })
    end
  end)
end)
