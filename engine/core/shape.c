/* Shapes and strides. The stride of an axis of length 1 means nothing, so no comparison looks at it. */
#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_ELEMENTS ((int64_t)1 << 56)

static bool has_valid_rank(const ty_shape *shape) { return shape && shape->rank >= 0 && shape->rank <= TY_MAX_RANK; }

bool ty_shape_is_known(const ty_shape *shape) {
  if (!has_valid_rank(shape)) return false;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0) return false;
  return true;
}

int64_t ty_shape_count(const ty_shape *shape) {
  if (!has_valid_rank(shape)) return TY_UNKNOWN;
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0 || __builtin_mul_overflow(count, shape->dims[axis], &count)) return TY_UNKNOWN;
  return count;
}

ty_text ty_shape_text(const ty_shape *shape) {
  if (!has_valid_rank(shape)) return (ty_text){"[unknown rank]"};
  ty_text text = {"["};
  size_t used = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    used += (size_t)snprintf(text.chars + used, sizeof text.chars - used, "%s%" PRId64, axis ? ", " : "",
                             shape->dims[axis]);
  text.chars[used] = ']';
  return text;
}

static ty_status check(const ty_shape *shape, int64_t least_dim) {
  if (!has_valid_rank(shape)) return TY_INVALID("the rank %d is not between 0 and %d", shape->rank, TY_MAX_RANK);
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] < least_dim)
      return TY_INVALID("the shape %s has a negative dimension", ty_shape_text(shape).chars);
    if (__builtin_mul_overflow(count, ty_max(shape->dims[axis], 1), &count) || count > MAX_ELEMENTS)
      return TY_INVALID("the shape %s has too many elements", ty_shape_text(shape).chars);
  }
  return TY_OK;
}

ty_status ty_shape_check(const ty_shape *shape) { return check(shape, 0); }

ty_status ty_shape_check_partial(const ty_shape *shape) {
  return shape->rank == TY_UNKNOWN ? TY_OK : check(shape, TY_UNKNOWN);
}

bool ty_shape_broadcast(ty_shape *shape, const ty_shape *other) {
  if (!shape || !other) return false;
  if (shape->rank == TY_UNKNOWN || other->rank == TY_UNKNOWN) {
    shape->rank = TY_UNKNOWN;
    return true;
  }
  int missing = other->rank - shape->rank;
  if (missing > 0) {
    for (int axis = other->rank - 1; axis >= 0; axis--)
      shape->dims[axis] = axis >= missing ? shape->dims[axis - missing] : 1;
    shape->rank = other->rank;
  }
  int64_t *dims = shape->dims + shape->rank - other->rank;
  for (int axis = 0; axis < other->rank; axis++) {
    int64_t dim = other->dims[axis];
    if (dim == dims[axis] || dim == 1) continue;
    if (dims[axis] == 1 || dims[axis] == TY_UNKNOWN) dims[axis] = dim;
    else if (dim != TY_UNKNOWN) return false;
  }
  return true;
}

bool ty_shape_merge(ty_shape *shape, const ty_shape *other) {
  if (!shape || !other) return false;
  if (shape->rank == TY_UNKNOWN) *shape = *other;
  if (other->rank != TY_UNKNOWN && other->rank != shape->rank) return false;
  for (int axis = 0; axis < other->rank; axis++) {
    if (shape->dims[axis] == TY_UNKNOWN) shape->dims[axis] = other->dims[axis];
    if (other->dims[axis] != TY_UNKNOWN && other->dims[axis] != shape->dims[axis]) return false;
  }
  return true;
}

bool ty_shape_fits(const ty_shape *shape, const ty_shape *target) {
  if (shape->rank == TY_UNKNOWN || target->rank == TY_UNKNOWN) return true;
  if (shape->rank > target->rank) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t dim = shape->dims[axis], wanted = target->dims[target->rank - shape->rank + axis];
    if (dim != wanted && dim != 1 && dim != TY_UNKNOWN && wanted != TY_UNKNOWN) return false;
  }
  return true;
}

void ty_layout_broadcast_strides(const ty_layout *layout, const ty_shape *shape, int64_t *strides) {
  int missing = shape->rank - layout->shape.rank;
  for (int axis = 0; axis < shape->rank; axis++)
    strides[axis] = axis < missing || layout->shape.dims[axis - missing] == 1 ? 0 : layout->strides[axis - missing];
}

void ty_layout_pack(ty_layout *layout) {
  if (!layout) return;
  int64_t stride = 1;
  for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
    layout->strides[axis] = stride;
    stride *= layout->shape.dims[axis];
  }
}

void ty_layout_pack_in_order(ty_layout *layout, const int *order) {
  int64_t stride = 1;
  for (int place = layout->shape.rank - 1; place >= 0; place--) {
    layout->strides[order[place]] = stride;
    stride *= layout->shape.dims[order[place]];
  }
}

void ty_layout_pack_like(ty_layout *layout, const ty_layout *model) {
  if (!layout || !model) return;
  int order[TY_MAX_RANK], last = layout->shape.rank - 1;
  ty_layout_order(model, order);
  if (last >= 0 && model->shape.rank == last + 1 && order[last] == last) ty_layout_pack_in_order(layout, order);
  else ty_layout_pack(layout);
}

bool ty_layout_is_packed(const ty_layout *layout) {
  if (!layout) return false;
  int64_t stride = 1;
  for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
    if (layout->shape.dims[axis] != 1 && layout->strides[axis] != stride) return ty_count(&layout->shape) == 0;
    stride *= layout->shape.dims[axis];
  }
  return true;
}

void ty_layout_order(const ty_layout *layout, int *order) {
  for (int axis = 0; axis < layout->shape.rank; axis++) {
    int place = axis;
    for (; place > 0 && ty_abs(layout->strides[order[place - 1]]) < ty_abs(layout->strides[axis]); place--)
      order[place] = order[place - 1];
    order[place] = axis;
  }
}

bool ty_layout_same_strides(const ty_layout *a, const ty_layout *b) {
  for (int axis = 0; axis < a->shape.rank; axis++)
    if (a->strides[axis] != b->strides[axis] && a->shape.dims[axis] != 1) return false;
  return true;
}

bool ty_layout_is_dense(const ty_layout *layout) {
  if (ty_layout_is_packed(layout)) return true;
  int order[TY_MAX_RANK];
  ty_layout dense = *layout;
  ty_layout_order(layout, order);
  ty_layout_pack_in_order(&dense, order);
  return ty_layout_same_strides(layout, &dense);
}

ty_layout ty_layout_extent(const ty_layout *layout) {
  int64_t lowest = 0, count = ty_count(&layout->shape) > 0;
  for (int axis = 0; axis < layout->shape.rank && count; axis++) {
    int64_t reach = (layout->shape.dims[axis] - 1) * layout->strides[axis];
    lowest += ty_min(reach, 0);
    count += ty_max(reach, -reach);
  }
  uintptr_t start = (uintptr_t)layout->data + (uintptr_t)lowest * ty_dtype_size(layout->dtype);
  return (ty_layout){layout->dtype, {1, {count}}, {1}, (void *)start}; /* NOLINT(performance-no-int-to-ptr) */
}
