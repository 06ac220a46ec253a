local ty = require "tycho"
local expect = require "spec.support.expect"

describe("A failure", function()
  it("S1: names the op, the values and the device", function()
    local message = expect.error("matmul: ", ty.matmul, ty.ones { 2, 3 }, ty.ones { 4, 5 })
    assert.matches("%[2, 3%].*%[4, 5%]", message)
    expect.error("cpu:0", ty.floor_div, ty.tensor({ 1 }, { dtype = "int64" }), 0)
  end)

  it("S1: leaves nothing behind, and the runtime usable", function()
    local before = expect.settled_memory()
    expect.error("position 9", function() return ty.ones({ 3, 3 }):exp()[{ {}, ty.tensor({ 9 }):astype "int64" }] end)
    expect.error("row", ty.tensor, { { 1, 2 }, { 3 } })
    expect.error("midway", ty.grad(function(x) error(x:exp() and "midway") end), ty.ones { 3 })
    local after = expect.settled_memory()
    assert.same({ before.buffers, before.live }, { after.buffers, after.live })
    expect.values(4, ty.ones({ 4 }):sum())
  end)

  it("S2: is an ordinary error inside a coroutine, and in the message handler of xpcall", function()
    local x = ty.ones { 3 }
    local resumed, message = coroutine.resume(coroutine.create(function() return x:sum(300) end))
    assert.is_false(resumed)
    assert.matches("axis 300", message)
    assert.same({ false, 3 }, { xpcall(ty.sum, function() return x:sum():item() end, x, 300) })
  end)
end)

describe("Wrong arguments", function()
  local function make_pool()
    local freed, cyclic = ty.ones { 2 }, {}
    freed:free()
    cyclic[1] = cyclic
    -- Every number here is too small or too large to ask for much memory.
    return table.pack(
      nil, true, 0, 1, 2, -1, 0.5, 0 / 0, math.huge, math.maxinteger, math.mininteger,
      "", "int8", "cpu", "a\0b", "ij,jk",
      {}, { 1 }, { 2, 3 }, { -1, 0 }, { { 1, 2 }, { 3, 4 } }, { { 1 }, 2 }, { "a" }, { [2] = 1 }, cyclic,
      { dtype = "bool" }, { axis = -9 }, { keepdims = true }, { origin = 0 }, { kernel = 2 }, { device = "gpu" },
      { 1, axis = 1 }, function(x) return x end, io.stdout, coroutine.create(print), freed,
      ty.tensor(2), ty.zeros { 0 }, ty.ones { 2, 3 }, ty.ones { 1, 2, 3, 3 }, ty.ones({ 2, 2 }, { dtype = "float16" }),
      ty.tensor { true, false }, ty.tensor({ 1, 2 }, { dtype = "int64" }), ty.tensor({ 200 }, { dtype = "uint8" }),
      ty.variable { 1, 2 }, { ty.ones { 2 }, ty.ones { 2 } }
    )
  end

  -- These change the process or the file system when they succeed; their own specs give them wrong arguments.
  local left_out = { configure = true, load = true, save = true }

  local function public_functions()
    local functions = {
      ["t[k]"] = function(t, k) return ty.is_tensor(t) and t[k] end,
      ["t[{ i, j }]"] = function(t, i, j) return ty.is_tensor(t) and t[{ i, j }] end,
      ["t[k] = v"] = function(t, k, v)
        if ty.is_tensor(t) then t[k] = v end
      end,
      ["a < b"] = function(a, b) return ty.is_tensor(a) and a < b end,
      ["grad(f)(x)"] = function(f, x) return ty.grad(f)(x) end,
    }
    for name, value in pairs(ty) do
      if type(value) == "function" and not left_out[name] then functions[name] = value end
    end
    local names = {}
    for name in pairs(functions) do
      names[#names + 1] = name
    end
    table.sort(names)
    return names, functions
  end

  it("S2: give any public function's caller an error at its own line, and never a crash or a leak", function()
    local state = 1
    local function random(count)
      state = state * 6364136223846793005 + 1442695040888963407
      return (state >> 33) % count + 1
    end
    local function hammer(name, fn)
      local pool, arguments = make_pool(), {}
      for _ = 1, 300 do
        local count = random(5) - 1
        for i = 1, count do
          arguments[i] = pool[random(2) == 1 and random(pool.n) or pool.n + 1 - random(10)]
        end
        local succeeded, message = pcall(fn, table.unpack(arguments, 1, count))
        if not succeeded and not message:find "^[^:]*status_spec%.lua:%d+: " then error(name .. ": " .. message) end
      end
    end
    local before = expect.settled_memory().buffers
    local names, functions = public_functions()
    for _, name in ipairs(names) do
      hammer(name, functions[name])
    end
    assert.equal(before, expect.settled_memory().buffers)
  end)
end)
