local dir = require "pl.dir"
local socket = require "socket"
local hub = require "tycho.hub"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local shell = require "spec.support.shell"

describe("hub.folder", function()
  local home, cache, server, port

  before_each(function()
    home = shell.output("mktemp -d"):match "[^\n]*"
    cache = home .. "/it's a cache/tycho/models/"
    server = assert(io.popen("unset LD_PRELOAD; lua5.4 spec/hub/server.lua " .. files.write(home .. "/log", "")))
    port = assert(server:read "n")
  end)

  after_each(function()
    local client <const> = assert(socket.connect("127.0.0.1", port))
    client:send "GET /quit\r\n\r\n"
    server:close()
    client:close()
    dir.rmtree(home)
  end)

  local function command(call, environment)
    return ("env no_proxy=127.0.0.1 HF_TOKEN= HF_ENDPOINT=http://127.0.0.1:%d/ "):format(port)
      .. ("XDG_CACHE_HOME=%s %s"):format(shell.quote(home .. "/it's a cache"), environment or "")
      .. " scripts/lua -e "
      .. shell.quote(("io.write(require('tycho.hub').folder(%s))"):format(call))
  end

  local function fetch(call, environment) return shell.output(command(call, environment)) end

  local function refuses(words, call)
    local output, status = shell.run(command(call))
    assert.matches(words, output, 1, true)
    assert.equal(1, status)
  end

  local function cached() return #dir.getallfiles(cache) end

  it("gives an existing folder back as it is", function()
    assert.equal(home .. "/", hub.folder(home .. "/", { required = { "config.json" } }))
  end)

  it("fetches required and optional files, and asks for nothing the second time", function()
    local call = [["org/small", { required = { "config.json", "model.safetensors" },
      optional = { "1_Pooling/config.json", "absent/file.json" } }]]
    assert.equal(cache .. "org--small", fetch(call))
    assert.equal("weights", files.read(cache .. "org--small/model.safetensors"))
    assert.equal("pooling", files.read(cache .. "org--small/1_Pooling/config.json"))
    assert.is_nil((io.open(cache .. "org--small/absent/file.json")))
    local requests = files.read(home .. "/log")
    assert.equal(cache .. "org--small", fetch(call))
    assert.equal(requests, files.read(home .. "/log"))
  end)

  it("follows an index to its shards, once", function()
    for _ = 1, 2 do
      local folder = fetch [["org/sharded", { required = { "model.safetensors" } }]]
      assert.equal("onetwo", files.read(folder .. "/1.bin") .. files.read(folder .. "/2.bin"))
    end
    assert.equal(4, select(2, files.read(home .. "/log"):gsub("\n", "")))
    refuses("org/holed lacks 1.bin", [["org/holed", { required = { "model.safetensors" } }]])
  end)

  it("follows a redirection", function()
    assert.equal("weights", files.read(fetch [["org/moved", { required = { "a" } }]] .. "/a"))
  end)

  it("leaves nothing of a download that fails", function()
    refuses("cut of org/small: curl failed with status 18", [["org/small", { required = { "cut" } }]])
    refuses("broken of org/small: HTTP 500", [["org/small", { optional = { "broken" } }]])
    refuses("nor a model that has a (HTTP 404)", [["org/none", { required = { "a" }, optional = { "b" } }]])
    refuses("nor a model that has any of the files", [["org/none", { optional = { "b" } }]])
    assert.equal(0, cached())
  end)

  it("lets two processes fetch one file at once", function()
    local one = command [["org/shared", { required = { "a" } }]]
    shell.output(("%s & %s && wait $!"):format(one, one))
    assert.equal("first half", files.read(cache .. "org--shared/a"))
    assert.equal(1, cached())
  end)

  it("sends HF_TOKEN, but on no command line", function()
    local call = [["org/private", { required = { "a" } }]]
    refuses("HTTP 401; there is no such folder or model, or it needs HF_TOKEN", call)
    local spy = "#!/bin/sh\ncat /proc/$$/cmdline /proc/$PPID/cmdline >%s/seen\nexec %s \"$@\"\n"
    files.write(home .. "/curl", spy:format(home, shell.output("command -v curl"):match "[^\n]*"))
    shell.output(("chmod +x %s/curl"):format(home))
    assert.equal("ok", files.read(fetch(call, ('HF_TOKEN=s3cret PATH="%s:$PATH"'):format(home)) .. "/a"))
    assert.matches("mktemp", files.read(home .. "/seen"))
    assert.not_matches("s3cret", files.read(home .. "/seen"))
  end)

  it("treats a file's name as text", function()
    assert.equal("odd", files.read(fetch [["org/small", { required = { "it's $(x) [1]?" } }]] .. "/it's $(x) [1]?"))
  end)

  it("refuses names that would leave the cache", function()
    for _, model in ipairs { "", "../no-such", "/no/such", "a/b/c", "a/..", "a b", "-o", "a--b" } do
      refuses("is neither a folder nor a model's name", ("%q, { required = { 'a' } }"):format(model))
    end
    for _, file in ipairs { "../a", "a/../../b", "/a", "", "a/", "a\nb" } do
      refuses("is not the name of a file inside a model", ("'org/small', { optional = { %q } }"):format(file))
    end
    assert.equal("", files.read(home .. "/log"))
    refuses("'../1.bin' is not the name of a file", [["org/escaping", { required = { "model.safetensors" } }]])
    expect.error("unknown option 'require'", hub.folder, home, { require = {} })
  end)
end)
