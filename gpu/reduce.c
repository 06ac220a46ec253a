/* Reductions over any axes of any layout, in one pass over the input. */
#include "math_ops.h"

#include <stdlib.h>

#include "kernels/reduce.h"

typedef struct recipe {
  const char *op;
  int fold;
  bool divides, takes_root, seeks_least;
} recipe;

static const recipe recipes[] = {
    {"sum", .fold = FOLD_SUM},
    {"mean", FOLD_SUM, .divides = true},
    {"prod", .fold = FOLD_PRODUCT},
    {"max", .fold = FOLD_EXTREME},
    {"min", FOLD_EXTREME, .seeks_least = true},
    {"argmax", .fold = FOLD_POSITION},
    {"argmin", FOLD_POSITION, .seeks_least = true},
    {"norm", FOLD_SQUARES, .takes_root = true},
    {"var", FOLD_MOMENTS, .divides = true},
    {"std", FOLD_MOMENTS, .divides = true, .takes_root = true},
};

typedef struct state {
  CUfunction reduce, merge_parts;
  reduce_params params;
} state;

/* Some of the input's axes, with their strides in the input and the result. */
typedef struct axes {
  ty_shape shape;
  int64_t in[TY_MAX_RANK], out[TY_MAX_RANK];
} axes;

static void add_axis(axes *to, bool in_memory_order, int64_t length, int64_t in, int64_t out) {
  int place = to->shape.rank++;
  for (; in_memory_order && place > 0 && llabs(to->in[place - 1]) < llabs(in); place--) {
    to->shape.dims[place] = to->shape.dims[place - 1];
    to->in[place] = to->in[place - 1], to->out[place] = to->out[place - 1];
  }
  to->shape.dims[place] = length, to->in[place] = in, to->out[place] = out;
}

/* Positions count in the order of the axes. Everything else is free to follow the memory. */
static void plan_walks(const ty_launch *launch, reduce_params *p, bool counts_positions) {
  const ty_layout *x = launch->inputs, *out = launch->outputs;
  uint32_t mask = gpu_axes_mask(&launch->attrs[0].list, x->shape.rank);
  axes kept = {0}, reduced = {0};
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int out_axis = out->shape.rank == x->shape.rank ? axis : kept.shape.rank;
    if (mask >> axis & 1) add_axis(&reduced, !counts_positions, x->shape.dims[axis], x->strides[axis], 0);
    else add_axis(&kept, true, x->shape.dims[axis], x->strides[axis], out->strides[out_axis]);
  }
  p->kept = gpu_walk_of(&kept.shape, kept.in, kept.out, NULL);
  p->reduced = gpu_walk_of(&reduced.shape, reduced.in, NULL, NULL);
  bool is_across = llabs(p->kept.strides[0][0]) < llabs(p->reduced.strides[0][0]);
  p->teams = gpu_teams_for(launch, ty_shape_count(&kept.shape), ty_shape_count(&reduced.shape), is_across);
}

static const char *wide_dtype(const ty_launch *launch, int fold) {
  ty_dtype dtype = launch->inputs->dtype;
  if (fold != FOLD_EXTREME && fold != FOLD_POSITION) return gpu_sum_dtype(launch->outputs->dtype);
  if (ty_dtype_size(dtype) >= sizeof(int32_t)) return ty_dtype_name(dtype);
  return ty_dtype_kind(dtype) == TY_KIND_FLOAT ? "float32" : "int32";
}

static ty_status find_kernel(const ty_launch *launch, CUfunction *out, const char *name, int fold) {
  return gpu_kernel(launch, out, "reduce.cu", name, "T=%s OUT=%s WIDE=%s FOLD=%d", ty_dtype_name(launch->inputs->dtype),
                    ty_dtype_name(launch->outputs->dtype), wide_dtype(launch, fold), fold);
}

static ty_status prepare(ty_launch *launch) {
  const recipe *r = recipes;
  while (!gpu_launch_is(launch, r->op)) r++;
  if ((r->fold == FOLD_SQUARES || r->fold == FOLD_MOMENTS) && launch->inputs->dtype == TY_FLOAT64)
    return ty_fail(TY_UNIMPLEMENTED, "one pass over squares needs a wider dtype than the result's");
  if (r->fold == FOLD_SQUARES && TY_ATTR(launch, "p").real != 2) return ty_fail(TY_UNIMPLEMENTED, "p is not 2");

  state *s = gpu_claim_state(launch, sizeof *s);
  reduce_params *p = &s->params;
  plan_walks(launch, p, r->fold == FOLD_POSITION);
  p->divisor = r->divides ? (double)p->teams.length : 1;
  if (r->fold == FOLD_MOMENTS) p->divisor -= TY_ATTR(launch, "correction").real;
  if (!(p->divisor > 0)) p->divisor = 0;
  p->takes_root = r->takes_root, p->seeks_least = r->seeks_least;
  p->origin = r->fold == FOLD_POSITION ? (int32_t)TY_ATTR(launch, "origin").integer : 0;
  TY_TRY(find_kernel(launch, &s->reduce, "reduce", r->fold));
  if (p->teams.parts == 1) return TY_OK;
  gpu_claim_scratch(launch, p->teams.count * p->teams.parts, PARTIAL_SIZE);
  return find_kernel(launch, &s->merge_parts, "merge_parts", r->fold);
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  reduce_params p = s->params;
  p.x = launch->inputs->data, p.out = launch->outputs->data, p.partials = launch->scratch;
  TY_TRY(GPU_LAUNCH(launch, s->reduce, p.teams.groups * p.teams.parts, p));
  if (p.teams.parts == 1) return TY_OK;
  gpu_teams merging = gpu_teams_for(launch, p.teams.count, p.teams.parts, false);
  p.teams.size = merging.size, p.teams.spacing = merging.spacing, p.teams.groups = merging.groups;
  return GPU_LAUNCH(launch, s->merge_parts, p.teams.groups, p);
}

GPU_DEFINE_KERNEL(reduce, prepare, run);
