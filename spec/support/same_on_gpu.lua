-- Compares a function's results on the GPU with those on the CPU, whose kernels the table of cases checks.
local assert = require "luassert"
local ty = require "tycho"

local same = {}

local draws = 0

local function next_key()
  draws = draws + 1
  return { 5, draws }
end

function same.integers(low, high, shape, dtype)
  return ty.randint(low, high, shape, { key = next_key() }):astype(dtype or "int64")
end

function same.reals(shape, dtype) return ty.randn(shape, { key = next_key(), dtype = dtype }) end

local function first_difference(expected, actual)
  for i = 1, math.max(#expected, #actual) do
    if expected:byte(i) ~= actual:byte(i) then return i end
  end
end

-- The arguments are tensors on the CPU. Every result must have the same dtype and shape, and pass `compare`.
local function check_results(compare, fn, ...)
  local moved = {}
  for i, tensor in ipairs { ... } do
    moved[i] = tensor:to "gpu"
  end
  local expected, actual = { fn(...) }, { fn(table.unpack(moved)) }
  assert.is_true(#expected > 0)
  for i, wanted in ipairs(expected) do
    assert.same({ "gpu:0", wanted.dtype, wanted.shape }, { actual[i].device, actual[i].dtype, actual[i].shape })
    local difference = compare(wanted, actual[i])
    if difference then error(("result %d, %s, differs %s"):format(i, wanted.dtype, difference), 3) end
  end
end

function same.bytes(fn, ...)
  check_results(function(wanted, got)
    local wanted_bytes, bytes = wanted:tobytes(), got:tobytes()
    return bytes ~= wanted_bytes and "at byte " .. first_difference(wanted_bytes, bytes)
  end, fn, ...)
end

-- The tolerance is a share of each result's greatest magnitude. NaN never passes.
function same.nearly(tolerance, fn, ...)
  check_results(function(wanted, got)
    wanted, got = wanted:astype "float64", got:to("cpu"):astype "float64"
    local worst = (got - wanted):abs():max():item()
    local is_near = worst <= tolerance * wanted:abs():max():item()
    return not is_near and "by " .. worst
  end, fn, ...)
end

return same
