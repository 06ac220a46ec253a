-- Runs a random program eagerly and in sessions, several times in a row, and compares the results and the variables.
-- A program may be spread over a list of devices, its places. What it must give is then what it gives on the CPU alone.
local ty = require "tycho"
local core = require "tycho_core"
local programs = require "spec.session.programs"

local RUNS = 3

-- A fault of the planner gives other numbers altogether. This leaves room for a half float that rounds the other way.
local TOLERANCE = 1e-2

local SETTINGS = { { name = "optimized" }, { name = "unoptimized", optimize = false } }
for _, name in ipairs { core.optimizations() } do
  table.insert(SETTINGS, { name = "without " .. name, optimize = { [name] = false } })
end

local function draw(list, key, into, places, wrap)
  for i, item in ipairs(list) do
    local value = ty.randn(item.shape, { dtype = item.dtype, key = { key, i << 20 } }) / 2
    if places then value = value:to(places[item.place]) end
    into[item.name] = wrap and wrap(value) or value
  end
  return into
end

local function environment_for(program, seed, places)
  ty.seed(seed)
  local values = draw(program.variables, -2, programs.environment(places), places, ty.variable)
  return draw(program.constants, -1, values, places)
end

local function evaluate(program, values)
  assert(load(program.source, "=program", "t", values))()
  local results = {}
  for i, name in ipairs(program.fetches) do
    results[i] = core.internal_ops.identity(values[name])
  end
  return results
end

-- The outcome of a run is its results, then its variables, and then the next random number.
local function with_state(results, program, values)
  for _, variable in ipairs(program.variables) do
    table.insert(results, values[variable.name]:read())
  end
  table.insert(results, ty.rand {})
  return results
end

local function run_eagerly(program, seed, places)
  local values, outcomes, feeds = environment_for(program, seed, places), {}, {}
  for run = 1, RUNS do
    feeds[run] = draw(program.inputs, run, {}, places)
    draw(program.inputs, run, values, places)
    function values.fed(name, value)
      feeds[run][name] = value:flip()
      return feeds[run][name]
    end
    outcomes[run] = with_state(evaluate(program, values), program, values)
  end
  return outcomes, feeds
end

local function build(program, values)
  local graph = ty.graph()
  function values.fed(name, value) return value:named(name) end
  function values.grad(loss)
    return function(at)
      if ty.is_variable(at) then return ty.grad(loss)(at) end -- the graph would count earlier reads too
      local source = core.internal_ops.identity(at)
      return graph:gradients(loss(source), source)
    end
  end
  return graph, graph:build(function()
    for _, input in ipairs(program.inputs) do
      values[input.name] = ty.placeholder(input.name, input.dtype, input.declared)
    end
    return evaluate(program, values)
  end)
end

local function agrees(actual, expected)
  if actual.dtype ~= expected.dtype or table.concat(actual.shape, " ") ~= table.concat(expected.shape, " ") then
    return false
  end
  if actual:tobytes() == expected:tobytes() then return true end
  actual = actual:to "cpu"
  local wanted = expected:astype "float64"
  local scale = ty.where(wanted:isnan() | wanted:isinf(), 0, wanted):abs():max() + 1
  local is_near = (actual - wanted):abs():le(TOLERANCE * scale) | actual:eq(wanted)
  return (is_near | (actual:isnan() & wanted:isnan())):all():item()
end

local function check_outcomes(outcomes, expected, explain)
  for run = 1, RUNS do
    for i, wanted in ipairs(expected[run]) do
      if not agrees(outcomes[run][i], wanted) then
        error(("run %d, outcome %d is\n%s\nand not\n%s\n%s"):format(run, i, outcomes[run][i], wanted, explain(run)), 0)
      end
    end
  end
end

-- Gives the feeds, on their devices.
local function check_eager(program, seed, places, expected)
  local outcomes, feeds = run_eagerly(program, seed, places)
  check_outcomes(outcomes, expected, function() return "" end)
  return feeds
end

local function check_session(program, seed, places, expected, feeds, setting)
  local values, outcomes = environment_for(program, seed, places), {}
  local graph, fetches = build(program, values)
  local session <close> = ty.session(graph, { optimize = setting.optimize })
  local options = { targets = core.list_nodes(graph.box, 1, true) }
  for run = 1, RUNS do
    outcomes[run] = with_state(session:run(feeds[run], fetches, options), program, values)
  end
  -- Only now, so that a run that spoils an earlier one's results is caught.
  check_outcomes(outcomes, expected, function(run) return session:explain(feeds[run], fetches, options) end)
end

local function describe(program)
  local lines = {}
  for _, kind in ipairs { "inputs", "variables", "constants" } do
    for _, item in ipairs(program[kind]) do
      local declared = item.declared and (" declared { %s }"):format(table.concat(item.declared, ", ")) or ""
      if item.place then declared = ("%s on places[%d]"):format(declared, item.place) end
      lines[#lines + 1] = ("-- %s: %s { %s }%s"):format(item.name, item.dtype, table.concat(item.shape, ", "), declared)
    end
  end
  return ("%s\n%s\nreturn %s"):format(table.concat(lines, "\n"), program.source, table.concat(program.fetches, ", "))
end

-- Raises an error that shows the program, unless every way of running it agrees.
return function(seed, places)
  local program = programs.generate(seed, places and #places)
  local expected, feeds = run_eagerly(program, seed)
  local function attempt(name, check, ...)
    local agreed, result = pcall(check, program, seed, places, expected, ...)
    if not agreed then error(("seed %d, %s: %s\n%s"):format(seed, name, result, describe(program)), 0) end
    return result
  end
  if places then feeds = attempt("eagerly", check_eager) end
  for _, setting in ipairs(SETTINGS) do
    attempt(setting.name, check_session, feeds, setting)
  end
end
