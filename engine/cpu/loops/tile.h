/* The one matrix tile. */

#define UNROLLED _Pragma("GCC unroll 8") for
#define OUTLINED static __attribute__((noinline))

/* GCC would add a slower copy of each loop for a stride of 1. */
#ifdef __clang__
#define ONE_VERSION
#else
#define ONE_VERSION __attribute__((optimize("no-version-loops-for-strides")))
#endif

enum { PANEL = TY_TILE_VECTORS * LANES, WIDEST_STRIP = 4 * TY_TILE_VECTORS };

/* At most `count` lanes, touching no memory after them. */
INLINE vector load_first(const scalar *from, int64_t count) {
#if VECTOR_BYTES == 64
  return (vector)_mm512_maskz_loadu_ps((__mmask16)((1U << (ty_min(count, LANES) * 16 / LANES)) - 1), from);
#elif VECTOR_BYTES == 32
  return (vector)_mm256_maskload_ps((const float *)from, (__m256i)(lane_numbers() < K(ty_min(count, LANES))));
#else
  return load_some(from, count, 0);
#endif
}

/* That vector of a row which goes on from one panel to the next. */
INLINE vector load_from_panels(const scalar *row, int64_t panel_stride, int v) {
  return load(row + v / TY_TILE_VECTORS * panel_stride + v % TY_TILE_VECTORS * LANES);
}

/* Every field is a constant in each use, so that the sums stay in registers. */
typedef struct tile_form {
  int rows, vectors;
  bool has_table;
} tile_form;

#define EACH_SUM UNROLLED(int row = 0; row < form.rows; row++) UNROLLED(int v = 0; v < form.vectors; v++)

INLINE void finish_sums(const ty_finish *finish, tile_form form, vector sums[][WIDEST_STRIP], int64_t column,
                        int64_t c_stride) {
  const scalar *bias = finish->bias, *addend = finish->addend;
  if (bias) EACH_SUM sums[row][v] += load(bias + column + v * LANES);
  if (addend) EACH_SUM sums[row][v] += load(addend + column + row * c_stride + v * LANES);
  if (finish->rectifies) EACH_SUM sums[row][v] = greater(K(0), sums[row][v]);
}

/* `c` is at that column of the result, or is an edge that is finished later. */
INLINE void multiply_panels(const ty_tile *t, tile_form form, const scalar *b, scalar *c, int64_t column,
                            bool is_edge) {
  vector sums[TY_TILE_ROWS][WIDEST_STRIP];
  int64_t c_stride = is_edge ? PANEL : t->c_stride;
  const scalar *a[TY_TILE_ROWS], *bias = t->bias;
  const char *ahead = t->ahead;
  const ty_tile_step *table = t->steps;
  ty_tile_step at = {0, 0}, stride = t->stride;
  int64_t panel_stride = t->panel_stride, ahead_step = t->ahead_step;
  UNROLLED(int row = 0; row < form.rows; row++) a[row] = t->a[row];
  __asm__ volatile("" : "+r"(c_stride));
  if (t->accumulates) EACH_SUM sums[row][v] = load(c + row * c_stride + v * LANES);
  else EACH_SUM sums[row][v] = K(form.has_table && bias ? bias[row] : 0);
#pragma GCC unroll 2
  for (int64_t left = t->depth; left; left--) {
    if (form.has_table) at = *table++;
    else __builtin_prefetch(ahead += ahead_step, 0, 2);
    vector across[WIDEST_STRIP];
    UNROLLED(int v = 0; v < form.vectors; v++) across[v] = load_from_panels(b + at.b, panel_stride, v);
    UNROLLED(int row = 0; row < form.rows; row++) {
      vector down = K(a[row][at.a]);
      UNROLLED(int v = 0; v < form.vectors; v++) sums[row][v] += down * across[v];
    }
    if (!form.has_table) at.a += stride.a, b += stride.b;
  }
  __asm__ volatile("" : "+r"(c_stride)); /* or every address is worked out beforehand, and kept on the stack */
  if (IS_FLOAT && !is_edge) finish_sums(&t->finish, form, sums, column, c_stride);
  EACH_SUM store(c + row * c_stride + v * LANES, sums[row][v]);
}

/* The last columns, where they fill no whole vector, are summed in an edge that has room for a panel. */
OUTLINED void start_edge(const ty_tile *t, scalar *edge, int64_t first) {
  for (int64_t column = first; column < t->columns; column += LANES, edge += LANES)
    for (int64_t row = 0; row < t->rows; row++)
      store(edge + row * PANEL, load_first((scalar *)t->c + row * t->c_stride + column, t->columns - column));
}

/* Two pieces that may overlap make a row. A masked store takes several times as long. */
INLINE void copy_edge(const ty_tile *t, const scalar *edge, int64_t first, int64_t piece) {
  int64_t last = t->columns - first - piece, c_stride = t->c_stride;
  scalar *c = (scalar *)t->c + first;
  for (int rows = t->rows; rows; rows--, c += c_stride, edge += PANEL) {
    memcpy(c, edge, (size_t)piece * sizeof *c);
    memcpy(c + last, edge + last, (size_t)piece * sizeof *c);
  }
}

OUTLINED void finish_edge(const ty_tile *t, scalar *edge, int64_t first) {
  const scalar *bias = t->finish.bias, *addend = t->finish.addend;
  int64_t left = t->columns - first;
  for (int64_t i = 0; (bias || addend || t->finish.rectifies) && IS_FLOAT && i < left; i += LANES) {
    for (int64_t row = 0; row < t->rows; row++) {
      vector sum = load(edge + row * PANEL + i);
      if (bias) sum += load_first(bias + first + i, left - i);
      if (addend) sum += load_first(addend + row * t->c_stride + first + i, left - i);
      store(edge + row * PANEL + i, t->finish.rectifies ? greater(K(0), sum) : sum);
    }
  }
  UNROLLED(int64_t piece = LANES; piece; piece /= 2) {
    if (left >= piece && left < 2 * piece) copy_edge(t, edge, first, piece);
  }
}

INLINE void multiply_strip(const ty_tile *t, int rows, bool has_table) {
  const scalar *b = t->b;
  int64_t column = 0;
  /* One or two rows take several panels at once, to have enough sums under way. */
  for (int64_t panels = rows <= 2 ? 4 / rows : 1; rows <= 2 && t->columns - column >= panels * PANEL;
       column += panels * PANEL, b += panels * t->panel_stride)
    multiply_panels(t, (tile_form){rows, (int)panels * TY_TILE_VECTORS, has_table}, b, (scalar *)t->c + column, column,
                    false);

  scalar edge[TY_TILE_ROWS * PANEL];
  for (int64_t left; (left = t->columns - column) > 0; column += PANEL, b += t->panel_stride) {
    bool is_edge = left < PANEL && left != LANES;
    if (is_edge && t->accumulates) start_edge(t, edge, column);
    scalar *c = is_edge ? edge : (scalar *)t->c + column;
    if (left > LANES) multiply_panels(t, (tile_form){rows, TY_TILE_VECTORS, has_table}, b, c, column, is_edge);
    else multiply_panels(t, (tile_form){rows, 1, has_table}, b, c, column, is_edge);
    if (is_edge) finish_edge(t, edge, column);
  }
}

#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#define DEFINE_STRIPS(rows)                                                                   \
  ONE_VERSION static void evenly_##rows(const ty_tile *t) { multiply_strip(t, rows, false); } \
  static void by_table_##rows(const ty_tile *t) { multiply_strip(t, rows, IS_FLOAT); }
EACH_HEIGHT(DEFINE_STRIPS)

static void tile(const ty_tile *t) {
#define AS_PAIR(rows) {evenly_##rows, by_table_##rows},
  static void (*const strips[TY_TILE_ROWS][2])(const ty_tile *) = {EACH_HEIGHT(AS_PAIR)};
  strips[t->rows - 1][t->steps != NULL](t);
}
