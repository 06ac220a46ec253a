local files = require "spec.support.files"
local seeds = require "spec.fuzz.seeds"
local shell = require "spec.support.shell"
local ty = require "tycho"

describe("the seeds of fuzzing pass the target", function()
  local random_state
  setup(function() random_state = ty.random_state():read() end)
  teardown(function() ty.random_state():assign(random_state) end)

  for _, target in ipairs(seeds.targets) do
    it(target, function()
      files.in_folder(function(folder)
        local count = seeds.write(target, folder)
        local replay = ("TYCHO_FUZZ=%s build/%s/fuzz_replay"):format(target, os.getenv "TYCHO_BUILD" or "release")
        assert.is_true(count > 5)
        assert.equal(count .. "\n", shell.output(("find %s -type f | %s"):format(folder, replay)))
      end)
    end)
  end
end)
