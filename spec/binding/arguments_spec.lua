local ty = require "tycho"
local expect = require "spec.support.expect"

local function grid() return ty.tensor { { 1, 2, 3 }, { 6, 5, 4 } } end

describe("The module", function()
  it("sets no global, and reads none that is missing", function()
    assert.same({ "3.0\n", true }, { expect.run_script [[
      local function refuse(_, name) error("touched the global " .. name) end
      setmetatable(_G, { __newindex = refuse, __index = refuse })
      local ty = require "tycho"
      print(ty.grad(ty.custom_gradient(ty.sum, function(g) return g * 3 end))(1):item())
    ]] })
  end)

  it("keeps one runtime when it is loaded again", function()
    expect.prints("3.0\n", [[
      local x = ty.ones { 3 }
      package.loaded.tycho, package.loaded.tycho_core = nil, nil
      print(require("tycho").sum(x):item())
    ]])
  end)

  it("offers every public op as a function and as a method", function()
    local x = grid()
    for _, op in ipairs(ty.ops()) do
      if not op.internal then
        assert.is_function(ty[op.name], op.name)
        assert.equal(ty[op.name], x[op.name])
      end
    end
    assert.is_nil(ty.sum_to)
    assert.matches("^%d+%.%d+%.%d+$", ty.version)
  end)
end)

describe("Arguments", function()
  it("come in order, or by name in a last table of options", function()
    local x = grid()
    expect.values({ { 6 }, { 15 } }, x:sum(2, { keepdims = true }))
    expect.values({ { 6 }, { 15 } }, x:sum { axes = { 2 }, keepdims = true })
    expect.values(21, x:sum(nil, {}))
    expect.values({ { 1, 2, 2 }, { 2, 2, 2 } }, x:clamp { max = 2 })
  end)

  it("may be numbers, nested tables or variables where a tensor is wanted", function()
    expect.values(3, ty.sqrt(9))
    expect.values({ 14, 28 }, ty.matmul(grid(), { 1, 2, 3 }))
    expect.values({ 1, 2, 3 }, ty.concat { ty.variable { 1 }, { 2, 3 } })
    expect.values({ { 1 }, { 2 } }, ty.stack(ty.tensor { 1 }, ty.tensor { 2 }))
  end)

  it("with an unknown key are an error that names it", function()
    local x = grid()
    expect.error("'keepdim'", ty.sum, x, 1, { keepdim = true })
    expect.error("'type'", ty.tensor, { 1 }, { type = "int8" })
    expect.error("'type'", ty.variable, { 1 }, { type = "int8" })
    expect.error("'where'", ty.frombytes, "", "int8", nil, { where = "cpu" })
    expect.error("'tol'", ty.allclose, x, x, { tol = 1 })
    expect.error("'thread'", ty.configure, { thread = 1 })
  end)

  it("that are missing, surplus, repeated or of the wrong type are errors", function()
    local x = grid()
    expect.error("'b' is missing", ty.add, x)
    expect.error("too many", ty.zeros, { 2 }, "int8", 3)
    expect.error("too many", ty.exp, x, x)
    expect.error("too many", ty.tensor, { 1 }, nil, 2)
    expect.error("too many", ty.variable, { 1 }, nil, 2)
    expect.error("twice", ty.sum, x, 1, { axes = 2 })
    expect.error("not a string", ty.sum, x, "1")
    expect.error("not a string", ty.add, x, "1")
    expect.error("not 1.5", ty.sum, x, 1.5)
    expect.error("boolean", ty.sum, x, 1, { keepdims = 1 })
    expect.error("table of their own", ty.zeros, { 2, dtype = "int8" })
    expect.error("'float'", ty.astype, x, "float")
    expect.error("'reflect'", ty.pad, x, { { 1, 1 } }, { mode = "mirror" })
  end)

  it("name a device as kind:index, and an absent one is an error", function()
    assert.equal("cpu:0", ty.zeros({ 1 }, { device = "cpu" }).device)
    assert.equal("cpu:0", grid():to("cpu:0").device)
    expect.error("'cpu:1' was not found", ty.to, grid(), "cpu:1")
    expect.error("'absent:0' was not found", ty.zeros, { 1 }, { device = "absent" })
    expect.error("'absent:0' was not found", ty.tensor, { 1 }, { device = "absent" })
  end)
end)

describe("An error", function()
  it("starts with the script's position and the op, whatever raised it", function()
    for call, op in pairs {
      ["x:sum(3)"] = "sum",
      ["x + ty.ones { 2 }"] = "add",
      ["x[9]"] = "subscript",
      ["x:item()"] = "item",
      ["x:split(0)"] = "split",
      ["x:allclose(x, 1)"] = "allclose",
      ["ty.grad(ty.exp)(x)"] = "grad",
      ["ty.tensor 'a'"] = "tensor",
    } do
      local script = load("local ty, x = ...\nlocal _ = " .. call, "=script")
      assert.matches("^script:2: " .. op .. ": ", expect.error(op, script, ty, grid()))
    end
  end)

  it("counts axes as the script does", function()
    expect.error("axis 3 is out of range for the shape [2, 3]", ty.sum, grid(), 3)
    expect.error("axis -3 is out of range", ty.softmax, grid(), -3)
    expect.error("axis 2 is repeated", ty.sum, grid(), { 2, 2 })
  end)
end)

describe("Positions", function()
  it("count from 1 in axes, and from the end when negative", function()
    expect.values({ 7, 7, 7 }, grid():sum(1))
    expect.values({ 6, 15 }, grid():sum(-1))
    assert.same({ 4, 2, 3 }, ty.ones({ 2, 3, 4 }):permute({ 3, 1, 2 }).shape)
    assert.same({ 2, 3, 1 }, grid():unsqueeze(-1).shape)
  end)

  it("count from 1 in the tensors that ops give and take, or from 0 with { origin = 0 }", function()
    local x = ty.tensor { 20, 0, 30 }
    for origin = 0, 1 do
      local options = origin == 0 and { origin = 0 } or nil
      expect.values(origin + 2, x:argmax(options))
      expect.values({ origin + 1, origin, origin + 2 }, x:argsort(options))
      expect.values({ origin + 2 }, select(2, x:topk(1, options)))
      expect.values({ { origin }, { origin + 2 } }, x:nonzero(options))
      expect.values({ origin }, ty.randperm(1, options))
      expect.values({ origin + 1 }, ty.multinomial({ 0, 1 }, 1, options))
      expect.values({ 20, 30 }, x:take({ origin, -1 }, 1, options))
      expect.values({ 0 }, x:gather({ origin + 1 }, 1, options))
      expect.values({ 0, 30 }, x:slice(origin + 1, 2, 1, options))
      expect.values({ { 1, 0 } }, ty.one_hot({ origin }, 2, options))
    end
    expect.error("0 or 1", ty.argmax, x, { origin = 2 })
  end)

  it("refuse 0, saying that they start at 1", function()
    local x = grid()
    for _, use in ipairs {
      function() return x:sum(0) end,
      function() return x:transpose(0, 1) end,
      function() return x:take { 0 } end,
      function() return x:slice(0, 1) end,
      function() return x:split(1, 0) end,
      function() return x:item(0, 1) end,
      function() return x[0] end,
      function() return x[{ { 0, 1 } }] end,
      function() return ty.one_hot({ 0 }, 2) end,
      function() return ty.variable(x):assign_slice(0, 0) end,
    } do
      expect.error("start at 1", use)
    end
  end)

  it("include both ends of a range", function()
    expect.values({ 1, 2, 3 }, ty.range(1, 3))
    expect.values({ 5, 3, 1 }, ty.range(5, 1, -2))
    local rolls = ty.randint(1, 3, { 1000 })
    assert.same({ 1, 3 }, { rolls:min():item(), rolls:max():item() })
  end)
end)
