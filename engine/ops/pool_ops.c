/* Pooling over the last two axes. */
#include "ops/table.h"
#include "ops/window.h"

static ty_status pooled_shape(const ty_call *call, const ty_shape *x, ty_shape *out) {
  ty_window_axis window[2];
  TY_TRY(ty_window_read(call->op, call->attrs, window));
  if (x->rank != TY_UNKNOWN && x->rank < 2) return TY_INVALID("%s has no height and width", ty_shape_text(x).chars);
  *out = *x;
  for (int i = 0; i < 2 && x->rank != TY_UNKNOWN; i++) {
    const ty_window_axis *axis = &window[i];
    int64_t length = x->dims[x->rank - 2 + i], padding = ty_max(axis->before, axis->after);
    if (padding >= ty_window_span(axis) || length == 0 ||
        (padding && length > 0 && axis->size > 1 && axis->dilation > length))
      return TY_INVALID("with this padding a window over %s could hold no element", ty_shape_text(x).chars);
    TY_TRY(ty_window_places(axis, length, TY_ATTR(call, "ceil_mode").integer, &out->dims[x->rank - 2 + i]));
  }
  return TY_OK;
}

static ty_status infer_max_pool(const ty_call *call, ty_layout *out) {
  out->dtype = ty_input_dtype(call, 0);
  if (ty_is_integer(out->dtype) && ty_width(out->dtype) == 8)
    return TY_INVALID("takes floats or integers of up to 32 bits, not %s", ty_dtype_name(out->dtype));
  return pooled_shape(call, ty_input_shape(call, 0), &out->shape);
}

static ty_status infer_max_positions(const ty_call *call, ty_layout *out) {
  TY_TRY(infer_max_pool(call, out));
  out->dtype = TY_INT64;
  return TY_OK;
}

static ty_status infer_avg_pool(const ty_call *call, ty_layout *out) {
  out->dtype = ty_real_dtype(ty_input_dtype(call, 0));
  return pooled_shape(call, ty_input_shape(call, 0), &out->shape);
}

/* The inputs are x and the gradient of its pooling. */
static ty_status infer_unpool(const ty_call *call, ty_layout *out) {
  ty_shape pooled;
  const ty_shape *g = ty_input_shape(call, 1);
  TY_TRY(ty_check_float(call, 0));
  TY_TRY(pooled_shape(call, ty_input_shape(call, 0), &pooled));
  if (!ty_shape_fits(g, &pooled) || !ty_shape_fits(&pooled, g))
    return TY_INVALID("pooling %s does not give %s", SHAPE_TEXT(call->inputs[0]), ty_shape_text(g).chars);
  return ty_infer_same(call, out);
}

#define SAME_WINDOW SAME("kernel"), SAME("stride"), SAME("padding"), SAME("ceil_mode")
#define SAME_MAX SAME_WINDOW, SAME("dilation")
#define SAME_AVERAGE SAME_WINDOW, SAME("count_include_pad")

static ty_tensor *planes_as_rows(ty_scope *s, ty_tensor *x) { return OP_WITH("flatten", (x), TY_INT("first", -2)); }

static ty_tensor *winners(ty_scope *s, const ty_call *call) {
  return planes_as_rows(s, OP_WITH("max_pool2d_positions", (call->inputs[0]), SAME_MAX));
}

static void max_pool_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  back->gradients[0] = OP_WITH("max_pool2d_gradient", (call->inputs[0], back->seeds[0]), SAME_MAX);
}

static void max_unpool_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *x = call->inputs[0], *zeros = OP("zeros_like", planes_as_rows(s, x));
  ty_tensor *spread =
      OP_WITH("scatter_add", (SPENT(zeros), winners(s, call), planes_as_rows(s, call->inputs[1])), TY_INT("axis", -1));
  outputs[0] = OP("reshape", spread, ty_shape_of(s, x));
}

static void max_unpool_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  if (!back->wanted[1]) return;
  ty_tensor *picked =
      OP_WITH("gather", (planes_as_rows(s, back->seeds[0]), winners(s, back->call)), TY_INT("axis", -1));
  back->gradients[1] = OP("reshape", picked, ty_shape_of(s, back->call->inputs[1]));
}

static void avg_pool_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  back->gradients[0] = OP_WITH("avg_pool2d_gradient", (call->inputs[0], back->seeds[0]), SAME_AVERAGE);
}

static void avg_unpool_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  if (back->wanted[1]) back->gradients[1] = OP_WITH("avg_pool2d", (back->seeds[0]), SAME_AVERAGE);
}

#define WINDOW                                                                                        \
  {"kernel", TY_ATTR_INTS, TY_REQUIRED, {0}, NULL},                                                   \
      {"stride", TY_ATTR_INTS, TY_BY_NAME, {.list = {TY_UNKNOWN, {0}}}, NULL}, INTS_OR("padding", 0), \
      FLAG("ceil_mode", false)
#define MAX_ATTRS ATTRS(WINDOW, INTS_OR("dilation", 1)), .output_count = 1
#define AVERAGE_ATTRS ATTRS(WINDOW, FLAG("count_include_pad", true)), .output_count = 1
#define UNPOOLS INPUTS(TENSOR("x"), TENSOR("g")), .flags = TY_OP_INTERNAL, .infer = infer_unpool

static const ty_op rows[] = {
    {"max_pool2d", "The greatest value in each window of the last two axes. The stride is the kernel unless given.",
     INPUTS(TENSOR("x")), MAX_ATTRS, .infer = infer_max_pool, .gradient = max_pool_gradient},
    {"max_pool2d_positions", "Where in its flattened plane each value of max_pool2d is, counting from 0.",
     INPUTS(TENSOR("x")), MAX_ATTRS, .flags = TY_OP_INTERNAL, .infer = infer_max_positions},
    {"max_pool2d_gradient", "The gradient of max_pool2d, given the gradient g of its result.", UNPOOLS, MAX_ATTRS,
     .gradient = max_unpool_gradient, .decompose = max_unpool_parts},
    {"avg_pool2d", "The mean of each window of the last two axes. The stride is the kernel unless given.",
     INPUTS(TENSOR("x")), AVERAGE_ATTRS, .infer = infer_avg_pool, .gradient = avg_pool_gradient},
    {"avg_pool2d_gradient", "The gradient of avg_pool2d, given the gradient g of its result.", UNPOOLS, AVERAGE_ATTRS,
     .gradient = avg_unpool_gradient},
};

TY_DEFINE_FAMILY(pool)
