/* conv2d and its transpose on the matrix tile, with output channels as rows and pixels as columns. The weights are read
 * where they lie. The transpose is one pass for each remainder of the result's coordinates modulo the stride, and each
 * pass is an ordinary convolution with stride 1 and some of the taps, in reverse. */
#include "cpu/stage.h"

enum { X, WEIGHT, BIAS, STAGED_BYTES = 160 << 10, LEAST_PIXELS = 64, MOST_PIXELS = 1024 };
enum { MOST_PRODUCTS = 1 << 21 }; /* for each row of one tile */

/* How a pass uses the weight and fills the result along one axis. */
typedef struct placing {
  int64_t first_tap, tap_step, first_result, result_step;
} placing;

typedef struct pass {
  const ty_launch *launch;
  ty_stage stage;
  placing y, x;
  int64_t groups, inputs, outputs;     /* channels are counted within a group */
  int64_t input_stride, output_stride; /* in the weight */
  int64_t depth, block, blocks, tasks; /* a task has `block` output channels */
  size_t workers_offset, strip_offset, worker_size, scratch_size;
} pass;

typedef struct state {
  ty_window_axis window[2];
  pass first_pass; /* without its launch */
} state;

static const ty_window_axis *window_of(const ty_launch *launch) { return ((const state *)launch->state)->window; }

static bool is_transposed(const ty_launch *launch) { return launch->op->input_count > BIAS + 1; }

static void plan_transposed_axis(const ty_window_axis *window, int64_t remainder, ty_stage_axis *axis, placing *place) {
  int64_t common = ty_gcd(window->stride, window->dilation), period = window->stride / common;
  int64_t reach = remainder + window->before, last = window->size - 1;
  while (last >= 0 && (reach - last * window->dilation) % window->stride != 0) last--;
  *place = (placing){last, -period, remainder, window->stride};
  *axis = (ty_stage_axis){axis->length,
                          (reach - last * window->dilation) / window->stride,
                          1,
                          window->dilation / common,
                          last < 0 ? 0 : last / period + 1,
                          .results = ty_ceil_div(axis->results - remainder, window->stride)};
}

static int64_t passes_along(const ty_launch *launch, int axis) {
  const ty_window_axis *window = window_of(launch);
  return is_transposed(launch) ? ty_min(window[axis].stride, launch->outputs->shape.dims[2 + axis]) : 1;
}

static int64_t pass_count(const ty_launch *launch) {
  return ty_count(&launch->outputs->shape) ? passes_along(launch, 0) * passes_along(launch, 1) : 0;
}

static void plan_tasks(pass *p) {
  const ty_launch *launch = p->launch;
  int64_t width = ty_width(launch->outputs->dtype), images = launch->outputs->shape.dims[0] * p->groups;
  int64_t phases = ty_min(p->stage.y.taps, p->stage.y.step) * ty_min(p->stage.x.taps, p->stage.x.step);
  ty_stage_plan(&p->stage,
                ty_max(LEAST_PIXELS, ty_min(STAGED_BYTES / width / ty_max(p->inputs * phases, 1), MOST_PIXELS)));
  int64_t rectangles = images * p->stage.rectangles, wanted = launch->threads;
  if (wanted > 1 && p->outputs >= 64 * wanted) wanted *= 4; /* enough channels to stage for more than once */
  p->block = ty_max(ty_round_up(ty_ceil_div(p->outputs, ty_ceil_div(wanted, rectangles)), 2), 2L * TY_TILE_ROWS);
  p->blocks = ty_ceil_div(p->outputs, p->block);
  p->tasks = rectangles * p->blocks;

  ty_scratch_take(&p->worker_size, ty_stage_size(&p->stage, p->inputs), width);
  p->strip_offset =
      ty_scratch_take(&p->worker_size, p->stage.y.span * p->stage.pitch + TY_ALIGNMENT, TY_TILE_ROWS * width);
  ty_scratch_take(&p->scratch_size, p->depth, sizeof(ty_tile_step));
  p->workers_offset = ty_scratch_take(&p->scratch_size, ty_workers(launch, p->tasks), (int64_t)p->worker_size);
}

static pass plan_pass(const ty_launch *launch, int64_t number) {
  const ty_window_axis *window = window_of(launch);
  const int64_t *source = launch->inputs[X].shape.dims, *result = launch->outputs->shape.dims;
  pass p = {launch, .y = {0, 1, 0, 1}, .x = {0, 1, 0, 1}, .groups = TY_ATTR(launch, "groups").integer};
  p.stage.y = ty_stage_axis_of(&window[0], source[2], result[2]);
  p.stage.x = ty_stage_axis_of(&window[1], source[3], result[3]);
  p.inputs = source[1] / p.groups;
  p.outputs = result[1] / p.groups;
  int64_t taps = window[0].size * window[1].size;
  p.input_stride = is_transposed(launch) ? p.outputs * taps : taps;
  p.output_stride = is_transposed(launch) ? taps : p.inputs * taps;
  if (is_transposed(launch)) {
    plan_transposed_axis(&window[0], number / passes_along(launch, 1), &p.stage.y, &p.y);
    plan_transposed_axis(&window[1], number % passes_along(launch, 1), &p.stage.x, &p.x);
  }
  p.depth = p.inputs * p.stage.y.taps * p.stage.x.taps;
  plan_tasks(&p);
  return p;
}

static double planning_time(const ty_launch *launch) {
  return 500 + 5 * (double)(window_of(launch)[0].size + window_of(launch)[1].size);
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_window_axis *window = st->window;
  TY_TRY(ty_window_read(launch->op, launch->attrs, window));
  for (int axis = 0; axis < 2; axis++) window[axis].size = launch->inputs[WEIGHT].shape.dims[2 + axis];
  if (!is_transposed(launch) && ty_winograd_suits(launch, window)) return ty_winograd_prepare(launch, window);
  ty_want_conv_operands(launch, BIAS + 1);
  TY_TRY(ty_prepare_epilogue(launch));
  ty_poller poller = {.stop = launch->stop};
  for (int64_t number = pass_count(launch) - 1; number >= 0 && !ty_poll(&poller, planning_time(launch)); number--) {
    st->first_pass = plan_pass(launch, number);
    launch->scratch_size = (size_t)ty_max((int64_t)launch->scratch_size, (int64_t)st->first_pass.scratch_size);
  }
  return ty_poller_status(&poller);
}

static void list_steps(const pass *p, ty_tile_step *steps, ty_poller *poller) {
  const ty_window_axis *window = window_of(p->launch);
  const ty_stage *stage = &p->stage;
  int64_t taps = stage->y.taps * stage->x.taps, channel_size = stage->y.phases * stage->x.phases * stage->plane;
  for (int64_t tap = 0; tap < taps && p->inputs && !ty_poll(poller, 30); tap++) {
    int64_t down = p->y.first_tap + tap / stage->x.taps * p->y.tap_step,
            along = p->x.first_tap + tap % stage->x.taps * p->x.tap_step;
    ty_tile_step step = {down * window[1].size + along, ty_stage_tap_offset(stage, 0, tap)};
    TY_EACH_PIECE (poller, first, end, p->inputs, 2)
      for (int64_t channel = first; channel < end; channel++)
        steps[channel * taps + tap] =
            (ty_tile_step){step.a + channel * p->input_stride, step.b + channel * channel_size};
  }
}

/* Copies one channel of a rectangle into the result, without the margins. */
static void deliver(const pass *p, ty_rectangle r, int64_t plane, char *computed) {
  const ty_layout *out = p->launch->outputs;
  int64_t top = p->y.first_result + r.top * p->y.result_step, left = p->x.first_result + r.left * p->x.result_step;
  ty_block to = {ty_element_at(out, plane * out->strides[1] + top * out->strides[2] + left),
                 p->y.result_step * out->strides[2], p->x.result_step};
  ty_moving(p->launch, out->dtype)->copy(to, (ty_block){computed, p->stage.pitch, 1}, r.rows, r.columns);
}

/* A deep sum goes on from where its last part ended, which rounds as one would. False if it must stop. */
static bool multiply(const pass *p, const ty_typed_loops *loops, ty_tile *tile, ty_poller *poller) {
  int64_t first = 0,
          longest = p->depth * tile->columns <= MOST_PRODUCTS ? p->depth : ty_ceil_div(MOST_PRODUCTS, tile->columns);
  do {
    tile->steps = (const ty_tile_step *)p->launch->scratch + first;
    tile->depth = ty_min(longest, p->depth - first);
    tile->accumulates = first > 0;
    if (ty_poll(poller, ty_tile_time(tile) + (double)tile->columns)) return false;
    loops->tile(tile);
  } while ((first += longest) < p->depth);
  return true;
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const pass *p = context;
  const ty_launch *launch = p->launch;
  const ty_layout *weight = &launch->inputs[WEIGHT], *bias = &launch->inputs[BIAS];
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[weight->dtype];
  char *staged = (char *)launch->scratch + p->workers_offset + worker->number * p->worker_size;
  ty_tile tile = {.b = staged, .panel_stride = TY_TILE_VECTORS * loops->lanes, .c = staged + p->strip_offset};
  for (int64_t task = begin; task < end; task++) {
    int64_t first = task % p->blocks * p->block, image = task / p->blocks / p->stage.rectangles,
            group = image % p->groups;
    ty_rectangle r = ty_stage_rectangle(&p->stage, task / p->blocks % p->stage.rectangles);
    if (task == begin || first == 0)
      ty_stage_fill(launch, &p->stage, r, &launch->inputs[X], image * p->inputs, p->inputs, staged, &worker->poller);
    tile.columns = tile.c_stride = ty_round_up((r.rows - 1) * p->stage.pitch + r.columns, loops->lanes);
    for (int64_t channel = first, last = ty_min(first + p->block, p->outputs); channel < last; channel += tile.rows) {
      tile.rows = ty_strip_rows(last - channel);
      for (int i = 0; i < tile.rows; i++)
        tile.a[i] =
            ty_element_at(weight, group * (ty_count(&weight->shape) / p->groups) + (channel + i) * p->output_stride);
      tile.bias = bias->data ? ty_element_at(bias, group * p->outputs + channel) : NULL;
      if (!multiply(p, loops, &tile, &worker->poller)) return;
      for (int i = 0; i < tile.rows; i++)
        deliver(p, r, image * p->outputs + channel + i, (char *)tile.c + i * tile.c_stride * ty_width(weight->dtype));
      ty_finish_planes(launch, sizeof(state), r, image * p->outputs + channel, tile.rows, &worker->poller);
    }
  }
}

static ty_status run(const ty_launch *launch) {
  if (launch->packed_input) return ty_winograd_run(launch);
  ty_poller poller = {.stop = launch->stop};
  for (int64_t number = 0; number < pass_count(launch); number++) {
    if (number && ty_poll_now(&poller)) break;
    pass p = number ? plan_pass(launch, number) : ((const state *)launch->state)->first_pass;
    p.launch = launch;
    list_steps(&p, launch->scratch, &poller);
    TY_TRY(ty_poller_status(&poller));
    double results = (double)(p.stage.y.span * p.stage.pitch * ty_min(p.block, p.outputs));
    TY_TRY(ty_parallel(launch, p.tasks, 100 + results * (0.2 + 0.025 * (double)p.depth), run_tasks, &p));
  }
  return ty_poller_status(&poller);
}

const ty_kernel ty_cpu_conv_kernel = {.prepare = prepare, .run = run, .pack = ty_winograd_pack, .takes_epilogue = true};
const ty_kernel ty_cpu_conv_transpose_kernel = {.prepare = prepare, .run = run};
