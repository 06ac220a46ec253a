local shell = require "spec.support.shell"

describe("samples/square_roots.lua", function()
  it("finds each root, and the slope 1 / (2 root)", function()
    assert.same({ [[
sqrt(4) = 2.000, with slope 0.250
sqrt(25) = 5.000, with slope 0.100
sqrt(100) = 10.000, with slope 0.050
]], 0 }, { shell.run "scripts/lua samples/square_roots.lua" })
  end)
end)

describe("samples/softmax_graph.c", function()
  it("gives the softmax of (0, 0, 0), (2, 0, -2) and (-1, -1, 2)", function()
    assert.equal("0.33 0.33 0.33\n0.87 0.12 0.02\n0.05 0.05 0.91\n", shell.built "sample_softmax_graph")
  end)
end)
