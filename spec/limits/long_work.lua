-- One long call of each family, in the shapes that are hardest to interrupt. Each case takes a count of elements, which
-- is a power of four, makes its inputs, and gives the work. Some would take hours.
local ty = require "tycho"
local core = require "tycho_core"
package.cpath = ("build/%s/?.so;%s"):format(os.getenv "TYCHO_BUILD" or "release", package.cpath)
local linalg = require "tycho.linalg"

local HUGE = 1 << 40

local cases, family = {}, nil
local function case(name, make) cases[#cases + 1] = { family = family, name = name, make = make } end

local function call(op, ...)
  local arguments = table.pack(...)
  return function() return op(table.unpack(arguments, 1, arguments.n)) end
end

local function random(...) return ty.rand { ... } end
local function doubles(...) return ty.rand({ ... }, { dtype = "float64" }) end
local function spread(...) return ty.ones({}):broadcast_to { ... } end
local function side(n) return math.tointeger(math.sqrt(n)) end
local function places(length, ...) return ty.randint(1, length, { ... }) end

family = "Elementwise ops, fills and copies"
case("pow", function(n) return call(ty.pow, doubles(n), 1.7) end)
case("erf of float16", function(n) return call(ty.erf, random(n):astype "float16") end)
case("integer division", function(n) return call(ty.floor_div, places(1 << 60, n), 7) end)
case("a fill", function(n) return call(ty.zeros, { 4 * n }) end)
case("a range", function(n) return call(ty.range, 1, n, { dtype = "int64" }) end)
case("normal numbers", function(n) return call(ty.randn, { n }, { dtype = "float64" }) end)
case("a transpose", function(n) return call(ty.clone, random(side(n), side(n)):transpose()) end)
case("a transpose of pairs", function(n) return call(ty.flatten, random(2, n // 2):transpose()) end)
case("many small parts joined", function(n)
  local parts, part = {}, random(n // 1024)
  for i = 1, 1024 do parts[i] = part end
  return call(ty.concat, parts)
end)
case("a variable's update", function(n) return call(ty.assign_add, ty.variable(doubles(n)), 1) end)

family = "Reductions and rows"
case("a sum of a broadcast", function() return call(ty.sum, spread(HUGE)) end)
case("a variance down columns", function() return call(ty.var, random(1024):broadcast_to { 1 << 30, 1024 }, 1) end)
case("a strided maximum", function(n) return call(ty.argmax, random(n // 2048, 1024, 2):flip(2), { axis = 1 }) end)
case("cumsum of a row", function(n) return call(ty.cumsum, random(n)) end)
case("cumsum down columns", function(n) return call(ty.cumsum, random(n // 4, 4), 1) end)
case("softmax of a row", function(n) return call(ty.softmax, doubles(n)) end)
case("softmax of the longest rows", function(n) return call(ty.softmax, doubles(n >> 19, 1 << 19):tile { 4, 1 }) end)
case("layer_norm of a row", function(n) return call(ty.layer_norm, random(n)) end)

family = "Sorting and drawing"
case("sort", function(n) return call(ty.sort, random(n // 2)) end)
case("topk of a rising row", function(n) return call(ty.topk, ty.range(1, n, { dtype = "float64" }), n // 32) end)
case("randperm", function(n) return call(ty.randperm, n // 2) end)
case("multinomial of many weights", function(n) return call(ty.multinomial, random(n), 1) end)
case("multinomial of many draws", function(n) return call(ty.multinomial, random(999), n, { replacement = true }) end)

family = "Indexing"
case("nonzero", function(n) return call(ty.nonzero, random(n):gt(0.5)) end)
case("take at random", function(n) return call(ty.take, random(n), places(n, n // 2)) end)
case("take of a long slice", function(n) return call(ty.take, random(2, n), { 1 }) end)
case("scatter_add", function(n) return call(ty.scatter_add, random(n), places(n, n // 2), 1, 1) end)
case("put_add of one slice", function(n) return call(ty.put_add, random(1, n), places(1, 1 << 20), 1) end)

family = "Products"
case("a dot product", function(n) return call(ty.matmul, random(2 * n), random(2 * n)) end)
case("a tiny, deep product", function() return call(ty.matmul, spread(8, HUGE), spread(HUGE, 8)) end)
case("a row by long columns", function(n)
  return call(ty.matmul, random(1, n // 4), random(n // 4, 1):broadcast_to { n // 4, 1 << 20 })
end)
case("a square, through CBLAS", function()
  return call(ty.matmul, random(4096, 1536):tile { 1, 3 }, random(4608, 2048))
end)
case("float64, through CBLAS", function() return call(ty.matmul, doubles(2048, 4096), doubles(4096, 1536)) end)
case("integers", function(n) return call(ty.matmul, places(9, side(n), 1024), places(9, 1024, 512)) end)
case("no depth", function(n) return call(ty.matmul, random(4 * side(n), 0), random(0, side(n))) end)
case("packing a weight", function(n)
  local weight = random(side(n), side(n))
  return call(ty.compile(function(x) return x:matmul(weight) end), random(8, side(n)))
end)
case("quantized_linear", function(n)
  return call(ty.quantized_linear, random(64, 1 << 17), ty.ones({ n >> 17, 1 << 17 }, { dtype = "int8" }),
    random(n >> 17, 1 << 12))
end)
case("attention over many keys", function(n)
  return call(ty.attention, random(n >> 19, 64), spread(1 << 19, 64), spread(1 << 19, 64))
end)
case("attention with many lengths", function()
  local x = spread(HUGE, 1, 1)
  return call(ty.attention, x, x, x, { key_length = ty.ones({ 1 }, { dtype = "int64" }):broadcast_to { HUGE } })
end)

family = "Convolution and pooling"
case("a large window", function(n)
  return call(ty.conv2d, random(1, 1, side(n), side(n)), random(1, 1, side(n) // 2, side(n) // 2))
end)
case("many channels", function(n) return call(ty.conv2d, random(1, n // 64, 8, 8), random(8, n // 64, 1, 1)) end)
case("a wide dilation", function(n)
  return call(ty.conv2d, random(1, 1, n >> 18, 1 << 18), random(64, 1, 1, 2), { dilation = { 1, (1 << 18) - 8 } })
end)
case("a transpose with long strides", function(n)
  return call(ty.conv_transpose2d, random(1, 1, 2, 2), random(1, 1, 1, 1), { stride = side(n) })
end)
case("a weight's gradient", function(n)
  local x = random(1, 1, side(n), side(n))
  return call(core.internal_ops.conv2d_weight_gradient, x, random(1, 1, side(n) - 63, side(n) - 63), { 64, 64 })
end)
case("Winograd's method", function(n)
  local weight = random(n >> 18 << 3, 4096, 3, 3)
  return call(ty.compile(function(x) return x:conv2d(weight) end), random(1, 4096, 18, 18))
end)
case("many depthwise channels", function(n)
  return call(ty.conv2d, random(1, n >> 10, 7, 7), random(n >> 10, 1, 21, 21), { padding = 10, groups = n >> 10 })
end)
case("many output channels", function(n) return call(ty.conv2d, random(4, 256, 7, 7), random(n >> 11, 256, 1, 1)) end)
case("large overlapping pools", function(n)
  return call(ty.max_pool2d, random(side(n) // 4, side(n) // 4), side(n) // 8, { stride = 1 })
end)
case("one huge pool", function(n) return call(ty.avg_pool2d, random(side(n) // 4, side(n) // 4), side(n) // 4) end)
case("a pool's gradient", function(n)
  return call(ty.grad(function(x) return x:max_pool2d(3, { stride = 2 }):sum() end), random(side(n) // 4, side(n) // 4))
end)
case("resize", function(n) return call(ty.resize, random(9, 9), { side(n), side(n) }, { mode = "bicubic" }) end)

family = "Linear algebra"
local function regular(n) return doubles(side(n), side(n)) + side(n) * ty.eye(side(n)) end
case("solve", function(n) return call(linalg.solve, regular(n), doubles(side(n))) end)
case("solve for many sides", function(n) return call(linalg.solve, regular(1 << 16), doubles(256, n // 256)) end)
case("cholesky", function(n) return call(linalg.cholesky, regular(n)) end)
case("det's gradient", function() return call(ty.grad(linalg.det), regular(1 << 18)) end)
case("many small svds", function(n) return call(linalg.svd, doubles(n // 64, 4, 4)) end)

family = "Lua's tables and strings"
case("tables with shared rows", function(n)
  local row, rows = {}, {}
  for i = 1, side(n) do row[i] = i end
  for i = 1, side(n) do rows[i] = row end
  return call(ty.tensor, rows)
end)
case("totable", function(n) return call(ty.totable, random(side(n) // 4, side(n))) end)
case("frombytes", function(n) return call(ty.frombytes, ("four"):rep(1024):rep(n // 512), "float32") end)

family = "Planning and runs"
local function chain(x, length, step)
  for _ = 1, length do x = step(x) end
  return x
end

-- The graph, its result and its input.
local function build(fn)
  local graph = ty.graph()
  return graph, graph:build(function()
    local x = ty.placeholder("x", "float32", { -1 })
    return fn(x), x
  end)
end

local function run(fn, feed)
  local graph, result = build(fn)
  local session = ty.session(graph)
  return call(session.run, session, { x = feed or { 1 } }, result)
end

local function long_graph(n) return function(x) return chain(x, n >> 10, ty.sin) end end

case("planning a long graph", function(n) return run(long_graph(n)) end)
case("folding", function()
  local constant = spread(HUGE)
  return run(function(x) return x + constant:sum() end)
end)
case("an op in a plan", function() return run(function(x) return x:broadcast_to({ HUGE }):sum() end) end)
case("an op whose shape is not known", function()
  return run(function(x) return x:broadcast_to(x:nonzero():flatten() * HUGE):sum() end)
end)
case("an endless loop", function()
  return run(function(x) return ty.while_loop(function(y) return y:sum():gt(0) end, ty.abs, { x }) end)
end)

family = "Building graphs"
case("a graph's gradients", function(n)
  local graph, result, x = build(long_graph(n))
  return call(graph.gradients, graph, result, { x })
end)
case("importing a graph", function(n)
  local graph = ty.graph()
  return call(graph.import, graph, (build(long_graph(4 * n))))
end)

return cases
