local ty = require "tycho"
local nn = require "tycho.nn"
local expect = require "spec.support.expect"

-- Each line of script, and how its error must begin after the position.
local CASES = {
  ["x[ty.tensor({ 3 }, { dtype = 'int64' })]:sum()"] = "subscript: position 3 is out of range for an axis of length 2",
  ["x[1] = { 1, 2 }"] = "subscript: cannot broadcast [2] to [3]",
  ["ty.variable(x)[x:gt(0)] = { 1, 2 }"] = "subscript: cannot write [2] into [6]",
  ["ty.variable(x):assign_slice(0, 3)"] = "assign_slice: position 3 is out of range",
  ["ty.one_hot({ 4 }, 3)"] = "one_hot: position 4 is out of range",
  ["x:max(x)"] = "max: axes must be an integer, not a tensor",
  ["x:to 'float16'"] = "to: takes a device; astype converts to float16",
  ["x:allclose { 1, 2 }"] = "allclose: cannot broadcast [2, 3] with [2]",
  ["x:equal 'x'"] = "equal: the data must be",
  ["x:split(1, { dim = 2 })"] = "split: unknown option 'dim'",
  ["ty.frombytes('abc', 'int16')"] = "frombytes: 3 bytes are not a whole number of int16 elements",
  ["nn.cross_entropy(x, { 0, 1 })"] = "cross_entropy: the labels: position 0 is out of range: positions start at 1",
  ["nn.cross_entropy(x, { 4, 1 })"] = "cross_entropy: the labels: position 4 is out of range for an axis of length 3",
  ["nn.cross_entropy(x, { 1.5, 1 })"] = "cross_entropy: the labels: at [1], int64 cannot hold 1.5",
  ["nn.cross_entropy(x, { 1, 1 }, { origin = 2 })"] = "cross_entropy: origin must be 0 or 1, not 2",
  ["nn.cross_entropy(x)"] = "cross_entropy: missing the labels",
  ["nn.mse(x, 'y')"] = "mse: the data must be",
  ["nn.Embedding(3, 2) { 4 }"] = "Embedding: the ids: position 4 is out of range for an axis of length 3",
  ["nn.Conv2d(1, 1, 3, { padding = 'full' })"] = 'Conv2d: padding must be numbers, "same" or "valid", not "full"',
  ["nn.Linear(1, 1).parameters()"] = "parameters: needs a module first; write model:parameters(...)",
  ["nn.Linear(1, 1).eval()"] = "eval: needs a module first",
  ["nn.Linear(1, 1):to 'absent'"] = "to: device 'absent:0' was not found",
}

describe("An error names what the script called, and no op behind it:", function()
  for source, start in pairs(CASES) do
    it(source, function()
      local script = assert(load(source, "=script", "t", { ty = ty, nn = nn, x = ty.ones { 2, 3 } }))
      expect.error("script:1: " .. start, script)
    end)
  end
end)
