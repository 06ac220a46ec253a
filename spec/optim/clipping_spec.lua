local ty = require "tycho"
local optim = require "tycho.optim"
local t = require "spec.support.training"

describe("clipping", function()
  local gradients = { w = ty.tensor { 3, -4 }, rest = { ty.tensor(12) } }

  it("scales all gradients by their joint norm", function()
    local clipped, norm = optim.clip_norm(gradients, 1.3)
    t.holds(13, norm)
    t.holds({ 0.3, -0.4 }, clipped.w)
    t.holds(1.2, clipped.rest[1])
    t.holds({ 3, -4 }, gradients.w)
  end)

  it("leaves small and zero gradients alone", function()
    assert.same({ 3, -4 }, optim.clip_norm(gradients, 14).w:totable())
    t.holds({ 0 }, (optim.clip_norm(ty.zeros { 1 }, 1)))
  end)

  it("takes a norm beyond the range of float16", function()
    local clipped = optim.clip_norm(ty.full({ 4 }, 60000, { dtype = "float16" }), 1)
    assert.same({ "float16", { 0.5, 0.5, 0.5, 0.5 } }, { clipped.dtype, clipped:totable() })
  end)

  it("limits each element", function()
    t.holds({ 3, -3.5 }, optim.clip_value(gradients, 3.5).w)
  end)

  it("refuses bad arguments", function()
    t.refuses(function() optim.clip_norm(gradients) end, "clip_norm: the limit")
    t.refuses(function() optim.clip_value({ 1, 2 }, 1) end, "must be a tensor")
  end)
end)
