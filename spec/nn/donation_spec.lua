local ty = require "tycho"
local nn = require "tycho.nn"
local t = require "spec.support.training"

local function labels() return ty.tensor({ 1, 3 }, { dtype = "int64" }) end

-- Each function and its arguments.
local CALLS = {
  mse = { nn.mse, ty.rand { 2, 3 }, ty.rand { 2, 3 } },
  binary_cross_entropy = { nn.binary_cross_entropy, ty.rand { 2, 3 }, ty.rand { 2, 3 } },
  cross_entropy = {
    function(x, y) return nn.cross_entropy(x, y, { weight = { 1, 2, 3 } }) end, ty.rand { 2, 3 }, labels(),
  },
  Embedding = { nn.Embedding(3, 2, { padding_idx = 1 }), labels() },
  BatchNorm2d = { nn.BatchNorm2d(1), ty.rand { 2, 1, 2, 2 } },
  GRU = { nn.GRU(3, 2), ty.rand { 1, 2, 3 }, ty.rand { 1, 1, 2 } },
  MultiheadAttention = { nn.MultiheadAttention(4, 2), ty.rand { 1, 2, 4 } },
}

describe("Donated arguments are taken, as by an op, and change no result of", function()
  for name, call in pairs(CALLS) do
    it(name, function()
      local donated = t.list(#call - 1, function(i) return call[i + 1]:clone():donate() end)
      t.holds(call[1](table.unpack(call, 2)):totable(), call[1](table.unpack(donated)))
      assert.equal("(donated tensor)", tostring(donated[1]))
    end)
  end
end)
