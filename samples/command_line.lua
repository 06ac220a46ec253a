-- Reads a sample's command line by its usage text. A line "--name VALUE  ... (default)" there declares an option, which
-- is an integer if its VALUE is N and any number if it is X; with no VALUE it is a flag. Gives the options, the other
-- words as a list, and a function that shows the usage and exits.
return function(usage, least_words)
  local function stop(status)
    io.stderr:write(usage)
    os.exit(status or 2)
  end
  local options, kinds, words = {}, {}, {}
  local function set(name, text)
    local value = text
    if kinds[name] == "N" or kinds[name] == "X" then value = tonumber(text or "") end
    if kinds[name] == "N" then value = value and math.tointeger(value) end
    options[name:gsub("-", "_")] = value ~= "" and value or stop()
  end
  for name, kind, rest in usage:gmatch "\n  %-%-(%S+) (%u*)([^\n]*)" do
    kinds[name] = kind
    local default = rest:match "%((%S+)%)$"
    if default then set(name, default) end
  end
  local waiting = { table.unpack(arg) }
  while #waiting > 0 do
    local word = table.remove(waiting, 1)
    local name = word:match "^%-%-(.+)"
    if not name then
      words[#words + 1] = word
    elseif kinds[name] then
      set(name, kinds[name] == "" or table.remove(waiting, 1))
    else
      stop(name == "help" and 0 or 2)
    end
  end
  if #words < least_words then stop() end
  return options, words, stop
end
