/* softmax and normalization of one contiguous row. */

/* Partial sums in `scalar` cover no more than this many elements. */
enum { SUM_RUN = 1024, SHORT_ROW = LANES < 16 ? 15 : LANES - 1 };

INLINE scalar lane_most(vector v) {
#pragma GCC unroll 8
  for (int half = LANES / 2; half; half /= 2) {
    vector other;
#pragma GCC unroll 16
    EACH_LANE other[lane] = v[lane ^ half];
    v = greater(v, other);
  }
  return v[0];
}

/* Passes over NaN, which reaches the result through the sum. */
INLINE scalar row_most(const scalar *x, int64_t length) {
  vector last = greater(load(x + length - LANES), K(-INFINITY)), most[4] = {last, last, last, last};
  int64_t i = 0;
  for (; i + 4 * LANES <= length; i += 4 * LANES)
    for (int chain = 0; chain < 4; chain++) most[chain] = greater(load(x + i + chain * LANES), most[chain]);
  for (; i + LANES < length; i += LANES) most[0] = greater(load(x + i), most[0]);
  return lane_most(greater(greater(most[0], most[1]), greater(most[2], most[3])));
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

static void normalize(void *result, const void *input, const void *weights, const void *biases, int64_t length,
                      double eps, bool centers) {
  const scalar *x = input, *weight = weights, *bias = biases;
  scalar *out = result;
  double mean = centers ? fold_line(TY_REDUCE_SUM, x, length, 1, 0, 0) / (double)length : 0;
  double variance = fold_line(TY_REDUCE_SQUARES, x, length, 1, mean, 0) / (double)length;
  /* The mean in two parts keeps its precision far from zero. */
  scalar high = (scalar)mean, low = (scalar)(mean - high), scale = (scalar)(1 / __builtin_sqrt(variance + eps));
  for (int64_t i = 0; i < length; i++) {
    scalar y = (x[i] - high - low) * scale;
    if (weight) y *= weight[i];
    out[i] = bias ? y + bias[i] : y;
  }
}
