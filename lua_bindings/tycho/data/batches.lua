--- One pass over a data set in batches.
local ty = require "tycho"
local check = require "tycho.check"
local named = require "tycho.named"

--- An iterator for a `for` loop, whose length is its number of batches.
---@class tycho.data.Batches
---@field count integer the same as `#batches`
---@field package tensors tycho.Tensor[]
---@field package size integer
---@field package order tycho.Tensor the rows, as they are visited
---@field package given integer how many times it has been called
local Batches = {}

function Batches:__len()
  return self.count
end

function Batches:__call()
  local first = self.given * self.size + 1
  self.given = self.given + 1
  if self.given == self.count + 1 then return nil end
  if self.given > self.count then check.fail "batches: this pass is over; call data.batches again for each epoch" end
  local rows, batch = ty.slice(self.order, first, math.min(self.size, #self.order - first + 1)), {}
  for i, tensor in ipairs(self.tensors) do
    batch[i] = tensor:take(rows)
  end
  return check.unpack(batch)
end

---@param tensors any
---@return integer
local function count_rows(tensors)
  if not named.is_list(tensors) or #tensors == 0 then check.fail "batches: needs a tensor or a list of tensors" end
  for i, tensor in ipairs(tensors) do
    if not check.has_values(tensor) or tensor.ndim == 0 then
      check.fail("batches: item %d is not a tensor with rows", i)
    end
    if #tensor ~= #tensors[1] then
      check.fail("batches: item 1 has %d rows, but item %d has %d", #tensors[1], i, #tensor)
    end
  end
  return #tensors[1]
end

--- Iterates once over the rows of some tensors, giving the same `size` rows of each at a time.
---@param tensors tycho.Tensor|tycho.Tensor[]
---@param size integer
---@param options { shuffle: boolean?, drop_last: boolean? }?
---@return tycho.data.Batches|fun(): tycho.Tensor?, ...: tycho.Tensor
return function(tensors, size, options)
  local given = check.options("batches", options, { shuffle = true, drop_last = false })
  local list = check.has_values(tensors) and { tensors } or tensors
  local rows = count_rows(list)
  size = check.count("batches", "the size", size, 1)
  return check.with_length({
    tensors = list,
    size = size,
    order = given.shuffle and ty.randperm(rows) or ty.range(1, rows, { dtype = "int64" }),
    count = (given.drop_last and math.floor or math.ceil)(rows / size),
    given = 0,
  }, Batches)
end
