/* The innermost loops. cpu/loops/ is compiled once for each instruction set, and each build fills one of these tables.
 * Strides and steps count elements. */
#ifndef TY_CPU_LOOPS_H
#define TY_CPU_LOOPS_H

#include "core/base.h"
#include "ops/elementwise.h"
#include "ops/window.h"

/* Operand i is one element if bit i of `scalars` is set. `out` may be an operand. Gives null, or why it refused. */
typedef const char *ty_element_loop(void *out, const void *const operands[3], unsigned scalars, int64_t count);

typedef void ty_convert_loop(void *out, const void *in, int64_t count);

typedef enum ty_reducer {
  TY_REDUCE_SUM,
  TY_REDUCE_PRODUCT,
  TY_REDUCE_MIN,
  TY_REDUCE_MAX,
  /* The rest are sums of something else, for floats only. */
  TY_REDUCE_SQUARES, /* of the distances from the center */
  TY_REDUCE_SIZES,   /* float32 only */
  TY_REDUCERS
} ty_reducer;

/* An extreme is kept in the elements' dtype. The other accumulators and the centers are double, int64_t or uint64_t. */
static inline bool ty_is_extreme(ty_reducer reducer) { return reducer == TY_REDUCE_MIN || reducer == TY_REDUCE_MAX; }

enum { TY_LONGEST_FOLD = 4096 }; /* with positions */

/* Folds x[column * column_stride + i * step], for i below length, into accumulators[column]. It is fast if one of the
 * two strides is 1 and that side fills a vector. */
typedef struct ty_fold {
  void *accumulators;
  const void *centers, *x;
  int64_t columns, column_stride, length, step;
  int64_t *positions; /* or null. An element that becomes a column's extreme puts first_index + i there */
  int64_t first_index;
  bool is_in_memory; /* x is part of one stretch that is too long for the caches */
} ty_fold;

enum { TY_TILE_ROWS = 6, TY_TILE_VECTORS = 2 };

/* How many of the rows that are left go in the next tile. Fewer than four cannot keep the multipliers busy. */
static inline int ty_strip_rows(int64_t left) {
  return (int)(left <= TY_TILE_ROWS ? left : left < TY_TILE_ROWS + 4 ? 4 : TY_TILE_ROWS);
}

typedef struct ty_tile_step {
  int64_t a, b;
} ty_tile_step;

/* The commonest epilogues, which a tile of floats does in this order before it stores its sums. */
typedef struct ty_finish {
  const void *bias;   /* one value a column, or null */
  const void *addend; /* lies as c does, or null */
  bool rectifies;
} ty_finish;

/* c[row][column] is the sum over the steps of a[row][step.a] * b[step.b + column], where b's columns come in panels of
 * TY_TILE_VECTORS vectors and the last vector is read whole. The offsets let one tile read matrices and images alike.
 */
typedef struct ty_tile {
  const void *a[TY_TILE_ROWS], *b;
  const ty_tile_step *steps; /* or null, if they are the multiples of `stride` */
  ty_tile_step stride;
  const void *ahead; /* without `steps`: memory to start fetching, that many bytes further at each step */
  int64_t ahead_step;
  int64_t depth, panel_stride;
  void *c;
  int64_t c_stride, columns;
  int rows;
  bool accumulates; /* starts from c */
  const void *bias; /* otherwise from zero or, with `steps`, from these: one value a row */
  ty_finish finish;
} ty_tile;

/* Nanoseconds, for polling. */
static inline double ty_tile_time(const ty_tile *tile) { return 0.25 * (double)(tile->depth * (tile->columns + 16)); }

/* A rectangle of elements. */
typedef struct ty_block {
  void *data;
  int64_t row_stride, step;
} ty_block;

enum { TY_WIDEST_PANEL = TY_TILE_VECTORS * 16 };

/* What a loop keeps its sums within, as it stores them. */
typedef struct ty_bounds {
  bool apply;
  double lowest, highest;
} ty_bounds;

/* out[i][column] is the sum over k of source[pixels[i] + steps[k]] * weights[k][column], for one panel of columns, in
 * whole vectors. If it is depthwise, each column reads the source that many elements further on. */
typedef struct ty_pixel_tile {
  const void *source, *weights;
  const int64_t *pixels, *steps;
  int64_t count, depth, columns;
  const void *bias; /* what each column starts from, or null to go on from `out` */
  void *out;
  int64_t out_stride;
  bool is_depthwise;
  ty_bounds bounds;
} ty_pixel_tile;

static inline double ty_pixel_tile_time(const ty_pixel_tile *t) {
  return 0.5 * (double)((t->depth + 4) * (t->count + 24));
}

/* What follows a pixel tile in most networks: (out - center) * scale + bias + addend, kept within bounds. The first
 * three have a value for each column, the addend lies as `out` does, and any may be null. */
typedef struct ty_pixel_finish {
  const void *center, *scale, *bias, *addend;
  double lowest, highest;
} ty_pixel_finish;

#define TY_IN_PADDING INT64_MIN

/* out[i][channel] is the bias, or 0, plus the sum over k of source[i * source_stride + steps[k] + channel] times the
 * weight of that tap and channel. The weights are in panels, and the channels fill whole vectors. */
typedef struct ty_depthwise_run {
  void *out;
  const void *source, *weights, *bias;
  const int64_t *steps; /* each an offset, or TY_IN_PADDING */
  int64_t count, taps, channels, source_stride;
  ty_bounds bounds;
} ty_depthwise_run;

typedef enum ty_pooling {
  TY_POOL_MAX,
  TY_POOL_POSITIONS, /* float64 only */
  TY_POOL_AVERAGE,
  TY_UNPOOL_MAX,
  TY_UNPOOL_AVERAGE
} ty_pooling;

/* Each pixel is a vector that holds one value from each of several planes. `large` and `spread` start at the row
 * first_large_row, and `small` at first_row, and their pixels are `pixel_step` vectors apart. Unpooling reads `small`
 * and adds to `spread`. */
typedef struct ty_pool {
  ty_pooling mode;
  ty_window_axis window[2];
  bool counts_padding;
  int64_t height, width, small_width, first_large_row, first_row, end_row, pixel_step;
  const void *large;
  void *small, *spread;
  ty_poller *poller;
} ty_pool;

typedef enum ty_softmax_form { TY_SOFTMAX, TY_MASKED_SOFTMAX, TY_LOG_SOFTMAX } ty_softmax_form;

typedef struct ty_sort_item {
  int64_t key, index;
} ty_sort_item;

/* Pairs each element of `values` with that of x which is (place - origin) * place_stride past its own. */
typedef struct ty_indexed {
  ty_block x, places, values;
  int64_t origin, place_stride, rows, columns;
} ty_indexed;

/* Each of a few rows times each of `count` others. For float32 those may be float16 or bfloat16, or int8 with a scale
 * for each TY_SCALED_GROUP elements. The last vector read ends with the depth, so a short one reaches back before it.
 */
typedef struct ty_dots {
  void *out;
  const void *row, *others;
  ty_dtype others_dtype;
  int64_t stride, count, depth;
  const float *scales;
  int64_t rows, row_stride, out_stride;
} ty_dots;

/* A run of small products. The results follow each other, packed. */
typedef struct ty_small_products {
  void *c;
  const void *a, *b;
  ty_tile_step next_product, next_term;
  int64_t next_row, next_column; /* of a, and of b */
  int64_t count, rows, columns, depth;
  ty_finish finish;
} ty_small_products;

enum { TY_NARROW_DEPTH = 16, TY_SCALED_GROUP = 32, TY_WINOGRAD_POINTS = 16 };

/* The loops of one dtype. Those that are not their own ty_arithmetic_dtype have only some, or none. */
typedef struct ty_typed_loops {
  int64_t lanes;
  ty_element_loop *element[TY_ELEMENT_LOOPS];
  ty_element_loop *test[TY_ELEMENT_LOOPS]; /* for an op that gives bool: the same, but storing bytes */
  void (*start_fold)(ty_reducer reducer, void *accumulators, int64_t count);
  void (*fold[TY_REDUCERS])(const ty_fold *fold);

  /* Running sums along the middle axis. The result has the dtype of a sum. */
  void (*cumsum)(void *out, const void *x, int64_t planes, int64_t length, int64_t columns, ty_poller *poller);

  /* Keys in the order of the values, or its reverse. Keeps those up to last_key, and gives how many they are. */
  int64_t (*sort_keys)(ty_sort_item *items, const void *x, int64_t first, int64_t end, bool reversed, int64_t last_key);
  void (*add_at)(const ty_indexed *indexed);

  /* Floats and int64. */
  void (*tile)(const ty_tile *tile);
  void (*dots)(const ty_dots *dots);
  void (*short_dots)(const ty_small_products *products);      /* of one row, with contiguous terms and no finish */
  void (*narrow_products)(const ty_small_products *products); /* up to a vector wide and TY_NARROW_DEPTH deep */

  /* Floats. `out` may be x. */
  void (*softmax)(void *out, const void *x, int64_t rows, int64_t length, ty_softmax_form form);
  void (*normalize)(void *out, const void *x, const void *weight, const void *bias, int64_t rows, int64_t length,
                    double eps, bool centers);
  void (*mask)(void *scores, const void *mask, bool is_bool, int64_t step, int64_t count); /* hides, or adds */
  void (*pixel_tile)(const ty_pixel_tile *tile);
  void (*finish_pixels)(const ty_pixel_tile *tile, const ty_pixel_finish *finish);
  void (*pool)(const ty_pool *pool);

  /* float32. A group is TY_SCALED_GROUP values. */
  void (*dequantize)(void *out, const int8_t *values, const float *scales, int64_t groups);
  void (*depthwise)(const ty_depthwise_run *run);

  /* Winograd's transforms, in float32: of a panel's nine taps, of one patch, and to one row of patches' results. The
   * elements of the blocks are pixels, whose channels are read and written in whole vectors. */
  void (*winograd_weights)(float *out, int64_t point_stride, const float *taps);
  void (*winograd_spread)(float *out, int64_t point_stride, ty_block pixels, int64_t channels);
  void (*winograd_gather)(ty_block pixels, int64_t rows, int64_t columns, int64_t channels, const float *products,
                          int64_t point_stride, const float *bias);

  /* Turn random bits, one element's width each, into numbers in place. `count` is a multiple of TY_RANDOM_GROUP. */
  void (*uniform)(void *values, int64_t count, int precision);
  void (*normal)(void *values, int64_t count);
} ty_typed_loops;

enum { TY_RANDOM_GROUP = 64, TY_RANKED_GROUP = 64 };

/* The loops that only move elements of one width. */
typedef struct ty_moving_loops {
  void (*copy)(ty_block to, ty_block from, int64_t rows, int64_t columns);
  void (*read_at)(const ty_indexed *indexed);
  void (*write_at)(const ty_indexed *indexed);
} ty_moving_loops;

typedef struct ty_loops {
  ty_typed_loops typed[TY_DTYPE_COUNT];
  ty_moving_loops moving[sizeof(int64_t) + 1]; /* by width */

  /* [from][to]. float16 and bfloat16 convert only to and from float32. */
  ty_convert_loop *convert[TY_DTYPE_COUNT][TY_DTYPE_COUNT];

  /* Whether every position is from `least` to `most`. */
  bool (*are_within)(const int64_t *positions, int64_t count, int64_t least, int64_t most);

  /* How many of the keys are less than each. Both arrays have room for a multiple of TY_RANKED_GROUP. */
  void (*rank)(int32_t *ranks, const int32_t *keys, int64_t count);

  /* Philox4x32-10: four words for each of `count` blocks, a multiple of TY_RANDOM_GROUP / 4. */
  void (*random_blocks)(uint32_t *words, uint64_t seed, uint64_t counter, uint64_t first_block, int64_t count);
} ty_loops;

void ty_fill_loops_baseline(ty_loops *loops);
void ty_fill_loops_avx2(ty_loops *loops);
void ty_fill_loops_avx512(ty_loops *loops);

#endif
