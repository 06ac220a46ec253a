local lfs = require "lfs"
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local MB = 1e6
local describe_in_release = (os.getenv "TYCHO_BUILD" or "release") == "release" and describe or pending

describe_in_release("the release build of libtycho", function()
  local own
  setup(function()
    files.in_folder(function(folder)
      shell.output(("strip -o %s/stripped build/release/libtycho.so"):format(folder))
      own = lfs.attributes(folder .. "/stripped", "size")
    end)
  end)

  it("is at most 3 MB once stripped", function() assert.is_true(own <= 3 * MB, own .. " bytes") end)

  it("is at most 25 MB with all that it links but libc and libm, and 12 MB without BLIS", function()
    local total, blis = own, 0
    for name, path in shell.output("ldd build/release/libtycho.so"):gmatch "(%S+)%.so%S* => (%S+)" do
      if name ~= "libc" and name ~= "libm" then total = total + lfs.attributes(path, "size") end
      if name == "libblis" then blis = lfs.attributes(path, "size") end
    end
    assert.is_true(total - blis > own, "ldd named no library")
    assert.is_true(total <= 25 * MB and total - blis <= 12 * MB, ("%d bytes, %d of them BLIS"):format(total, blis))
  end)
end)
