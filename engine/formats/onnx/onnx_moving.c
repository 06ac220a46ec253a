/* Rules for the ops that make, rearrange, pick and replace elements. */
#include "formats/onnx/onnx_writer.h"

/* Integers of any dtype and shape as the int64 list that ONNX wants. */
static ty_tensor *as_list(ty_scope *s, ty_tensor *ints) {
  return ty_cast(s, ty_tensor_shape(ints)->rank == 1 ? ints : OP("flatten", ints), TY_INT64);
}

/* Positions counted from 0. Negative ones count from the end in ONNX too. */
static ty_tensor *from_zero(ty_scope *s, const ty_call *call, ty_tensor *positions) {
  positions = ty_cast(s, positions, TY_INT64);
  if (!TY_ATTR(call, "origin").integer) return positions;
  return WHERE(OP("lt", positions, WHOLE(0)), positions, SUB(positions, WHOLE(1)));
}

static ty_ints repeated(int64_t value, int count) {
  ty_ints list = {.count = count};
  for (int i = 0; i < count; i++) list.values[i] = value;
  return list;
}

/* ---- Views ---- */

static const char *write_same(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  (void)w;
  return use->dtype == TY_UINT64 && ty_is_float(ty_input_dtype(call, 0)) ? NULL : ty_onnx_input(use, 0);
}

static const char *write_reshape(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char *shape = ty_onnx_value(w, as_list(use->scope, call->inputs[1]));
  return EMIT_WITH("Reshape", (ty_onnx_input(use, 0), shape), TY_INT("allowzero", 1));
}

static const char *write_flatten(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const ty_shape *shape = &use->result->shape;
  const char *x = ty_onnx_input(use, 0), *parts[3];
  ty_ints dims = {.count = shape->rank};
  int unknown = 0, empty = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    dims.values[axis] = shape->dims[axis];
    unknown += shape->dims[axis] == TY_UNKNOWN, empty += shape->dims[axis] == 0;
  }
  if (shape->rank != TY_UNKNOWN && (unknown == 0 || (unknown == 1 && !empty)))
    return EMIT_WITH("Reshape", (x, ty_onnx_ints(w, &dims)), TY_INT("allowzero", 1));
  int64_t last = TY_ATTR(call, "last").integer;
  int64_t cuts[] = {0, TY_ATTR(call, "first").integer, last == -1 ? TY_MAX_RANK : last + 1, TY_MAX_RANK};
  for (int i = 0; i < 3; i++) parts[i] = EMIT_WITH("Shape", (x), TY_INT("start", cuts[i]), TY_INT("end", cuts[i + 1]));
  parts[1] = EMIT("ReduceProd", parts[1]);
  return EMIT_WITH("Reshape", (x, ty_onnx_emit(w, "Concat", parts, 3, TY_WITH(TY_INT("axis", 0)))),
                   TY_INT("allowzero", 1));
}

/* Squeeze and Unsqueeze. */
static const char *write_with_axes(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const ty_ints *axes = &call->attrs[0].list;
  const char *x = ty_onnx_input(use, 0);
  return axes->count == 0 ? x : EMIT(use->type, x, axes->count == TY_UNKNOWN ? NULL : ty_onnx_ints(w, axes));
}

static const char *write_permute(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_ints order = call->attrs[0].list;
  for (int i = 0; i < order.count; i++) order.values[i] = ty_axis(order.values[i], order.count);
  const char *x = ty_onnx_input(use, 0);
  return order.count < 2 ? x : EMIT_WITH("Transpose", (x), ty_list_option("perm", &order));
}

static const char *write_transpose(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  int rank = use->result->shape.rank;
  if (rank == TY_UNKNOWN) return NULL;
  ty_ints order = ty_axes_between(0, rank);
  for (int i = 0; i < 2; i++)
    order.values[ty_axis(call->attrs[i].integer, rank)] = ty_axis(call->attrs[!i].integer, rank);
  return EMIT_WITH("Transpose", (ty_onnx_input(use, 0)), ty_list_option("perm", &order));
}

static const char *write_flip(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_ints axes = call->attrs[0].list;
  if (axes.count == TY_UNKNOWN && use->result->shape.rank == TY_UNKNOWN) return NULL;
  if (axes.count == TY_UNKNOWN) axes = ty_axes_between(0, use->result->shape.rank);
  const char *x = ty_onnx_input(use, 0);
  if (axes.count == 0) return x;
  ty_ints back = repeated(-1, axes.count), ends = repeated(INT64_MIN, axes.count);
  const char *minus_ones = ty_onnx_ints(w, &back);
  return EMIT("Slice", x, minus_ones, ty_onnx_ints(w, &ends), ty_onnx_ints(w, &axes), minus_ones);
}

static const char *write_broadcast(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  return EMIT("Expand", ty_onnx_input(use, 0), ty_onnx_value(w, as_list(use->scope, call->inputs[1])));
}

static const char *write_shape(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  (void)use;
  const ty_ints *axes = &call->attrs[0].list;
  const char *all = EMIT("Shape", ty_onnx_value(w, call->inputs[0]));
  return axes->count == TY_UNKNOWN ? all : EMIT("Gather", all, ty_onnx_ints(w, axes));
}

/* ---- Slices ---- */

/* An end on the other side of zero from its start would count from the other end, so it becomes the farthest one. */
static const char *write_slice(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  const ty_ints *axes = &TY_ATTR(call, "axis").list, *given = &TY_ATTR(call, "step").list;
  if (axes->count == 0) return ty_onnx_input(use, 0);
  ty_ints steps = {.count = axes->count}, farthest = steps;
  for (int i = 0; i < axes->count; i++) {
    steps.values[i] = ty_max(-(1L << 48), ty_min(given->values[i % given->count], 1L << 48));
    farthest.values[i] = steps.values[i] > 0 ? INT64_MAX : INT64_MIN;
  }
  ty_tensor *start = from_zero(s, call, as_list(s, call->inputs[1]));
  ty_tensor *end = ADD(start, MUL(as_list(s, call->inputs[2]), ty_scope_ints(s, steps.values, steps.count)));
  ty_tensor *crosses = OP("bxor", OP("lt", start, WHOLE(0)), OP("lt", end, WHOLE(0)));
  end = WHERE(crosses, ty_scope_ints(s, farthest.values, farthest.count), end);
  return EMIT("Slice", ty_onnx_input(use, 0), ty_onnx_value(w, start), ty_onnx_value(w, end), ty_onnx_ints(w, axes),
              ty_onnx_ints(w, &steps));
}

/* The same slice of the elements' serial numbers says where the values go. */
static const char *write_update_slice(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  ty_tensor *flat = OP("flatten", call->inputs[0]), *shape = ty_shape_of(s, call->inputs[0]);
  ty_tensor *serials = OP("reshape", ty_count_to(s, ty_dim_of(s, flat, 0)), shape);
  ty_tensor *places =
      OP_WITH("slice", (serials, call->inputs[2], call->inputs[3]), SAME("axis"), SAME("step"), SAME("origin"));
  return ty_onnx_value(w, OP("reshape", OP("put", flat, places, call->inputs[1]), shape));
}

/* ---- Joining ---- */

static const char *write_concat(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char **parts = (const char **)ty_scope_slots(use->scope, call->input_count);
  if (!parts) return NULL;
  for (int slot = 0; slot < call->input_count; slot++) parts[slot] = ty_onnx_input(use, slot);
  return ty_onnx_emit(w, "Concat", parts, call->input_count, TY_WITH(SAME("axis")));
}

static const char *write_pad(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  static const char *const modes[] = {"constant", "reflect", "edge"};
  int64_t mode = TY_ATTR(call, "mode").integer, axis_count = ty_dim_at(ty_input_shape(call, 1), 0);
  ty_scope *s = use->scope;
  if (mode >= TY_LENGTH(modes) || ty_input_shape(call, 1)->rank != 2 || axis_count < 1 || axis_count > TY_MAX_RANK ||
      ty_shape_count(ty_input_shape(call, 0)) == 0)
    return NULL;
  ty_ints axes = ty_axes_between(0, (int)axis_count);
  const char *pads = ty_onnx_value(w, as_list(s, OP("transpose", call->inputs[1])));
  const char *value =
      call->inputs[2] ? ty_onnx_operand(w, ty_cast(s, call->inputs[2], use->result->dtype), use->dtype) : NULL;
  return EMIT_WITH("Pad", (ty_onnx_input(use, 0), pads, value, ty_onnx_ints(w, &axes)), TY_TEXT("mode", modes[mode]));
}

static const char *write_tile(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  int rank = ty_input_shape(call, 0)->rank;
  if (rank < 1 || ty_shape_count(ty_input_shape(call, 1)) != rank) return NULL;
  return EMIT("Tile", ty_onnx_input(use, 0), ty_onnx_value(w, as_list(use->scope, call->inputs[1])));
}

static const char *write_triangle(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  int64_t diagonal = ty_max(INT64_MIN / 2, ty_min(call->attrs[0].integer, INT64_MAX / 2));
  return EMIT_WITH("Trilu", (ty_onnx_input(use, 0), ty_onnx_scalar(w, TY_INTEGER(diagonal), TY_INT64)),
                   TY_INT("upper", strcmp(call->op->name, "triu") == 0));
}

/* ---- Positions ---- */

static const char *write_read(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  const char *positions = ty_onnx_value(w, from_zero(use->scope, call, call->inputs[1]));
  return EMIT_WITH(use->type, (ty_onnx_input(use, 0), positions), SAME("axis"));
}

static const char *write_scatter(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  ty_tensor *positions = from_zero(s, call, call->inputs[1]);
  ty_tensor *values = OP("broadcast_to", ty_cast(s, call->inputs[2], use->result->dtype), ty_shape_of(s, positions));
  return EMIT_WITH("ScatterElements",
                   (ty_onnx_input(use, 0), ty_onnx_value(w, positions), ty_onnx_operand(w, values, use->dtype)),
                   SAME("axis"), TY_TEXT("reduction", use->type));
}

/* A scatter, once the positions are one axis and are repeated along all others. */
static const char *write_put(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  ty_tensor *x = call->inputs[0], *positions = call->inputs[1];
  int rank = ty_known_rank(s, x), axis = ty_axis(call->attrs[0].integer, rank), spanned = ty_known_rank(s, positions);
  if (s->status != TY_OK) return NULL;
  ty_ints before = ty_axes_between(0, axis), after = ty_axes_between(axis + 1, rank),
          trailing = ty_axes_between(1, rank - axis);
  ty_tensor *taken_shape = OP("concat", ty_dims_of(s, x, &before), ty_shape_of(s, positions), ty_dims_of(s, x, &after));
  ty_tensor *values = OP("broadcast_to", ty_cast(s, call->inputs[2], use->result->dtype), taken_shape);
  values = spanned ? OP_WITH("flatten", (values), TY_INT("first", axis), TY_INT("last", axis + spanned - 1))
                   : ty_unsqueeze(s, values, axis);
  positions = OP_WITH("unsqueeze", (as_list(s, positions)), ty_list_option("axes", &trailing));
  positions = OP("broadcast_to", positions, ty_shape_of(s, values));
  return ty_onnx_value(w, OP_WITH(use->type, (x, positions, values), SAME("axis"), SAME("origin")));
}

static const char *write_nonzero(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  (void)use;
  if (ty_input_shape(call, 0)->rank < 1) return NULL;
  const char *places = EMIT("Transpose", EMIT("NonZero", ty_onnx_operand(w, call->inputs[0], TY_BOOL)));
  return TY_ATTR(call, "origin").integer ? ty_onnx_formula(w, "Add(a,1)", TY_INT64, &places, 1) : places;
}

/* Range excludes its end and accumulates its steps, so it only counts. The count of a range of floats allows for
 * rounding, as the shape rule's does. */
static const char *write_range(ty_onnx_writer *w, ty_onnx_use *use, const ty_call *call) {
  ty_scope *s = use->scope;
  ty_dtype dtype = TY_INT64;
  for (int slot = 0; slot < 3; slot++)
    if (call->inputs[slot] && ty_is_float(ty_input_dtype(call, slot))) dtype = TY_FLOAT64;
  if (dtype == TY_FLOAT64 && use->dtype == TY_UINT64) return NULL;
  ty_tensor *first = ty_cast(s, call->inputs[0], dtype), *last = ty_cast(s, call->inputs[1], dtype),
            *step = ty_cast(s, call->inputs[2] ? call->inputs[2] : WHOLE(1), dtype), *steps;
  if (use->result->shape.dims[0] != TY_UNKNOWN) {
    steps = WHOLE(use->result->shape.dims[0] - 1);
  } else if (dtype == TY_INT64) {
    steps = call->inputs[2] ? OP("floor_div", SUB(last, first), step) : SUB(last, first);
  } else {
    ty_tensor *slack = DIV(MUL(OP("maximum", OP("abs", first), OP("abs", last)), NUMBER(0x1p-50)), OP("abs", step));
    steps = OP("floor", ADD(DIV(SUB(last, first), step), OP("minimum", slack, NUMBER(0.25))));
  }
  const char *count = ty_onnx_value(w, ADD(ty_cast(s, steps, TY_INT64), WHOLE(1)));
  const char *places = ty_onnx_convert(w, ty_onnx_formula(w, "Range(0,a,1)", TY_INT64, &count, 1), TY_INT64, dtype);
  use->dtype = dtype;
  return EMIT("Add", EMIT("Mul", places, ty_onnx_value(w, step)), ty_onnx_value(w, first));
}

const ty_onnx_rule ty_onnx_moving_rules[] = {
    {"identity", write_same, TY_ONNX_MOVES, NULL},
    {"stop_gradient", write_same, TY_ONNX_MOVES, NULL},
    {"custom_gradient", write_same, TY_ONNX_MOVES, NULL},
    {"assert_shape", write_same, TY_ONNX_MOVES, NULL},
    {"to", write_same, TY_ONNX_MOVES, NULL},
    {"clone", write_same, TY_ONNX_MOVES, NULL},
    {"astype", write_same, TY_ONNX_MOVES, NULL},
    {"reshape", write_reshape, TY_ONNX_MOVES, NULL},
    {"flatten", write_flatten, TY_ONNX_MOVES, NULL},
    {"squeeze", write_with_axes, TY_ONNX_MOVES, "Squeeze"},
    {"unsqueeze", write_with_axes, TY_ONNX_MOVES, "Unsqueeze"},
    {"permute", write_permute, TY_ONNX_MOVES, NULL},
    {"transpose", write_transpose, TY_ONNX_MOVES, NULL},
    {"flip", write_flip, TY_ONNX_MOVES, NULL},
    {"broadcast_to", write_broadcast, TY_ONNX_WRAPS, NULL},
    {"shape_of", write_shape, TY_ONNX_MOVES, NULL},
    {"slice", write_slice, TY_ONNX_MOVES, NULL},
    {"update_slice", write_update_slice, TY_ONNX_MOVES, NULL},
    {"concat", write_concat, TY_ONNX_MOVES, NULL},
    {"pad", write_pad, TY_ONNX_WRAPS, NULL},
    {"tile", write_tile, TY_ONNX_WRAPS, NULL},
    {"tril", write_triangle, TY_ONNX_WRAPS, NULL},
    {"triu", write_triangle, TY_ONNX_WRAPS, NULL},
    {"take", write_read, TY_ONNX_MOVES, "Gather"},
    {"gather", write_read, TY_ONNX_MOVES, "GatherElements"},
    {"scatter", write_scatter, TY_ONNX_WRAPS, "none"},
    {"scatter_add", write_scatter, TY_ONNX_WRAPS, "add"},
    {"put", write_put, TY_ONNX_MOVES, "scatter"},
    {"put_add", write_put, TY_ONNX_MOVES, "scatter_add"},
    {"nonzero", write_nonzero, TY_ONNX_MOVES, NULL},
    {"range", write_range, TY_ONNX_MOVES, NULL},
    {0},
};
