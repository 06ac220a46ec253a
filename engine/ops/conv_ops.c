/* Convolution. conv2d, conv_transpose2d and conv2d_weight_gradient are the three ways to solve one trilinear form for
 * one of its operands, so each one's gradients are the other two. */
#include "ops/table.h"
#include "ops/window.h"

static ty_status fail_weight(const ty_call *call) {
  return TY_INVALID("the input %s does not suit the weight %s with %" PRId64 " group%s", SHAPE_TEXT(call->inputs[0]),
                    SHAPE_TEXT(call->inputs[1]), TY_ATTR(call, "groups").integer,
                    TY_ATTR(call, "groups").integer == 1 ? "" : "s");
}

static bool divides(int64_t groups, int64_t channels) { return channels == TY_UNKNOWN || channels % groups == 0; }
static int64_t times(int64_t groups, int64_t channels) {
  return channels == TY_UNKNOWN ? TY_UNKNOWN : channels * groups;
}

static ty_status infer_common(const ty_call *call, int rank, int operands, ty_layout *out) {
  for (int slot = 0; slot < 2; slot++) {
    TY_TRY(ty_check_rank(call, slot, rank, rank));
    TY_TRY(ty_check_float(call, slot));
  }
  int64_t groups = TY_ATTR(call, "groups").integer, product;
  if (groups < 1 || __builtin_mul_overflow(groups, ty_dim_at(ty_input_shape(call, 1), 1), &product))
    return TY_INVALID("there cannot be %" PRId64 " groups", groups);
  out->shape = ty_unknown_dims(rank);
  out->shape.dims[0] = ty_dim_at(ty_input_shape(call, 0), 0);
  return ty_promote(call->inputs, operands, &out->dtype);
}

static ty_status check_bias(const ty_call *call, int64_t channels) {
  const ty_shape *bias = ty_tensor_shape(call->inputs[2]);
  if (ty_may_equal(bias->rank, 1) && ty_may_equal(ty_dim_at(bias, 0), channels)) return TY_OK;
  return TY_INVALID("the bias %s does not suit %" PRId64 " output channels", ty_shape_text(bias).chars, channels);
}

static ty_status infer_conv(const ty_call *call, int rank, ty_window_axis *window, ty_layout *out) {
  TY_TRY(infer_common(call, rank, 3, out));
  const ty_shape *x = ty_input_shape(call, 0), *weight = ty_input_shape(call, 1);
  int64_t groups = TY_ATTR(call, "groups").integer;
  out->shape.dims[1] = ty_dim_at(weight, 0);
  if (!ty_may_equal(ty_dim_at(x, 1), times(groups, ty_dim_at(weight, 1))) || !divides(groups, out->shape.dims[1]))
    return fail_weight(call);
  for (int axis = 2; axis < rank; axis++) {
    window[axis - 2].size = ty_dim_at(weight, axis);
    TY_TRY(ty_window_places(&window[axis - 2], ty_dim_at(x, axis), false, &out->shape.dims[axis]));
  }
  return check_bias(call, out->shape.dims[1]);
}

static ty_status infer_conv2d(const ty_call *call, ty_layout *out) {
  ty_window_axis window[2];
  TY_TRY(ty_window_read(call->op, call->attrs, window));
  return infer_conv(call, 4, window, out);
}

/* Two numbers of padding are those before and after the one axis. */
static ty_status read_line_window(const ty_call *call, ty_window_axis *axis) {
  ty_window_axis pair[2];
  TY_TRY(ty_window_read(call->op, call->attrs, pair));
  if (TY_ATTR(call, "stride").list.count != 1 || TY_ATTR(call, "dilation").list.count != 1 ||
      TY_ATTR(call, "padding").list.count > 2)
    return TY_INVALID("takes one stride, one dilation, and one padding or {before, after}");
  *axis = pair[0];
  axis->after = pair[1].before;
  return TY_OK;
}

static ty_status infer_conv1d(const ty_call *call, ty_layout *out) {
  ty_window_axis axis;
  TY_TRY(read_line_window(call, &axis));
  return infer_conv(call, 3, &axis, out);
}

static void conv1d_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_window_axis axis;
  if (!ty_scope_check(s, read_line_window(call, &axis))) return;
  ty_tensor *image =
      OP_WITH("conv2d", (ty_unsqueeze(s, call->inputs[0], 2), ty_unsqueeze(s, call->inputs[1], 2), call->inputs[2]),
              TY_INTS("stride", 1, axis.stride), TY_INTS("padding", 0, axis.before, 0, axis.after),
              TY_INTS("dilation", 1, axis.dilation), SAME("groups"));
  outputs[0] = OP_WITH("squeeze", (image), TY_INT("axes", 2));
}

static ty_status read_pair(const ty_call *call, int slot, int64_t pair[2]) {
  ty_shape listed;
  TY_TRY(ty_read_shape(call->inputs[slot], &listed));
  if (!ty_may_equal(listed.rank, 2))
    return TY_INVALID("'%s' must be a height and a width", call->op->inputs[slot].name);
  TY_TRY(ty_shape_check_partial(&listed));
  for (int i = 0; i < 2; i++) pair[i] = ty_dim_at(&listed, i);
  return TY_OK;
}

/* Whether convolving an axis of `large` elements gives `small`. */
static ty_status check_places(const ty_window_axis *axis, int64_t large, int64_t small) {
  int64_t places;
  TY_TRY(ty_window_places(axis, large, false, &places));
  if (ty_may_equal(places, small)) return TY_OK;
  return TY_INVALID("convolving a length of %" PRId64 " gives %" PRId64 ", not %" PRId64, large, places, small);
}

static ty_status transposed_length(const ty_window_axis *axis, int64_t length, int64_t extra, int64_t *out) {
  if (extra >= axis->stride) return TY_INVALID("output_padding must be less than the stride");
  if (length == TY_UNKNOWN || axis->size == TY_UNKNOWN) return TY_OK;
  if (length > INT32_MAX || axis->size > INT32_MAX) return TY_INVALID("an axis is too long");
  *out = (length - 1) * axis->stride + ty_window_span(axis) - axis->before - axis->after + extra;
  return *out > 0 ? TY_OK : TY_INVALID("the result would have an axis of length %" PRId64, *out);
}

static ty_status infer_conv_transpose2d(const ty_call *call, ty_layout *out) {
  ty_window_axis window[2];
  int64_t extra[2], groups = TY_ATTR(call, "groups").integer, *size = out->shape.dims + 2;
  TY_TRY(ty_window_read(call->op, call->attrs, window));
  TY_TRY(ty_window_pair("output_padding", &TY_ATTR(call, "output_padding").list, 0, extra));
  TY_TRY(infer_common(call, 4, 3, out));
  const ty_shape *x = ty_input_shape(call, 0), *weight = ty_input_shape(call, 1);
  if (!ty_may_equal(ty_dim_at(x, 1), ty_dim_at(weight, 0)) || !divides(groups, ty_dim_at(x, 1)))
    return fail_weight(call);
  out->shape.dims[1] = times(groups, ty_dim_at(weight, 1));
  if (call->inputs[3]) TY_TRY(read_pair(call, 3, size));
  for (int i = 0; i < 2; i++) {
    window[i].size = ty_dim_at(weight, 2 + i);
    if (!call->inputs[3]) TY_TRY(transposed_length(&window[i], ty_dim_at(x, 2 + i), extra[i], &size[i]));
    TY_TRY(check_places(&window[i], size[i], ty_dim_at(x, 2 + i)));
  }
  return check_bias(call, out->shape.dims[1]);
}

static ty_status infer_weight_gradient(const ty_call *call, ty_layout *out) {
  ty_window_axis window[2];
  TY_TRY(ty_window_read(call->op, call->attrs, window));
  TY_TRY(infer_common(call, 4, 2, out));
  const ty_shape *x = ty_input_shape(call, 0), *g = ty_input_shape(call, 1);
  int64_t groups = TY_ATTR(call, "groups").integer, channels = ty_dim_at(x, 1);
  if (!ty_may_equal(ty_dim_at(x, 0), ty_dim_at(g, 0)) || !divides(groups, channels) ||
      !divides(groups, ty_dim_at(g, 1)))
    return TY_INVALID("no convolution takes %s to %s", ty_shape_text(x).chars, ty_shape_text(g).chars);
  out->shape.dims[0] = ty_dim_at(g, 1);
  out->shape.dims[1] = channels == TY_UNKNOWN ? TY_UNKNOWN : channels / groups;
  TY_TRY(read_pair(call, 2, out->shape.dims + 2));
  for (int i = 0; i < 2; i++) {
    window[i].size = out->shape.dims[2 + i];
    TY_TRY(check_places(&window[i], ty_dim_at(x, 2 + i), ty_dim_at(g, 2 + i)));
  }
  return TY_OK;
}

#define SAME_GEOMETRY SAME("stride"), SAME("padding"), SAME("dilation"), SAME("groups")

static ty_tensor *plane_of(ty_scope *s, ty_tensor *x) { return ty_dims_of(s, x, &(ty_ints){2, {2, 3}}); }

/* The form's operands are the large image, the weight and the small image. `large` and `weight` may be for shape only.
 */
static ty_tensor *solve_small(ty_scope *s, const ty_call *call, ty_tensor *large, ty_tensor *weight) {
  return OP_WITH("conv2d", (large, weight), SAME_GEOMETRY);
}

static ty_tensor *solve_large(ty_scope *s, const ty_call *call, ty_tensor *large, ty_tensor *weight, ty_tensor *small) {
  return OP_WITH("conv_transpose2d", (small, weight, NULL, plane_of(s, large)), SAME_GEOMETRY);
}

static ty_tensor *solve_weight(ty_scope *s, const ty_call *call, ty_tensor *large, ty_tensor *weight,
                               ty_tensor *small) {
  return OP_WITH("conv2d_weight_gradient", (large, small, plane_of(s, weight)), SAME_GEOMETRY);
}

static void bias_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  if (back->wanted[2]) back->gradients[2] = OP_WITH("sum", (back->seeds[0]), TY_INTS("axes", 0, 2, 3));
}

static void conv2d_gradient(const ty_backward *back) {
  ty_tensor *x = back->call->inputs[0], *weight = back->call->inputs[1], *g = back->seeds[0];
  bias_gradient(back);
  if (back->wanted[1]) back->gradients[1] = solve_weight(back->scope, back->call, x, weight, g);
  if (back->wanted[0]) back->gradients[0] = solve_large(back->scope, back->call, x, weight, g);
}

static void conv_transpose2d_gradient(const ty_backward *back) {
  ty_tensor *x = back->call->inputs[0], *weight = back->call->inputs[1], *g = back->seeds[0];
  bias_gradient(back);
  if (back->wanted[1]) back->gradients[1] = solve_weight(back->scope, back->call, g, weight, x);
  if (back->wanted[0]) back->gradients[0] = solve_small(back->scope, back->call, g, weight);
}

static void weight_gradient_gradient(const ty_backward *back) {
  ty_tensor *large = back->call->inputs[0], *small = back->call->inputs[1], *g = back->seeds[0];
  if (back->wanted[0]) back->gradients[0] = solve_large(back->scope, back->call, large, g, small);
  if (back->wanted[1]) back->gradients[1] = solve_small(back->scope, back->call, large, g);
}

#define OPERANDS \
  TENSOR("x"), TENSOR("weight"), { "bias", TY_OPTIONAL }
#define GEOMETRY INTS_OR("stride", 1), INTS_OR("padding", 0), INTS_OR("dilation", 1), INTEGER("groups", 1)

static const ty_op rows[] = {
    {"conv1d", "Convolves x [N, C, L] with weight [O, C / groups, K]. Padding is one number or {before, after}.",
     INPUTS(OPERANDS), ATTRS(GEOMETRY), .output_count = 1, .infer = infer_conv1d, .decompose = conv1d_parts},
    {"conv2d",
     "Convolves x [N, C, H, W] with weight [O, C / groups, KH, KW]. Padding is one number, two, or {top, left, bottom, "
     "right}.",
     INPUTS(OPERANDS), ATTRS(GEOMETRY), .output_count = 1, .infer = infer_conv2d, .gradient = conv2d_gradient},
    {"conv_transpose2d",
     "The transpose of conv2d, with weight [C, O / groups, KH, KW]. size or output_padding picks among the sizes that "
     "a "
     "stride allows.",
     INPUTS(OPERANDS, {"size", TY_OPTIONAL | TY_ON_HOST | TY_INTEGERS | TY_BY_NAME}),
     ATTRS(GEOMETRY, INTS_OR("output_padding", 0)), .output_count = 1, .infer = infer_conv_transpose2d,
     .gradient = conv_transpose2d_gradient},
    {"conv2d_weight_gradient", "The gradient of conv2d for its weight, given the gradient g of its result.",
     INPUTS(TENSOR("x"), TENSOR("g"), HOST_INTS("kernel_size")), ATTRS(GEOMETRY), .output_count = 1,
     .flags = TY_OP_INTERNAL, .infer = infer_weight_gradient, .gradient = weight_gradient_gradient},
};

TY_DEFINE_FAMILY(conv)
