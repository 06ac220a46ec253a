local ty = require "tycho"
local linalg = require "tycho.linalg"
local expect = require "spec.support.expect"
local matrices = require "spec.linalg.matrices"

local random, identity, assert_close = matrices.random, matrices.identity, matrices.assert_close
local NAN = 0 / 0

local function assert_orthonormal_columns(q) assert_close(identity(q.shape[q.ndim], q), q:transpose():matmul(q)) end

describe("tycho.linalg", function()
  it("gives the answers that can be worked by hand", function()
    expect.values({ 0.8, 1.4 }, linalg.solve({ { 2, 1 }, { 1, 3 } }, { 3, 5 }))
    expect.values({ { -2, 1 }, { 1.5, -0.5 } }, linalg.inv { { 1, 2 }, { 3, 4 } })
    expect.values({ -2, 0 }, linalg.det { { { 1, 2 }, { 3, 4 } }, { { 1, 2 }, { 2, 4 } } })
    expect.values({ 7 / 6, 0.5 }, linalg.lstsq({ { 1, 0 }, { 1, 1 }, { 1, 2 } }, { 1, 2, 2 }))
    expect.values({ 5, 2 }, (select(2, linalg.svd { { 0, -2 }, { 3, 0 }, { 4, 0 } })))
    expect.values({ { 5 } }, select(2, linalg.qr { { 3 }, { 4 } }):abs())
  end)

  it("reads one triangle of a symmetric matrix", function()
    expect.values({ { 2, 0 }, { 1, 3 } }, linalg.cholesky { { 4, NAN }, { 2, 10 } })
    expect.values({ { 2, 1 }, { 0, 3 } }, linalg.cholesky({ { 4, 2 }, { NAN, 10 } }, { upper = true }))
    expect.values({ 1, 3 }, (linalg.eigh { { 2, NAN }, { 1, 2 } }))
    expect.values({ 1, 3 }, (linalg.eigh({ { 2, 1 }, { NAN, 2 } }, "U")))
  end)

  for _, dtype in ipairs { "float32", "float64" } do
    it("meets the identities of square matrices in " .. dtype, function()
      for _, n in ipairs { 1, 2, 5, 40, 200 } do
        local definite = matrices.definite({ 2, n, n }, dtype)
        local a, b = (definite + random({ n, n }, dtype) / n):flip(-2), random({ 2, n, 3 }, dtype)
        assert_close(b, a:matmul(linalg.solve(a, b)))
        assert_close(identity(n, a), a:matmul(linalg.inv(a)))
        local l = linalg.cholesky(definite)
        assert_close(definite, l:tril():matmul(l:transpose()))
        local values, vectors = linalg.eigh(definite)
        assert_close(vectors * values:unsqueeze(-2), definite:matmul(vectors))
        assert_close(values:sort(), values)
        assert_orthonormal_columns(vectors)
        local scale = values:log():mean():exp() -- keeps the determinant within float32
        assert_close((values / scale):prod(-1) * (-1) ^ (n // 2), linalg.det(definite:flip(-2) / scale))
      end
    end)

    it("meets the identities of tall and wide matrices in " .. dtype, function()
      for _, sides in ipairs { { 1, 1 }, { 5, 3 }, { 3, 5 }, { 90, 40 }, { 40, 90 }, { 0, 3 }, { 3, 0 } } do
        local m, n, least = sides[1], sides[2], math.min(table.unpack(sides))
        local a, b = random({ 2, m, n }, dtype), random({ 2, m, 2 }, dtype)
        for mode, inner in pairs { reduced = least, complete = m } do
          local q, r = linalg.qr(a, mode)
          assert.same({ 2, m, inner }, q.shape)
          assert_close(a, q:matmul(r))
          assert_close(r:triu(), r)
          assert_orthonormal_columns(q)
        end
        assert_close(select(2, linalg.qr(a)), (select(2, linalg.qr(a, "r"))))
        for is_full, shapes in pairs { [true] = { m, n }, [false] = { least, least } } do
          local u, values, vh = linalg.svd(a, is_full)
          assert.same(shapes, { u.shape[3], vh.shape[2] })
          assert_close(a, (u:slice(1, least, 3) * values:unsqueeze(2)):matmul(vh:slice(1, least, 2)))
          assert_orthonormal_columns(u)
          assert_orthonormal_columns(vh:transpose())
        end
        assert_close(a:transpose():matmul(b), a:transpose():matmul(a:matmul(linalg.lstsq(a, b))))
      end
    end)
  end

  it("gives the shortest solution of a wide or rank-deficient system", function()
    expect.values({ 1, 2 }, linalg.lstsq({ { 1, 2 } }, { 5 }))
    expect.values({ 1, 1 }, linalg.lstsq({ { 1, 1 }, { 1, 1 }, { 1, 1 } }, { 1, 2, 3 }))
    expect.values({ 0, 0 }, linalg.lstsq({ { 0, 0 } }, { 1 }))
    expect.values({ 1, 0 }, linalg.lstsq({ { 1, 0 }, { 0, 0.01 } }, { 1, 1 }, { rcond = 0.1 }))
    expect.values({ 1, 1e9 }, linalg.lstsq({ { 1, 0 }, { 0, 1e-9 } }, { 1, 1 }, { rcond = 0 }))
    for _, scale in ipairs { 2.0 ^ -140, 2.0 ^ -100, 2.0 ^ 126 } do -- near both ends of float32
      local tall = ty.tensor { { 1, 0 }, { 1, 1 }, { 1, 2 } } * scale
      expect.values({ 7 / 6, 0.5 }, linalg.lstsq(tall, ty.tensor { 1, 2, 2 } * scale))
      expect.values({ 1 / 3, 1 / 3, 1 / 3 }, linalg.lstsq(tall:transpose(), ty.tensor { 1, 1 } * scale))
    end
  end)

  it("broadcasts batches, and takes one vector or one for each matrix", function()
    local a, b = random { 2, 1, 3, 3 }, random { 4, 3, 2 }
    for _, solve in ipairs { linalg.solve, linalg.lstsq } do
      assert.same({ 2, 4, 3, 2 }, solve(a, b).shape)
      assert_close(b, a:matmul(solve(a, b)))
      for _, vectors in ipairs { random { 3 }, random { 3, 3 } } do
        local three = random { 3, 3, 3 }
        assert_close(vectors, three:matmul(solve(three, vectors):unsqueeze(-1)):squeeze(-1))
      end
    end
  end)

  it("computes in the wider dtype", function()
    local x = linalg.solve(ty.tensor { { 3, 0 }, { 1, 1 } }:transpose(), ty.ones({ 2 }, { dtype = "float64" }))
    expect.values({ 0, 1 }, x, 1e-15)
    assert.equal("float64", x.dtype)
  end)

  it("finds a determinant whose partial products are out of range", function()
    local diagonal = ty.tensor({ 1e200, 1e200, 1e-200, 1e-200 }, { dtype = "float64" })
    expect.values(1, linalg.det(identity(4, diagonal) * diagonal))
  end)

  it("takes empty matrices and batches", function()
    expect.values({ 1, 1 }, linalg.det(ty.zeros { 2, 0, 0 }))
    expect.values({ 0, 0 }, linalg.lstsq(ty.zeros { 0, 2 }, ty.zeros { 0 }))
    assert.same({ 2, 0 }, linalg.solve(ty.eye(2), ty.zeros { 2, 0 }).shape)
    for _, shape in ipairs { { 0, 0 }, { 0, 3, 3 } } do
      local a = ty.zeros(shape)
      local _, vectors = a:eigh()
      for _, result in ipairs { a:inv(), a:cholesky(), a:solve(a), a:lstsq(a), a:qr(), (a:svd()), vectors } do
        assert.same(shape, result.shape)
      end
    end
  end)

  it("refuses singular and indefinite matrices, and says which", function()
    for _, n in ipairs { 2, 200 } do
      local a = ty.stack { ty.eye(n), ty.ones { n, n }, ty.eye(n) }
      expect.error("inv: the matrix is singular, in item 2 of 3", linalg.inv, a)
      expect.error("solve: the matrix is singular", linalg.solve, a[2], ty.ones { n })
      expect.error("not positive definite: its leading minor of order 2", linalg.cholesky, a)
      expect.values({ 1, 0, 1 }, linalg.det(a))
    end
  end)

  it("passes on NaN or refuses it, and prints nothing", function()
    expect.prints("", [[
      local linalg = require "tycho.linalg"
      for _, n in ipairs { 3, 200 } do
        local a = ty.eye(n)
        a[{ 2, 1 }] = 0 / 0
        for _, x in ipairs { a:inv(), a:det(), a:solve(ty.ones { n }), (a:qr()) } do assert(x:isnan():any():item()) end
        assert(select(2, pcall(linalg.cholesky, a)):find "not positive definite")
        for _, bad in ipairs { a, ty.full({ n, n }, math.huge) } do
          for _, fn in ipairs { linalg.svd, linalg.eigh, function(b) return linalg.lstsq(ty.eye(n), b) end,
            function(x) return linalg.lstsq(x, ty.eye(n)) end } do
            assert(select(2, pcall(fn, bad)):find "holds a NaN or an infinity")
          end
        end
      end
    ]])
  end)

  it("refuses wrong shapes, dtypes and options", function()
    expect.error("'a' must be square, but its shape is [2, 3]", linalg.det, ty.ones { 2, 3 })
    expect.error("must be a matrix", linalg.svd, ty.ones { 2 })
    expect.error("[3] does not suit the matrix [2, 2]", linalg.solve, ty.eye(2), ty.ones { 3 })
    expect.error("does not suit", linalg.solve, ty.ones { 2, 2, 2 }, ty.ones { 3, 2, 1 })
    expect.error("does not suit", linalg.lstsq, ty.eye(1), 1)
    expect.error("must be float32 or float64, not int64", linalg.inv, ty.eye(2, { dtype = "int64" }))
    expect.error("rcond must be", linalg.lstsq, ty.eye(1), { 1 }, -1)
  end)

  it("refuses sizes that LAPACK cannot count, before it allocates", function()
    local function huge(shape) return ty.ones({ 1 }):broadcast_to(shape) end
    expect.error("too large for LAPACK", linalg.det, huge { 50000, 50000 })
    expect.error("too large for LAPACK", linalg.svd, huge { 50000, 1 })
    expect.error("more work space than LAPACK can count", linalg.eigh, huge { 40000, 40000 })
  end)
end)
