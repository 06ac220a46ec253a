#include "ops/table.h"

ty_option ty_option_from(const ty_call *call, const char *attr, const char *name) {
  const ty_attr *value = ty_op_attr(call->op, call->attrs, attr);
  return (ty_option){name, call->op->attrs[value - call->attrs].type, *value};
}

ty_tensor *ty_cast(ty_scope *s, ty_tensor *x, ty_dtype dtype) {
  return x && x->layout.dtype == dtype && !x->is_number ? x : OP_WITH("astype", (x), TY_INT("dtype", dtype));
}

ty_tensor *ty_moved(ty_scope *s, ty_tensor *x, ty_device *device) {
  ty_device *home = ty_tensor_home(x);
  return !home || !device || ty_as_local(s->runtime, home) == ty_as_local(s->runtime, device)
             ? x
             : OP_WITH("to", (x), TY_DEVICE(device));
}

ty_ints ty_axes_between(int first, int end) {
  ty_ints axes = {0};
  while (first < end) axes.values[axes.count++] = first++;
  return axes;
}

ty_tensor *ty_dims_of(ty_scope *s, ty_tensor *x, const ty_ints *axes) {
  const ty_shape *shape = ty_tensor_shape(x);
  ty_ints dims = axes->count == TY_UNKNOWN ? ty_axes_between(0, shape->rank) : *axes;
  bool is_known = shape->rank != TY_UNKNOWN;
  for (int i = 0; i < dims.count && is_known; i++) {
    dims.values[i] = ty_dim_at(shape, dims.values[i]);
    is_known = dims.values[i] != TY_UNKNOWN;
  }
  return is_known ? ty_scope_ints(s, dims.values, dims.count) : OP_WITH("shape_of", (x), ty_list_option("axes", axes));
}

ty_tensor *ty_shape_of(ty_scope *s, ty_tensor *x) { return ty_dims_of(s, x, &(ty_ints){.count = TY_UNKNOWN}); }

static ty_tensor *constant_scalar(ty_scope *s, int64_t value) {
  ty_tensor *scalar = WHOLE(value);
  if (scalar) scalar->is_number = false;
  return scalar;
}

ty_tensor *ty_dim_of(ty_scope *s, ty_tensor *x, int64_t axis) {
  int64_t dim = ty_dim_at(ty_tensor_shape(x), axis);
  if (dim != TY_UNKNOWN) return constant_scalar(s, dim);
  return OP_WITH("squeeze", (OP_WITH("shape_of", (x), TY_INT("axes", axis))), TY_INT("axes", 0));
}

ty_tensor *ty_element_of(ty_scope *s, ty_tensor *list, int index) {
  ty_ints known;
  if (s->status != TY_OK || !ty_scope_check(s, ty_tensor_known_ints(list, &known))) return NULL;
  if (known.values[index] != TY_UNKNOWN_VALUE) return constant_scalar(s, known.values[index]);
  return ty_cast(s, ty_take(s, OP("flatten", list), WHOLE(index), 0), TY_INT64);
}

ty_tensor *ty_count_to(ty_scope *s, ty_tensor *count) {
  return OP_WITH("range", (WHOLE(0), SUB(count, WHOLE(1))), TY_INT("dtype", TY_INT64));
}

ty_tensor *ty_unsqueeze(ty_scope *s, ty_tensor *x, int64_t axis) {
  return OP_WITH("unsqueeze", (x), TY_INT("axes", axis));
}

ty_tensor *ty_take(ty_scope *s, ty_tensor *x, ty_tensor *positions, int64_t axis) {
  return OP_WITH("take", (x, positions), TY_INT("axis", axis));
}

int ty_known_rank(ty_scope *s, const ty_tensor *x) {
  int rank = ty_tensor_shape(x)->rank;
  if (rank != TY_UNKNOWN) return rank;
  if (s->status == TY_OK) s->status = ty_fail(TY_FAILED_PRECONDITION, "needs the rank of its input to be known");
  return 0;
}

void ty_pass_gradient(const ty_backward *back) { back->gradients[0] = back->seeds[0]; }

void ty_self_adjoint_gradient(const ty_backward *back) {
  ty_call again = *back->call;
  again.inputs = back->seeds;
  ty_scope_dispatch(back->scope, &again, back->gradients);
}
