#ifndef TY_CORE_SHAPE_H
#define TY_CORE_SHAPE_H

#include "core/dtype.h"

/* The count of a shape that has passed ty_shape_check. */
static inline int64_t ty_count(const ty_shape *shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) count *= shape->dims[axis];
  return count;
}

static inline int64_t ty_count_between(const ty_shape *shape, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; axis++) count *= shape->dims[axis];
  return count;
}

static inline bool ty_shape_equal(const ty_shape *a, const ty_shape *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

/* These copy only the axes in use. Assigning a struct just after its fields were set stalls on reading them back whole.
 */
static inline void ty_shape_copy(ty_shape *to, const ty_shape *from) {
  to->rank = from->rank;
  for (int axis = 0; axis < TY_MAX_RANK && axis < from->rank; axis++)
    to->dims[axis] = *(const volatile int64_t *)&from->dims[axis];
}

static inline void ty_layout_copy(ty_layout *to, const ty_layout *from) {
  to->dtype = from->dtype;
  to->data = from->data;
  ty_shape_copy(&to->shape, &from->shape);
  for (int axis = 0; axis < from->shape.rank; axis++)
    to->strides[axis] = *(const volatile int64_t *)&from->strides[axis];
}

static inline size_t ty_layout_size(const ty_layout *layout) {
  return (size_t)(ty_count(&layout->shape) * ty_width(layout->dtype));
}

bool ty_shape_is_known(const ty_shape *shape);

/* Passes a concrete shape whose nonzero dimensions multiply to a count that leaves byte offsets far from overflow. */
ty_status ty_shape_check(const ty_shape *shape);

/* The same for what is known of a shape. */
ty_status ty_shape_check_partial(const ty_shape *shape);

/* Whether `shape` may broadcast to `target` without changing it. */
bool ty_shape_fits(const ty_shape *shape, const ty_shape *target);

/* Packs a layout so that order[0] is its outermost axis and order[rank - 1] its innermost. */
void ty_layout_pack_in_order(ty_layout *layout, const int *order);

/* The axes from the largest stride to the smallest. */
void ty_layout_order(const ty_layout *layout, int *order);

/* The stretch of memory that a layout's elements lie in, as a packed layout of rank 1. */
ty_layout ty_layout_extent(const ty_layout *layout);

bool ty_layout_same_strides(const ty_layout *a, const ty_layout *b);

#endif
