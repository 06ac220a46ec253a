/* Matrix products. */
#include "ops/table.h"

static ty_status infer_matmul(const ty_call *call, ty_layout *out) {
  const ty_shape *a = ty_input_shape(call, 0), *b = ty_input_shape(call, 1);
  for (int slot = 0; slot < 2; slot++) TY_TRY(ty_check_rank(call, slot, 1, TY_MAX_RANK));
  TY_TRY(ty_promote(call->inputs, 2, &out->dtype));
  if (out->dtype == TY_BOOL) return TY_INVALID("does not take bool; convert it with astype");
  out->shape.rank = TY_UNKNOWN;
  if (a->rank == TY_UNKNOWN || b->rank == TY_UNKNOWN) return TY_OK;
  ty_shape b_batch = *b;
  out->shape = *a;
  out->shape.rank = (int)ty_max(a->rank - 2, 0);
  b_batch.rank = (int)ty_max(b->rank - 2, 0);
  if (!ty_may_equal(ty_dim_at(a, -1), ty_dim_at(b, b->rank == 1 ? -1 : -2)) ||
      !ty_shape_broadcast(&out->shape, &b_batch))
    return TY_INVALID("cannot multiply %s by %s", ty_shape_text(a).chars, ty_shape_text(b).chars);
  if (a->rank > 1) out->shape.dims[out->shape.rank++] = ty_dim_at(a, -2);
  if (b->rank > 1) out->shape.dims[out->shape.rank++] = ty_dim_at(b, -1);
  return TY_OK;
}

static ty_tensor *transposed(ty_scope *s, ty_tensor *x) { return OP("transpose", x); }

/* Merging the batch into the rows makes one long product of a sum of many. */
static ty_tensor *as_rows(ty_scope *s, ty_tensor *x) {
  int rank = ty_tensor_shape(x)->rank;
  return rank == 2 ? x : OP_WITH("flatten", (rank > 2 ? x : ty_unsqueeze(s, x, 0)), TY_INT("last", -2));
}

static void matmul_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *a = back->call->inputs[0], *b = back->call->inputs[1], *g = back->seeds[0];
  int a_rank = ty_known_rank(s, a), b_rank = ty_known_rank(s, b);
  if (b_rank == 1) b = ty_unsqueeze(s, b, -1), g = ty_unsqueeze(s, g, -1);
  if (a_rank == 1) a = ty_unsqueeze(s, a, 0), g = ty_unsqueeze(s, g, -2);
  if (back->wanted[0]) back->gradients[0] = OP("matmul", g, transposed(s, b));
  if (!back->wanted[1]) return;
  if (b_rank <= 2) a = as_rows(s, a), g = as_rows(s, g);
  ty_tensor *db = OP("matmul", transposed(s, a), g);
  back->gradients[1] = b_rank == 1 ? OP_WITH("squeeze", (db), TY_INT("axes", -1)) : db;
}

static ty_status infer_linear(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0), *weight = ty_input_shape(call, 1);
  TY_TRY(ty_check_rank(call, 0, 1, TY_MAX_RANK));
  TY_TRY(ty_check_rank(call, 1, 2, 2));
  TY_TRY(ty_promote(call->inputs, 3, &out->dtype));
  if (!ty_may_equal(ty_dim_at(x, -1), ty_dim_at(weight, 1)))
    return TY_INVALID("the input %s does not suit the weight %s", ty_shape_text(x).chars, ty_shape_text(weight).chars);
  if (call->inputs[2] && !ty_shape_fits(ty_input_shape(call, 2), TY_SHAPE(ty_dim_at(weight, 0))))
    return TY_INVALID("the bias %s does not suit the weight %s", SHAPE_TEXT(call->inputs[2]),
                      ty_shape_text(weight).chars);
  out->shape = *x;
  if (x->rank != TY_UNKNOWN) out->shape.dims[x->rank - 1] = ty_dim_at(weight, 0);
  return TY_OK;
}

static void linear_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  /* A wider bias widens the product, which could otherwise wrap or overflow before the bias is added. */
  ty_tensor *product = OP("matmul", ty_cast(s, call->inputs[0], inferred->dtype), transposed(s, call->inputs[1]));
  outputs[0] = call->inputs[2] ? ADD(SPENT(product), call->inputs[2]) : product;
}

/* The weight's gradient comes out row-major, as the weight is, which a rule for its transpose would not give. */
static void linear_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *g = back->seeds[0];
  if (back->wanted[1])
    back->gradients[1] = OP("matmul", transposed(s, as_rows(s, g)), as_rows(s, back->call->inputs[0]));
  if (back->wanted[0]) back->gradients[0] = OP("matmul", g, back->call->inputs[1]);
  back->gradients[2] = g;
}

static ty_status infer_quantized_linear(const ty_call *call, ty_layout *out) {
  const ty_shape *weight = ty_input_shape(call, 1), *scales = ty_input_shape(call, 2);
  if (ty_input_dtype(call, 1) != TY_INT8)
    return TY_INVALID("the weight must be int8, not %s", ty_dtype_name(ty_input_dtype(call, 1)));
  TY_TRY(ty_check_float(call, 0));
  TY_TRY(ty_check_float(call, 2));
  TY_TRY(ty_check_rank(call, 2, 2, 2));
  ty_call plain = *call;
  plain.inputs = (ty_tensor *[]){call->inputs[0], call->inputs[1], call->inputs[3]};
  TY_TRY(infer_linear(&plain, out));
  int64_t depth = ty_dim_at(weight, 1), groups = ty_dim_at(scales, 1);
  bool divides = depth == TY_UNKNOWN || groups == TY_UNKNOWN || (groups > 0 && depth % groups == 0);
  if (divides && ty_may_equal(ty_dim_at(scales, 0), ty_dim_at(weight, 0))) return TY_OK;
  return TY_INVALID("the scales %s do not split the rows of the weight %s evenly", ty_shape_text(scales).chars,
                    ty_shape_text(weight).chars);
}

static void quantized_linear_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *weight = call->inputs[1], *scales = call->inputs[2];
  ty_dtype dtype = inferred->dtype == TY_FLOAT64 ? TY_FLOAT64 : TY_FLOAT32;
  ty_tensor *group = ty_unsqueeze(s, OP("floor_div", ty_dim_of(s, weight, 1), ty_dim_of(s, scales, 1)), 0);
  ty_tensor *grouped = OP("reshape", weight, OP("concat", ty_shape_of(s, scales), group));
  ty_tensor *real = MUL(grouped, ty_unsqueeze(s, ty_cast(s, scales, dtype), -1));
  outputs[0] = OP("linear", call->inputs[0], OP("reshape", real, ty_shape_of(s, weight)), call->inputs[3]);
}

static const ty_op rows[] = {
    {"matmul",
     "The matrix product over the last two axes; the others broadcast. A vector is a row or a column as needed.",
     INPUTS(TENSOR("a"), TENSOR("b")), .output_count = 1, .infer = infer_matmul, .gradient = matmul_gradient},
    {"linear", "x times the transpose of weight [out, in], plus bias [out].",
     INPUTS(TENSOR("x"), TENSOR("weight"), {"bias", TY_OPTIONAL}), .output_count = 1, .infer = infer_linear,
     .gradient = linear_gradient, .decompose = linear_parts},
    {"quantized_linear",
     "linear with an int8 weight, whose rows are cut into groups that are each multiplied by one of scales [out, "
     "groups].",
     INPUTS(TENSOR("x"), TENSOR("weight"), TENSOR("scales"), {"bias", TY_OPTIONAL}), .output_count = 1,
     .flags = TY_OP_WIDENS, .infer = infer_quantized_linear, .decompose = quantized_linear_parts},
};

TY_DEFINE_FAMILY(matmul)
