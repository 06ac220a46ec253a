--- A device that runs each op on several others. A payload is a list of tensors, one for each replica.
local ty = require "tycho"
local check = require "tycho.check"
local collectives = require "tycho.devices.collectives"
local common = require "tycho.devices.common"

---@class tycho.devices.Parallel: tycho.Device
---@field replicas string[] the names of the devices beneath

local SEED_SPACING = 6364136223846793 -- so that no replica's seed is one that another run would choose

---@param self tycho.devices.Parallel
---@param x tycho.Tensor
---@return tycho.Tensor
local function copy_to(self, x)
  local parts = {}
  for i, replica in ipairs(self.replicas) do
    parts[i] = x:to(replica)
  end
  return self:wrap(parts, x.dtype, x.shape)
end

--- A tensor has one value only while its replicas agree, as those of a weight do.
---@param self tycho.devices.Parallel
---@param x tycho.Tensor
---@return tycho.Tensor
local function copy_from(self, x)
  local parts = self:unwrap(x)
  local bytes = parts[1]:tobytes()
  for i = 2, #parts do
    if parts[i]:tobytes() ~= bytes then
      check.fail("the replicas of a tensor on %s differ; take their sum, mean or first, or unpack them", self.name)
    end
  end
  return parts[1]
end

--- A random op's key is its last input. Each replica gets a seed of its own, so that dropout differs between them.
---@param self tycho.devices.Parallel
---@param op tycho.Op
---@param replica integer
---@return (tycho.Tensor|false)[]
local function inputs_for(self, op, replica)
  local inputs, declared = {}, common.row(op).inputs
  for i, input in ipairs(op.inputs) do
    inputs[i] = input and input.device == self.name and self:unwrap(input)[replica] or input
  end
  if #declared > 0 and declared[#declared].name == "key" then
    inputs[#inputs] = inputs[#inputs] + ty.tensor({ SEED_SPACING, 0 }, { dtype = "int64" }) * (replica - 1)
  end
  return inputs
end

---@param self tycho.devices.Parallel
---@param op tycho.Op
local function execute(self, op)
  local answers, results = {}, {}
  for replica, device in ipairs(self.replicas) do
    op.attrs.device = device
    answers[replica] = { ty.execute(op.name, inputs_for(self, op, replica), op.attrs) }
  end
  for i, first in ipairs(answers[1]) do
    local parts = {}
    for replica, answer in ipairs(answers) do
      parts[replica] = answer[i]
    end
    collectives.check_alike(op.name, parts)
    results[i] = self:wrap(parts, first.dtype, first.shape)
  end
  return check.unpack(results)
end

---@param given table<string, any>
---@return string[]
local function replicas_of(given)
  local is_list = check.is_plain_table(given.over)
  local count = check.count("parallel", "the number of replicas", given.replicas or is_list and #given.over or 2, 1)
  if is_list and count ~= #given.over then check.fail("parallel: over lists %d devices, not %d", #given.over, count) end
  local names = {}
  for i = 1, count do
    local device = is_list and given.over[i] or given.over or "cpu"
    names[i] = check.on_behalf("parallel", ty.to, ty.tensor(0), device).device
  end
  return names
end

---@param options { name: string?, over: string|tycho.Device|(string|tycho.Device)[]?, replicas: integer? }?
---@return tycho.devices.Parallel
return function(options)
  local given = common.options("parallel", options, { replicas = check.none })
  local replicas = replicas_of(given)
  local device = ty.register_device(given.name, {
    over = replicas[1],
    description = "runs on " .. table.concat(replicas, ", "),
    copy_to = copy_to,
    copy_from = copy_from,
    execute = execute,
    synchronize = function()
      for _, replica in ipairs(replicas) do
        ty.synchronize(replica)
      end
    end,
    delete = collectives.detach,
  })
  ---@cast device tycho.devices.Parallel
  device.replicas = replicas
  collectives.attach(device)
  return device
end
