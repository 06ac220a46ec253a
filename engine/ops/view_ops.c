/* Ops that change only how a buffer is read. */
#include "ops/table.h"

/* ---- Reshaping ---- */

/* Splits the input into runs of axes that are contiguous with each other; each output axis must lie within one run. */
static bool view_reshaped(const ty_call *call, const ty_layout *in, ty_layout *out) {
  (void)call;
  if (ty_layout_is_packed(in)) {
    ty_layout_pack(out);
    return true;
  }
  int next = in->shape.rank - 1;
  int64_t left_in_run = 1, stride = 1;
  for (int axis = out->shape.rank - 1; axis >= 0; axis--) {
    int64_t dim = out->shape.dims[axis];
    for (; left_in_run % dim != 0; next--) {
      if (in->shape.dims[next] == 1) continue;
      if (left_in_run == 1) stride = in->strides[next];
      else if (in->strides[next] != stride * left_in_run) return false;
      left_in_run *= in->shape.dims[next];
    }
    out->strides[axis] = stride;
    stride *= dim;
    left_in_run /= dim;
  }
  return true;
}

static void reshape_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  back->gradients[0] = OP("reshape", back->seeds[0], ty_shape_of(s, back->call->inputs[0]));
}

static ty_status infer_reshape(const ty_call *call, ty_layout *out) {
  ty_ints wanted;
  TY_TRY(ty_tensor_known_ints(call->inputs[1], &wanted));
  if (wanted.count > TY_MAX_RANK) return ty_read_shape(call->inputs[1], &out->shape);
  out->dtype = ty_input_dtype(call, 0);
  out->shape.rank = wanted.count;
  int free_axes = 0, unknown_axes = 0, open_axis = 0;
  for (int axis = 0; axis < wanted.count; axis++) {
    out->shape.dims[axis] = wanted.values[axis] == TY_UNKNOWN_VALUE ? TY_UNKNOWN : wanted.values[axis];
    free_axes += wanted.values[axis] == -1;
    unknown_axes += wanted.values[axis] == TY_UNKNOWN_VALUE;
    if (out->shape.dims[axis] == TY_UNKNOWN) open_axis = axis;
  }
  TY_TRY(ty_shape_check_partial(&out->shape));
  if (free_axes > 1) return TY_INVALID("only one dimension of %s may be -1", ty_shape_text(&out->shape).chars);
  int64_t count = ty_shape_count(ty_input_shape(call, 0)), given = 1;
  if (count == TY_UNKNOWN || wanted.count == TY_UNKNOWN) return TY_OK;
  for (int axis = 0; axis < wanted.count; axis++) given *= ty_abs(out->shape.dims[axis]);
  int open_axes = free_axes + unknown_axes;
  bool fits = open_axes == 0 ? given == count : given ? count % given == 0 : count == 0 && !free_axes;
  if (!fits)
    return TY_INVALID("cannot reshape %s to %s", SHAPE_TEXT(call->inputs[0]), ty_shape_text(&out->shape).chars);
  if (open_axes == 1 && given) out->shape.dims[open_axis] = count / given;
  return TY_OK;
}

static ty_status infer_flatten(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  int rank = x->rank == 0 ? 1 : x->rank;
  int64_t from = TY_ATTR(call, "first").integer, to = TY_ATTR(call, "last").integer;
  TY_TRY(ty_check_axis(call, from, rank, x));
  TY_TRY(ty_check_axis(call, to, rank, x));
  out->dtype = ty_input_dtype(call, 0);
  if (x->rank <= 0) {
    out->shape = x->rank == 0 ? *TY_SHAPE(1) : ty_unknown_dims(from >= 0 && to == -1 ? (int)from + 1 : TY_UNKNOWN);
    return TY_OK;
  }
  int first = ty_axis(from, rank), last = ty_axis(to, rank);
  if (first > last) return TY_INVALID("the first axis comes after the last");
  out->shape.rank = 0;
  for (int axis = 0; axis < rank; axis++) {
    bool joins = axis > first && axis <= last;
    int64_t *dim = &out->shape.dims[joins ? out->shape.rank - 1 : out->shape.rank++];
    *dim = !joins                                              ? x->dims[axis]
           : *dim == TY_UNKNOWN || x->dims[axis] == TY_UNKNOWN ? TY_UNKNOWN
                                                               : *dim * x->dims[axis];
  }
  return TY_OK;
}

static ty_status infer_squeeze(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  const ty_ints *axes = &call->attrs[0].list;
  TY_TRY(ty_check_axes(call, axes, x->rank, x));
  out->dtype = ty_input_dtype(call, 0);
  out->shape.rank = x->rank == TY_UNKNOWN || (axes->count == TY_UNKNOWN && !ty_shape_is_known(x)) ? TY_UNKNOWN : 0;
  if (out->shape.rank == TY_UNKNOWN) return TY_OK;
  uint32_t chosen = ty_axes_mask(axes, x->rank);
  for (int axis = 0; axis < x->rank; axis++) {
    if (ty_has_bit(chosen, axis) && ty_may_equal(x->dims[axis], 1)) continue;
    if (ty_has_bit(chosen, axis) && axes->count != TY_UNKNOWN)
      return TY_INVALID("axis %d of %s does not have length 1", axis + call->first_axis, ty_shape_text(x).chars);
    out->shape.dims[out->shape.rank++] = x->dims[axis];
  }
  return TY_OK;
}

static ty_status infer_unsqueeze(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  const ty_ints *axes = &call->attrs[0].list;
  int rank = out->shape.rank = x->rank == TY_UNKNOWN ? TY_UNKNOWN : x->rank + (int)ty_max(axes->count, 0);
  if (rank > TY_MAX_RANK) return ty_shape_check(&out->shape);
  TY_TRY(ty_check_axes(call, axes, rank, x));
  out->dtype = ty_input_dtype(call, 0);
  uint32_t added = rank == TY_UNKNOWN || axes->count <= 0 ? 0 : ty_axes_mask(axes, rank);
  for (int axis = 0, next = 0; axis < rank; axis++)
    out->shape.dims[axis] = ty_has_bit(added, axis) ? 1 : x->dims[next++];
  return TY_OK;
}

/* ---- Reordering ---- */

static ty_status infer_permute(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  const ty_ints *axes = &call->attrs[0].list;
  if (axes->count < 0 || !ty_may_equal(x->rank, axes->count))
    return TY_INVALID("%d axes cannot reorder %s", axes->count, ty_shape_text(x).chars);
  TY_TRY(ty_check_axes(call, axes, axes->count, x));
  out->dtype = ty_input_dtype(call, 0);
  out->shape.rank = axes->count;
  for (int axis = 0; axis < axes->count; axis++) out->shape.dims[axis] = ty_dim_at(x, axes->values[axis]);
  return TY_OK;
}

static bool view_permuted(const ty_call *call, const ty_layout *in, ty_layout *out) {
  const ty_ints *axes = &call->attrs[0].list;
  for (int axis = 0; axis < axes->count; axis++)
    out->strides[axis] = in->strides[ty_axis(axes->values[axis], axes->count)];
  return true;
}

static void permute_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_ints *axes = &back->call->attrs[0].list;
  ty_ints inverse = {.count = axes->count};
  for (int axis = 0; axis < axes->count; axis++) inverse.values[ty_axis(axes->values[axis], axes->count)] = axis;
  back->gradients[0] = OP_WITH("permute", (back->seeds[0]), ty_list_option("axes", &inverse));
}

static void swap_axes(const ty_call *call, int64_t *values, int rank) {
  int a = ty_axis(call->attrs[0].integer, rank), b = ty_axis(call->attrs[1].integer, rank);
  int64_t held = values[a];
  values[a] = values[b];
  values[b] = held;
}

static ty_status infer_transpose(const ty_call *call, ty_layout *out) {
  ty_infer_same(call, out);
  if (call->attrs[0].integer == -2) TY_TRY(ty_check_rank(call, 0, 2, TY_MAX_RANK));
  for (int i = 0; i < 2; i++) TY_TRY(ty_check_axis(call, call->attrs[i].integer, out->shape.rank, &out->shape));
  if (out->shape.rank != TY_UNKNOWN) swap_axes(call, out->shape.dims, out->shape.rank);
  return TY_OK;
}

static bool view_transposed(const ty_call *call, const ty_layout *in, ty_layout *out) {
  for (int axis = 0; axis < in->shape.rank; axis++) out->strides[axis] = in->strides[axis];
  swap_axes(call, out->strides, in->shape.rank);
  return true;
}

static ty_status infer_flip(const ty_call *call, ty_layout *out) {
  ty_infer_same(call, out);
  return ty_check_axes(call, &call->attrs[0].list, out->shape.rank, &out->shape);
}

static bool view_flipped(const ty_call *call, const ty_layout *in, ty_layout *out) {
  *out = *in;
  uint32_t flipped = ty_count(&in->shape) ? ty_axes_mask(&call->attrs[0].list, in->shape.rank) : 0;
  for (int axis = 0; axis < in->shape.rank; axis++) {
    if (!ty_has_bit(flipped, axis)) continue;
    out->data = (char *)out->data + (in->shape.dims[axis] - 1) * in->strides[axis] * ty_width(in->dtype);
    out->strides[axis] = -in->strides[axis];
  }
  return true;
}

/* ---- Broadcasting ---- */

static ty_status infer_broadcast_to(const ty_call *call, ty_layout *out) {
  out->dtype = ty_input_dtype(call, 0);
  TY_TRY(ty_read_shape(call->inputs[1], &out->shape));
  if (ty_shape_fits(ty_input_shape(call, 0), &out->shape)) return TY_OK;
  return TY_INVALID("cannot broadcast %s to %s", SHAPE_TEXT(call->inputs[0]), ty_shape_text(&out->shape).chars);
}

static bool view_broadcast(const ty_call *call, const ty_layout *in, ty_layout *out) {
  (void)call;
  ty_layout_broadcast_strides(in, &out->shape, out->strides);
  return true;
}

/* ---- Asking for the shape ---- */

static ty_status infer_shape_of(const ty_call *call, ty_layout *out) {
  const ty_shape *x = ty_input_shape(call, 0);
  const ty_ints *axes = &call->attrs[0].list;
  out->dtype = TY_INT64;
  out->shape = *TY_SHAPE(axes->count == TY_UNKNOWN ? x->rank : axes->count);
  return ty_check_axes(call, axes, x->rank, x);
}

static ty_status perform_shape_of(const ty_call *call, ty_tensor **outputs) {
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  return ty_scope_close(&scope, outputs, ty_dims_of(&scope, call->inputs[0], &call->attrs[0].list));
}

#define ONE_TO_ONE INPUTS(TENSOR("x")), .output_count = 1
#define RESHAPES .view = view_reshaped, .gradient = reshape_gradient

static const ty_op rows[] = {
    {"identity", "The same values as another tensor.", ONE_TO_ONE, .flags = TY_OP_INTERNAL, .infer = ty_infer_same,
     .view = ty_view_same, .gradient = ty_pass_gradient},
    {"stop_gradient", "The same values, through which no gradient flows.", ONE_TO_ONE, .flags = TY_OP_CONSTANT,
     .infer = ty_infer_same, .view = ty_view_same},
    {"reshape", "The same elements in another shape, one dimension of which may be -1.",
     INPUTS(TENSOR("x"), HOST_INTS("shape")), .output_count = 1, .infer = infer_reshape, RESHAPES},
    {"flatten", "Merges the axes from first to last into one.", ONE_TO_ONE, ATTRS(AXIS("first", 0), AXIS("last", -1)),
     .infer = infer_flatten, RESHAPES},
    {"squeeze", "Removes the given axes of length 1, or all such axes.", ONE_TO_ONE, ATTRS(AXES("axes", 0)),
     .infer = infer_squeeze, RESHAPES},
    {"unsqueeze", "Inserts axes of length 1 at the given places in the result.", ONE_TO_ONE,
     ATTRS(AXES("axes", TY_REQUIRED)), .infer = infer_unsqueeze, RESHAPES},
    {"permute", "Reorders the axes.", ONE_TO_ONE, ATTRS(AXES("axes", TY_REQUIRED)), .infer = infer_permute,
     .view = view_permuted, .gradient = permute_gradient},
    {"transpose", "Swaps two axes.", ONE_TO_ONE, ATTRS(AXIS("first", -2), AXIS("second", -1)), .infer = infer_transpose,
     .view = view_transposed, .gradient = ty_self_adjoint_gradient},
    {"flip", "Reverses the given axes, or all.", ONE_TO_ONE, ATTRS(AXES("axes", 0)), .infer = infer_flip,
     .view = view_flipped, .gradient = ty_self_adjoint_gradient},
    {"broadcast_to", "Repeats x along new axes and axes of length 1, without a copy.",
     INPUTS(TENSOR("x"), HOST_INTS("shape")), .output_count = 1, .infer = infer_broadcast_to, .view = view_broadcast,
     .gradient = ty_pass_gradient},
    {"shape_of", "The lengths of the given axes, or of all, as an int64 tensor on the CPU.", ONE_TO_ONE,
     ATTRS(AXES("axes", 0)), .infer = infer_shape_of, .perform = perform_shape_of},
};

TY_DEFINE_FAMILY(view)
