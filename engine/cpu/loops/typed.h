/* All the loops of one dtype. Besides what scalar.h needs, the including file defines the types wide (what reductions
 * accumulate in) and total (what a sum is stored as). */
#include "cpu/loops/scalar.h"

#ifndef HAS_TILE
#define HAS_TILE IS_FLOAT
#endif

#include "cpu/loops/element.h"
#if !IS_BOOL
#include "cpu/loops/fold.h"
#include "cpu/loops/order.h"
#endif
#if HAS_TILE
#include "cpu/loops/tile.h"

#include "cpu/loops/dots.h"
#include "cpu/loops/small_products.h"
#endif
#if IS_FLOAT
#include "cpu/loops/distribution.h"
#include "cpu/loops/pixel_tile.h"
#include "cpu/loops/pool.h"
#include "cpu/loops/row.h"
#endif

#include "cpu/loops/indexed.h"

INLINE void add_element(size_t width, char *in_x, char *value) {
  (void)width;
  scalar *place = (scalar *)in_x;
  *place = IS_BOOL ? (scalar)((*place != 0) | (*(scalar *)value != 0)) : (scalar)(*place + *(scalar *)value);
}

INLINE void add_run(size_t width, char *in_x, char *values, int64_t count) {
#pragma omp simd
  for (size_t i = 0; i < (size_t)count; i++) add_element(width, in_x + i * width, values + i * width);
}

static void add_at(const ty_indexed *indexed) { walk_indexed(indexed, sizeof(scalar), add_element, add_run); }

static void fill_typed(ty_typed_loops *typed) {
  typed->lanes = LANES;
  fill_elements(typed);
  typed->add_at = add_at;
#if !IS_BOOL
  fill_folds(typed);
  typed->sort_keys = sort_keys;
#endif
#if HAS_TILE
  typed->tile = tile;
  typed->dots = dots;
  typed->short_dots = short_dots;
  typed->narrow_products = narrow_products;
#endif
#if IS_FLOAT
  typed->softmax = softmax;
  typed->normalize = normalize;
  typed->mask = mask_scores;
  typed->pixel_tile = pixel_tile;
  typed->finish_pixels = finish_pixels;
  typed->pool = pool;
  typed->uniform = uniform;
  typed->normal = normal;
#endif
}
