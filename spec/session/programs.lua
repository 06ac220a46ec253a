-- Random programs as Lua source, so that a failure prints its own reproduction. Each statement is run as it is written,
-- and kept only if it works and gives moderate values.
local ty = require "tycho"

local programs = {}

-- A capital stands for any value in scope, and the same one each time. W and U are variables, and # is an axis of A.
local FORMS = {
  elementwise = {
    "A + B", "A - B", "A * B", "A * A", "A + A", "A * 0.5 + B", "A / (B * B + 1)", "-A", "A:tanh()", "A:relu()",
    "A:sigmoid() * A", "A:gelu()", "A:sin()", "A:abs()", "A:maximum(B)", "A:clamp(-0.73, 0.61)", "A + 1", "2 * A",
    "ty.where(A:gt(0.137), B, C)", "A:lt(0.291)", "A:clone()", "A:stop_gradient()", "ty.zeros_like(A) + 0.25",
  },
  dtypes = {
    "A:astype 'float64'", "A:astype 'float32'", "A:astype 'float16'", "(A * 3.17 + 0.41):astype 'int32'",
    "(A * 2.53 + 0.37):astype 'int64' % 3", "A:astype 'float32' + B:gt(0.113)",
  },
  views = {
    "A:transpose()", "A:flip(#)", "A:flatten()", "A:unsqueeze(#)", "A:squeeze(#)", "A:reshape(B:shape_of())",
    "A:broadcast_to(B:shape_of())", "A:slice(2, 1, #)", "A:slice(1, 2, #, { step = 2 })", "A:slice(1, 2, #)",
    "A:transpose():reshape(A:shape_of())", "A:permute { 1, 3, 4, 2 }", "A[-1]", "A:slice(POSITION, 1, #)",
  },
  products = {
    "A:matmul(B)", "A:matmul(B:transpose())", "A:transpose():matmul(B)", "A:matmul(W)", "W:matmul(A)",
    "(A:matmul(B) + C):relu()", "(A:linear(W) * 0.5):tanh() + B", "A:linear(B, C)", "A:linear(W, U):gelu()",
    "B - A:matmul(W)", "A:matmul(A) * A", "ty.attention(A, B, B)", "ty.einsum('ij,kj->ki', A, B)",
    "A:conv2d(kernel, nil, { padding = 1 }):relu()", "A:conv2d(kernel, bias, { padding = 1 }) * 0.5 + A",
    "A:conv2d(B):tanh()", "A:max_pool2d(2)", "A:avg_pool2d(2)", "A:unsqueeze { 1, 2 }:tile { 2, 1, 1 }",
  },
  others = {
    "A:sum(#)", "A:mean()", "A:mean(#, { keepdims = true })", "A:max(#, { keepdims = true })", "A:softmax(#)",
    "A:logsumexp(#)", "A:layer_norm()", "A:cumsum(#)", "ty.concat({ A, B }, #)", "ty.stack { A, A }", "(A:sort(#))",
    "A:pad { { 1, 0 } }", "A:take(POSITION, #)", "A:tril()", "A:update_slice(0.5, 1, 1, #)", "A:var(#)",
  },
  unsettled_shapes = {
    "A:flatten():take(A:flatten():gt(0.137):nonzero():flatten()):tanh():sum() * 0.1 + B",
    "A:slice(1, POSITION, #):sum(#)", "A + ty.ones(POSITION:unsqueeze(1)):sum()",
    "A:gt(0.219):nonzero():shape_of(1) % 3 + B",
  },
  state = { "W:read()", "W + A", "A * W", "W:transpose()", "ty.rand(A:shape_of()) + A", "ty.randn { 2 }" },
}
local FAMILIES = {
  "elementwise", "elementwise", "elementwise", "elementwise", "dtypes", "views", "views", "products", "products",
  "others", "unsettled_shapes", "state", "state",
}
local WRITES = {
  "W:assign(A)", "W:assign(A:tanh())", "W:assign_add(A * 0.1)", "W:assign(W * 0.9 - A * 0.1)", "W:assign(U)",
  "W:assign(W:transpose())", "W:assign(W:flip(1))", "W:assign(W:matmul(A):tanh())", "W:assign(0.25)",
  "W:assign_slice(A:slice(1, 1), POSITION)", "do local old = W:read(); W:assign(U); U:assign(old) end",
}
local TRIPS = {
  "0", "1", "2", "3", "POSITION", "POSITION", "function(i) return i:lt(ty.rand {} * 3) end",
  "function(i) W:assign(W:flip() * 0.9); return i:lt(2) end",
}
local LENGTHS = { 1, 2, 2, 3, 3, 4, 5, 7, 17, 33 }
local LARGE = 132 -- a square of this side passes the planner's thresholds of size
local DEEPEST, MOST_ELEMENTS, GREATEST_VALUE = 3, 40000, 30

local Writer = {}
Writer.__index = Writer

function Writer:roll(count)
  self.state = self.state * 6364136223846793005 + 1442695040888963407
  return (self.state >> 33) % count + 1
end

function Writer:choose(list) return list[self:roll(#list)] end

-- Half of the time one of the latest, which makes chains.
function Writer:recent(names)
  return self:roll(2) == 1 and names[#names + 1 - self:roll(math.min(3, #names))] or self:choose(names)
end

function Writer:new_name()
  self.name_count = self.name_count + 1
  return "v" .. self.name_count
end

function Writer:expand(form, scope)
  local chosen = { W = self:choose(self.variables), U = self:choose(self.variables) }
  chosen.A, chosen.B, chosen.C = self:recent(scope.names), self:recent(scope.names), self:choose(scope.names)
  chosen.POSITION = ("position(%s)"):format(chosen.C)
  return (form:gsub("%u+", chosen):gsub("#", self:roll(math.max(self.values[chosen.A].ndim, 1))))
end

local function is_moderate(value)
  return value.size > 0 and value.size <= MOST_ELEMENTS and value:astype "float32":abs():max():item() < GREATEST_VALUE
end

-- Now and then, asks for an expression to run on one of the places, or moves its value there.
function Writer:place(expression, result_count)
  if not self.place_count or result_count == 0 or self:roll(3) > 1 then return expression end
  local place = self:roll(self.place_count)
  if result_count == 1 and self:roll(2) == 1 then return ("(%s):to(places[%d])"):format(expression, place) end
  return ("ty.with_device(places[%d], function() return %s end)"):format(place, expression)
end

-- Adds a statement that sets those names, if it works.
function Writer:try(scope, names, source)
  source = self:place(source, #names)
  if #names > 0 then source = table.concat(names, ", ") .. " = " .. source end
  if not pcall(assert(load(source, "=statement", "t", self.values))) then return false end
  for _, name in ipairs(names) do
    if not is_moderate(self.values[name]) then return false end
  end
  table.move(names, 1, #names, #scope.names + 1, scope.names)
  table.insert(scope.lines, source)
  return true
end

-- A value in scope with the dtype and shape of another.
function Writer:alike(scope, model)
  local like, matches = self.values[model], {}
  for _, name in ipairs(scope.names) do
    local value = self.values[name]
    if value.dtype == like.dtype and table.concat(value.shape, " ") == table.concat(like.shape, " ") then
      matches[#matches + 1] = name
    end
  end
  return self:recent(matches)
end

-- Writes a function whose parameters start as the `arguments`. `ending(scope, parameters)` gives what it returns.
function Writer:write_function(outer, arguments, ending, changes)
  local scope = setmetatable(changes or {}, { __index = outer })
  scope.names, scope.lines, scope.depth = { table.unpack(outer.names) }, {}, outer.depth + 1
  local parameters = {}
  for i, argument in ipairs(arguments) do
    parameters[i] = self:new_name()
    self.values[parameters[i]], scope.names[#scope.names + 1] = self.values[argument], parameters[i]
  end
  self:write_statements(scope, self:roll(7) - 1)
  table.insert(scope.lines, "return " .. ending(scope, parameters))
  return ("function(%s)\n  %s\nend"):format(
    table.concat(parameters, ", "), (table.concat(scope.lines, "\n"):gsub("\n", "\n  ")))
end

-- A few values in scope, new names for as many, and a function that lists others like them.
function Writer:passage(scope)
  local models, names = {}, {}
  for i = 1, self:roll(3) do
    models[i], names[i] = self:recent(scope.names), self:new_name()
  end
  return models, names, function(inner)
    local given = {}
    for i, model in ipairs(models) do
      given[i] = self:alike(inner, model)
    end
    return table.concat(given, ", ")
  end
end

local statements = {}

function statements.op(self, scope)
  local forms = FORMS[self:choose(FAMILIES)]
  for _ = 1, 6 do
    if self:try(scope, { self:new_name() }, self:expand(self:choose(forms), scope)) then return true end
  end
end

function statements.write(self, scope) return self:try(scope, {}, self:expand(self:choose(WRITES), scope)) end

function statements.feed(self, scope)
  local name = self:new_name()
  return scope.depth == 0 and self:try(scope, { name }, ("fed('%s', %s)"):format(name, self:recent(scope.names)))
end

function statements.branch(self, scope)
  if scope.depth == DEEPEST or scope.gradients == 2 then return false end
  local _, names, results = self:passage(scope)
  local test = self:expand(self:choose { "A:mean():gt(0.071)", "A:mean():lt(0.071)", "ty.tensor(true)" }, scope)
  return self:try(scope, names, ("ty.cond(%s, %s, %s)"):format(
    test, self:write_function(scope, {}, results), self:write_function(scope, {}, results)))
end

function statements.loop(self, scope)
  if scope.depth == DEEPEST or scope.gradients == 2 then return false end
  local initial, names, results = self:passage(scope)
  local trips = self:expand(self:choose(TRIPS), scope)
  return self:try(scope, names, ("loop(%s, %s, %s)"):format(
    trips, self:write_function(scope, initial, results), table.concat(initial, ", ")))
end

function statements.growing_loop(self, scope)
  if scope.gradients == 2 then return false end
  local form = "grow(POSITION, function(x) return ty.concat { x:tanh(), (A + x:mean()):flatten() } end, A:flatten())"
  return self:try(scope, { self:new_name() }, self:expand(form, scope))
end

-- The gradient of a loop or a branch has no gradient of its own, so the second order has neither.
function statements.gradient(self, scope)
  if scope.depth == DEEPEST or scope.gradients == 2 then return false end
  local source = self:roll(3) == 1 and self:choose(self.variables) or self:recent(scope.names)
  local loss = self:write_function(scope, { source }, function(inner, parameters)
    return self:expand(("(A:sin() * %s:mean()):mean() + B:mean()"):format(parameters[1]), inner)
  end, { gradients = scope.gradients + 1 })
  return self:try(scope, { self:new_name() }, ("%s(%s)(%s)"):format(self:choose { "ty.grad", "grad" }, loss, source))
end

local KINDS = { "write", "write", "write", "feed", "branch", "loop", "gradient", "growing_loop" }

function Writer:write_statements(scope, count)
  for _ = 1, count do
    local kind = self:roll(3) == 1 and self:choose(KINDS) or "op"
    if not statements[kind](self, scope) then statements.op(self, scope) end
  end
end

-- What a program's source may use. `fed` and `grad` are as eager code has them.
function programs.environment(places)
  local values = { ty = ty, grad = ty.grad, fed = function(_, value) return value:clone() end }
  values.places = places or setmetatable({}, { __index = function() return "cpu" end })
  local function counted(trips, body, shapes, ...)
    local function goes_on(i) return type(trips) == "function" and trips(i) or i:lt(trips) end
    local function step(i, ...) return i + 1, body(...) end
    return select(2, ty.while_loop(goes_on, step, { 0, ... }, { shapes = shapes }))
  end
  function values.position(x) return x:mean():gt(0.071):astype "int64" + 1 end
  function values.loop(trips, body, ...) return counted(trips, body, {}, ...) end
  function values.grow(trips, body, first) return counted(trips, body, { {}, { -1 } }, first):mean() end
  return values
end

local function shapes_for(writer)
  local n, m = writer:choose(LENGTHS), writer:choose(LENGTHS)
  if writer:roll(12) == 1 then n, m = LARGE, LARGE end
  return { { n, m }, { n, m }, { n, n }, { m, m }, { m, n }, { m }, { n, 1 }, {}, { 1, 2, n, m } }
end

-- Gives { source, inputs, variables, constants, fetches }. The middle three list { name, shape, dtype }, and an input
-- also has the shape to declare. Given a count of places, the source uses them, and each of those items has a `place`.
function programs.generate(seed, place_count)
  local writer = setmetatable({ state = seed, name_count = 0, values = programs.environment(), variables = {} }, Writer)
  local scope = { names = {}, lines = {}, depth = 0, gradients = 0 }
  writer.place_count = place_count
  local program, shapes = { inputs = {}, variables = {}, constants = {}, fetches = {} }, shapes_for(writer)
  local dtype = writer:choose { "float32", "float32", "float64" }
  local function declare(list, name, shape)
    list[#list + 1] = { name = name, shape = shape, dtype = dtype, place = place_count and writer:roll(place_count) }
    local value = ty.randn(shape, { dtype = dtype }) / 2
    writer.values[name] = list == program.variables and ty.variable(value) or value
    return list[#list]
  end
  function writer.values.position() return ty.tensor(2, { dtype = "int64" }) end -- what takes 2 also takes 1
  ty.seed(seed)
  declare(program.variables, "kernel", { 2, 2, 3, 3 })
  declare(program.constants, "bias", { 2 })
  for i = 1, 3 do
    writer.variables[i] = declare(program.variables, "w" .. i, writer:choose(shapes)).name
    table.insert(scope.names, declare(program.constants, "c" .. i, writer:choose(shapes)).name)
    local input = declare(program.inputs, "x" .. i, writer:choose(shapes))
    input.declared = { table.unpack(input.shape) }
    for axis = 1, #input.shape do
      if writer:roll(4) == 1 then input.declared[axis] = -1 end
    end
    table.insert(scope.names, input.name)
  end
  writer:write_statements(scope, 3 + writer:roll(25))
  for i = 1, writer:roll(6) do
    program.fetches[i] = writer:recent(scope.names)
  end
  program.source = table.concat(scope.lines, "\n")
  return program
end

return programs
