/* The one matrix tile. */

#define UNROLLED _Pragma("GCC unroll 8") for

enum { PANEL = TY_TILE_VECTORS * LANES, WIDEST_STRIP = 4 * TY_TILE_VECTORS };

/* Every field is a constant in each use, so that the sums stay in registers. */
typedef struct tile_form {
  int rows, vectors;
  bool has_table;
} tile_form;

INLINE void multiply_panels(const ty_tile *t, tile_form form, const scalar *b, scalar *c, int64_t c_stride) {
  vector sums[TY_TILE_ROWS][WIDEST_STRIP];
  const scalar *a[TY_TILE_ROWS], *bias = t->bias;
  const char *ahead = t->ahead;
  const ty_tile_step *table = t->steps;
  ty_tile_step at = {0, 0}, stride = t->stride;
  int64_t panel_stride = t->panel_stride, ahead_step = t->ahead_step;
  UNROLLED(int row = 0; row < form.rows; row++) {
    a[row] = t->a[row];
    UNROLLED(int v = 0; v < form.vectors; v++) {
      sums[row][v] = t->accumulates ? load(c + row * c_stride + v * LANES) : K(bias ? bias[row] : 0);
    }
  }
#pragma GCC unroll 2
  for (int64_t left = t->depth; left; left--) {
    if (form.has_table) at = *table++;
    else __builtin_prefetch(ahead += ahead_step, 0, 2);
    vector across[WIDEST_STRIP];
    UNROLLED(int v = 0; v < form.vectors; v++) {
      across[v] = load(b + at.b + v / TY_TILE_VECTORS * panel_stride + v % TY_TILE_VECTORS * LANES);
    }
    UNROLLED(int row = 0; row < form.rows; row++) {
      vector down = K(a[row][at.a]);
      UNROLLED(int v = 0; v < form.vectors; v++) sums[row][v] += down * across[v];
    }
    if (!form.has_table) at.a += stride.a, b += stride.b;
  }
  UNROLLED(int row = 0; row < form.rows; row++) {
    UNROLLED(int v = 0; v < form.vectors; v++) store(c + row * c_stride + v * LANES, sums[row][v]);
  }
}

INLINE void multiply_strip(const ty_tile *t, int rows, bool has_table) {
  const scalar *b = t->b;
  scalar *c = t->c;
  int64_t left = t->columns;
  /* One or two rows take several panels at once, to have enough sums under way. */
  for (int64_t panels = rows <= 2 ? 4 / rows : 1; rows <= 2 && left >= panels * PANEL;
       left -= panels * PANEL, b += panels * t->panel_stride, c += panels * PANEL)
    multiply_panels(t, (tile_form){rows, (int)panels * TY_TILE_VECTORS, has_table}, b, c, t->c_stride);

  scalar edge[TY_TILE_ROWS][PANEL];
  for (; left > 0; left -= PANEL, b += t->panel_stride, c += PANEL) {
    bool is_ragged = left < PANEL && left != LANES;
    for (int row = 0; row < rows && is_ragged && t->accumulates; row++) {
      memset(edge[row], 0, sizeof edge[row]);
      memcpy(edge[row], c + row * t->c_stride, (size_t)left * sizeof *c);
    }
    scalar *to = is_ragged ? edge[0] : c;
    if (left > LANES)
      multiply_panels(t, (tile_form){rows, TY_TILE_VECTORS, has_table}, b, to, is_ragged ? PANEL : t->c_stride);
    else multiply_panels(t, (tile_form){rows, 1, has_table}, b, to, is_ragged ? PANEL : t->c_stride);
    for (int row = 0; row < rows && is_ragged; row++)
      memcpy(c + row * t->c_stride, edge[row], (size_t)left * sizeof *c);
  }
}

#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#define DEFINE_STRIPS(rows)                                                       \
  static void evenly_##rows(const ty_tile *t) { multiply_strip(t, rows, false); } \
  static void by_table_##rows(const ty_tile *t) { multiply_strip(t, rows, true); }
EACH_HEIGHT(DEFINE_STRIPS)

static void tile(const ty_tile *t) {
#define AS_PAIR(rows) {evenly_##rows, by_table_##rows},
  static void (*const strips[TY_TILE_ROWS][2])(const ty_tile *) = {EACH_HEIGHT(AS_PAIR)};
  strips[t->rows - 1][t->steps != NULL](t);
}
