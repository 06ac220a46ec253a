/* The matrix product, as tasks that are each a rectangle of one result. */
#include "cpu/product.h"

#include "cpu/walk.h"

enum {
  COLUMN_BLOCK_BYTES = 1024,
  TASK_ROWS = 344 * TY_TILE_ROWS,
  LARGEST_WIDENED = 1 << 16,  /* the elements of a weight that is packed once: a narrow one, */
  LARGEST_STREAMED = 1 << 18, /* one for a single row, */
  LARGEST_PACKED = 1 << 20,   /* and any other */
  SHALLOW = 64,               /* such a product is bound by writing its result, which goes faster in long rows */
  SHORT_ROW = 64,             /* the depth of dot products that are taken in runs: with one row for all, */
  SHORT_PAIR = 4096,          /* or each with its own */
  RUN_RESULTS = 4096,         /* of products that are taken together, which an epilogue then finds in cache */
  BLAS_SIDE = 1536            /* below this the tile is as fast */
};

typedef struct state {
  ty_product product; /* without data */
  bool is_swapped;    /* computes the transpose, to turn a single column into a single row */
  ty_method method;
  ty_walk batches;
  int64_t panel, task_rows, task_columns, across, down, tasks;
  int64_t longest_run; /* of tasks that are whole products, and are taken together */
  ty_workspace_plan workspace;
  ty_finish_plan finish;
} state;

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
    *p = (ty_product){ty_transposed(p->b), ty_transposed(p->a), .rows = 1, .columns = p->rows, .depth = p->depth};
  p->c = (ty_matrix){NULL, launch->outputs->dtype, p->columns, 1};
}

/* A packed copy is as large again as the weight, and wide. So a large weight gets none if it can be read nearly
 * as fast where it lies. */
static ty_method choose_method(const ty_launch *launch, const state *st, bool may_pack_once) {
  const ty_product *p = &st->product;
  bool is_wide = p->a.dtype == p->c.dtype && p->b.dtype == p->c.dtype;
  bool is_short = is_wide && p->rows == 1 && p->a.step == 1 && p->b.row_stride == 1 &&
                  p->depth <= (p->columns == 1 ? SHORT_PAIR : SHORT_ROW);
  if (is_short && !may_pack_once) return TY_SHORT_DOTS;
  if (is_wide && p->depth <= TY_NARROW_DEPTH && p->columns <= st->panel / TY_TILE_VECTORS) return TY_NARROW_ROWS;
  if (p->a.row_stride == 1 && p->a.dtype == p->c.dtype && p->columns <= TY_FEW_ROWS && p->rows >= 8 * st->panel &&
      p->depth > SHALLOW)
    return TY_TRANSPOSED_STREAM;
  ty_method method = ty_choose_method(p, st->panel);
  if (method == TY_PACKED_TILE && p->b.row_stride == 1 && 3 * p->rows <= ty_min(p->columns, p->depth))
    method = TY_TRANSPOSED_TILE;
  int64_t largest = p->b.dtype != p->c.dtype ? LARGEST_WIDENED : p->rows == 1 ? LARGEST_STREAMED : LARGEST_PACKED;
  bool stays = p->b.row_stride == 1 && p->depth * p->columns > largest;
  bool is_too_narrow = method == TY_DOT_PRODUCTS && p->columns < 4 * st->panel; /* to keep the tile busy */
  if (may_pack_once && !stays && !is_too_narrow) return TY_PREPACKED_TILE;
  bool suits_blas = method == TY_PACKED_TILE && ty_min(ty_min(p->rows, p->columns), p->depth) >= BLAS_SIDE;
  return suits_blas && launch->may_allocate_outside && ty_blas_takes(p) ? TY_BLAS : method;
}

static int64_t widest_task(const state *st) {
  const ty_product *p = &st->product;
  int64_t narrow = COLUMN_BLOCK_BYTES / ty_width(p->c.dtype);
  if (st->method == TY_DOT_PRODUCTS || st->method == TY_SHORT_DOTS) return 8 * narrow;
  if (st->method == TY_TRANSPOSED_TILE) return 3 * narrow;
  if (st->method == TY_PACKED_TILE && p->depth)
    return ty_min(p->depth <= SHALLOW ? 4 * narrow : narrow, ty_round_up(ty_packed_columns(p), st->panel));
  bool rereads_b = st->method == TY_PREPACKED_TILE && p->rows > 2 && !ty_goes_by_panels(p, p->columns);
  return rereads_b ? narrow : 4 * narrow;
}

static int64_t tallest_task(const state *st) {
  const ty_product *p = &st->product;
  if (st->method == TY_TRANSPOSED_TILE) return ty_round_up(ty_packed_rows(p), st->panel);
  if (st->method == TY_PREPACKED_TILE && ty_goes_by_panels(p, p->columns)) return TY_PANEL_ROWS;
  return st->method == TY_BLAS || st->method == TY_TRANSPOSED_STREAM ? TASK_ROWS / 2 : TASK_ROWS;
}

static void plan_tasks(const ty_launch *launch, state *st) {
  const ty_product *p = &st->product;
  int64_t batches = ty_walk_count(&st->batches, 0);
  bool transposes = ty_transposes(st->method);
  st->across = ty_ceil_div(p->columns, widest_task(st));
  st->down = ty_ceil_div(p->rows, tallest_task(st));
  /* Every thread gets the same number of tasks. Splitting the longer side repeats the least packing. */
  while (st->method != TY_BLAS && batches * st->across * st->down % launch->threads &&
         batches * st->across * st->down < 8L * launch->threads &&
         (double)p->rows * (double)p->columns * (double)p->depth > (p->rows == 1 ? 1e5 : 4e5)) {
    if (p->rows / st->down > p->columns / st->across) st->down++;
    else st->across++;
  }
  if (st->method == TY_BLAS) st->down = ty_max(st->down, 2);
  st->task_columns = ty_round_up(ty_ceil_div(p->columns, st->across), st->panel);
  st->task_rows = ty_round_up(ty_ceil_div(p->rows, st->down), transposes ? st->panel : TY_TILE_ROWS);
  st->across = ty_ceil_div(p->columns, st->task_columns);
  st->down = ty_ceil_div(p->rows, st->task_rows);
  st->tasks = batches * st->across * st->down;
  st->longest_run = st->tasks == batches && batches > 1 ? RUN_RESULTS / (p->rows * p->columns) : 1;
}

static bool is_small(const state *st) { return st->method == TY_SHORT_DOTS || st->method == TY_NARROW_ROWS; }

static bool can_finish(const state *st) {
  return st->product.depth > 0 && !st->is_swapped &&
         (st->method != TY_SHORT_DOTS || ty_walk_count(&st->batches, 0) == 1);
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_dtype dtype = ty_is_float(launch->outputs->dtype) ? ty_arithmetic_dtype(launch->outputs->dtype) : TY_INT64;
  ty_dtype given = launch->inputs[1].dtype;
  launch->outputs->dtype = dtype;
  for (int slot = 0; slot < 2; slot++)
    if (dtype != TY_FLOAT32 || !ty_is_half(launch->inputs[slot].dtype)) ty_want_dtype(&launch->inputs[slot], dtype);
  const ty_shape *a = &launch->inputs[0].shape;
  if (ty_count(a) <= TY_FEW_ROWS * a->dims[a->rank - 1])
    ty_want_dtype(&launch->inputs[0], dtype); /* for dot products */
  st->tasks = 0;
  if (ty_count(&launch->outputs->shape) == 0) return TY_OK;

  describe(launch, st);
  const ty_product *p = &st->product;
  bool may_pack_once = ty_has_bit(launch->constant, 1) && launch->inputs[1].shape.rank == 2 &&
                       launch->inputs[1].dtype == given && !st->is_swapped && p->depth > 0;
  st->panel = ty_panel_of(launch, dtype);
  st->method = choose_method(launch, st, may_pack_once);
  TY_TRY(ty_prepare_finish(launch, &st->finish, can_finish(st) ? p->columns : 0));
  bool packs_once = st->method == TY_PREPACKED_TILE;
  plan_tasks(launch, st);
  launch->packed_input = packs_once ? 1U << 1 : 0;
  if (packs_once) ty_scratch_take(&launch->packed_size, p->depth * ty_round_up(p->columns, st->panel), ty_width(dtype));
  if (st->method == TY_DOT_PRODUCTS || is_small(st) || st->method == TY_BLAS) return TY_OK;

  int64_t packed_columns = packs_once ? 0 : st->method == TY_STREAMING_TILE ? st->panel : st->task_columns;
  ty_product task = {p->a, p->b, p->c, st->task_rows, st->task_columns, .depth = p->depth};
  if (ty_transposes(st->method)) ty_plan_transposed(&st->workspace, &task, st->method, st->panel);
  else ty_plan_workspace(&st->workspace, p, packed_columns);
  ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->workspace.size);
  return TY_OK;
}

/* An eager linear is one product with a bias. A plan takes it apart, so that more may be fused. */
static ty_status prepare_linear(ty_launch *launch) {
  ty_layout *in = launch->inputs, weight = in[1];
  ty_dtype dtype = launch->outputs->dtype;
  bool has_bias = in[2].dtype != TY_NO_DTYPE;
  if (launch->runs_often || (dtype != TY_FLOAT32 && dtype != TY_FLOAT64) || in[0].dtype != dtype ||
      weight.dtype != dtype || weight.shape.dims[0] < 2 || ty_count(&in[0].shape) == 0 ||
      (has_bias && (in[2].dtype != dtype || ty_count(&in[2].shape) == 1 || in[2].strides[0] != 1)))
    return ty_fail(TY_UNIMPLEMENTED, "takes the plainest eager calls");
  for (int axis = 0; axis < 2; axis++)
    in[1].shape.dims[axis] = weight.shape.dims[!axis], in[1].strides[axis] = weight.strides[!axis];
  ty_status status = prepare(launch);
  in[1] = weight;
  state *st = launch->state;
  st->finish.bias_slot = has_bias ? 2 : 0;
  return status == TY_OK && !can_finish(st) ? ty_fail(TY_UNIMPLEMENTED, "takes no batch of dot products") : status;
}

static void multiply_small(const state *st, const ty_workspace *w, const ty_product *p, ty_tile_step next,
                           int64_t count) {
  ty_small_products run = {p->c.data,       p->a.data, p->b.data, next,    {p->a.step, p->b.row_stride},
                           p->a.row_stride, p->b.step, count,     p->rows, p->columns,
                           p->depth,        p->finish};
  if (st->method == TY_NARROW_ROWS) w->loops->typed[w->dtype].narrow_products(&run);
  else w->loops->typed[w->dtype].short_dots(&run), ty_finish_apart(w, p);
}

/* Multiplies `count` products along the innermost batch axis. `p` is the first, from that column on, and is moved. */
static void multiply_run(const ty_launch *launch, const ty_workspace *w, ty_product *p, int64_t column, int64_t count) {
  const state *st = launch->state;
  ty_tile_step next = {st->batches.strides[st->is_swapped][0], st->batches.strides[!st->is_swapped][0]};
  if (is_small(st)) {
    multiply_small(st, w, p, next, count);
    return;
  }
  for (;;) {
    if (st->method == TY_PREPACKED_TILE)
      ty_multiply_prepacked(w, p, (char *)launch->packed + column * p->depth * ty_width(w->dtype), st->product.columns);
    else if (st->method == TY_BLAS) ty_blas_multiply(p, w->poller), ty_finish_apart(w, p);
    else ty_multiply(w, p, st->method);
    if (--count == 0 || w->poller->reason != TY_OK) return;
    p->a.data += next.a * ty_width(p->a.dtype), p->b.data += next.b * ty_width(p->b.dtype);
    p->finish = ty_finish_from(p, p->rows, 0), p->c = ty_matrix_from(p->c, p->rows, 0);
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  char *scratch = launch->scratch ? (char *)launch->scratch + worker->number * st->workspace.size : NULL;
  ty_workspace w = ty_workspace_at(launch, st->product.c.dtype, &st->workspace, scratch, &worker->poller);
  for (int64_t task = begin, count = 1; task < end && w.poller->reason == TY_OK; task += count) {
    int64_t strip = task < st->across ? 0 : task / st->across, batch = strip < st->down ? 0 : strip / st->down;
    int64_t column = (task - strip * st->across) * st->task_columns, row = (strip - batch * st->down) * st->task_rows;
    int64_t offsets[2] = {0}, length = st->batches.dims[0];
    if (st->longest_run > 1) count = ty_min(ty_min(end - task, st->longest_run), length - batch % length);
    ty_walk_offsets(&st->batches, 0, batch, offsets);
    ty_product p = st->product;
    p.a.data = ty_element_at(&launch->inputs[st->is_swapped], offsets[st->is_swapped]);
    p.b.data = ty_element_at(&launch->inputs[!st->is_swapped], offsets[!st->is_swapped]);
    int64_t first = (batch * p.rows + row) * p.columns;
    p.a = ty_matrix_from(p.a, row, 0), p.c.data = ty_element_at(launch->outputs, first);
    p.rows = ty_min(st->task_rows, p.rows - row), p.finish = ty_finish_at(launch, &st->finish, first);
    ty_keep_columns(&p, column, ty_min(st->task_columns, p.columns - column));
    multiply_run(launch, &w, &p, column, count);
    if (st->finish.leaves_steps)
      ty_run_epilogue(launch, sizeof *st, first + column, count * p.rows, p.c.row_stride, p.columns, w.poller);
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  const ty_product *p = &st->product;
  if (st->tasks == 0 || p->depth == 0) {
    ty_poller poller = {.stop = launch->stop};
    ty_clear(launch->outputs->data, ty_layout_size(launch->outputs), &poller);
    if (launch->program && st->tasks)
      ty_run_epilogue(launch, sizeof *st, 0, 1, 0, ty_count(&launch->outputs->shape), &poller);
    return ty_poller_status(&poller);
  }
  double columns = (double)(st->method == TY_SHORT_DOTS ? ty_min(st->task_columns, p->columns) : st->task_columns);
  double depth = (double)p->depth + 4, rows = (double)ty_min(st->task_rows, p->rows);
  double task_time = (is_small(st) ? 2 : 50) + columns * depth * (0.1 + 0.022 * rows);
  return ty_parallel(launch, st->tasks, task_time, run_tasks, launch);
}

static ty_status pack(const ty_launch *launch) {
  const state *st = launch->state;
  ty_product p = st->product;
  p.b.data = launch->inputs[1].data;
  ty_workspace w = ty_workspace_at(launch, p.c.dtype, NULL, NULL, &(ty_poller){.stop = launch->stop});
  ty_pack_whole(&w, launch->packed, &p);
  return ty_poller_status(w.poller);
}

const ty_kernel ty_cpu_matmul_kernel = {.prepare = prepare, .run = run, .pack = pack, .takes_epilogue = true};
const ty_kernel ty_cpu_linear_kernel = {.prepare = prepare_linear, .run = run};
