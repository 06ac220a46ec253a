/* The matrix product. A task is a rectangle of one result. On the tile, each block of b is packed into panels that stay
 * in the second cache while strips of a pass over them; a is read where it lies whenever its rows are contiguous. */
#include "cpu/matmul.h"

#include "cpu/walk.h"

enum {
  DEPTH_BLOCK = 256,
  DEEP_BLOCK = 1024,       /* for an a that is read where it lies; fewer passes over the result */
  BLOCK_BYTES = 256 << 10, /* of packed b */
  COLUMN_BLOCK_BYTES = 1024,
  ROW_GROUP = 8 * TY_TILE_ROWS,    /* rows of a that are gathered at once */
  GROUP_STRIDE = DEPTH_BLOCK + 16, /* not a power of two, so that they fall in different cache sets */
  TASK_ROWS = 43 * ROW_GROUP,
  STREAMING_DEPTH = 8,
  SMALL_MATRIX = 8192, /* elements that stay in the first cache however they lie */
  PANEL_ROWS = 256,
  LONGEST_SUM = 2048,
  BLAS_SIDE = 1536 /* below this the tile is as fast */
};

typedef enum method {
  PACKED_TILE,
  PREPACKED_TILE,
  STREAMING_TILE, /* b is read where it lies: it is small, or there are too few rows to repay packing */
  DOT_PRODUCTS,   /* the same when b's columns are what is contiguous */
  BLAS
} method;

typedef struct state {
  ty_product product; /* without data */
  bool is_swapped;    /* computes the transpose, to turn a single column into a single row */
  method method;
  ty_walk batches;
  int64_t panel, task_rows, task_columns, across, down, tasks;
  size_t group_offset, worker_size;
} state;

static ty_matrix transposed(ty_matrix m) { return (ty_matrix){NULL, m.dtype, m.step, m.row_stride}; }

/* The matrices, and the batch axes with what remains of each operand. */
static void describe(const ty_launch *launch, state *st) {
  ty_layout batched[] = {launch->inputs[0], launch->inputs[1]};
  ty_layout *a = &batched[0], *b = &batched[1];
  int a_last = a->shape.rank - 1, b_last = b->shape.rank - 1, b_down = (int)ty_max(b_last - 1, 0);
  ty_product *p = &st->product;
  p->rows = a_last ? a->shape.dims[a_last - 1] : 1;
  p->columns = b_last ? b->shape.dims[b_last] : 1;
  p->depth = a->shape.dims[a_last];
  p->a = (ty_matrix){NULL, a->dtype, a_last ? a->strides[a_last - 1] : 0, a->strides[a_last]};
  p->b = (ty_matrix){NULL, b->dtype, b->strides[b_down], b_last ? b->strides[b_last] : 0};
  a->shape.rank = (int)ty_max(a_last - 1, 0);
  b->shape.rank = b_down;
  ty_shape shape = a->shape;
  ty_shape_broadcast(&shape, &b->shape);
  ty_walk *batches = &st->batches;
  ty_walk_over(batches, &shape, NULL, batched, 2);

  if (batches->strides[1][0] == 0 && (p->rows == 1 || batches->strides[0][0] == p->rows * p->a.row_stride)) {
    if (p->rows == 1) p->a.row_stride = batches->strides[0][0];
    p->rows *= batches->dims[0]; /* a batch that shares b is only more rows */
    batches->dims[0] = 1;
  }
  st->is_swapped = p->columns == 1 && p->rows > 1;
  if (st->is_swapped)
    *p = (ty_product){transposed(p->b), transposed(p->a), .rows = 1, .columns = p->rows, .depth = p->depth};
  p->c = (ty_matrix){NULL, launch->outputs->dtype, p->columns, 1};
}

static bool gathers_rows(const ty_product *p) {
  return p->a.dtype != p->c.dtype || (p->a.step != 1 && ty_abs(p->a.step) * p->depth > SMALL_MATRIX);
}

static int64_t even_blocks(int64_t depth, int64_t longest) {
  return depth <= longest ? depth : ty_ceil_div(depth, ty_ceil_div(depth, longest));
}

static int64_t packing_depth(const ty_product *p) {
  return even_blocks(p->depth, gathers_rows(p) ? DEPTH_BLOCK : DEEP_BLOCK);
}

static method choose_method(const ty_launch *launch, const ty_product *p, bool may_pack_once) {
  bool is_wide = p->b.dtype == p->c.dtype;
  bool suits_dots = is_wide && p->a.dtype == p->c.dtype && p->rows <= 3 && p->a.step == 1 && p->b.row_stride == 1;
  /* A single row needs several panels to keep the tile busy. */
  if (may_pack_once && !(suits_dots && p->columns < 4 * ((const state *)launch->state)->panel)) return PREPACKED_TILE;
  if (suits_dots) return DOT_PRODUCTS;
  if (is_wide && p->b.step == 1 &&
      (p->rows <= TY_TILE_ROWS ||
       (p->b.row_stride * p->depth <= SMALL_MATRIX && p->columns % ((const state *)launch->state)->panel == 0)))
    return STREAMING_TILE;
  bool is_large = ty_min(ty_min(p->rows, p->columns), p->depth) >= BLAS_SIDE;
  return is_large && launch->may_allocate_outside && ty_blas_takes(p) ? BLAS : PACKED_TILE;
}

static void plan_tasks(const ty_launch *launch, state *st) {
  const ty_product *p = &st->product;
  int64_t batches = ty_walk_count(&st->batches, 0), widest = COLUMN_BLOCK_BYTES / ty_width(p->c.dtype);
  if (st->method == STREAMING_TILE || st->method == BLAS) widest *= 4;
  if (st->method == PACKED_TILE && p->depth)
    widest = ty_min(widest, ty_round_up(BLOCK_BYTES / ty_width(p->c.dtype) / packing_depth(p), st->panel));
  st->across = ty_ceil_div(p->columns, widest);
  st->down = ty_ceil_div(p->rows, TASK_ROWS);
  /* Every thread gets the same number of tasks. Splitting the longer side repeats the least packing. */
  while (st->method != BLAS && batches * st->across * st->down % launch->threads &&
         batches * st->across * st->down < 8L * launch->threads &&
         (double)p->rows * (double)p->columns * (double)p->depth > 4e5) {
    if (p->rows / st->down > p->columns / st->across) st->down++;
    else st->across++;
  }
  if (st->method == BLAS) st->down = ty_max(st->down, 2);
  st->task_columns = ty_round_up(ty_ceil_div(p->columns, st->across), st->panel);
  st->task_rows = ty_round_up(ty_ceil_div(p->rows, st->down), TY_TILE_ROWS);
  st->across = ty_ceil_div(p->columns, st->task_columns);
  st->down = ty_ceil_div(p->rows, st->task_rows);
  st->tasks = batches * st->across * st->down;
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_dtype dtype = ty_is_float(launch->outputs->dtype) ? ty_arithmetic_dtype(launch->outputs->dtype) : TY_INT64;
  ty_dtype given = launch->inputs[1].dtype;
  launch->outputs->dtype = dtype;
  for (int slot = 0; slot < 2; slot++)
    if (dtype != TY_FLOAT32 || !ty_is_half(launch->inputs[slot].dtype)) ty_want_dtype(&launch->inputs[slot], dtype);
  st->tasks = 0;
  if (ty_count(&launch->outputs->shape) == 0) return TY_OK;

  TY_TRY(ty_prepare_epilogue(launch));
  describe(launch, st);
  const ty_product *p = &st->product;
  bool may_pack_once = ty_has_bit(launch->constant, 1) && launch->inputs[1].shape.rank == 2 &&
                       launch->inputs[1].dtype == given && !st->is_swapped && p->depth > 0;
  st->panel = TY_TILE_VECTORS * ty_loops_of(launch)->typed[dtype].lanes;
  st->method = choose_method(launch, p, may_pack_once);
  bool packs_once = st->method == PREPACKED_TILE;
  plan_tasks(launch, st);
  launch->packed_input = packs_once ? 1U << 1 : 0;
  if (packs_once) ty_scratch_take(&launch->packed_size, p->depth * ty_round_up(p->columns, st->panel), ty_width(dtype));
  if (st->method == DOT_PRODUCTS || st->method == BLAS) return TY_OK;

  int64_t packed_columns = packs_once ? 0 : st->method == STREAMING_TILE ? st->panel : st->task_columns;
  st->worker_size = 0;
  ty_scratch_take(&st->worker_size, packing_depth(p) * packed_columns, ty_width(dtype));
  st->group_offset = ty_scratch_take(&st->worker_size, gathers_rows(p) ? ty_min(p->rows, ROW_GROUP) * GROUP_STRIDE : 1,
                                     ty_width(dtype));
  ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
  return TY_OK;
}

/* Copies part of a matrix into contiguous rows of at most DEPTH_BLOCK, and at most DEEP_BLOCK of them, widening float16
 * and bfloat16. */
static void gather(const ty_launch *launch, ty_matrix to, ty_matrix from, int64_t rows, int64_t columns) {
  const ty_moving_loops *moving = ty_moving(launch, from.dtype);
  if (from.dtype == to.dtype) {
    moving->copy((ty_block){to.data, to.row_stride, 1}, (ty_block){from.data, from.row_stride, from.step}, rows,
                 columns);
    return;
  }
  ty_convert_loop *widen = ty_loops_of(launch)->convert[from.dtype][to.dtype];
  uint16_t narrow[DEPTH_BLOCK];
  if (from.row_stride == 1 &&
      from.step != 1) { /* widen along the source's grain, four lines at a time, then transpose */
    float lines[4][DEEP_BLOCK];
    for (int64_t column = 0; column < columns; column += 4) {
      int64_t count = ty_min(4, columns - column);
      for (int64_t i = 0; i < count; i++) widen(lines[i], ty_matrix_from(from, 0, column + i).data, rows);
      gather(launch, ty_matrix_from(to, 0, column), (ty_matrix){(char *)lines, to.dtype, 1, DEEP_BLOCK}, rows, count);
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
static void pack_panels(const ty_launch *launch, char *panels, int64_t panel_stride, ty_matrix b, int64_t depth,
                        int64_t columns) {
  const state *st = launch->state;
  ty_matrix panel = {panels, st->product.c.dtype, st->panel, 1};
  for (int64_t column = 0; column < columns; column += st->panel, panel.data += panel_stride * ty_width(panel.dtype)) {
    if (columns - column < st->panel) memset(panel.data, 0, (size_t)(depth * st->panel * ty_width(panel.dtype)));
    gather(launch, panel, ty_matrix_from(b, 0, column), depth, ty_min(st->panel, columns - column));
  }
}

/* Runs a tile that is set up for its part of b over all the rows of `p`, from the column `first` of a. */
static void sweep_rows(const ty_launch *launch, const ty_product *p, int64_t first, ty_tile *tile, char *group) {
  void (*multiply)(const ty_tile *) = ty_loops_of(launch)->typed[p->c.dtype].tile;
  bool gathers = gathers_rows(p);
  for (int64_t top = 0; top < p->rows; top += ROW_GROUP) {
    int64_t rows = ty_min(ROW_GROUP, p->rows - top);
    ty_matrix a = ty_matrix_from(p->a, top, first), gathered = {group, p->c.dtype, GROUP_STRIDE, 1};
    if (gathers) gather(launch, gathered, a, rows, tile->depth), a = gathered;
    int64_t width = ty_width(a.dtype);
    tile->stride.a = a.step;
    for (int64_t row = 0; row < rows; row += tile->rows) {
      tile->rows = ty_strip_rows(rows - row);
      for (int i = 0; i < tile->rows; i++) tile->a[i] = a.data + (row + i) * a.row_stride * width;
      tile->c = p->c.data + (top + row) * p->c.row_stride * width;
      multiply(tile);
      tile->ahead = (const char *)tile->ahead + tile->depth * tile->ahead_step;
    }
  }
}

static void multiply_on_tile(const ty_launch *launch, const ty_product *p, bool streams, char *scratch) {
  const state *st = launch->state;
  int64_t block =
      streams && p->columns * p->depth > SMALL_MATRIX ? even_blocks(p->depth, STREAMING_DEPTH) : packing_depth(p);
  ty_tile tile = {.stride.b = streams ? p->b.row_stride : st->panel,
                  .ahead = p->a.data,
                  .c_stride = p->c.row_stride,
                  .columns = p->columns};
  for (int64_t first = 0; first < p->depth; first += block) {
    ty_matrix b = ty_matrix_from(p->b, first, 0);
    tile.depth = ty_min(block, p->depth - first);
    tile.accumulates = first > 0;
    tile.panel_stride = st->panel * (streams ? 1 : tile.depth);
    tile.b = streams ? b.data : scratch;
    if (!streams) pack_panels(launch, scratch, tile.panel_stride, b, tile.depth, p->columns);
    sweep_rows(launch, p, first, &tile, scratch + st->group_offset);
  }
}

/* The panels have b's whole depth and follow each other in memory. Weights are often too many for any cache, so each
 * panel is taken through all the rows in turn while the next is being fetched. */
static void multiply_prepacked(const ty_launch *launch, const ty_product *p, const char *panels, char *scratch) {
  const state *st = launch->state;
  bool is_by_panels =
      p->rows > 2 && p->rows <= PANEL_ROWS && p->depth * st->product.columns > SMALL_MATRIX && !gathers_rows(p);
  int64_t width = ty_width(p->c.dtype),
          block = even_blocks(p->depth, gathers_rows(p) || (!is_by_panels && p->rows > 2) ? DEPTH_BLOCK : LONGEST_SUM);
  ty_tile tile = {.stride.b = st->panel, .panel_stride = st->panel * p->depth, .c_stride = p->c.row_stride};
  tile.ahead_step = is_by_panels ? ty_ceil_div(st->panel * width, ty_ceil_div(p->rows, TY_TILE_ROWS)) : 0;
  ty_product part = *p;
  for (int64_t column = 0; column < p->columns; column += tile.columns) {
    tile.columns = is_by_panels ? ty_min(st->panel, p->columns - column) : p->columns;
    part.c = ty_matrix_from(p->c, 0, column);
    for (int64_t first = 0; first < p->depth; first += block) {
      tile.depth = ty_min(block, p->depth - first);
      tile.accumulates = first > 0;
      tile.b = panels + (column * p->depth + first * st->panel) * width;
      tile.ahead = (const char *)tile.b + tile.depth * st->panel * width;
      sweep_rows(launch, &part, first, &tile, scratch + st->group_offset);
    }
  }
}

/* The last few columns are packed, because the tile would read past them. */
static void multiply_streaming(const ty_launch *launch, ty_product p, char *scratch) {
  ty_product edge = p;
  edge.columns = p.columns % ((const state *)launch->state)->panel;
  p.columns -= edge.columns;
  edge.b = ty_matrix_from(p.b, 0, p.columns);
  edge.c = ty_matrix_from(p.c, 0, p.columns);
  if (p.columns) multiply_on_tile(launch, &p, true, scratch);
  if (edge.columns) multiply_on_tile(launch, &edge, false, scratch);
}

static void multiply_by_dots(const ty_launch *launch, const ty_product *p) {
  int64_t at_once = p->rows == 1 ? p->columns : 4; /* so that each row finds those columns in cache */
  for (int64_t column = 0; column < p->columns; column += at_once)
    for (int64_t row = 0; row < p->rows; row++)
      ty_loops_of(launch)->typed[p->c.dtype].dots(
          ty_matrix_from(p->c, row, column).data, ty_matrix_from(p->a, row, 0).data,
          ty_matrix_from(p->b, 0, column).data, p->b.step, ty_min(at_once, p->columns - column), p->depth);
}

static void run_tasks(const void *context, int64_t begin, int64_t end, int worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  char *scratch = launch->scratch ? (char *)launch->scratch + (size_t)worker * st->worker_size : NULL;
  for (int64_t task = begin; task < end; task++) {
    int64_t strip = task < st->across ? 0 : task / st->across, batch = strip < st->down ? 0 : strip / st->down;
    int64_t column = (task - strip * st->across) * st->task_columns, row = (strip - batch * st->down) * st->task_rows;
    int64_t offsets[2] = {0};
    ty_walk_offsets(&st->batches, 0, batch, offsets);
    ty_product p = st->product;
    p.a.data = ty_element_at(&launch->inputs[st->is_swapped], offsets[st->is_swapped]);
    p.b.data = ty_element_at(&launch->inputs[!st->is_swapped], offsets[!st->is_swapped]);
    p.c.data = ty_element_at(launch->outputs, batch * p.rows * p.columns);
    p = (ty_product){ty_matrix_from(p.a, row, 0),
                     ty_matrix_from(p.b, 0, column),
                     ty_matrix_from(p.c, row, column),
                     ty_min(st->task_rows, p.rows - row),
                     ty_min(st->task_columns, p.columns - column),
                     p.depth};
    switch (st->method) {
    case PACKED_TILE: multiply_on_tile(launch, &p, false, scratch); break;
    case PREPACKED_TILE:
      multiply_prepacked(launch, &p, (char *)launch->packed + column * p.depth * ty_width(p.c.dtype), scratch);
      break;
    case STREAMING_TILE: multiply_streaming(launch, p, scratch); break;
    case DOT_PRODUCTS: multiply_by_dots(launch, &p); break;
    case BLAS: ty_blas_multiply(&p); break;
    }
    int64_t first = (batch * st->product.rows + row) * p.c.row_stride + column;
    if (launch->program) ty_run_epilogue(launch, sizeof *st, first, p.rows, p.c.row_stride, p.columns);
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  const ty_product *p = &st->product;
  if (st->tasks == 0 || p->depth == 0) {
    memset(launch->outputs->data, 0, ty_layout_size(launch->outputs));
    if (launch->program && st->tasks) ty_run_epilogue(launch, sizeof *st, 0, 1, 0, ty_count(&launch->outputs->shape));
    return TY_OK;
  }
  double task_time =
      100 + (double)st->task_columns * (double)p->depth * (0.1 + 0.022 * (double)ty_min(st->task_rows, p->rows));
  return ty_parallel(launch, st->tasks, task_time, run_tasks, launch);
}

static ty_status pack(const ty_launch *launch) {
  const state *st = launch->state;
  ty_product p = st->product;
  p.b.data = launch->inputs[1].data;
  for (int64_t first = 0; first < p.depth; first += DEPTH_BLOCK)
    pack_panels(launch, (char *)launch->packed + first * st->panel * ty_width(p.c.dtype), p.depth * st->panel,
                ty_matrix_from(p.b, first, 0), ty_min(DEPTH_BLOCK, p.depth - first), p.columns);
  return TY_OK;
}

const ty_kernel ty_cpu_matmul_kernel = {.prepare = prepare, .run = run, .pack = pack, .takes_epilogue = true};
