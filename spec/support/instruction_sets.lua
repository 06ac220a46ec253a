-- The CPU picks its instruction set when the module loads, so the others need processes of their own.
local ty = require "tycho"
local busted = require "busted"
local shell = require "spec.support.shell"

local function run(isa, arguments)
  local output, status = shell.run(("TYCHO_ISA=%s scripts/lua %s"):format(isa, arguments))
  return status == 0, output
end

local function is_missing(isa)
  local loads, output = run(isa, "-l tycho -e ''")
  return not loads and output:find "but this machine runs only" ~= nil
end

-- Adds a test that runs a spec file under each other instruction set, unless TYCHO_ISA already names one.
return function(spec_file)
  if (os.getenv "TYCHO_ISA" or "") ~= "" then return end
  for _, isa in ipairs { "baseline", "avx2", "avx512" } do
    if isa ~= ty.devices()[1].description then
      local test = is_missing(isa) and busted.pending or busted.it
      test("passes under " .. isa, function()
        local passed, output = run(isa, "spec/support/run.lua " .. spec_file)
        assert(passed, output)
      end)
    end
  end
end
