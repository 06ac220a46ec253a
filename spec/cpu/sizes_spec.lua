local ty = require "tycho"

describe("small integer arithmetic, which skips the dispatcher's checks,", function()
  local bytes = ty.tensor({ 200, 7 }, { dtype = "uint8" })

  it("widens for a number that the dtype cannot hold", function()
    assert.same({ true, true }, bytes:lt(256):totable())
    assert.same({ true, true }, bytes:gt(-1):totable())
    assert.same({ 0, 0 }, (bytes // 257):totable())
  end)

  it("promotes for a number of a higher category", function()
    assert.equal("float32", (bytes * 2.0).dtype)
    assert.equal("int64", (bytes:gt(9) + 1).dtype)
  end)

  it("refuses what larger tensors refuse", function()
    assert.error_matches(function() return bytes // 0 end, "division by zero")
    assert.error_matches(function() return bytes:gt(9) - bytes:gt(9) end, "does not take bool")
    assert.error_matches(function() return ~bytes:astype "float32" end, "takes integers or bool")
  end)
end)

describe("a sum of more than the caches hold", function()
  it("counts every element once", function()
    local count = (1 << 22) + 3
    local numbers <close> = ty.range(1, count, { dtype = "float64" })
    assert.equal(count * (count + 1) // 2, numbers:sum():item())
  end)
end)
