/* Pooling with one plane in each lane, which makes every window and stride run at vector speed. */

typedef vector pixel __attribute__((aligned(sizeof(scalar)))); /* which may lie in a tensor */

/* The taps of one window along an axis that fall inside the image: `count` of them from `first`. */
typedef struct taps {
  int64_t first, count;
  scalar divisor;
} taps;

INLINE taps taps_at(const ty_window_axis *axis, int64_t place, int64_t length, bool counts_padding) {
  int64_t start = place * axis->stride - axis->before, end = start + ty_window_span(axis), first = start;
  if (first < 0) first += ty_round_up(-first, axis->dilation);
  int64_t inside = ty_min(end, length) - first,
          counted = counts_padding ? ty_min(end, length + axis->after) - start : inside;
  return (taps){first, axis->dilation == 1 ? inside : ty_ceil_div(inside, axis->dilation), (scalar)counted};
}

/* Counts vectors from the start of `large`. */
typedef struct window {
  int64_t first, rows, columns, row_step, step;
  scalar divisor;
  ty_poller *poller; /* null unless the window is so large that it is a run of its own */
} window;

enum { BRIEF_ROW = 1 << 16 }; /* taps */

INLINE bool goes_on(window w) { return !w.poller || !ty_poll(w.poller, 2 * (double)w.columns); }

#define EACH_TAP(w)                                    \
  for (int64_t y = 0; y < (w).rows && goes_on(w); y++) \
    for (int64_t x = 0, tap = (w).first + y * (w).row_step; x < (w).columns; x++, tap += (w).step)

INLINE vector window_max(const pixel *large, window w) {
  vector best = large[w.first];
  mask has_nan = {0};
  EACH_TAP(w) best = greater(large[tap], best), has_nan |= nan_lanes(large[tap]);
  return (vector)((mask)best | has_nan);
}

INLINE mask is_best(vector value, vector best) { return (value == best) | nan_lanes(value); }

/* The first of equal values wins, and NaN beats every number. */
INLINE void pool_window(const ty_pool *p, ty_pooling mode, window w, pixel *small) {
  const pixel *large = p->large;
  pixel *spread = p->spread;
  vector sum = K(0), best = mode == TY_POOL_AVERAGE || mode == TY_UNPOOL_AVERAGE ? sum : window_max(large, w);
  mask is_open = ~(mask){0}, winner = {0};
  switch (mode) {
  case TY_POOL_MAX: *small = best; break;
  case TY_POOL_POSITIONS:
    EACH_TAP(w) winner |= is_open & is_best(large[tap], best) & (scalar_mask)tap, is_open &= ~is_best(large[tap], best);
    *small = (vector)(winner + (scalar_mask)(p->first_large_row * p->width));
    break;
  case TY_POOL_AVERAGE:
    EACH_TAP(w) sum += large[tap];
    *small = sum / w.divisor;
    break;
  case TY_UNPOOL_MAX:
    sum = *small;
    EACH_TAP(w) {
      mask wins = is_best(large[tap], best);
      spread[tap] += (vector)(wins & (mask)sum);
      sum = (vector)(~wins & (mask)sum);
    }
    break;
  case TY_UNPOOL_AVERAGE:
    sum = *small / w.divisor;
    EACH_TAP(w) spread[tap] += sum;
    break;
  }
}

/* `side` is a constant for the commonest windows of float32, whose loops then unroll, and otherwise 0. */
INLINE void pool_run(const ty_pool *p, ty_pooling mode, window w, int64_t side, int64_t count, pixel *small) {
  if (side) w.rows = w.columns = side;
  for (int64_t i = 0; i < count; i++, w.first += p->window[1].stride * p->pixel_step, small += p->pixel_step)
    pool_window(p, mode, w, small);
}

/* `p` is a copy, so that stores to pixels cannot alias it. The windows of a row that lie wholly inside it are one run.
 */
INLINE void pool_as(ty_pool p, ty_pooling mode) {
  const ty_window_axis *along = &p.window[1];
  int64_t first_whole = ty_ceil_div(along->before, along->stride);
  int64_t end_whole =
      ty_min(p.small_width, ty_floor_div(p.width + along->before - ty_window_span(along), along->stride) + 1);
  double row_taps = (double)p.small_width * (double)(p.window[0].size * along->size);
  bool is_brief = row_taps <= BRIEF_ROW;
  pixel *small = p.small;
  for (int64_t row = p.first_row; row < p.end_row && !ty_poll(p.poller, 2 * row_taps); row++) {
    taps rows = taps_at(&p.window[0], row, p.height, p.counts_padding);
    for (int64_t column = 0, count; column < p.small_width; column += count, small += count * p.pixel_step) {
      taps columns = taps_at(along, column, p.width, p.counts_padding);
      window w = {((rows.first - p.first_large_row) * p.width + columns.first) * p.pixel_step,
                  rows.count,
                  columns.count,
                  p.window[0].dilation * p.width * p.pixel_step,
                  along->dilation * p.pixel_step,
                  rows.divisor * columns.divisor,
                  NULL};
      count = column >= first_whole ? ty_max(end_whole - column, 1) : 1;
      if (!is_brief && !(count = ty_piece_end(p.poller, 0, count, (double)(4 + 2 * w.rows * w.columns)))) return;
      int64_t side = SCALAR_BITS == 32 && w.rows == w.columns ? w.rows : 0;
      if (side == 2) pool_run(&p, mode, w, 2, count, small);
      else if (side == 3) pool_run(&p, mode, w, 3, count, small);
      else if (is_brief || w.rows * w.columns <= BRIEF_ROW) pool_run(&p, mode, w, 0, count, small);
      else w.poller = p.poller, pool_window(&p, mode, w, small);
    }
  }
}

static void pool(const ty_pool *p) {
  switch (p->mode) {
  case TY_POOL_MAX: pool_as(*p, TY_POOL_MAX); break;
  case TY_POOL_POSITIONS:
    if (SCALAR_BITS == 64) pool_as(*p, TY_POOL_POSITIONS);
    break;
  case TY_POOL_AVERAGE: pool_as(*p, TY_POOL_AVERAGE); break;
  case TY_UNPOOL_MAX: pool_as(*p, TY_UNPOOL_MAX); break;
  case TY_UNPOOL_AVERAGE: pool_as(*p, TY_UNPOOL_AVERAGE); break;
  }
}
