/* softmax and normalization of one contiguous row. */

/* Partial sums in `scalar` cover no more than this many elements. */
enum { SUM_RUN = 1024, SHORT_ROW = 31 };

/* Adds up exp(x - most), and stores each term if `out` is not null. */
INLINE double sum_powers(scalar *out, const scalar *x, int64_t length, scalar most) {
  double sum = 0;
  int64_t i = 0;
  while (i + LANES <= length) {
    vector run = K(0);
#pragma GCC unroll 2
    for (int64_t end = ty_min(i + SUM_RUN, length - LANES + 1); i < end; i += LANES) {
      vector power = exp_to_one(load(x + i) - most);
      if (out) store(out + i, power);
      run += power;
    }
    sum += lane_sum(run);
  }
  if (i == length) return sum;
  vector power = exp_to_one(load_some(x + i, length - i, -INFINITY) - most);
  if (out) store_some(out + i, power, length - i);
  return sum + lane_sum(power);
}

static void softmax_row(scalar *out, const scalar *x, int64_t length, ty_softmax_form form) {
  scalar most = (scalar)fold_line(TY_REDUCE_MAX, x, length, 1, 0, 0);
  if (form == TY_MASKED_SOFTMAX && most == -INFINITY) {
    memset(out, 0, (size_t)length * sizeof *out);
  } else if (form == TY_LOG_SOFTMAX) {
    scalar log_sum = (scalar)__builtin_log(sum_powers(NULL, x, length, most));
#pragma omp simd
    for (int64_t i = 0; i < length; i++) out[i] = (x[i] - most) - log_sum;
  } else {
    scalar scale = (scalar)(1 / sum_powers(out, x, length, most));
    for (int64_t i = 0; i < length; i++) out[i] *= scale;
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
