local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lfs = require "lfs"
local ty = require "tycho"
local shell = require "spec.support.shell"

local function listing(folder) return shell.output("LC_ALL=C ls -A " .. folder) end

local function it_in_folder(name, spec)
  it(name, function() files.in_folder(spec) end)
end

describe("load and save", function()
  local x = ty.tensor { { 1, 2, 3 }, { 4, 5, 6 } }

  it_in_folder("take the format from the name or the option", function(folder)
    for name, format in pairs { npy = "npy", CSV = "csv", npz = "npz", safetensors = "safetensors" } do
      local path, is_named = folder .. "/a." .. name, format == "npz" or format == "safetensors"
      local value = is_named and { x = x } or x
      ty.save(path, value)
      assert.equal(ty.encode(value, format), files.read(path))
      assert.same(x:totable(), (is_named and ty.load(path).x or ty.load(path)):totable())
    end
    ty.save(folder .. "/a.tsv", x)
    assert.equal("1\t2\t3\n4\t5\t6\n", files.read(folder .. "/a.tsv"))
    ty.save(folder .. "/a.bin", x, { format = "npy" })
    assert.same(x:totable(), ty.load(folder .. "/a.bin", { format = "npy" }):totable())
    expect.error("a.bin: the name tells no format; give the option format", ty.load, folder .. "/a.bin")
  end)

  it("keep views, variables, scalars and empty tensors", function()
    local expected = {
      { x:transpose(), { 3, 2 }, { { 1, 4 }, { 2, 5 }, { 3, 6 } } },
      { x[2]:flip(), { 3 }, { 6, 5, 4 } },
      { ty.tensor(7):broadcast_to { 2 }, { 2 }, { 7, 7 } },
      { ty.variable { 8, 9 }, { 2 }, { 8, 9 } },
      { ty.tensor(7), {}, 7 },
      { ty.zeros { 2, 0 }, { 2, 0 }, { {}, {} } },
    }
    for _, case in ipairs(expected) do
      files.assert_tensor("float32", case[2], case[3], ty.decode(ty.encode(case[1], "npy"), "npy"))
      for _, format in ipairs { "safetensors", "npz" } do
        files.assert_tensor("float32", case[2], case[3], ty.decode(ty.encode({ ["é"] = case[1] }, format), format)["é"])
      end
    end
  end)

  it("give the same bytes however the table was built", function()
    local forward, backward = {}, {}
    for i = 1, 300 do
      forward["t" .. i], backward["t" .. 301 - i] = ty.tensor(i), ty.tensor(301 - i)
    end
    assert.equal(ty.encode(forward, "safetensors"), ty.encode(backward, "safetensors"))
    assert.equal(ty.encode(forward, "npz"), ty.encode(backward, "npz"))
  end)

  it("read from a pipe", function()
    local script = "print(require('tycho').load('/dev/stdin', { format = 'csv' }):item(2, 1))"
    assert.equal("3.0\n", shell.output(([[printf '1,2\n3,4\n' | scripts/lua -e "%s"]]):format(script)))
  end)

  it_in_folder("name the script's line, the file and the cause", function(folder)
    local path = files.write(folder .. "/a.npy", "12345678")
    expect.error("load: " .. path .. ": not an npy file", ty.load, path)
    assert.matches("load_save_spec.lua:%d+: load:", select(2, pcall(function() ty.load(path) end)))
    expect.error("missing.npy: No such file", ty.load, folder .. "/missing.npy")
    expect.error(folder .. ": not a file", ty.load, folder)
    expect.error("no/a.npy: No such file", ty.save, folder .. "/no/a.npy", x)
    expect.error(folder .. ": not a regular file", ty.save, folder, x, { format = "npy" })
    expect.error("gzip is only read", ty.save, folder .. "/a.csv.gz", x)
  end)

  it("refuse arguments that do not suit", function()
    local freed = ty.tensor(1)
    freed:free()
    expect.error("the path must be a string", ty.load, 1)
    expect.error("the format must be a string, but is missing", ty.decode, "")
    expect.error("unknown format 'pt'", ty.decode, "", "pt")
    expect.error("unknown option 'colums'", ty.decode, "", "csv", { colums = { 1 } })
    expect.error("too many arguments", ty.decode, "", "csv", {}, 1)
    expect.error("'dtype' does not apply to reading npy", ty.decode, "", "npy", { dtype = "int8" })
    expect.error("'metadata' does not apply to writing npz", ty.encode, {}, "npz", { metadata = { a = "b" } })
    expect.error("idx is only read", ty.encode, x, "idx")
    expect.error("npy holds one tensor", ty.encode, { x = x }, "npy")
    expect.error("npz holds named tensors", ty.encode, x, "npz")
    expect.error("not a list", ty.encode, { x }, "npz")
    expect.error("model must be a tensor or a variable, not a table", ty.encode, { model = { x = x } }, "npz")
    expect.error("w: the tensor was freed", ty.encode, { w = freed }, "npz")
  end)
end)

describe("a save", function()
  local one, two = ty.tensor { 1 }, ty.tensor { 2 }

  it_in_folder("leaves the old contents with those who are using them", function(folder)
    local path = folder .. "/a.safetensors"
    ty.save(path, { x = one })
    local old_bytes, live = files.read(path), ty.load(path).x
    local reader <close> = assert(io.open(path, "rb"))
    ty.save(path, { x = two, y = live })
    assert.equal(old_bytes, reader:read "a")
    assert.same({ 1, 2, 1 }, { live:item(), ty.load(path).x:item(), ty.load(path).y:item() })
    assert.equal("a.safetensors\n", listing(folder))
  end)

  it_in_folder("keeps a file's permissions, and gives a new file the usual ones", function(folder)
    local path = files.write(folder .. "/a.npy", "old")
    ty.save(folder .. "/new.npy", one)
    assert.equal(lfs.attributes(path, "permissions"), lfs.attributes(folder .. "/new.npy", "permissions"))
    shell.output("chmod 640 " .. path)
    ty.save(path, one)
    assert.equal("rw-r-----", lfs.attributes(path, "permissions"))
  end)

  it_in_folder("follows symbolic links, also to a file that is not there yet", function(folder)
    assert(lfs.link("real.npy", folder .. "/near.npy", true))
    assert(lfs.link(folder .. "/near.npy", folder .. "/far.npy", true))
    for _, x in ipairs { one, two } do
      ty.save(folder .. "/far.npy", x)
      assert.equal(x:item(), ty.load(folder .. "/real.npy"):item())
    end
    assert.equal("link", lfs.symlinkattributes(folder .. "/far.npy", "mode"))
    assert(lfs.link("loop.npy", folder .. "/loop.npy", true))
    expect.error("Too many levels of symbolic links", ty.save, folder .. "/loop.npy", one)
  end)
end)

describe("a load under a memory limit", function()
  local SIZE = 8 << 20

  it_in_folder("needs room for one copy, and collects an earlier one to make it", function(folder)
    local x = ty.zeros({ SIZE // 8 // 8, 8 }, { dtype = "float64" })
    for name, value in pairs { ["a.npy"] = x, ["a.csv"] = x, ["a.npz"] = { x = x }, ["a.safetensors"] = { x = x } } do
      ty.save(folder .. "/" .. name, value)
      local function load() ty.load(folder .. "/" .. name) end
      expect.with_room(SIZE * 3 // 2, function()
        load()
        load()
      end)
      expect.with_room(SIZE // 2, function() expect.error("out of memory", load) end)
    end
  end)

  it("refuses a huge claim as damage, before allocating", function()
    local idx, npy = files.idx(0x08, { 1 << 30 }, "x"), files.npy("|u1", "(1073741824,)", "x")
    for _, case in ipairs {
      { idx, "idx" },
      { files.gzip(idx), "idx" },
      { npy, "npy" },
      { files.zip({ { "a.npy", npy } }, { claimed_size = 1 << 31 }), "npz" },
      { files.zip({ { "a.npy", npy } }, { claimed_size = 1 << 31, deflate = true }), "npz" },
      { string.pack("<I8", 90000000) .. "{}", "safetensors" },
      { files.safetensors '{"a":{"dtype":"U8","shape":[1073741824],"data_offsets":[0,1073741824]}}', "safetensors" },
    } do
      expect.with_room(SIZE, function() expect.error("cut short", ty.decode, case[1], case[2]) end)
    end
  end)

  it("refuses what would take more than the limit to parse or inflate, and stays usable", function()
    local count, members, empty = 8 * SIZE, {}, ty.zeros { 0 }
    local zeros = ("\0"):rep(count)
    local npy = files.npy("|u1", "(" .. count .. ",)", zeros)
    for i = 1, 8000 do
      members[tostring(i)] = empty
    end
    for _, case in ipairs {
      { files.gzip(npy), "npy" },
      { files.zip({ { "a.npy", npy } }, { deflate = true }), "npz" },
      { ty.encode(members, "npz"), "npz" },
      { files.gzip(zeros), "csv" },
      { (","):rep(SIZE), "csv" },
      { files.safetensors('{"a":[' .. ("{},"):rep(SIZE // 64) .. "{}]}"), "safetensors" },
    } do
      expect.with_room(SIZE, function()
        expect.error("out of memory", ty.decode, case[1], case[2])
        assert.equal(SIZE // 2, ty.zeros({ SIZE // 2 }, { dtype = "uint8" }).size)
      end)
    end
  end)

  it("refuses a header that nests too deeply", function()
    expect.error("maximum parsing depth", ty.decode, files.safetensors(("["):rep(3000)), "safetensors")
  end)

  it("refuses members of an archive that share their data", function()
    local archive = files.zip { { "a.npy", files.npy("|u1", "(1000,)", ("x"):rep(1000)) } }
    local body, entry = archive:match "^(.*)(PK\1\2.*)PK\5\6"
    local directory = entry .. entry:gsub("a%.npy", "b.npy")
    local ending = "PK\5\6" .. string.pack("<I4I2I2I4I4I2", 0, 2, 2, #directory, #body, 0)
    expect.error("b.npy: it claims more bytes than the archive has", ty.decode, body .. directory .. ending, "npz")
  end)
end)
