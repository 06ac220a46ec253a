/* The least or greatest element, and where the first one is. NaN counts as both. `is_max` is a constant in each use. */

#define MOST_SCALAR (IS_FLOAT ? (scalar)INFINITY : (scalar)(UINT64_MAX >> (64 - 8 * sizeof(scalar) + IS_SIGNED)))
#define LEAST_SCALAR (IS_FLOAT ? (scalar)-INFINITY : IS_SIGNED ? (scalar)(-MOST_SCALAR - 1) : (scalar)0)

/* Blocks and bands are numbered in lanes, so even a byte must be able to count them. */
enum { BLOCK_VECTORS = 4, BLOCK = BLOCK_VECTORS * LANES, BAND_ROWS = 16 };
_Static_assert(TY_LONGEST_FOLD / BLOCK < (sizeof(scalar) == 1 ? UINT8_MAX : 1 << 24), "a lane numbers the blocks");

/* Starts to fetch the stretch of a line that comes well after this one, which the hardware alone does too late. */
INLINE void fetch_ahead(const scalar *x, size_t count) {
  enum { DISTANCE = 2048, CACHE_LINE = 64 };
  for (size_t at = 0; at < count * sizeof *x; at += CACHE_LINE)
    __builtin_prefetch((const char *)x + DISTANCE + at, 0, 2);
}

/* b if either is NaN. */
INLINE vector extreme(bool is_max, vector a, vector b) { return is_max ? greater(a, b) : lesser(a, b); }

/* Whether v would take the place of `best`. */
INLINE mask displaces(bool is_max, vector v, vector best) {
  return ~((is_max ? v <= best : v >= best) | nan_lanes(best));
}

/* Gives the result in every lane. */
INLINE vector lane_extreme(bool is_max, vector v) {
#pragma GCC unroll 8
  for (int half = LANES / 2; half; half /= 2) {
    vector other;
#pragma GCC unroll 64
    EACH_LANE other[lane] = v[lane ^ half];
    v = extreme(is_max, v, other);
  }
  return v;
}

INLINE void offer(bool is_max, const ty_fold *fold, int64_t column, scalar value, int64_t i) {
  scalar *best = (scalar *)fold->accumulators + column;
  if ((is_max ? value <= *best : value >= *best) || is_nan(*best)) return;
  *best = value;
  if (fold->positions) fold->positions[column] = fold->first_index + i;
}

static void offer_each(bool is_max, const ty_fold *fold, int64_t column) {
  const scalar *x = (const scalar *)fold->x + column * fold->column_stride;
  for (int64_t i = 0; i < fold->length; i++) offer(is_max, fold, column, x[i * fold->step], i);
}

/* The block's vectors stop at `last`, where they overlap. */
INLINE vector block_extreme(bool is_max, const scalar *x, int64_t last, mask *has_nan) {
  vector v[BLOCK_VECTORS];
  for (int k = 0; k < BLOCK_VECTORS; k++) *has_nan |= nan_lanes(v[k] = load(x + ty_min(k * LANES, last)));
  return extreme(is_max, extreme(is_max, v[0], v[1]), extreme(is_max, v[2], v[3]));
}

/* Where a block first has the value. A branch would be as good as random. */
INLINE int64_t find_in_block(const scalar *x, int64_t last, vector value) {
  vector found = K(BLOCK - 1);
  for (int k = BLOCK_VECTORS - 1; k >= 0; k--) {
    int64_t start = ty_min(k * LANES, last);
    found = pick(load(x + start) == value, lane_numbers() + K(start), found);
  }
  return (int64_t)lane_extreme(false, found)[0];
}

/* For a contiguous line of at least a vector. Each lane notes the block that last improved it. */
INLINE void extreme_along(bool is_max, bool locates, const ty_fold *fold, int64_t column) {
  const scalar *x = (const scalar *)fold->x + column * fold->column_stride;
  int64_t length = fold->length, last = ty_min(length, BLOCK) - LANES, start = 0;
  mask has_nan = {0};
  vector best = block_extreme(is_max, x, last, &has_nan), number = K(0), best_number = K(0);
  for (int64_t i = BLOCK; i < length; i += BLOCK) {
    fetch_ahead(x + i, BLOCK);
    vector v = block_extreme(is_max, x + ty_min(i, length - BLOCK), BLOCK, &has_nan);
    best_number = pick(is_max ? v > best : v < best, number += 1, best_number);
    best = extreme(is_max, v, best);
  }
  if (any(has_nan)) {
    offer_each(is_max, fold, column);
    return;
  }
  vector result = lane_extreme(is_max, best);
  if (locates && length > BLOCK)
    start = ty_min((int64_t)lane_extreme(false, pick(best == result, best_number, number))[0] * BLOCK, length - BLOCK);
  offer(is_max, fold, column, result[0], locates ? start + find_in_block(x + start, last, result) : 0);
}

/* Some rows of a vector of contiguous columns. Doing a column twice changes nothing. */
INLINE void extreme_across(bool is_max, bool locates, const ty_fold *fold, int64_t top, int64_t column) {
  const scalar *x = (const scalar *)fold->x + top * fold->step + column;
  vector best = load((scalar *)fold->accumulators + column), number = K(0), best_number = K(0);
  for (int64_t rows = ty_min(BAND_ROWS, fold->length - top); rows; rows--, x += fold->step) {
    vector v = load(x);
    if (locates) best_number = pick(displaces(is_max, v, best), number += 1, best_number);
    best = pick(nan_lanes(v), v, extreme(is_max, v, best));
  }
  store((scalar *)fold->accumulators + column, best);
  if (!locates) return;
  scalar numbers[LANES];
  store(numbers, best_number);
  int64_t *positions = fold->positions + column, before = fold->first_index + top - 1;
#pragma omp simd
  EACH_LANE {
    int64_t row = (int32_t)numbers[lane], moves = -(int64_t)(row != 0);
    positions[lane] = (moves & (before + row)) | (~moves & positions[lane]);
  }
}

INLINE void find_extremes(bool is_max, bool locates, const ty_fold *given) {
  ty_fold fold = *given; /* a copy, which no store can change */
  if (fold.step == 1 && fold.length >= LANES)
    for (int64_t column = 0; column < fold.columns; column++) extreme_along(is_max, locates, &fold, column);
  else if (fold.column_stride == 1 && fold.columns >= LANES)
    for (int64_t top = 0; top < fold.length; top += BAND_ROWS)
      for (int64_t column = 0; column < fold.columns; column += LANES)
        extreme_across(is_max, locates, &fold, top, ty_min(column, fold.columns - LANES));
  else
    for (int64_t column = 0; column < fold.columns; column++) offer_each(is_max, given, column);
}

static void start_extremes(ty_reducer reducer, void *accumulators, int64_t count) {
  scalar worst = (scalar)(reducer == TY_REDUCE_MAX ? LEAST_SCALAR : MOST_SCALAR);
  for (int64_t i = 0; i < count; i++) ((scalar *)accumulators)[i] = worst;
}
