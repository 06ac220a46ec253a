/* Ops that rescale each row by its own statistics. */
#include "ops/table.h"

static ty_tensor *over(ty_scope *s, const char *op, ty_tensor *x, ty_option axes) {
  return OP_WITH(op, (x), axes, TY_INT("keepdims", true));
}

/* ---- softmax ---- */

static ty_option softmax_axis(const ty_call *call) { return ty_option_from(call, "axis", "axes"); }

static ty_status infer_softmax(const ty_call *call, ty_layout *out) {
  out->dtype = ty_real_dtype(ty_input_dtype(call, 0));
  out->shape = *ty_input_shape(call, 0);
  return ty_check_axis(call, call->attrs[0].integer, out->shape.rank, &out->shape);
}

static ty_tensor *below_max(ty_scope *s, const ty_call *call, bool spares_masked_rows) {
  ty_tensor *x = ty_cast(s, call->inputs[0], ty_real_dtype(ty_input_dtype(call, 0)));
  if (ty_dim_at(ty_tensor_shape(x), call->attrs[0].integer) == 0) return x;
  ty_tensor *most = over(s, "max", x, softmax_axis(call));
  return SUB(x, spares_masked_rows ? WHERE(OP("eq", most, NUMBER(-INFINITY)), WHOLE(0), most) : most);
}

static void softmax_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *powers = OP("exp", below_max(s, call, TY_ATTR(call, "masked").integer));
  /* Only a masked row sums to less than 1. */
  outputs[0] = DIV(powers, OP("maximum", over(s, "sum", powers, softmax_axis(call)), WHOLE(1)));
}

static void log_softmax_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor *shifted = below_max(s, call, false);
  outputs[0] = SUB(shifted, OP("log", over(s, "sum", OP("exp", shifted), softmax_axis(call))));
}

static void softmax_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *y = back->outputs[0], *g = back->seeds[0];
  back->gradients[0] = MUL(SPENT(SUB(g, over(s, "sum", MUL(g, y), softmax_axis(back->call)))), y);
}

static void log_softmax_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_tensor *g = back->seeds[0], *total = over(s, "sum", g, softmax_axis(back->call));
  back->gradients[0] = SUB(g, SPENT(MUL(SPENT(OP("exp", back->outputs[0])), total)));
}

/* ---- layer_norm and rms_norm. Only the first has a bias, and only the first subtracts the mean. ---- */

static bool is_centered(const ty_call *call) { return call->input_count == 3; }

static ty_status infer_norm(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  TY_TRY(ty_check_axes(call, &call->attrs[0].list, x->rank, x));
  if (!(TY_ATTR(call, "eps").real >= 0)) return TY_INVALID("eps may not be negative");
  for (int slot = 1; slot < call->input_count; slot++)
    if (!ty_shape_fits(ty_tensor_shape(call->inputs[slot]), x))
      return TY_INVALID("the %s %s does not suit the input %s", call->op->inputs[slot].name,
                        SHAPE_TEXT(call->inputs[slot]), ty_shape_text(x).chars);
  TY_TRY(ty_promote(call->inputs, call->input_count, &out->dtype));
  out->dtype = ty_real_dtype(out->dtype);
  out->shape = *x;
  return TY_OK;
}

/* The deviations, and in *scale what normalizes them. */
static ty_tensor *deviations(ty_scope *s, const ty_call *call, ty_dtype dtype, ty_tensor **scale) {
  ty_tensor *x = ty_cast(s, call->inputs[0], ty_is_half(dtype) ? TY_FLOAT32 : dtype);
  /* The second subtraction removes what rounding the mean left. */
  for (int pass = 0; pass < 2 && is_centered(call); pass++) x = SUB(x, over(s, "mean", x, SAME("axes")));
  *scale = OP("rsqrt", ADD(over(s, "mean", MUL(x, x), SAME("axes")), NUMBER(TY_ATTR(call, "eps").real)));
  return x;
}

static void norm_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *scale, *y = deviations(s, call, inferred->dtype, &scale);
  y = MUL(y, scale);
  if (call->inputs[1]) y = MUL(SPENT(y), call->inputs[1]);
  outputs[0] = is_centered(call) && call->inputs[2] ? ADD(SPENT(y), call->inputs[2]) : y;
}

static void norm_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_tensor *g = back->seeds[0], *weight = call->inputs[1];
  if (is_centered(call) && back->wanted[2]) back->gradients[2] = g;
  if (!back->wanted[0] && !back->wanted[1]) return;
  ty_tensor *scale, *normal = deviations(s, call, ty_tensor_dtype(g), &scale);
  normal = MUL(normal, scale);
  if (back->wanted[1]) back->gradients[1] = MUL(g, normal);
  if (!back->wanted[0]) return;
  if (weight) g = MUL(g, weight);
  ty_tensor *dx = SUB(g, SPENT(MUL(normal, over(s, "mean", MUL(g, normal), SAME("axes")))));
  if (is_centered(call)) dx = SUB(SPENT(dx), over(s, "mean", g, SAME("axes")));
  back->gradients[0] = MUL(SPENT(dx), scale);
}

#define SOFTMAX INPUTS(TENSOR("x")), .output_count = 1, .flags = TY_OP_WIDENS, .infer = infer_softmax
#define NORM(eps)                                                                                           \
  ATTRS(AXES_OR("axes", TY_BY_NAME, -1), REAL("eps", eps)), .output_count = 1, .flags = TY_OP_WIDENS,       \
                                                            .infer = infer_norm, .gradient = norm_gradient, \
                                                            .decompose = norm_parts

static const ty_op rows[] = {
    {"softmax", "exp(x) divided by its sum along an axis. If masked, a row of only -inf gives zeros and not NaN.",
     SOFTMAX, ATTRS(AXIS("axis", -1), FLAG("masked", false)), .gradient = softmax_gradient, .decompose = softmax_parts},
    {"log_softmax", "The logarithm of softmax, without underflow.", SOFTMAX, ATTRS(AXIS("axis", -1)),
     .gradient = log_softmax_gradient, .decompose = log_softmax_parts},
    {"layer_norm", "(x - mean) / sqrt(variance + eps) over the axes, times weight, plus bias.",
     INPUTS(TENSOR("x"), {"weight", TY_OPTIONAL}, {"bias", TY_OPTIONAL}), NORM(1e-5)},
    {"rms_norm", "x / sqrt(mean(x * x) + eps) over the axes, times weight.",
     INPUTS(TENSOR("x"), {"weight", TY_OPTIONAL}), NORM(1e-6)},
};

TY_DEFINE_FAMILY(normalize)
