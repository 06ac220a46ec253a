/* Ops that build a larger tensor from copies of others, or blank part of one. */
#include "ops/table.h"

/* The shape that all inputs share but for one axis, along which their lengths add up; null for no such axis. */
static ty_status merge_shapes(const ty_call *call, const int64_t *joined_axis, ty_shape *out) {
  const ty_tensor *model = NULL;
  for (int slot = 0; slot < call->input_count && !model; slot++)
    if (ty_input_shape(call, slot)->rank != TY_UNKNOWN) model = call->inputs[slot];
  *out = *ty_tensor_shape(model);
  if (joined_axis) TY_TRY(ty_check_axis(call, *joined_axis, out->rank, out));
  if (!model) return TY_OK;
  int joined = joined_axis ? ty_axis(*joined_axis, out->rank) : -1;
  if (joined_axis) out->dims[joined] = 0;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_shape *shape = ty_input_shape(call, slot);
    bool matches = ty_may_equal(shape->rank, out->rank);
    for (int axis = 0; axis < out->rank && matches; axis++) {
      int64_t dim = ty_dim_at(shape, axis), *merged = &out->dims[axis];
      matches = axis == joined || ty_may_equal(dim, *merged);
      if (axis != joined) *merged = ty_max(dim, *merged);
      else *merged = dim == TY_UNKNOWN || *merged == TY_UNKNOWN ? TY_UNKNOWN : ty_min(*merged + dim, INT64_MAX / 2);
    }
    if (!matches) return TY_INVALID("cannot join %s and %s", SHAPE_TEXT(model), ty_shape_text(shape).chars);
  }
  return TY_OK;
}

static ty_status infer_concat(const ty_call *call, ty_layout *out) {
  TY_TRY(ty_promote(call->inputs, call->input_count, &out->dtype));
  return merge_shapes(call, &call->attrs[0].integer, &out->shape);
}

static void concat_gradient(const ty_backward *back) {
  const ty_call *call = back->call;
  ty_scope *s = back->scope;
  ty_tensor *start = WHOLE(0);
  for (int slot = 0; slot < call->input_count; slot++) {
    ty_tensor *length = ty_dim_of(s, call->inputs[slot], call->attrs[0].integer);
    if (back->wanted[slot]) back->gradients[slot] = OP_WITH("slice", (back->seeds[0], start, length), SAME("axis"));
    start = ADD(start, length);
  }
}

static ty_status infer_stack(const ty_call *call, ty_layout *out) {
  ty_shape each;
  TY_TRY(ty_promote(call->inputs, call->input_count, &out->dtype));
  TY_TRY(merge_shapes(call, NULL, &each));
  int rank = out->shape.rank = each.rank == TY_UNKNOWN ? TY_UNKNOWN : each.rank + 1;
  if (rank > TY_MAX_RANK) return ty_shape_check(&out->shape);
  TY_TRY(ty_check_axis(call, call->attrs[0].integer, rank, &each));
  for (int axis = 0, next = 0; axis < rank; axis++)
    out->shape.dims[axis] = axis == ty_axis(call->attrs[0].integer, rank) ? call->input_count : each.dims[next++];
  return TY_OK;
}

static void stack_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  ty_tensor **layers = ty_scope_slots(s, call->input_count);
  for (int slot = 0; layers && slot < call->input_count; slot++)
    layers[slot] = ty_unsqueeze(s, call->inputs[slot], call->attrs[0].integer);
  outputs[0] = ty_apply(s, "concat", layers, call->input_count, TY_WITH(SAME("axis")));
}

static ty_status pad_dim(int64_t *dim, const int64_t ends[2], int64_t mode) {
  for (int side = 0; side < 2; side++) {
    if (ends[side] == TY_UNKNOWN_VALUE || ends[side] == 0) continue;
    bool lacks_source =
        *dim != TY_UNKNOWN && (mode == TY_PAD_REFLECT ? ends[side] >= *dim : mode != TY_PAD_CONSTANT && *dim == 0);
    if (ends[side] < 0 || ends[side] > INT64_MAX / 4 || lacks_source)
      return TY_INVALID("cannot pad an axis of length %" PRId64 " by %" PRId64, *dim, ends[side]);
  }
  *dim = *dim < 0 || ends[0] < 0 || ends[1] < 0 ? TY_UNKNOWN : *dim + ends[0] + ends[1];
  return TY_OK;
}

static ty_status infer_pad(const ty_call *call, ty_layout *out) {
  const ty_shape *listed = ty_input_shape(call, 1);
  ty_ints pads;
  ty_infer_same(call, out);
  TY_TRY(ty_tensor_known_ints(call->inputs[1], &pads));
  if (pads.count != 0 && (!ty_may_equal(listed->rank, 2) || !ty_may_equal(ty_dim_at(listed, -1), 2) ||
                          (out->shape.rank != TY_UNKNOWN && pads.count > 2 * out->shape.rank)))
    return TY_INVALID("needs a pair {before, after} for each leading axis of %s, not %s", SHAPE_TEXT(call->inputs[0]),
                      ty_shape_text(listed).chars);
  if (call->inputs[2]) {
    TY_TRY(ty_check_rank(call, 2, 0, 0));
    TY_TRY(ty_check_storable(call->inputs[2], out->dtype));
  }
  for (int axis = 0; axis < out->shape.rank && (pads.count == TY_UNKNOWN || 2 * axis < pads.count); axis++)
    TY_TRY(pad_dim(&out->shape.dims[axis], &pads.values[(ptrdiff_t)2 * axis], TY_ATTR(call, "mode").integer));
  return TY_OK;
}

/* Where each element of a padded axis comes from. */
static ty_tensor *pad_sources(ty_scope *s, int64_t mode, ty_tensor *length, ty_tensor *before, ty_tensor *total) {
  ty_tensor *places = SUB(ty_count_to(s, total), before), *last = SUB(length, WHOLE(1));
  if (mode == TY_PAD_REFLECT) return SUB(last, OP("abs", SUB(last, OP("abs", places))));
  return mode == TY_PAD_REPLICATE ? OP("clamp", places, WHOLE(0), last) : OP("mod", places, length);
}

static void pad_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *pads = call->inputs[1], *value = call->inputs[2];
  int64_t mode = TY_ATTR(call, "mode").integer, listed = ty_shape_count(ty_tensor_shape(pads));
  int rank = ty_known_rank(s, x), padded = listed == TY_UNKNOWN ? rank : (int)listed / 2;
  ty_tensor *totals[TY_MAX_RANK], *befores[TY_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    ty_tensor *length = totals[axis] = ty_dim_of(s, x, axis);
    if (axis >= padded) continue;
    befores[axis] = ty_element_of(s, pads, 2 * axis);
    totals[axis] = ADD(ADD(length, befores[axis]), ty_element_of(s, pads, 2 * axis + 1));
    bool is_unchanged =
        inferred->shape.dims[axis] >= 0 && inferred->shape.dims[axis] == ty_dim_at(ty_tensor_shape(x), axis);
    if (mode != TY_PAD_CONSTANT && !is_unchanged)
      x = ty_take(s, x, pad_sources(s, mode, length, befores[axis], totals[axis]), axis);
  }
  outputs[0] = x;
  if (mode != TY_PAD_CONSTANT || padded == 0) return;
  ty_ints axes = ty_axes_between(0, padded);
  ty_tensor *canvas = OP_WITH("full", (ty_apply(s, "stack", totals, rank, TY_NONE), value ? value : WHOLE(0)),
                              TY_INT("dtype", inferred->dtype), TY_DEVICE(ty_tensor_home(x)));
  ty_tensor *start = ty_apply(s, "stack", befores, padded, TY_NONE), *length = ty_dims_of(s, x, &axes);
  outputs[0] = OP_WITH("update_slice", (SPENT(canvas), x, start, length), ty_list_option("axis", &axes));
}

static ty_status infer_tile(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  ty_shape repeats;
  TY_TRY(ty_read_shape(call->inputs[1], &repeats));
  out->dtype = ty_input_dtype(call, 0);
  out->shape.rank =
      x->rank == TY_UNKNOWN || repeats.rank == TY_UNKNOWN ? TY_UNKNOWN : (int)ty_max(x->rank, repeats.rank);
  for (int back = 1; back <= out->shape.rank; back++) {
    int64_t dim = back <= x->rank ? ty_dim_at(x, -back) : 1,
            times = back <= repeats.rank ? ty_dim_at(&repeats, -back) : 1;
    int64_t *tiled = &out->shape.dims[out->shape.rank - back];
    if (dim == TY_UNKNOWN || times == TY_UNKNOWN) *tiled = TY_UNKNOWN;
    else if (__builtin_mul_overflow(dim, times, tiled)) *tiled = INT64_MAX;
  }
  return TY_OK;
}

static void tile_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *repeats = call->inputs[1];
  int count = (int)ty_shape_count(ty_tensor_shape(repeats));
  for (int rank = ty_known_rank(s, x); rank < count; rank++) x = ty_unsqueeze(s, x, 0);
  if (count == TY_UNKNOWN) ty_known_rank(s, NULL);
  for (int axis = -1; axis >= -count; axis--) {
    int64_t tiled = ty_dim_at(&inferred->shape, axis);
    if (tiled != TY_UNKNOWN && tiled == ty_dim_at(ty_tensor_shape(x), axis)) continue;
    ty_tensor *places = ty_count_to(s, ty_dim_of(s, x, axis));
    ty_tensor *grid = OP("stack", ty_element_of(s, repeats, count + axis), ty_dim_of(s, x, axis));
    x = ty_take(s, x, OP("flatten", OP("broadcast_to", places, grid)), axis);
  }
  outputs[0] = x;
}

static ty_status infer_triangle(const ty_call *call, ty_layout *out) {
  TY_TRY(ty_check_rank(call, 0, 2, TY_MAX_RANK));
  return ty_infer_same(call, out);
}

static ty_tensor *triangle(ty_scope *s, const ty_call *call, const char *comparison) {
  ty_tensor *x = call->inputs[0], *zero = ty_scope_number(s, (ty_number){.kind = TY_KIND_BOOL});
  int64_t diagonal = ty_max(INT64_MIN / 2, ty_min(call->attrs[0].integer, INT64_MAX / 2));
  ty_tensor *rows = ty_unsqueeze(s, ADD(ty_count_to(s, ty_dim_of(s, x, -2)), WHOLE(diagonal)), 1);
  return WHERE(OP(comparison, ty_count_to(s, ty_dim_of(s, x, -1)), rows), x, zero);
}

static void tril_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  outputs[0] = triangle(s, call, "le");
}

static void triu_parts(ty_scope *s, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  (void)inferred;
  outputs[0] = triangle(s, call, "ge");
}

#define JOINS INPUTS({"tensors", TY_VARIADIC}), ATTRS(AXIS("axis", 0)), .output_count = 1
#define TRIANGLE                                                                                                   \
  INPUTS(TENSOR("x")), ATTRS({"diagonal", TY_ATTR_INT, 0, {0}, NULL}), .output_count = 1, .infer = infer_triangle, \
                                                                       .gradient = ty_self_adjoint_gradient

static const ty_op rows[] = {
    {"concat", "Joins a list of tensors along an axis.", JOINS, .infer = infer_concat, .gradient = concat_gradient},
    {"stack", "Joins a list of tensors of one shape along a new axis.", JOINS, .infer = infer_stack,
     .decompose = stack_parts},
    {"pad", "Extends the leading axes by a pair {before, after} each, with value (0 unless given) or as the mode says.",
     INPUTS(TENSOR("x"), HOST_INTS("pads"), {"value", TY_OPTIONAL | TY_NUMBERS}),
     ATTRS(CHOICE("mode", "constant", "reflect", "replicate", "circular")), .output_count = 1, .infer = infer_pad,
     .decompose = pad_parts},
    {"tile", "Repeats x along its last axes, as often as each entry of repeats says.",
     INPUTS(TENSOR("x"), HOST_INTS("repeats")), .output_count = 1, .infer = infer_tile, .decompose = tile_parts},
    {"tril", "Zeros what lies above a diagonal of the last two axes; 0 is the main one.", TRIANGLE,
     .decompose = tril_parts},
    {"triu", "Zeros what lies below a diagonal of the last two axes; 0 is the main one.", TRIANGLE,
     .decompose = triu_parts},
};

TY_DEFINE_FAMILY(join)
