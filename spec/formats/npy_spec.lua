local expect = require "spec.support.expect"
local files = require "spec.support.files"
local ty = require "tycho"

local function decode(bytes) return ty.decode(bytes, "npy") end

describe("npy", function()
  for dtype, about in pairs(files.dtypes) do
    if about.npy then
      it("reads " .. dtype .. " in both byte orders and every version, and writes it", function()
        for version = 1, 3 do
          for order in ("<>"):gmatch "." do
            local bytes = files.npy(order .. about.npy, "(2,)", files.data_of(dtype, order), version)
            files.assert_tensor(dtype, { 2 }, about.values, decode(bytes))
          end
        end
        local descr = (about.npy:find "1" and "|" or "<") .. about.npy
        local header = ("{'descr': '%s', 'fortran_order': False, 'shape': (2,), }"):format(descr)
        local expected = files.npy_with(header .. (" "):rep(117 - #header) .. "\n", files.data_of(dtype, "<"))
        assert.equal(expected, ty.encode(ty.tensor(about.values, { dtype = dtype }), "npy"))
      end)
    end
  end

  it("reads Fortran order", function()
    local header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2), }"
    local x = decode(files.npy_with(header, files.pack(">i2", { 1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12 })))
    assert.same({ 2, 3, 2 }, x.shape)
    assert.same({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }, x:flatten():totable())
  end)

  it("reads scalars, empty arrays, any true byte and gzip", function()
    files.assert_tensor("uint8", {}, 7, decode(files.npy("|u1", "()", "\7")))
    files.assert_tensor("float32", { 0, 3 }, {}, decode(files.npy("<f4", "(0, 3)", "")))
    assert.equal("\1\0", decode(files.npy("|b1", "(2,)", "\xff\0")):tobytes())
    assert.same({ 7 }, decode(files.gzip(files.npy("|u1", "(1,)", "\7"))):totable())
  end)

  it("reads the headers of Python 2 and of other writers", function()
    local bytes = files.npy_with('{ "shape":(1L,2L) ,"fortran_order" :False,"descr":"u1"}', "\1\2")
    files.assert_tensor("uint8", { 1, 2 }, { { 1, 2 } }, decode(bytes))
  end)

  it("names what is wrong with a damaged or foreign file", function()
    for message, bytes in pairs {
      ["not an npy file"] = "\x80\4pickled",
      ["npy version 4.0"] = files.npy("|u1", "()", "x", 4),
      ["no dtype for NumPy's '|O'"] = files.npy("|O", "()", "x"),
      ["no dtype for NumPy's '<c8'"] = files.npy("<c8", "()", "12345678"),
      ["no structured dtypes"] = files.npy_with("{'descr': [('a', '<f4')]}", ""),
      ["the header lacks 'fortran_order'"] = files.npy_with("{'descr': '|u1', 'shape': ()}", "x"),
      ["repeated key 'shape'"] = files.npy_with("{'shape': (), 'shape': ()}", "x"),
      ["expected a dimension"] = files.npy("|u1", "(-1,)", "x"),
      ["expected a comma"] = files.npy("|u1", "(1 1)", "x"),
      ["too many elements"] = files.npy("|u1", "(99999999999999999999,)", "x"),
      ["the rank is above the greatest"] = files.npy("|u1", "(1,1,1,1,1,1,1,1,1)", "x"),
      ["cut short: the data takes 8 bytes"] = files.npy("<f4", "(2,)", "1234"),
      ["more bytes than the header accounts for"] = files.npy("|u1", "()", "xx"),
    } do
      expect.error(message, decode, bytes)
    end
  end)

  it("refuses to write bfloat16", function()
    local x = ty.tensor(1, { dtype = "bfloat16" })
    expect.error("NumPy has no bfloat16", ty.encode, x, "npy")
    expect.error("tensor 'x': NumPy has no bfloat16", ty.encode, { x = x }, "npz")
  end)
end)

describe("npz", function()
  local a, b = files.npy("|u1", "(3,)", "\1\2\3"), files.npy("<f8", "()", string.pack("<d", 0.1))

  it("reads stored and deflated members, with and without ZIP64", function()
    for _, options in ipairs { {}, { deflate = true }, { zip64 = true }, { deflate = true, zip64 = true } } do
      local loaded = ty.decode(files.zip({ { "a.npy", a }, { "in/", "" }, { "in/b", b } }, options), "npz")
      files.assert_tensor("uint8", { 3 }, { 1, 2, 3 }, loaded.a)
      files.assert_tensor("float64", {}, 0.1, loaded["in/b"])
      assert.is_nil(loaded["in/"])
    end
  end)

  it("writes each tensor as NAME.npy, with its checksum and no date", function()
    local x = ty.tensor { 1, 2 }
    local npy, bytes = ty.encode(x, "npy"), ty.encode({ x = x }, "npz")
    local signature, method, time, date, crc, size, name_size, extra_size, at =
      string.unpack("<c4xxxxI2I2I2c4xxxxI4I2I2", bytes)
    assert.same({ "PK\3\4", 0, 0, 33, files.gzip(npy):sub(-8, -5), #npy }, { signature, method, time, date, crc, size })
    assert.equal("x.npy", bytes:sub(at, at + name_size - 1))
    assert.equal(npy, bytes:sub(at + name_size + extra_size):sub(1, size))
  end)

  it("compresses on request", function()
    local x = ty.ones { 100000 }
    local bytes = ty.encode({ x = x }, "npz", { compress = true })
    assert.is_true(#bytes < 4000)
    assert.equal(x:tobytes(), ty.decode(bytes, "npz").x:tobytes())
  end)

  it("holds no tensors at all", function()
    assert.equal(files.zip {}, ty.encode({}, "npz"))
    assert.same({}, ty.decode(files.zip {}, "npz"))
  end)

  it("names what is wrong with a damaged or foreign file", function()
    local sound = files.zip { { "a.npy", a } }
    for message, bytes in pairs {
      ["it is empty"] = "",
      ["not a zip archive, or one that is cut short"] = sound:sub(1, -30),
      ["a.npy: the zip archive is unusable: CRC error"] = sound:gsub("\1\2\3", "\1\2\4"),
      ["data.pkl: not an npy file"] = files.zip { { "data.pkl", "\x80\2pickled" } },
      ["two tensors are named 'a'"] = files.zip { { "a.npy", a }, { "a", b } },
      ["compression method, 12,"] = files.zip({ { "a.npy", a } }, { method = 12 }),
    } do
      expect.error(message, ty.decode, bytes, "npz")
    end
    expect.error("names must be UTF-8", ty.encode, { ["\xff"] = ty.tensor(1) }, "npz")
  end)
end)
