/* 3x3 convolution with constant weights, by Winograd's F(2x2, 3x3): Lavin and Gray, "Fast algorithms for convolutional
 * neural networks" (2016). Each 2x2 of results takes 16 products where the plain way takes 36. The 4x4 patches are
 * staged as a convolution of stride 2 would stage them, and each of their 16 points is then one matrix product. */
#include "cpu/stage.h"

enum { X, WEIGHT, BIAS };
enum {
  POINTS = TY_WINOGRAD_POINTS,
  CHUNK = 4 * TY_TILE_ROWS,
  LEAST_CHANNELS = 32,
  MOST_INPUTS = 8192,
  PATCHES = 64,
  GAP = 16
};

typedef struct state {
  ty_stage stage; /* its results are patches */
  int64_t inputs, outputs, panel, columns;
  int64_t block, blocks, tasks;          /* a task has `block` output channels, a whole number of chunks */
  int64_t spread_stride, product_stride; /* from one point's matrix to the next */
  size_t spread_offset, products_offset, pixels_offset, worker_size;
} state;

static int64_t lanes_of(const ty_launch *launch) { return ty_loops_of(launch)->typed[TY_FLOAT32].lanes; }

static ty_stage plan_stage(const ty_launch *launch, const ty_window_axis *window) {
  const int64_t *source = launch->inputs[X].shape.dims, *result = launch->outputs->shape.dims;
  ty_stage stage = {{source[2], -window[0].before, 2, 1, 4, .results = ty_ceil_div(result[2], 2)},
                    {source[3], -window[1].before, 2, 1, 4, .results = ty_ceil_div(result[3], 2)},
                    .pitch = 0};
  ty_stage_plan(&stage, PATCHES);
  return stage;
}

static int64_t columns_of(const ty_launch *launch, const ty_stage *stage, int64_t rows) {
  return ty_round_up((rows - 1) * stage->pitch + stage->x.span, lanes_of(launch));
}

/* On a small image the margins take back most of the gain, and the weights would be nearly twice the size for it. */
bool ty_winograd_suits(const ty_launch *launch, const ty_window_axis *window) {
  const ty_layout *weight = &launch->inputs[WEIGHT], *out = launch->outputs;
  bool suits = ty_has_bit(launch->constant, WEIGHT) && TY_ATTR(launch, "groups").integer == 1 &&
               ty_count(&out->shape) > 0 && out->dtype == TY_FLOAT32 && weight->dtype == TY_FLOAT32 &&
               ty_layout_is_packed(weight) && ty_min(weight->shape.dims[0], weight->shape.dims[1]) >= LEAST_CHANNELS &&
               weight->shape.dims[1] <= MOST_INPUTS;
  for (int axis = 0; axis < 2; axis++)
    suits &= window[axis].size == 3 && window[axis].stride == 1 && window[axis].dilation == 1;
  if (!suits) return false;
  ty_stage stage = plan_stage(launch, window);
  return POINTS * stage.rectangles * columns_of(launch, &stage, stage.y.span) <=
         6 * out->shape.dims[2] * out->shape.dims[3];
}

ty_status ty_winograd_prepare(ty_launch *launch, const ty_window_axis *window) {
  ty_stage stage = plan_stage(launch, window);
  state *st = ty_claim_state(launch, sizeof *st);
  const int64_t *weight = launch->inputs[WEIGHT].shape.dims;
  *st = (state){stage, weight[1], weight[0], TY_TILE_VECTORS * lanes_of(launch),
                .columns = columns_of(launch, &stage, stage.y.span)};
  int64_t rectangles = launch->outputs->shape.dims[0] * stage.rectangles;
  st->block = ty_round_up(ty_ceil_div(st->outputs, ty_ceil_div(launch->threads, rectangles)), CHUNK);
  st->blocks = ty_ceil_div(st->outputs, st->block);
  st->tasks = rectangles * st->blocks;
  st->spread_stride = st->inputs * ty_round_up(st->columns, st->panel) + GAP;
  st->product_stride = CHUNK * st->columns + GAP;
  ty_scratch_take(&st->worker_size, ty_stage_size(&stage, st->inputs), sizeof(float));
  st->spread_offset = ty_scratch_take(&st->worker_size, POINTS * st->spread_stride, sizeof(float));
  st->products_offset = ty_scratch_take(&st->worker_size, POINTS * st->product_stride, sizeof(float));
  st->pixels_offset = ty_scratch_take(&st->worker_size, 4 * st->columns, sizeof(float));
  ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
  launch->packed_input = 1U << WEIGHT;
  ty_scratch_take(&launch->packed_size, POINTS * st->outputs * st->inputs, sizeof(float));
  ty_want_conv_operands(launch, BIAS + 1);
  return ty_prepare_epilogue(launch);
}

static void spread_taps(double *to, int to_step, const double *from, int step) {
  double a = from[0], b = from[step], c = from[step + step];
  const double points[] = {a, (a + b + c) / 2, (a - b + c) / 2, c};
  for (int i = 0; i < 4; i++, to += to_step) *to = points[i];
}

/* In the order of use: for each chunk of output channels, each point's rows. */
ty_status ty_winograd_pack(const ty_launch *launch) {
  const state *st = launch->state;
  const float *weight = launch->inputs[WEIGHT].data;
  ty_poller poller = {.stop = launch->stop};
  for (int64_t output = 0; output < st->outputs && !ty_poll(&poller, 50 * (double)st->inputs); output++) {
    int64_t first = output - output % CHUNK, rows = ty_min(CHUNK, st->outputs - first);
    float *row = (float *)launch->packed + (first * POINTS + output - first) * st->inputs;
    for (int64_t input = 0; input < st->inputs; input++) {
      double taps[9], half_done[12], points[POINTS];
      for (int i = 0; i < 9; i++) taps[i] = *weight++;
      for (int64_t i = 0; i < 3; i++) spread_taps(half_done + i, 3, taps + i, 3);
      for (int64_t i = 0; i < 4; i++) spread_taps(points + 4 * i, 1, half_done + 3 * i, 1);
      for (int64_t point = 0; point < POINTS; point++) row[point * rows * st->inputs + input] = (float)points[point];
    }
  }
  return ty_poller_status(&poller);
}

typedef struct work {
  const ty_launch *launch;
  const ty_typed_loops *loops;
  float *staged, *spread, *products, *pixels;
  ty_poller *poller;
  ty_rectangle patches;
  int64_t image, columns;
} work;

static void spread_image(const state *st, const work *w) {
  int64_t taps[POINTS], channel_size = ty_stage_tap_offset(&st->stage, 1, 0);
  for (int tap = 0; tap < POINTS; tap++) taps[tap] = ty_stage_tap_offset(&st->stage, 0, tap);
  ty_stage_fill(w->launch, &st->stage, w->patches, &w->launch->inputs[X], w->image * st->inputs, st->inputs,
                (char *)w->staged, w->poller);
  for (int64_t input = 0; input < st->inputs && !ty_poll(w->poller, (double)(POINTS * w->columns)); input++)
    w->loops->winograd_spread(w->spread + input * st->panel, st->spread_stride, st->inputs * st->panel,
                              w->staged + input * channel_size, taps, w->columns);
}

static void multiply_chunk(const state *st, const work *w, int64_t first, int64_t rows) {
  const float *weights = (const float *)w->launch->packed + first * POINTS * st->inputs;
  ty_tile tile = {.stride = {1, st->panel},
                  .depth = st->inputs,
                  .panel_stride = st->inputs * st->panel,
                  .c_stride = st->columns,
                  .columns = w->columns,
                  .ahead_step = TY_TILE_ROWS * sizeof(float)};
  for (int64_t point = 0; point < POINTS && !ty_poll(w->poller, 4 * ty_tile_time(&tile)); point++) {
    tile.b = w->spread + point * st->spread_stride;
    for (int64_t row = 0; row < rows; row += tile.rows) {
      tile.rows = ty_strip_rows(rows - row);
      for (int i = 0; i < tile.rows; i++, weights += st->inputs) tile.a[i] = weights;
      tile.ahead = weights;
      tile.c = w->products + point * st->product_stride + row * st->columns;
      w->loops->tile(&tile);
    }
  }
}

static void deliver_chunk(const state *st, const work *w, int64_t first, int64_t rows) {
  const ty_layout *out = w->launch->outputs;
  const float *bias = w->launch->inputs[BIAS].data;
  ty_rectangle r = {2 * w->patches.top, 2 * w->patches.left, 0, 0};
  r.rows = ty_min(2 * w->patches.rows, out->shape.dims[2] - r.top);
  r.columns = ty_min(2 * w->patches.columns, out->shape.dims[3] - r.left);
  int64_t first_plane = w->image * st->outputs + first;
  for (int64_t row = 0; row < rows; row++) {
    w->loops->winograd_gather(w->pixels, w->products + row * st->columns, st->product_stride, w->columns,
                              bias ? bias + first + row : NULL);
    for (int64_t half = 0; half < 2 && half < r.rows; half++) {
      char *to = ty_element_at(out, (first_plane + row) * out->strides[1] + (r.top + half) * out->strides[2] + r.left);
      ty_moving(w->launch, TY_FLOAT32)
          ->copy((ty_block){to, 2 * out->strides[2], 1},
                 (ty_block){w->pixels + 2 * half * w->columns, 2 * st->stage.pitch, 1}, (r.rows + 1 - half) / 2,
                 r.columns);
    }
  }
  ty_finish_planes(w->launch, sizeof *st, r, first_plane, rows, w->poller);
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  char *own = (char *)launch->scratch + worker->number * st->worker_size;
  work w = {launch,
            &ty_loops_of(launch)->typed[TY_FLOAT32],
            (float *)own,
            (float *)(own + st->spread_offset),
            (float *)(own + st->products_offset),
            .pixels = (float *)(own + st->pixels_offset),
            &worker->poller};
  for (int64_t task = begin; task < end && w.poller->reason == TY_OK; task++) {
    int64_t first = task % st->blocks * st->block, last = ty_min(first + st->block, st->outputs);
    w.image = task / st->blocks / st->stage.rectangles;
    w.patches = ty_stage_rectangle(&st->stage, task / st->blocks % st->stage.rectangles);
    w.columns = columns_of(launch, &st->stage, w.patches.rows);
    if (task == begin || first == 0) spread_image(st, &w);
    for (; first < last && w.poller->reason == TY_OK; first += CHUNK) {
      multiply_chunk(st, &w, first, ty_min(CHUNK, last - first));
      deliver_chunk(st, &w, first, ty_min(CHUNK, last - first));
    }
  }
}

ty_status ty_winograd_run(const ty_launch *launch) {
  const state *st = launch->state;
  return ty_parallel(launch, st->tasks, 0.025 * POINTS * (double)(st->columns * st->inputs * st->block), run_tasks,
                     launch);
}
