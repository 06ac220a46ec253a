-- Runs this folder's scripts in faulty_host. They find most under TYCHO_BUILD=sanitize. TYCHO_SEEDS=FIRST-LAST tries
-- those seeds in place of the usual few, and refuses every allocation where the usual run takes a sample.
local lfs = require "lfs"
local files = require "spec.support.files"
local pictures = require "spec.image.pictures"
local shell = require "spec.support.shell"
local tiny = require "spec.models.tiny"

local first, last = (os.getenv "TYCHO_SEEDS" or "1-3"):match "^(%d+)-(%d+)$"
assert(first, "TYCHO_SEEDS must be like 1-100")

local ROOT = lfs.currentdir()
local BUILD = ROOT .. "/build/" .. (os.getenv "TYCHO_BUILD" or "release")
local ENVIRONMENT = table.concat({
  "LUA_PATH_5_4=" .. shell.quote(ROOT .. "/?.lua"),
  "LUA_CPATH_5_4=" .. shell.quote(BUILD .. "/?.so"),
  "ASAN_OPTIONS=allocator_may_return_null=1:abort_on_error=1",
  "UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1",
  "CUDA_VISIBLE_DEVICES=",
}, " ")

local function run(script, arguments, prepare)
  return files.in_folder(function(folder)
    if prepare then prepare(folder) end
    return shell.output(("cd %s && %s %s %s %s"):format(folder, ENVIRONMENT, shell.quote(BUILD .. "/faulty_host"),
      shell.quote(("%s/spec/faults/%s.lua"):format(ROOT, script)), arguments))
  end)
end

local function write_models(folder)
  for _, family in ipairs { "gpt2", "llama", "bert", "resnet" } do
    assert(lfs.mkdir(folder .. "/" .. family))
    tiny[family]():with_tokenizer():write(folder .. "/" .. family)
  end
end

local function write_jpeg(folder) files.write(folder .. "/a.jpeg", pictures.jpeg(pictures.exif("<", 6))) end

describe("A script", function()
  for seed = tonumber(first), tonumber(last) do
    it(("cannot crash its host with any function, whatever it passes (seed %d)"):format(seed), function()
      local found, accepted = run("hostile/main", seed .. " 60", write_models):match "(%d+) functions, of which (%d+)"
      assert.is_true(tonumber(found) > 500 and tonumber(accepted) > found / 2, "the calls are too wrong to get far")
    end)

    it(("can let go of things in any order, and close at any point (seed %d)"):format(seed), function()
      run("releases", seed)
    end)
  end

  for _, sweep in ipairs {
    { "ops", "runtime", 3 }, { "scenes", "runtime", 1 }, { "scenes", "lua", 1 },
    { "readers", "runtime", 1 }, { "readers", "lua", 1 },
  } do
    local subjects, allocator, stride = table.unpack(sweep)
    it(("gets clean errors from %s, whichever of the %s's allocations fails"):format(subjects, allocator), function()
      local arguments = ("%s %s %d"):format(subjects, allocator, os.getenv "TYCHO_SEEDS" and 1 or stride)
      assert.is_true(tonumber(run("allocations", arguments, write_jpeg):match "(%d+) clean failures") > 100)
    end)
  end
end)
