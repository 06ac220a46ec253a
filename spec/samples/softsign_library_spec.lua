local ty = require "tycho"
local expect = require "spec.support.expect"
local libraries = require "spec.support.libraries"

describe("samples/softsign_library.c", function()
  setup(function() ty.load_library(libraries.path "sample_softsign_library") end)

  it("computes in every float dtype, on views, and refuses integers", function()
    for _, dtype in ipairs { "float16", "float32", "float64" } do
      local y = ty.tensor({ { -1, 3 }, { 0, 7 } }, { dtype = dtype }):transpose():softsign(2)
      assert.equal(dtype, y.dtype)
      expect.values({ { -1, 0 }, { 1.5, 1.75 } }, y)
    end
    expect.error("softsign: takes floats, not int32", ty.softsign, ty.ones({ 2 }, { dtype = "int32" }))
  end)

  it("has gradients of the first and second order, compiled too", function()
    local slope = ty.grad(function(x) return x:softsign { scale = 8 } end)
    expect.values(0.5, slope(ty.tensor(3)))
    expect.values(-0.25, ty.compile(ty.grad(slope))(ty.tensor(3)))
  end)

  it("takes over the buffer of a donated input, and of no other", function()
    local x = ty.full({ 1000 }, 3)
    local before = ty.memory().forwarded
    expect.values(0.75, x:softsign()[1])
    assert.equal(before, ty.memory().forwarded)
    expect.values(0.75, x:donate():softsign()[1000])
    assert.equal(before + 1, ty.memory().forwarded)
  end)
end)
