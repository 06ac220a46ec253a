#include "cpu/walk.h"

static void append(ty_walk *walk, int64_t dim, const int64_t *strides) {
  for (int i = 0; i < walk->operands; i++) walk->strides[i][walk->rank] = strides ? strides[i] : 0;
  walk->dims[walk->rank++] = dim;
}

void ty_walk_add(ty_walk *walk, int64_t dim, const int64_t *strides) {
  if (dim == 1) return;
  int last = walk->rank - 1;
  bool merges = last >= 0;
  for (int i = 0; i < walk->operands && merges; i++) merges = strides[i] == walk->strides[i][last] * walk->dims[last];
  if (merges) walk->dims[last] *= dim;
  else append(walk, dim, strides);
}

void ty_walk_end(ty_walk *walk) {
  while (walk->rank < 2) append(walk, 1, NULL);
}

void ty_walk_over(ty_walk *walk, const ty_shape *shape, const int *order, const ty_layout *operands, int count) {
  ty_walk_begin(walk, count);
  for (int place = shape->rank - 1; place >= 0; place--) {
    int axis = order ? order[place] : place;
    int64_t strides[TY_MAX_PROGRAM_INPUTS];
    for (int i = 0; i < walk->operands; i++) {
      int own = axis - (shape->rank - operands[i].shape.rank);
      strides[i] = own < 0 || operands[i].shape.dims[own] == 1 ? 0 : operands[i].strides[own];
    }
    ty_walk_add(walk, shape->dims[axis], strides);
  }
  ty_walk_end(walk);
}

static int64_t pieces(int64_t length, int64_t piece) {
  return length <= piece ? length > 0 : ty_ceil_div(length, piece);
}

ty_tiling ty_walk_tiling(const ty_walk *walk, int64_t rows, int64_t columns) {
  int64_t across = pieces(walk->dims[0], columns), down = pieces(walk->dims[1], rows);
  return (ty_tiling){rows, columns, across, down, across * down * ty_walk_count(walk, 2)};
}

ty_patch ty_walk_patch(const ty_walk *walk, const ty_tiling *tiling, int64_t number, int64_t *offsets) {
  int64_t strip = number < tiling->across ? 0 : number / tiling->across;
  int64_t plane = strip < tiling->down ? 0 : strip / tiling->down;
  int64_t column = (number - strip * tiling->across) * tiling->columns,
          row = (strip - plane * tiling->down) * tiling->rows;
  ty_walk_offsets(walk, 2, plane, offsets);
  for (int i = 0; i < walk->operands; i++) offsets[i] += column * walk->strides[i][0] + row * walk->strides[i][1];
  return (ty_patch){ty_min(tiling->rows, walk->dims[1] - row), ty_min(tiling->columns, walk->dims[0] - column),
                    (plane * walk->dims[1] + row) * walk->dims[0] + column};
}
