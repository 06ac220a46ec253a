local run_built = require "spec.support.run_built"

describe("samples/fit_line.c", function()
  it("finds the line that its points were drawn around", function()
    assert.same({ true, "slope 3.00, intercept -2.00\n" }, { run_built "sample_fit_line" })
  end)
end)
