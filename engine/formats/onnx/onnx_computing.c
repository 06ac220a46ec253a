/* Rules for reductions, products, normalization, convolution and pooling. */
#include "formats/onnx/onnx_writer.h"
#include "ops/window.h"

#include <float.h>
#include <math.h>

/* ---- Reductions ---- */

static const char *reduced(ty_onnx_writer *w, const ty_call *call, const char *type, const char *x) {
  ty_ints axes = call->attrs[0].list;
  int rank = ty_input_shape(call, 0)->rank;
  if (axes.count == 0 || rank == 0) return x;
  for (int i = 0; i < axes.count && rank != TY_UNKNOWN; i++) axes.values[i] = ty_axis(axes.values[i], rank);
  return EMIT_WITH(type, (x, axes.count == TY_UNKNOWN ? NULL : ty_onnx_ints(w, &axes)), SAME("keepdims"));
}

static const char *write_total(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  return reduced(w, call, use->type, ty_onnx_input(use, 0));
}

/* The mean of nothing is undefined in ONNX. */
static const char *write_mean(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const ty_shape *x = ty_input_shape(call, 0);
  if (x->rank == TY_UNKNOWN || !ty_is_float(ty_input_dtype(call, 0))) return NULL;
  for (int axis = 0; axis < x->rank; axis++)
    if (x->dims[axis] < 1 && ty_has_bit(ty_axes_mask(&call->attrs[0].list, x->rank), axis)) return NULL;
  return write_total(w, use, call);
}

/* ONNX leaves open what NaN does to an extreme, so the sum of the NaNs alone decides. */
static const char *write_extreme(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char *x = ty_onnx_input(use, 0), *extreme = reduced(w, call, use->type, x);
  if (!ty_is_float(use->dtype)) return extreme;
  const char *nans = reduced(w, call, "ReduceSum", ty_onnx_formula(w, "Where(IsNaN(a),a,0)", use->dtype, &x, 1));
  return EMIT("Add", extreme, nans);
}

static const char *from_origin(ty_onnx_writer *w, const ty_call *call, const char *positions) {
  return TY_ATTR(call, "origin").integer ? ty_onnx_formula(w, "Add(a,1)", TY_INT64, &positions, 1) : positions;
}

static const char *write_position(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  ty_tensor *x = call->inputs[0];
  ty_dtype dtype = ty_onnx_working_dtype(x->layout.dtype, TY_ONNX_ORDERS);
  if (dtype == TY_NO_DTYPE) return NULL;
  if (call->attrs[0].list.count == TY_UNKNOWN) {
    ty_ints axes = ty_axes_between(0, TY_ATTR(call, "keepdims").integer ? ty_known_rank(s, x) : 0);
    ty_tensor *place = OP_WITH(call->op->name, (OP("flatten", x)), TY_INT("axis", 0), SAME("origin"));
    return ty_onnx_value(w, OP_WITH("unsqueeze", (place), ty_list_option("axes", &axes)));
  }
  int rank = x->layout.shape.rank;
  int64_t axis = call->attrs[0].list.values[0];
  ty_option along[] = {TY_INT("axis", rank == TY_UNKNOWN ? axis : ty_axis(axis, rank)), SAME("keepdims")};
  const char *values = ty_onnx_operand(w, x, dtype), *place = ty_onnx_emit(w, use->type, &values, 1, along, 2);
  if (!ty_is_float(dtype)) return from_origin(w, call, place);
  const char *is_nan = ty_onnx_convert(w, EMIT("IsNaN", values), TY_BOOL, TY_INT32);
  const char *has_nan = ty_onnx_convert(w, reduced(w, call, "ReduceMax", is_nan), TY_INT32, TY_BOOL);
  return from_origin(w, call, EMIT("Where", has_nan, ty_onnx_emit(w, "ArgMax", &is_nan, 1, along, 2), place));
}

static const char *write_cumsum(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  return EMIT("CumSum", ty_onnx_input(use, 0), ty_onnx_scalar(w, TY_INTEGER(call->attrs[0].integer), TY_INT64));
}

/* TopK has no place for NaN, so floats are ordered by float64 keys in which it is infinity, and infinity the greatest
 * finite number. */
static const char *write_topk(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char *x = ty_onnx_input(use, 0), *keys = x;
  if (ty_is_float(use->dtype)) {
    const char *operands[3] = {ty_onnx_convert(w, x, use->dtype, TY_FLOAT64)};
    operands[1] = ty_onnx_scalar(w, TY_REAL(INFINITY), TY_FLOAT64);
    operands[2] = ty_onnx_scalar(w, TY_REAL(DBL_MAX), TY_FLOAT64);
    keys = ty_onnx_formula(w, "Where(IsNaN(a),b,Min(a,c))", TY_FLOAT64, operands, 3);
  }
  ty_scope *s = use->scope;
  const char *k = ty_onnx_operand(w, OP("flatten", call->inputs[1]), TY_INT64);
  Onnx__NodeProto *node = ty_onnx_add_node(w, "TopK", NAMES(keys, k), 2);
  if (!node) return NULL;
  ty_onnx_set(w, node, SAME("axis"));
  ty_onnx_set(w, node, SAME("largest"));
  use->second = from_origin(w, call, node->output[1]);
  return keys == x ? node->output[0] : EMIT_WITH("GatherElements", (x, node->output[1]), SAME("axis"));
}

/* ---- Products and normalization ---- */

static const char *write_matmul(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  (void)call;
  const char *a = ty_onnx_input(use, 0);
  return EMIT("MatMul", a, ty_onnx_input(use, 1));
}

static const char *write_softmax(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char *x = ty_onnx_input(use, 0), *y = EMIT_WITH(use->type, (x), SAME("axis"));
  const ty_attr *masked = ty_op_attr(call->op, call->attrs, "masked");
  if (!masked || !masked->integer) return y;
  const char *is_hidden = EMIT("Equal", x, ty_onnx_scalar(w, TY_REAL(-INFINITY), use->dtype));
  const char *all_hidden = EMIT("ReduceMin", ty_onnx_convert(w, is_hidden, TY_BOOL, TY_INT32),
                                ty_onnx_ints(w, &(ty_ints){1, {call->attrs[0].integer}}));
  return ty_onnx_formula(w, "Where(a,0,b)", use->dtype, NAMES(ty_onnx_convert(w, all_hidden, TY_INT32, TY_BOOL), y));
}

/* For the usual case: the last axis, with a weight, and statistics in float32. */
static const char *write_layer_norm(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const ty_ints *axes = &call->attrs[0].list;
  const ty_shape *x = ty_input_shape(call, 0);
  if (use->dtype != TY_FLOAT32 || axes->count != 1 || axes->values[0] != -1 || !call->inputs[1] || ty_dim_at(x, -1) < 1)
    return NULL;
  for (int slot = 1; slot < 3; slot++)
    if (call->inputs[slot] && !ty_shape_equal(ty_input_shape(call, slot), TY_SHAPE(ty_dim_at(x, -1)))) return NULL;
  return EMIT_WITH("LayerNormalization", (ty_onnx_input(use, 0), ty_onnx_input(use, 1), ty_onnx_input(use, 2)),
                   ty_option_from(call, "eps", "epsilon"));
}

/* ---- Windows ---- */

#define PAIR(name, window, field) TY_INTS(name, (window)[0].field, (window)[1].field)
#define GEOMETRY(window)           \
  PAIR("strides", window, stride), \
      TY_INTS("pads", (window)[0].before, (window)[1].before, (window)[0].after, (window)[1].after)
#define CONVOLUTION(window) \
  GEOMETRY(window), PAIR("dilations", window, dilation), ty_option_from(call, "groups", "group")

static const char *write_conv(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_window_axis window[2];
  if (ty_window_read(call->op, call->attrs, window) != TY_OK) return NULL;
  return EMIT_WITH("Conv", (ty_onnx_input(use, 0), ty_onnx_input(use, 1), ty_onnx_input(use, 2)), CONVOLUTION(window));
}

static const char *write_conv_transpose(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_window_axis window[2];
  int64_t extra[2];
  if (ty_window_read(call->op, call->attrs, window) != TY_OK ||
      ty_window_pair("output_padding", &TY_ATTR(call, "output_padding").list, 0, extra) != TY_OK)
    return NULL;
  for (int i = 0; i < 2 && call->inputs[3]; i++) {
    ty_window_axis *axis = &window[i];
    int64_t length = use->result->shape.dims[2 + i];
    axis->size = ty_dim_at(ty_input_shape(call, 1), 2 + i);
    if (length == TY_UNKNOWN || axis->size == TY_UNKNOWN) return NULL;
    extra[i] = (length + axis->before + axis->after - ty_window_span(axis)) % axis->stride;
  }
  return EMIT_WITH("ConvTranspose", (ty_onnx_input(use, 0), ty_onnx_input(use, 1), ty_onnx_input(use, 2)),
                   CONVOLUTION(window), TY_INTS("output_padding", extra[0], extra[1]));
}

/* Rounding up, ONNX may keep a last window that starts in the padding. Runtimes want less padding than kernel. */
static bool pools_alike(const ty_call *call, const ty_window_axis *axis, int64_t length, int64_t places) {
  if (ty_max(axis->before, axis->after) >= axis->size) return false;
  if (!TY_ATTR(call, "ceil_mode").integer || axis->stride + axis->after <= ty_window_span(axis)) return true;
  return length != TY_UNKNOWN &&
         places == ty_ceil_div(length + axis->before + axis->after - ty_window_span(axis), axis->stride) + 1;
}

/* ONNX pools only a batch of channels, so other ranks go through that. */
static ty_tensor *pooled_as_planes(ty_scope *s, const ty_call *call) {
  ty_tensor *x = call->inputs[0], *pooled;
  ty_ints leading = ty_axes_between(0, ty_known_rank(s, x) - 2);
  ty_tensor *planes = ty_unsqueeze(s, OP_WITH("flatten", (ty_unsqueeze(s, x, 0)), TY_INT("last", -3)), 1);
  ty_call again = *call;
  again.inputs = &planes;
  ty_scope_dispatch(s, &again, &pooled);
  return OP("reshape", pooled, OP("concat", ty_dims_of(s, x, &leading), ty_dims_of(s, pooled, &(ty_ints){2, {2, 3}})));
}

static const char *write_pool(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const ty_shape *x = ty_input_shape(call, 0);
  if (x->rank != 4) {
    use->dtype = use->result->dtype;
    return ty_onnx_value(w, pooled_as_planes(use->scope, call));
  }
  ty_window_axis window[2];
  if (ty_window_read(call->op, call->attrs, window) != TY_OK) return NULL;
  for (int i = 0; i < 2; i++)
    if (!pools_alike(call, &window[i], x->dims[2 + i], use->result->shape.dims[2 + i])) return NULL;
  if (!ty_is_float(use->dtype)) use->dtype = ty_width(use->result->dtype) < 4 ? TY_FLOAT32 : TY_FLOAT64;
  bool is_max = strcmp(use->type, "MaxPool") == 0;
  return EMIT_WITH(use->type, (ty_onnx_input(use, 0)), PAIR("kernel_shape", window, size), GEOMETRY(window),
                   SAME("ceil_mode"),
                   is_max ? (ty_option)PAIR("dilations", window, dilation) : SAME("count_include_pad"));
}

const ty_onnx_rule ty_onnx_computing_rules[] = {
    {"sum", write_total, TY_ONNX_WRAPS, "ReduceSum"},
    {"prod", write_total, TY_ONNX_WRAPS, "ReduceProd"},
    {"mean", write_mean, TY_ONNX_WRAPS, "ReduceMean"},
    {"min", write_extreme, TY_ONNX_ORDERS, "ReduceMin"},
    {"max", write_extreme, TY_ONNX_ORDERS, "ReduceMax"},
    {"argmin", write_position, TY_ONNX_ORDERS, "ArgMin"},
    {"argmax", write_position, TY_ONNX_ORDERS, "ArgMax"},
    {"cumsum", write_cumsum, TY_ONNX_WRAPS, NULL},
    {"topk", write_topk, TY_ONNX_ORDERS, NULL},
    {"matmul", write_matmul, TY_ONNX_WRAPS, NULL},
    {"softmax", write_softmax, TY_ONNX_WRAPS, "Softmax"},
    {"log_softmax", write_softmax, TY_ONNX_WRAPS, "LogSoftmax"},
    {"layer_norm", write_layer_norm, TY_ONNX_WRAPS, NULL},
    {"conv2d", write_conv, TY_ONNX_WRAPS, NULL},
    {"conv_transpose2d", write_conv_transpose, TY_ONNX_WRAPS, NULL},
    {"max_pool2d", write_pool, TY_ONNX_ORDERS, "MaxPool"},
    {"avg_pool2d", write_pool, TY_ONNX_WRAPS, "AveragePool"},
    {0},
};
