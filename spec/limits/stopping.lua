-- For clock_host: prints each promise, and after a tab "ok" or how it was broken.
local ty = require "tycho"
local cases = require "spec.limits.long_work"

-- Work that looked only between its kernels, or between whole rows, would end before so many polls.
local ELEMENTS, POLLS = 1 << 22, 30

local function promise(text, fn, ...)
  local is_kept, failure = pcall(fn, ...)
  print(text, is_kept and "ok" or (tostring(failure):gsub("\n", " ")))
end

local function stops(words, work, options)
  local failure, polls = host.watch(work, options)
  assert(failure, ("it ran to the end, with %d polls"):format(polls))
  assert(failure:find(words), failure)
end

local function only_value(x)
  assert(x:min():item() == x:max():item(), "the variable is half written")
  return x:min():item()
end

ty.configure { threads = 1 }
for number, case in ipairs(cases) do
  local cancels = number % 2 == 0
  promise(("%s: %s"):format(case.family, case.name), function()
    stops(cancels and "cancelled" or "deadline", case.make(ELEMENTS), { polls = POLLS, cancels = cancels })
  end)
  collectgarbage()
end

promise("Helper threads stop too", function()
  ty.configure { threads = 2 }
  local endless = ty.ones({}):broadcast_to { 1 << 50 }
  stops("deadline", function() return endless:sum() end, { polls = POLLS })
  stops("cancelled", function() return endless:sum() end, { polls = POLLS, cancels = true })
  assert(ty.ones({ ELEMENTS }):sum():item() == ELEMENTS)
end)
ty.configure { threads = 1 }

-- `step` adds one to every element of the variables. It is stopped at later and later polls, until it gets through.
local function is_all_or_nothing(step, ...)
  local polls, stopped = 1, 0
  repeat
    local before = only_value(...)
    local failure = host.watch(step, { polls = polls })
    assert(not failure or failure:find "deadline", failure)
    for _, variable in ipairs { ... } do assert(only_value(variable) == before + (failure and 0 or 1)) end
    polls, stopped = polls + 1 + polls // 3, stopped + 1
  until not failure
  assert(stopped > 5, "it could not be stopped once it had begun")
end

local function large_variable() return ty.variable(ty.zeros { 1 << 20 }) end

for name, variable in pairs { ["A variable"] = large_variable(), ["Lent memory"] = host.lent } do
  promise(name .. " gets all of a write or none", function()
    is_all_or_nothing(function() variable:assign_add(1) end, variable)
    is_all_or_nothing(function() variable[{ {} }] = variable:item(1) + 1 end, variable)
  end)
end

promise("A compiled step writes all its variables or none", function()
  local first, second, x = large_variable(), large_variable(), ty.ones { 256, 256 }
  local step = ty.compile(function(y)
    first:assign_add(1)
    second:assign_add(y:matmul(y):mean() / 256)
  end)
  is_all_or_nothing(function() step(x) end, first, second)
end)

promise("Long work that follows a write in a plan can be stopped", function()
  local variable = large_variable()
  local step = ty.compile(function()
    variable:assign_add(1)
    return variable:broadcast_to({ 1 << 30, 1 << 20 }):sum()
  end)
  stops("deadline", step, { polls = 10 * POLLS })
  assert(only_value(variable) == 0)
end)

promise("A small write to a large variable is still made in place", function()
  local variable = large_variable()
  variable[1] = 1 -- parts it from the tensor that it was made of
  local before = ty.memory().forwarded
  assert(not host.watch(function() variable[7], variable[{ { 1, 1 << 19 } }] = 1, 2 end, {}))
  assert(ty.memory().forwarded == before + 2)
end)

promise("A plan's small writes before long work are made in place, and undone if it stops", function()
  local keys, values = ty.variable(ty.zeros { 4, 1024, 256 }), ty.variable(ty.zeros { 1024, 1024 })
  local x, loan = ty.ones { 256, 256 }, host.lent
  local step = ty.compile(function(y, position)
    keys:assign_slice(y[{ { 1, 2 } }], position, 2)
    values[position] = 1
    loan[{ { 9, 2, -7 } }] = -1
    return y:matmul(y):sum() + keys:sum() + values:sum()
  end)
  local position, lent = ty.tensor(1, { dtype = "int64" }), loan:sum():item()
  local polls, failure = 0
  repeat
    assert(keys:sum():item() == 0 and values:sum():item() == 0 and loan:sum():item() == lent)
    polls = polls + 1 + polls // 8
    failure = host.watch(function() step(x, position) end, { polls = polls })
  until not failure
  assert(keys:sum():item() == 4 * 2 * 256 and values:sum():item() == 1024 and loan:item(9) == -1)
  local graph = ty.graph()
  local total = graph:build(function() return keys:assign_slice(1, 5, 2):matmul(x):sum() end)
  assert(ty.session(graph):explain({}, total):find "update_slice of variable 1[^\n]* in variable 1")
end)

promise("A compiled function's arguments may be one table many times over", function()
  local shared = {}
  for _ = 1, 20 do shared = { shared, shared } end
  stops("deadline", function() ty.compile(function() error "it was traced" end)(shared) end, { polls = POLLS })
end)

promise("A small op reads the clock once", function()
  local x = ty.ones { 16 }
  assert(select(2, host.watch(function() return x + x end, {})) == 1)
end)

promise("LAPACK is not given work that would pass the deadline", function()
  local small, large = ty.eye(4), ty.eye(1024)
  for _, op in ipairs { ty.svd, ty.eigh, ty.qr, function(a) return ty.lstsq(a, a) end } do
    stops("would pass the deadline", function() return op(large) end, { within = 0.2 })
    assert(not host.watch(function() return op(small) end, {}))
  end
end)

promise("Large systems are solved rightly by the loops that can stop", function()
  local lower = ty.ones({ 450, 450 }, { dtype = "float64" }):tril()
  local a = lower:matmul(lower:transpose())
  assert((ty.cholesky(a) - lower):abs():max():item() < 1e-9)
  assert((ty.inv(a:flip(1)):matmul(a:flip(1)) - ty.eye(450)):abs():max():item() < 1e-6)
  assert(math.abs(ty.det(a):item() - 1) < 1e-6)
end)

promise("The deepest branches are planned and differentiated on a small stack", function()
  local function nested(x, depth)
    if depth == 0 then return x * x end
    return ty.cond(x:gt(0), function() return nested(x, depth - 1) end, function() return x end)
  end
  local function slope_at_three(depth)
    return ty.compile(ty.grad(function(x) return nested(x, depth) end))(ty.tensor(3))
  end
  assert(slope_at_three(32):item() == 6)
  assert(select(2, pcall(slope_at_three, 33)):find "nest at most 32 deep")
end)
