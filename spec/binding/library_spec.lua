local ty = require "tycho"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local libraries = require "spec.support.libraries"

-- A library stays for good, so one that loads gets a process of its own, in which `path` names it.
local function after_loading(output, source)
  local path = libraries.path "fixture_sound"
  expect.prints(output, ("local path = %q; local library = ty.load_library(path)\n%s"):format(path, source))
end

local function refuses(words, path)
  local function state() return { #ty.ops(), #ty.devices(), ty.load, ty.add, ty.ones({ 2 }).shape } end
  local before = state()
  assert.matches("library_spec.lua:%d+: load_library: ", expect.error(words, function() ty.load_library(path) end))
  assert.same(before, state())
  assert.is_nil(ty.fixture_twice)
end

describe("ty.load_library", function()
  it("L1: lists the ops and devices that it registers, and gives the same list again", function()
    after_loading(("fixture_twice fixture_hidden fixture_last\tfixture:0 fixture_spare:0\ttrue\n"):rep(2), [[
      local twice = ty.fixture_twice
      for _, list in ipairs { library, ty.load_library(path) } do
        print(table.concat(list.ops, " "), table.concat(list.devices, " "), ty.fixture_twice == twice)
      end
    ]])
  end)

  it("L1: makes each public op a function and a method", function()
    after_loading("6.0\t8.0\t2.0\tnil\tfixture_spare:0\n", [[
      print(ty.fixture_twice(3):item(), ty.tensor(4):fixture_last():item(), ty.grad(ty.fixture_twice)(1):item(),
        ty.fixture_hidden, ty.devices()[#ty.devices()].name)
    ]])
  end)

  it("seeks a bare file name in the folder that is current", function()
    files.in_folder(function(folder)
      for place, name in pairs { first = "fixture_sound", second = "sample_softsign_library" } do
        assert(require("lfs").mkdir(folder .. "/" .. place))
        files.write(("%s/%s/ops.so"):format(folder, place), files.read(libraries.path(name)))
      end
      expect.prints("fixture_twice\nsoftsign\n", ([[
        for _, place in ipairs { "/first", "/second" } do
          assert(require("lfs").chdir(%q .. place))
          print(ty.load_library("ops.so").ops[1])
        end
      ]]):format(folder))
    end)
    refuses("libm.so.6: No such file", "libm.so.6")
  end)

  it("L2: refuses what is not an op library", function()
    refuses("absent.so: No such file", "absent.so")
    refuses("README.md: cannot be loaded as a shared library", "README.md")
    refuses("docs: cannot be loaded as a shared library", "docs")
    refuses("is not an op library", libraries.path "fixture_nameless")
    refuses("the path", nil)
  end)

  it("L2: registers nothing from a library of another version", function()
    refuses("plug-in version 1000", libraries.path "fixture_future")
  end)

  it("L2: registers nothing if a name is in use", function()
    refuses("op 'add' already exists", libraries.path "fixture_with_add")
    refuses("device 'cpu:0' already exists", libraries.path "fixture_with_cpu")
    refuses("'load' is in use, for ty.load", libraries.path "fixture_with_load")
    refuses("'shape' is in use, for a field of tensors", libraries.path "fixture_with_shape")
  end)

  it("L3: leaves ty.ops to list each op's signature, whether it is a primitive, and where it has a kernel", function()
    after_loading("fixture_last\tx\tfalse\tfalse\t\nsoftsign\tx\tscale=1.0\ttrue\tcpu:0\n", [[
      ty.load_library(package.searchpath("sample_softsign_library", package.cpath))
      for _, op in ipairs { table.unpack(ty.ops(), #ty.ops() - 1) } do
        local attr = op.attrs[1] ~= nil and op.attrs[1].name .. "=" .. op.attrs[1].default
        print(op.name, op.inputs[1].name, attr, op.primitive, table.concat(op.kernels, " "))
      end
    ]])
  end)
end)
