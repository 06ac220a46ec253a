/* softmax and normalization of one contiguous row. */

/* Partial sums in `scalar` cover no more than this many elements. */
enum { SUM_RUN = 1024, SHORT_ROW = LANES < 16 ? 15 : LANES - 1 };

/* Passes over NaN, which reaches the result through the sum. */
INLINE scalar row_most(const scalar *x, int64_t length) {
  vector last = greater(load(x + length - LANES), K(-INFINITY)), most[4] = {last, last, last, last};
  int64_t i = 0;
  for (; i + 4 * LANES <= length; i += 4 * LANES)
    for (int chain = 0; chain < 4; chain++) most[chain] = greater(load(x + i + chain * LANES), most[chain]);
  for (; i + LANES < length; i += LANES) most[0] = greater(load(x + i), most[0]);
  return lane_extreme(true, greater(greater(most[0], most[1]), greater(most[2], most[3])))[0];
}

/* Adds up exp(x - most) as far as `end`, in whole vectors, and stores each term if `out` is not null. Meanwhile the
 * next row is fetched, since the other two passes have nothing to do while they wait. */
INLINE double sum_powers(scalar *out, const scalar *x, int64_t end, int64_t length, scalar most, vector run) {
  double sum = 0;
  for (int64_t i = 0; i < end; run = K(0)) {
#pragma GCC unroll 2
    for (int64_t run_end = ty_min(i + SUM_RUN, end); i < run_end; i += LANES) {
      __builtin_prefetch(x + length + i, 0, 2);
      if (out) __builtin_prefetch(out + length + i, 1, 2);
      vector power = exp_to_one(load(x + i) - most);
      if (out) store(out + i, power);
      run += power;
    }
    sum += lane_sum(run);
  }
  return sum + (end ? 0 : lane_sum(run));
}

/* The last vector ends with the row, so it may overlap the one before. It is read first, in case `out` is x. */
INTERLEAVED static void softmax_row(scalar *out, const scalar *x, int64_t length, ty_softmax_form form) {
  scalar most = row_most(x, length);
  if (form == TY_MASKED_SOFTMAX && most == -INFINITY) most = 0;
  int64_t last = length - LANES, end = (last + LANES - 1) & -LANES;
  vector shifted = load(x + last) - most, power = exp_to_one(shifted);
  vector counted = pick(lane_numbers() >= K(end - last), power, K(0));
  if (form == TY_LOG_SOFTMAX) {
    scalar log_sum = (scalar)__builtin_log(sum_powers(NULL, x, end, length, most, counted));
    for (int64_t i = 0; i < end; i += LANES) store(out + i, (load(x + i) - most) - log_sum);
    store(out + last, shifted - log_sum);
  } else {
    double sum = sum_powers(out, x, end, length, most, counted);
    scalar scale = sum == 0 ? 0 : (scalar)(1 / sum);
#pragma GCC unroll 2
    for (int64_t i = 0; i < end; i += LANES) store(out + i, load(out + i) * scale);
    store(out + last, power * scale);
  }
}

/* A short row is mostly waiting for one step after another, so these go one to a lane. */
static void softmax_short_rows(scalar *out, const scalar *x, int64_t rows, int64_t length, ty_softmax_form form) {
  vector columns[SHORT_ROW], most = K(-INFINITY), sum = K(0);
  EACH_LANE for (int64_t i = 0; i < length; i++)((scalar *)&columns[i])[lane] = x[ty_min(lane, rows - 1) * length + i];
  for (int64_t i = 0; i < length; i++) most = greater(columns[i], most);
  if (form == TY_MASKED_SOFTMAX) most = pick(most == K(-INFINITY), K(0), most);
  for (int64_t i = 0; i < length; i++) {
    vector power = exp_to_one(columns[i] -= most);
    if (form != TY_LOG_SOFTMAX) columns[i] = power;
    sum += power;
  }
  vector scale = form == TY_LOG_SOFTMAX ? (vector)log(sum) : pick(sum == K(0), K(0), 1 / sum);
  for (int64_t i = 0; i < length; i++) columns[i] = form == TY_LOG_SOFTMAX ? columns[i] - scale : columns[i] * scale;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0; i < length; i++) out[row * length + i] = ((const scalar *)&columns[i])[row];
}

static void softmax(void *out, const void *x, int64_t rows, int64_t length, ty_softmax_form form) {
  for (int64_t row = 0; row < rows; row += length <= SHORT_ROW ? LANES : 1) {
    scalar *to = (scalar *)out + row * length;
    const scalar *from = (const scalar *)x + row * length;
    if (length <= SHORT_ROW) softmax_short_rows(to, from, ty_min(LANES, rows - row), length, form);
    else softmax_row(to, from, length, form);
  }
}

static void mask_scores(void *row, const void *hiding, bool is_bool, int64_t step, int64_t count) {
  scalar *scores = row;
  if (is_bool)
    for (int64_t i = 0; i < count; i++) scores[i] = ((const uint8_t *)hiding)[i * step] ? scores[i] : -INFINITY;
  else
    for (int64_t i = 0; i < count; i++) scores[i] += ((const scalar *)hiding)[i * step];
}

INLINE void scale_row(scalar *out, const scalar *x, const scalar *weight, const scalar *bias, int64_t length,
                      double mean, scalar scale) {
  /* The mean in two parts keeps its precision far from zero. */
  scalar high = (scalar)mean, low = (scalar)(mean - high);
#define SCALED(read, i) \
  ((read(x + (i)) - high - low) * scale * (weight ? read(weight + (i)) : one) + (bias ? read(bias + (i)) : zero))
  if (length < LANES) {
    scalar one = 1, zero = (scalar)-0.0;
    for (int64_t i = 0; i < length; i++) out[i] = SCALED(*, i);
    return;
  }
  vector one = K(1), zero = K(-0.0), last = SCALED(load, length - LANES);
  for (int64_t i = 0; i + LANES < length; i += LANES) store(out + i, SCALED(load, i));
  store(out + length - LANES, last);
}

/* Each step waits for the one before, so short rows take it together. */
static void normalize(void *out, const void *input, const void *weight, const void *bias, int64_t rows, int64_t length,
                      double eps, bool centers) {
  enum { MOST_ROWS = 32, CACHED = 1024 };
  int64_t together = ty_max(1, ty_min(MOST_ROWS, CACHED / length));
  for (int64_t top = 0; top < rows; top += together) {
    const scalar *x = (const scalar *)input + top * length;
    int64_t count = ty_min(together, rows - top);
    double means[MOST_ROWS], scales[MOST_ROWS];
    for (int64_t row = 0; row < count; row++)
      means[row] = centers ? fold_line(TY_REDUCE_SUM, x + row * length, length, 1, 0, false) / (double)length : 0;
    for (int64_t row = 0; row < count; row++)
      scales[row] = fold_line(TY_REDUCE_SQUARES, x + row * length, length, 1, means[row], false);
    for (int64_t row = 0; row < count; row++) scales[row] = 1 / __builtin_sqrt(scales[row] / (double)length + eps);
    for (int64_t row = 0; row < count; row++)
      scale_row((scalar *)out + (top + row) * length, x + row * length, weight, bias, length, means[row],
                (scalar)scales[row]);
  }
}
