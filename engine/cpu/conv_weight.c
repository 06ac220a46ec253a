/* The gradient of conv2d's weight on the matrix tile: taps are the rows, output channels the columns, and the sum runs
 * over pixels. The batch is split into shares by shape alone, each with sums of its own, which are added at the end. */
#include "cpu/stage.h"

enum { X, G, PIXELS = 256, COLUMN_BLOCK = 64, STAGED_BYTES = 96 << 10, ENOUGH_TASKS = 16 };

typedef struct state {
  ty_stage stage;
  int64_t groups, inputs, outputs, taps; /* channels are counted within a group */
  int64_t input_block, input_blocks, output_blocks;
  int64_t columns; /* of the sums: `outputs` rounded up to whole vectors */
  int64_t rectangles, shares, tasks;
  size_t offsets_offset, workers_offset, steps_offset, gradient_offset, worker_size;
} state;

static int64_t sums_per_share(const state *st) { return st->groups * st->inputs * st->taps * st->columns; }

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_window_axis window[2];
  TY_TRY(ty_window_read(launch->op, launch->attrs, window));
  ty_want_conv_operands(launch, G + 1);
  const int64_t *x = launch->inputs[X].shape.dims, *g = launch->inputs[G].shape.dims,
                *weight = launch->outputs->shape.dims;
  *st = (state){.groups = TY_ATTR(launch, "groups").integer, .inputs = weight[1], .taps = weight[2] * weight[3]};
  if (x[0] == 0 || ty_count(&launch->outputs->shape) == 0) return TY_OK;

  int64_t width = ty_width(launch->outputs->dtype);
  window[0].size = weight[2], window[1].size = weight[3];
  st->stage.y = ty_stage_axis_of(&window[0], x[2], g[2]);
  st->stage.x = ty_stage_axis_of(&window[1], x[3], g[3]);
  ty_stage_plan(&st->stage, PIXELS);
  st->outputs = weight[0] / st->groups;
  st->columns = ty_round_up(st->outputs, ty_loops_of(launch)->typed[launch->outputs->dtype].lanes);
  st->input_blocks = ty_ceil_div(st->inputs, ty_max(1, STAGED_BYTES / width / ty_stage_size(&st->stage, 1)));
  st->input_block = ty_ceil_div(st->inputs, st->input_blocks);
  st->input_blocks = ty_ceil_div(st->inputs, st->input_block);
  st->output_blocks = ty_ceil_div(st->outputs, COLUMN_BLOCK);
  st->rectangles = x[0] * st->stage.rectangles;
  int64_t blocks = st->groups * st->input_blocks * st->output_blocks, pixels = st->stage.y.span * st->stage.x.span;
  st->shares = ty_min(st->rectangles, ty_ceil_div(ENOUGH_TASKS, blocks));
  st->tasks = st->shares * blocks;

  ty_scratch_take(&st->worker_size, ty_stage_size(&st->stage, st->input_block), width);
  st->steps_offset = ty_scratch_take(&st->worker_size, pixels, sizeof(ty_tile_step));
  st->gradient_offset = ty_scratch_take(&st->worker_size, pixels * ty_min(st->columns, COLUMN_BLOCK), width);
  ty_scratch_take(&launch->scratch_size, sums_per_share(st), st->shares * width);
  st->offsets_offset = ty_scratch_take(&launch->scratch_size, st->input_block * st->taps, sizeof(int64_t));
  st->workers_offset = ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
  return TY_OK;
}

/* Sets the tile's b to a rectangle of `channels` planes of g, one pixel to a row, with a step for each pixel. */
static void load_gradient(const ty_launch *launch, ty_rectangle r, int64_t first_plane, int64_t channels, char *scratch,
                          ty_tile *tile) {
  const state *st = launch->state;
  const ty_layout *g = &launch->inputs[G];
  ty_tile_step *steps = (ty_tile_step *)(scratch + st->steps_offset);
  char *pixels = scratch + st->gradient_offset;
  int64_t width = ty_width(g->dtype), runs = r.columns == g->shape.dims[3] ? 1 : r.rows,
          run = r.rows * r.columns / runs;
  tile->b = pixels, tile->steps = steps, tile->depth = r.rows * r.columns;
  if (channels < tile->columns) memset(pixels, 0, (size_t)(tile->depth * tile->columns * width));
  for (int64_t i = 0; i < runs; i++) {
    char *from = ty_element_at(g, first_plane * g->strides[1] + (r.top + i) * g->strides[2] + r.left);
    ty_moving(launch, g->dtype)
        ->copy((ty_block){pixels + i * run * tile->columns * width, tile->columns, 1},
               (ty_block){from, 1, g->strides[1]}, run, channels);
  }
  for (int64_t y = 0, i = 0; y < r.rows; y++)
    for (int64_t x = 0; x < r.columns; x++, i++) steps[i] = (ty_tile_step){y * st->stage.pitch + x, i * tile->columns};
}

static void run_task(const ty_launch *launch, int64_t task, char *staged, ty_poller *poller) {
  const state *st = launch->state;
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[launch->outputs->dtype];
  const int64_t *tap_offsets = (const int64_t *)((char *)launch->scratch + st->offsets_offset);
  int64_t first_output = task % st->output_blocks * COLUMN_BLOCK, width = ty_width(launch->outputs->dtype);
  int64_t first_input = task / st->output_blocks % st->input_blocks * st->input_block;
  int64_t part = task / st->output_blocks / st->input_blocks, group = part % st->groups, share = part / st->groups;
  int64_t inputs = ty_min(st->input_block, st->inputs - first_input), rows = inputs * st->taps;
  char *sums =
      (char *)launch->scratch + ((part * st->inputs + first_input) * st->taps * st->columns + first_output) * width;
  ty_tile tile = {.panel_stride = TY_TILE_VECTORS * loops->lanes,
                  .c_stride = st->columns,
                  .columns = ty_min(COLUMN_BLOCK, st->columns - first_output)};
  for (int64_t number = share * st->rectangles / st->shares; number < (share + 1) * st->rectangles / st->shares;
       number++) {
    int64_t image = number / st->stage.rectangles * st->groups + group;
    ty_rectangle r = ty_stage_rectangle(&st->stage, number % st->stage.rectangles);
    ty_stage_fill(launch, &st->stage, r, &launch->inputs[X], image * st->inputs + first_input, inputs, staged, poller);
    load_gradient(launch, r, image * st->outputs + first_output, ty_min(COLUMN_BLOCK, st->outputs - first_output),
                  staged, &tile);
    for (int64_t row = 0; row < rows; row += tile.rows) {
      tile.rows = ty_strip_rows(rows - row);
      for (int i = 0; i < tile.rows; i++) tile.a[i] = staged + tap_offsets[row + i] * width;
      tile.c = sums + row * st->columns * width;
      if (ty_poll(poller, ty_tile_time(&tile))) return;
      loops->tile(&tile);
    }
    tile.accumulates = true;
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++)
    run_task(launch, task, (char *)launch->scratch + st->workers_offset + worker->number * st->worker_size,
             &worker->poller);
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  const ty_layout *out = launch->outputs;
  ty_poller poller = {.stop = launch->stop};
  if (st->tasks == 0) {
    ty_clear(out->data, ty_layout_size(out), &poller);
    return ty_poller_status(&poller);
  }
  char *sums = launch->scratch;
  for (int64_t row = 0; row < st->input_block * st->taps && !ty_poll(&poller, 30); row++)
    ((int64_t *)(sums + st->offsets_offset))[row] = ty_stage_tap_offset(&st->stage, row / st->taps, row % st->taps);
  TY_TRY(ty_poller_status(&poller));
  double products = (double)sums_per_share(st) * (double)st->rectangles * (double)(st->stage.y.span * st->stage.x.span);
  TY_TRY(ty_parallel(launch, st->tasks, 100 + 0.03 * products / (double)st->tasks, run_tasks, launch));

  for (int64_t share = 1; share < st->shares; share++) {
    TY_EACH_PIECE (&poller, first, end, sums_per_share(st), 1) {
      char *total = sums + first * ty_width(out->dtype);
      const void *operands[3] = {total, total + share * sums_per_share(st) * ty_width(out->dtype)};
      ty_loops_of(launch)->typed[out->dtype].element[TY_ELEMENT_add](total, operands, 0, end - first);
    }
  }
  TY_TRY(ty_poller_status(&poller));
  int64_t rows = st->inputs * st->taps;
  ty_layout to = {out->dtype, {3, {st->groups, st->outputs, rows}}, {st->outputs * rows, rows, 1}, out->data};
  return ty_cpu_copy(launch, &to, &(ty_layout){out->dtype, to.shape, {rows * st->columns, 1, st->columns}, sums});
}

const ty_kernel ty_cpu_conv_weight_kernel = {.prepare = prepare, .run = run};
