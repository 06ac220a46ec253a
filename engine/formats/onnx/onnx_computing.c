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

static const char *top_positions(ty_onnx_writer *w, const ty_call *call, const char *keys, const char *count) {
  Onnx__NodeProto *node = ty_onnx_add_node(w, "TopK", NAMES(keys, count), 2);
  ty_onnx_set(w, node, SAME("axis"));
  ty_onnx_set(w, node, SAME("largest"));
  return node ? node->output[1] : "";
}

#define PICKED(x, positions) EMIT_WITH("GatherElements", (x, positions), SAME("axis"))

/* TopK has no place for NaN. Narrow floats are ordered by float64 keys, which have room for it above their infinity.
 * float64 is sorted with NaN as infinity, and then again, stably, by which are NaN. */
static const char *top_float_positions(ty_onnx_use *use, const char *x, const char *count) {
  ty_onnx_writer *w = use->writer;
  const ty_call *call = use->call;
  const char *infinity = ty_onnx_scalar(w, TY_REAL(INFINITY), TY_FLOAT64), *is_nan = EMIT("IsNaN", x);
  if (use->dtype != TY_FLOAT64) {
    const char *wide = ty_onnx_convert(w, x, use->dtype, TY_FLOAT64);
    const char *finite = EMIT("Min", wide, ty_onnx_scalar(w, TY_REAL(DBL_MAX), TY_FLOAT64));
    return top_positions(w, call, EMIT("Where", is_nan, infinity, finite), count);
  }
  const char *length =
      ty_onnx_value(w, ty_dims_of(use->scope, call->inputs[0], &(ty_ints){1, {call->attrs[0].integer}}));
  const char *order = top_positions(w, call, EMIT("Where", is_nan, infinity, x), length);
  return PICKED(order, top_positions(w, call, PICKED(ty_onnx_convert(w, is_nan, TY_BOOL, TY_INT32), order), count));
}

static const char *write_topk(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  if (ty_dim_at(&use->result->shape, call->attrs[0].integer) == 0) return NULL;
  const char *x = ty_onnx_input(use, 0), *count = ty_onnx_operand(w, OP("flatten", call->inputs[1]), TY_INT64);
  const char *positions =
      ty_is_float(use->dtype) ? top_float_positions(use, x, count) : top_positions(w, call, x, count);
  use->second = from_origin(w, call, positions);
  return PICKED(x, positions);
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

/* Whether ONNX finds as many windows: rounding up, it may keep a last one that starts in the padding. Runtimes also
 * want less padding than kernel. */
static bool pools_alike(const ty_onnx_use *use, const ty_window_axis window[2], bool rounds_up) {
  for (int i = 0; i < 2; i++) {
    const ty_window_axis *axis = &window[i];
    int64_t length = ty_input_shape(use->call, 0)->dims[2 + i], span = ty_window_span(axis);
    int64_t places =
        (rounds_up ? ty_ceil_div : ty_floor_div)(length + axis->before + axis->after - span, axis->stride) + 1;
    bool always_agrees =
        rounds_up == TY_ATTR(use->call, "ceil_mode").integer && (!rounds_up || axis->stride + axis->after <= span);
    if (ty_max(axis->before, axis->after) >= axis->size ||
        !(length == TY_UNKNOWN ? always_agrees : places == use->result->shape.dims[2 + i]))
      return false;
  }
  return true;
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
  bool rounds_up = !pools_alike(use, window, false);
  if (rounds_up && !pools_alike(use, window, true)) return NULL;
  if (!ty_is_float(use->dtype)) use->dtype = ty_width(use->result->dtype) < 4 ? TY_FLOAT32 : TY_FLOAT64;
  bool is_max = strcmp(use->type, "MaxPool") == 0;
  return EMIT_WITH(use->type, (ty_onnx_input(use, 0)), PAIR("kernel_shape", window, size), GEOMETRY(window),
                   TY_INT("ceil_mode", rounds_up),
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
