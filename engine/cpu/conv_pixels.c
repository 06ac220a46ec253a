/* A pass by pixels, on the pixel tile. The weight is put in panels of output channels: once if it is steady, and
 * otherwise a chunk at a time, in cache. The result may have its channels innermost, and is then written in place. */
#include "cpu/conv.h"

enum { X = TY_CONV_X, WEIGHT = TY_CONV_WEIGHT, BIAS = TY_CONV_BIAS };
enum {
  SLICE = 64,               /* output channels that are delivered together */
  CHUNK_STEPS = 288,        /* the rows of a panel that stay in the first cache */
  STAGED_BYTES = 192 << 10, /* and what stays in the second */
  MOST_RESULTS = 1024,      /* in a part */
  MOST_TAPS = 1024,
  MOST_STAGED = 1 << 17 /* elements for one result */
};

static int64_t taps_of(const ty_conv_pass *p) { return p->y.taps * p->x.taps; }
static int64_t channels_of(const ty_conv_pass *p) { return p->groups * p->outputs; }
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

static void plan_parts(ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  ty_by_pixels *by = &p->pixels;
  int64_t channels = is_depthwise(p) ? ty_min(SLICE, ty_round_up(p->groups, lanes_of(p))) : p->inputs;
  bool is_planar = !is_depthwise(p) && launch->inputs[X].strides[3] == 1 && taps_of(p) > 1;
  by->parts = (ty_parts){p->y, p->x, launch->outputs->shape.dims[0], channels, .is_planar = is_planar};
  /* A weight that has to be put in panels for each part needs more results to repay that. */
  int64_t least = is_depthwise(p) ? 48 : launch->packed_input ? 112 : 256;
  ty_parts_plan(&by->parts, (ty_part_limits){least, MOST_RESULTS, STAGED_BYTES / width_of(p), launch->threads});
  by->chunk = ty_ceil_div(p->inputs, ty_ceil_div(p->inputs, ty_max(1, CHUNK_STEPS / ty_max(taps_of(p), 1))));
  ty_scratch_take(&p->worker_size, ty_parts_staged_size(&by->parts), width_of(p));
  ty_scratch_take(&p->scratch_size, by->chunk * taps_of(p), sizeof(int64_t));
}

void ty_pixels_plan(ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  ty_by_pixels *by = &p->pixels;
  *by = (ty_by_pixels){is_depthwise(p) ? TY_DEPTHWISE : TY_DENSE, .panel = TY_TILE_VECTORS * lanes_of(p)};
  if (ty_winograd_suits(p)) by->method = TY_WINOGRAD;
  by->method == TY_WINOGRAD ? ty_winograd_plan(p) : plan_parts(p);
  int64_t parts = by->parts.count, results = ty_parts_most_results(&by->parts), width = width_of(p);
  int64_t blocks = parts >= 8L * launch->threads ? 1 : launch->threads / ty_gcd(launch->threads, parts);
  p->block = ty_round_up(ty_ceil_div(channels_of(p), blocks), by->panel);
  p->blocks = ty_ceil_div(channels_of(p), p->block);
  p->tasks = parts * p->blocks;
  by->writes_in_place = launch->outputs->strides[1] == 1 && channels_of(p) % lanes_of(p) == 0 &&
                        p->down.result_step * p->along.result_step == 1 &&
                        (by->parts.across == 1 || (by->parts.y.span == 1 && by->method != TY_WINOGRAD));

  by->pixels_offset = ty_scratch_take(&p->worker_size, results, sizeof(int64_t));
  by->bias_offset = ty_scratch_take(&p->worker_size, by->panel, width);
  by->weights_offset = ty_scratch_take(&p->worker_size, by->chunk * taps_of(p) * by->panel, width);
  by->places_offset = ty_scratch_take(&p->worker_size, taps_of(p) * by->panel, sizeof(int64_t));
  if (by->method == TY_WINOGRAD) results *= 4;
  by->results_offset = ty_scratch_take(&p->worker_size, by->writes_in_place ? 0 : results * SLICE, width);
  p->workers_offset = ty_scratch_take(&p->scratch_size, ty_workers(launch, p->tasks), (int64_t)p->worker_size);
}

double ty_pixels_cost(const ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  const ty_by_pixels *by = &p->pixels;
  if (by->method == TY_WINOGRAD) return 0.6;
  double results = (double)ty_parts_most_results(&by->parts), depth = (double)ty_max(p->inputs * taps_of(p), 1);
  double pace = (by->method == TY_DEPTHWISE ? 1.5 : 1.03) + (launch->packed_input ? 0 : TY_SHUFFLED / results);
  double delivery = launch->outputs->strides[1] == 1 ? TY_COPIED : TY_SHUFFLED;
  double staging = by->parts.is_planar || launch->inputs[X].strides[1] == 1 ? TY_COPIED : TY_SHUFFLED;
  double channels = (double)(by->method == TY_DEPTHWISE ? p->groups : p->outputs);
  double staged = (double)ty_parts_staged_size(&by->parts) / results /
                  (by->method == TY_DEPTHWISE ? (double)by->parts.pixel_stride : channels);
  return pace * (double)ty_round_up((int64_t)channels, lanes_of(p)) / channels + (delivery + staged * staging) / depth;
}

/* ---- The weight ---- */

static char *weight_at(const ty_conv_pass *p, int64_t output, int64_t input) {
  const ty_layout *weight = &p->launch->inputs[WEIGHT];
  return ty_element_at(weight, output / p->outputs * (ty_count(&weight->shape) / p->groups) +
                                   output % p->outputs * p->output_stride + input * p->input_stride);
}

/* Gives the panel from that output channel a row for each tap of some input channels. */
static void fill_panel(const ty_conv_pass *p, char *to, int64_t output, int64_t first_input, int64_t inputs) {
  int64_t panel = p->pixels.panel, rows = inputs * taps_of(p), columns = ty_min(panel, channels_of(p) - output);
  if (columns < panel) memset(to, 0, (size_t)(rows * panel * width_of(p)));
  ty_moving(p->launch, p->launch->outputs->dtype)
      ->copy((ty_block){to, panel, 1}, (ty_block){weight_at(p, output, first_input), 1, p->output_stride}, rows,
             columns);
}

/* The same for a transpose. The columns past the last channel repeat it. */
static void gather_panel(const ty_conv_work *w, char *to, int64_t output, int64_t first_input, int64_t inputs) {
  const ty_conv_pass *p = w->pass;
  int64_t *places = (int64_t *)(w->own + p->pixels.places_offset), count = 0;
  for (int64_t tap = 0, last = channels_of(p) - 1 - output; tap < taps_of(p); tap++)
    for (int64_t column = 0, place = ty_conv_tap_place(p, tap); column < p->pixels.panel; column++)
      places[count++] = place + ty_min(column, last) * p->output_stride;
  const ty_moving_loops *moving = ty_moving(p->launch, p->launch->outputs->dtype);
  ty_block weights = {weight_at(p, output, first_input), p->input_stride, 0};
  moving->read_at(&(ty_indexed){weights, {places, 0, 1}, {to, count, 1}, 0, 1, inputs, count});
}

/* The rows of one panel. */
static int64_t packed_depth(const ty_conv_pass *p) {
  return p->inputs * (p->pixels.method == TY_WINOGRAD ? TY_WINOGRAD_POINTS : taps_of(p));
}

size_t ty_pixels_packed_size(const ty_conv_pass *p) {
  return (size_t)(ty_round_up(channels_of(p), p->pixels.panel) * packed_depth(p) * width_of(p));
}

/* A panel has the rows of one point after another. */
static void pack_points(const ty_conv_pass *p, float *panel, int64_t output, int64_t input) {
  float taps[9 * TY_WIDEST_PANEL];
  fill_panel(p, (char *)taps, output, input, 1);
  ty_loops_of(p->launch)->typed[TY_FLOAT32].winograd_weights(panel + input * p->pixels.panel,
                                                             p->inputs * p->pixels.panel, taps);
}

ty_status ty_pixels_pack(const ty_conv_pass *p) {
  const ty_by_pixels *by = &p->pixels;
  ty_poller poller = {.stop = p->launch->stop};
  for (int64_t output = 0; output < channels_of(p) && poller.reason == TY_OK; output += by->panel) {
    char *panel = (char *)p->launch->packed + output * packed_depth(p) * width_of(p);
    TY_EACH_PIECE (&poller, first, end, p->inputs, 50 * (double)taps_of(p)) {
      if (by->method != TY_WINOGRAD)
        fill_panel(p, panel + first * taps_of(p) * by->panel * width_of(p), output, first, end - first);
      else
        for (int64_t input = first; input < end; input++) pack_points(p, (float *)panel, output, input);
    }
  }
  return ty_poller_status(&poller);
}

/* ---- Running ---- */

/* A sum goes on from where its last chunk ended, which rounds as one would. */
static void multiply(const ty_conv_work *w, ty_pixel_tile tile, int64_t output) {
  const ty_conv_pass *p = w->pass;
  const ty_by_pixels *by = &p->pixels;
  const char *source = tile.source, *packed = tile.weights;
  for (int64_t input = 0; input < p->inputs; input += by->chunk, tile.bias = NULL) {
    int64_t inputs = ty_min(by->chunk, p->inputs - input);
    tile.depth = inputs * taps_of(p);
    if (ty_poll(w->poller, ty_pixel_tile_time(&tile))) return;
    tile.source = source + input * by->parts.channel_stride * width_of(p);
    tile.weights = packed ? packed + input * taps_of(p) * by->panel * width_of(p) : w->own + by->weights_offset;
    if (ty_conv_is_transposed(p->launch)) gather_panel(w, w->own + by->weights_offset, output, input, inputs);
    else if (!packed) fill_panel(p, w->own + by->weights_offset, output, input, inputs);
    w->loops->pixel_tile(&tile);
  }
}

/* The pass's own results, as an image. */
static ty_layout results_of(const ty_conv_pass *p) {
  ty_layout out = *p->launch->outputs;
  out.data = ty_element_at(&out, p->down.first_result * out.strides[2] + p->along.first_result * out.strides[3]);
  out.strides[2] *= p->down.result_step, out.strides[3] *= p->along.result_step;
  return out;
}

static const void *operand_at(const ty_launch *launch, int slot, int64_t offset) {
  return slot ? ty_element_at(&launch->inputs[slot], offset) : NULL;
}

/* `place` is that of the first result's pixel. */
static void finish_tile(const ty_conv_work *w, ty_pixel_tile tile, ty_part results, int64_t place, int64_t output) {
  const ty_launch *launch = w->pass->launch;
  const ty_finish_plan *plan = &((const ty_conv_state *)launch->state)->finish;
  if (!(plan->center_slot || plan->scale_slot || plan->bias_slot || plan->addend_slot || plan->rectifies)) return;
  tile.count = ty_part_results(results);
  ty_pixel_finish finish = {.center = operand_at(launch, plan->center_slot, output),
                            .scale = operand_at(launch, plan->scale_slot, output),
                            .bias = operand_at(launch, plan->bias_slot, output),
                            .addend = operand_at(launch, plan->addend_slot, place + output),
                            .lowest = plan->lowest,
                            .highest = plan->highest};
  w->loops->finish_pixels(&tile, &finish);
}

static void run_slice(const ty_conv_work *w, ty_part results, int64_t first, int64_t count) {
  const ty_conv_pass *p = w->pass;
  const ty_by_pixels *by = &p->pixels;
  const ty_layout *bias = &p->launch->inputs[BIAS], out = results_of(p);
  int64_t width = width_of(p);
  int64_t place = results.image * out.strides[0] + results.r.top * out.strides[2] + results.r.left * out.strides[3];
  char *to = by->writes_in_place ? ty_element_at(&out, place + first) : w->own + by->results_offset;
  ty_pixel_tile tile = {.pixels = (const int64_t *)(w->own + by->pixels_offset),
                        .count = ty_part_results(w->part),
                        .steps = p->launch->scratch,
                        .bias = w->own + by->bias_offset,
                        .out_stride = by->writes_in_place ? channels_of(p) : ty_round_up(count, w->loops->lanes),
                        .is_depthwise = by->method == TY_DEPTHWISE};
  for (int64_t done = 0; done < count; done += by->panel) {
    tile.columns = ty_min(by->panel, count - done);
    tile.source = w->own + (tile.is_depthwise ? done * width : 0);
    tile.weights =
        p->launch->packed_input ? (char *)p->launch->packed + (first + done) * packed_depth(p) * width : NULL;
    tile.out = to + done * width;
    memset(w->own + by->bias_offset, 0, (size_t)(by->panel * width));
    if (bias->data) memcpy(w->own + by->bias_offset, ty_element_at(bias, first + done), (size_t)(tile.columns * width));
    by->method == TY_WINOGRAD ? ty_winograd_multiply(w, &tile) : multiply(w, tile, first + done);
    finish_tile(w, tile, results, place, first + done);
  }
  if (!by->writes_in_place) ty_part_exchange(p->launch, results, &out, first, count, to, tile.out_stride, true);
}

/* Does some output channels of a part. Each slice of a depthwise pass, and each group, has inputs of its own. */
static void run_task(const ty_conv_work *w, int64_t begin, int64_t end) {
  const ty_conv_pass *p = w->pass;
  const ty_launch *launch = p->launch;
  ty_pixel_method method = p->pixels.method;
  ty_part results = method == TY_WINOGRAD ? ty_winograd_results(p, w->part) : w->part;
  bool finishes_pixels = launch->outputs->strides[1] == 1;
  ty_part_list_results(&p->pixels.parts, w->part, (int64_t *)(w->own + p->pixels.pixels_offset));
  for (int64_t first = begin, count; first < end && w->poller->reason == TY_OK; first += count) {
    count = ty_min(ty_min(SLICE, end - first), method == TY_DEPTHWISE ? SLICE : p->outputs - first % p->outputs);
    if ((first == begin || first % p->outputs == 0) && taps_of(p)) {
      ty_part_stage(launch, &p->pixels.parts, w->part, &launch->inputs[X], first / p->outputs * p->inputs,
                    method == TY_DEPTHWISE ? count : p->inputs, w->own, w->poller);
      if (method == TY_WINOGRAD) ty_winograd_spread(w);
    }
    run_slice(w, results, first, count);
    if (!finishes_pixels) ty_conv_finish(launch, results, first, count, w->poller);
  }
  if (finishes_pixels) ty_conv_finish(launch, results, begin, end - begin, w->poller);
}

static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_conv_pass *p = context;
  ty_conv_work work = {p, &ty_loops_of(p->launch)->typed[p->launch->outputs->dtype],
                       (char *)p->launch->scratch + p->workers_offset + worker->number * p->worker_size,
                       .poller = &worker->poller};
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++) {
    int64_t first = task % p->blocks * p->block;
    work.part = ty_part_at(&p->pixels.parts, task / p->blocks);
    run_task(&work, first, ty_min(first + p->block, channels_of(p)));
  }
}

ty_status ty_pixels_run(const ty_conv_pass *p) {
  const ty_by_pixels *by = &p->pixels;
  if (by->method == TY_WINOGRAD) ty_winograd_list(p, p->launch->scratch);
  else ty_parts_list_taps(&by->parts, by->chunk, p->launch->scratch, &(ty_poller){0});
  double results = (double)(ty_parts_most_results(&by->parts) * ty_min(p->block, channels_of(p)));
  return ty_parallel(p->launch, p->tasks, 100 + results * (0.1 + 0.022 * (double)packed_depth(p)), run_tasks, p);
}
