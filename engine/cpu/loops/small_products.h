/* Runs of products so small that setting up a tile for each would take longer than its arithmetic. */

enum { NARROW_ROWS = 4 };

/* `count` dot products whose operands are `next` apart. The last is taken more than once where they do not divide. */
INLINE void some_short_dots(scalar *c, const scalar *a, const scalar *b, ty_tile_step next, int64_t depth,
                            int64_t count) {
  vector sums[STREAMS] = {0};
  ty_tile_step at[STREAMS];
  EACH_STREAM at[j] = (ty_tile_step){ty_min(j, count - 1) * next.a, ty_min(j, count - 1) * next.b};
  int64_t i = 0;
  for (; i + LANES <= depth; i += LANES) EACH_STREAM sums[j] += load(a + at[j].a + i) * load(b + at[j].b + i);
  if (i < depth)
    EACH_STREAM sums[j] += load_first(a + at[j].a + i, depth % LANES) * load_first(b + at[j].b + i, depth % LANES);
  scalar totals[STREAMS];
  add_up_streams(totals, sums);
  EACH_STREAM c[ty_min(j, count - 1)] = totals[j];
}

/* The dot products run along the columns or, where there is only one, along the products. */
ONE_VERSION static void short_dots(const ty_small_products *given) {
  const ty_small_products t = *given;
  bool is_paired = t.columns == 1;
  int64_t runs = is_paired ? 1 : t.count, length = is_paired ? t.count : t.columns;
  ty_tile_step next = is_paired ? t.next_product : (ty_tile_step){0, t.next_column};
  for (int64_t run = 0; run < runs; run++) {
    const scalar *a = (const scalar *)t.a + run * t.next_product.a, *b = (const scalar *)t.b + run * t.next_product.b;
    scalar *c = (scalar *)t.c + run * length;
    int64_t i = 0;
    for (; i + STREAMS <= length; i += STREAMS)
      some_short_dots(c + i, a + i * next.a, b + i * next.b, next, t.depth, STREAMS);
    if (i < length) some_short_dots(c + i, a + i * next.a, b + i * next.b, next, t.depth, length - i);
  }
}

OUTLINED void store_last(scalar *to, vector v, int64_t count) { store_some(to, v, count); }

/* Each row is stored as a whole vector wherever the rows that follow will write over the excess. */
INLINE void some_narrow_rows(const ty_small_products *t, const scalar *a, const vector *b, int64_t first, int rows) {
  vector sums[NARROW_ROWS] = {0};
  for (int64_t k = 0; k < t->depth; k++, a += t->next_term.a)
    UNROLLED(int row = 0; row < rows; row++) sums[row] += a[row * t->next_row] * b[k];
  const scalar *bias = IS_FLOAT ? t->finish.bias : NULL, *addend = IS_FLOAT ? t->finish.addend : NULL;
  if (bias) UNROLLED(int row = 0; row < rows; row++) sums[row] += load_first(bias, t->columns);
  if (addend)
    UNROLLED(int row = 0; row < rows; row++) sums[row] += load_first(addend + first + row * t->columns, t->columns);
  if (IS_FLOAT && t->finish.rectifies) UNROLLED(int row = 0; row < rows; row++) sums[row] = greater(K(0), sums[row]);
  UNROLLED(int row = 0; row < rows; row++, first += t->columns) {
    if (first + LANES <= t->count * t->rows * t->columns) store((scalar *)t->c + first, sums[row]);
    else store_last((scalar *)t->c + first, sums[row], t->columns);
  }
}

ONE_VERSION static void narrow_products(const ty_small_products *given) {
  const ty_small_products t = *given;
  vector panel[TY_NARROW_DEPTH];
  for (int64_t k = 0; k < t.depth && t.next_column != 1; k++) panel[k] = K(0);
  for (int64_t i = 0, first = 0; i < t.count; i++) {
    const scalar *a = (const scalar *)t.a + i * t.next_product.a, *b = (const scalar *)t.b + i * t.next_product.b;
    for (int64_t k = 0; k < t.depth; k++, b += t.next_term.b) {
      if (t.next_column == 1) panel[k] = load_first(b, t.columns);
      else
        for (int64_t column = 0; column < t.columns; column++)
          ((scalar *)&panel[k])[column] = b[column * t.next_column];
    }
    int64_t row = 0;
    for (; row + NARROW_ROWS <= t.rows; row += NARROW_ROWS, first += NARROW_ROWS * t.columns)
      some_narrow_rows(&t, a + row * t.next_row, panel, first, NARROW_ROWS);
    for (; row < t.rows; row++, first += t.columns) some_narrow_rows(&t, a + row * t.next_row, panel, first, 1);
  }
}
