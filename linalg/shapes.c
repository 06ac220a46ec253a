/* Shape rules. Any length or rank may be unknown. */
#include "linalg.h"

/* A shape taken apart. An unknown rank leaves all three unknown. */
typedef struct matrices {
  ty_shape batch;
  int64_t rows, columns;
} matrices;

static bool may_equal(int64_t a, int64_t b) { return a == b || a == TY_UNKNOWN || b == TY_UNKNOWN; }

/* Of two lengths that must be equal. */
static int64_t better_known(int64_t a, int64_t b) { return a == TY_UNKNOWN ? b : a; }

static int64_t lesser_side(const matrices *a) {
  if (a->rows == TY_UNKNOWN || a->columns == TY_UNKNOWN) return TY_UNKNOWN;
  return a->rows < a->columns ? a->rows : a->columns;
}

static matrices take_apart(const ty_shape *shape) {
  matrices parts = {*shape, TY_UNKNOWN, TY_UNKNOWN};
  if (shape->rank == TY_UNKNOWN) return parts;
  parts.columns = shape->dims[--parts.batch.rank];
  parts.rows = shape->dims[--parts.batch.rank];
  return parts;
}

static void set_shape(ty_layout *out, const ty_shape *batch, const ty_shape *item) {
  out->shape = *batch;
  for (int axis = 0; axis < item->rank && batch->rank != TY_UNKNOWN; axis++)
    out->shape.dims[out->shape.rank++] = item->dims[axis];
}

/* Every output has the widest dtype of the inputs. */
static ty_status infer_dtypes(const ty_call *call, ty_layout *out) {
  ty_dtype widest = TY_FLOAT32;
  for (int slot = 0; slot < call->input_count; slot++) {
    ty_dtype dtype = ty_tensor_dtype(call->inputs[slot]);
    if (dtype == TY_FLOAT64) widest = dtype;
    else if (dtype != TY_FLOAT32)
      return INVALID("'%s' must be float32 or float64, not %s; convert it with astype", call->op->inputs[slot].name,
                     ty_dtype_name(dtype));
  }
  for (int i = 0; i < call->output_count; i++) out[i].dtype = widest;
  return TY_OK;
}

static ty_status read_matrices(const ty_call *call, ty_layout *out, matrices *a) {
  const ty_shape *shape = ty_tensor_shape(call->inputs[0]);
  if (shape->rank == 0 || shape->rank == 1)
    return INVALID("'a' must be a matrix or a batch of them, but its shape is %s", ty_shape_text(shape).chars);
  *a = take_apart(shape);
  return infer_dtypes(call, out);
}

static ty_status read_squares(const ty_call *call, ty_layout *out, matrices *a) {
  TY_TRY(read_matrices(call, out, a));
  if (!may_equal(a->rows, a->columns))
    return INVALID("'a' must be square, but its shape is %s", ty_shape_text(ty_tensor_shape(call->inputs[0])).chars);
  a->rows = a->columns = better_known(a->rows, a->columns);
  return TY_OK;
}

/* ---- Systems of equations ---- */

/* b is one vector, or one for each matrix with nothing broadcast. */
static bool fits_as_vectors(const matrices *a, const ty_shape *b, ty_layout *out) {
  if (b->rank != 1 && b->rank != a->batch.rank + 1) return false;
  ty_shape batch = a->batch, leading = *b;
  leading.rank--;
  if (b->rank > 1 && !ty_shape_merge(&batch, &leading)) return false;
  set_shape(out, &batch, TY_SHAPE(a->columns));
  return may_equal(a->rows, b->dims[b->rank - 1]);
}

static bool fits_as_matrices(const matrices *a, const ty_shape *b, ty_layout *out) {
  if (b->rank < 2) return false;
  matrices sides = take_apart(b);
  ty_shape batch = a->batch;
  if (!may_equal(a->rows, sides.rows) || !ty_shape_broadcast(&batch, &sides.batch)) return false;
  set_shape(out, &batch, TY_SHAPE(a->columns, sides.columns));
  return true;
}

static bool is_known(const ty_shape *shape) { return ty_shape_count(shape) != TY_UNKNOWN; }

/* Where b fits both ways it is vectors, as in PyTorch. If unknown lengths could yet rule that out, the rank waits. */
static ty_status infer_solution(const ty_call *call, const matrices *a, ty_layout *out) {
  const ty_shape *b = ty_tensor_shape(call->inputs[1]);
  out->shape.rank = TY_UNKNOWN;
  if (a->batch.rank == TY_UNKNOWN || b->rank == TY_UNKNOWN) return TY_OK;
  ty_layout as_vectors;
  bool are_vectors = fits_as_vectors(a, b, &as_vectors), are_matrices = fits_as_matrices(a, b, out);
  if (!are_vectors && !are_matrices)
    return INVALID("the right-hand side %s does not suit the matrix %s", ty_shape_text(b).chars,
                   ty_shape_text(ty_tensor_shape(call->inputs[0])).chars);
  if (are_vectors) out->shape = as_vectors.shape;
  if (are_vectors && are_matrices && !(is_known(b) && is_known(&a->batch) && a->rows != TY_UNKNOWN))
    out->shape.rank = TY_UNKNOWN;
  return TY_OK;
}

ty_status infer_solve(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_squares(call, out, &a));
  return infer_solution(call, &a, out);
}

ty_status infer_lstsq(const ty_call *call, ty_layout *out) {
  double rcond = TY_ATTR(call, "rcond").real;
  if (rcond < 0 || rcond >= 1) return INVALID("rcond must be at least 0 and less than 1, not %g", rcond);
  matrices a;
  TY_TRY(read_matrices(call, out, &a));
  return infer_solution(call, &a, out);
}

/* ---- Functions of one matrix ---- */

ty_status infer_square(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_squares(call, out, &a));
  set_shape(out, &a.batch, TY_SHAPE(a.rows, a.rows));
  return TY_OK;
}

ty_status infer_det(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_squares(call, out, &a));
  out->shape = a.batch;
  return TY_OK;
}

ty_status infer_qr(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_matrices(call, out, &a));
  int64_t mode = TY_ATTR(call, "mode").integer, inner = mode == QR_COMPLETE ? a.rows : lesser_side(&a);
  set_shape(&out[0], &a.batch, TY_SHAPE(a.rows, mode == QR_R_ONLY ? 0 : inner));
  set_shape(&out[1], &a.batch, TY_SHAPE(inner, a.columns));
  return TY_OK;
}

ty_status infer_svd(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_matrices(call, out, &a));
  bool is_full = TY_ATTR(call, "full_matrices").integer;
  int64_t least = lesser_side(&a);
  set_shape(&out[0], &a.batch, TY_SHAPE(a.rows, is_full ? a.rows : least));
  set_shape(&out[1], &a.batch, TY_SHAPE(least));
  set_shape(&out[2], &a.batch, TY_SHAPE(is_full ? a.columns : least, a.columns));
  return TY_OK;
}

ty_status infer_eigh(const ty_call *call, ty_layout *out) {
  matrices a;
  TY_TRY(read_squares(call, out, &a));
  set_shape(&out[0], &a.batch, TY_SHAPE(a.rows));
  set_shape(&out[1], &a.batch, TY_SHAPE(a.rows, a.rows));
  return TY_OK;
}
