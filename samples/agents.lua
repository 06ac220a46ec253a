-- The script for agents.c. A small network steers every agent, and learns to in the time that each frame can spare.
local ty = require "tycho"
local nn, optim = require "tycho.nn", require "tycho.optim"

-- The game's own arrays. Only the last can be written.
local positions, target, velocities = ...

local TOP_SPEED, LOOK_AHEAD = 2, 0.25

local network = nn.Sequential { nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2) }
local adam = optim.Adam(network:parameters(), { lr = 0.01 })

local function velocity_for(offsets) return network(offsets):tanh() * TOP_SPEED end

local steer = ty.compile(function() velocities:assign(velocity_for(target - positions)) end)

-- A step of training: imagined agents should be near the target a moment from now.
local graph = ty.graph()
local loss = graph:build(function()
  local offsets = ty.randn { 256, 2 } * 0.5
  return adam:minimize(function() return nn.mse(velocity_for(offsets) * LOOK_AHEAD, offsets) end)
end)
local session = ty.session(graph)
local step -- in progress, and carried over from frame to frame

return function(spare_seconds)
  steer()
  local stop = ty.now() + spare_seconds
  repeat
    step = step or session:start({}, loss)
    if step:step(stop - ty.now()) then step = step:close() end
  until ty.now() >= stop
end
