/* conv2d and its transpose. The transpose is one pass for each remainder of the result's coordinates modulo the stride,
 * and each pass is an ordinary convolution with stride 1 and some of the taps, in reverse. */
#include "cpu/conv.h"
#include "cpu/walk.h"

enum { X = TY_CONV_X, WEIGHT = TY_CONV_WEIGHT, BIAS = TY_CONV_BIAS };

static const ty_window_axis *window_of(const ty_launch *launch) {
  return ((const ty_conv_state *)launch->state)->window;
}

static void plan_transposed_axis(const ty_window_axis *window, int64_t remainder, ty_stage_axis *axis,
                                 ty_placing *place) {
  int64_t common = ty_gcd(window->stride, window->dilation), period = window->stride / common;
  int64_t reach = remainder + window->before, last = window->size - 1;
  while (last >= 0 && (reach - last * window->dilation) % window->stride != 0) last--;
  *place = (ty_placing){last, -period, remainder, window->stride};
  *axis = (ty_stage_axis){axis->length,
                          (reach - last * window->dilation) / window->stride,
                          1,
                          window->dilation / common,
                          last < 0 ? 0 : last / period + 1,
                          .results = ty_ceil_div(axis->results - remainder, window->stride)};
}

static int64_t passes_along(const ty_launch *launch, int axis) {
  const ty_window_axis *window = window_of(launch);
  return ty_conv_is_transposed(launch) ? ty_min(window[axis].stride, launch->outputs->shape.dims[2 + axis]) : 1;
}

static int64_t pass_count(const ty_launch *launch) {
  return ty_count(&launch->outputs->shape) ? passes_along(launch, 0) * passes_along(launch, 1) : 0;
}

static ty_conv_pass plan_pass(const ty_launch *launch, int64_t number, void (*plan)(ty_conv_pass *pass)) {
  const ty_window_axis *window = window_of(launch);
  const int64_t *source = launch->inputs[X].shape.dims, *result = launch->outputs->shape.dims;
  ty_conv_pass p = {launch,
                    ty_stage_axis_of(&window[0], source[2], result[2]),
                    ty_stage_axis_of(&window[1], source[3], result[3]),
                    {0, 1, 0, 1},
                    {0, 1, 0, 1},
                    .groups = TY_ATTR(launch, "groups").integer};
  p.inputs = source[1] / p.groups;
  p.outputs = result[1] / p.groups;
  int64_t taps = window[0].size * window[1].size;
  p.input_stride = ty_conv_is_transposed(launch) ? p.outputs * taps : taps;
  p.output_stride = ty_conv_is_transposed(launch) ? taps : p.inputs * taps;
  if (ty_conv_is_transposed(launch)) {
    plan_transposed_axis(&window[0], number / passes_along(launch, 1), &p.y, &p.down);
    plan_transposed_axis(&window[1], number % passes_along(launch, 1), &p.x, &p.along);
  }
  plan(&p);
  return p;
}

static ty_conv_pass pass_at(const ty_launch *launch, int64_t number) {
  const ty_conv_state *st = launch->state;
  if (number) return plan_pass(launch, number, st->is_by_pixels ? ty_pixels_plan : ty_planes_plan);
  ty_conv_pass first = st->first_pass;
  first.launch = launch;
  return first;
}

int64_t ty_conv_tap_place(const ty_conv_pass *p, int64_t tap) {
  int64_t down = p->down.first_tap + tap / p->x.taps * p->down.tap_step;
  return down * window_of(p->launch)[1].size + p->along.first_tap + tap % p->x.taps * p->along.tap_step;
}

void ty_conv_finish(const ty_launch *launch, ty_part part, int64_t first_channel, int64_t channels, ty_poller *poller) {
  if (!((const ty_conv_state *)launch->state)->finish.leaves_steps) return;
  const int64_t *strides = launch->outputs->strides;
  /* From the innermost axis out, each joined to the last where no gap lies between them. */
  int64_t dims[] = {part.images, channels, part.r.rows, part.r.columns};
  ty_walk walk;
  ty_walk_begin(&walk, 1);
  for (int place = 3; place >= 0; place--) {
    int axis = strides[1] == 1 ? TY_CHANNELS_LAST[place] : place;
    ty_walk_add(&walk, dims[axis], &strides[axis]);
  }
  ty_walk_end(&walk);
  int rows = walk.strides[0][0] == 1; /* the walk's axis that counts them */
  for (int64_t i = 0; i < ty_walk_count(&walk, rows + 1) && poller->reason == TY_OK; i++) {
    int64_t first;
    ty_walk_offsets(&walk, rows + 1, i, &first);
    first += part.image * strides[0] + first_channel * strides[1] + part.r.top * strides[2] + part.r.left * strides[3];
    ty_run_epilogue(launch, sizeof(ty_conv_state), first, walk.dims[rows], walk.strides[0][rows],
                    rows ? walk.dims[0] : 1, poller);
  }
}

/* ---- Choosing the way ---- */

/* With a steady weight this is inference, where the next convolution or pooling is glad of channels that lie together.
 */
static void want_by_pixels(ty_launch *launch) {
  const ty_layout *weight = &launch->inputs[WEIGHT];
  ty_layout *out = launch->outputs;
  ty_want_dtype(&launch->inputs[X], out->dtype);
  if (!ty_has_bit(launch->constant, WEIGHT)) return;
  /* Calls share a packed weight whatever their attributes, and a transpose's panels would differ with its groups. */
  bool can_pack = !ty_conv_is_transposed(launch) || TY_ATTR(launch, "groups").integer == 1;
  if (can_pack && weight->dtype == out->dtype && ty_layout_is_packed(weight)) launch->packed_input = 1U << WEIGHT;
  ty_layout_pack_in_order(out, TY_CHANNELS_LAST);
}

/* Plans the first pass both ways. The way can change the last bits of this sum or, through the result's layout, of a
 * later one, so the choice is made as if for one thread. */
static bool is_faster_by_pixels(const ty_launch *launch) {
  ty_layout inputs[] = {launch->inputs[X], launch->inputs[WEIGHT]}, out = *launch->outputs;
  ty_launch trial = *launch;
  trial.inputs = inputs, trial.outputs = &out, trial.threads = 1;
  ty_conv_pass pass = plan_pass(&trial, 0, ty_planes_plan);
  if (!ty_pixels_suit(&pass)) return false;
  double uses = (double)(pass.outputs * window_of(launch)[0].size * window_of(launch)[1].size);
  double cost = ty_planes_cost(&pass) + (ty_layout_is_packed(&inputs[X]) ? 0 : TY_SHUFFLED / uses);
  want_by_pixels(&trial);
  pass = plan_pass(&trial, 0, ty_pixels_plan);
  return ty_pixels_cost(&pass) < cost;
}

static double planning_time(const ty_launch *launch) {
  return 500 + 5 * (double)(window_of(launch)[0].size + window_of(launch)[1].size);
}

/* The transpose of an axis of length 1 is the same at any stride, and with a pass for each tap none meets padding. */
static ty_status read_window(const ty_launch *launch, ty_window_axis *window) {
  TY_TRY(ty_window_read(launch->op, launch->attrs, window));
  for (int axis = 0; axis < 2; axis++) {
    window[axis].size = launch->inputs[WEIGHT].shape.dims[2 + axis];
    if (ty_conv_is_transposed(launch) && launch->inputs[X].shape.dims[2 + axis] == 1 && window[axis].dilation == 1)
      window[axis].stride = ty_max(window[axis].stride, window[axis].size);
  }
  return TY_OK;
}

static ty_status prepare(ty_launch *launch) {
  ty_conv_state *st = ty_claim_state(launch, sizeof *st);
  TY_TRY(read_window(launch, st->window));
  launch->outputs->dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  st->is_by_pixels = pass_count(launch) && is_faster_by_pixels(launch);
  if (st->is_by_pixels) want_by_pixels(launch);
  if (pass_count(launch)) st->first_pass = plan_pass(launch, 0, st->is_by_pixels ? ty_pixels_plan : ty_planes_plan);
  if (launch->packed_input) launch->packed_size = ty_panels_size(&st->first_pass);
  for (int slot = st->is_by_pixels ? WEIGHT : X; slot <= BIAS; slot++)
    ty_want_packed(&launch->inputs[slot], launch->outputs->dtype);
  TY_TRY(st->is_by_pixels ? ty_prepare_channel_finish(launch, &st->finish, st->first_pass.pixels.writes_in_place)
                          : ty_prepare_finish(launch, &st->finish, 0));
  ty_poller poller = {.stop = launch->stop};
  for (int64_t number = 0; number < pass_count(launch) && !ty_poll(&poller, planning_time(launch)); number++)
    launch->scratch_size = (size_t)ty_max((int64_t)launch->scratch_size, (int64_t)pass_at(launch, number).scratch_size);
  return ty_poller_status(&poller);
}

static ty_status pack(const ty_launch *launch) {
  ty_conv_pass pass = pass_at(launch, 0);
  return ty_panels_pack(&pass);
}

static ty_status run(const ty_launch *launch) {
  ty_poller poller = {.stop = launch->stop};
  for (int64_t number = 0; number < pass_count(launch) && !(number && ty_poll_now(&poller)); number++) {
    ty_conv_pass pass = pass_at(launch, number);
    TY_TRY(((const ty_conv_state *)launch->state)->is_by_pixels ? ty_pixels_run(&pass) : ty_planes_run(&pass));
  }
  return ty_poller_status(&poller);
}

const ty_kernel ty_cpu_conv_kernel = {.prepare = prepare, .run = run, .pack = pack, .takes_epilogue = true};
const ty_kernel ty_cpu_conv_transpose_kernel = {.prepare = prepare, .run = run, .pack = pack};
