/* quantized_linear. A few rows take dot products with the bytes as they lie. More are packed for the tile, and strips
 * of the weight are dequantized in cache and passed over them, which gives the transpose of the result. */
#include "cpu/product.h"

enum { X, WEIGHT, SCALES, BIAS };
enum { DOT_ROWS = 6, DOT_TASK_ELEMENTS = 1 << 20 };
enum { TASK_COLUMNS = 8 * TY_TILE_ROWS, STRIP = 2 * TY_TILE_ROWS, PACKED_ELEMENTS = 1 << 17 };

typedef struct state {
  int64_t rows, columns, depth;
  int64_t task_rows, task_columns, across, tasks;
  size_t strip_offset, result_offset, worker_size; /* the packed rows come first */
} state;

/* Long tasks make long streams from memory. Every thread gets the same number. */
static void plan_dots(const ty_launch *launch, state *st) {
  int64_t tasks = ty_round_up(ty_ceil_div(st->columns * st->depth + 1, DOT_TASK_ELEMENTS), launch->threads);
  st->task_rows = st->rows, st->task_columns = ty_round_up(ty_ceil_div(st->columns, tasks), 16);
  st->tasks = st->across = ty_ceil_div(st->columns, st->task_columns);
}

static void plan_tile(ty_launch *launch, state *st) {
  st->task_columns = TASK_COLUMNS, st->across = ty_ceil_div(st->columns, TASK_COLUMNS);
  int64_t panel = ty_panel_of(launch, TY_FLOAT32), down = ty_ceil_div(st->rows * st->depth, PACKED_ELEMENTS);
  st->task_rows = ty_round_up(ty_ceil_div(st->rows, down), panel);
  st->tasks = st->across * ty_ceil_div(st->rows, st->task_rows);
  ty_scratch_take(&st->worker_size, st->task_rows * st->depth, sizeof(float));
  st->strip_offset = ty_scratch_take(&st->worker_size, STRIP * st->depth, sizeof(float));
  st->result_offset = ty_scratch_take(&st->worker_size, TASK_COLUMNS * st->task_rows, sizeof(float));
  ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
}

static ty_status prepare(ty_launch *launch) {
  ty_layout *in = launch->inputs;
  const int64_t *weight = in[WEIGHT].shape.dims;
  if (launch->outputs->dtype == TY_FLOAT64 || weight[1] != in[SCALES].shape.dims[1] * TY_SCALED_GROUP)
    return ty_fail(TY_UNIMPLEMENTED, "takes float32, in groups of %d", TY_SCALED_GROUP);
  TY_TRY(ty_check_row(weight[1], PACKED_ELEMENTS));
  for (int slot = X; slot <= BIAS; slot++) ty_want_packed(&in[slot], slot == WEIGHT ? TY_INT8 : TY_FLOAT32);
  launch->outputs->dtype = TY_FLOAT32;
  state *st = ty_claim_state(launch, sizeof *st);
  *st = (state){ty_count_between(&in[X].shape, 0, in[X].shape.rank - 1), weight[0], .depth = weight[1]};
  if (st->rows == 0 || st->columns == 0) return TY_OK;
  if (st->rows <= DOT_ROWS) plan_dots(launch, st);
  else plan_tile(launch, st);
  return TY_OK;
}

/* One task. */
typedef struct part {
  ty_matrix x, out;
  const int8_t *weight;
  const float *scales;
  int64_t rows, columns;
} part;

static void multiply_by_dots(const state *st, const ty_typed_loops *loops, const part *p, ty_poller *poller) {
  if (ty_poll(poller, 0.1 * (double)(p->rows * p->columns * st->depth))) return;
  loops->dots(&(ty_dots){p->out.data, p->x.data, p->weight, TY_INT8, st->depth, p->columns, st->depth, p->scales,
                         p->rows, p->x.row_stride, p->out.row_stride});
}

/* The result has room for whole vectors, so the tile never takes its slow way at the edge. */
static void multiply_on_tile(const ty_launch *launch, char *scratch, const part *p, bool is_packed, ty_poller *poller) {
  const state *st = launch->state;
  ty_workspace w = ty_workspace_at(launch, TY_FLOAT32, NULL, NULL, poller);
  const ty_typed_loops *loops = &w.loops->typed[TY_FLOAT32];
  ty_matrix strip = {scratch + st->strip_offset, TY_FLOAT32, st->depth, 1};
  ty_matrix result = {scratch + st->result_offset, TY_FLOAT32, st->task_rows, 1};
  ty_product product = {strip, ty_transposed(p->x), .columns = p->rows, st->depth};
  if (!is_packed) ty_pack_whole(&w, scratch, &product);
  product.columns = ty_round_up(p->rows, loops->lanes);
  int64_t groups = st->depth / TY_SCALED_GROUP;
  for (int64_t first = 0; first < p->columns && poller->reason == TY_OK; first += STRIP) {
    product.rows = ty_min(STRIP, p->columns - first), product.c = ty_matrix_from(result, first, 0);
    loops->dequantize(strip.data, p->weight + first * st->depth, p->scales + first * groups, product.rows * groups);
    ty_multiply_prepacked(&w, &product, scratch, product.columns);
  }
  ty_moving(launch, TY_FLOAT32)
      ->copy((ty_block){p->out.data, st->columns, 1}, (ty_block){result.data, 1, st->task_rows}, p->rows, p->columns);
}

static void add_bias(const ty_typed_loops *loops, const part *p, const ty_layout *bias, int64_t first) {
  bool is_single = ty_count(&bias->shape) == 1;
  for (int64_t row = 0; row < p->rows; row++) {
    char *out = ty_matrix_from(p->out, row, 0).data;
    const void *operands[3] = {out, ty_element_at(bias, is_single ? 0 : first)};
    loops->element[TY_ELEMENT_add](out, operands, is_single << 1, p->columns);
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  const ty_layout *in = launch->inputs;
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[TY_FLOAT32];
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++) {
    int64_t top = task / st->across * st->task_rows, first = task % st->across * st->task_columns;
    part p = {{ty_element_at(&in[X], top * st->depth), TY_FLOAT32, st->depth, 1},
              {ty_element_at(launch->outputs, top * st->columns + first), TY_FLOAT32, st->columns, 1},
              (const int8_t *)in[WEIGHT].data + first * st->depth,
              (const float *)in[SCALES].data + first * st->depth / TY_SCALED_GROUP,
              ty_min(st->task_rows, st->rows - top),
              ty_min(st->task_columns, st->columns - first)};
    if (st->rows <= DOT_ROWS) multiply_by_dots(st, loops, &p, &worker->poller);
    else
      multiply_on_tile(launch, (char *)launch->scratch + worker->number * st->worker_size, &p, task > begin && first,
                       &worker->poller);
    if (in[BIAS].dtype != TY_NO_DTYPE) add_bias(loops, &p, &in[BIAS], first);
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  double row_time = st->rows <= DOT_ROWS ? 0.05 : 0.025;
  double task_time = row_time * (double)(st->task_columns * st->depth * st->task_rows);
  return ty_parallel(launch, st->tasks, task_time, run_tasks, launch);
}

const ty_kernel ty_cpu_quantized_linear_kernel = {.prepare = prepare, .run = run};
