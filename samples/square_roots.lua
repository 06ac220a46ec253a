-- Builds a graph that finds square roots by Newton's method, differentiates its loop, and runs it in a session.
local ty = require "tycho"

local graph = ty.graph()
local x, root = graph:build(function()
  local input = ty.placeholder("x", "float64", { -1 })
  return input, ty.while_loop(
    function(guess) return (guess * guess / input - 1):abs():max():gt(1e-12) end,
    function(guess) return (guess + input / guess) / 2 end,
    { input })
end)
local slope = graph:gradients(root, x)

local session <close> = ty.session(graph)
local numbers = { 4, 25, 100 }
local results = session:run({ x = numbers }, { root = root, slope = slope })
for i, number in ipairs(numbers) do
  print(("sqrt(%d) = %.3f, with slope %.3f"):format(number, results.root:item(i), results.slope:item(i)))
end
