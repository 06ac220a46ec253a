#include "ops/table.h"

ty_status ty_fail_position(int64_t position, int64_t length, int64_t origin) {
  if (position == 0 && origin == 1) return TY_INVALID("position 0 is out of range: positions start at 1");
  return TY_INVALID("position %" PRId64 " is out of range for an axis of length %" PRId64, position, length);
}

ty_shape ty_unknown_dims(int rank) {
  ty_shape shape = {.rank = rank};
  for (int axis = 0; axis < TY_MAX_RANK; axis++) shape.dims[axis] = TY_UNKNOWN;
  return shape;
}

static int64_t as_given(const ty_call *call, int64_t axis) {
  return axis < 0 || axis == INT64_MAX ? axis : axis + call->first_axis;
}

ty_status ty_check_axis(const ty_call *call, int64_t axis, int rank, const ty_shape *shape) {
  int count = rank == TY_UNKNOWN ? TY_MAX_RANK : rank;
  if (axis >= -count && axis < count) return TY_OK;
  return TY_INVALID("axis %" PRId64 " is out of range for the shape %s", as_given(call, axis),
                    ty_shape_text(shape).chars);
}

ty_status ty_check_axes(const ty_call *call, const ty_ints *axes, int rank, const ty_shape *shape) {
  if (axes->count > TY_MAX_RANK)
    return TY_INVALID("%d axes are more than the greatest rank, %d", axes->count, TY_MAX_RANK);
  int period = rank == TY_UNKNOWN ? 2 * TY_MAX_RANK : rank;
  for (int i = 0; i < axes->count; i++) {
    TY_TRY(ty_check_axis(call, axes->values[i], rank, shape));
    for (int j = 0; j < i; j++)
      if (ty_axis(axes->values[i], period) == ty_axis(axes->values[j], period))
        return TY_INVALID("axis %" PRId64 " is repeated", as_given(call, axes->values[i]));
  }
  return TY_OK;
}

uint32_t ty_axes_mask(const ty_ints *axes, int rank) {
  uint32_t mask = axes->count == TY_UNKNOWN ? (1U << rank) - 1 : 0;
  for (int i = 0; i < axes->count; i++) mask |= 1U << ty_axis(axes->values[i], rank);
  return mask;
}

ty_status ty_check_rank(const ty_call *call, int slot, int least, int most) {
  int rank = ty_input_shape(call, slot)->rank;
  if (rank == TY_UNKNOWN || (rank >= least && rank <= most)) return TY_OK;
  int bound = rank < least ? least : most;
  const char *relation = least == most ? "" : rank < least ? "at least " : "at most ";
  return TY_INVALID("'%s' must have %s%d %s, but has the shape %s", ty_input_def_at(call->op, slot)->name, relation,
                    bound, bound == 1 ? "axis" : "axes", SHAPE_TEXT(call->inputs[slot]));
}

ty_status ty_check_float(const ty_call *call, int slot) {
  if (ty_is_float(ty_input_dtype(call, slot))) return TY_OK;
  return TY_INVALID("'%s' must have a float dtype, not %s", ty_input_def_at(call->op, slot)->name,
                    ty_dtype_name(ty_input_dtype(call, slot)));
}

ty_status ty_read_shape(const ty_tensor *dims, ty_shape *out) {
  ty_ints known;
  TY_TRY(ty_tensor_known_ints(dims, &known));
  if (known.count > TY_MAX_RANK)
    return TY_INVALID("a rank of %d is more than the greatest, %d", known.count, TY_MAX_RANK);
  out->rank = known.count;
  bool is_negative = false;
  for (int axis = 0; axis < known.count; axis++) {
    out->dims[axis] = known.values[axis] == TY_UNKNOWN_VALUE ? TY_UNKNOWN : known.values[axis];
    is_negative |= known.values[axis] < 0 && known.values[axis] != TY_UNKNOWN_VALUE;
  }
  return is_negative ? TY_INVALID("the shape %s has a negative dimension", ty_shape_text(out).chars) : TY_OK;
}

ty_status ty_read_count(const ty_call *call, int slot, int64_t *out) {
  const char *name = ty_input_def_at(call->op, slot)->name;
  ty_ints known;
  TY_TRY(ty_tensor_known_ints(call->inputs[slot], &known));
  if (!ty_may_equal(known.count, 1)) return TY_INVALID("'%s' must be one integer, not %d", name, known.count);
  *out = known.values[0] == TY_UNKNOWN_VALUE ? TY_UNKNOWN : known.values[0];
  if (*out >= 0 || known.values[0] == TY_UNKNOWN_VALUE) return TY_OK;
  return TY_INVALID("'%s' is %" PRId64 ", but may not be negative", name, *out);
}

/* Refuses a whole number that float32, the dtype given when none is asked for, would round. */
static ty_status check_default_holds(const ty_tensor *value) {
  ty_number number;
  if (!value || !value->is_number || !ty_tensor_known_number(value, &number)) return TY_OK;
  return ty_number_check_default(number);
}

ty_status ty_promote(ty_tensor *const *tensors, int count, ty_dtype *out) {
  /* A weaker tier matters only if it has a higher category. */
  enum { WITH_AXES, SCALAR, NUMBER };
  ty_dtype tiers[] = {TY_NO_DTYPE, TY_NO_DTYPE, TY_NO_DTYPE};
  for (int i = 0; i < count; i++) {
    if (!tensors[i]) continue;
    ty_dtype dtype = tensors[i]->layout.dtype;
    if (tensors[i]->is_number) dtype = ty_is_float(dtype) ? TY_FLOAT32 : dtype == TY_BOOL ? TY_BOOL : TY_INT64;
    ty_dtype *tier = &tiers[tensors[i]->is_number ? NUMBER : tensors[i]->layout.shape.rank == 0 ? SCALAR : WITH_AXES];
    ty_dtype both = *tier == TY_NO_DTYPE || *tier == dtype ? dtype : ty_dtype_promote(*tier, dtype);
    if (both == TY_NO_DTYPE)
      return TY_INVALID("%s and %s have no common dtype", ty_dtype_name(*tier), ty_dtype_name(dtype));
    *tier = both;
  }
  *out = tiers[WITH_AXES];
  if (*out == TY_NO_DTYPE && tiers[SCALAR] == TY_NO_DTYPE && tiers[NUMBER] != TY_BOOL) {
    *out = TY_FLOAT32;
    for (int i = 0; i < count; i++) TY_TRY(check_default_holds(tensors[i]));
  }
  for (int tier = SCALAR; tier <= NUMBER; tier++)
    if (tiers[tier] != TY_NO_DTYPE && (*out == TY_NO_DTYPE || ty_category(tiers[tier]) > ty_category(*out)))
      *out = tiers[tier];
  return TY_OK;
}

ty_status ty_check_storable(const ty_tensor *value, ty_dtype dtype) {
  ty_number number;
  uint64_t element;
  if (value->is_number && ty_tensor_known_number(value, &number)) return ty_number_store(number, dtype, &element);
  if (ty_category(value->layout.dtype) <= ty_category(dtype)) return TY_OK;
  return TY_INVALID("%s values cannot be stored as %s without astype", ty_dtype_name(value->layout.dtype),
                    ty_dtype_name(dtype));
}

ty_status ty_infer_same(const ty_call *call, ty_layout *out) {
  out->dtype = ty_input_dtype(call, 0);
  out->shape = *ty_input_shape(call, 0);
  return TY_OK;
}

bool ty_view_same(const ty_call *call, const ty_layout *in, ty_layout *out) {
  (void)call;
  *out = *in;
  return true;
}
