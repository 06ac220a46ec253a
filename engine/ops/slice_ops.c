/* Reading and replacing a rectangular part of a tensor. Both ops end with the inputs start and length. */
#include "ops/table.h"

static int64_t step_at(const ty_ints *steps, int i) { return steps->values[steps->count == 1 ? 0 : i]; }

static ty_status check_span(int64_t start, int64_t length, int64_t step, int64_t dim, int64_t origin) {
  if (step == 0) return TY_INVALID("the step may not be 0");
  if (length < 0 && length != TY_UNKNOWN_VALUE) return TY_INVALID("the length %" PRId64 " is negative", length);
  if (start == TY_UNKNOWN_VALUE || dim == TY_UNKNOWN) return TY_OK;
  bool may_be_empty = length == 0 || length == TY_UNKNOWN_VALUE;
  int64_t first = ty_place(start, dim, origin, true), reach;
  if (first < 0) return may_be_empty && start == dim + origin ? TY_OK : ty_fail_position(start, dim, origin);
  if (may_be_empty || (!__builtin_mul_overflow(length - 1, step, &reach) && reach >= -first && reach < dim - first))
    return TY_OK;
  return TY_INVALID("%" PRId64 " elements from position %" PRId64 " run past the end of an axis of length %" PRId64,
                    length, start, dim);
}

static ty_status infer_window(const ty_call *call, ty_shape *window) {
  const ty_shape *x = ty_input_shape(call, 0);
  const ty_ints *axes = &TY_ATTR(call, "axis").list, *steps = &TY_ATTR(call, "step").list;
  ty_ints starts, lengths;
  TY_TRY(ty_tensor_known_ints(call->inputs[call->input_count - 2], &starts));
  TY_TRY(ty_tensor_known_ints(call->inputs[call->input_count - 1], &lengths));
  TY_TRY(ty_check_axes(call, axes, x->rank, x));
  if (!ty_may_equal(starts.count, axes->count) || !ty_may_equal(lengths.count, axes->count) ||
      (steps->count != 1 && steps->count != axes->count))
    return TY_INVALID("needs a start, a length and a step for each of its %d axes", axes->count);
  *window = *x;
  for (int i = 0; i < axes->count; i++) {
    int64_t length = lengths.values[i];
    TY_TRY(check_span(starts.values[i], length, step_at(steps, i), ty_dim_at(x, axes->values[i]),
                      TY_ATTR(call, "origin").integer));
    if (x->rank != TY_UNKNOWN) window->dims[ty_axis(axes->values[i], x->rank)] = length < 0 ? TY_UNKNOWN : length;
  }
  return TY_OK;
}

void ty_slice_window(const ty_op *op, const ty_attr *attrs, const ty_layout *start, const ty_layout *length,
                     ty_layout *window) {
  const ty_ints *axes = &ty_op_attr(op, attrs, "axis")->list, *steps = &ty_op_attr(op, attrs, "step")->list;
  int64_t origin = ty_op_attr(op, attrs, "origin")->integer, offset = 0;
  ty_ints starts, lengths;
  ty_layout_read_ints(start, &starts);
  ty_layout_read_ints(length, &lengths);
  for (int i = 0; i < axes->count; i++) {
    int axis = ty_axis(axes->values[i], window->shape.rank);
    offset += ty_place(starts.values[i], window->shape.dims[axis], origin, true) * window->strides[axis];
    window->shape.dims[axis] = lengths.values[i];
    if (lengths.values[i] > 1) window->strides[axis] *= step_at(steps, i);
  }
  if (ty_count(&window->shape)) window->data = (char *)window->data + offset * ty_width(window->dtype);
}

static ty_status infer_slice(const ty_call *call, ty_layout *out) {
  out->dtype = ty_input_dtype(call, 0);
  return infer_window(call, &out->shape);
}

static bool view_slice(const ty_call *call, const ty_layout *in, ty_layout *out) {
  *out = *in;
  ty_slice_window(call->op, call->attrs, &call->inputs[1]->layout, &call->inputs[2]->layout, out);
  return true;
}

#define SAME_WINDOW SAME("axis"), SAME("step"), SAME("origin")

static void slice_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_tensor *zeros = OP("zeros_like", call->inputs[0]);
  back->gradients[0] =
      OP_WITH("update_slice", (SPENT(zeros), back->seeds[0], call->inputs[1], call->inputs[2]), SAME_WINDOW);
}

static ty_status infer_update_slice(const ty_call *call, ty_layout *out) {
  ty_shape window;
  TY_TRY(infer_window(call, &window));
  if (!ty_shape_fits(ty_input_shape(call, 1), &window))
    return TY_INVALID("cannot write %s into %s", SHAPE_TEXT(call->inputs[1]), ty_shape_text(&window).chars);
  TY_TRY(ty_check_storable(call->inputs[1], ty_input_dtype(call, 0)));
  return ty_infer_same(call, out);
}

static void update_slice_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  ty_tensor *g = back->seeds[0], *start = call->inputs[2], *length = call->inputs[3];
  if (back->wanted[0]) back->gradients[0] = OP_WITH("update_slice", (g, WHOLE(0), start, length), SAME_WINDOW);
  if (back->wanted[1]) back->gradients[1] = OP_WITH("slice", (g, start, length), SAME_WINDOW);
}

#define WINDOW_ATTRS ATTRS(AXES_OR("axis", 0, 0), INTS_OR("step", 1), ORIGIN)

static const ty_op rows[] = {
    {"slice", "length elements from start along an axis. Lists of starts, lengths and axes cut several axes at once.",
     INPUTS(TENSOR("x"), HOST_INTS("start"), HOST_INTS("length")), WINDOW_ATTRS, .output_count = 1,
     .infer = infer_slice, .view = view_slice, .gradient = slice_gradient},
    {"update_slice", "x with the part that slice would give replaced by value, which broadcasts.",
     INPUTS(TENSOR("x"), {"value", TY_NUMBERS}, HOST_INTS("start"), HOST_INTS("length")), WINDOW_ATTRS,
     .output_count = 1, .infer = infer_update_slice, .gradient = update_slice_gradient},
};

TY_DEFINE_FAMILY(slice)
