--- Graphs. A symbolic tensor also stands for its node, so nodes have no type of their own.
local core = require "tycho_core"
local check = require "tycho.check"
local named = require "tycho.named"

---@class tycho.Graph
---@field box userdata
---@field inputs tycho.Tensor[]? of a loaded graph: its placeholders
---@field outputs tycho.Tensor[]? of a loaded graph
local Graph = {}
local metatable = { __index = Graph, __name = "tycho.graph" }

function metatable.__tostring(self)
  return ("(graph of %d nodes)"):format(core.count_nodes(self.box))
end

local graph = { placeholder = core.placeholder }

---@return tycho.Graph
function graph.new()
  return setmetatable({ box = core.new_graph() }, metatable)
end

---@param caller string
---@param value any
---@return tycho.Graph
function graph.check(caller, value)
  if getmetatable(value) ~= metatable then check.fail("%s: needs a graph, not a %s", caller, type(value)) end
  return value
end

--- The same values under a name, by which they can be found, fed and fetched.
---@param x tycho.Tensor
---@param name string
---@return tycho.Tensor
function graph.named(x, name)
  return core.add_node(nil, "identity", name or false, nil, { x }, {}, {}, {})
end

---@param first_node integer
---@param result tycho.Tensor
local function after_writes(first_node, result, ...)
  return core.add_node(nil, "identity", nil, nil, { result }, {}, core.list_nodes(nil, first_node, true), {}), ...
end

--- Gives the results of `fn(...)`. In a build, a run that needs the first of them also does the writes that `fn` added.
---@param fn fun(...): tycho.Tensor, ...
---@return tycho.Tensor, any ...
function graph.with_writes(fn, ...)
  if not core.is_building() then return fn(...) end
  local first_node = core.count_nodes(nil) + 1
  return after_writes(first_node, fn(...))
end

--- A tensor or a node, given as itself or by its name.
---@param self tycho.Graph
---@param caller string
---@param item tycho.Tensor|string
---@return tycho.Tensor
function graph.member(self, caller, item)
  if type(item) ~= "string" then return item end
  local found = core.find(self.box, item)
  if not found then check.fail("%s: the graph has no node '%s'", caller, item) end
  return found --[[@as tycho.Tensor]]
end

--- A table's keys in a fixed order. Refuses those that have none, whose items would be passed over.
---@param caller string
---@param items table
---@return (string|number)[]
function graph.keys(caller, items)
  for key in next, items do
    if type(key) ~= "string" and type(key) ~= "number" then
      check.fail("%s: a table's keys must be strings or numbers, not a %s", caller, type(key))
    end
  end
  return named.sorted_keys(items)
end

--- Refuses a table with items that `ipairs` would pass over.
---@param caller string
---@param items table
---@return any[]
function graph.list(caller, items)
  local count = 0
  for _ in next, items do
    count = count + 1
    if items[count] == nil then check.fail("%s: needs a list, not a table with holes or other keys", caller) end
  end
  return items
end

--- `graph.member` for a list of them, or for a single one.
---@param self tycho.Graph
---@param caller string
---@param items any
---@return tycho.Tensor[]
function graph.members(self, caller, items)
  local members = {}
  for i, item in ipairs(type(items) == "table" and graph.list(caller, items) or { items }) do
    members[i] = graph.member(self, caller, item)
  end
  return members
end

--- Calls `fn`, in which every op adds a node to this graph, and gives its results.
---@param fn function
---@return any ...
function Graph:build(fn, ...)
  check.callable("build", fn)
  return core.build(graph.check("build", self).box, false, fn, ...)
end

---@class tycho.NodeDescription
---@field op string
---@field name string?
---@field inputs tycho.Operand[]?
---@field attrs table<string, any>?
---@field device string?
---@field control_inputs (tycho.Tensor|string)[]?
---@field colocate_with (tycho.Tensor|string)[]?

--- Adds one node, and gives its outputs, or the node itself if it has none.
---@param description tycho.NodeDescription
---@return tycho.Tensor ...
function Graph:node(description)
  local given = check.options("node", description, {
    op = check.none, name = check.none, device = check.none,
    inputs = {}, attrs = {}, control_inputs = {}, colocate_with = {},
  })
  return core.add_node(graph.check("node", self).box, given.op, given.name, given.device, given.inputs, given.attrs,
    graph.members(self, "node", given.control_inputs), graph.members(self, "node", given.colocate_with))
end

--- The node of that name, or with "name:1" its second output; nil if there is none.
---@param name string
---@return tycho.Tensor?
function Graph:find(name)
  return core.find(graph.check("find", self).box, name)
end

--- The nodes in the order in which they were added.
---@return tycho.Tensor[]
function Graph:nodes()
  return core.list_nodes(graph.check("nodes", self).box, 1, false)
end

--- The nodes that change a variable, in order. As a run's targets they make every write happen.
---@return tycho.Tensor[]
function Graph:writes()
  return core.list_nodes(graph.check("writes", self).box, 1, true)
end

--- Adds the gradients of the sum of `results` for each of `sources`, and gives them under the same keys.
---@param results tycho.Tensor|tycho.Tensor[]
---@param sources tycho.Tensor|table<any, tycho.Tensor> tensors and variables
---@param options { seeds: (tycho.Operand|false)[]|tycho.Tensor? }? the gradient of each result; ones unless given
---@return any
function Graph:gradients(results, sources, options)
  local seeds = check.options("gradients", options, { seeds = check.none }).seeds
  local keyed = type(sources) == "table" and sources or { sources }
  local keys, listed, gradients = graph.keys("gradients", keyed), {}, {}
  for i, key in ipairs(keys) do
    listed[i] = graph.member(graph.check("gradients", self), "gradients", keyed[key])
  end
  local outputs = graph.members(self, "gradients", results)
  if #outputs == 0 or sources == nil then check.fail "gradients: needs results and sources" end
  seeds = type(seeds) == "table" and graph.list("gradients", seeds) or { seeds }
  local found = { self:build(core.gradients, outputs, seeds, listed) }
  for i, key in ipairs(keys) do
    gradients[key] = found[i]
  end
  return keyed == sources and gradients or gradients[1]
end

---@param name any
local function check_source_name(name)
  if type(name) ~= "string" then check.fail "import: the source's inputs and outputs are given by their names" end
end

---@class tycho.ImportOptions
---@field prefix string? names become "prefix/name"
---@field device string? for nodes that name none
---@field inputs table<string, tycho.Tensor>? what stands in for tensors of the source
---@field control_inputs (tycho.Tensor|string)[]?
---@field outputs string[]? the tensors of the source to give back

--- Copies another graph, or the one in a file, into this one, or changes nothing.
---@param source tycho.Graph|string
---@param options tycho.ImportOptions?
---@return tycho.Tensor[] outputs
function Graph:import(source, options)
  local given = check.options("import", options,
    { prefix = check.none, device = check.none, inputs = {}, control_inputs = {}, outputs = {} })
  if type(source) == "string" then source = graph.load(source) end
  for name in pairs(given.inputs) do
    check_source_name(name)
  end
  for _, name in ipairs(graph.list("import", given.outputs)) do
    check_source_name(name)
  end
  local names, inputs = named.sorted_keys(given.inputs), {}
  for i, name in ipairs(names) do
    inputs[i] = graph.member(graph.check("import", self), "import", given.inputs[name])
  end
  return { self:build(core.import, self.box, graph.check("import", source).box, given.prefix, given.device, names,
    inputs, graph.members(self, "import", given.control_inputs), given.outputs) }
end

--- The graph in Graphviz's language.
---@return string
function Graph:todot()
  return core.to_dot(graph.check("todot", self).box)
end

--- The variables that the nodes read or write, in the order of their first use.
---@return tycho.Variable[]
function Graph:variables()
  return core.list_variables(graph.check("variables", self).box)
end

--- The tensors and the nodes to save, or nothing for the whole graph. A loaded graph keeps its outputs.
---@param self tycho.Graph
---@param caller string
---@param outputs any
---@return tycho.Tensor[]? tensors, tycho.Tensor[]? nodes
local function part_to_save(self, caller, outputs)
  if outputs == nil then return self.outputs, self.outputs and self:nodes() end
  if type(outputs) == "table" and (#outputs == 0 or not named.is_list(outputs)) then
    check.fail("%s: the outputs must be a list of tensors, nodes or names", caller)
  end
  local tensors, nodes = {}, {}
  for _, member in ipairs(graph.members(self, caller, outputs)) do
    table.insert(core.is_node(member) and nodes or tensors, member)
  end
  return tensors, nodes
end

--- Writes an ONNX file of the outputs and the nodes that they need, or of every node.
---@param path string
---@param outputs (tycho.Tensor|string)[]|tycho.Tensor|string|nil
function Graph:save(path, outputs)
  core.save_graph(graph.check("save", self).box, path, part_to_save(self, "save", outputs))
end

---@param box userdata
---@param inputs tycho.Tensor[]
---@param outputs tycho.Tensor[]
---@return tycho.Graph
local function loaded(box, inputs, outputs)
  return setmetatable({ box = box, inputs = inputs, outputs = outputs }, metatable)
end

--- The graph in an ONNX file, from Tycho or from another program.
---@param path string
---@return tycho.Graph
function graph.load(path)
  return loaded(core.load_graph(path))
end

--- `ty.decode`, which gives a graph for the format "onnx".
---@param ... any the bytes, the format and options
---@return any value, any names
function graph.decode(...)
  local bytes, format, options = ...
  if format ~= "onnx" then return core.decode(...) end
  check.options("decode", options, {})
  return loaded(core.decode_graph(bytes))
end

--- `ty.encode`, which takes a graph and the option `outputs` for the format "onnx".
---@param ... any the value, the format and options
---@return string
function graph.encode(...)
  local value, format, options = ...
  if format ~= "onnx" then return core.encode(...) end
  local outputs = check.options("encode", options, { outputs = check.none }).outputs
  return core.encode_graph(graph.check("encode", value).box, nil, part_to_save(value, "encode", outputs))
end

return graph
