/* The gradient of conv2d's weight on the pixel tile, with the roles of taps and pixels exchanged: a part of g is put in
 * panels, and the sums run over its pixels. The batch is split into shares by shape alone, each with sums of its own,
 * which are added at the end. A depthwise convolution counts as one group with one input channel. */
#include "cpu/parts.h"

enum { X, G, LEAST_PIXELS = 196, MOST_PIXELS = 288, OUTPUT_BLOCK = 64, STAGED_BYTES = 96 << 10, ENOUGH_TASKS = 16 };

typedef struct state {
  ty_parts parts;
  bool is_depthwise;
  int64_t groups, inputs, outputs, taps; /* channels are counted within a group */
  int64_t input_block, input_blocks, output_blocks;
  int64_t panel, panels; /* the sums of a group are panels, with a row for each tap of each input */
  int64_t shares, tasks;
  size_t taps_offset, workers_offset, pixels_offset, gradient_offset, worker_size;
} state;

static int64_t sums_per_share(const state *st) { return st->groups * st->panels * st->inputs * st->taps * st->panel; }

static void plan_tasks(const ty_launch *launch, state *st) {
  int64_t width = ty_width(launch->outputs->dtype);
  ty_part_limits limits = {LEAST_PIXELS, MOST_PIXELS, STAGED_BYTES / width, 1};
  st->parts.channels = st->is_depthwise ? ty_min(OUTPUT_BLOCK, st->panels * st->panel) : 1;
  ty_parts_plan(&st->parts, limits);
  int64_t fitting = ty_max(1, limits.most_elements / ty_parts_staged_size(&st->parts));
  st->input_block = ty_even_piece(st->inputs, fitting);
  st->input_blocks = ty_ceil_div(st->inputs, st->input_block);
  st->output_blocks = ty_ceil_div(st->outputs, OUTPUT_BLOCK);
  if (!st->is_depthwise) st->parts.channels = st->input_block;
  ty_parts_plan(&st->parts, limits);
  int64_t blocks = st->groups * st->input_blocks * st->output_blocks;
  st->shares = ty_min(st->parts.count, ty_ceil_div(ENOUGH_TASKS, blocks));
  st->tasks = st->shares * blocks;
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_window_axis window[2];
  TY_TRY(ty_window_read(launch->op, launch->attrs, window));
  ty_dtype dtype = launch->outputs->dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  for (int slot = X; slot <= G; slot++) ty_want_dtype(&launch->inputs[slot], dtype);
  const int64_t *x = launch->inputs[X].shape.dims, *g = launch->inputs[G].shape.dims,
                *weight = launch->outputs->shape.dims;
  *st = (state){.groups = TY_ATTR(launch, "groups").integer, .inputs = weight[1], .taps = weight[2] * weight[3]};
  if (x[0] == 0 || ty_count(&launch->outputs->shape) == 0) return TY_OK;

  st->is_depthwise = st->groups > 1 && st->inputs == 1 && weight[0] == st->groups;
  if (st->is_depthwise) st->groups = 1;
  st->outputs = weight[0] / st->groups;
  st->panel = TY_TILE_VECTORS * ty_loops_of(launch)->typed[dtype].lanes;
  st->panels = ty_ceil_div(st->outputs, st->panel);
  window[0].size = weight[2], window[1].size = weight[3];
  st->parts = (ty_parts){ty_stage_axis_of(&window[0], x[2], g[2]), ty_stage_axis_of(&window[1], x[3], g[3]), x[0],
                         .is_planar = !st->is_depthwise && launch->inputs[X].strides[1] != 1};
  plan_tasks(launch, st);

  int64_t width = ty_width(dtype), pixels = ty_parts_most_results(&st->parts);
  ty_scratch_take(&st->worker_size, ty_parts_staged_size(&st->parts), width);
  st->pixels_offset = ty_scratch_take(&st->worker_size, pixels, sizeof(int64_t));
  st->gradient_offset = ty_scratch_take(&st->worker_size, pixels * st->panel, width);
  ty_scratch_take(&launch->scratch_size, sums_per_share(st), st->shares * width);
  st->taps_offset = ty_scratch_take(&launch->scratch_size, st->input_block * st->taps, sizeof(int64_t));
  st->workers_offset = ty_scratch_take(&launch->scratch_size, ty_workers(launch, st->tasks), (int64_t)st->worker_size);
  return TY_OK;
}

/* Some channels of one group, and the sums of their share. */
typedef struct task {
  const ty_launch *launch;
  int64_t group, first_input, inputs, first_output, outputs;
  char *sums, *own;
  ty_poller *poller;
} task;

static void add_part(const task *t, ty_part part, bool is_first) {
  static const double zeros[TY_WIDEST_PANEL];
  const ty_launch *launch = t->launch;
  const state *st = launch->state;
  int64_t width = ty_width(launch->outputs->dtype), *pixels = (int64_t *)(t->own + st->pixels_offset);
  char *gradient = t->own + st->gradient_offset;
  ty_part_list_results(&st->parts, part, pixels);
  ty_part_stage(launch, &st->parts, part, &launch->inputs[X],
                st->is_depthwise ? t->first_output : t->group * st->inputs + t->first_input,
                st->is_depthwise ? t->outputs : t->inputs, t->own, t->poller);
  ty_pixel_tile tile = {.weights = gradient,
                        .steps = pixels,
                        .depth = ty_part_results(part),
                        .bias = is_first ? zeros : NULL,
                        .out_stride = st->panel,
                        .is_depthwise = st->is_depthwise};
  for (int64_t done = 0; done < t->outputs; done += st->panel) {
    int64_t output = t->first_output + done;
    tile.columns = ty_min(st->panel, t->outputs - done);
    tile.source = t->own + (st->is_depthwise ? done * width : 0);
    if (tile.columns < st->panel) memset(gradient, 0, (size_t)(tile.depth * st->panel * width));
    ty_part_exchange(launch, part, &launch->inputs[G], t->group * st->outputs + output, tile.columns, gradient,
                     st->panel, false);
    TY_EACH_PIECE (t->poller, first, end, t->inputs * st->taps, 0.5 * (double)(tile.depth + 16)) {
      tile.pixels = (const int64_t *)((char *)launch->scratch + st->taps_offset) + first, tile.count = end - first;
      tile.out = t->sums + (output * st->inputs * st->taps + (t->first_input * st->taps + first) * st->panel) * width;
      ty_loops_of(launch)->typed[launch->outputs->dtype].pixel_tile(&tile);
    }
  }
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  task t = {launch, .own = (char *)launch->scratch + st->workers_offset + worker->number * st->worker_size,
            .poller = &worker->poller};
  for (int64_t number = begin; number < end && t.poller->reason == TY_OK; number++) {
    int64_t sums = number / st->output_blocks / st->input_blocks, share = sums / st->groups;
    t.group = sums % st->groups;
    t.sums = (char *)launch->scratch + sums * (sums_per_share(st) / st->groups) * ty_width(launch->outputs->dtype);
    t.first_output = number % st->output_blocks * OUTPUT_BLOCK;
    t.outputs = ty_min(OUTPUT_BLOCK, st->outputs - t.first_output);
    t.first_input = number / st->output_blocks % st->input_blocks * st->input_block;
    t.inputs = ty_min(st->input_block, st->inputs - t.first_input);
    int64_t first = share * st->parts.count / st->shares, last = (share + 1) * st->parts.count / st->shares;
    for (int64_t part = first; part < last && t.poller->reason == TY_OK; part++)
      add_part(&t, ty_part_at(&st->parts, part), part == first);
  }
}

/* Adds up the shares of each panel, and transposes it into the result. */
static void deliver_panels(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  const ty_layout *out = launch->outputs;
  int64_t rows = st->inputs * st->taps, width = ty_width(out->dtype);
  for (int64_t panel = begin; panel < end; panel++) {
    int64_t output = panel % st->panels * st->panel;
    TY_EACH_PIECE (&worker->poller, first, last, rows, (double)(st->shares * st->panel)) {
      char *total = (char *)launch->scratch + (panel * rows + first) * st->panel * width;
      for (int64_t share = 1; share < st->shares; share++) {
        const void *operands[3] = {total, total + share * sums_per_share(st) * width};
        ty_loops_of(launch)->typed[out->dtype].element[TY_ELEMENT_add](total, operands, 0, (last - first) * st->panel);
      }
      char *to = ty_element_at(out, (panel / st->panels * st->outputs + output) * rows + first);
      ty_moving(launch, out->dtype)
          ->copy((ty_block){to, rows, 1}, (ty_block){total, 1, st->panel}, ty_min(st->panel, st->outputs - output),
                 last - first);
    }
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  ty_poller poller = {.stop = launch->stop};
  if (st->tasks == 0) {
    ty_clear(launch->outputs->data, ty_layout_size(launch->outputs), &poller);
    return ty_poller_status(&poller);
  }
  ty_parts_list_taps(&st->parts, st->input_block, (int64_t *)((char *)launch->scratch + st->taps_offset), &poller);
  TY_TRY(ty_poller_status(&poller));
  double products = (double)sums_per_share(st) * (double)st->parts.count * (double)ty_parts_most_results(&st->parts);
  TY_TRY(ty_parallel(launch, st->tasks, 100 + 0.03 * products / (double)st->tasks, run_tasks, launch));
  double sums = (double)(st->shares * st->inputs * st->taps * st->panel);
  return ty_parallel(launch, st->groups * st->panels, 20 + 0.2 * sums, deliver_panels, launch);
}

const ty_kernel ty_cpu_conv_weight_kernel = {.prepare = prepare, .run = run};
