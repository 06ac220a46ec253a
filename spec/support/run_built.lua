-- Runs a program of the configuration under test. Gives whether it succeeded, and all that it printed.
return function(command)
  local pipe = assert(io.popen(("exec build/%s/%s 2>&1"):format(os.getenv "TYCHO_BUILD" or "release", command)))
  local output = pipe:read "a"
  return pipe:close() == true, output
end
