/* Convolution without a matrix of patches. A rectangle of the source is staged with its padding, split by the remainder
 * of each coordinate modulo the stride. Every tap then reads one contiguous run across the whole rectangle, at an
 * offset of its own, and those offsets are the steps of the matrix tile. A run also crosses the margin at the end of
 * each row; the results there are dropped. */
#ifndef TY_CPU_STAGE_H
#define TY_CPU_STAGE_H

#include "cpu/kernels.h"

/* Along one axis, result i and tap t meet the source at first + i * step + t * spacing. */
typedef struct ty_stage_axis {
  int64_t length, first, step, spacing, taps, results;

  /* Set by ty_stage_plan. */
  int64_t phases; /* how many remainders the taps have */
  int64_t margin; /* how far the last tap reaches past the last result */
  int64_t span;   /* results in a whole rectangle */
} ty_stage_axis;

typedef struct ty_stage {
  ty_stage_axis y, x;
  int64_t pitch, plane; /* the elements in a staged row, and in one phase of one channel */
  int64_t across, rectangles;
} ty_stage;

typedef struct ty_rectangle {
  int64_t top, left, rows, columns;
} ty_rectangle;

ty_stage_axis ty_stage_axis_of(const ty_window_axis *window, int64_t length, int64_t results);

/* Whether a tap of any of `count` results from `first` falls outside the source. */
bool ty_meets_padding(const ty_stage_axis *axis, int64_t first, int64_t count);

/* Chooses rectangles of about `pixels` results. */
void ty_stage_plan(ty_stage *stage, int64_t pixels);
ty_rectangle ty_stage_rectangle(const ty_stage *stage, int64_t number);

/* The elements that staging that many channels takes, with room for the tile to read a whole last vector. */
int64_t ty_stage_size(const ty_stage *stage, int64_t channels);

/* Where a tap's run starts. Taps are numbered row by row within a channel. */
int64_t ty_stage_tap_offset(const ty_stage *stage, int64_t channel, int64_t tap);

/* Stages planes of a packed image, from the one that is `first_plane` into it. The caller clears the padding. */
void ty_stage_fill(const ty_launch *launch, const ty_stage *stage, ty_rectangle rectangle, const ty_layout *image,
                   int64_t first_plane, int64_t channels, char *staged, ty_poller *poller);

int64_t ty_gcd(int64_t a, int64_t b);

/* Sizes that overflow stay too large to allocate. */
static inline int64_t ty_size_product(int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX / 2 : ty_min(product, INT64_MAX / 2);
}

#endif
