-- Inputs and comparisons for the specs of tycho.linalg.
local assert = require "luassert"
local ty = require "tycho"

local matrices = {}

local draws = 0

-- Normal numbers, float64 unless told, that leave the runtime's generator alone.
function matrices.random(shape, dtype)
  draws = draws + 1
  return ty.randn(shape, { key = { draws, 0 }, dtype = dtype or "float64" })
end

function matrices.identity(n, like) return ty.eye(n, { dtype = like.dtype }) end

-- Symmetric and positive definite, with no eigenvalue below 1.
function matrices.definite(shape, dtype)
  local x = matrices.random(shape, dtype)
  return x:matmul(x:transpose()) / math.max(shape[#shape], 1) + matrices.identity(shape[#shape], x)
end

-- The expected tensor broadcasts.
function matrices.assert_close(expected, actual, tolerance)
  tolerance = tolerance or actual.dtype == "float32" and 1e-3 or 1e-9
  if not ty.allclose(actual, expected:broadcast_to(actual.shape), { rtol = tolerance, atol = tolerance }) then
    assert.same(expected:totable(), actual:totable())
    error "the tensors differ"
  end
end

return matrices
