--- `ty.compile`: one trace for each signature, all in one graph and session so that they share packed weights.
local core = require "tycho_core"
local check = require "tycho.check"
local graph = require "tycho.graph"
local guards = require "tycho.guards"
local session = require "tycho.session"

--- When a function has this many traces it forgets them all.
local MAX_TRACES = 32

---@class tycho.Trace
---@field request userdata
---@field arrange function|false puts the fetched tensors in their places among the results
---@field guards tycho.Guards
---@field objects any[] those whose addresses are in its key

--- The argument with a placeholder for each tensor, in the order in which the key lists them.
---@param value any
---@param feeds tycho.Tensor[]
---@param objects any[]
---@return any
local function with_placeholders(value, feeds, objects)
  if core.is_tensor(value) then
    feeds[#feeds + 1] = core.placeholder(nil, value.dtype, value.shape, value.device)
    return core.internal_ops.identity(feeds[#feeds]) -- the function may free or write to its own handle
  end
  if not check.is_plain_table(value) then
    objects[#objects + 1] = value
    return value
  end
  local copy = {}
  for key, item in next, value do
    objects[#objects + 1] = key
    copy[key] = with_placeholders(item, feeds, objects)
  end
  return copy
end

--- Makes a function that gives a result again from the fetched tensors.
---@param result any
---@param fetches tycho.Tensor[]
---@param depth integer
---@return fun(fetched: tycho.Tensor[]): any
local function builder_of(result, fetches, depth)
  if core.is_tensor(result) then
    local place = #fetches + 1
    fetches[place] = core.internal_ops.identity(result)
    return function(fetched) return fetched[place] end
  end
  if not check.is_plain_table(result) then return function() return result end end
  if depth == 32 then check.fail "compile: the results' tables nest deeper than 32, or hold themselves" end
  local builders = {}
  for key, item in next, result do
    builders[key] = builder_of(item, fetches, depth + 1)
  end
  return session.table_builder(builders)
end

--- False where the results are just tensors, which are then fetched in order.
---@param fetches tycho.Tensor[]
---@return function|false
local function arranger_of(fetches, ...)
  local results, count, builders, are_tensors = { ... }, select("#", ...), {}, true
  for i = 1, count do
    builders[i], are_tensors = builder_of(results[i], fetches, 0), are_tensors and core.is_tensor(results[i])
  end
  return not are_tensors and function(...)
    local fetched, built = { ... }, {}
    for i = 1, count do
      built[i] = builders[i](fetched)
    end
    return check.unpack(built, 1, count)
  end
end

---@param fn function
---@param on tycho.Session
---@return tycho.Trace
local function make_trace(fn, on, ...)
  local arguments, count = { ... }, select("#", ...)
  local feeds, fetches, trace = {}, {}, { guards = guards.new(), objects = {} }
  local first_node = core.count_nodes(on.graph.box) + 1
  local outer_guards = guards.note_in(trace.guards)
  local succeeded, failure = pcall(core.build, on.graph.box, true, function()
    for i = 1, count do
      arguments[i] = with_placeholders(arguments[i], feeds, trace.objects)
    end
    trace.arrange = arranger_of(fetches, fn(check.unpack(arguments, 1, count)))
  end)
  guards.note_in(outer_guards)
  if not succeeded then error(failure, 0) end
  trace.request = core.new_request(on.box, feeds, fetches, core.list_nodes(on.graph.box, first_node, true))
  return trace
end

--- Makes a function that does what `fn` does through a planned graph.
---@generic F: function
---@param fn F
---@param options tycho.SessionOptions?
---@return F
return function(fn, options)
  check.callable("compile", fn)
  local on = session.new(graph.new(), options)
  local traces, count, moves = {}, 0, core.count_moves()

  return core.compiled(fn, function(key, ...)
    for _, trace in ipairs(moves == core.count_moves() and traces[key] or {}) do
      if guards.pass(trace.guards) then return trace.request, trace.arrange end
    end
    if count == MAX_TRACES or moves ~= core.count_moves() then
      if not core.is_in_callback() then on:close() end -- or the run that made the callback would be cancelled
      on, traces, count = session.new(graph.new(), options), {}, 0
    end
    count = count + 1
    local trace = make_trace(fn, on, ...)
    traces[key], moves = traces[key] or {}, core.count_moves()
    table.insert(traces[key], trace)
    return trace.request, trace.arrange
  end)
end
