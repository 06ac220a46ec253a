--- Sessions. Feeds are keyed by name or by tensor, and results mirror the fetches: one for one, a table for a table.
local core = require "tycho_core"
local check = require "tycho.check"
local graph = require "tycho.graph"
local profile = require "tycho.profile"

---@class tycho.Session
---@field graph tycho.Graph
---@field box userdata
local Session = {}
local metatable = { __index = Session, __name = "tycho.session" }

local session = {}

---@class tycho.SessionOptions
---@field threads integer? the runtime's unless given
---@field soft_placement boolean? a node whose device cannot be had runs on the CPU
---@field optimize boolean|table<string, boolean>? false turns every optimization off, and a table the named ones

---@param of tycho.Graph
---@param options tycho.SessionOptions?
---@return tycho.Session
function session.new(of, options)
  local given = check.options("session", options,
    { threads = check.none, soft_placement = false, optimize = check.none })
  local defaults = {}
  for _, name in ipairs { core.optimizations() } do
    defaults[name] = given.optimize ~= false
  end
  local optimize = check.options("session", type(given.optimize) ~= "boolean" and given.optimize or nil, defaults)
  local threads = given.threads and check.count("session", "threads", given.threads, 1) or 0
  local box = core.new_session(graph.check("session", of).box, threads, given.soft_placement, optimize)
  return setmetatable({ graph = of, box = box }, metatable)
end

---@param caller string
---@param value any
local function check_session(caller, value)
  if getmetatable(value) ~= metatable then check.fail("%s: needs a session, not a %s", caller, type(value)) end
end

--- Makes a function that fills a new table from a run's results, each key by its builder.
---@param builders table<any, fun(results: tycho.Tensor[]): any>
---@return fun(results: tycho.Tensor[]): table
function session.table_builder(builders)
  return function(results)
    local built = {}
    for key, build in pairs(builders) do
      built[key] = build(results)
    end
    return built
  end
end

--- Lists what `wanted` asks for, and makes a function that puts the results in the same arrangement.
---@param self tycho.Session
---@param wanted any
---@param fetches tycho.Tensor[]
---@param targets tycho.Tensor[]
---@param depth integer
---@return fun(results: tycho.Tensor[]): any
local function mirror(self, wanted, fetches, targets, depth)
  if type(wanted) ~= "table" then
    local member, place = graph.member(self.graph, "run", wanted), #fetches + 1
    local is_fetch = wanted ~= nil and not core.is_node(member)
    table.insert(is_fetch and fetches or targets, member)
    return function(results) return is_fetch and results[place] or nil end
  end
  if depth == 32 then check.fail "run: the fetches' tables nest deeper than 32, or hold themselves" end
  local builders = {}
  for _, key in ipairs(graph.keys("run", wanted)) do
    builders[key] = mirror(self, wanted[key], fetches, targets, depth + 1)
  end
  return session.table_builder(builders)
end

---@param self tycho.Session
---@param feeds tycho.Tensor[]
---@param wanted any
---@param targets any
---@return userdata request, fun(results: tycho.Tensor[]): any arrange
local function request_for(self, feeds, wanted, targets)
  local fetches, all_targets = {}, graph.members(self.graph, "run", targets)
  local arrange = mirror(self, wanted, fetches, all_targets, 0)
  return core.new_request(self.box, feeds, fetches, all_targets), arrange
end

--- The fed tensors in order of name, so that equal runs share a plan, and their values.
---@param self tycho.Session
---@param caller string
---@param feeds table<string|tycho.Tensor, tycho.Operand>?
---@return tycho.Tensor[], tycho.Operand[]
local function list_feeds(self, caller, feeds)
  check_session(caller, self)
  if feeds ~= nil and type(feeds) ~= "table" then check.fail("%s: the feeds must be a table", caller) end
  local tensors, name_of, value_of, values = {}, {}, {}, {}
  for key, value in pairs(feeds or {}) do
    local tensor = graph.member(self.graph, caller, key)
    if not (core.is_tensor(tensor) and tensor.op) then
      check.fail("%s: a feed's key must be a name or a symbolic tensor", caller)
    end
    tensors[#tensors + 1], name_of[tensor], value_of[tensor] = tensor, tensor.name, value
  end
  table.sort(tensors, function(a, b) return name_of[a] < name_of[b] end)
  for i, tensor in ipairs(tensors) do
    values[i] = value_of[tensor]
  end
  return tensors, values
end

---@param caller string
---@param options table?
---@param more table<string, any>
---@return table<string, any>
local function run_options(caller, options, more)
  more.targets, more.timeout = check.none, math.huge
  local given = check.options(caller, options, more)
  if given.timeout <= 0 or given.timeout ~= given.timeout then check.fail("%s: the timeout must be above 0", caller) end
  return given
end

---@param arrange fun(results: tycho.Tensor[]): any
---@param box userdata
local function with_profile(arrange, box, ...)
  return arrange { ... }, profile.new(box)
end

--- Runs what the fetches and targets need. With `profile` it gives a profile after the results.
---@param feeds table<string|tycho.Tensor, tycho.Operand>?
---@param fetches any a tensor, a name, or nested tables of them
---@param options { targets: any, timeout: number?, profile: boolean? }?
---@return any results, tycho.Profile?
function Session:run(feeds, fetches, options)
  local tensors, values = list_feeds(self, "run", feeds)
  local given = run_options("run", options, { profile = false })
  local request, arrange = request_for(self, tensors, fetches, given.targets)
  if given.profile then return with_profile(arrange, core.run(request, given.timeout, true, check.unpack(values))) end
  return arrange { core.run(request, given.timeout, false, check.unpack(values)) }
end

--- Makes a function that takes the feeds' values in order, and runs with nothing left to look up.
---@param feeds (string|tycho.Tensor)[]
---@param fetches any
---@param options { targets: any, timeout: number? }?
---@return fun(...: tycho.Operand): any
function Session:prepare(feeds, fetches, options)
  check_session("prepare", self)
  local given = run_options("prepare", options, {})
  local request, arrange = request_for(self, graph.members(self.graph, "prepare", feeds), fetches, given.targets)
  local run, timeout = core.run, given.timeout
  if type(fetches) ~= "table" then return function(...) return run(request, timeout, false, ...) end end
  return function(...) return arrange { run(request, timeout, false, ...) } end
end

--- The plan that `run` would use, as text.
---@param feeds table<string|tycho.Tensor, tycho.Operand>?
---@param fetches any
---@param options { targets: any }?
---@return string
function Session:explain(feeds, fetches, options)
  local tensors, values = list_feeds(self, "explain", feeds)
  local targets = check.options("explain", options, { targets = check.none }).targets
  return core.explain(request_for(self, tensors, fetches, targets), 0, false, check.unpack(values))
end

---@class tycho.Run
---@field package box userdata
---@field package arrange fun(results: tycho.Tensor[]): any
---@field package results tycho.Tensor[]?
local Run = {}
local run_metatable = { __index = Run, __name = "tycho.run" }

---@param caller string
---@param value any
local function check_run(caller, value)
  if getmetatable(value) ~= run_metatable then check.fail("%s: needs a run, not a %s", caller, type(value)) end
end

--- Runs for about that many seconds, or to the end, and tells whether the run has finished.
---@param seconds number?
---@return boolean
function Run:step(seconds)
  check_run("step", self)
  if seconds ~= nil and type(seconds) ~= "number" then check.fail("step: takes seconds, not a %s", type(seconds)) end
  if not self.results and core.step(self.box, seconds or math.huge) then
    self.results = { core.results(self.box) }
    self:close()
  end
  return self.results ~= nil
end

--- The results, after running whatever is left.
---@return any
function Run:result()
  check_run("result", self)
  self:step()
  return self.arrange(self.results --[[@as tycho.Tensor[] ]])
end

--- Abandons the run if it has not finished.
function Run:close()
  check_run("close", self)
  core.close_run(self.box)
end

--- Starts a run that `step` advances a slice at a time.
---@param feeds table<string|tycho.Tensor, tycho.Operand>?
---@param fetches any
---@param options { targets: any, timeout: number? }?
---@return tycho.Run
function Session:start(feeds, fetches, options)
  local tensors, values = list_feeds(self, "start", feeds)
  local given = run_options("start", options, {})
  local request, arrange = request_for(self, tensors, fetches, given.targets)
  local box = core.start(request, given.timeout, false, check.unpack(values))
  return setmetatable({ box = box, arrange = arrange }, run_metatable)
end

--- Ends the runs in progress.
function Session:cancel()
  check_session("cancel", self)
  core.cancel_session(self.box)
end

--- Ends the runs in progress, frees the plans, and refuses new runs.
function Session:close()
  check_session("close", self)
  core.close_session(self.box)
end

metatable.__close, run_metatable.__close = Session.close, Run.close

return session
