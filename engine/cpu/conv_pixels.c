/* A pass by pixels, mostly on the pixel tile. The weight is put in panels of output channels: once if it is steady, and
 * otherwise a chunk at a time, in cache. The result may have its channels innermost, and is then written in place. */
#include "cpu/conv.h"

enum { X = TY_CONV_X, BIAS = TY_CONV_BIAS };
enum {
  SLICE = 64,               /* output channels that are delivered together */
  CHUNK_STEPS = 288,        /* the rows of a panel that stay in the first cache */
  STAGED_BYTES = 192 << 10, /* and what stays in the second */
  MOST_RESULTS = 1024,      /* in a part */
  MOST_TAPS = 1024,
  MOST_STAGED = 1 << 17 /* elements for one result */
};

static bool is_depthwise(const ty_conv_pass *p) { return p->groups > 1 && p->inputs == 1 && p->outputs == 1; }
static int64_t lanes_of(const ty_conv_pass *p) {
  return ty_loops_of(p->launch)->typed[p->launch->outputs->dtype].lanes;
}
static int64_t width_of(const ty_conv_pass *p) { return ty_width(p->launch->outputs->dtype); }

/* ---- Planning ---- */

bool ty_pixels_suit(const ty_conv_pass *p) {
  const ty_window_axis *window = ((const ty_conv_state *)p->launch->state)->window;
  double reach = (double)ty_window_span(&window[0]) * (double)ty_window_span(&window[1]);
  return p->inputs > 0 && window[0].size * window[1].size <= MOST_TAPS &&
         reach * (double)(is_depthwise(p) ? SLICE : p->inputs) <= MOST_STAGED &&
         (p->groups == 1 || is_depthwise(p) || p->outputs % (TY_TILE_VECTORS * lanes_of(p)) == 0);
}

static ty_pixel_method choose_method(const ty_conv_pass *p) {
  if (is_depthwise(p)) return ty_depthwise_suits(p) ? TY_UNSTAGED_DEPTHWISE : TY_DEPTHWISE;
  if (ty_conv_is_transposed(p->launch)) return p->launch->packed_input && ty_conv_taps(p) ? TY_TAP_BY_TAP : TY_DENSE;
  return ty_winograd_suits(p) ? TY_WINOGRAD : TY_DENSE;
}

static void plan_parts(ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  ty_by_pixels *by = &p->pixels;
  int64_t channels = is_depthwise(p) ? ty_min(SLICE, ty_round_up(p->groups, lanes_of(p))) : p->inputs;
  bool is_planar = !is_depthwise(p) && launch->inputs[X].strides[3] == 1 && ty_conv_taps(p) > 1;
  by->parts = (ty_parts){p->y, p->x, launch->outputs->shape.dims[0], channels, .is_planar = is_planar};
  /* A weight that has to be put in panels for each part needs more results to repay that. */
  int64_t least = is_depthwise(p) ? 48 : launch->packed_input ? 112 : 256;
  ty_parts_plan(&by->parts, (ty_part_limits){least, MOST_RESULTS, STAGED_BYTES / width_of(p), launch->threads});
  int64_t steps_per_input = by->method == TY_TAP_BY_TAP ? 1 : ty_max(ty_conv_taps(p), 1);
  by->chunk = ty_even_piece(p->inputs, ty_max(1, CHUNK_STEPS / steps_per_input));
  by->reads_in_place = !is_depthwise(p) && launch->inputs[X].strides[1] == 1 && ty_conv_taps(p) == 1 &&
                       !ty_meets_padding(&p->y, 0, p->y.results) && !ty_meets_padding(&p->x, 0, p->x.results);
  if (by->reads_in_place) ty_parts_follow(&by->parts, &launch->inputs[X]);
  else ty_scratch_take(&p->worker_size, ty_parts_staged_size(&by->parts), width_of(p));
  ty_scratch_take(&p->scratch_size, by->chunk * steps_per_input + ty_conv_taps(p), sizeof(int64_t));
}

/* For the methods that use the pixel tile. */
static void plan_tiles(ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  ty_by_pixels *by = &p->pixels;
  by->method == TY_WINOGRAD ? ty_winograd_plan(p) : plan_parts(p);
  int64_t parts = by->parts.count, results = ty_parts_most_results(&by->parts), width = width_of(p);
  int64_t blocks = parts >= 8L * launch->threads ? 1 : launch->threads / ty_gcd(launch->threads, parts);
  p->block = ty_round_up(ty_ceil_div(ty_conv_channels(p), blocks), by->panel);
  p->blocks = ty_ceil_div(ty_conv_channels(p), p->block);
  p->tasks = parts * p->blocks;
  by->writes_in_place = launch->outputs->strides[1] == 1 && ty_conv_channels(p) % lanes_of(p) == 0 &&
                        p->down.result_step * p->along.result_step == 1 &&
                        (by->parts.across == 1 || (by->parts.y.span == 1 && by->method != TY_WINOGRAD));

  by->pixels_offset = ty_scratch_take(&p->worker_size, results, sizeof(int64_t));
  by->bias_offset = ty_scratch_take(&p->worker_size, by->panel, width);
  by->weights_offset =
      ty_scratch_take(&p->worker_size, launch->packed_input ? 0 : by->chunk * ty_conv_taps(p) * by->panel, width);
  by->places_offset = ty_scratch_take(&p->worker_size, ty_conv_taps(p) * by->panel, sizeof(int64_t));
  if (by->method == TY_WINOGRAD) results *= 4;
  by->results_offset = ty_scratch_take(&p->worker_size, by->writes_in_place ? 0 : results * SLICE, width);
  p->workers_offset = ty_scratch_take(&p->scratch_size, ty_workers(launch, p->tasks), (int64_t)p->worker_size);
}

void ty_pixels_plan(ty_conv_pass *p) {
  p->pixels = (ty_by_pixels){.panel = TY_TILE_VECTORS * lanes_of(p)};
  p->pixels.method = choose_method(p);
  p->pixels.method == TY_UNSTAGED_DEPTHWISE ? ty_depthwise_plan(p) : plan_tiles(p);
}

double ty_pixels_cost(const ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  const ty_by_pixels *by = &p->pixels;
  if (by->method == TY_WINOGRAD) return 0.6;
  if (by->method == TY_UNSTAGED_DEPTHWISE) return 1.5;
  double results = (double)ty_parts_most_results(&by->parts), depth = (double)ty_max(p->inputs * ty_conv_taps(p), 1);
  double pace = (by->method == TY_DEPTHWISE ? 1.5 : 1.03) + (launch->packed_input ? 0 : TY_SHUFFLED / results);
  if (by->method == TY_TAP_BY_TAP) pace += 4 / (double)p->inputs; /* the sums are loaded and stored for each tap */
  double delivery = launch->outputs->strides[1] == 1 ? TY_COPIED : TY_SHUFFLED;
  double staging = by->parts.is_planar || launch->inputs[X].strides[1] == 1 ? TY_COPIED : TY_SHUFFLED;
  if (by->reads_in_place) staging = 0;
  double channels = (double)(by->method == TY_DEPTHWISE ? p->groups : p->outputs);
  double staged = (double)ty_parts_staged_size(&by->parts) / results /
                  (by->method == TY_DEPTHWISE ? (double)by->parts.pixel_stride : channels);
  return pace * (double)ty_round_up((int64_t)channels, lanes_of(p)) / channels + (delivery + staged * staging) / depth;
}

/* ---- Running ---- */

/* Adds the steps of all the inputs, of which each has `steps`. A sum goes on from where its last chunk ended, which
 * rounds as one would. */
static void multiply(const ty_conv_work *w, ty_pixel_tile tile, int64_t output, int64_t steps, bool is_last) {
  const ty_conv_pass *p = w->pass;
  const ty_by_pixels *by = &p->pixels;
  const char *source = tile.source, *packed = tile.weights;
  for (int64_t input = 0; input < p->inputs; input += by->chunk, tile.bias = NULL) {
    int64_t inputs = ty_min(by->chunk, p->inputs - input);
    tile.depth = inputs * steps;
    if (ty_poll(w->poller, ty_pixel_tile_time(&tile))) return;
    tile.source = source + input * by->parts.channel_stride * width_of(p);
    tile.weights = packed ? packed + input * steps * by->panel * width_of(p) : w->own + by->weights_offset;
    if (!packed) ty_panel_fill(w, w->own + by->weights_offset, output, input, inputs);
    if (is_last && input + inputs == p->inputs) tile.bounds = w->bounds;
    w->loops->pixel_tile(&tile);
  }
}

/* The offsets of the taps follow those of a chunk's inputs. */
static void multiply_tap_by_tap(const ty_conv_work *w, ty_pixel_tile tile, int64_t output) {
  const ty_conv_pass *p = w->pass;
  const char *source = tile.source, *packed = tile.weights;
  for (int64_t tap = 0; tap < ty_conv_taps(p); tap++, tile.bias = NULL) {
    tile.source = source + tile.steps[p->pixels.chunk + tap] * width_of(p);
    tile.weights = packed + ty_conv_tap_place(p, tap) * p->inputs * p->pixels.panel * width_of(p);
    multiply(w, tile, output, 1, tap == ty_conv_taps(p) - 1);
  }
}

/* The pass's own results, as an image. */
static ty_layout results_of(const ty_conv_pass *p) {
  ty_layout out = *p->launch->outputs;
  out.data = ty_element_at(&out, p->down.first_result * out.strides[2] + p->along.first_result * out.strides[3]);
  out.strides[2] *= p->down.result_step, out.strides[3] *= p->along.result_step;
  return out;
}

static int64_t first_pixel_of(ty_part part, const ty_layout *image) {
  return part.image * image->strides[0] + part.r.top * image->strides[2] + part.r.left * image->strides[3];
}

static bool has_arithmetic(const ty_finish_plan *plan) {
  return plan->center_slot || plan->scale_slot || plan->bias_slot || plan->addend_slot;
}

static const void *operand_at(const ty_launch *launch, int slot, int64_t offset) {
  return slot ? ty_element_at(&launch->inputs[slot], offset) : NULL;
}

/* `place` is that of the first result's pixel. */
static void finish_tile(const ty_conv_work *w, ty_pixel_tile tile, ty_part results, int64_t place, int64_t output) {
  const ty_launch *launch = w->pass->launch;
  const ty_finish_plan *plan = &((const ty_conv_state *)launch->state)->finish;
  if (w->bounds.apply || !(has_arithmetic(plan) || plan->rectifies)) return;
  tile.count = ty_part_results(results);
  ty_pixel_finish finish = {.center = operand_at(launch, plan->center_slot, output),
                            .scale = operand_at(launch, plan->scale_slot, output),
                            .bias = operand_at(launch, plan->bias_slot, output),
                            .addend = operand_at(launch, plan->addend_slot, place + output),
                            .lowest = plan->lowest,
                            .highest = plan->highest};
  w->loops->finish_pixels(&tile, &finish);
}

static void run_slice(const ty_conv_work *w, const char *source, ty_part results, int64_t first, int64_t count) {
  const ty_conv_pass *p = w->pass;
  const ty_by_pixels *by = &p->pixels;
  const ty_layout *bias = &p->launch->inputs[BIAS], out = results_of(p);
  int64_t width = width_of(p), place = first_pixel_of(results, &out);
  char *to = by->writes_in_place ? ty_element_at(&out, place + first) : w->own + by->results_offset;
  ty_pixel_tile tile = {.pixels = (const int64_t *)(w->own + by->pixels_offset),
                        .count = ty_part_results(w->part),
                        .steps = p->launch->scratch,
                        .bias = w->own + by->bias_offset,
                        .out_stride = by->writes_in_place ? ty_conv_channels(p) : ty_round_up(count, w->loops->lanes),
                        .is_depthwise = by->method == TY_DEPTHWISE};
  for (int64_t done = 0; done < count; done += by->panel) {
    tile.columns = ty_min(by->panel, count - done);
    tile.source = source + (tile.is_depthwise ? done * width : 0);
    tile.weights = p->launch->packed_input ? ty_packed_panel(p, first + done) : NULL;
    tile.out = to + done * width;
    memset(w->own + by->bias_offset, 0, (size_t)(by->panel * width));
    if (bias->data) memcpy(w->own + by->bias_offset, ty_element_at(bias, first + done), (size_t)(tile.columns * width));
    if (by->method == TY_WINOGRAD) ty_winograd_multiply(w, &tile);
    else if (by->method == TY_TAP_BY_TAP) multiply_tap_by_tap(w, tile, first + done);
    else multiply(w, tile, first + done, ty_conv_taps(p), true);
    finish_tile(w, tile, results, place, first + done);
  }
  if (!by->writes_in_place) ty_part_exchange(p->launch, results, &out, first, count, to, tile.out_stride, true);
}

/* Stages some inputs of the part, unless they are read in place, and gives where they start. */
static const char *take_inputs(const ty_conv_work *w, int64_t first, int64_t count) {
  const ty_conv_pass *p = w->pass;
  const ty_layout *x = &p->launch->inputs[X];
  if (p->pixels.reads_in_place) {
    ty_rectangle r = {p->y.first + w->part.r.top * p->y.step, .left = p->x.first + w->part.r.left * p->x.step};
    return ty_element_at(x, first_pixel_of((ty_part){w->part.image, .r = r}, x) + first);
  }
  if (ty_conv_taps(p)) ty_part_stage(p->launch, &p->pixels.parts, w->part, x, first, count, w->own, w->poller);
  if (p->pixels.method == TY_WINOGRAD) ty_winograd_spread(w);
  return w->own;
}

/* Does some output channels of a part. Each slice of a depthwise pass, and each group, has inputs of its own. */
static void run_task(const ty_conv_work *w, int64_t begin, int64_t end) {
  const ty_conv_pass *p = w->pass;
  const ty_launch *launch = p->launch;
  ty_pixel_method method = p->pixels.method;
  ty_part results = method == TY_WINOGRAD ? ty_winograd_results(p, w->part) : w->part;
  bool finishes_pixels = launch->outputs->strides[1] == 1;
  const char *source = NULL;
  ty_part_list_results(&p->pixels.parts, w->part, (int64_t *)(w->own + p->pixels.pixels_offset));
  for (int64_t first = begin, count; first < end && w->poller->reason == TY_OK; first += count) {
    count = ty_min(ty_min(SLICE, end - first), method == TY_DEPTHWISE ? SLICE : p->outputs - first % p->outputs);
    if (first == begin || first % p->outputs == 0)
      source = take_inputs(w, first / p->outputs * p->inputs, method == TY_DEPTHWISE ? count : p->inputs);
    run_slice(w, source, results, first, count);
    if (!finishes_pixels) ty_conv_finish(launch, results, first, count, w->poller);
  }
  if (finishes_pixels) ty_conv_finish(launch, results, begin, end - begin, w->poller);
}

static ty_conv_work start_work(const ty_conv_pass *p, ty_worker *worker) {
  const ty_finish_plan *plan = &((const ty_conv_state *)p->launch->state)->finish;
  bool only_bounds = plan->rectifies && !has_arithmetic(plan) && p->pixels.method != TY_WINOGRAD;
  return (ty_conv_work){p, &ty_loops_of(p->launch)->typed[p->launch->outputs->dtype], .poller = &worker->poller,
                        .bounds = {only_bounds, plan->lowest, plan->highest}};
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_conv_pass *p = context;
  ty_conv_work work = start_work(p, worker);
  work.own = (char *)p->launch->scratch + p->workers_offset + worker->number * p->worker_size;
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++) {
    int64_t first = task % p->blocks * p->block;
    work.part = ty_part_at(&p->pixels.parts, task / p->blocks);
    run_task(&work, first, ty_min(first + p->block, ty_conv_channels(p)));
  }
}

static void run_unstaged_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_conv_pass *p = context;
  const ty_layout *out = p->launch->outputs;
  ty_conv_work work = start_work(p, worker);
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++) {
    work.part = ty_part_at(&p->pixels.parts, task);
    int64_t place = first_pixel_of(work.part, out);
    ty_pixel_tile tile = {.columns = p->groups, .out = ty_element_at(out, place), .out_stride = p->groups};
    ty_depthwise_multiply(&work, tile.out);
    finish_tile(&work, tile, work.part, place, 0);
    ty_conv_finish(p->launch, work.part, 0, p->groups, work.poller);
  }
}

static void list_steps(const ty_conv_pass *p, int64_t *steps) {
  const ty_by_pixels *by = &p->pixels;
  if (by->method == TY_WINOGRAD) {
    ty_winograd_list(p, steps);
  } else if (by->method == TY_TAP_BY_TAP) {
    for (int64_t input = 0; input < by->chunk; input++) *steps++ = input * by->parts.channel_stride;
    ty_parts_list_taps(&by->parts, 1, steps, &(ty_poller){0});
  } else if (by->method != TY_UNSTAGED_DEPTHWISE) {
    ty_parts_list_taps(&by->parts, by->chunk, steps, &(ty_poller){0});
  }
}

ty_status ty_pixels_run(const ty_conv_pass *p) {
  list_steps(p, p->launch->scratch);
  double results = (double)(ty_parts_most_results(&p->pixels.parts) * ty_min(p->block, ty_conv_channels(p)));
  double depth = (double)(p->inputs * (p->pixels.method == TY_WINOGRAD ? TY_WINOGRAD_POINTS : ty_conv_taps(p)));
  ty_task *task = p->pixels.method == TY_UNSTAGED_DEPTHWISE ? run_unstaged_tasks : run_tasks;
  return ty_parallel(p->launch, p->tasks, 100 + results * (0.1 + 0.022 * depth), task, p);
}
