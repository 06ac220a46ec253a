/* Pooling with one plane in each lane, which makes every window and stride run at vector speed. */

/* The taps of one window along an axis that fall inside the image: first, first + dilation, ... below end. */
typedef struct taps {
  int64_t first, end;
  scalar divisor;
} taps;

INLINE taps taps_at(const ty_window_axis *axis, int64_t place, int64_t length, bool counts_padding) {
  int64_t start = place * axis->stride - axis->before, end = start + ty_window_span(axis), first = start;
  if (first < 0) first += ty_round_up(-first, axis->dilation);
  int64_t counted = counts_padding ? ty_min(end, length + axis->after) - start : ty_min(end, length) - first;
  return (taps){first, ty_min(end, length), (scalar)counted};
}

#define EACH_TAP(at)                                                                                             \
  for (int64_t y = rows.first; y < rows.end; y += p->window[0].dilation)                                         \
    for (int64_t line = (y - p->first_large_row) * p->width, at = line + columns.first; at < line + columns.end; \
         at += p->window[1].dilation)

/* The first of equal values wins, and NaN beats every number. *winner counts pixels from the start of `large`. */
INLINE vector window_max(const ty_pool *p, taps rows, taps columns, mask *winner) {
  const vector *large = p->large;
  int64_t first = (rows.first - p->first_large_row) * p->width + columns.first;
  vector best = large[first];
  *winner = (scalar_mask)first - (mask){0};
  EACH_TAP(at) {
    mask wins = (large[at] > best) | (large[at] != large[at]);
    best = pick(wins, large[at], best);
    *winner = (mask)pick(wins, (vector)((scalar_mask)at - (mask){0}), (vector)*winner);
  }
  return best;
}

INLINE void pool_window(const ty_pool *p, ty_pooling mode, taps rows, taps columns, vector *small) {
  vector *spread = p->spread, sum = K(0);
  mask winner;
  switch (mode) {
  case TY_POOL_MAX: *small = window_max(p, rows, columns, &winner); break;
  case TY_POOL_POSITIONS:
    window_max(p, rows, columns, &winner);
    *small = (vector)(winner + (scalar_mask)(p->first_large_row * p->width));
    break;
  case TY_POOL_AVERAGE:
    EACH_TAP(at) sum += ((const vector *)p->large)[at];
    *small = sum / (rows.divisor * columns.divisor);
    break;
  case TY_UNPOOL_MAX:
    window_max(p, rows, columns, &winner);
    sum = *small;
    EACH_TAP(at) spread[at] += pick(winner == (scalar_mask)at, sum, K(0));
    break;
  case TY_UNPOOL_AVERAGE:
    sum = *small / (rows.divisor * columns.divisor);
    EACH_TAP(at) spread[at] += sum;
    break;
  }
}

/* `p` is a copy, so that stores to pixels cannot alias it. */
INLINE void pool_as(ty_pool p, ty_pooling mode) {
  vector *small = p.small;
  for (int64_t row = p.first_row; row < p.end_row; row++) {
    taps rows = taps_at(&p.window[0], row, p.height, p.counts_padding);
    for (int64_t column = 0; column < p.small_width; column++)
      pool_window(&p, mode, rows, taps_at(&p.window[1], column, p.width, p.counts_padding), small++);
  }
}

static void pool(const ty_pool *p) {
  switch (p->mode) {
  case TY_POOL_MAX: pool_as(*p, TY_POOL_MAX); break;
  case TY_POOL_POSITIONS: pool_as(*p, TY_POOL_POSITIONS); break;
  case TY_POOL_AVERAGE: pool_as(*p, TY_POOL_AVERAGE); break;
  case TY_UNPOOL_MAX: pool_as(*p, TY_UNPOOL_MAX); break;
  case TY_UNPOOL_AVERAGE: pool_as(*p, TY_UNPOOL_AVERAGE); break;
  }
}
