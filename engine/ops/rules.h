/* Pieces of shape and dtype rules. Each accepts unknown dimensions and ranks. */
#ifndef TY_OPS_RULES_H
#define TY_OPS_RULES_H

#include "ops/dispatch.h"

static inline const ty_shape *ty_input_shape(const ty_call *call, int slot) {
  return &call->inputs[slot]->layout.shape;
}
static inline ty_dtype ty_input_dtype(const ty_call *call, int slot) { return call->inputs[slot]->layout.dtype; }

/* For an axis that has passed ty_check_axis. */
static inline int ty_axis(int64_t axis, int rank) { return (int)(axis < 0 ? axis + rank : axis); }

/* A dimension, counting from the end if the axis is negative; TY_UNKNOWN if the rank is. */
static inline int64_t ty_dim_at(const ty_shape *shape, int64_t axis) {
  return shape->rank == TY_UNKNOWN ? TY_UNKNOWN : shape->dims[ty_axis(axis, shape->rank)];
}

static inline bool ty_may_equal(int64_t a, int64_t b) { return a == b || a == TY_UNKNOWN || b == TY_UNKNOWN; }

/* The dtype that a function of real numbers gives for an argument of this one. */
static inline ty_dtype ty_real_dtype(ty_dtype dtype) { return ty_is_float(dtype) ? dtype : TY_FLOAT32; }

/* Where a position falls on an axis, or -1 if it is outside. */
static inline int64_t ty_place(int64_t position, int64_t length, int64_t origin, bool from_end) {
  int64_t place = position >= 0 ? position - origin : from_end ? position + length : -1;
  return place >= 0 && place < length ? place : -1;
}

/* The choices of pad's mode, in their order. */
enum { TY_PAD_CONSTANT, TY_PAD_REFLECT, TY_PAD_REPLICATE, TY_PAD_CIRCULAR };

ty_shape ty_unknown_dims(int rank);

/* Checks an axis among `rank` of them; `shape` is for the message. */
ty_status ty_check_axis(const ty_call *call, int64_t axis, int rank, const ty_shape *shape);

/* The same for a list, which may not repeat an axis. */
ty_status ty_check_axes(const ty_call *call, const ty_ints *axes, int rank, const ty_shape *shape);

/* A bit for each of the checked axes; all of them if the list was not given. */
uint32_t ty_axes_mask(const ty_ints *axes, int rank);

ty_status ty_check_rank(const ty_call *call, int slot, int least, int most);
ty_status ty_check_float(const ty_call *call, int slot);

/* The shape that a tensor of dimensions describes. */
ty_status ty_read_shape(const ty_tensor *dims, ty_shape *out);

/* A single count, at least 0, or TY_UNKNOWN. */
ty_status ty_read_count(const ty_call *call, int slot, int64_t *out);

/* PyTorch's promotion over the tensors that are present. Numbers alone give float32. */
ty_status ty_promote(ty_tensor *const *tensors, int count, ty_dtype *out);

/* Refuses a value that would lose its kind on the way into `dtype`, or a number that the dtype cannot hold. */
ty_status ty_check_storable(const ty_tensor *value, ty_dtype dtype);

ty_status ty_infer_same(const ty_call *call, ty_layout *out);
bool ty_view_same(const ty_call *call, const ty_layout *in, ty_layout *out);

#endif
