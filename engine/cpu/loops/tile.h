/* The one matrix tile, and dot products for when there are too few rows to fill it. */

#define UNROLLED _Pragma("GCC unroll 8") for

/* `rows` and `vectors` are constants, so that the sums stay in registers. */
INLINE void multiply_panel(const ty_tile *t, int rows, int vectors, const scalar *b, scalar *c, int64_t c_stride) {
  vector sums[TY_TILE_ROWS][TY_TILE_VECTORS];
  const scalar *a[TY_TILE_ROWS], *bias = t->bias;
  UNROLLED(int row = 0; row < rows; row++) {
    a[row] = t->a[row];
    UNROLLED(int v = 0; v < vectors; v++)
    sums[row][v] = t->accumulates ? load(c + row * c_stride + v * LANES) : K(bias ? bias[row] : 0);
  }
#pragma GCC unroll 2
  for (const ty_tile_step *step = t->steps, *end = step + t->depth; step != end; step++) {
    vector across[TY_TILE_VECTORS];
    UNROLLED(int v = 0; v < vectors; v++) across[v] = load(b + step->b + v * LANES);
    UNROLLED(int row = 0; row < rows; row++) {
      vector down = K(a[row][step->a]);
      UNROLLED(int v = 0; v < vectors; v++) sums[row][v] += down * across[v];
    }
  }
  UNROLLED(int row = 0; row < rows; row++)
  UNROLLED(int v = 0; v < vectors; v++) store(c + row * c_stride + v * LANES, sums[row][v]);
}

INLINE void multiply_strip(const ty_tile *t, int rows) {
  enum { PANEL = TY_TILE_VECTORS * LANES };
  const scalar *b = t->b;
  scalar *c = t->c;
  int64_t left = t->columns;
  for (; left >= PANEL; left -= PANEL, b += t->panel_stride, c += PANEL)
    multiply_panel(t, rows, TY_TILE_VECTORS, b, c, t->c_stride);
  if (left == 0) return;
  scalar edge[TY_TILE_ROWS][PANEL];
  if (t->accumulates) memset(edge, 0, sizeof edge);
  for (int row = 0; row < rows && t->accumulates; row++)
    memcpy(edge[row], c + row * t->c_stride, (size_t)left * sizeof *c);
  if (left > LANES) multiply_panel(t, rows, TY_TILE_VECTORS, b, edge[0], PANEL);
  else multiply_panel(t, rows, 1, b, edge[0], PANEL);
  for (int row = 0; row < rows; row++) memcpy(c + row * t->c_stride, edge[row], (size_t)left * sizeof *c);
}

static void tile(const ty_tile *t) {
  switch (t->rows) {
  case 1: multiply_strip(t, 1); break;
  case 2: multiply_strip(t, 2); break;
  case 3: multiply_strip(t, 3); break;
  case 4: multiply_strip(t, 4); break;
  case 5: multiply_strip(t, 5); break;
  default: multiply_strip(t, TY_TILE_ROWS);
  }
}

enum { DOTS_AT_ONCE = 4 };

INLINE void some_dots(scalar *out, const scalar *row, const scalar *others, int64_t stride, int count, int64_t depth) {
  vector even[DOTS_AT_ONCE] = {0}, odd[DOTS_AT_ONCE] = {0};
  int64_t i = 0;
  for (; i + 2 * LANES <= depth; i += 2 * LANES) {
    UNROLLED(int j = 0; j < count; j++) {
      even[j] += load(row + i) * load(others + j * stride + i);
      odd[j] += load(row + i + LANES) * load(others + j * stride + i + LANES);
    }
  }
  UNROLLED(int j = 0; j < count; j++) {
    scalar sum = lane_sum(even[j] + odd[j]);
    for (int64_t rest = i; rest < depth; rest++) sum += row[rest] * others[j * stride + rest];
    out[j] = sum;
  }
}

static void dots(void *out, const void *row, const void *others, int64_t stride, int64_t count, int64_t depth) {
  int64_t j = 0;
  for (; j + DOTS_AT_ONCE <= count; j += DOTS_AT_ONCE)
    some_dots((scalar *)out + j, row, (const scalar *)others + j * stride, stride, DOTS_AT_ONCE, depth);
  for (; j < count; j++) some_dots((scalar *)out + j, row, (const scalar *)others + j * stride, stride, 1, depth);
}
