---@meta
-- Written by scripts/reference from the op table.

---@class tycho.Ops
local ops = {}

---@class tycho.Options
---@field device? string

--- The sum; also `a + b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.add(a, b, options) end

--- The difference; also `a - b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.sub(a, b, options) end

--- The product; also `a * b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.mul(a, b, options) end

--- True division; also `a / b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.div(a, b, options) end

--- The quotient rounded down; also `a // b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.floor_div(a, b, options) end

--- The remainder with the sign of b; also `a % b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.mod(a, b, options) end

--- a to the power b; also `a ^ b`. A negative power of an integer is an error.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.pow(a, b, options) end

--- The negation; also `-x`.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.neg(x, options) end

--- The absolute value.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.abs(x, options) end

--- -1, 0 or 1; NaN stays NaN.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.sign(x, options) end

--- Rounds down.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.floor(x, options) end

--- Rounds up.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.ceil(x, options) end

--- Rounds to the nearest integer, and halves to the even one.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.round(x, options) end

--- e to the power x.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.exp(x, options) end

--- exp(x) - 1, accurate near zero.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.expm1(x, options) end

--- The natural logarithm.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.log(x, options) end

--- log(1 + x), accurate near zero.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.log1p(x, options) end

--- The square root.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.sqrt(x, options) end

--- 1 / sqrt(x).
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.rsqrt(x, options) end

--- The sine of radians.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.sin(x, options) end

--- The cosine of radians.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.cos(x, options) end

--- The tangent of radians.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.tan(x, options) end

--- The angle of the point (b, a).
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.atan2(a, b, options) end

--- The hyperbolic tangent.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.tanh(x, options) end

--- The error function.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.erf(x, options) end

--- The lesser of a and b, or NaN if either is.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.minimum(a, b, options) end

--- The greater of a and b, or NaN if either is.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.maximum(a, b, options) end

--- max(x, 0).
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.relu(x, options) end

--- 1 / (1 + exp(-x)).
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.sigmoid(x, options) end

--- x * sigmoid(x).
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.silu(x, options) end

--- log(1 + exp(x)), without overflow.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.softplus(x, options) end

--- x times the normal distribution function of x: the erf form.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.gelu(x, options) end

--- The tanh approximation of gelu, as in GPT-2.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.gelu_tanh(x, options) end

--- Whether a equals b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.eq(a, b, options) end

--- Whether a differs from b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.ne(a, b, options) end

--- Whether a is less than b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.lt(a, b, options) end

--- Whether a is at most b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.le(a, b, options) end

--- Whether a is greater than b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.gt(a, b, options) end

--- Whether a is at least b.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.ge(a, b, options) end

--- Whether x is NaN.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.isnan(x, options) end

--- Whether x is infinite.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.isinf(x, options) end

--- Bitwise and, which for bool is logical; also `a & b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.band(a, b, options) end

--- Bitwise or; also `a | b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.bor(a, b, options) end

--- Bitwise exclusive or; also `a ~ b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.bxor(a, b, options) end

--- Bitwise not; also `~x`.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.bnot(x, options) end

--- a where the condition is true, and b elsewhere.
---@param condition tycho.Operand
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.where(condition, a, b, options) end

--- Converts to a dtype. Integers wrap; floats saturate on the way to integers, and NaN gives 0.
---@param x tycho.Operand
---@param dtype tycho.Dtype
---@param options? tycho.Options
---@return tycho.Tensor
function ops.astype(x, dtype, options) end

---@class tycho.Options.clone: tycho.Options
---@field dtype? tycho.Dtype

--- A row-major copy in a buffer of its own.
---@param x tycho.Operand
---@param options? tycho.Options.clone
---@return tycho.Tensor
function ops.clone(x, options) end

--- Limits x to lie between min and max, either of which may be left out.
---@param x tycho.Operand
---@param min? tycho.Operand|tycho.Options
---@param max? tycho.Operand|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.clamp(x, min, max, options) end

---@class tycho.Options.full: tycho.Options
---@field dtype? tycho.Dtype

--- A tensor of one value.
---@param shape tycho.Operand
---@param value tycho.Operand
---@param options? tycho.Options.full
---@return tycho.Tensor
function ops.full(shape, value, options) end

---@class tycho.Options.zeros: tycho.Options
---@field dtype? tycho.Dtype

--- A tensor of zeros.
---@param shape tycho.Operand
---@param options? tycho.Options.zeros
---@return tycho.Tensor
function ops.zeros(shape, options) end

---@class tycho.Options.ones: tycho.Options
---@field dtype? tycho.Dtype

--- A tensor of ones.
---@param shape tycho.Operand
---@param options? tycho.Options.ones
---@return tycho.Tensor
function ops.ones(shape, options) end

---@class tycho.Options.zeros_like: tycho.Options
---@field dtype? tycho.Dtype

--- Zeros with the shape, dtype and device of x.
---@param x tycho.Operand
---@param options? tycho.Options.zeros_like
---@return tycho.Tensor
function ops.zeros_like(x, options) end

---@class tycho.Options.ones_like: tycho.Options
---@field dtype? tycho.Dtype

--- Ones with the shape, dtype and device of x.
---@param x tycho.Operand
---@param options? tycho.Options.ones_like
---@return tycho.Tensor
function ops.ones_like(x, options) end

---@class tycho.Options.range: tycho.Options
---@field dtype? tycho.Dtype

--- first, first + step, ... up to and including last. The step is 1 unless given.
---@param first tycho.Operand
---@param last tycho.Operand
---@param step? tycho.Operand|tycho.Options.range
---@param options? tycho.Options.range
---@return tycho.Tensor
function ops.range(first, last, step, options) end

---@class tycho.Options.linspace: tycho.Options
---@field dtype? tycho.Dtype

--- count evenly spaced values from first to last.
---@param first tycho.Operand
---@param last tycho.Operand
---@param count tycho.Operand
---@param options? tycho.Options.linspace
---@return tycho.Tensor
function ops.linspace(first, last, count, options) end

---@class tycho.Options.eye: tycho.Options
---@field dtype? tycho.Dtype

--- A matrix with ones on its diagonal, square unless columns is given.
---@param rows tycho.Operand
---@param columns? tycho.Operand|tycho.Options.eye
---@param options? tycho.Options.eye
---@return tycho.Tensor
function ops.eye(rows, columns, options) end

---@class tycho.Options.rand: tycho.Options
---@field key? tycho.Operand
---@field dtype? tycho.Dtype

--- Uniform random numbers, at least 0 and less than 1.
---@param shape tycho.Operand
---@param options? tycho.Options.rand
---@return tycho.Tensor
function ops.rand(shape, options) end

---@class tycho.Options.randn: tycho.Options
---@field key? tycho.Operand
---@field dtype? tycho.Dtype

--- Normal random numbers with mean 0 and variance 1.
---@param shape tycho.Operand
---@param options? tycho.Options.randn
---@return tycho.Tensor
function ops.randn(shape, options) end

---@class tycho.Options.randint: tycho.Options
---@field key? tycho.Operand
---@field dtype? tycho.Dtype

--- Uniform random integers from low to high, both included.
---@param low tycho.Operand
---@param high tycho.Operand
---@param shape tycho.Operand
---@param options? tycho.Options.randint
---@return tycho.Tensor
function ops.randint(low, high, shape, options) end

---@class tycho.Options.randperm: tycho.Options
---@field key? tycho.Operand
---@field origin? 0|1

--- The first count positions in random order.
---@param count tycho.Operand
---@param options? tycho.Options.randperm
---@return tycho.Tensor
function ops.randperm(count, options) end

---@class tycho.Options.multinomial: tycho.Options
---@field key? tycho.Operand
---@field replacement? boolean
---@field origin? 0|1

--- Draws count positions, 1 unless given, along the last axis in proportion to their weights.
---@param weights tycho.Operand
---@param count? tycho.Operand|tycho.Options.multinomial
---@param options? tycho.Options.multinomial
---@return tycho.Tensor
function ops.multinomial(weights, count, options) end

--- The same values, through which no gradient flows.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.stop_gradient(x, options) end

--- The same elements in another shape, one dimension of which may be -1.
---@param x tycho.Operand
---@param shape tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.reshape(x, shape, options) end

--- Merges the axes from first to last into one.
---@param x tycho.Operand
---@param first? integer|tycho.Options
---@param last? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.flatten(x, first, last, options) end

--- Removes the given axes of length 1, or all such axes.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.squeeze(x, axes, options) end

--- Inserts axes of length 1 at the given places in the result.
---@param x tycho.Operand
---@param axes integer|integer[]
---@param options? tycho.Options
---@return tycho.Tensor
function ops.unsqueeze(x, axes, options) end

--- Reorders the axes.
---@param x tycho.Operand
---@param axes integer|integer[]
---@param options? tycho.Options
---@return tycho.Tensor
function ops.permute(x, axes, options) end

--- Swaps two axes.
---@param x tycho.Operand
---@param first? integer|tycho.Options
---@param second? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.transpose(x, first, second, options) end

--- Reverses the given axes, or all.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.flip(x, axes, options) end

--- Repeats x along new axes and axes of length 1, without a copy.
---@param x tycho.Operand
---@param shape tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.broadcast_to(x, shape, options) end

--- The lengths of the given axes, or of all, as an int64 tensor on the CPU.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.shape_of(x, axes, options) end

---@class tycho.Options.slice: tycho.Options
---@field step? integer|integer[]
---@field origin? 0|1

--- length elements from start along an axis. Lists of starts, lengths and axes cut several axes at once.
---@param x tycho.Operand
---@param start tycho.Operand
---@param length tycho.Operand
---@param axis? integer|integer[]|tycho.Options.slice
---@param options? tycho.Options.slice
---@return tycho.Tensor
function ops.slice(x, start, length, axis, options) end

---@class tycho.Options.update_slice: tycho.Options
---@field step? integer|integer[]
---@field origin? 0|1

--- x with the part that slice would give replaced by value, which broadcasts.
---@param x tycho.Operand
---@param value tycho.Operand
---@param start tycho.Operand
---@param length tycho.Operand
---@param axis? integer|integer[]|tycho.Options.update_slice
---@param options? tycho.Options.update_slice
---@return tycho.Tensor
function ops.update_slice(x, value, start, length, axis, options) end

--- Joins a list of tensors along an axis.
---@param tensors tycho.Operand[]
---@param axis? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
---@overload fun(...: string|tycho.Operand): tycho.Tensor
function ops.concat(tensors, axis, options) end

--- Joins a list of tensors of one shape along a new axis.
---@param tensors tycho.Operand[]
---@param axis? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
---@overload fun(...: string|tycho.Operand): tycho.Tensor
function ops.stack(tensors, axis, options) end

---@class tycho.Options.pad: tycho.Options
---@field mode? "constant"|"reflect"|"replicate"|"circular"

--- Extends the leading axes by a pair {before, after} each, with value (0 unless given) or as the mode says.
---@param x tycho.Operand
---@param pads tycho.Operand
---@param value? tycho.Operand|tycho.Options.pad
---@param options? tycho.Options.pad
---@return tycho.Tensor
function ops.pad(x, pads, value, options) end

--- Repeats x along its last axes, as often as each entry of repeats says.
---@param x tycho.Operand
---@param repeats tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.tile(x, repeats, options) end

--- Zeros what lies above a diagonal of the last two axes; 0 is the main one.
---@param x tycho.Operand
---@param diagonal? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.tril(x, diagonal, options) end

--- Zeros what lies below a diagonal of the last two axes; 0 is the main one.
---@param x tycho.Operand
---@param diagonal? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.triu(x, diagonal, options) end

---@class tycho.Options.sum: tycho.Options
---@field keepdims? boolean

--- The sum over the given axes, or over all. Integers and bool give int64.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.sum
---@param options? tycho.Options.sum
---@return tycho.Tensor
function ops.sum(x, axes, options) end

---@class tycho.Options.prod: tycho.Options
---@field keepdims? boolean

--- The product.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.prod
---@param options? tycho.Options.prod
---@return tycho.Tensor
function ops.prod(x, axes, options) end

---@class tycho.Options.mean: tycho.Options
---@field keepdims? boolean

--- The mean. Integers and bool give float32.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.mean
---@param options? tycho.Options.mean
---@return tycho.Tensor
function ops.mean(x, axes, options) end

---@class tycho.Options.min: tycho.Options
---@field keepdims? boolean

--- The least value, or NaN if there is one.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.min
---@param options? tycho.Options.min
---@return tycho.Tensor
function ops.min(x, axes, options) end

---@class tycho.Options.max: tycho.Options
---@field keepdims? boolean

--- The greatest value, or NaN if there is one.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.max
---@param options? tycho.Options.max
---@return tycho.Tensor
function ops.max(x, axes, options) end

---@class tycho.Options.argmin: tycho.Options
---@field keepdims? boolean
---@field origin? 0|1

--- The position of the first least value or NaN, along an axis or in the flattened tensor.
---@param x tycho.Operand
---@param axis? integer|integer[]|tycho.Options.argmin
---@param options? tycho.Options.argmin
---@return tycho.Tensor
function ops.argmin(x, axis, options) end

---@class tycho.Options.argmax: tycho.Options
---@field keepdims? boolean
---@field origin? 0|1

--- The position of the first greatest value or NaN, along an axis or in the flattened tensor.
---@param x tycho.Operand
---@param axis? integer|integer[]|tycho.Options.argmax
---@param options? tycho.Options.argmax
---@return tycho.Tensor
function ops.argmax(x, axis, options) end

---@class tycho.Options.var: tycho.Options
---@field keepdims? boolean
---@field correction? number

--- The variance, dividing by the count less the correction.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.var
---@param options? tycho.Options.var
---@return tycho.Tensor
function ops.var(x, axes, options) end

---@class tycho.Options.std: tycho.Options
---@field keepdims? boolean
---@field correction? number

--- The square root of var.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.std
---@param options? tycho.Options.std
---@return tycho.Tensor
function ops.std(x, axes, options) end

---@class tycho.Options.any: tycho.Options
---@field keepdims? boolean

--- Whether any element is not zero.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.any
---@param options? tycho.Options.any
---@return tycho.Tensor
function ops.any(x, axes, options) end

---@class tycho.Options.all: tycho.Options
---@field keepdims? boolean

--- Whether no element is zero.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.all
---@param options? tycho.Options.all
---@return tycho.Tensor
function ops.all(x, axes, options) end

---@class tycho.Options.logsumexp: tycho.Options
---@field keepdims? boolean

--- log(sum(exp(x))), without overflow.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.logsumexp
---@param options? tycho.Options.logsumexp
---@return tycho.Tensor
function ops.logsumexp(x, axes, options) end

---@class tycho.Options.norm: tycho.Options
---@field keepdims? boolean
---@field p? number

--- The vector p-norm; p may be 0 or infinite.
---@param x tycho.Operand
---@param axes? integer|integer[]|tycho.Options.norm
---@param options? tycho.Options.norm
---@return tycho.Tensor
function ops.norm(x, axes, options) end

--- Running sums along an axis.
---@param x tycho.Operand
---@param axis? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.cumsum(x, axis, options) end

---@class tycho.Options.take: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- The slices at the given positions of an axis, whose place the axes of positions take.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param axis? integer|tycho.Options.take
---@param options? tycho.Options.take
---@return tycho.Tensor
function ops.take(x, positions, axis, options) end

---@class tycho.Options.put: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- x with the slices that take would give replaced by values. The last write to a place wins.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param values tycho.Operand
---@param axis? integer|tycho.Options.put
---@param options? tycho.Options.put
---@return tycho.Tensor
function ops.put(x, positions, values, axis, options) end

---@class tycho.Options.put_add: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- x with values added to the slices that take would give.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param values tycho.Operand
---@param axis? integer|tycho.Options.put_add
---@param options? tycho.Options.put_add
---@return tycho.Tensor
function ops.put_add(x, positions, values, axis, options) end

---@class tycho.Options.gather: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- For each element of positions, the element of x at the same subscript but for that position on the axis.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param axis integer
---@param options? tycho.Options.gather
---@return tycho.Tensor
function ops.gather(x, positions, axis, options) end

---@class tycho.Options.scatter: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- x with the elements that gather would give replaced by values. The last write to a place wins.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param values tycho.Operand
---@param axis integer
---@param options? tycho.Options.scatter
---@return tycho.Tensor
function ops.scatter(x, positions, values, axis, options) end

---@class tycho.Options.scatter_add: tycho.Options
---@field origin? 0|1
---@field from_end? boolean

--- x with values added to the elements that gather would give.
---@param x tycho.Operand
---@param positions tycho.Operand
---@param values tycho.Operand
---@param axis integer
---@param options? tycho.Options.scatter_add
---@return tycho.Tensor
function ops.scatter_add(x, positions, values, axis, options) end

---@class tycho.Options.one_hot: tycho.Options
---@field dtype? tycho.Dtype
---@field origin? 0|1

--- Adds a last axis of length classes that is 1 at each position and 0 elsewhere.
---@param positions tycho.Operand
---@param classes tycho.Operand
---@param options? tycho.Options.one_hot
---@return tycho.Tensor
function ops.one_hot(positions, classes, options) end

---@class tycho.Options.nonzero: tycho.Options
---@field origin? 0|1

--- The subscripts of the elements that are not zero, one to a row.
---@param x tycho.Operand
---@param options? tycho.Options.nonzero
---@return tycho.Tensor
function ops.nonzero(x, options) end

---@class tycho.Options.topk: tycho.Options
---@field largest? boolean
---@field origin? 0|1

--- The k greatest or least values along an axis in order, and their positions.
---@param x tycho.Operand
---@param k tycho.Operand
---@param axis? integer|tycho.Options.topk
---@param options? tycho.Options.topk
---@return tycho.Tensor, tycho.Tensor
function ops.topk(x, k, axis, options) end

---@class tycho.Options.sort: tycho.Options
---@field descending? boolean
---@field origin? 0|1

--- The values in order along an axis, and their positions. Ties keep their order, and NaN is the greatest.
---@param x tycho.Operand
---@param axis? integer|tycho.Options.sort
---@param options? tycho.Options.sort
---@return tycho.Tensor, tycho.Tensor
function ops.sort(x, axis, options) end

---@class tycho.Options.argsort: tycho.Options
---@field descending? boolean
---@field origin? 0|1

--- The positions that sort gives.
---@param x tycho.Operand
---@param axis? integer|tycho.Options.argsort
---@param options? tycho.Options.argsort
---@return tycho.Tensor
function ops.argsort(x, axis, options) end

--- The matrix product over the last two axes; the others broadcast. A vector is a row or a column as needed.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.matmul(a, b, options) end

--- x times the transpose of weight [out, in], plus bias [out].
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.linear(x, weight, bias, options) end

--- linear with an int8 weight, whose rows are cut into groups that are each multiplied by one of scales [out, groups].
---@param x tycho.Operand
---@param weight tycho.Operand
---@param scales tycho.Operand
---@param bias? tycho.Operand|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.quantized_linear(x, weight, scales, bias, options) end

--- Sums of products, as an equation such as "bij,bjk->bik" describes. The equation comes first.
---@param equation string
---@param operands tycho.Operand[]
---@param options? tycho.Options
---@return tycho.Tensor
---@overload fun(...: string|tycho.Operand): tycho.Tensor
function ops.einsum(equation, operands, options) end

---@class tycho.Options.conv1d: tycho.Options
---@field stride? integer|integer[]
---@field padding? integer|integer[]
---@field dilation? integer|integer[]
---@field groups? integer

--- Convolves x [N, C, L] with weight [O, C / groups, K]. Padding is one number or {before, after}.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand|tycho.Options.conv1d
---@param options? tycho.Options.conv1d
---@return tycho.Tensor
function ops.conv1d(x, weight, bias, options) end

---@class tycho.Options.conv2d: tycho.Options
---@field stride? integer|integer[]
---@field padding? integer|integer[]
---@field dilation? integer|integer[]
---@field groups? integer

--- Convolves x [N, C, H, W] with weight [O, C / groups, KH, KW]. Padding is one number, two, or {top, left, bottom,
--- right}.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand|tycho.Options.conv2d
---@param options? tycho.Options.conv2d
---@return tycho.Tensor
function ops.conv2d(x, weight, bias, options) end

---@class tycho.Options.conv_transpose2d: tycho.Options
---@field size? tycho.Operand
---@field stride? integer|integer[]
---@field padding? integer|integer[]
---@field dilation? integer|integer[]
---@field groups? integer
---@field output_padding? integer|integer[]

--- The transpose of conv2d, with weight [C, O / groups, KH, KW]. size or output_padding picks among the sizes that a
--- stride allows.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand|tycho.Options.conv_transpose2d
---@param options? tycho.Options.conv_transpose2d
---@return tycho.Tensor
function ops.conv_transpose2d(x, weight, bias, options) end

---@class tycho.Options.max_pool2d: tycho.Options
---@field stride? integer|integer[]
---@field padding? integer|integer[]
---@field ceil_mode? boolean
---@field dilation? integer|integer[]

--- The greatest value in each window of the last two axes. The stride is the kernel unless given.
---@param x tycho.Operand
---@param kernel integer|integer[]
---@param options? tycho.Options.max_pool2d
---@return tycho.Tensor
function ops.max_pool2d(x, kernel, options) end

---@class tycho.Options.avg_pool2d: tycho.Options
---@field stride? integer|integer[]
---@field padding? integer|integer[]
---@field ceil_mode? boolean
---@field count_include_pad? boolean

--- The mean of each window of the last two axes. The stride is the kernel unless given.
---@param x tycho.Operand
---@param kernel integer|integer[]
---@param options? tycho.Options.avg_pool2d
---@return tycho.Tensor
function ops.avg_pool2d(x, kernel, options) end

---@class tycho.Options.resize: tycho.Options
---@field mode? "nearest"|"bilinear"|"bicubic"
---@field align_corners? boolean

--- Resamples the last two axes to size {height, width}, as PyTorch's interpolate does.
---@param x tycho.Operand
---@param size tycho.Operand
---@param options? tycho.Options.resize
---@return tycho.Tensor
function ops.resize(x, size, options) end

---@class tycho.Options.softmax: tycho.Options
---@field masked? boolean

--- exp(x) divided by its sum along an axis. If masked, a row of only -inf gives zeros and not NaN.
---@param x tycho.Operand
---@param axis? integer|tycho.Options.softmax
---@param options? tycho.Options.softmax
---@return tycho.Tensor
function ops.softmax(x, axis, options) end

--- The logarithm of softmax, without underflow.
---@param x tycho.Operand
---@param axis? integer|tycho.Options
---@param options? tycho.Options
---@return tycho.Tensor
function ops.log_softmax(x, axis, options) end

---@class tycho.Options.layer_norm: tycho.Options
---@field axes? integer|integer[]
---@field eps? number

--- (x - mean) / sqrt(variance + eps) over the axes, times weight, plus bias.
---@param x tycho.Operand
---@param weight? tycho.Operand|tycho.Options.layer_norm
---@param bias? tycho.Operand|tycho.Options.layer_norm
---@param options? tycho.Options.layer_norm
---@return tycho.Tensor
function ops.layer_norm(x, weight, bias, options) end

---@class tycho.Options.rms_norm: tycho.Options
---@field axes? integer|integer[]
---@field eps? number

--- x / sqrt(mean(x * x) + eps) over the axes, times weight.
---@param x tycho.Operand
---@param weight? tycho.Operand|tycho.Options.rms_norm
---@param options? tycho.Options.rms_norm
---@return tycho.Tensor
function ops.rms_norm(x, weight, options) end

---@class tycho.Options.attention: tycho.Options
---@field mask? tycho.Operand
---@field key_length? tycho.Operand
---@field causal? boolean
---@field scale? number

--- softmax(q kT * scale) v over the last two axes. A true mask means attend, and a float mask is added. causal aligns
--- the last query with the last key, key_length hides the keys after it, and scale is 1 / sqrt(width) unless given.
---@param q tycho.Operand
---@param k tycho.Operand
---@param v tycho.Operand
---@param options? tycho.Options.attention
---@return tycho.Tensor
function ops.attention(q, k, v, options) end

--- A variable's present value, which later writes do not change.
---@param variable tycho.Variable
---@param options? tycho.Options
---@return tycho.Tensor
function ops.read(variable, options) end

--- Replaces a variable's value; the new one broadcasts.
---@param variable tycho.Variable
---@param value tycho.Operand
---@param options? tycho.Options
---@return tycho.Variable
function ops.assign(variable, value, options) end

--- Adds to a variable.
---@param variable tycho.Variable
---@param value tycho.Operand
---@param options? tycho.Options
---@return tycho.Variable
function ops.assign_add(variable, value, options) end

---@class tycho.Options.assign_slice: tycho.Options
---@field origin? 0|1

--- Writes value into a variable from position start of an axis.
---@param variable tycho.Variable
---@param value tycho.Operand
---@param start tycho.Operand
---@param axis? integer|tycho.Options.assign_slice
---@param options? tycho.Options.assign_slice
---@return tycho.Variable
function ops.assign_slice(variable, value, start, axis, options) end

--- A copy in page-locked host memory, which goes to a GPU faster and while the host goes on.
---@param x tycho.Operand
---@param options? tycho.Options
---@return tycho.Tensor
function ops.pin(x, options) end

--- x, if its shape matches; -1 matches any length. In a graph it adds to what is known of the shape.
---@param x tycho.Operand
---@param shape integer|integer[]
---@param options? tycho.Options
---@return tycho.Tensor
function ops.assert_shape(x, shape, options) end
