/* Reductions over any axes of any layout. Results are taken in groups of neighbours. A variance takes a second pass,
 * around the mean that the first one found. When groups are too few to share among threads each is split into parts, in
 * a way that depends on the shape alone. Elements that no vector loop could read as they lie are staged, a few at a
 * time, in another order or dtype. */
#include "cpu/kernels.h"
#include "cpu/walk.h"

#include <math.h>

enum {
  WIDEST_GROUP = 1024,
  GROUP_ELEMENTS = 32768, /* for groups of whole rows: few enough to be in cache for the second pass */
  RUN = TY_LONGEST_FOLD,  /* summed on its own before joining the total, so that rounding errors do not pile up */
  ENOUGH_TASKS = 32,
  STAGE_BYTES = 16384,
  STAGED_GROUP = 256,
  SHORT_LINE = 10,
  LARGEST_CACHED = 24 << 20, /* bytes */
  GLANCE_ALONG = 128,        /* this many elements, or the next many rows, often settle `any` and `all` */
  GLANCE_ACROSS = 32
};

typedef enum ending { AS_IS, AVERAGED, VARIANCE, DEVIATION, ROOT, POSITION, TRUTH } ending;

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
    {"argmax", 1, {TY_REDUCE_MAX}, POSITION},
    {"argmin", 1, {TY_REDUCE_MIN}, POSITION},
    {"any", 1, {TY_REDUCE_MAX}, TRUTH},
    {"all", 1, {TY_REDUCE_MIN}, TRUTH},
};

static const recipe taxicab_norm = {"norm", 1, {TY_REDUCE_SIZES}, AS_IS};

typedef union wide {
  double real;
  int64_t integer;
} wide;

/* Which of a stage's sides is contiguous: each result's own elements, or one element of every result. */
typedef enum staging { UNSTAGED, ALONG, ACROSS } staging;

typedef struct state {
  const recipe *recipe;
  ty_dtype dtype, total_dtype; /* of the loops, and of their accumulators */
  staging staging;
  bool is_in_memory;
  ty_walk kept, reduced;
  ty_tiling groups;
  int64_t population, parts, longest_fold;
} state;

/* Where a group's results gather. */
typedef struct tally {
  void *totals;
  double *centers;
  int64_t *positions; /* null unless they are wanted */
} tally;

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

static staging choose_staging(const state *st, int64_t lanes, bool converts) {
  int64_t line = st->reduced.dims[0], step = st->reduced.strides[0][0], stride = st->kept.strides[0][0];
  bool is_long = line >= ty_max(lanes, SHORT_LINE), is_wide = st->kept.dims[0] >= lanes;
  if (!converts && ((is_long && step == 1) || (is_wide && stride == 1))) return UNSTAGED;
  if (is_long && (!is_wide || ty_abs(step) < ty_abs(stride))) return ALONG;
  return converts || st->kept.dims[0] * st->kept.dims[1] >= lanes ? ACROSS : UNSTAGED;
}

/* `room` is how many elements a stage holds. */
static void plan_groups(state *st, int64_t lanes, int64_t room) {
  int64_t columns = ty_max(1, st->kept.dims[0]), widest = WIDEST_GROUP;
  bool runs_along_rows = ty_abs(st->reduced.strides[0][0]) < ty_abs(st->kept.strides[0][0]);
  if (runs_along_rows) widest = ty_min(widest, GROUP_ELEMENTS / ty_max(st->population, 1));
  if (st->staging == ALONG) widest = ty_min(WIDEST_GROUP, columns < lanes ? columns : room / st->reduced.dims[0]);
  if (st->staging == ACROSS) widest = runs_along_rows ? STAGED_GROUP : room / 8;
  columns = ty_max(1, ty_min(ty_min(widest, WIDEST_GROUP), columns));
  int64_t rows = st->staging == ACROSS && columns < lanes ? ty_min(STAGED_GROUP / columns, st->kept.dims[1]) : 1;
  int64_t width = ty_max(rows, 1) * columns;
  st->groups = ty_walk_tiling(&st->kept, ty_max(rows, 1), columns);
  st->longest_fold = st->staging                                    ? ty_min(RUN, room / width)
                     : width > WIDEST_GROUP / 8 && !runs_along_rows ? RUN / 8
                                                                    : RUN;
  if (st->population * width / GROUP_ELEMENTS > 1)
    st->parts = ty_min(ENOUGH_TASKS / ty_max(st->groups.count, 1),
                       ty_min(st->population * width / GROUP_ELEMENTS, st->population / 64));
  else st->parts = 1;
}

/* The dtype whose loops fold the elements. */
static ty_dtype choose_dtype(const ty_launch *launch, const recipe *by) {
  ty_dtype own = launch->inputs->dtype;
  if (by->ending == TRUTH) return TY_BOOL;
  if (by->ending == AS_IS && ty_loops_of(launch)->typed[own].fold[by->reducers[0]]) return own;
  bool needs_floats = by->ending != AS_IS && by->ending != POSITION;
  return needs_floats && !ty_is_float(own) ? TY_FLOAT64 : ty_arithmetic_dtype(own);
}

static ty_status prepare(ty_launch *launch) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *x = launch->inputs, *out = launch->outputs;
  for (st->recipe = recipes; st->recipe->op[0] != launch->op->name[0] || !ty_launch_is(launch, st->recipe->op);)
    st->recipe++;
  double p = st->recipe->ending == ROOT ? TY_ATTR(launch, "p").real : 2;
  if (st->recipe->ending == ROOT && (x->dtype == TY_FLOAT64 || !(p == 2 || (p == 1 && ty_is_float(x->dtype)))))
    return ty_fail(TY_UNIMPLEMENTED, "the loops take a norm's sizes or squares in a dtype wider than their own");
  if (p == 1) st->recipe = &taxicab_norm;
  ending ending = st->recipe->ending;
  if (ending == TRUTH && ty_is_half(x->dtype)) return ty_fail(TY_UNIMPLEMENTED, "no loop converts halves to bool");
  st->dtype = choose_dtype(launch, st->recipe);
  st->total_dtype = ty_is_extreme(st->recipe->reducers[0]) ? st->dtype
                    : ty_is_float(st->dtype)               ? TY_FLOAT64
                    : st->dtype == TY_UINT64               ? TY_UINT64
                                                           : TY_INT64;
  if (ending == POSITION && launch->attrs[0].list.count == TY_UNKNOWN) ty_layout_pack(x);
  if (ty_is_half(out->dtype)) out->dtype = TY_FLOAT32;

  plan_walks(launch, st);
  st->population = ty_walk_count(&st->reduced, 0);
  int64_t lanes = ty_loops_of(launch)->typed[st->dtype].lanes;
  st->staging = choose_staging(st, lanes, st->dtype != x->dtype);
  st->is_in_memory = !st->staging && ty_layout_size(x) > LARGEST_CACHED && ty_layout_is_dense(x);
  plan_groups(st, lanes, STAGE_BYTES / ty_max(ty_width(st->dtype), ty_width(x->dtype)));
  if (st->parts > 1) ty_scratch_take(&launch->scratch_size, (st->parts + 1) * ty_count(&out->shape), 2 * sizeof(wide));
  return TY_OK;
}

/* Folds `count` arrays of partial results. Positions come to say which array won. */
static void merge(const ty_launch *launch, ty_reducer reducer, tally into, const void *partials, int64_t width,
                  int64_t count) {
  ty_loops_of(launch)
      ->typed[((const state *)launch->state)->total_dtype]
      .fold[reducer >= TY_REDUCE_SQUARES ? TY_REDUCE_SUM : reducer](
          &(ty_fold){into.totals, NULL, partials, width, 1, count, width, into.positions, 0, false});
}

/* Gives a fold's elements in the order of the stage, which is `stage` unless they lie that way. */
static const void *arrange(const ty_launch *launch, ty_patch group, const ty_fold *fold, char *stage) {
  const state *st = launch->state;
  int64_t width = ty_width(launch->inputs->dtype), columns = fold->columns, length = fold->length;
  const ty_moving_loops *moving = ty_moving(launch, launch->inputs->dtype);
  char *x = (char *)fold->x;
  if (st->staging == ALONG && fold->step == 1 && (columns == 1 || fold->column_stride == length)) return x;
  if (st->staging == ALONG)
    moving->copy((ty_block){stage, length, 1}, (ty_block){x, fold->column_stride, fold->step}, columns, length);
  else if (group.rows == 1)
    moving->copy((ty_block){stage, columns, 1}, (ty_block){x, fold->step, fold->column_stride}, length, columns);
  else
    for (int64_t i = 0; i < length; i++)
      moving->copy((ty_block){stage + i * columns * width, group.columns, 1},
                   (ty_block){x + i * fold->step * width, st->kept.strides[0][1], fold->column_stride}, group.rows,
                   group.columns);
  return stage;
}

static void fold_staged(const ty_launch *launch, ty_reducer reducer, ty_patch group, ty_fold fold) {
  const state *st = launch->state;
  const ty_loops *loops = ty_loops_of(launch);
  _Alignas(TY_ALIGNMENT) char arranged[STAGE_BYTES], converted[STAGE_BYTES];
  fold.x = arrange(launch, group, &fold, arranged);
  if (launch->inputs->dtype != st->dtype) {
    loops->convert[launch->inputs->dtype][st->dtype](converted, fold.x, fold.columns * fold.length);
    fold.x = converted;
  }
  fold.column_stride = st->staging == ALONG ? fold.length : 1;
  fold.step = st->staging == ALONG ? 1 : fold.columns;
  loops->typed[st->dtype].fold[reducer](&fold);
}

/* Whether each `any` has met a true element, or each `all` a false one. */
static bool is_settled(ty_reducer reducer, const uint8_t *truths, int64_t width) {
  for (int64_t i = 0; i < width; i++)
    if ((truths[i] != 0) != (reducer == TY_REDUCE_MAX)) return false;
  return true;
}

/* Sets a group's totals from the elements `begin` up to `end` of each one's population. */
static void accumulate(const ty_launch *launch, ty_reducer reducer, ty_patch group, int64_t offset, int64_t begin,
                       int64_t end, tally into, ty_poller *poller) {
  const state *st = launch->state;
  const ty_typed_loops *loops = &ty_loops_of(launch)->typed[st->dtype];
  int64_t line = st->reduced.dims[0], width = group.rows * group.columns;
  wide run[WIDEST_GROUP];
  ty_fold fold = {.centers = into.centers,
                  .columns = width,
                  .column_stride = st->kept.strides[0][0],
                  .step = st->reduced.strides[0][0],
                  .positions = into.positions,
                  .is_in_memory = st->is_in_memory};
  bool may_settle = st->recipe->ending == TRUTH;
  loops->start_fold(reducer, into.totals, width);
  for (int64_t i = 0; into.positions && i < width; i++) into.positions[i] = begin;
  for (int64_t at = begin; at < end;) {
    fold.accumulators = at == begin || ty_is_extreme(reducer) ? into.totals : run;
    if (fold.accumulators == run) loops->start_fold(reducer, run, width);
    for (int64_t run_end = ty_min(at + RUN, end); at < run_end; at += fold.length) {
      int64_t within = 0;
      ty_walk_offsets(&st->reduced, 0, at, &within);
      fold.x = ty_element_at(launch->inputs, offset + within);
      fold.length = ty_min(ty_min(line - (at < line ? at : at % line), run_end - at), st->longest_fold);
      if (may_settle && at == begin) fold.length = ty_min(fold.length, fold.step == 1 ? GLANCE_ALONG : GLANCE_ACROSS);
      if (ty_poll(poller, 10 + (st->staging ? 2 : 0.5) * (double)(width * fold.length))) return;
      fold.first_index = at;
      if (st->staging) fold_staged(launch, reducer, group, fold);
      else loops->fold[reducer](&fold);
      if (may_settle && is_settled(reducer, into.totals, width)) return;
    }
    if (fold.accumulators == run) merge(launch, reducer, into, run, width, 1);
  }
}

/* Centers a pass on the means of the one before, or on zero. */
static void center(const state *st, tally of, int pass, int64_t width) {
  for (int64_t i = 0; st->recipe->reducers[pass] == TY_REDUCE_SQUARES && i < width; i++)
    of.centers[i] = pass ? ((double *)of.totals)[i] / (double)st->population : 0;
}

static void finish(const ty_launch *launch, tally of, int64_t index, int64_t width) {
  const state *st = launch->state;
  ending ending = st->recipe->ending;
  char *out = ty_element_at(launch->outputs, index);
  if (of.positions) {
    int64_t origin = TY_ATTR(launch, "origin").integer;
    for (int64_t i = 0; i < width; i++) ((int64_t *)out)[i] = of.positions[i] + origin;
    return;
  }
  double *totals = of.totals, divisor = (double)st->population;
  if (ending == VARIANCE || ending == DEVIATION) divisor = fmax(0, divisor - TY_ATTR(launch, "correction").real);
  if (ending == AVERAGED || ending == VARIANCE || ending == DEVIATION)
    for (int64_t i = 0; i < width; i++) totals[i] /= divisor;
  if (ending == DEVIATION || ending == ROOT)
    for (int64_t i = 0; i < width; i++) totals[i] = sqrt(totals[i]);
  ty_loops_of(launch)->convert[st->total_dtype][launch->outputs->dtype](out, of.totals, width);
}

static void reduce_groups(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const ty_launch *launch = context;
  const state *st = launch->state;
  wide totals[WIDEST_GROUP], others[WIDEST_GROUP];
  tally own = {totals, &others->real, st->recipe->ending == POSITION ? &others->integer : NULL};
  for (int64_t number = begin; number < end; number++) {
    int64_t offset;
    ty_patch group = ty_walk_patch(&st->kept, &st->groups, number, &offset);
    for (int pass = 0; pass < st->recipe->passes; pass++) {
      center(st, own, pass, group.rows * group.columns);
      accumulate(launch, st->recipe->reducers[pass], group, offset, 0, st->population, own, &worker->poller);
    }
    if (worker->poller.reason != TY_OK) return;
    finish(launch, own, group.index, group.rows * group.columns);
  }
}

/* The partial results are a row for each part. */
typedef struct split_job {
  const ty_launch *launch;
  ty_reducer reducer;
  int64_t results;
  tally whole, partial;
} split_job;

static void reduce_parts(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const split_job *job = context;
  const state *st = job->launch->state;
  int64_t share = ty_ceil_div(st->population, st->parts);
  for (int64_t number = begin; number < end; number++) {
    int64_t offset, part = number / st->groups.count;
    ty_patch group = ty_walk_patch(&st->kept, &st->groups, number % st->groups.count, &offset);
    int64_t at = part * job->results + group.index;
    tally own = {(char *)job->partial.totals + at * ty_width(st->total_dtype), job->whole.centers + group.index,
                 job->partial.positions ? job->partial.positions + at : NULL};
    accumulate(job->launch, job->reducer, group, offset, part * share, ty_min((part + 1) * share, st->population), own,
               &worker->poller);
  }
}

static ty_status run_in_parts(const ty_launch *launch, double group_time) {
  const state *st = launch->state;
  int64_t results = ty_count(&launch->outputs->shape);
  if (results == 0) return TY_OK;
  wide *totals = launch->scratch, *others = totals + (st->parts + 1) * results;
  split_job job = {launch, .results = results, .whole = {totals, &others->real}, .partial = {totals + results}};
  if (st->recipe->ending == POSITION) {
    job.whole.positions = memset(others, 0, (size_t)results * sizeof *others);
    job.partial.positions = job.whole.positions + results;
  }
  for (int pass = 0; pass < st->recipe->passes; pass++) {
    center(st, job.whole, pass, results);
    job.reducer = st->recipe->reducers[pass];
    TY_TRY(ty_parallel(launch, st->groups.count * st->parts, group_time / (double)st->parts, reduce_parts, &job));
    ty_loops_of(launch)->typed[st->dtype].start_fold(job.reducer, totals, results);
    merge(launch, job.reducer, job.whole, job.partial.totals, results, st->parts);
  }
  for (int64_t i = 0, *won = job.whole.positions; won && i < results; i++)
    won[i] = job.partial.positions[won[i] * results + i];
  finish(launch, job.whole, 0, results);
  return TY_OK;
}

static ty_status run(const ty_launch *launch) {
  const state *st = launch->state;
  double group_time = 30 + 0.15 * (double)(st->groups.rows * st->groups.columns) * (double)(st->population + 4);
  return st->parts > 1 ? run_in_parts(launch, group_time)
                       : ty_parallel(launch, st->groups.count, group_time * st->recipe->passes, reduce_groups, launch);
}

const ty_kernel ty_cpu_reduce_kernel = {.prepare = prepare, .run = run};
