/* One matrix product on one thread. On the tile, each block of b is packed into panels that stay in the second cache
 * while strips of a pass over them; a is read where it lies whenever its rows are contiguous. */
#include "cpu/product.h"

enum {
  DEPTH_BLOCK = 256,
  DEEP_BLOCK = 1024,               /* for an a that is read where it lies; fewer passes over the result */
  BLOCK_BYTES = 256 << 10,         /* of packed b */
  ROW_GROUP = 8 * TY_TILE_ROWS,    /* rows of a that are gathered at once */
  WIDENED_ROWS = 2 * TY_TILE_ROWS, /* fewer and longer, where they are contiguous and only too narrow */
  ROW_GAP = 16,                    /* between gathered rows, so that they fall in different cache sets */
  STREAMING_DEPTH = 8,
  SMALL_MATRIX = 8192, /* elements that stay in the first cache however they lie */
  NEAR_STEP = 32,      /* rows of a that are this close together need no gathering */
  SHORT_PANEL = 32,
  LONGEST_SUM = 2048,
  LONGEST_DOT = 1 << 17,
  DOTS_AT_ONCE = 1 << 20, /* multiplications between polls */
  DOT_COLUMNS = 4,
  SHORT_DOT = 128, /* below this, adding up the lanes costs too much for more than a few rows */
  SHORT_DOT_ROWS = 3
};

static bool gathers_rows(const ty_product *p) {
  return p->a.dtype != p->c.dtype || (ty_abs(p->a.step) > NEAR_STEP && ty_abs(p->a.step) * p->depth > SMALL_MATRIX);
}

static bool only_widens(const ty_product *p) { return p->a.step == 1 && p->a.dtype != p->c.dtype; }
static int64_t deepest_block(const ty_product *p) {
  return gathers_rows(p) && !only_widens(p) ? DEPTH_BLOCK : DEEP_BLOCK;
}
static int64_t packing_depth(const ty_product *p) { return ty_even_piece(p->depth, deepest_block(p)); }

/* Each row of b is a stream from memory, unless they are short. More rows of a have more sums to load and store. */
static int64_t streaming_depth(const ty_product *p) {
  int64_t depth =
      ty_max(p->rows <= 2 ? STREAMING_DEPTH : 2 * STREAMING_DEPTH, SMALL_MATRIX / (ty_abs(p->b.row_stride) + 1));
  return ty_even_piece(p->depth, ty_min(depth, DEPTH_BLOCK));
}

static int64_t group_rows(const ty_product *p) { return only_widens(p) ? WIDENED_ROWS : ROW_GROUP; }

static bool can_take_dots(const ty_product *p, int64_t panel) {
  return p->a.dtype == p->c.dtype && p->a.step == 1 && p->b.row_stride == 1 && p->depth >= panel / TY_TILE_VECTORS;
}

static bool suits_dots(const ty_product *p, int64_t panel) {
  if (!can_take_dots(p, panel)) return false;
  bool would_waste_panel = p->rows < TY_FEW_ROWS && 5 * p->rows <= 4 * panel;
  return p->rows <= SHORT_DOT_ROWS || (p->depth >= SHORT_DOT && (would_waste_panel || p->columns <= DOT_COLUMNS));
}

ty_method ty_choose_method(const ty_product *p, int64_t panel) {
  bool is_wide = p->b.dtype == p->c.dtype;
  if (suits_dots(p, panel)) return TY_DOT_PRODUCTS;
  bool is_small = p->b.row_stride * p->depth <= SMALL_MATRIX && p->columns % panel == 0;
  return is_wide && p->b.step == 1 && (p->rows <= TY_FEW_ROWS || is_small) ? TY_STREAMING_TILE : TY_PACKED_TILE;
}

int64_t ty_packed_columns(const ty_product *p) { return BLOCK_BYTES / ty_width(p->c.dtype) / packing_depth(p); }

void ty_plan_workspace(ty_workspace_plan *plan, const ty_product *p, int64_t packed_columns) {
  int64_t width = ty_width(p->c.dtype);
  *plan = (ty_workspace_plan){0};
  ty_scratch_take(&plan->size, ty_min(p->depth, deepest_block(p)) * packed_columns, width);
  plan->group_offset = ty_scratch_take(
      &plan->size, gathers_rows(p) ? ty_min(p->rows, group_rows(p)) * (deepest_block(p) + ROW_GAP) : 1, width);
}

/* Copies part of a matrix into contiguous rows, widening float16 and bfloat16. Narrow rows that are not contiguous are
 * at most DEPTH_BLOCK long, and at most DEEP_BLOCK in number. */
static void gather(const ty_workspace *w, ty_matrix to, ty_matrix from, int64_t rows, int64_t columns) {
  const ty_moving_loops *moving = &w->loops->moving[ty_width(from.dtype)];
  if (from.dtype == to.dtype) {
    moving->copy((ty_block){to.data, to.row_stride, 1}, (ty_block){from.data, from.row_stride, from.step}, rows,
                 columns);
    return;
  }
  ty_convert_loop *widen = w->loops->convert[from.dtype][to.dtype];
  uint16_t narrow[DEPTH_BLOCK];
  if (from.row_stride == 1 &&
      from.step != 1) { /* widen along the source's grain, four lines at a time, then transpose */
    float lines[4][DEEP_BLOCK];
    for (int64_t column = 0; column < columns; column += 4) {
      int64_t count = ty_min(4, columns - column);
      for (int64_t i = 0; i < count; i++) widen(lines[i], ty_matrix_from(from, 0, column + i).data, rows);
      gather(w, ty_matrix_from(to, 0, column), (ty_matrix){(char *)lines, to.dtype, 1, DEEP_BLOCK}, rows, count);
    }
    return;
  }
  for (int64_t row = 0; row < rows; row++) {
    void *source = ty_matrix_from(from, row, 0).data;
    if (from.step != 1) moving->copy((ty_block){narrow, 0, 1}, (ty_block){source, 0, from.step}, 1, columns);
    widen(ty_matrix_from(to, row, 0).data, from.step == 1 ? source : narrow, columns);
  }
}

/* Writes `depth` rows of b as panels that are `panel_stride` elements apart, with zeros after the last column. */
static void pack_panels(const ty_workspace *w, char *panels, int64_t panel_stride, ty_matrix b, int64_t depth,
                        int64_t columns) {
  ty_matrix panel = {panels, w->dtype, w->panel, 1};
  for (int64_t column = 0; column < columns; column += w->panel, panel.data += panel_stride * ty_width(panel.dtype)) {
    if (ty_poll(w->poller, (double)(depth * w->panel))) return;
    if (columns - column < w->panel) memset(panel.data, 0, (size_t)(depth * w->panel * ty_width(panel.dtype)));
    gather(w, panel, ty_matrix_from(b, 0, column), depth, ty_min(w->panel, columns - column));
  }
}

/* Runs a tile that is set up for its part of b over some rows of `a`, which are those of the result from `top` on.
 * False if it must stop. */
static bool run_strips(const ty_workspace *w, const ty_product *p, ty_matrix a, int64_t top, int64_t rows,
                       ty_tile *tile) {
  void (*multiply)(const ty_tile *) = w->loops->typed[w->dtype].tile;
  int64_t width = ty_width(w->dtype), a_size = a.row_stride * width, c_size = p->c.row_stride * width;
  double time = ty_tile_time(tile);
  tile->stride.a = a.step;
  for (int64_t offset = top * c_size, count; rows; rows -= count, offset += count * c_size) {
    count = tile->rows = ty_strip_rows(rows);
#pragma GCC unroll 8
    for (int i = 0; i < TY_TILE_ROWS; i++) tile->a[i] = a.data, a.data += i < count ? a_size : 0;
    tile->c = p->c.data + offset;
    if (tile->finish.addend) tile->finish.addend = (const char *)p->finish.addend + offset;
    if (ty_poll(w->poller, time)) return false;
    multiply(tile);
    tile->ahead = (const char *)tile->ahead + tile->depth * tile->ahead_step;
  }
  return true;
}

/* The same for all the rows of `p`, from the column `first` of a. */
static inline bool sweep_rows(const ty_workspace *w, const ty_product *p, int64_t first, ty_tile *tile) {
  tile->finish = first + tile->depth == p->depth ? p->finish : (ty_finish){0};
  if (!gathers_rows(p)) return run_strips(w, p, ty_matrix_from(p->a, 0, first), 0, p->rows, tile);
  ty_matrix gathered = {w->group, p->c.dtype, deepest_block(p) + ROW_GAP, 1};
  for (int64_t top = 0; top < p->rows; top += group_rows(p)) {
    int64_t rows = ty_min(group_rows(p), p->rows - top);
    gather(w, gathered, ty_matrix_from(p->a, top, first), rows, tile->depth);
    if (!run_strips(w, p, gathered, top, rows, tile)) return false;
  }
  return true;
}

static void multiply_on_tile(const ty_workspace *w, const ty_product *p, bool streams, int64_t written_columns) {
  int64_t block = streams && p->columns * p->depth > SMALL_MATRIX ? streaming_depth(p) : packing_depth(p);
  bool is_ragged = p->columns & (w->panel / TY_TILE_VECTORS - 1);
  ty_tile tile = {.ahead = p->a.data, .c_stride = p->c.row_stride, .columns = written_columns};
  for (int64_t first = 0; first < p->depth; first += block) {
    ty_matrix b = ty_matrix_from(p->b, first, 0);
    tile.depth = ty_min(block, p->depth - first);
    tile.accumulates = first > 0;
    /* The tile reads whole vectors, which may run on into later rows of b but not past its end. */
    bool packs = !streams || (is_ragged && (p->depth - first - tile.depth) * b.row_stride < w->panel);
    tile.stride.b = packs ? w->panel : b.row_stride;
    tile.panel_stride = w->panel * (packs ? tile.depth : 1);
    tile.b = packs ? w->panels : b.data;
    if (p->depth == p->a.row_stride && p->a.step == 1 && p->depth <= (only_widens(p) ? 4 : 1) * block &&
        p->rows * p->depth > BLOCK_BYTES / 4) { /* fetches the rows that come next */
      tile.ahead = ty_matrix_from(p->a, only_widens(p) ? WIDENED_ROWS : TY_TILE_ROWS, 0).data;
      tile.ahead_step = TY_TILE_ROWS * ty_width(p->a.dtype) * ty_ceil_div(p->depth, block);
    }
    if (packs) pack_panels(w, w->panels, tile.panel_stride, b, tile.depth, p->columns);
    if (!sweep_rows(w, p, first, &tile)) return;
  }
}

bool ty_goes_by_panels(const ty_product *p, int64_t all_columns) {
  return p->rows > 2 && p->depth >= SHORT_PANEL && p->depth * all_columns > SMALL_MATRIX && !gathers_rows(p);
}

/* The panels have b's whole depth and follow each other in memory. Weights are often too many for any cache, so each
 * panel is taken through all the rows in turn while the next is being fetched. */
void ty_multiply_prepacked(const ty_workspace *w, const ty_product *p, const char *panels, int64_t all_columns) {
  bool is_by_panels = ty_goes_by_panels(p, all_columns);
  int64_t width = ty_width(p->c.dtype), block = ty_even_piece(p->depth, gathers_rows(p) ? DEPTH_BLOCK : LONGEST_SUM);
  ty_tile tile = {.stride.b = w->panel, .panel_stride = w->panel * p->depth, .c_stride = p->c.row_stride};
  tile.ahead_step = is_by_panels ? ty_ceil_div(w->panel * width, ty_ceil_div(p->rows, TY_TILE_ROWS)) : 0;
  ty_product part = *p;
  for (int64_t column = 0; column < p->columns; column += tile.columns) {
    tile.columns = is_by_panels ? ty_min(w->panel, p->columns - column) : p->columns;
    part.c = ty_matrix_from(p->c, 0, column), part.finish = ty_finish_from(p, 0, column);
    for (int64_t first = 0; first < p->depth; first += block) {
      tile.depth = ty_min(block, p->depth - first);
      tile.accumulates = first > 0;
      tile.b = panels + (column * p->depth + first * w->panel) * width;
      tile.ahead = (const char *)tile.b + tile.depth * w->panel * width;
      if (!sweep_rows(w, &part, first, &tile)) return;
    }
  }
}

/* The last few columns go apart. They take some of the others again to fill their vectors, or else are packed. */
static void multiply_streaming(const ty_workspace *w, ty_product p) {
  ty_product edge = p;
  p.columns &= -w->panel;
  int64_t last = ty_min(edge.columns, ty_round_up(edge.columns - p.columns, w->panel / TY_TILE_VECTORS));
  ty_keep_columns(&edge, edge.columns - last, last);
  if (p.columns) multiply_on_tile(w, &p, true, p.columns);
  if (edge.columns) multiply_on_tile(w, &edge, true, edge.columns);
}

void ty_finish_apart(const ty_workspace *w, const ty_product *p) {
  if (!p->finish.bias && !p->finish.addend && !p->finish.rectifies) return;
  ty_element_loop *const *loops = w->loops->typed[w->dtype].element;
  for (int64_t row = 0; row < p->rows && !ty_poll(w->poller, 10 + (double)p->columns); row++) {
    ty_finish finish = ty_finish_from(p, row, 0);
    char *c = ty_matrix_from(p->c, row, 0).data;
    if (finish.bias) loops[TY_ELEMENT_add](c, (const void *[3]){c, finish.bias}, 0, p->columns);
    if (finish.addend) loops[TY_ELEMENT_add](c, (const void *[3]){c, finish.addend}, 0, p->columns);
    if (finish.rectifies) loops[TY_ELEMENT_relu](c, (const void *[3]){c}, 0, p->columns);
  }
}

/* For one row and at most DOT_COLUMNS others. Each further stretch of the depth is summed apart, and added. */
static void take_long_dots(const ty_workspace *w, ty_dots dots) {
  const ty_typed_loops *loops = &w->loops->typed[w->dtype];
  ty_dots part = dots;
  double sums[DOT_COLUMNS];
  for (int64_t first = 0; first < dots.depth && !ty_poll_now(w->poller); first += LONGEST_DOT, part.out = sums) {
    part.row = (const char *)dots.row + first * ty_width(w->dtype);
    part.others = (const char *)dots.others + first * ty_width(dots.others_dtype);
    part.depth = ty_min(LONGEST_DOT, dots.depth - first);
    loops->dots(&part);
    if (first) loops->element[TY_ELEMENT_add](dots.out, (const void *[3]){dots.out, sums}, 0, dots.count);
  }
}

static void multiply_by_dots(const ty_workspace *w, const ty_product *p) {
  int64_t rows = p->depth > LONGEST_DOT ? 1 : ty_min(p->rows, TY_FEW_ROWS), at_once = p->columns;
  if (p->depth > LONGEST_DOT) at_once = DOT_COLUMNS;
  else if (rows * p->columns * p->depth > DOTS_AT_ONCE)
    at_once = ty_round_up(ty_ceil_div(DOTS_AT_ONCE, ty_ceil_div(rows, 4) * p->depth), DOT_COLUMNS);
  ty_dots dots = {
      .others_dtype = p->b.dtype, p->b.step, .depth = p->depth, .row_stride = p->a.row_stride, p->c.row_stride};
  for (int64_t row = 0; row < p->rows; row += rows) {
    for (int64_t column = 0; column < p->columns; column += at_once) {
      dots.rows = ty_min(rows, p->rows - row), dots.count = ty_min(at_once, p->columns - column);
      dots.row = ty_matrix_from(p->a, row, 0).data, dots.others = ty_matrix_from(p->b, 0, column).data;
      dots.out = ty_matrix_from(p->c, row, column).data;
      if (ty_poll(w->poller, 0.2 * (double)(dots.rows * dots.count * (p->depth + 16)))) return;
      if (p->depth > LONGEST_DOT) take_long_dots(w, dots);
      else w->loops->typed[p->c.dtype].dots(&dots);
    }
  }
  ty_finish_apart(w, p);
}

static ty_product transposed_product(const ty_product *p, char *result) {
  return (ty_product){ty_transposed(p->b), ty_transposed(p->a), {result, p->c.dtype, p->rows, 1}, p->columns, p->rows,
                      .depth = p->depth};
}

int64_t ty_packed_rows(const ty_product *p) {
  ty_product swapped = transposed_product(p, NULL);
  return ty_packed_columns(&swapped);
}

void ty_plan_transposed(ty_workspace_plan *plan, const ty_product *p, ty_method method, int64_t panel) {
  ty_product swapped = transposed_product(p, NULL);
  ty_plan_workspace(plan, &swapped, method == TY_TRANSPOSED_STREAM ? panel : ty_round_up(p->rows, panel));
  plan->result_offset = ty_scratch_take(&plan->size, ty_round_up(p->rows, panel) * p->columns, ty_width(p->c.dtype));
}

/* The result has room for whole vectors, so the tile never takes its slow way at the edge. */
static void multiply_transposed(const ty_workspace *w, const ty_product *p, ty_method method) {
  ty_product swapped = transposed_product(p, w->result);
  swapped.c.row_stride = ty_round_up(p->rows, w->panel / TY_TILE_VECTORS);
  if (method == TY_TRANSPOSED_STREAM) multiply_streaming(w, swapped);
  else multiply_on_tile(w, &swapped, false, swapped.c.row_stride);
  gather(w, p->c, ty_transposed(swapped.c), p->rows, p->columns);
  ty_finish_apart(w, p);
}

/* A few rows after the last whole panel would cost the tile most of another, so they take dot products. */
static void multiply_transposed_by_panels(const ty_workspace *w, ty_product p, ty_method method) {
  int64_t spare = p.rows % w->panel;
  ty_product rest = p;
  if (3 * spare > w->panel || p.depth < SHORT_DOT || !can_take_dots(&p, w->panel)) spare = 0;
  p.rows -= spare;
  if (p.rows) multiply_transposed(w, &p, method);
  if (!spare) return;
  rest.finish = ty_finish_from(&p, p.rows, 0), rest.rows = spare;
  rest.a = ty_matrix_from(p.a, p.rows, 0), rest.c = ty_matrix_from(p.c, p.rows, 0);
  multiply_by_dots(w, &rest);
}

void ty_multiply(const ty_workspace *w, const ty_product *p, ty_method method) {
  if (method == TY_DOT_PRODUCTS) multiply_by_dots(w, p);
  else if (method == TY_STREAMING_TILE) multiply_streaming(w, *p);
  else if (ty_transposes(method)) multiply_transposed_by_panels(w, *p, method);
  else multiply_on_tile(w, p, false, p->columns);
}

void ty_pack_whole(const ty_workspace *w, char *panels, const ty_product *p) {
  for (int64_t first = 0; first < p->depth && w->poller->reason == TY_OK; first += DEPTH_BLOCK)
    pack_panels(w, panels + first * w->panel * ty_width(w->dtype), p->depth * w->panel, ty_matrix_from(p->b, first, 0),
                ty_min(DEPTH_BLOCK, p->depth - first), p->columns);
}
