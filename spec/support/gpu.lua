-- Specs of the GPU. CUDA's libraries are chosen when a process starts, so a spec file that says
--
--   gpu.describe("copies", function() ... end)
--
-- once, at its top level, runs itself again on the test double. With TYCHO_TEST_GPU=real it runs in place, on a card.
local busted = require "busted"
local lfs = require "lfs"
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local gpu = {}

local FOLDER = ("build/%s/double"):format(os.getenv "TYCHO_BUILD" or "release")
local MODE = os.getenv "TYCHO_TEST_GPU" -- scripts/on-double sets "double" or "compile"

-- The double's controls, or false on a real card.
gpu.double = (MODE == "double" or MODE == "compile") and require "double.control"

-- `it`, for a test that starts the double in another process.
function gpu.it_with_toolkit(name, test)
  if lfs.attributes(FOLDER .. "/libcuda.so.1") then return busted.it(name, test) end
  busted.pending(name .. " (there is no CUDA Toolkit to build the double with)")
end

-- `it`, for a test within gpu.describe that needs the double's controls.
function gpu.it_on_double(name, test)
  if gpu.double then return busted.it(name, test) end
  busted.pending(name .. " (only the double can tell)")
end

-- How much each of the double's counters grows during a call.
function gpu.counted(call)
  local before = gpu.double.counts()
  call()
  local counts = gpu.double.counts()
  for name, count in pairs(counts) do
    counts[name] = count - before[name]
  end
  return counts
end

-- Calls a function under one of the double's settings, and puts the old value back however it ends.
function gpu.with_setting(name, value, call)
  local before = gpu.double.set(name, value)
  local _ <close> = setmetatable({}, { __close = function() gpu.double.set(name, before) end })
  return call()
end

local function calling_file() return debug.getinfo(3, "S").source:sub(2) end

local function check_passes(launcher, file)
  local output = shell.output(("%s scripts/lua spec/support/run.lua %s"):format(launcher, shell.quote(file)))
  assert(output:find "[1-9]%d* passed, 0 failed", output)
end

function gpu.describe(name, body)
  if MODE then return busted.describe(name, body) end
  local file = calling_file()
  gpu.it_with_toolkit(name .. ", on the double", function() check_passes("scripts/on-double", file) end)
end

-- The same on the real NVRTC, where no kernel runs. TYCHO_CACHE starts as an empty folder.
function gpu.describe_compiling(name, body)
  if MODE == "compile" then return busted.describe(name, body) end
  local file = calling_file()
  gpu.it_with_toolkit(name, function()
    files.in_folder(function(cache)
      check_passes(("TYCHO_DOUBLE_CACHE=%s scripts/on-double --real-nvrtc"):format(shell.quote(cache)), file)
    end)
  end)
end

-- Runs one of double/probes.c, and gives its output and exit status.
function gpu.probe(name, kernel_body)
  local body = kernel_body and shell.quote(kernel_body) or ""
  return shell.run(("scripts/on-double %s/double_probes %s %s"):format(FOLDER, name, body))
end

return gpu
