--- The methods of a parallel device that move values between its replicas. All are made of ops and copies, so they work
--- in compiled functions. Two steps, each the gradient of the other, give them gradients of any order: `total` adds up
--- the replicas into one value that they all hold, and `share` marks where one value becomes each replica's own.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.devices.common"

local collectives = {}

---@class tycho.devices.Parallel
---@field package adder tycho.Device a device onto which a copy adds the replicas up
---@field package share fun(x: tycho.Tensor): tycho.Tensor
---@field package total fun(x: tycho.Tensor): tycho.Tensor
local methods = {}

--- Refuses parts that could not be one tensor.
---@param caller string
---@param parts tycho.Tensor[]
function collectives.check_alike(caller, parts)
  local first = common.describe(parts[1])
  for i = 2, #parts do
    local other = common.describe(parts[i])
    if other ~= first then check.fail("%s: replica 1 has %s, but replica %d has %s", caller, first, i, other) end
  end
end

---@param self tycho.devices.Parallel
---@param x tycho.Tensor
---@return tycho.Tensor
local function replicated(self, x)
  return x.device == self.name and x or self.share(x:to(self))
end

local YES, NO = ty.tensor(true, { device = "cpu" }), ty.tensor(false, { device = "cpu" })

--- x on one replica, and `others` on the rest.
---@param self tycho.devices.Parallel
---@param replica integer
---@param x tycho.Tensor
---@param others tycho.Tensor
---@return tycho.Tensor
local function only_on(self, replica, x, others)
  local is_chosen = {}
  for i = 1, #self.replicas do
    is_chosen[i] = i == replica and YES or NO
  end
  return ty.where(self:wrap(is_chosen, "bool", {}), x, others)
end

---@param self tycho.devices.Parallel
---@param x tycho.Tensor
---@param replica integer
---@return tycho.Tensor
local function part_of(self, x, replica)
  x = replicated(self, x)
  return self.total(only_on(self, replica, x, ty.zeros_like(x))):to(self.replicas[replica])
end

--- Applies `change` to a tensor, or to each one in nested tables.
---@param caller string
---@param tree any
---@param change fun(x: tycho.Tensor): tycho.Tensor
---@return any
local function map(caller, tree, change)
  if not check.has_values(tree) and not check.is_plain_table(tree) then
    check.fail("%s: needs a tensor or plain tables of them, not a %s", caller, type(tree))
  end
  return common.map(tree, change)
end

--- One tensor from a part for each replica.
---@param parts tycho.Operand[]
---@return tycho.Tensor
function methods:pack(parts)
  if type(parts) ~= "table" or #parts ~= #self.replicas then
    check.fail("pack: needs a list of %d tensors, one for each replica", #self.replicas)
  end
  local everywhere = {}
  for i, part in ipairs(parts) do
    everywhere[i] = replicated(self, check.tensor(part, "pack"))
  end
  collectives.check_alike("pack", everywhere)
  local packed = everywhere[1]
  for i = 2, #everywhere do
    packed = only_on(self, i, everywhere[i], packed)
  end
  return packed
end

--- The list of what each replica holds, each on its own device.
---@param x tycho.Operand
---@return tycho.Tensor[]
function methods:unpack(x)
  local parts = {}
  x = check.tensor(x, "unpack")
  for i = 1, #self.replicas do
    parts[i] = part_of(self, x, i)
  end
  return parts
end

--- Gives each replica an equal share of the rows of a tensor, or of each one in nested tables.
function methods:split(tree)
  local count = #self.replicas
  return map("split", tree, function(x)
    if x.ndim == 0 or #x == 0 or #x % count ~= 0 then
      check.fail("split: cannot share the rows of %s among %d replicas", common.describe(x), count)
    end
    return self:pack(x:split(math.floor(#x / count)))
  end)
end

--- Gives every replica the sum across them, of a tensor or of each one in nested tables.
function methods:sum(tree)
  return map("sum", tree, function(x)
    return self.share(self.total(replicated(self, x.dtype == "bool" and x:astype "int64" or x)))
  end)
end

--- The same for the mean.
function methods:mean(tree)
  return map("mean", tree, function(x) return self:sum(x) / #self.replicas end)
end

--- What the first replica holds, on its own device.
function methods:first(tree)
  return map("first", tree, function(x) return part_of(self, x, 1) end)
end

---@param self tycho.devices.Parallel
---@param optimizer tycho.optim.Optimizer
---@param loss tycho.Tensor
---@param gradients table<string, tycho.Tensor>
local function descend(self, optimizer, loss, gradients, ...)
  optimizer:step(self:mean(gradients))
  return self:mean(loss), ...
end

--- As `optimizer:minimize`, down the mean of the replicas' gradients. Gives the mean of their losses.
---@param optimizer tycho.optim.Optimizer
---@param loss_of fun(...): tycho.Tensor, ...
---@return tycho.Tensor loss, any ...
function methods:minimize(optimizer, loss_of, ...)
  if type(optimizer) ~= "table" or type(optimizer.parameters) ~= "table" then
    check.fail "minimize: needs an optimizer and then a function that computes the loss"
  end
  check.callable("minimize", loss_of)
  local differentiated = ty.value_and_grad(function(_, ...) return loss_of(...) end)
  return descend(self, optimizer, differentiated(optimizer.parameters, ...))
end

---@param device tycho.devices.Parallel
---@return tycho.Device
local function new_adder(device)
  return ty.register_device(common.free_name "adder", {
    over = device.over,
    description = "adds up the replicas of " .. device.name,
    copy_to = function(self, x)
      local parts = device:unwrap(x)
      local total = parts[1]:to(self.over)
      for i = 2, #parts do
        total = total + parts[i]:to(self.over)
      end
      return self:wrap(total)
    end,
  })
end

---@param device tycho.devices.Parallel
function collectives.attach(device)
  local succeeded, adder = pcall(new_adder, device)
  if not succeeded then
    device:close()
    error(adder, 0)
  end
  device.adder = adder
  device.share = ty.custom_gradient(function(x) return x end, function(gradient) return device.total(gradient) end)
  device.total = ty.custom_gradient(
    function(x) return x:to(device):to(adder):to(device) end, function(gradient) return device.share(gradient) end)
  for name, method in pairs(methods) do
    device[name] = method
  end
end

---@param device tycho.devices.Parallel
function collectives.detach(device)
  if device.adder then device.adder:close() end
end

return collectives
