local expect = require "spec.support.expect"
local files = require "spec.support.files"
local ty = require "tycho"
local shell = require "spec.support.shell"

-- NaN equals nothing, so it is compared as a word.
local NAN = "NaN"

local function reads(rows, names, text, options)
  local matrix, found_names = ty.decode(text, "csv", options)
  local found = matrix:totable()
  for _, row in ipairs(found) do
    for i, value in ipairs(row) do
      if value ~= value then row[i] = NAN end
    end
  end
  assert.same({ rows, names }, { found, found_names }, text)
  assert.equal(options and options.dtype or "float64", matrix.dtype)
end

local function refuses(message, text, options) expect.error(message, ty.decode, text, "csv", options) end

describe("reading CSV", function()
  local rows, names = { { 1.5, -2 }, { 3, 4000 } }, { "a", "b" }

  for form, text in pairs {
    ["plain text"] = "a,b\n1.5,-2\n3,4e3\n",
    ["no last line end"] = "a,b\n1.5,-2\n3,4000",
    ["a byte-order mark and CRLF"] = "\xef\xbb\xbfa,b\r\n1.5,-2\r\n3,4000\r\n",
    ["lone carriage returns"] = "a,b\r1.5,-2\r3,4000\r",
    ["quotes"] = '"a";"b"\n"1.5";" -2 "\n"3";"4000"\n',
    ["blank lines"] = "\n\na,b\n\n1.5,-2\n  \n3,4000\n\n",
    ["spaces"] = "a , b\n +1.5 ,\t-2\n3., 4E+3\n",
    ["tabs"] = "a\tb\n1.5\t-2\n3\t4000\n",
    ["decimal commas"] = "a;b\n1,5;-2\n3;4.000\n",
    ["thousands separators"] = 'a,b\n1.5,\u{2212}2\n3,"4,000"\n',
    ["a spreadsheet's padding"] = "a,b,,\n1.5,-2,,\n3,4000,,\n,,,\n,,,\n",
    ["Excel's sep line"] = "sep=|\r\na|b\r\n1.5|-2\r\n3|4000\r\n",
  } do
    it("takes " .. form, function() reads(rows, names, text) end)
  end

  it("takes gzip", function() reads(rows, names, files.gzip "a,b\n1.5,-2\n3,4000\n") end)

  it("takes rows and cells longer than it reads at a time", function()
    local matrix = ty.decode(('7,"' .. ("x,\n"):rep(20000) .. '",8\r\n'):rep(3), "csv", { columns = { 1, 3 } })
    assert.same({ { 7, 8 }, { 7, 8 }, { 7, 8 } }, matrix:totable())
    refuses("line 30001, column 1", ("1,2\r\n"):rep(30000) .. "x,2\r\n")
  end)

  it("gives NaN for an empty cell, and knows the usual words", function()
    reads({ { 1, NAN }, { NAN, NAN }, { NAN, 2 } }, nil, "1,\n,\n,2\n")
    reads({ { NAN, NAN, NAN, -math.huge, 1, 0 } }, nil, "NaN,NA,#N/A,-Inf,True,false")
    reads({ { 1 }, { NAN } }, nil, '1\n""\n')
  end)

  it("tells a header from data, or asks", function()
    reads({ { 1, 2 } }, nil, "1,2\n")
    reads({}, names, "a,b\n")
    reads({ { 0, 2 } }, { "", 'x, "y"' }, ',"x, ""y"""\n0,2\n')
    reads({ { 3, 4 } }, { "1", "2" }, "1,2\n3,4\n", { header = true })
    reads({ { 1 }, { 2 } }, nil, "1,cat\n2,dog\n", { columns = { 1 } })
    refuses("line 1, column 1: 'id' is text in a row of numbers", "id,2024\n1,2\n")
    refuses("give header = true", "id,2024\n1,2\n", { columns = { 2 } })
    refuses("line 1, column 1: 'a' is not a number", "a,b\n1,2\n", { header = false })
  end)

  it("chooses columns by name or position, and ignores the text in others", function()
    local text = 'x,note,y\n1,"a; b\nc",2\n3,\xe9,4\n'
    reads({ { 2, 1 }, { 4, 3 } }, { "y", "x" }, text, { columns = { "y", 1 } })
    reads({ { 2 }, { 4 } }, { "y" }, text, { columns = { -1 } })
    refuses("no column is named 'z'; line 1 has 'x' 'note' 'y'", text, { columns = { "z" } })
    refuses("outside the 3 of line 1", text, { columns = { 4 } })
    refuses("positions start at 1", text, { columns = { 0 } })
    refuses("2 columns are named 'a'", "a,a\n1,2\n", { columns = { "a" } })
  end)

  it("keeps integers exact", function()
    local text = "9007199254740993,-9223372036854775808,9.223372036854775807e18,3.000"
    reads({ { (1 << 53) + 1, math.mininteger, math.maxinteger, 3 } }, nil, text, { dtype = "int64" })
    reads({ { 0xffffffffffffffff } }, nil, "18446744073709551615", { dtype = "uint64" })
    reads({ { true, false } }, nil, "1,FALSE", { dtype = "bool" })
    refuses("would round 9007199254740993; give a dtype", text)
    reads({ { 2.0 ^ 53 } }, nil, "9007199254740993", { dtype = "float64" })
  end)

  it("refuses a value that the dtype cannot hold", function()
    for _, case in ipairs {
      { "int64", "9223372036854775808" },
      { "int64", "-9223372036854775809" },
      { "int64", "1.0000000000000000000001" },
      { "uint64", "18446744073709551616" },
      { "uint8", "-1" },
      { "int32", "1.5" },
      { "int32", "nan" },
      { "bool", "2" },
      { "float16", "70000" },
      { "float64", "1e999" },
    } do
      refuses(("line 1, column 1: %s cannot hold %s"):format(case[1], case[2]), case[2], { dtype = case[1] })
    end
    refuses("line 1, column 2: int8 cannot hold an empty cell", "1,,3", { dtype = "int8" })
  end)

  it("rounds as Lua does", function()
    local cells = "0.1 1e22 1e23 8.41e21 123456.789e-25 0.30000000000000004 9007199254740993.0 4.9e-324 1e-400 "
      .. "1.7976931348623157e308 0.000000000000000000000000000001 3.14159265358979323846264338327950288"
    for cell in cells:gmatch "%S+" do
      reads({ { tonumber(cell), -tonumber(cell) } }, nil, cell .. ",-" .. cell)
    end
  end)

  it("never guesses between a decimal mark and a thousands separator", function()
    reads({ { 1.234, 5 } }, nil, "1.234,5")
    reads({ { 1.234, 0.125 } }, nil, "1,234;0,125")
    reads({ { 1234, 1234567 } }, nil, "1,234;1,234,567")
    refuses("line 2, column 2: '1,234' may have a decimal mark or a thousands separator; give decimal", "a;b\n5;1,234")
    refuses("'1.234' may have a decimal mark", "1.234;5")
    reads({ { 1.234, 5 } }, nil, "1,234;5", { decimal = "," })
    reads({ { 1234, 5 } }, nil, "1,234;5", { decimal = "." })
    reads({ { 1234, 5 } }, nil, "1.234;5", { thousands = "." })
    refuses("line 2, column 1: '2.5' has another decimal mark than '1,5' on line 1", "1,5;1\n2.5;1")
    refuses("'1 234,5' is not a number; give the option thousands", "1;2\n1 234,5;2")
    reads({ { 1234.5, 2000 } }, nil, "1 234,5;2\u{a0}000", { thousands = " " })
    reads({ { 1.5 }, { 2.5 } }, nil, "1,5\n2,5", { delimiter = ";" })
  end)

  it("skips a title when told, and says when to", function()
    local text = 'The "first report\r\n\r\na;b\r\n1;2\r\n'
    reads({ { 1, 2 } }, names, text, { skip = 2 })
    refuses("if the table starts at line 3 give skip = 2", (text:gsub('"', "")))
  end)

  it("names the line of what is wrong", function()
    refuses("line 4 has 1 cell, but line 1 has 2", "a,b\r\n1,2\r\n\r\n3\r\n")
    refuses("line 2 has 3 cells, but line 1 has 2", "1,2\n3,4,5\n")
    refuses("line 4, column 2: '5%' is not a number", 'a,b\n"x\ny",2\nz,5%\n', { columns = { "b" } })
    refuses("line 2, column 2: '0x10' is not a number", "1,2\n3,0x10\n")
    refuses("line 2, column 2: '4' is not a number", "1,2\n3,4\0005\n")
    refuses("line 2, column 2: a quote is never closed", '1,2\n3,"4\n')
    refuses("line 2, column 1: a stray quote", '1,2\n3"x,4\n')
    refuses("UTF-16", "\xff\xfe1\0")
    refuses("there are no rows", "\n\n")
  end)

  it("refuses options that make no sense", function()
    refuses("the delimiter must be", "1", { delimiter = "1" })
    refuses("delimiter must be one ASCII character", "1", { delimiter = ", " })
    refuses("decimal and thousands must differ", "1", { decimal = ",", thousands = "," })
    refuses("skip may not be negative", "1", { skip = -1 })
    refuses("columns is empty", "1", { columns = {} })
    refuses("header must be a boolean", "1", { header = 1 })
    refuses("unknown dtype 'int'", "1", { dtype = "int" })
  end)
end)

describe("writing CSV", function()
  it("writes short numbers, and quotes the names that need it", function()
    local x = ty.tensor { { 0.1, -2 }, { 0 / 0, 1 / 0 } }
    assert.equal('a,"b, ""c"""\n0.1,-2\nnan,inf\n', ty.encode(x, "csv", { names = { "a", 'b, "c"' } }))
    assert.equal("0.1;-2\nnan;inf\n", ty.encode(x, "csv", { delimiter = ";" }))
    assert.equal("1\n0\n", ty.encode(ty.tensor { true, false }, "csv"))
    assert.equal("a,b\n", ty.encode(ty.zeros { 0, 2 }, "csv", { names = { "a", "b" } }))
  end)

  it("writes every dtype so that it reads back exactly", function()
    for dtype, about in pairs(files.dtypes) do
      reads({ about.values }, nil, ty.encode(ty.tensor({ about.values }, { dtype = dtype }), "csv"), { dtype = dtype })
    end
    for _, dtype in ipairs { "float16", "bfloat16", "float32", "float64" } do
      local x = (ty.range(1, 5000):astype "float64" / 7):astype(dtype)
      assert.equal(x:tobytes(), ty.decode(ty.encode(x, "csv"), "csv", { dtype = dtype }):tobytes())
    end
  end)

  it("refuses what is no table", function()
    expect.error("not the shape [1, 1, 1]", ty.encode, ty.zeros { 1, 1, 1 }, "csv")
    expect.error("1 names for 2 columns", ty.encode, ty.zeros { 1, 2 }, "csv", { names = { "a" } })
    expect.error("the empty shape [0, 2]", ty.encode, ty.zeros { 0, 2 }, "csv")
  end)
end)

describe("CSV in a locale with a decimal comma", function()
  it("is read and written with points", function()
    files.in_folder(function(folder)
      files.comma_locale(folder)
      local script = [[
        local ty = require "tycho"
        assert(os.setlocale("comma", "numeric"))
        io.write(ty.encode(ty.decode("1.5,0.30000000000000004", "csv"), "csv"), ("%.1f"):format(1 / 2))
      ]]
      local output = shell.output(("LOCPATH=%s scripts/lua %s"):format(folder, files.write(folder .. "/s.lua", script)))
      assert.equal("1.5,0.30000000000000004\n0,5", output)
    end)
  end)
end)
