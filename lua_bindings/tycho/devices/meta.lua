--- A device whose tensors have shapes and no values, to learn what a model would cost without running it.
--- A payload stands for a buffer, which views share. It counts from the op that makes it to the last op that reads it,
--- so the peak does not depend on when Lua collects garbage.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.devices.common"
local flops_of = require "tycho.devices.flops"

---@class tycho.devices.Cost
---@field flops number
---@field backward_flops number the part of `flops` that is in backward passes
---@field ops table<string, number> the FLOPs of each op that has any
---@field peak number bytes

---@class tycho.devices.Measurement
---@field cost tycho.devices.Cost
---@field clock integer how many ops have run
---@field lives table<table, { first: number, last: number }> of each buffer, by the clock

---@class tycho.devices.Meta: tycho.Device
---@field package running tycho.devices.Measurement?
---@field package outer tycho.Op? the composite whose parts are being counted

---@param self tycho.devices.Meta
---@param like tycho.devices.Shaped
---@param buffer table? one to share
---@return tycho.Tensor
local function make(self, like, buffer)
  if not buffer then
    buffer = { bytes = common.bytes(like) }
    local running = self.running
    if running then running.lives[buffer] = { first = running.clock, last = running.clock } end
  end
  return self:wrap(buffer, like.dtype, like.shape)
end

--- A buffer from before the measurement, such as a weight, is held by someone throughout.
---@param self tycho.devices.Meta
---@param x tycho.Tensor|false
local function use(self, x)
  local running = self.running
  if not (running and x and x.device == self.name) then return end
  local buffer = self:unwrap(x)
  local life = running.lives[buffer] or { first = 0, last = math.huge }
  running.lives[buffer], life.last = life, math.max(life.last, running.clock)
end

---@param cost tycho.devices.Cost
---@param op tycho.Op
---@param flops number
local function charge(cost, op, flops)
  if flops == 0 then return end
  cost.flops, cost.ops[op.name] = cost.flops + flops, (cost.ops[op.name] or 0.0) + flops
  if op.gradient_of then cost.backward_flops = cost.backward_flops + flops end
end

--- Runs a composite as its parts, which are charged to it. Their buffers are noted in `lives`.
---@param self tycho.devices.Meta
---@param op tycho.Op
---@param lives table
---@return tycho.Tensor[]
local function run_parts(self, op, lives)
  local running = self.running --[[@as tycho.devices.Measurement]]
  local outer, outer_lives = self.outer, running.lives
  self.outer, running.lives = outer or op, lives
  local succeeded, results = pcall(function() return { self:decompose(op) } end)
  self.outer, running.lives = outer, outer_lives
  if not succeeded then error(results, 0) end
  return results
end

---@param self tycho.devices.Meta
---@param op tycho.Op
local function execute(self, op)
  local row, running = common.row(op), self.running
  if running then
    if op.primitive or row.elementwise then
      charge(running.cost, self.outer or op, flops_of(op))
    elseif #row.kernels > 0 then
      run_parts(self, op, {}) -- a kernel does the work of the parts, but needs no memory for them
    else
      return check.unpack(run_parts(self, op, running.lives))
    end
    running.clock = running.clock + 1
  end
  for _, input in ipairs(op.inputs) do
    use(self, input)
  end
  local results, source = {}, op.inputs[1]
  local shared = common.is_view[op.name] and source and source.device == self.name and self:unwrap(source) or nil
  for i, output in ipairs(op.outputs) do
    if math.min(0, check.unpack(output.shape)) < 0 then
      check.fail("%s: the shape of the result depends on values, which %s does not have", op.name, self.name)
    end
    results[i] = make(self, output, shared)
  end
  return check.unpack(results)
end

---@param running tycho.devices.Measurement
---@return number
local function peak_of(running)
  local changes, live, peak = {}, 0, 0
  for buffer, life in pairs(running.lives) do
    changes[life.first] = (changes[life.first] or 0) + buffer.bytes
    changes[life.last + 1] = (changes[life.last + 1] or 0) - buffer.bytes
  end
  for time = 0, running.clock do
    live = live + (changes[time] or 0)
    peak = math.max(peak, live)
  end
  return peak
end

local printable = {}

function printable.__tostring(cost)
  return ("%.4g GFLOP (%.4g backward), peak %.4g MB"):format(
    cost.flops / 1e9, cost.backward_flops / 1e9, cost.peak / 1e6)
end

---@param self tycho.devices.Meta
---@param succeeded boolean
local function conclude(self, succeeded, ...)
  local running = self.running --[[@as tycho.devices.Measurement]]
  if succeeded then common.map({ ... }, function(result) use(self, result) end) end -- they last to the end
  self.running = nil
  if not succeeded then error((...), 0) end
  running.cost.peak = peak_of(running)
  return setmetatable(running.cost, printable), ...
end

--- Calls `fn(...)`, and gives the cost of the ops that it ran on this device and then its results.
---@param self tycho.devices.Meta
---@param fn function
---@return tycho.devices.Cost, any ...
local function measure(self, fn, ...)
  check.callable("measure", fn)
  if self.running then check.fail("measure: %s is already measuring", self.name) end
  self.running = { cost = { flops = 0.0, backward_flops = 0.0, ops = {}, peak = 0 }, clock = 0, lives = {} }
  return conclude(self, pcall(fn, ...))
end

---@param self tycho.Device
local function refuse(self)
  check.fail("a tensor on %s has a shape but no values", self.name)
end

---@param options { name: string? }?
---@return tycho.devices.Meta
return function(options)
  local given = check.options("meta", options, { name = common.free_name "meta" })
  local device = ty.register_device(given.name, {
    description = "has shapes and no values",
    copy_to = make,
    copy_from = refuse,
    execute = execute,
  })
  ---@cast device tycho.devices.Meta
  device.measure = measure
  return device
end
