-- Assertions and fixtures for specs of the engine's behaviour.
local assert = require "luassert"
local ty = require "tycho"
local shell = require "spec.support.shell"

local expect = {}

local function is_near(actual, expected, tolerance)
  if type(expected) == "table" then
    local agrees = type(actual) == "table" and #actual == #expected
    for i, item in ipairs(expected) do
      agrees = agrees and is_near(actual[i], item, tolerance)
    end
    return agrees
  end
  if actual == expected or (actual ~= actual and expected ~= expected) then return true end
  if type(actual) ~= "number" or type(expected) ~= "number" or math.abs(expected) == math.huge then return false end
  return math.abs(actual - expected) <= tolerance * math.max(1, math.abs(expected))
end

-- A tensor's values, nested by its shape. Floats may differ by the relative tolerance; anything else is exact.
function expect.values(expected, tensor, tolerance)
  local actual = tensor:totable()
  if not (tensor.dtype:find "float" and is_near(actual, expected, tolerance or 1e-5)) then
    assert.same(expected, actual)
  end
end

-- Calls fn with the other arguments, and gives its error message, which must hold the words.
function expect.error(words, fn, ...)
  local succeeded, message = pcall(fn, ...)
  assert.is_false(succeeded, "expected an error with: " .. words)
  assert.matches(words, message, 1, true)
  return message
end

-- Runs fn under the settings, and puts the old ones back however it ends.
function expect.configured(settings, fn)
  local before = ty.configure(settings)
  local _ <close> = setmetatable({}, { __close = function() ty.configure(before) end })
  return fn()
end

-- The CPU's memory once all garbage is gone.
function expect.settled_memory()
  collectgarbage()
  collectgarbage()
  return ty.memory()
end

-- Runs fn under a memory limit that leaves it so many bytes. The limit also counts what `ty.memory` does not, such as
-- the graphs of other specs, and only a refusal tells that total.
function expect.with_room(bytes, fn)
  expect.settled_memory()
  local _, refusal = expect.configured({ memory_limit = 1 }, function() return pcall(ty.zeros, { 1024 }) end)
  return expect.configured({ memory_limit = tonumber(refusal:match "(%d+) of 1 in use") + bytes }, fn)
end

-- Runs Lua source in a new interpreter, after `environment` ("NAME=value"). Gives all that it printed, and whether it
-- succeeded.
function expect.run_script(source, environment)
  local output, status = shell.run(("%s scripts/lua -e %s"):format(environment or "", shell.quote(source)))
  return output, status == 0
end

-- The script must succeed and print exactly this.
function expect.prints(output, source, environment)
  assert.same({ output, true }, { expect.run_script('local ty = require "tycho"\n' .. source, environment) })
end

return expect
