/* Ordering along an axis. It is stable, and NaN counts as greater than every number. */
#include "ops/table.h"

static ty_status infer_argsort(const ty_call *call, ty_layout *out) {
  out->dtype = TY_INT64;
  out->shape = *ty_input_shape(call, 0);
  return ty_check_axis(call, call->attrs[0].integer, out->shape.rank, &out->shape);
}

static ty_status infer_sort(const ty_call *call, ty_layout *outputs) {
  ty_infer_same(call, &outputs[0]);
  return infer_argsort(call, &outputs[1]);
}

static ty_status infer_topk(const ty_call *call, ty_layout *outputs) {
  int64_t k, axis = call->attrs[0].integer;
  TY_TRY(infer_sort(call, outputs));
  TY_TRY(ty_read_count(call, 1, &k));
  const ty_shape *x = ty_input_shape(call, 0);
  if (ty_dim_at(x, axis) != TY_UNKNOWN && k > ty_dim_at(x, axis))
    return TY_INVALID("k is %" PRId64 ", but the axis has length %" PRId64, k, ty_dim_at(x, axis));
  for (int i = 0; i < 2 && x->rank != TY_UNKNOWN; i++) outputs[i].shape.dims[ty_axis(axis, x->rank)] = k;
  return TY_OK;
}

static void sort_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *x = call->inputs[0];
  ty_apply_many(s, "topk", TY_IN(x, ty_dim_of(s, x, call->attrs[0].integer)),
                TY_WITH(SAME("axis"), ty_option_from(call, "descending", "largest"), SAME("origin")), outputs, 2);
}

static void argsort_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *both[2];
  sort_parts(s, call, inferred, both);
  outputs[0] = both[1];
}

static void topk_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_tensor *zeros = OP("zeros_like", call->inputs[0]);
  back->gradients[0] =
      OP_WITH("scatter_add", (SPENT(zeros), back->outputs[1], back->seeds[0]), SAME("axis"), SAME("origin"));
}

#define SORTS INPUTS(TENSOR("x")), ATTRS(AXIS("axis", -1), FLAG("descending", false), ORIGIN)

static const ty_op rows[] = {
    {"topk", "The k greatest or least values along an axis in order, and their positions.",
     INPUTS(TENSOR("x"), HOST_INTS("k")), ATTRS(AXIS("axis", -1), FLAG("largest", true), ORIGIN), .output_count = 2,
     .infer = infer_topk, .gradient = topk_gradient},
    {"sort", "The values in order along an axis, and their positions. Ties keep their order, and NaN is the greatest.",
     SORTS, .output_count = 2, .infer = infer_sort, .gradient = topk_gradient, .decompose = sort_parts},
    {"argsort", "The positions that sort gives.", SORTS, .output_count = 1, .infer = infer_argsort,
     .decompose = argsort_parts},
};

TY_DEFINE_FAMILY(sort)
