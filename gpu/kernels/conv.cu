/* Moves between images of the dtype T and the matrices that convolve them as products. */
#include "conv.h"

/* Takes the innermost subscript off an index. */
FUNCTION int64_t peel(int64_t *index, gpu_divider length) {
  int64_t whole = *index;
  *index = quotient(whole, length);
  return whole - *index * length.value;
}

/* With no bias it writes zeros. */
KERNEL(spread_bias, bias_params) {
  EACH_INDEX(index, p.count) {
    int64_t plane = quotient(index, p.plane);
    ((STORED(T) *)p.out)[index] = p.bias ? ((const STORED(T) *)p.bias)[peel(&plane, p.channels)] : 0;
  }
}

/* An element of the matrix, and the pixel of its column. */
typedef struct cell {
  int64_t row, image, y, x;
} cell;

FUNCTION cell cell_at(const conv_params *p, int64_t index) {
  cell c;
  c.image = p->first_column + peel(&index, p->columns);
  c.row = index;
  c.x = peel(&c.image, p->x.small);
  c.y = peel(&c.image, p->y.small);
  return c;
}

FUNCTION STORED(T) * in_small_image(const conv_params *p, cell c) {
  return (STORED(T) *)p->image + ((c.image * p->channels.value + c.row) * p->y.small.value + c.y) * p->x.small.value +
         c.x;
}

KERNEL(gather_pixels, conv_params) {
  STORED(T) *matrix = (STORED(T) *)p.matrix;
  EACH_INDEX(index, p.count) matrix[index] = *in_small_image(&p, cell_at(&p, index));
}

KERNEL(scatter_pixels, conv_params) {
  EACH_INDEX(index, p.count) {
    cell c = cell_at(&p, index);
    VALUE(T) bias = p.bias ? LOAD(T, ((const STORED(T) *)p.bias)[c.row]) : 0;
    *in_small_image(&p, c) = STORE(T, LOAD(T, ((const STORED(T) *)p.matrix)[index]) + bias);
  }
}

FUNCTION STORED(T) * in_large_image(const conv_params *p, int64_t image, int64_t channel, int64_t y, int64_t x) {
  return (STORED(T) *)p->image + ((image * p->channels.value + channel) * p->y.large.value + y) * p->x.large.value + x;
}

KERNEL(gather_patches, conv_params) {
  EACH_INDEX(index, p.count) {
    cell c = cell_at(&p, index);
    int64_t x = c.x * p.x.stride.value - p.x.before + peel(&c.row, p.x.size) * p.x.dilation;
    int64_t y = c.y * p.y.stride.value - p.y.before + peel(&c.row, p.y.size) * p.y.dilation;
    int is_inside = x >= 0 && x < p.x.large.value && y >= 0 && y < p.y.large.value;
    ((STORED(T) *)p.matrix)[index] = is_inside ? *in_large_image(&p, c.image, c.row, y, x) : 0;
  }
}

/* The place in the small image whose window has that tap at `large`, or -1. */
FUNCTION int64_t source_of(const conv_axis *axis, int64_t large, int64_t tap) {
  int64_t small = large + axis->before - tap * axis->dilation;
  if (small < 0 || peel(&small, axis->stride) != 0) return -1;
  return small < axis->small.value ? small : -1;
}

/* Each element of the large image collects its own terms, so their order is fixed. */
KERNEL(add_patches, conv_params) {
  EACH_INDEX(index, p.count) {
    int64_t image = index, x = peel(&image, p.x.large), y = p.top + peel(&image, p.rows);
    int64_t channel = peel(&image, p.channels);
    image += p.first_image;
    STORED(T) *to = in_large_image(&p, image, channel, y, x);
    VALUE(T) sum = LOAD(T, *to);
    for (int64_t down = 0; down < p.y.size.value; down++) {
      int64_t small_y = source_of(&p.y, y, down);
      for (int64_t along = 0; along < p.x.size.value && small_y >= 0; along++) {
        int64_t small_x = source_of(&p.x, x, along), row = (channel * p.y.size.value + down) * p.x.size.value + along;
        int64_t column = (image * p.y.small.value + small_y) * p.x.small.value + small_x - p.first_column;
        if (small_x >= 0 && column >= 0 && column < p.columns.value)
          sum += LOAD(T, ((const STORED(T) *)p.matrix)[row * p.columns.value + column]);
      }
    }
    *to = STORE(T, sum);
  }
}
