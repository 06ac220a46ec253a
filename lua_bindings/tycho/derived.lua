--- Functions on tensors whose results are not one tensor each, and so are not rows of the op table.
local core = require "tycho_core"
local check = require "tycho.check"

local ops = core.public_ops
local derived = {}

--- Lua numbers round as the tensor beside them has, and beside integers they stay exact.
---@param caller string
---@param value tycho.Operand
---@param other tycho.Operand
---@return tycho.Tensor
local function beside(caller, value, other)
  if check.has_values(value) then return value --[[@as tycho.Tensor]] end
  if not check.has_values(other) then return check.tensor(value, caller) end
  local dtype = other.dtype --[[@as string]]
  if dtype:find "int" and dtype ~= "uint64" then dtype = "int64" end
  local fits, tensor = pcall(core.tensor, value, { dtype = dtype })
  return fits and tensor or check.tensor(value, caller)
end

--- Whether two tensors have the same shape and values. NaN equals nothing.
---@param a tycho.Operand
---@param b tycho.Operand
---@return boolean
function derived.equal(a, b)
  a, b = beside("equal", a, b), beside("equal", b, a)
  return check.shape_text(a.shape) == check.shape_text(b.shape) and ops.all(ops.eq(a, b)):item() == true
end

--- Whether |a - b| <= atol + rtol * |b| everywhere, after broadcasting.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options { rtol: number?, atol: number?, equal_nan: boolean? }?
---@return boolean
function derived.allclose(a, b, options)
  local given = check.options("allclose", options, { rtol = 1e-5, atol = 1e-8, equal_nan = false })
  a, b = beside("allclose", a, b), beside("allclose", b, a)
  a, b = a:astype "float64", b:astype "float64"
  local gap = ops.abs(check.on_behalf("allclose", ops.sub, a, b))
  local is_near = ops.band(ops.le(gap, given.atol + given.rtol * ops.abs(b)), ops.lt(gap, math.huge))
  local close = ops.bor(ops.eq(a, b), is_near)
  if given.equal_nan then close = ops.bor(close, ops.band(ops.isnan(a), ops.isnan(b))) end
  return ops.all(close):item() == true
end

---@param sizes integer|integer[]
---@param length integer
---@return integer[]
local function piece_lengths(sizes, length)
  local lengths, total = {}, 0
  if type(sizes) == "table" then
    for i, size in ipairs(sizes) do
      lengths[i] = check.count("split", "a size", size, 0)
      if size > length then check.fail("split: the size %s is more than the axis's length, %d", size, length) end
      total = total + size
    end
    if total ~= length then check.fail("split: the sizes add up to %d, but the axis has length %d", total, length) end
    return lengths
  end
  local size = check.count("split", "the size", sizes, 1)
  repeat
    lengths[#lengths + 1] = math.min(size, length - total)
    total = total + size
  until total >= length
  return lengths
end

--- Cuts x along an axis into a list of pieces: of the listed sizes, or of one size but for the last.
---@param x tycho.Operand
---@param sizes integer|integer[]
---@param axis integer|{ axis: integer? }|nil
---@return tycho.Tensor[]
function derived.split(x, sizes, axis)
  axis = type(axis) == "table" and check.options("split", axis, { axis = 1 }).axis or axis or 1
  x = check.on_behalf("split", core.internal_ops.identity, x) -- one use of x, which may be a variable or donated
  local shape = check.shape("split", x)
  local length = type(axis) == "number" and shape[axis < 0 and #shape + axis + 1 or axis]
  if not length then
    check.fail("split: axis %s is out of range for the shape %s; positions start at 1", axis, check.shape_text(shape))
  end
  if length == -1 then check.fail("split: the length of axis %d is not known; slice takes tensors", axis) end
  local pieces, start = {}, 1
  for i, size in ipairs(piece_lengths(sizes, length --[[@as integer]])) do
    pieces[i], start = ops.slice(x, start, size, axis), start + size
  end
  return pieces
end

return derived
