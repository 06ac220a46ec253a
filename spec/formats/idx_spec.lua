local expect = require "spec.support.expect"
local files = require "spec.support.files"
local ty = require "tycho"

describe("IDX", function()
  local sample = files.idx(0x08, { 2, 3 }, "\1\2\3\4\5\6")
  local rows = { { 1, 2, 3 }, { 4, 5, 6 } }

  it("reads each element type, big-endian", function()
    for dtype, about in pairs(files.dtypes) do
      if about.idx then
        local bytes = files.idx(about.idx, { 2 }, files.data_of(dtype, ">"))
        files.assert_tensor(dtype, { 2 }, about.values, ty.decode(bytes, "idx"))
      end
    end
  end)

  it("reads gzip, also of several members", function()
    assert.same(rows, ty.decode(files.gzip(sample), "idx"):totable())
    assert.same(rows, ty.decode(files.gzip(sample:sub(1, 14)) .. files.gzip(sample:sub(15)), "idx"):totable())
  end)

  it("is recognised by the names that its data sets use", function()
    files.in_folder(function(folder)
      for name in ("train-images-idx3-ubyte t10k-labels.idx1-ubyte q-idx2-int.gz a.idx A.IDX.GZ"):gmatch "%S+" do
        assert.same(rows, ty.load(files.write(folder .. "/" .. name, sample)):totable())
      end
    end)
  end)

  it("reads Fashion-MNIST's test labels, a thousand of each class", function()
    local counts = {}
    for _, label in ipairs(ty.load("/usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz"):totable()) do
      counts[label + 1] = (counts[label + 1] or 0) + 1
    end
    assert.same({ 1000, 1000, 1000, 1000, 1000, 1000, 1000, 1000, 1000, 1000 }, counts)
  end)

  it("names what is wrong with a damaged file", function()
    local gzip = files.gzip(sample)
    for message, bytes in pairs {
      ["not an IDX file"] = "<html>",
      ["0x0a is not an IDX element type"] = files.idx(0x0a, { 1 }, "x"),
      ["the rank is above the greatest, 8"] = files.idx(0x08, { 1, 1, 1, 1, 1, 1, 1, 1, 1 }, "x"),
      ["cut short: the data takes 6 bytes, but no more than 5 are left"] = sample:sub(1, -2),
      ["more bytes than the header accounts for"] = sample .. "x",
      ["too many elements"] = files.idx(0x08, { 0xffffffff, 0xffffffff, 0xffffffff }, ""),
      ["the gzip data is cut short"] = gzip:sub(1, -2),
      ["the gzip data is damaged: incorrect data check"] = gzip:sub(1, -9) .. "\0\0\0\0" .. gzip:sub(-4),
    } do
      expect.error(message, ty.decode, bytes, "idx")
    end
  end)
end)
