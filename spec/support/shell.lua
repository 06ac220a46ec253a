-- Other processes, run from the checkout's root with nothing to read.
local shell = {}

function shell.quote(text) return "'" .. text:gsub("'", [['\'']]) .. "'" end

-- Runs a line of shell. Gives what it wrote to either stream, and its exit status. A sanitizer preloaded into the
-- system's tools would report their leaks, so it is left to scripts/lua to load it again.
function shell.run(command)
  local pipe = assert(io.popen(("unset LD_PRELOAD; (%s) 2>&1 </dev/null"):format(command)))
  local output = pipe:read "a"
  return output, select(3, pipe:close())
end

-- The output of a command that must succeed.
function shell.output(command)
  local output, status = shell.run(command)
  assert(status == 0, ("%s ended with %d:\n%s"):format(command, status, output))
  return output
end

-- The output of a program of the configuration under test, which must succeed.
function shell.built(command)
  return shell.output(("build/%s/%s"):format(os.getenv "TYCHO_BUILD" or "release", command))
end

return shell
