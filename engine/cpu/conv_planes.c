/* A pass by planes, on the matrix tile, with output channels as rows and pixels as columns. The weights are read where
 * they lie. */
#include "cpu/conv.h"

enum { X = TY_CONV_X, WEIGHT = TY_CONV_WEIGHT, BIAS = TY_CONV_BIAS };
enum { STAGED_BYTES = 160 << 10, LEAST_PIXELS = 64, MOST_PIXELS = 1024 };
enum { MOST_PRODUCTS = 1 << 21 }; /* for each row of one tile */
enum { TASK_COST = 2500 };        /* in products */

void ty_planes_plan(ty_conv_pass *p) {
  p->planes = (ty_by_planes){{.y = p->y, .x = p->x}, .depth = p->inputs * p->y.taps * p->x.taps};
  const ty_launch *launch = p->launch;
  int64_t width = ty_width(launch->outputs->dtype), images = launch->outputs->shape.dims[0] * p->groups;
  int64_t phases =
      ty_min(p->planes.stage.y.taps, p->planes.stage.y.step) * ty_min(p->planes.stage.x.taps, p->planes.stage.x.step);
  ty_stage_plan(&p->planes.stage,
                ty_max(LEAST_PIXELS, ty_min(STAGED_BYTES / width / ty_max(p->inputs * phases, 1), MOST_PIXELS)));
  int64_t rectangles = images * p->planes.stage.rectangles, wanted = launch->threads;
  if (wanted > 1 && p->outputs >= 64 * wanted) wanted *= 4; /* enough channels to stage for more than once */
  p->block = ty_max(ty_round_up(ty_ceil_div(p->outputs, ty_ceil_div(wanted, rectangles)), 2), 2L * TY_TILE_ROWS);
  p->blocks = ty_ceil_div(p->outputs, p->block);
  p->tasks = rectangles * p->blocks;

  ty_scratch_take(&p->worker_size, ty_stage_size(&p->planes.stage, p->inputs), width);
  p->planes.strip_offset = ty_scratch_take(
      &p->worker_size, p->planes.stage.y.span * p->planes.stage.pitch + TY_ALIGNMENT, TY_TILE_ROWS * width);
  ty_scratch_take(&p->scratch_size, p->planes.depth, sizeof(ty_tile_step));
  p->workers_offset = ty_scratch_take(&p->scratch_size, ty_workers(launch, p->tasks), (int64_t)p->worker_size);
}

double ty_planes_cost(const ty_conv_pass *p) {
  const ty_stage *stage = &p->planes.stage;
  int64_t lanes = ty_loops_of(p->launch)->typed[p->launch->outputs->dtype].lanes;
  double results = (double)(stage->y.span * stage->x.span), depth = (double)ty_max(p->planes.depth, 1);
  double columns = (double)ty_round_up((stage->y.span - 1) * stage->pitch + stage->x.span, lanes);
  double staged = (double)ty_stage_size(stage, p->inputs) * (stage->x.step > 1 ? TY_SHUFFLED : TY_COPIED) + TASK_COST;
  double pace = p->outputs < 3 ? 2.7 : 1.1;
  if (p->planes.depth == p->inputs) pace += (double)ty_min(p->inputs, 600) / 1500; /* each step is a new cache line */
  double delivery = p->along.result_step > 1 ? 2 * TY_SHUFFLED : 2 * TY_COPIED;
  return (columns * pace + (delivery * results + staged / (double)p->outputs) / depth) / results;
}

static void list_steps(const ty_conv_pass *p, ty_tile_step *steps, ty_poller *poller) {
  const ty_stage *stage = &p->planes.stage;
  int64_t taps = stage->y.taps * stage->x.taps, channel_size = stage->y.phases * stage->x.phases * stage->plane;
  for (int64_t tap = 0; tap < taps && p->inputs && !ty_poll(poller, 30); tap++) {
    ty_tile_step step = {ty_conv_tap_place(p, tap), ty_stage_tap_offset(stage, 0, tap)};
    TY_EACH_PIECE (poller, first, end, p->inputs, 2)
      for (int64_t channel = first; channel < end; channel++)
        steps[channel * taps + tap] =
            (ty_tile_step){step.a + channel * p->input_stride, step.b + channel * channel_size};
  }
}

static ty_block results_at(const ty_conv_pass *p, ty_rectangle r, int64_t plane) {
  const ty_layout *out = p->launch->outputs;
  int64_t top = p->down.first_result + r.top * p->down.result_step,
          left = p->along.first_result + r.left * p->along.result_step;
  return (ty_block){ty_element_at(out, plane * out->strides[1] + top * out->strides[2] + left),
                    p->down.result_step * out->strides[2], p->along.result_step};
}

/* Copies a tile's channels of a rectangle into the result, without the margins. */
static void deliver(const ty_conv_pass *p, ty_block to, ty_rectangle r, const ty_tile *tile) {
  const ty_layout *out = p->launch->outputs;
  ty_block from = {tile->c, p->planes.stage.pitch, 1};
  for (int i = 0; i < tile->rows; i++) {
    ty_moving(p->launch, out->dtype)->copy(to, from, r.rows, r.columns);
    to.data = (char *)to.data + out->strides[1] * ty_width(out->dtype);
    from.data = (char *)from.data + tile->c_stride * ty_width(out->dtype);
  }
}

/* A deep sum goes on from where its last part ended, which rounds as one would. False if it must stop. */
static bool multiply(const ty_conv_pass *p, const ty_typed_loops *loops, ty_tile *tile, ty_poller *poller) {
  int64_t first = 0, longest = p->planes.depth * tile->columns <= MOST_PRODUCTS
                                   ? p->planes.depth
                                   : ty_ceil_div(MOST_PRODUCTS, tile->columns);
  do {
    tile->steps = (const ty_tile_step *)p->launch->scratch + first;
    tile->depth = ty_min(longest, p->planes.depth - first);
    tile->accumulates = first > 0;
    if (ty_poll(poller, ty_tile_time(tile) + (double)tile->columns)) return false;
    loops->tile(tile);
  } while ((first += longest) < p->planes.depth);
  return true;
}

/* Whether the rectangle's rows follow each other without margins, both where they are staged and in the result. */
static bool writes_in_place(const ty_conv_pass *p, ty_rectangle r) {
  int64_t row_stride = p->down.result_step * p->launch->outputs->strides[2];
  return p->along.result_step == 1 && (r.rows == 1 || (p->planes.stage.pitch == r.columns && row_stride == r.columns));
}

/* Does the output channels from `first` up to `end` of one group's rectangle. `image` counts groups too. */
static void run_task(const ty_conv_pass *p, char *staged, int64_t image, ty_rectangle r, int64_t first, int64_t end,
                     ty_poller *poller) {
  const ty_launch *launch = p->launch;
  const ty_layout *weight = &launch->inputs[WEIGHT], *bias = &launch->inputs[BIAS];
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[weight->dtype];
  int64_t group = image % p->groups, first_weight = group * (ty_count(&weight->shape) / p->groups);
  bool is_in_place = writes_in_place(p, r);
  ty_tile tile = {.b = staged, .panel_stride = TY_TILE_VECTORS * loops->lanes, .c = staged + p->planes.strip_offset};
  tile.columns = ty_round_up((r.rows - 1) * p->planes.stage.pitch + r.columns, is_in_place ? 1 : loops->lanes);
  tile.c_stride = is_in_place ? launch->outputs->strides[1] : tile.columns;
  for (int64_t channel = first; channel < end; channel += tile.rows) {
    tile.rows = ty_strip_rows(end - channel);
    for (int i = 0; i < tile.rows; i++)
      tile.a[i] = ty_element_at(weight, first_weight + (channel + i) * p->output_stride);
    tile.bias = bias->data ? ty_element_at(bias, group * p->outputs + channel) : NULL;
    ty_block results = results_at(p, r, image * p->outputs + channel);
    if (is_in_place) tile.c = results.data;
    if (!multiply(p, loops, &tile, poller)) return;
    if (!is_in_place) deliver(p, results, r, &tile);
    ty_conv_finish(launch, (ty_part){image / p->groups, 1, r}, group * p->outputs + channel, tile.rows, poller);
  }
}

/* The padding of a rectangle is that of the same one in any other image, so it may need no clearing. */
static void run_tasks(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_conv_pass *p = context;
  const ty_launch *launch = p->launch;
  const ty_stage *stage = &p->planes.stage;
  char *staged = (char *)launch->scratch + p->workers_offset + worker->number * p->worker_size;
  for (int64_t task = begin; task < end && worker->poller.reason == TY_OK; task++) {
    int64_t first = task % p->blocks * p->block, image = task / p->blocks / stage->rectangles;
    ty_rectangle r = ty_stage_rectangle(stage, task / p->blocks % stage->rectangles);
    bool is_padded = ty_meets_padding(&stage->y, r.top, r.rows) || ty_meets_padding(&stage->x, r.left, r.columns);
    if (task == begin || (first == 0 && stage->rectangles > 1 && is_padded))
      ty_clear(staged, (size_t)(ty_stage_size(stage, p->inputs) * ty_width(launch->outputs->dtype)), &worker->poller);
    if (task == begin || first == 0)
      ty_stage_fill(launch, stage, r, &launch->inputs[X], image * p->inputs, p->inputs, staged, &worker->poller);
    run_task(p, staged, image, r, first, ty_min(first + p->block, p->outputs), &worker->poller);
  }
}

ty_status ty_planes_run(const ty_conv_pass *p) {
  ty_poller poller = {.stop = p->launch->stop};
  list_steps(p, p->launch->scratch, &poller);
  TY_TRY(ty_poller_status(&poller));
  double results = (double)(p->planes.stage.y.span * p->planes.stage.pitch * ty_min(p->block, p->outputs));
  return ty_parallel(p->launch, p->tasks, 100 + results * (0.2 + 0.025 * (double)p->planes.depth), run_tasks, p);
}
