-- What only a whole process shows. manners.c has the rest.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local shell = require "spec.support.shell"

describe("Tycho", function()
  it("is unloaded with its state, leaves no thread or mapping, and loads again", function()
    local script = [[
      local ty = require "tycho"
      ty.configure { threads = 3 }
      local chain = ty.compile(function(x) return ((x + 1) * x + 2):exp():log():mean() end)
      assert(math.abs(chain(ty.ones { 1 << 20 }):item() - 4) < 1e-4)
      assert(not pcall(ty.ones, "wrong") and require "tycho.json".decode "[1]"[1] == 1)
      kept = ty.ones { 2 }:to(ty.register_device "own"), require "tycho.text", require "tycho.image"
    ]]
    local round = "open: helpers, mapped; closed: 1 threads, 0 mappings\n"
    assert.equal(round:rep(3), shell.built("unloading_host " .. shell.quote(script)))
  end)

  it("exports only names that begin with ty_ or luaopen_", function()
    local build = "build/" .. (os.getenv "TYCHO_BUILD" or "release")
    local symbols = shell.output(("nm -DAP --defined-only %s/libtycho*.so %s/tycho_*.so"):format(build, build))
    local strangers = {}
    for library, name in symbols:gmatch "(%S+): (%S+)" do
      name = name:gsub("^__odr_asan%.", "")
      -- LAPACK's own handler of errors would end the process, and only an exported one takes its place.
      local is_handler = name == "xerbla_" and library:find "linalg"
      if not (name:find "^ty_" or name:find "^luaopen_" or is_handler) then strangers[name] = library end
    end
    assert.matches("tycho_core.so: luaopen_tycho_core", symbols, 1, true)
    assert.same({}, strangers)
  end)

  it("reads and writes the same text under a locale with a decimal comma, and leaves that set", function()
    local script = [[
      local ty, json = require "tycho", require "tycho.json"
      assert(os.setlocale("", "numeric"))
      local x, graph = ty.tensor { { 1.5, -2.25e-7 } }, ty.graph()
      local y = graph:build(function() return (ty.placeholder "x" * 0.5):layer_norm { eps = 0.25 } end)
      print(x, ty.tensor(0.5), ty.tensor { 0.25, 1 }, select(2, pcall(ty.tensor, 1.5, { dtype = "int8" })))
      print(select(2, pcall(ty.range, 0.5, 1.5, 0)), graph:todot(), ty.session(graph):explain({ x = x }, y))
      for _, format in ipairs { "csv", "npy", "safetensors" } do
        local bytes = ty.encode(format == "safetensors" and { x = x } or x, format)
        local again = ty.decode(bytes, format)
        print(bytes, format == "safetensors" and again.x or again)
      end
      print(ty.session(ty.decode(ty.encode(graph, "onnx"), "onnx")):run({ x = x }, y.name))
      print(json.decode "[1.5e1, 0.25]"[2] == 1 / 4)
      local trace = select(2, ty.session(graph):run({ x = x }, y, { profile = true })):trace()
      print(json.decode(trace).traceEvents[1].dur < 1e7)
      io.write(("%.1f"):format(1 / 2))
    ]]
    files.in_folder(function(folder)
      files.comma_locale(folder)
      local plain, succeeded = expect.run_script(script, "LC_NUMERIC=C LC_ALL=")
      assert(succeeded and plain:find "0%.5$", plain)
      local under_comma = expect.run_script(script, ("LOCPATH=%s LANG=C LC_NUMERIC=comma LC_ALL="):format(folder))
      assert.equal(plain:sub(1, -4) .. "0,5", under_comma)
    end)
  end)
end)
