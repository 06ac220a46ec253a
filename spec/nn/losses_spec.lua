local ty = require "tycho"
local nn = require "tycho.nn"
local t = require "spec.support.training"

local log, huge = math.log, math.huge

describe("mse", function()
  it("reduces as asked", function()
    t.holds(6.5, nn.mse({ 1, 5 }, { 3, 2 }))
    t.holds(13, nn.mse({ 1, 5 }, { 3, 2 }, { reduction = "sum" }))
    t.holds({ 4, 9 }, nn.mse({ 1, 5 }, { 3, 2 }, { reduction = "none" }))
    t.refuses(function() nn.mse(1, 1, { reduction = "max" }) end, "reduction", "max")
  end)

  it("neither overflows in float16 nor wraps in bytes", function()
    local loss = nn.mse(ty.tensor({ 256, 0 }, { dtype = "float16" }), { 0, 0 })
    assert.same({ 32768, "float16" }, { loss:item(), loss.dtype })
    t.holds(400, nn.mse(ty.tensor(0, { dtype = "uint8" }), ty.tensor(20, { dtype = "uint8" })))
  end)

  it("does not broadcast", function()
    t.refuses(function() nn.mse(ty.ones { 3, 1 }, ty.ones { 3 }) end, "mse", "[3, 1]", "[3]")
    t.refuses(function() nn.mse(ty.ones { 3 }) end, "missing")
  end)
end)

describe("binary_cross_entropy", function()
  it("weighs the costs of both outcomes, from probabilities or logits", function()
    local want = { -2 * (3 * 0.25 * log(0.2) + 0.75 * log(0.8)), -5 * 3 * log(0.9) }
    local options = { weight = { 2, 5 }, pos_weight = 3, reduction = "none" }
    t.holds(want, nn.binary_cross_entropy(t.doubles { 0.2, 0.9 }, { 0.25, 1 }, options))
    options.logits = true
    t.holds(want, nn.binary_cross_entropy(t.doubles { log(1 / 4), log(9) }, { 0.25, 1 }, options))
    t.holds(-log(0.75), nn.binary_cross_entropy({ 0.75, 0.25 }, ty.tensor { true, false }))
  end)

  it("is finite at certainty, with finite gradients", function()
    local function each(p) return nn.binary_cross_entropy(p, { 0, 1, 1, 0 }, { reduction = "none" }) end
    t.holds({ 0, 0, 100, 100 }, each { 0, 1, 0, 1 })
    t.holds({ 1, -1, 0, 0 }, ty.grad(function(p) return each(p):sum() end)(ty.tensor { 0, 1, 0, 1 }))
  end)

  it("is exact for extreme logits", function()
    local loss, gradient = ty.value_and_grad(function(x)
      return nn.binary_cross_entropy(x, { 0, 1, 1, 0, 1 }, { logits = true, reduction = "sum" })
    end)(ty.tensor { 1000, -500, huge, -huge, 0 })
    t.holds(1500 + log(2), loss)
    t.holds({ 1, -1, 0, 0, -0.5 }, gradient)
  end)

  it("does not broadcast a target, nor grow to fit a weight", function()
    t.refuses(function() nn.binary_cross_entropy({ { 0.5 }, { 0.5 } }, { 0, 1 }) end, "[2, 1]", "[2]")
    t.refuses(function() nn.binary_cross_entropy({ 0.5 }, { 1 }, { weight = { 1, 2 } }) end, "[2]", "[1]")
  end)
end)

describe("cross_entropy", function()
  local p = { { 0.2, 0.3, 0.5 }, { 0.6, 0.3, 0.1 } }
  local logits, weight = t.doubles(p):log() + 7, { 2, 3, 5 }
  local plain = -(log(0.5) + log(0.6)) / 2

  local function weighted_cost(row, target)
    return -t.total(3, function(class) return weight[class] * target[class] * log(p[row][class]) end)
  end

  it("takes labels from its origin, in any integer dtype", function()
    t.holds(plain, nn.cross_entropy(logits, { 3, 1 }))
    t.holds(plain, nn.cross_entropy(logits, ty.tensor({ 2, 0 }, { dtype = "uint8" }), { origin = 0 }))
    t.holds(-log(0.3), nn.cross_entropy(logits[1], 2))
  end)

  it("has the gradient softmax minus target", function()
    t.holds({ { 0.1, 0.15, -0.25 }, { -0.2, 0.15, 0.05 } }, ty.grad(nn.cross_entropy)(logits, { 3, 1 }))
  end)

  it("finds the classes on axis 2, or where told", function()
    local want = { { -log(0.5), -log(0.6) } }
    t.holds(want, nn.cross_entropy(logits:transpose():unsqueeze(1), { { 3, 1 } }, { reduction = "none" }))
    t.holds(want, nn.cross_entropy(logits:unsqueeze(1), { { 3, 1 } }, { reduction = "none", axis = -1 }))
  end)

  it("averages by the weights of the labels", function()
    t.holds(-(5 * log(0.5) + 2 * log(0.6)) / 7, nn.cross_entropy(logits, { 3, 1 }, { weight = weight }))
  end)

  it("leaves out ignored labels", function()
    local loss, gradient = ty.value_and_grad(nn.cross_entropy)(logits, { -100, 1 }, { ignore_index = -100 })
    t.holds(-log(0.6), loss)
    t.holds({ { 0, 0, 0 }, { -0.4, 0.3, 0.1 } }, gradient)
    t.holds(0, ty.grad(nn.cross_entropy)(logits, { 2, 2 }, { ignore_index = 2, weight = weight }):norm())
  end)

  it("smooths labels and probabilities", function()
    local options = { weight = weight, label_smoothing = 0.3 }
    local soft = weighted_cost(1, { 0.45, 0.45, 0.1 }) + weighted_cost(2, { 0.1, 0.1, 0.8 })
    t.holds(soft / 2, nn.cross_entropy(logits, { { 0.5, 0.5, 0 }, { 0, 0, 1 } }, options))
    options.ignore_index = 9
    t.holds(weighted_cost(2, { 0.1, 0.8, 0.1 }) / 3, nn.cross_entropy(logits, { 9, 2 }, options))
  end)

  it("is finite for extreme logits and for masked classes", function()
    t.holds(2000, nn.cross_entropy({ { 1000, -1000 } }, { 2 }))
    for _, target in ipairs { { 1 }, { { 1, 0, 0 } } } do
      local loss, gradient = ty.value_and_grad(nn.cross_entropy)(ty.tensor { { 3, 3, -huge } }, target)
      t.holds(log(2), loss)
      t.holds({ { -0.5, 0.5, 0 } }, gradient)
    end
    t.holds(60000, nn.cross_entropy(ty.tensor({ { 60000, -60000 }, { 60000, 0 } }, { dtype = "float16" }), { 2, 1 }))
  end)

  it("refuses labels out of range, negative ones too", function()
    t.refuses(function() nn.cross_entropy(logits, { 0, 1 }) end, "start at 1")
    t.refuses(function() nn.cross_entropy(logits, { -1, 1 }) end, "-1", "out of range")
    t.refuses(function() nn.cross_entropy(logits, { 3, 1 }, { origin = 0 }) end, "3", "out of range")
  end)

  it("refuses what does not fit", function()
    t.refuses(function() nn.cross_entropy(logits, { 1 }) end, "cross_entropy", "[2]", "[1]")
    t.refuses(function() nn.cross_entropy(logits, ty.ones { 2, 1 }) end, "[2, 3]", "[2, 1]")
    t.refuses(function() nn.cross_entropy(logits, ty.ones { 2 }) end, "integer dtype")
    t.refuses(function() nn.cross_entropy(logits, { 1, 1 }, { weight = { 1, 2 } }) end, "weight must be [3]")
    t.refuses(function() nn.cross_entropy(logits, { 1, 1 }, { axis = 3 }) end, "no axis 3")
    t.refuses(function() nn.cross_entropy(logits, p, { ignore_index = 1 }) end, "needs labels")
  end)
end)
