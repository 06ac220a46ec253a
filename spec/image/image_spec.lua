local lfs = require "lfs"
local dir = require "pl.dir"
local ty = require "tycho"
local image = require "tycho.image"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local pictures = require "spec.image.pictures"

local function bytes(values) return ty.tensor(values, { dtype = "uint8" }) end

describe("image.decode", function()
  local function pixels(file, channels)
    return image.decode(file, { channels = channels })[{ {}, 1 }]:transpose(1, 2)
  end

  it("gives uint8 [C, H, W]", function()
    local picture = image.decode(pictures.png(2, 8, 2, "\1\2\3\4\5\6"))
    files.assert_tensor("uint8", { 3, 1, 2 }, { { { 1, 4 } }, { { 2, 5 } }, { { 3, 6 } } }, picture)
  end)

  it("reads grey, alpha, a palette and 16 bits", function()
    expect.values({ { 255, 255, 255 }, { 0, 0, 0 } }, pixels(pictures.png(2, 1, 0, "\x80")))
    expect.values({ { 7, 9 } }, pixels(pictures.png(1, 8, 4, "\7\9"), 2))
    expect.values({ { 1, 2, 3 } }, pixels(pictures.png(1, 8, 6, "\1\2\3\4")))
    local palette = pictures.chunk("PLTE", "\1\2\3\4\5\6") .. pictures.chunk("tRNS", "\9")
    expect.values({ { 4, 5, 6, 255 }, { 1, 2, 3, 9 } }, pixels(pictures.png(2, 4, 3, "\x10", palette), 4))
    expect.values({ { 0x12 }, { 0xff } }, pixels(pictures.png(2, 16, 0, "\x12\x34\xff\xff"), 1))
  end)

  local function blocks(file, options) return image.decode(file, options)[{ 1, { 1, -1, 8 }, { 1, -1, 8 } }] end
  local stored = { { 136, 145, 155 }, { 166, 178, 191 } }

  it("turns a JPEG upright, in either byte order", function()
    for orientation, upright in ipairs {
      stored,
      { { 155, 145, 136 }, { 191, 178, 166 } },
      { { 191, 178, 166 }, { 155, 145, 136 } },
      { { 166, 178, 191 }, { 136, 145, 155 } },
      { { 136, 166 }, { 145, 178 }, { 155, 191 } },
      { { 166, 136 }, { 178, 145 }, { 191, 155 } },
      { { 191, 155 }, { 178, 145 }, { 166, 136 } },
      { { 155, 191 }, { 145, 178 }, { 136, 166 } },
    } do
      expect.values(upright, blocks(pictures.jpeg(pictures.exif("<", orientation))))
      expect.values(upright, blocks(pictures.jpeg(pictures.segment(0xe1, "xmp") .. pictures.exif(">", orientation))))
    end
  end)

  it("leaves a JPEG as stored if told to, or if its EXIF is damaged", function()
    expect.values(stored, blocks(pictures.jpeg(pictures.exif("<", 6)), { upright = false }))
    expect.values(stored, blocks(pictures.jpeg(pictures.exif("<", 9))))
    expect.values(stored, blocks(pictures.jpeg(pictures.segment(0xe1, "Exif\0\0II*\0\xff\xff\xff\x7f"))))
  end)

  it("refuses other files, cut ones and huge ones", function()
    expect.error("not a PNG or JPEG image", image.decode, "GIF89a")
    expect.error("cannot be decoded", image.decode, pictures.jpeg():sub(1, -5))
    expect.error("cannot be decoded", image.decode, pictures.png(2, 8, 0, "\1\2"):sub(1, -20))
    expect.error("the header is damaged", image.decode, pictures.jpeg():sub(1, 20))
    expect.error("20000 by 10000 pixels is more than", image.decode, pictures.png(20000, 8, 0, "", "", 10000))
    expect.error("more than max_pixels, 383", image.decode, pictures.jpeg(), { max_pixels = 383 })
    expect.error("channels must be 1 to 4", image.decode, pictures.jpeg(), { channels = 5 })
  end)

  it("refuses a PNG that inflates far past its size, and a JPEG of endless scans", function()
    expect.error("more data than its size needs", image.decode, pictures.png(1, 8, 0, ("\0"):rep(1 << 18)))
    local start, scan = pictures.jpeg():match "^(.*)(\xff\xda.*)\xff\xd9$"
    assert.same({ 3, 16, 24 }, image.decode(start .. scan:rep(256) .. "\xff\xd9").shape)
    expect.error("more than 256 scans", image.decode, start .. scan:rep(257) .. "\xff\xd9")
  end)
end)

describe("image.save", function()
  it("writes what load reads", function()
    files.in_folder(function(folder)
      for channels = 1, 4 do
        local picture = ty.range(1, channels * 6):reshape({ channels, 2, 3 }):astype "uint8"
        image.save(folder .. "/a.png", picture)
        assert.same(picture:totable(), image.load(folder .. "/a.png", { channels = channels }):totable())
      end
      image.save(folder .. "/a.png", { { -1, 0.2, 0.999, 2 } })
      expect.values({ { { 0, 51, 255, 255 } } }, image.load(folder .. "/a.png", { channels = 1 }))
    end)
  end)

  it("replaces a file whole, through a link, and leaves it alone when it refuses", function()
    files.in_folder(function(folder)
      local path = files.write(folder .. "/a.png", "old")
      local reader <close> = assert(io.open(path))
      expect.error("1 to 4 channels, not [5, 1, 1]", image.save, path, ty.zeros { 5, 1, 1 })
      expect.error("not int64", image.save, path, ty.zeros({ 1, 1 }, { dtype = "int64" }))
      expect.error("must end in .png", image.save, folder .. "/a.jpg", { { 1 } })
      expect.error("No such file", image.save, folder .. "/none/a.png", { { 1 } })
      assert.equal("old", files.read(path))
      assert(lfs.link(path, folder .. "/link.png", true))
      image.save(folder .. "/link.png", { { 1 } })
      assert.same({ "old", "\x89PNG", 2 }, { reader:read "a", files.read(path):sub(1, 4), #dir.getfiles(folder) })
      assert(lfs.link(folder .. "/new.png", folder .. "/dangling.png", true))
      image.save(folder .. "/dangling.png", { { 1 } })
      assert.equal(files.read(path), files.read(folder .. "/new.png"))
    end)
  end)
end)

describe("image.resize", function()
  local picture = (ty.range(0, 34) ^ 2 * 37 % 256):reshape({ 5, 7 }):astype "uint8"

  -- The expected values are Pillow 13's.
  for _, case in ipairs {
    { "nearest", { { 64, 116, 208 }, { 244, 64, 180 } } },
    { "nearest", { { 21, 64, 181, 116, 116, 125, 208, 109 }, { 189, 244, 117, 64, 64, 85, 180, 93 } } },
    { "bilinear", { { 74, 123, 134 }, { 133, 115, 107 } } },
    { "bilinear", { { 36, 71, 111, 123, 124, 137, 146, 113 }, { 123, 168, 98, 111, 123, 100, 120, 97 } } },
    { "bicubic", { { 68, 127, 136 }, { 138, 111, 107 } } },
    { "bicubic", { { 31, 64, 116, 124, 122, 141, 149, 114 }, { 125, 182, 85, 110, 131, 92, 120, 96 } } },
    { "lanczos", { { 67, 130, 137 }, { 138, 112, 108 } } },
    { "lanczos", { { 32, 62, 121, 123, 118, 148, 148, 117 }, { 124, 188, 80, 108, 141, 88, 121, 99 } } },
  } do
    local mode, expected = case[1], case[2]
    it(("is Pillow's %s to %d columns"):format(mode, #expected[1]), function()
      local resized = image.resize(ty.stack { picture, picture }, { #expected, #expected[1] }, { mode = mode })
      files.assert_tensor("uint8", { 2, #expected, #expected[1] }, { expected, expected }, resized)
    end)
  end

  it("does not round floats", function()
    local expected = { { 67.459, 127.1103, 135.6838 }, { 137.7632, 111.099, 106.7562 } }
    expect.values(expected, image.resize(picture:astype "float32", { 2, 3 }, { mode = "bicubic" }))
  end)

  it("takes a number as the shorter side", function()
    assert.same({ 4, 5 }, image.resize(picture, 4).shape)
    assert.same({ 11, 8 }, image.resize(picture:transpose(1, 2), 8).shape)
  end)

  it("refuses bad arguments", function()
    expect.error("the size must be an integer of at least 1, not 0", image.resize, picture, 0)
    expect.error("not 'cubic'", image.resize, picture, 2, { mode = "cubic" })
    expect.error("too large", image.resize, picture, 100000)
    expect.error("needs pixels in [..., H, W], not [3, 0]", image.resize, ty.zeros { 3, 0 }, 2)
  end)
end)

describe("preprocessing", function()
  it("crops from 1, and only inside", function()
    local picture = bytes { { 1, 2, 3 }, { 4, 5, 6 } }
    expect.values({ { 5, 6 } }, image.crop(picture, 2, 2, 1, 2))
    expect.error("3 columns from 2 do not fit in [2, 3]", image.crop, picture, 1, 2, 1, 3)
    expect.error("image.center_crop: 3 rows", image.center_crop, picture, 3)
  end)

  it("rounds the margin of a center crop to even", function()
    for width, first in ipairs { 1, 1, 2, 3, 3, 3, 4, 5 } do
      expect.values({ { first } }, image.center_crop(ty.range(1, width):unsqueeze(1), 1))
    end
  end)

  it("normalizes each channel, after scaling bytes", function()
    local picture = bytes { { { 0, 255 } }, { { 51, 102 } } }
    expect.values({ { { -1, 1 } }, { { 0, 2 } } }, image.normalize(picture, { 0.5, 0.2 }, { 0.5, 0.1 }))
    expect.values({ { 2 } }, image.normalize({ { 5 } }, 1, 2))
    expect.error("mean has 3 values for [2, 1, 2]", image.normalize, picture, { 1, 2, 3 })
  end)
end)
