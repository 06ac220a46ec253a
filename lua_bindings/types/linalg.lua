---@meta

--- What `require "tycho.linalg"` gives. Matrices are the last two axes, and the others are a batch.
---@class tycho.Linalg
local linalg = {}

--- The x for which a x = b.
---@param a tycho.Operand
---@param b tycho.Operand matrices, one vector, or a vector for each matrix
---@param options? tycho.Options
---@return tycho.Tensor
function linalg.solve(a, b, options) end

--- The inverse.
---@param a tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function linalg.inv(a, options) end

--- The determinant.
---@param a tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function linalg.det(a, options) end

--- The shortest x that brings a x nearest to b. Singular values up to rcond times the greatest count as zero.
---@param a tycho.Operand
---@param b tycho.Operand matrices, one vector, or a vector for each matrix
---@param options? number|{ rcond: number?, device: string? }
---@return tycho.Tensor
function linalg.lstsq(a, b, options) end

--- The lower triangular l for which a is l times its transpose, or with `upper` that transpose.
---@param a tycho.Operand
---@param options? boolean|{ upper: boolean?, device: string? }
---@return tycho.Tensor
function linalg.cholesky(a, options) end

---@alias tycho.QrMode "reduced"|"complete"|"r"

--- q with orthonormal columns and upper triangular r, whose product is a.
---@param a tycho.Operand
---@param options? tycho.QrMode|{ mode: tycho.QrMode?, device: string? }
---@return tycho.Tensor q, tycho.Tensor r
function linalg.qr(a, options) end

--- The singular value decomposition, with the values in descending order.
---@param a tycho.Operand
---@param options? boolean|{ full_matrices: boolean?, device: string? }
---@return tycho.Tensor u, tycho.Tensor values, tycho.Tensor vh
function linalg.svd(a, options) end

--- The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns.
---@param a tycho.Operand
---@param options? "L"|"U"|{ uplo: ("L"|"U")?, device: string? }
---@return tycho.Tensor values, tycho.Tensor vectors
function linalg.eigh(a, options) end
