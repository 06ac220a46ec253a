/* The tile of convolutions that have channels in the lanes. */

/* Every field is a constant in each use, so that the sums stay in registers. */
typedef struct pixel_form {
  int rows, vectors;
  bool is_depthwise;
} pixel_form;

enum { LEAST_PIXEL_ROWS = 4 };

INLINE vector bounded(vector v, vector lowest, vector highest) { return lesser(highest, greater(lowest, v)); }

/* Does the pixels from `first`. If there are too few, the last is done more than once. */
INLINE void multiply_pixels(const ty_pixel_tile *t, pixel_form form, int64_t first, const char **ahead, int64_t pace) {
  vector sums[TY_TILE_ROWS][TY_TILE_VECTORS];
  const scalar *sources[TY_TILE_ROWS], *weights = t->weights;
  scalar *out = (scalar *)t->out + first * t->out_stride;
  int64_t last = form.rows == LEAST_PIXEL_ROWS ? t->count - 1 - first : form.rows;
  const scalar *start = t->bias ? t->bias : out;
  int64_t start_stride = t->bias ? 0 : t->out_stride;
  UNROLLED(int row = 0; row < form.rows; row++) {
    sources[row] = (const scalar *)t->source + t->pixels[first + ty_min(row, last)];
    UNROLLED(int v = 0; v < form.vectors; v++)
    sums[row][v] = load(start + ty_min(row, last) * start_stride + v * LANES);
  }
  for (const int64_t *step = t->steps, *end = step + t->depth; step < end; step++, weights += PANEL) {
    vector across[TY_TILE_VECTORS];
    if (!form.is_depthwise) __builtin_prefetch(*ahead += pace, 0, 2);
    UNROLLED(int v = 0; v < form.vectors; v++) across[v] = load(weights + v * LANES);
    UNROLLED(int row = 0; row < form.rows; row++) {
      const scalar *at = sources[row] + *step;
      UNROLLED(int v = 0; v < form.vectors; v++) {
        sums[row][v] += (form.is_depthwise ? load(at + v * LANES) : K(*at)) * across[v];
      }
    }
  }
  if (t->bounds.apply) EACH_SUM sums[row][v] = bounded(sums[row][v], K(t->bounds.lowest), K(t->bounds.highest));
  EACH_SUM store(out + ty_min(row, last) * t->out_stride + v * LANES, sums[row][v]);
}

/* The last strips are lowered to five rows or four, so that none is too low to keep the multipliers busy. Between them
 * the strips fetch as many weights again as they use, from those that follow. */
INLINE void multiply_all_pixels(ty_pixel_tile t, int vectors, bool is_depthwise) {
  const char *ahead = (const char *)((const scalar *)t.weights + t.depth * PANEL);
  int64_t strips = ty_ceil_div(t.count, TY_TILE_ROWS), pace = ty_ceil_div(PANEL * sizeof(scalar), strips), first = 0;
  for (; t.count - first > 5 * strips; first += 6, strips--)
    multiply_pixels(&t, (pixel_form){6, vectors, is_depthwise}, first, &ahead, pace);
  for (; t.count - first > 4 * strips && !is_depthwise; first += 5, strips--)
    multiply_pixels(&t, (pixel_form){5, vectors, is_depthwise}, first, &ahead, pace);
  for (; first < t.count; first += LEAST_PIXEL_ROWS)
    multiply_pixels(&t, (pixel_form){LEAST_PIXEL_ROWS, vectors, is_depthwise}, first, &ahead, pace);
}

static void pixel_tile(const ty_pixel_tile *t) {
  if (t->is_depthwise) t->columns > LANES ? multiply_all_pixels(*t, 2, true) : multiply_all_pixels(*t, 1, true);
  else t->columns > LANES ? multiply_all_pixels(*t, 2, false) : multiply_all_pixels(*t, 1, false);
}

INLINE vector columns_or(const scalar *row, int64_t first, int64_t columns, scalar absent) {
  return !row                       ? K(absent)
         : columns - first >= LANES ? load(row + first)
                                    : load_some(row + first, columns - first, absent);
}

/* An absent operand is one that changes nothing, not even the sign of a zero. */
UNCONTRACTED static void finish_pixels(const ty_pixel_tile *t, const ty_pixel_finish *finish) {
  vector lowest = K(finish->lowest), highest = K(finish->highest);
  int64_t stride = t->out_stride, end = t->count * stride;
  for (int64_t first = 0; first < t->columns; first += LANES) {
    vector center = columns_or(finish->center, first, t->columns, 0);
    vector scale = columns_or(finish->scale, first, t->columns, 1);
    vector bias = columns_or(finish->bias, first, t->columns, (scalar)-0.0);
    const scalar *addend = finish->addend;
    scalar *out = t->out;
    for (int64_t at = first; at < end; at += stride) {
      vector y = (load(out + at) - center) * scale + bias;
      if (addend) y += load(addend + at);
      store(out + at, bounded(y, lowest, highest));
    }
  }
}
