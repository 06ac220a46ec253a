/* The one iterator: a space of indices, and where each of several operands is at each index. */
#ifndef TY_CPU_WALK_H
#define TY_CPU_WALK_H

#include "core/shape.h"

/* Axis 0 is the innermost. There are always at least two, so that loops can take rows and columns for granted. */
typedef struct ty_walk {
  int rank, operands;
  int64_t dims[TY_MAX_RANK];
  int64_t strides[TY_MAX_PROGRAM_INPUTS][TY_MAX_RANK];
} ty_walk;

static inline void ty_walk_begin(ty_walk *walk, int operands) {
  walk->rank = 0;
  walk->operands = operands;
}

/* Adds an axis outside the others, merging it with the last where every operand allows. */
void ty_walk_add(ty_walk *walk, int64_t dim, const int64_t *strides);
void ty_walk_end(ty_walk *walk);

/* Walks `shape` with operands that broadcast to it, from order[0] outermost, or row-major if order is null. */
void ty_walk_over(ty_walk *walk, const ty_shape *shape, const int *order, const ty_layout *operands, int count);

/* The product of the dimensions from an axis outward. */
static inline int64_t ty_walk_count(const ty_walk *walk, int first_axis) {
  int64_t count = 1;
  for (int axis = first_axis; axis < walk->rank; axis++) count *= walk->dims[axis];
  return count;
}

/* Each operand's offset, in elements, at the given step of the axes from `first_axis` outward. */
static inline void ty_walk_offsets(const ty_walk *walk, int first_axis, int64_t index, int64_t *offsets) {
  for (int i = 0; i < walk->operands; i++) offsets[i] = 0;
  for (int axis = first_axis; index; axis++) {
    int64_t outer = index < walk->dims[axis] ? 0 : index / walk->dims[axis], place = index - outer * walk->dims[axis];
    for (int i = 0; i < walk->operands; i++) offsets[i] += place * walk->strides[i][axis];
    index = outer;
  }
}

/* Cuts the two innermost axes of a walk into rectangles of at most this size. */
typedef struct ty_tiling {
  int64_t rows, columns;
  int64_t across, down, count;
} ty_tiling;

typedef struct ty_patch {
  int64_t rows, columns;
  int64_t index; /* of its first element, in the walk's order */
} ty_patch;

ty_tiling ty_walk_tiling(const ty_walk *walk, int64_t rows, int64_t columns);
ty_patch ty_walk_patch(const ty_walk *walk, const ty_tiling *tiling, int64_t number, int64_t *offsets);

#endif
