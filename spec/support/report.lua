-- busted's plain report. It names what scripts/test left out for needing a download, and ends with the line
-- "N passed, N failed".
local function watch_downloads(busted)
  local names = {}
  local function note(name)
    if type(name) == "string" and name:find "#download%f[%W]" then names[#names + 1] = name end
    return nil, true
  end
  -- Subscribing this late puts it ahead of busted's filter, which hides what it excludes from those behind.
  busted.subscribe({ "suite", "start" }, function()
    for _, block in ipairs { "describe", "it" } do
      busted.subscribe({ "register", block }, note, { priority = 1 })
    end
    return nil, true
  end)
  return names
end

return function(options)
  local busted = require "busted"
  local handler = require "busted.outputHandlers.plainTerminal"(options)
  local downloads = os.getenv "TYCHO_DOWNLOADS" == "1" and {} or watch_downloads(busted)
  busted.subscribe({ "exit" }, function()
    if #downloads > 0 then
      print("Skipped, since they download (TYCHO_DOWNLOADS=1 runs them):\n  " .. table.concat(downloads, "\n  "))
    end
    local skipped, failed = handler.pendingsCount + #downloads, handler.failuresCount + handler.errorsCount
    local ending = skipped > 0 and (", %d skipped"):format(skipped) or ""
    print(("%d passed, %d failed%s"):format(handler.successesCount, failed, ending))
    return nil, true
  end)
  return handler
end
