-- The Python that scripts/bench installs, which specs may use where it is present.
local busted = require "busted"
local shell = require "spec.support.shell"

local peers = {}

local python = (os.getenv "XDG_CACHE_HOME" or os.getenv "HOME" .. "/.cache") .. "/tycho/peers/bin/python"

-- `it` if that Python has the modules, and otherwise `pending`.
function peers.it_with(modules)
  local probe = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
  local _, status = shell.run(("%s -c '%s' %s"):format(shell.quote(python), probe, modules))
  return status == 0 and busted.it or busted.pending
end

-- The output of a script of this folder.
function peers.run(script, ...)
  local words = { shell.quote(python), "spec/formats/onnx/" .. script }
  for _, word in ipairs { ... } do
    words[#words + 1] = shell.quote(word)
  end
  return shell.output(table.concat(words, " "))
end

return peers
