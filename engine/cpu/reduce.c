/* Reductions over any axes of any layout. Results are taken in groups of neighbours. A variance or a position takes a
 * second pass, around the mean or the extreme that the first one found. When groups are too few to share among threads
 * each is split into parts, in a way that depends on the shape alone. */
#include "cpu/kernels.h"
#include "cpu/walk.h"

#include <math.h>

enum {
  WIDEST_GROUP = 1024,
  GROUP_ELEMENTS = 32768, /* for groups of whole rows: few enough to be in cache for the second pass */
  RUN = 4096,             /* summed on its own before joining the total, so that rounding errors do not pile up */
  ENOUGH_TASKS = 32
};

typedef enum ending { AS_IS, AVERAGED, VARIANCE, DEVIATION, ROOT, POSITION } ending;

typedef struct recipe {
  const char *op;
  int passes;
  ty_reducer reducers[2];
  ending ending;
} recipe;

static const recipe recipes[] = {
    {"sum", 1, {TY_REDUCE_SUM}, AS_IS},
    {"mean", 1, {TY_REDUCE_SUM}, AVERAGED},
    {"max", 1, {TY_REDUCE_MAX}, AS_IS},
    {"min", 1, {TY_REDUCE_MIN}, AS_IS},
    {"prod", 1, {TY_REDUCE_PRODUCT}, AS_IS},
    {"norm", 1, {TY_REDUCE_SQUARES}, ROOT},
    {"var", 2, {TY_REDUCE_SUM, TY_REDUCE_SQUARES}, VARIANCE},
    {"std", 2, {TY_REDUCE_SUM, TY_REDUCE_SQUARES}, DEVIATION},
    {"argmax", 2, {TY_REDUCE_MAX, TY_REDUCE_FIRST}, POSITION},
    {"argmin", 2, {TY_REDUCE_MIN, TY_REDUCE_FIRST}, POSITION},
};

typedef union wide {
  double real;
  int64_t integer;
} wide;

typedef struct state {
  const recipe *recipe;
  ty_dtype wide_dtype;
  ty_walk kept, reduced;
  ty_tiling groups;
  int64_t population, parts;
} state;

/* Walks both kinds of axes in the input's memory order, and lays the output out in that order too. */
static void plan_walks(ty_launch *launch, state *st) {
  const ty_layout *x = launch->inputs;
  ty_layout *out = launch->outputs;
  uint32_t reduced = ty_axes_mask(&launch->attrs[0].list, x->shape.rank);
  int order[TY_MAX_RANK];
  ty_layout_order(x, order);
  ty_walk_begin(&st->kept, 1);
  ty_walk_begin(&st->reduced, 1);
  int64_t stride = 1;
  for (int place = x->shape.rank - 1; place >= 0; place--) {
    int axis = order[place];
    ty_walk_add(ty_has_bit(reduced, axis) ? &st->reduced : &st->kept, x->shape.dims[axis], &x->strides[axis]);
    if (ty_has_bit(reduced, axis)) continue;
    out->strides[axis - (out->shape.rank < x->shape.rank ? __builtin_popcount(reduced & ((1U << axis) - 1)) : 0)] =
        stride;
    stride *= x->shape.dims[axis];
  }
  ty_walk_end(&st->kept);
  ty_walk_end(&st->reduced);
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *x = launch->inputs, *out = launch->outputs;
  for (st->recipe = recipes; !ty_launch_is(launch, st->recipe->op);) st->recipe++;
  ending ending = st->recipe->ending;
  if (ending == ROOT && (TY_ATTR(launch, "p").real != 2 || x->dtype == TY_FLOAT64))
    return ty_fail(TY_UNIMPLEMENTED, "only squares of float32 are sure to fit a double");
  bool needs_floats = ending != AS_IS && ending != POSITION;
  ty_want_dtype(x, needs_floats && !ty_is_float(x->dtype) ? TY_FLOAT64 : ty_arithmetic_dtype(x->dtype));
  if (ending == POSITION && launch->attrs[0].list.count == TY_UNKNOWN) ty_layout_pack(x);
  if (ty_is_half(out->dtype)) out->dtype = TY_FLOAT32;
  st->wide_dtype = ty_is_float(x->dtype) ? TY_FLOAT64 : x->dtype == TY_UINT64 ? TY_UINT64 : TY_INT64;

  plan_walks(launch, st);
  st->population = ty_walk_count(&st->reduced, 0);
  bool runs_along_rows = ty_abs(st->reduced.strides[0][0]) < ty_abs(st->kept.strides[0][0]);
  int64_t width = runs_along_rows ? GROUP_ELEMENTS / ty_max(st->population, 1) : WIDEST_GROUP;
  width = ty_max(1, ty_min(ty_min(width, WIDEST_GROUP), st->kept.dims[0]));
  st->groups = ty_walk_tiling(&st->kept, 1, width);
  st->parts = ty_min(ENOUGH_TASKS / ty_max(st->groups.count, 1),
                     ty_min(st->population * width / GROUP_ELEMENTS, st->population / 64));
  if (st->parts > 1) ty_scratch_take(&launch->scratch_size, (st->parts + 1) * ty_count(&out->shape), sizeof(wide));
  return TY_OK;
}

static const ty_typed_loops *loops_for(const ty_launch *launch, ty_dtype dtype) {
  return &ty_loops_of(launch)->typed[dtype];
}

/* Folds `count` arrays of partial results into `totals`. */
static void merge(const ty_launch *launch, ty_reducer reducer, wide *totals, const wide *partials, int64_t width,
                  int64_t count) {
  ty_reducer merger = reducer == TY_REDUCE_SQUARES ? TY_REDUCE_SUM
                      : reducer == TY_REDUCE_FIRST ? TY_REDUCE_MIN
                                                   : reducer;
  loops_for(launch, ((const state *)launch->state)->wide_dtype)
      ->fold[merger](&(ty_fold){totals, NULL, partials, width, 1, count, width, 0});
}

/* Sets a group's totals from the elements `begin` up to `end` of each one's population. */
static void accumulate(const ty_launch *launch, ty_reducer reducer, int64_t offset, int64_t width, int64_t begin,
                       int64_t end, const wide *centers, wide *totals, ty_poller *poller) {
  const state *st = launch->state;
  const ty_typed_loops *loops = loops_for(launch, launch->inputs->dtype);
  int64_t line = st->reduced.dims[0];
  wide run[WIDEST_GROUP];
  ty_fold fold = {NULL, centers, NULL, width, st->kept.strides[0][0], 0, st->reduced.strides[0][0], 0};
  loops->start_fold(reducer, totals, width);
  for (int64_t at = begin; at < end;) {
    fold.accumulators = at == begin ? totals : run;
    if (fold.accumulators == run) loops->start_fold(reducer, run, width);
    for (int64_t run_end = ty_min(at + RUN, end); at < run_end; at += fold.length) {
      int64_t within = 0;
      ty_walk_offsets(&st->reduced, 0, at, &within);
      fold.x = ty_element_at(launch->inputs, offset + within);
      fold.length = ty_min(ty_min(line - at % line, run_end - at), width > WIDEST_GROUP / 8 ? RUN / 8 : RUN);
      if (ty_poll(poller, 10 + 0.5 * (double)(width * fold.length))) return;
      fold.first_index = at;
      loops->fold[reducer](&fold);
    }
    if (fold.accumulators == run) merge(launch, reducer, totals, run, width, 1);
  }
}

/* Turns the totals of the first of two passes into the centers of the second. */
static void center(const state *st, const wide *totals, wide *centers, int64_t width) {
  for (int64_t i = 0; i < width; i++)
    centers[i] = st->recipe->ending == POSITION ? totals[i] : (wide){totals[i].real / (double)st->population};
}

static void finish(const ty_launch *launch, wide *totals, int64_t index, int64_t width) {
  const state *st = launch->state;
  ending ending = st->recipe->ending;
  double divisor = (double)st->population;
  if (ending == VARIANCE || ending == DEVIATION) divisor = fmax(0, divisor - TY_ATTR(launch, "correction").real);
  if (ending == AVERAGED || ending == VARIANCE || ending == DEVIATION)
    for (int64_t i = 0; i < width; i++) totals[i].real /= divisor;
  if (ending == DEVIATION || ending == ROOT)
    for (int64_t i = 0; i < width; i++) totals[i].real = sqrt(totals[i].real);
  char *out = ty_element_at(launch->outputs, index);
  ty_loops_of(launch)->convert[st->wide_dtype][launch->outputs->dtype](out, totals, width);
  if (ending == POSITION && TY_ATTR(launch, "origin").integer)
    for (int64_t i = 0; i < width; i++) ((int64_t *)out)[i]++;
}

static void reduce_groups(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  wide totals[WIDEST_GROUP], centers[WIDEST_GROUP];
  for (int64_t number = begin; number < end; number++) {
    int64_t offset;
    ty_patch group = ty_walk_patch(&st->kept, &st->groups, number, &offset);
    if (st->recipe->ending == ROOT) memset(centers, 0, (size_t)group.columns * sizeof(wide));
    for (int pass = 0; pass < st->recipe->passes; pass++) {
      if (pass) center(st, totals, centers, group.columns);
      accumulate(launch, st->recipe->reducers[pass], offset, group.columns, 0, st->population, centers, totals,
                 &worker->poller);
    }
    if (worker->poller.reason != TY_OK) return;
    finish(launch, totals, group.index, group.columns);
  }
}

typedef struct split_job {
  const ty_launch *launch;
  ty_reducer reducer;
  int64_t results;
  wide *centers, *partials;
} split_job;

static void reduce_parts(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const split_job *job = context;
  const state *st = job->launch->state;
  int64_t share = ty_ceil_div(st->population, st->parts);
  for (int64_t number = begin; number < end; number++) {
    int64_t offset, part = number / st->groups.count;
    ty_patch group = ty_walk_patch(&st->kept, &st->groups, number % st->groups.count, &offset);
    accumulate(job->launch, job->reducer, offset, group.columns, part * share,
               ty_min((part + 1) * share, st->population), job->centers + group.index,
               job->partials + part * job->results + group.index, &worker->poller);
  }
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  double group_time = 30 + 0.15 * (double)st->groups.columns * (double)(st->population + 4);
  if (st->parts <= 1)
    return ty_parallel(launch, st->groups.count, group_time * st->recipe->passes, reduce_groups, launch);

  int64_t results = ty_count(&launch->outputs->shape);
  split_job job = {launch, TY_REDUCE_SUM, results, launch->scratch, (wide *)launch->scratch + results};
  if (results) memset(job.centers, 0, (size_t)results * sizeof(wide));
  for (int pass = 0; pass < st->recipe->passes; pass++) {
    if (pass) center(st, job.partials, job.centers, results);
    job.reducer = st->recipe->reducers[pass];
    TY_TRY(ty_parallel(launch, st->groups.count * st->parts, group_time / (double)st->parts, reduce_parts, &job));
    merge(launch, job.reducer, job.partials, job.partials + results, results, st->parts - 1);
  }
  finish(launch, job.partials, 0, results);
  return TY_OK;
}

const ty_kernel ty_cpu_reduce_kernel = {.prepare = prepare, .run = run};
