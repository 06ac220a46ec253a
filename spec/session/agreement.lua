-- Runs a random program eagerly and in sessions, several times in a row, and compares the results and the variables.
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

local function draw(list, key, into, wrap)
  for i, item in ipairs(list) do
    local value = ty.randn(item.shape, { dtype = item.dtype, key = { key, i << 20 } }) / 2
    into[item.name] = wrap and wrap(value) or value
  end
  return into
end

local function environment_for(program, seed)
  ty.seed(seed)
  return draw(program.constants, -1, draw(program.variables, -2, programs.environment(), ty.variable))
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

local function run_eagerly(program, seed)
  local values, outcomes, feeds = environment_for(program, seed), {}, {}
  for run = 1, RUNS do
    feeds[run] = draw(program.inputs, run, {})
    draw(program.inputs, run, values)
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
  local wanted = expected:astype "float64"
  local scale = ty.where(wanted:isnan() | wanted:isinf(), 0, wanted):abs():max() + 1
  local is_near = (actual - wanted):abs():le(TOLERANCE * scale) | actual:eq(wanted)
  return (is_near | (actual:isnan() & wanted:isnan())):all():item()
end

local function check_session(program, seed, setting, expected, feeds)
  local values, outcomes = environment_for(program, seed), {}
  local graph, fetches = build(program, values)
  local session <close> = ty.session(graph, { optimize = setting.optimize })
  local options = { targets = core.list_nodes(graph.box, 1, true) }
  for run = 1, RUNS do
    outcomes[run] = with_state(session:run(feeds[run], fetches, options), program, values)
  end
  for run = 1, RUNS do -- only now, so that a run that spoils an earlier one's results is caught
    for i, wanted in ipairs(expected[run]) do
      if not agrees(outcomes[run][i], wanted) then
        error(("run %d, outcome %d is\n%s\nand not\n%s\n%s"):format(
          run, i, outcomes[run][i], wanted, session:explain(feeds[run], fetches, options)), 0)
      end
    end
  end
end

local function describe(program)
  local lines = {}
  for _, kind in ipairs { "inputs", "variables", "constants" } do
    for _, item in ipairs(program[kind]) do
      local declared = item.declared and (" declared { %s }"):format(table.concat(item.declared, ", ")) or ""
      lines[#lines + 1] = ("-- %s: %s { %s }%s"):format(item.name, item.dtype, table.concat(item.shape, ", "), declared)
    end
  end
  return ("%s\n%s\nreturn %s"):format(table.concat(lines, "\n"), program.source, table.concat(program.fetches, ", "))
end

-- Raises an error that shows the program, unless every way of running it agrees.
return function(seed)
  local program = programs.generate(seed)
  local expected, feeds = run_eagerly(program, seed)
  for _, setting in ipairs(SETTINGS) do
    local agreed, message = pcall(check_session, program, seed, setting, expected, feeds)
    if not agreed then error(("seed %d, %s: %s\n%s"):format(seed, setting.name, message, describe(program)), 0) end
  end
end
