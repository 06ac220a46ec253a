/* Reductions. Every element is widened first, so a float32 sum loses nothing that float32 could show. */

#define WIDE_MOST (IS_FLOAT ? (wide)INFINITY : (wide)-1 > 0 ? (wide)UINT64_MAX : (wide)INT64_MAX)
#define WIDE_LEAST (IS_FLOAT ? (wide)-INFINITY : (wide)-1 > 0 ? (wide)0 : (wide)INT64_MIN)

INLINE wide neutral(ty_reducer reducer) {
  if (reducer == TY_REDUCE_MIN || reducer == TY_REDUCE_FIRST) return WIDE_MOST;
  return reducer == TY_REDUCE_MAX ? WIDE_LEAST : reducer == TY_REDUCE_PRODUCT;
}

INLINE wide merge(ty_reducer reducer, wide a, wide b) {
  wide lower = b < a ? b : a, higher = b > a ? b : a;
  switch (reducer) {
  case TY_REDUCE_PRODUCT: return a * b;
  case TY_REDUCE_MIN: return is_nan(b) ? b : lower;
  case TY_REDUCE_MAX: return is_nan(b) ? b : higher;
  case TY_REDUCE_FIRST: return lower;
  default: return a + b;
  }
}

INLINE wide term(ty_reducer reducer, wide x, wide center, wide index) {
  wide if_equal = x == center ? index : WIDE_MOST;
  if (reducer == TY_REDUCE_FIRST) return is_nan(x) ? index : if_equal;
  return reducer == TY_REDUCE_SQUARES ? (x - center) * (x - center) : x;
}

/* Enough independent chains to hide the latency of an addition. */
enum { CHAINS = VECTOR_BYTES / sizeof(wide) * 4, ROWS_AT_ONCE = 4 };

/* An extreme needs no widening, and a search can stop early. Both leave the last few elements to the caller. */
INLINE int64_t scan_vectors(ty_reducer reducer, wide *result, const scalar *x, int64_t length, wide center) {
  int64_t i = 0;
  if (reducer == TY_REDUCE_FIRST) {
    for (mask found = {0}; i + 4 * LANES <= length; i += 4 * LANES) {
      for (int k = 0; k < 4; k++) found |= (load(x + i + k * LANES) == K(center)) | nan_lanes(load(x + i + k * LANES));
      if (any(found)) break;
    }
    while (i + LANES <= length && !any((load(x + i) == K(center)) | nan_lanes(load(x + i)))) i += LANES;
    return i;
  }
  if (length < 4 * LANES) return 0;
  vector best[4] = {load(x), load(x), load(x), load(x)};
  mask has_nan = {0};
  for (; i + 4 * LANES <= length; i += 4 * LANES) {
    for (int chain = 0; chain < 4; chain++) {
      vector v = load(x + i + chain * LANES);
      best[chain] = reducer == TY_REDUCE_MAX ? greater(v, best[chain]) : lesser(v, best[chain]);
      has_nan |= nan_lanes(v);
    }
  }
  if (any(has_nan)) return 0;
  for (int chain = 1; chain < 4; chain++)
    best[0] = reducer == TY_REDUCE_MAX ? greater(best[0], best[chain]) : lesser(best[0], best[chain]);
  EACH_LANE *result = merge(reducer, *result, best[0][lane]);
  return i;
}

INLINE int64_t fold_in_chains(ty_reducer reducer, wide *result, const scalar *x, int64_t length, wide center) {
  if (length < CHAINS) return 0;
  wide chains[CHAINS];
  int64_t i = 0;
  for (int chain = 0; chain < CHAINS; chain++) chains[chain] = neutral(reducer);
  for (; i + CHAINS <= length; i += CHAINS) {
#pragma omp simd
    for (int chain = 0; chain < CHAINS; chain++)
      chains[chain] = merge(reducer, chains[chain], term(reducer, x[i + chain], center, 0));
  }
#pragma GCC unroll 8
  for (int half = CHAINS / 2; half; half /= 2)
    for (int chain = 0; chain < half; chain++) chains[chain] = merge(reducer, chains[chain], chains[chain + half]);
  *result = chains[0];
  return i;
}

INLINE wide fold_line(ty_reducer reducer, const scalar *x, int64_t length, int64_t step, wide center,
                      int64_t first_index) {
  bool compares = reducer == TY_REDUCE_MIN || reducer == TY_REDUCE_MAX || reducer == TY_REDUCE_FIRST;
  wide result = neutral(reducer);
  int64_t i = step != 1  ? 0
              : compares ? scan_vectors(reducer, &result, x, length, center)
                         : fold_in_chains(reducer, &result, x, length, center);
  for (; i < length && (reducer != TY_REDUCE_FIRST || result == WIDE_MOST); i++)
    result = merge(reducer, result, term(reducer, x[i * step], center, (wide)(first_index + i)));
  return result;
}

/* Folds `rows` rows from row i, with the columns in the lanes. */
INLINE void fold_across(ty_reducer reducer, const ty_fold *fold, int64_t i, int rows, int64_t column_stride) {
  wide *restrict accumulators = fold->accumulators, index = (wide)(fold->first_index + i);
  const wide *centers = fold->centers;
  const scalar *x = (const scalar *)fold->x + i * fold->step;
  int64_t columns = fold->columns, step = fold->step;
#pragma omp simd
  for (int64_t column = 0; column < columns; column++) {
    wide center = reducer >= TY_REDUCE_SQUARES ? centers[column] : 0;
    wide result = term(reducer, x[column * column_stride], center, index);
#pragma GCC unroll 8
    for (int row = 1; row < rows; row++)
      result = merge(reducer, result, term(reducer, x[column * column_stride + row * step], center, index + (wide)row));
    accumulators[column] = merge(reducer, accumulators[column], result);
  }
}

INLINE void fold_with(ty_reducer reducer, const ty_fold *fold) {
  int64_t i = 0;
  if (fold->column_stride == 1 && fold->columns >= 8) {
    for (; i + ROWS_AT_ONCE <= fold->length; i += ROWS_AT_ONCE) fold_across(reducer, fold, i, ROWS_AT_ONCE, 1);
    for (; i < fold->length; i++) fold_across(reducer, fold, i, 1, 1);
  } else if (fold->length < 8) {
    for (; i < fold->length; i++) fold_across(reducer, fold, i, 1, fold->column_stride);
  } else {
    wide *accumulators = fold->accumulators;
    for (int64_t column = 0; column < fold->columns; column++) {
      wide center = reducer >= TY_REDUCE_SQUARES ? ((const wide *)fold->centers)[column] : 0;
      const scalar *x = (const scalar *)fold->x + column * fold->column_stride;
      accumulators[column] = merge(reducer, accumulators[column],
                                   fold_line(reducer, x, fold->length, fold->step, center, fold->first_index));
    }
  }
}

#if IS_FLOAT
#define EACH_REDUCER(X) X(SUM) X(PRODUCT) X(MIN) X(MAX) X(SQUARES) X(FIRST)
#else
#define EACH_REDUCER(X) X(SUM) X(PRODUCT) X(MIN) X(MAX) X(FIRST)
#endif
#define DEFINE_FOLD(name) \
  static void fold_##name(const ty_fold *fold) { fold_with(TY_REDUCE_##name, fold); }
EACH_REDUCER(DEFINE_FOLD)

static void start_fold(ty_reducer reducer, void *accumulators, int64_t count) {
  wide start = neutral(reducer);
  for (int64_t i = 0; i < count; i++) ((wide *)accumulators)[i] = start;
}

static void cumsum(void *out, const void *x, int64_t length, int64_t columns, int64_t row_stride, ty_poller *poller) {
  enum { WIDTH = 512 };
  wide sums[WIDTH], sum = 0;
  TY_EACH_PIECE (poller, top, end, columns == 1 ? length : 0, 2)
    for (int64_t i = top; i < end; i++)
      ((total *)out)[i * row_stride] = (total)(sum += ((const scalar *)x)[i * row_stride]);
  for (int64_t first = 0; first < columns && columns > 1 && poller->reason == TY_OK; first += WIDTH) {
    int64_t width = ty_min(WIDTH, columns - first);
    start_fold(TY_REDUCE_SUM, sums, width);
    TY_EACH_PIECE (poller, top, end, length, 2 * (double)width)
      for (int64_t i = top, at = first + top * row_stride; i < end; i++, at += row_stride)
        for (int64_t j = 0; j < width; j++) ((total *)out)[at + j] = (total)(sums[j] += ((const scalar *)x)[at + j]);
  }
}

static void fill_folds(ty_typed_loops *typed) {
#define SET_FOLD(name) typed->fold[TY_REDUCE_##name] = fold_##name;
  EACH_REDUCER(SET_FOLD)
  typed->start_fold = start_fold;
  typed->cumsum = cumsum;
}
