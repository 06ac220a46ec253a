-- What the specs of graphs and sessions share.
local ty = require "tycho"

local graphs = {}

-- A new graph, and the results of building fn in it.
function graphs.built(fn)
  local graph = ty.graph()
  return graph, graph:build(fn)
end

-- The same with a float32 placeholder "x" of that shape as fn's argument.
function graphs.of_x(shape, fn)
  return graphs.built(function() return fn(ty.placeholder("x", "float32", shape)) end)
end

-- Runs the fetches once, in a session of their own.
function graphs.run(graph, feeds, fetches, options)
  local session <close> = ty.session(graph)
  return session:run(feeds, fetches, options)
end

function graphs.names(nodes)
  local names = {}
  for i, node in ipairs(nodes) do
    names[i] = node.name
  end
  return names
end

-- Counts from 0 up to the limit in a loop.
function graphs.count_to(limit)
  return ty.while_loop(function(i) return i:lt(limit) end, function(i) return i + 1 end, { 0 })
end

return graphs
