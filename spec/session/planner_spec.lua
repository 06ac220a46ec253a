-- What each pass does, as `explain` shows it with the pass on and off.
local ty = require "tycho"
local expect = require "spec.support.expect"
local graphs = require "spec.support.graphs"

local SHAPE = { 32, 32 }
local BYTES = 32 * 32 * 4

local function explain(fn, optimize)
  local g, y = graphs.of_x({ -1, 32 }, fn)
  return ty.session(g, { optimize = optimize }):explain({ x = ty.ones(SHAPE) }, y)
end

local function kernels(fn, optimize)
  local names = {}
  for name in explain(fn, optimize):gmatch "\n +%d+  (.-) of " do
    names[#names + 1] = name
  end
  return table.concat(names, " ")
end

local function arena(fn, optimize) return tonumber(explain(fn, optimize):match "arena (%d+) bytes") end

describe("the planner", function()
  it("explains the kernels, the device, the arena and the nodes, whose names stay on their line", function()
    local g, x = graphs.of_x({ 2 }, function(x) return x end)
    local y = g:node { op = "exp", name = 'two\n"lines"', inputs = { x } }
    assert.equal(
      '1 kernel on cpu:0, arena 0 bytes\n   1  exp of feed 1 -> float32 [2] in result 1  "two\\\\x0a\\"lines\\""\n',
      ty.session(g):explain({ x = { 1, 2 } }, y))
  end)

  it("prunes what nothing needs", function()
    assert.equal("exp", kernels(function(x) return x:exp(), x:cumsum() end))
    assert.equal("exp", kernels(function(x)
      return ty.cond(true, function() return x:exp() end, function() return -x end)
    end))
  end)

  it("folds constants and shapes", function()
    local function fn(x) return x * ty.ones(x:shape_of()):cumsum() end
    assert.equal("mul", kernels(fn))
    assert.matches("cumsum", kernels(fn, { folding = false }))
  end)

  it("merges common subexpressions, but not random numbers or reads around a write", function()
    local function fn(x) return x:cumsum() + x:cumsum() end
    assert.equal("cumsum add", kernels(fn))
    assert.equal("cumsum cumsum add", kernels(fn, { merging = false }))
    assert.equal("cumsum cumsum add", kernels(function(x) return x:cumsum(1) + x:cumsum(2) end))
    local v = ty.variable(1)
    local differences = ty.compile(function()
      local before = v:exp()
      v:assign(0)
      return ty.stack { before:ne(v:exp()), ty.rand {}:ne(ty.rand {}) }
    end)
    expect.values({ true, true }, differences())
  end)

  it("fuses elementwise ops", function()
    local function fn(x) return (x * 2 + 1):relu() * x end
    assert.equal("mul+add+relu+mul", kernels(fn))
    assert.equal("mul add relu mul", kernels(fn, { fusion = false }))
  end)

  it("gives the same bits where a fused kernel's operands outgrow the cache, and its rows are not aligned", function()
    local function chain(x, row) return (x * 1.5 + row):relu() * x end
    local x = ty.range(-3, 3, 6 / (1 << 24)):slice(1, 4099 * 4093):reshape { 4099, 4093 }
    for _, row in ipairs { 0.25, x[1] } do assert.is_true(ty.equal(chain(x, row), ty.compile(chain)(x, row))) end
  end)

  it("makes them the epilogue of a product or a convolution that nothing else reads", function()
    local w, kernel = ty.randn(SHAPE), ty.randn { 4, 1, 3, 3 }
    local function product(x) return (x:matmul(w) + x):relu() end
    assert.equal("matmul+add+relu", kernels(product))
    assert.equal("matmul add+relu", kernels(product, { epilogues = false }))
    assert.matches("conv2d%+tanh", kernels(function(x) return x:unsqueeze { 1, 2 }:conv2d(kernel):tanh() end))
    assert.equal("matmul relu", kernels(function(x)
      local y = x:matmul(w)
      return { y:relu(), y }
    end))
  end)

  it("gives the same bits where the tile finishes a product itself", function()
    local epilogues = {
      function(y, bias) return y + bias end,
      function(y, bias) return (bias + y):relu() end,
      function(y, bias, other) return (other + (y + bias)):relu() * 2 end,
      function(y, bias, other) return y + other + bias end,
      function(y, bias, other) return (y:relu() + bias):gelu() + other end,
      function(y, bias) return (y + bias):tanh() * bias end,
      function(y, bias, other) return (y + bias) * y + other end,
      function(y, bias) return y + bias[1] + bias:flip(1) end,
    }
    local sizes = {
      { 1, 9, 130 }, { 2, 70, 67 }, { 37, 5, 3 }, { 13, 2100, 29 }, { 140, 70, 130 }, { 15, 50, 50 }, { 5, 4, 1 },
      { 2, 3, 4 },
    }
    for _, dtype in ipairs { "float32", "float64" } do
      for _, size in ipairs(sizes) do
        local rows, depth, columns = table.unpack(size)
        local function draw(...) return ty.randn({ ... }, { dtype = dtype }) end
        local x, w, bias, other = draw(2, rows, depth), draw(depth, columns), draw(columns), draw(2, rows, columns)
        local function fn(input, weights, ...)
          local results = {}
          for i, epilogue in ipairs(epilogues) do
            results[i] = epilogue(input:matmul(w + i), ...)
            results[#epilogues + i] = epilogue(input:matmul((weights + i):transpose()), ...)
          end
          return ty.stack(results)
        end
        x[{ 1, 1, 1 }], other[{ 2, 1, 1 }] = 0 / 0, -math.huge
        local inputs = { x, draw(2, columns, depth), bias, other }
        local apart = ty.compile(fn, { optimize = { epilogues = false } })(table.unpack(inputs))
        assert.is_true(apart:tobytes() == ty.compile(fn)(table.unpack(inputs)):tobytes())
      end
    end
  end)

  it("lets kernels read views as they lie", function()
    local function fn(x) return x:transpose():matmul(x:flip(1):flip(1)) end
    assert.equal("matmul", kernels(fn))
    assert.equal("clone clone clone matmul", kernels(fn, { layouts = false }))
  end)

  it("reads a large feed in the order in which it lies, with a plan for each order", function()
    local g, results = graphs.of_x({ 20, 20, 20 }, function(x)
      return { x * 2 + 1, x, x:sum(2), x:reshape { -1 }:cumsum(), x:matmul(x[1]), x:gt(0):nonzero(), x[2] }
    end)
    local session, x = ty.session(g), ty.randint(-3, 3, { 20, 20, 20 }):astype "float32"
    for _, order in ipairs { { 3, 1, 2 }, { 1, 2, 3 }, { 2, 1, 3 }, { 3, 1, 2 } } do
      local feed = x:permute(order)
      local expected, run = session:run({ x = feed:clone() }, results), session:start({ x = feed }, results)
      repeat until run:step(0)
      for i, result in ipairs(session:run({ x = feed }, results)) do
        assert.is_true(ty.equal(expected[i], result) and ty.equal(expected[i], run:result()[i]))
      end
      assert.matches("^1 kernel", session:explain({ x = feed }, results[1]))
      session:run({ x = feed }, results[1])
      local before = ty.memory().allocations
      session:run({ x = feed }, results[1])
      assert.equal(1, ty.memory().allocations - before)
    end
  end)

  it("plans a request that lies among nodes, loops and devices that it does not need", function()
    local v = ty.variable(1)
    local g, wanted = graphs.built(function()
      local early = ty.placeholder("early", "float32", {})
      local write = v:assign(5)
      local three = graphs.count_to(3)
      ty.while_loop(function(i) return i:lt(early) end, function(i) return i + early end, { 0 })
      return { write = write, three = three }
    end)
    g:node { op = "exp", inputs = { g:find "early" }, device = "absent:0" }
    local sum = g:build(function() return wanted.three + v end)
    local after = g:node { op = "neg", inputs = { sum }, control_inputs = { wanted.write } }
    assert.equal(4, graphs.run(g, {}, sum):item())
    assert.equal(-8, graphs.run(g, {}, after):item())
  end)

  it("changes a value of unknown length in place, as a loop goes round", function()
    local function fn(x)
      local function mark(i, marks) return i + 1, marks:put(i, i) end
      local chosen = x:take(x:nonzero():flatten())
      local _, marks = ty.while_loop(function(i) return i:le(50) end, mark, { ty.tensor(1):astype "int64", chosen })
      return marks, chosen
    end
    local compiled, x = ty.compile(fn), -ty.ones { 50 }
    compiled(x)
    local before = ty.memory().forwarded
    local marks, chosen = compiled(x)
    assert.is_true(ty.memory().forwarded - before >= 49)
    assert.is_true(ty.equal(ty.range(1, 50), marks) and ty.equal(x, chosen))
  end)

  it("converts a large transposed operand", function()
    local wide, narrow = ty.randn({ 132, 132 }, { dtype = "float64" }), ty.randn { 132, 132 }
    local function fn(a, b) return a:matmul(b:transpose()) end
    assert.is_true(ty.allclose(fn(wide, narrow), ty.compile(fn)(wide, narrow)))
  end)

  it("packs a weight once for all shapes, and again when it is assigned", function()
    local w = ty.variable(ty.eye(32))
    local function fn(x) return x:matmul(w) end
    assert.matches("packed variable 1", explain(fn))
    assert.not_matches("packed", explain(fn, { packing = false }))
    local g, y = graphs.of_x({ -1, 32 }, fn)
    local run = ty.session(g):prepare({ "x" }, y)
    local function allocations(rows, mean)
      local x = ty.ones { rows, 32 }
      local before = ty.memory().allocations
      local result = run(x)
      local count = ty.memory().allocations - before
      expect.values(mean, result:mean())
      return count
    end
    assert.equal(allocations(8, 1) - 1, allocations(9, 1))
    w:assign(w * 3)
    assert.same({ 2, 1, 1 }, { allocations(8, 3), allocations(9, 3), allocations(8, 3) })
  end)

  it("forwards a buffer that dies to the kernel's output", function()
    local function fn(x) return x:cumsum():softmax():sum() end
    assert.equal(BYTES, arena(fn) // BYTES * BYTES)
    assert.equal(2 * BYTES, arena(fn, { forwarding = false }) // BYTES * BYTES)
  end)

  it("shares the arena by liveness", function()
    local function fn(x)
      for _ = 1, 10 do
        x = ty.concat { x:slice(2, 31), x:slice(1, 1) }
      end
      return x
    end
    assert.equal(2 * BYTES, arena(fn))
    assert.equal(9 * BYTES, arena(fn, { arena_sharing = false }))
  end)

  it("updates a variable in place", function()
    local v = ty.variable(ty.ones(SHAPE))
    local g, step = graphs.of_x(SHAPE, function(x) return v:assign(v * 0.9 + x) end)
    local plan = ty.session(g):explain({ x = ty.ones(SHAPE) }, nil, { targets = step })
    assert.matches("^1 kernel on cpu:0, arena 0 bytes\n.*mul%+add of variable 1.* in variable 1", plan)
  end)
end)

describe("a compiled step with a key-value cache", function()
  local function new_decoder(room)
    local caches = {}
    for i = 1, 4 do
      caches[i] = ty.variable(ty.full({ 2, room, 32 }, 0 / 0))
    end
    local function step(x, position, length)
      for layer = 0, 1 do
        local k, v = caches[2 * layer + 1], caches[2 * layer + 2]
        k:assign_slice(x:sin(), position, 2)
        v:assign_slice(x:cos(), position, 2)
        x = x + ty.attention(x, k, v, { key_length = length, causal = true })
      end
      return x
    end
    return step, caches
  end
  local function whole(n) return ty.tensor(n, { dtype = "int64" }) end

  it("writes the cache in place, and gives what eager code does", function()
    local eager, step = new_decoder(4096), new_decoder(4096)
    local compiled = ty.compile(step)
    for position = 1, 5 do
      local x = ty.randn { 2, 1, 32 }
      assert.is_true(compiled(x, whole(position), whole(position)):allclose(eager(x, whole(position), whole(position))))
    end
    local g = ty.graph()
    local y = g:build(function()
      return step(ty.placeholder("x", "float32", { 2, 1, 32 }), ty.placeholder("at", "int64", {}),
        ty.placeholder("n", "int64", {}))
    end)
    local plan = ty.session(g):explain({ x = ty.zeros { 2, 1, 32 }, at = 1, n = 1 }, y, { targets = g:writes() })
    assert.equal(4, select(2, plan:gsub("update_slice of variable (%d)[^\n]* in variable %1", "")))
  end)

  it("leaves the cache as it was when a position or a length is out of range", function()
    local step, caches = new_decoder(4096)
    local compiled, x = ty.compile(step), ty.ones { 2, 1, 32 }
    expect.error("key_length is 4097", compiled, x, whole(1), whole(4097))
    expect.error("4097", compiled, x, whole(4097), whole(1))
    for _, cache in ipairs(caches) do
      assert.is_true(cache:isnan():all():item())
    end
  end)
end)

describe("a run that fails after it has computed a large variable's next value", function()
  local zero = ty.zeros({ 2 }, { dtype = "int64" })
  for name, refused in pairs {
    ["integer division"] = function(w, n) return w:sum():astype "int64" // n end,
    ["multinomial"] = function(w, n) return (w[{ { 1, 2 } }] * n):multinomial() end,
  } do
    it("leaves the variable as it was: " .. name, function()
      local w = ty.variable(ty.ones { 100000 })
      local step = ty.compile(function(n) return refused(w:assign_add(1), n) end)
      assert.has_error(function() step(zero) end)
      assert.equal(1, w:max():item())
      step(zero + 1)
      assert.equal(2, w:min():item())
    end)
  end
end)
