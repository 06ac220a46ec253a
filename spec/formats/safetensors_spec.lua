local expect = require "spec.support.expect"
local files = require "spec.support.files"
local ty = require "tycho"

local function entry(name, dtype, shape, first, last)
  return ('"%s":{"data_offsets":[%d,%d],"dtype":"%s","shape":[%s]}'):format(name, first, last, dtype, shape)
end

local function header(...) return "{" .. table.concat({ ... }, ",") .. "}" end
local function padded(text) return text .. (" "):rep(-#text % 8) end

describe("safetensors", function()
  for dtype, about in pairs(files.dtypes) do
    it("reads and writes " .. dtype, function()
      local data = files.data_of(dtype, "<")
      local bytes = files.safetensors(padded(header(entry("x", about.safetensors, "2", 0, #data))), data)
      files.assert_tensor(dtype, { 2 }, about.values, ty.decode(bytes, "safetensors").x)
      assert.equal(bytes, ty.encode({ x = ty.tensor(about.values, { dtype = dtype }) }, "safetensors"))
    end)
  end

  it("reads unaligned data in any order, scalars, empty tensors and any true byte", function()
    local text = header(
      entry("wide", "F64", "", 3, 11),
      entry("none", "F32", "0,3", 3, 3),
      entry("caf\\u00e9", "BOOL", "3", 0, 3)
    )
    for spaces = 0, 7 do
      local bytes = files.safetensors(text .. (" "):rep(spaces), "\0\1\7" .. string.pack("<d", 2.5))
      local loaded = ty.decode(bytes, "safetensors")
      files.assert_tensor("float64", {}, 5, loaded.wide * 2)
      files.assert_tensor("float32", { 0, 3 }, {}, loaded.none)
      assert.equal("\0\1\1", loaded["café"]:tobytes())
    end
  end)

  it("writes the widest first, so that every tensor is aligned", function()
    local tensors = { a = ty.tensor { true }, c = ty.tensor(2), b = ty.tensor(1) }
    local text = header(entry("a", "BOOL", "1", 8, 9), entry("b", "F32", "", 0, 4), entry("c", "F32", "", 4, 8))
    assert.equal(files.safetensors(padded(text), string.pack("<ffB", 1, 2, 1)), ty.encode(tensors, "safetensors"))
  end)

  it("writes metadata, and gives it on request", function()
    local metadata = { format = "pt", note = 'a "b"\n' }
    local bytes = files.safetensors(padded [[{"__metadata__":{"format":"pt","note":"a \"b\"\n"}}]])
    assert.equal(bytes, ty.encode({}, "safetensors", { metadata = metadata }))
    assert.same({ {}, metadata }, { ty.decode(bytes, "safetensors", { metadata = true }) })
    assert.same({ {} }, { ty.decode(bytes, "safetensors") })
    local without = files.safetensors '{"__metadata__":null}'
    assert.same({ {}, {} }, { ty.decode(without, "safetensors", { metadata = true }) })
  end)

  it("names what is wrong with a damaged file", function()
    local a = entry("a", "U8", "2", 0, 2)
    for message, case in pairs {
      ["the header is not valid JSON"] = { "{" },
      ["the header is not a JSON object"] = { "[]" },
      ["duplicate object key"] = { header(a, a), "12" },
      ["tensor 'a': it needs a dtype, a shape and two data_offsets"] = { '{"a":{"dtype":"U8"}}' },
      ["tensor 'a': Tycho has no dtype for F8_E4M3"] = { header(entry("a", "F8_E4M3", "1", 0, 1)), "1" },
      ["negative dimension"] = { header(entry("a", "U8", "-1", 0, 1)), "1" },
      ["not a list of integers"] = { header(entry("a", "U8", "1.5", 0, 1)), "1" },
      ["F32 [2] takes 8 bytes, but its data_offsets are [0, 4]"] = { header(entry("a", "F32", "2", 0, 4)), "1234" },
      ["tensor 'b': its data overlaps"] = { header(a, entry("b", "U8", "2", 1, 3)), "123" },
      ["tensor 'b': its data follows a gap"] = { header(a, entry("b", "U8", "1", 3, 4)), "1234" },
      ["cut short: the data takes 2 bytes"] = { header(a), "1" },
      ["more bytes than the header accounts for"] = { header(a), "123" },
      ["the metadata 'step' is not a string"] = { '{"__metadata__":{"step":1}}' },
    } do
      expect.error(message, ty.decode, files.safetensors(case[1], case[2]), "safetensors")
    end
    expect.error("not a safetensors file", ty.decode, "version https://git-lfs", "safetensors")
  end)

  it("refuses to write what it could not read back", function()
    local x = ty.tensor(1)
    expect.error("may not be named __metadata__", ty.encode, { __metadata__ = x }, "safetensors")
    expect.error("must be UTF-8", ty.encode, { ["\xff"] = x }, "safetensors")
    expect.error("must be UTF-8", ty.encode, {}, "safetensors", { metadata = { a = "\xff" } })
    expect.error("metadata: step must be a string", ty.encode, {}, "safetensors", { metadata = { step = 1 } })
  end)
end)
