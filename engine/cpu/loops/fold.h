/* Sums and products. Every element is widened first, so a float32 sum loses nothing that float32 could show. */
#include "cpu/loops/extremes.h"

#define MERGE(reducer, a, b) ((reducer) == TY_REDUCE_PRODUCT ? (a) * (b) : (a) + (b))
#define TERM(reducer, x, center) ((reducer) == TY_REDUCE_SQUARES ? ((x) - (center)) * ((x) - (center)) : (x))

INLINE wide widened(ty_reducer reducer, scalar x) {
  return reducer == TY_REDUCE_SIZES ? (wide)__builtin_fabs((double)x) : (wide)x;
}

/* Enough independent chains to hide the latency of an addition. */
enum { CHAINS = 4, ROWS_AT_ONCE = 4 };
#define WIDE_LANES ((int64_t)(VECTOR_BYTES / sizeof(wide)))

#if IS_FLOAT
typedef wide wide_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t wide_mask __attribute__((vector_size(VECTOR_BYTES)));

INLINE wide_vector terms_at(ty_reducer reducer, const scalar *x, wide center) {
  wide_vector v;
#pragma GCC unroll 8
  for (int lane = 0; lane < WIDE_LANES; lane++) v[lane] = x[lane];
  if (reducer == TY_REDUCE_SIZES) return (wide_vector)((wide_mask)v & INT64_MAX);
  return TERM(reducer, v, center);
}

/* Fetches a line of the next stretch of memory for each of x's own, from each of its pages in turn. A core reads
 * several streams faster than one, but for data that is in cache this only costs time. */
INLINE void fetch_in_streams(const scalar *x) {
  enum { CACHE_LINE = 64, PAGE = 4096, STREAMS = 4, STRETCH = STREAMS * PAGE };
  for (size_t at = 0; at < CHAINS * WIDE_LANES * sizeof *x; at += CACHE_LINE) {
    size_t within = ((uintptr_t)x + at) % STRETCH, line = within / CACHE_LINE;
    size_t next = STRETCH + line % STREAMS * PAGE + line / STREAMS * CACHE_LINE;
    __builtin_prefetch((const char *)x + at + (next - within), 0, 2);
  }
}

/* For at least WIDE_LANES elements. The last vector ends with the line, and drops the lanes that others cover. */
INLINE wide fold_contiguous(ty_reducer reducer, const scalar *x, int64_t length, wide center, bool streams) {
  wide_vector neutral = (wide)(reducer == TY_REDUCE_PRODUCT) - (wide_vector){0};
  wide_mask is_new;
  for (int lane = 0; lane < WIDE_LANES; lane++) is_new[lane] = lane;
  is_new = is_new >= (-length & (WIDE_LANES - 1));
  wide_mask last = (wide_mask)terms_at(reducer, x + length - WIDE_LANES, center);
  wide_vector chains[CHAINS] = {neutral, neutral, neutral,
                                (wide_vector)((is_new & last) | (~is_new & (wide_mask)neutral))};
  int64_t i = 0;
  for (; i + CHAINS * WIDE_LANES < length; i += CHAINS * WIDE_LANES) {
    if (streams) fetch_in_streams(x + i);
    else fetch_ahead(x + i, CHAINS * WIDE_LANES);
    for (int k = 0; k < CHAINS; k++)
      chains[k] = MERGE(reducer, chains[k], terms_at(reducer, x + i + k * WIDE_LANES, center));
  }
  for (int k = 0; k < CHAINS - 1; k++, i += WIDE_LANES)
    if (i + WIDE_LANES < length) chains[k] = MERGE(reducer, chains[k], terms_at(reducer, x + i, center));
  wide_vector all = MERGE(reducer, MERGE(reducer, chains[0], chains[1]), MERGE(reducer, chains[2], chains[3]));
#pragma GCC unroll 4
  for (int half = WIDE_LANES / 2; half; half /= 2) {
    wide_vector other;
#pragma GCC unroll 8
    for (int lane = 0; lane < WIDE_LANES; lane++) other[lane] = all[lane ^ half];
    all = MERGE(reducer, all, other);
  }
  return all[0];
}
#else
/* The order does not matter, so the compiler chooses it. The sum of 256 bytes fits 16 bits. */
INLINE wide fold_contiguous(ty_reducer reducer, const scalar *x, int64_t length, wide center, bool streams) {
  (void)center, (void)streams;
  wide result = reducer == TY_REDUCE_PRODUCT;
  if (sizeof(scalar) > 1 || reducer == TY_REDUCE_PRODUCT) {
    for (int64_t i = 0; i < length; i++) result = MERGE(reducer, result, (wide)x[i]);
    return result;
  }
  for (int64_t first = 0; first < length; first += 256) {
    uint16_t sum = 0;
    for (int64_t i = first; i < ty_min(first + 256, length); i++) sum += (uint16_t)x[i];
    result += sum;
  }
  return result;
}
#endif

INLINE wide fold_line(ty_reducer reducer, const scalar *x, int64_t length, int64_t step, wide center, bool streams) {
  if (step == 1 && length >= WIDE_LANES) return fold_contiguous(reducer, x, length, center, streams);
  wide result = reducer == TY_REDUCE_PRODUCT;
  for (; length; length--, x += step) result = MERGE(reducer, result, TERM(reducer, widened(reducer, *x), center));
  return result;
}

/* Folds `rows` rows from row i, with contiguous columns in the lanes. */
INLINE void fold_across(ty_reducer reducer, const ty_fold *fold, int64_t i, int rows) {
  wide *restrict accumulators = fold->accumulators;
  const wide *centers = fold->centers;
  const scalar *x = (const scalar *)fold->x + i * fold->step;
  int64_t columns = fold->columns, step = fold->step;
#pragma omp simd
  for (int64_t column = 0; column < columns; column++) {
    wide center = reducer == TY_REDUCE_SQUARES ? centers[column] : 0,
         result = TERM(reducer, widened(reducer, x[column]), center);
#pragma GCC unroll 8
    for (int row = 1; row < rows; row++)
      result = MERGE(reducer, result, TERM(reducer, widened(reducer, x[column + row * step]), center));
    accumulators[column] = MERGE(reducer, accumulators[column], result);
  }
}

INLINE void fold_with(ty_reducer reducer, const ty_fold *fold) {
  if (fold->column_stride == 1 && fold->columns >= WIDE_LANES) {
    int64_t i = 0;
    for (; i + ROWS_AT_ONCE <= fold->length; i += ROWS_AT_ONCE) fold_across(reducer, fold, i, ROWS_AT_ONCE);
    for (; i < fold->length; i++) fold_across(reducer, fold, i, 1);
    return;
  }
  const scalar *x = fold->x;
  wide *accumulators = fold->accumulators;
  bool streams = reducer == TY_REDUCE_SUM && fold->is_in_memory;
  for (int64_t column = 0; column < fold->columns; column++, x += fold->column_stride) {
    wide center = reducer == TY_REDUCE_SQUARES ? ((const wide *)fold->centers)[column] : 0;
    accumulators[column] =
        MERGE(reducer, accumulators[column], fold_line(reducer, x, fold->length, fold->step, center, streams));
  }
}

static void fold_SUM(const ty_fold *fold) { fold_with(TY_REDUCE_SUM, fold); }
static void fold_PRODUCT(const ty_fold *fold) { fold_with(TY_REDUCE_PRODUCT, fold); }
#if IS_FLOAT
static void fold_SQUARES(const ty_fold *fold) { fold_with(TY_REDUCE_SQUARES, fold); }
#endif
#if IS_FLOAT && SCALAR_BITS == 32
static void fold_SIZES(const ty_fold *fold) { fold_with(TY_REDUCE_SIZES, fold); }
#endif

static void fold_MIN(const ty_fold *fold) {
  if (fold->positions) find_extremes(false, true, fold);
  else find_extremes(false, false, fold);
}

static void fold_MAX(const ty_fold *fold) {
  if (fold->positions) find_extremes(true, true, fold);
  else find_extremes(true, false, fold);
}

static void start_fold(ty_reducer reducer, void *accumulators, int64_t count) {
  if (ty_is_extreme(reducer)) start_extremes(reducer, accumulators, count);
  else
    for (int64_t i = 0; i < count; i++) ((wide *)accumulators)[i] = reducer == TY_REDUCE_PRODUCT;
}

/* Each sum waits for the one before, so lines go several at a time. `lines` is a constant. */
INLINE void cumsum_lines(total *out, const scalar *x, int lines, int64_t line_stride, int64_t length, int64_t step,
                         ty_poller *poller) {
  wide sums[CHAINS] = {0};
  TY_EACH_PIECE (poller, first, end, length, 2 * lines)
    for (int64_t at = first * step; at < end * step; at += step)
      for (int k = 0; k < lines; k++) out[at + k * line_stride] = (total)(sums[k] += x[at + k * line_stride]);
}

static void cumsum_columns(total *out, const scalar *x, int64_t length, int64_t columns, ty_poller *poller) {
  enum { WIDTH = 512 };
  wide sums[WIDTH];
  for (int64_t first = 0; first < columns && poller->reason == TY_OK; first += WIDTH) {
    int64_t width = ty_min(WIDTH, columns - first);
    start_fold(TY_REDUCE_SUM, sums, width);
    TY_EACH_PIECE (poller, top, end, length, 2 * (double)width)
      for (int64_t i = top, at = first + top * columns; i < end; i++, at += columns)
        for (int64_t j = 0; j < width; j++) out[at + j] = (total)(sums[j] += x[at + j]);
  }
}

static void cumsum(void *result, const void *input, int64_t planes, int64_t length, int64_t columns,
                   ty_poller *poller) {
  total *out = result;
  const scalar *x = input;
  int64_t size = length * columns;
  for (int64_t plane = 0, lines; plane < planes && poller->reason == TY_OK; plane += lines) {
    int64_t at = plane * size;
    lines = columns < CHAINS && planes - plane >= CHAINS ? CHAINS : 1;
    if (columns > 1 && lines == 1) cumsum_columns(out + at, x + at, length, columns, poller);
    else if (lines == 1) cumsum_lines(out + at, x + at, 1, 0, length, 1, poller);
    else
      for (int64_t j = at; j < at + columns; j++) cumsum_lines(out + j, x + j, CHAINS, size, length, columns, poller);
  }
}

static void fill_folds(ty_typed_loops *typed) {
  typed->fold[TY_REDUCE_SUM] = fold_SUM;
  typed->fold[TY_REDUCE_PRODUCT] = fold_PRODUCT;
  typed->fold[TY_REDUCE_MIN] = fold_MIN;
  typed->fold[TY_REDUCE_MAX] = fold_MAX;
#if IS_FLOAT
  typed->fold[TY_REDUCE_SQUARES] = fold_SQUARES;
#endif
#if IS_FLOAT && SCALAR_BITS == 32
  typed->fold[TY_REDUCE_SIZES] = fold_SIZES;
#endif
  typed->start_fold = start_fold;
  typed->cumsum = cumsum;
}
