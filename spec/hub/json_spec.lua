local json = require "tycho.json"
local expect = require "spec.support.expect"
local files = require "spec.support.files"

describe("tycho.json", function()
  it("gives Lua values, and leaves out the members that are null", function()
    local value = json.decode [[{"a": [1, null, -2.5e-1, true], "b": null, "c": "é\ud83d\ude00\u0000", "d": false}]]
    assert.same({ a = { 1, json.null, -0.25, true }, c = "é😀\0", d = false }, value)
    assert.equal("integer", math.type(value.a[1]))
    assert.is_false(json.decode "false")
  end)

  it("reads an integer beyond 64 bits as a float", function()
    assert.equal(1e30, json.decode "1000000000000000019884624838656")
  end)

  it("loads a file with a byte order mark and CRLF", function()
    files.in_folder(function(folder)
      assert.same({ a = 1 }, json.load(files.write(folder .. "/a.json", '\u{feff}{\r\n"a": 1\r\n}\r\n')))
    end)
  end)

  it("says what is wrong, and where", function()
    expect.error("line 2, column 1", json.decode, '{"a": 1,\n}')
    expect.error("unable to decode byte 0xe9", json.decode, '"caf\xe9"')
    expect.error("maximum parsing depth", json.decode, ("["):rep(100000))
    files.in_folder(function(folder)
      expect.error("none.json: No such file", json.load, folder .. "/none.json")
      expect.error("Is a directory", json.load, folder)
      expect.error("empty.json: not JSON", json.load, files.write(folder .. "/empty.json", ""))
    end)
  end)
end)
