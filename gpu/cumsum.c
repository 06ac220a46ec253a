/* Running sums. Lines that are too few to fill the device are split into parts, whose totals are found first. */
#include "math_ops.h"

#include "kernels/cumsum.h"

typedef struct state {
  CUfunction sum_parts, cumsum;
  cumsum_params params;
} state;

static ty_status find_kernel(const ty_launch *launch, CUfunction *out, const char *name) {
  ty_dtype dtype = launch->outputs->dtype;
  return gpu_kernel(launch, out, "cumsum.cu", name, "T=%s OUT=%s WIDE=%s", ty_dtype_name(launch->inputs->dtype),
                    ty_dtype_name(dtype), gpu_sum_dtype(dtype));
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  int axis = gpu_axis(launch, launch->inputs->shape.rank);
  ty_layout_pack(launch->inputs);
  launch->reusable[0] = 1;
  s->params.lines = gpu_lines_along(launch, &launch->inputs->shape, axis, axis);
  const gpu_teams *teams = &s->params.lines.teams;
  int64_t round = (int64_t)GPU_ITEMS * teams->size;
  s->params.span = gpu_ceil_div(teams->length, teams->parts * round) * round;
  TY_TRY(find_kernel(launch, &s->cumsum, "cumsum"));
  if (teams->parts == 1) return TY_OK;
  gpu_claim_scratch(launch, teams->count * teams->parts, sizeof(double));
  return find_kernel(launch, &s->sum_parts, "sum_parts");
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  cumsum_params p = s->params;
  p.x = launch->inputs->data, p.out = launch->outputs->data, p.totals = launch->scratch;
  int64_t tasks = p.lines.teams.groups * p.lines.teams.parts;
  if (p.lines.teams.parts > 1) TY_TRY(GPU_LAUNCH(launch, s->sum_parts, tasks, p));
  return GPU_LAUNCH(launch, s->cumsum, tasks, p);
}

GPU_DEFINE_KERNEL(cumsum, prepare, run);
