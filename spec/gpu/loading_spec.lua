-- What a new process finds: the libraries, and the kernels that earlier ones compiled.
local dir = require "pl.dir"
local lfs = require "lfs"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local gpu = require "spec.support.gpu"
local libraries = require "spec.support.libraries"
local shell = require "spec.support.shell"

local SQUARES = 'local x = require "tycho".tensor { 2, 3 }:to "gpu" print((x * x + 1):item(2))'

-- The CPU must go on working, and be the only device if the GPU itself is missing.
local function check_refusal(words, environment, preamble)
  local output, succeeded = expect.run_script((preamble or "") .. ([[
    local ty = require "tycho"
    print(select(2, pcall(function() %s end)))
    print((ty.tensor(2) * 3):item(), ty.devices()[1].name)]]):format(SQUARES), environment)
  assert.is_true(succeeded, output)
  assert.matches(words, output)
  assert.matches("\n6.0\tcpu:0\n$", output)
end

-- The first file of a name that the loader meets is the one that it takes, even if that is no library.
local function check_with_library(name, contents, words)
  files.in_folder(function(folder)
    files.write(folder .. "/" .. name, contents)
    check_refusal(words, ("LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH"):format(folder))
  end)
end

local function built(name) return libraries.path("tycho_core"):gsub("tycho_core", name) end

gpu.describe("a process that asks for a GPU", function()
  it("links no CUDA, even in the plug-in", function()
    for _, name in ipairs { "libtycho", "tycho_core", "libtycho_cuda" } do
      local needed = shell.output("ldd " .. built(name))
      assert.matches("libc%.so", needed)
      assert.same({}, { needed:match "libcu[db]%w+%.so", (needed:match "libnv%w+%.so") })
    end
  end)

  it("is told that there is no driver, or that it is too old", function()
    check_with_library("libcuda.so.1", "", "device 'gpu:0' was not found: NVIDIA's driver is not installed")
    check_with_library("libcuda.so.1", files.read(built "libtycho"), "NVIDIA's driver is too old .*cuInit")
  end)

  it("is told that there is no GPU", function()
    check_refusal("'gpu:0' was not found: .*no CUDA%-capable device", "CUDA_VISIBLE_DEVICES=-1 TYCHO_DOUBLE_GPUS=0")
  end)

  it("is told that there is no NVRTC", function()
    local name = files.read(built "libtycho_cuda"):match "libnvrtc%.so%.%d+"
    check_with_library(name, "", "NVRTC, from the CUDA Toolkit, is not installed")
  end)

  it("is told that there is no plug-in", function()
    files.in_folder(function(folder)
      shell.output(("cp %s.0 %s %s"):format(built "libtycho", built "tycho_core", folder))
      check_refusal("built without the CUDA Toolkit", "", ("package.cpath = '%s/?.so'"):format(folder))
    end)
  end)

  gpu.it_on_double("is told that the driver is older than the toolkit, or that the card is taken", function()
    check_refusal("too old: it runs CUDA 11.4, and Tycho was built with CUDA %d+", "TYCHO_DOUBLE_VERSION=11040")
    check_refusal("cannot allocate on gpu:0: cuDevicePrimaryCtxRetain: .*busy", "TYCHO_DOUBLE_BUSY=1")
  end)

  describe("and has a cache of kernels", function()
    local function compute(environment) expect.prints("10.0\n", SQUARES, environment) end

    -- A file that is written again is another file, since it arrives by a rename.
    local function identities(folder)
      local found = {}
      for _, file in ipairs(dir.getallfiles(folder)) do
        found[file] = lfs.attributes(file, "ino")
      end
      return found
    end

    local function with_warm_cache(use)
      files.in_folder(function(folder)
        compute("TYCHO_CACHE=" .. folder)
        assert.equal(2, #dir.getallfiles(folder))
        use(folder)
      end)
    end

    it("compiles nothing the second time", function()
      with_warm_cache(function(folder)
        local before = identities(folder)
        compute("TYCHO_CACHE=" .. folder)
        assert.same(before, identities(folder))
      end)
    end)

    it("replaces a file that is empty, cut short, changed or another kernel's", function()
      with_warm_cache(function(folder)
        local file, other = table.unpack(dir.getallfiles(folder))
        local sound = files.read(file)
        local changed = sound:sub(1, -41) .. string.char(sound:byte(-40) ~ 1) .. sound:sub(-39)
        for _, damaged in ipairs { "", sound:sub(1, 20), sound:sub(1, -2), changed, sound .. "x", files.read(other) } do
          files.write(file, damaged)
          compute("TYCHO_CACHE=" .. folder)
          assert.is_true(files.read(file) ~= damaged and #files.read(file) == #sound)
        end
      end)
    end)

    -- Permissions do not bind the superuser, so two of these are things that nobody can write.
    it("does without a cache that it cannot write, and leaves no draft", function()
      with_warm_cache(function(folder)
        local file, other = table.unpack(dir.getallfiles(folder))
        compute("TYCHO_CACHE=" .. file)
        assert(os.remove(file) and lfs.mkdir(file))
        compute("TYCHO_CACHE=" .. folder)
        assert.same({ other }, dir.getallfiles(folder))
        shell.output(("rmdir %s && chmod -R a-w %s"):format(file, folder))
        finally(function() shell.run(("chmod -R u+w %s && rm -r %s"):format(folder, folder)) end)
        compute("TYCHO_CACHE=" .. folder)
      end)
    end)

    it("shares it with processes that start together", function()
      files.in_folder(function(folder)
        local command = ("TYCHO_CACHE=%s/new scripts/lua -e %s &"):format(folder, shell.quote(SQUARES))
        assert.equal(("10.0\n"):rep(6), shell.output(command:rep(6) .. "wait"))
        assert.equal(2, #dir.getallfiles(folder))
      end)
    end)

    it("keeps it among the user's caches, unless told to keep none", function()
      files.in_folder(function(home)
        compute(("TYCHO_CACHE= XDG_CACHE_HOME=%s"):format(home))
        assert.is_nil((lfs.attributes(home .. "/tycho")))
        compute(("env -u TYCHO_CACHE XDG_CACHE_HOME=%s"):format(home))
        compute(("env -u TYCHO_CACHE -u XDG_CACHE_HOME HOME=%s"):format(home))
        assert.same({ 2, 2 }, { #dir.getfiles(home .. "/tycho/cuda"), #dir.getfiles(home .. "/.cache/tycho/cuda") })
      end)
    end)
  end)
end)
