/* Pooling of packed planes of the dtype T, and its gradients. A thread makes one element. For a gradient it visits the
 * windows over its pixel in order, so sums need no atomics and are the CPU's. */
#include "pool.h"

#define IN(index) LOAD(T, ((const STORED(T) *)p.in)[index])
#define OUT(index) ((STORED(T) *)p.out)[index]

typedef struct pixel {
  int64_t plane, y, x;
} pixel;

FUNCTION pixel pixel_at(int64_t index, gpu_divider height, gpu_divider width) {
  int64_t row = quotient(index, width), plane = quotient(row, height);
  pixel at = {plane, row - plane * height.value, index - row * width.value};
  return at;
}

typedef struct stretch {
  int64_t first, end;
} stretch;

FUNCTION int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

/* The taps of a window that fall inside the image. */
FUNCTION stretch taps_of(const pool_axis *axis, int64_t place) {
  int64_t start = place * axis->stride.value - axis->before;
  stretch taps = {start, lesser(start + axis->span, axis->large.value)};
  if (start < 0) taps.first += quotient(axis->dilation.value - 1 - start, axis->dilation) * axis->dilation.value;
  return taps;
}

/* The windows whose span covers a pixel. */
FUNCTION stretch windows_over(const pool_axis *axis, int64_t place) {
  int64_t padded = place + axis->before;
  stretch windows = {padded < axis->span ? 0 : quotient(padded - axis->span, axis->stride) + 1,
                     lesser(quotient(padded, axis->stride) + 1, axis->small.value)};
  return windows;
}

FUNCTION VALUE(T) counted_taps(const pool_axis *axis, int64_t place, int64_t counts_padding) {
  stretch taps = taps_of(axis, place);
  int64_t start = place * axis->stride.value - axis->before;
  return (VALUE(T))(counts_padding ? lesser(axis->span, axis->large.value + axis->after - start)
                                   : taps.end - taps.first);
}

FUNCTION VALUE(T) divisor(const pool_params *p, int64_t y, int64_t x) {
  return counted_taps(&p->down, y, p->counts_padding) * counted_taps(&p->across, x, p->counts_padding);
}

/* The first of equal values wins, and NaN beats every number. */
KERNEL(pool_max, pool_params) {
  int64_t width = p.across.large.value;
  EACH_INDEX(index, p.count) {
    pixel at = pixel_at(index, p.down.small, p.across.small);
    stretch rows = taps_of(&p.down, at.y), columns = taps_of(&p.across, at.x);
    int64_t plane = at.plane * p.down.large.value * width, winner = rows.first * width + columns.first;
    VALUE(T) best = IN(plane + winner);
    for (int64_t y = rows.first; y < rows.end; y += p.down.dilation.value) {
      for (int64_t x = columns.first; x < columns.end; x += p.across.dilation.value) {
        VALUE(T) value = IN(plane + y * width + x);
        if (best == best && !(value <= best)) best = value, winner = y * width + x;
      }
    }
    if (p.out) OUT(index) = STORE(T, best);
    if (p.winners) p.winners[index] = winner;
  }
}

KERNEL(pool_average, pool_params) {
  EACH_INDEX(index, p.count) {
    pixel at = pixel_at(index, p.down.small, p.across.small);
    stretch rows = taps_of(&p.down, at.y), columns = taps_of(&p.across, at.x);
    VALUE(T) sum = 0;
    for (int64_t y = rows.first; y < rows.end; y++)
      for (int64_t x = columns.first; x < columns.end; x++)
        sum += IN((at.plane * p.down.large.value + y) * p.across.large.value + x);
    sum /= divisor(&p, at.y, at.x);
    OUT(index) = STORE(T, sum);
  }
}

/* The gradient of a maximum if there are winners, and otherwise of an average. */
KERNEL(unpool, pool_params) {
  EACH_INDEX(index, p.count) {
    pixel at = pixel_at(index, p.down.large, p.across.large);
    stretch rows = windows_over(&p.down, at.y), columns = windows_over(&p.across, at.x);
    VALUE(T) sum = 0;
    for (int64_t y = rows.first; y < rows.end; y++) {
      for (int64_t x = columns.first; x < columns.end; x++) {
        int64_t window = (at.plane * p.down.small.value + y) * p.across.small.value + x;
        if (!p.winners) sum += IN(window) / divisor(&p, y, x);
        else if (p.winners[window] == at.y * p.across.large.value + at.x) sum += IN(window);
      }
    }
    OUT(index) = STORE(T, sum);
  }
}
