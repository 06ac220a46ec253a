local shell = require "spec.support.shell"

describe("samples/table_device.lua", function()
  it("learns XOR on its own kernels, as the CPU does", function()
    local output = shell.output "scripts/lua samples/table_device.lua"
    assert.matches("^on tables:0, XOR is %-?0.00 1.00 1.00 %-?0.00\nthe CPU agrees:\ttrue\n$", output)
  end)
end)

describe("samples/logging_device.c", function()
  it("prints each op and gives the CPU's result", function()
    assert.equal([[
1: ones int64[2] -> float32[2, 3]
2: transpose float32[2, 3] -> float32[3, 2]
3: matmul float32[2, 3] float32[3, 2] -> float32[2, 2]
4: sum float32[2, 2] -> float32[]
total 12
]], shell.built "sample_logging_device")
  end)
end)
