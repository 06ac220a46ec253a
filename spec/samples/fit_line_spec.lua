local shell = require "spec.support.shell"

describe("samples/fit_line.c", function()
  it("finds the line that its points were drawn around", function()
    assert.equal("slope 3.00, intercept -2.00\n", shell.built "sample_fit_line")
  end)
end)
