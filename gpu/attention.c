/* Attention as one kernel, which reads the keys once for each query. That suits a few queries, and problems so small
 * that launches would take most of the time. The rest go to the decomposition, and so to cuBLAS. */
#include "math_ops.h"

#include <math.h>

#include "kernels/attention.h"

enum { Q, K, V, MASK, KEY_LENGTH };
enum { FEW_QUERIES = 4, LITTLE_WORK = 1 << 25, FEWEST_KEYS_TO_WALK = 4, FEWEST_KEYS_TO_SPLIT = 16 };

typedef struct state {
  CUfunction attention, merge_parts;
  attention_params params;
} state;

static int64_t dim_from_end(const ty_layout *layout, int place) {
  return layout->shape.dims[layout->shape.rank - place];
}

static void plan_teams(const ty_launch *launch, attention_params *p, int64_t rows, int64_t keys) {
  int64_t blocks = gpu_resident_blocks(launch);
  p->lanes = gpu_power_of_two(gpu_ceil_div(gpu_max(p->width, p->value_width), GPU_ITEMS), GPU_WARP);
  int64_t spare = blocks * GPU_BLOCK / gpu_max(rows * p->lanes, 1);
  p->walkers = gpu_power_of_two(gpu_clamp(spare, 1, keys / FEWEST_KEYS_TO_WALK), GPU_BLOCK / p->lanes);
  int size = p->lanes * p->walkers;
  int64_t parts = gpu_clamp(spare / p->walkers, 1, keys / p->walkers / FEWEST_KEYS_TO_SPLIT);
  p->teams = (gpu_teams){rows, keys, gpu_ceil_div(rows, GPU_BLOCK / size), parts, size, 1};
}

static void plan_walks(const ty_launch *launch, attention_params *p, const ty_shape *rows) {
  const ty_layout *lengths = &launch->inputs[KEY_LENGTH];
  int64_t strides[KEY_LENGTH + 1][TY_MAX_RANK] = {0};
  int query = rows->rank - 1, last = rows->rank;
  for (int slot = Q; slot <= MASK; slot++)
    ty_layout_broadcast_strides(&launch->inputs[slot], &launch->outputs->shape, strides[slot]);
  if (lengths->shape.rank == 1 && lengths->shape.dims[0] > 1) strides[KEY_LENGTH][0] = lengths->strides[0];
  p->q_step = strides[Q][last], p->k_step = strides[K][last], p->v_step = strides[V][last];
  p->k_stride = strides[K][query], p->v_stride = strides[V][query], p->mask_stride = strides[MASK][last];
  strides[K][query] = strides[V][query] = 0;
  p->operands = gpu_walk_of(rows, strides[Q], strides[K], strides[V]);
  p->limits = gpu_walk_of(rows, strides[MASK], strides[KEY_LENGTH], launch->outputs->strides);
}

static ty_status find_kernel(const ty_launch *launch, CUfunction *out, const char *name) {
  ty_dtype mask = launch->inputs[MASK].dtype;
  return gpu_kernel(launch, out, "attention.cu", name, "T=%s MASK=%s", ty_dtype_name(launch->outputs->dtype),
                    ty_dtype_name(mask == TY_NO_DTYPE ? TY_BOOL : mask));
}

static ty_status prepare(ty_launch *launch) {
  ty_layout *inputs = launch->inputs;
  ty_shape rows = launch->outputs->shape;
  rows.rank--;
  int64_t queries = dim_from_end(&inputs[Q], 2), keys = dim_from_end(&inputs[K], 2), count = ty_shape_count(&rows);
  int64_t width = dim_from_end(&inputs[Q], 1), value_width = dim_from_end(&inputs[V], 1);
  double work = (double)count * (double)keys * ((double)width + (double)value_width),
         scale = TY_ATTR(launch, "scale").real;
  const int widest = GPU_ITEMS * GPU_WARP;
  if (width == 0 || width > widest || value_width > widest || (queries > FEW_QUERIES && work > LITTLE_WORK))
    return ty_fail(TY_UNIMPLEMENTED, "matrix products suit these sizes better");

  ty_dtype dtype = gpu_unify_dtypes(launch, V + 1);
  if (inputs[KEY_LENGTH].dtype != TY_NO_DTYPE) gpu_want_dtype(&inputs[KEY_LENGTH], TY_INT64);
  ty_layout_pack_like(launch->outputs, &inputs[Q]); /* so split heads merge by a view */
  state *s = gpu_claim_state(launch, sizeof *s);
  attention_params *p = &s->params;
  *p = (attention_params){.queries = gpu_divider_of(queries),
                          .scale = isnan(scale) ? 1 / sqrt((double)width) : scale,
                          .bad_length = gpu_reporter_of(launch, "key_length is negative, or more than there are keys"),
                          .width = (int32_t)width,
                          .value_width = (int32_t)value_width,
                          .is_causal = TY_ATTR(launch, "causal").integer != 0};
  plan_teams(launch, p, count, keys);
  plan_walks(launch, p, &rows);
  TY_TRY(find_kernel(launch, &s->attention, "attention"));
  if (p->teams.parts == 1) return TY_OK;
  gpu_claim_scratch(launch, count * p->teams.parts * p->lanes,
                    TALLY_NUMBERS * (dtype == TY_FLOAT64 ? sizeof(double) : sizeof(float)));
  return find_kernel(launch, &s->merge_parts, "merge_parts");
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  const ty_layout *inputs = launch->inputs;
  attention_params p = s->params;
  p.q = inputs[Q].data, p.k = inputs[K].data, p.v = inputs[V].data;
  p.mask = inputs[MASK].data, p.key_length = inputs[KEY_LENGTH].data;
  p.out = launch->outputs->data, p.tallies = launch->scratch;
  TY_TRY(GPU_LAUNCH(launch, s->attention, p.teams.groups * p.teams.parts, p));
  return p.teams.parts > 1 ? GPU_LAUNCH(launch, s->merge_parts, p.teams.groups, p) : TY_OK;
}

GPU_DEFINE_KERNEL(attention, prepare, run);
