local data = require "tycho.data"
local t = require "spec.support.training"
local shell = require "spec.support.shell"

describe("a progress bar", function()
  local command = [[scripts/lua -e "local bar <close> = require('tycho.data').progress(4, { label = 'epoch' })
    bar:advance('loss 2')"]]

  it("writes nothing to a pipe", function()
    assert.same({ "", 0 }, { shell.run(command) })
  end)

  it("draws on a terminal, and erases itself", function()
    local output, status = shell.run(("script -qec %s /dev/null"):format(shell.quote(command)))
    assert.equal(0, status, output)
    assert.matches("epoch  %[======" .. (" "):rep(18) .. "%] 1/4  %d+:%d%d left  loss 2.*\r\27%[K$", output)
  end)

  it("is full when there is nothing to do", function()
    assert.equal("[" .. ("="):rep(24) .. "] 0/0", tostring(data.progress(0)))
  end)

  it("refuses a bad total", function()
    t.refuses(function() data.progress(-1) end, "the total")
  end)
end)
