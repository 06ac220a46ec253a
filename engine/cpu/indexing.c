/* Reading and writing at positions. Every position is checked and turned into a place, counted from 0, before anything
 * is written. Writes run in order on one thread, so the last one wins and sums are the same in every run. */
#include "cpu/kernels.h"
#include "cpu/walk.h"

enum { X, POSITIONS, VALUES, BATCH = 512, RANDOM_ACCESS = 4 /* nanoseconds, for polling */ };

typedef struct index_job {
  const ty_launch *launch;
  const ty_moving_loops *moving;
  const ty_typed_loops *adding; /* null unless the op adds */
  const int64_t *places;
  int axis;
  int64_t length, count, inner;
  ty_walk walk;
  ty_tiling tiling;
} index_job;

static bool writes(const ty_launch *launch) { return launch->input_count > VALUES; }
static bool adds(const ty_launch *launch) { return strstr(launch->op->name, "_add") != NULL; }

static ty_status prepare_places(ty_launch *launch) {
  ty_layout *positions = &launch->inputs[POSITIONS];
  ty_want_packed(positions, positions->dtype == TY_UINT64 ? TY_UINT64 : TY_INT64);
  ty_scratch_take(&launch->scratch_size, ty_count(&positions->shape), sizeof(int64_t));
  if (!writes(launch)) return TY_OK;
  if (adds(launch)) launch->outputs->dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  ty_want_packed(&launch->inputs[X], launch->outputs->dtype);
  ty_want_dtype(&launch->inputs[VALUES], launch->outputs->dtype);
  launch->reusable[0] = 1U << X;
  launch->in_place_work = 1 + ty_count(&positions->shape);
  return TY_OK;
}

static ty_status begin(const ty_launch *launch, index_job *job) {
  const ty_layout *x = &launch->inputs[X];
  job->launch = launch;
  job->moving = ty_moving(launch, x->dtype);
  job->adding = adds(launch) ? &ty_loops_of(launch)->typed[x->dtype] : NULL;
  job->axis = ty_axis(TY_ATTR(launch, "axis").integer, x->shape.rank);
  job->length = x->shape.dims[job->axis];
  job->count = ty_count(&launch->inputs[POSITIONS].shape);
  job->inner = ty_count_between(&x->shape, job->axis + 1, x->shape.rank);

  bool is_unsigned = launch->inputs[POSITIONS].dtype == TY_UINT64,
       wraps = TY_ATTR(launch, "from_end").integer && !is_unsigned;
  const int64_t *positions = launch->inputs[POSITIONS].data;
  int64_t *places = launch->scratch, origin = TY_ATTR(launch, "origin").integer;
  ty_poller poller = {.stop = launch->stop};
  TY_EACH_PIECE (&poller, first, end, job->count, 2) {
    if (ty_loops_of(launch)->find_places(places + first, positions + first, end - first, job->length, origin, wraps))
      continue;
    const int64_t *position = positions + first;
    while (ty_place(*position, job->length, origin, wraps) >= 0) position++;
    return ty_fail_position(is_unsigned && *position < 0 ? INT64_MAX : *position, job->length, origin);
  }
  TY_TRY(ty_poller_status(&poller));
  job->places = places;
  return writes(launch) ? ty_cpu_copy_first_input(launch) : TY_OK;
}

static void write_elements(const index_job *job, char *out, const int64_t *offsets, const char *values, int64_t step,
                           int64_t count) {
  (job->adding ? job->adding->add_at : job->moving->write_at)(out, offsets, values, step, count);
}

/* ---- take and put: x is [outer, length, inner], and what is read or written is [outer, count, inner] ---- */

static ty_shape taken_shape(const ty_launch *launch) {
  const ty_shape *x = &launch->inputs[X].shape, *positions = &launch->inputs[POSITIONS].shape;
  int axis = ty_axis(TY_ATTR(launch, "axis").integer, x->rank);
  ty_shape shape = {0};
  for (int i = 0; i < x->rank; i++) {
    for (int k = 0; i == axis && k < positions->rank; k++) shape.dims[shape.rank++] = positions->dims[k];
    if (i != axis) shape.dims[shape.rank++] = x->dims[i];
  }
  return shape;
}

/* Values that broadcast are spread out in scratch space after the places, unless there is only one. */
static bool spreads_values(const ty_launch *launch, const ty_shape *taken) {
  int64_t count = ty_count(&launch->inputs[VALUES].shape);
  return count != 1 && count != ty_count(taken);
}

static ty_status prepare_take(ty_launch *launch) {
  ty_layout_pack(&launch->inputs[X]);
  TY_TRY(prepare_places(launch));
  if (!writes(launch)) return TY_OK;
  ty_shape taken = taken_shape(launch);
  launch->in_place_work += ty_max(ty_shape_count(&taken), 0);
  ty_layout_pack(&launch->inputs[VALUES]);
  if (spreads_values(launch, &taken))
    ty_scratch_take(&launch->scratch_size, ty_count(&taken), ty_width(launch->outputs->dtype));
  return TY_OK;
}

typedef struct take_job {
  index_job index;
  ty_layout taken;
  int64_t step; /* 0 if `taken` is a single value */
} take_job;

static void move_run(const take_job *job, char *in_x, char *in_taken, int64_t count) {
  const index_job *index = &job->index;
  if (!writes(index->launch)) index->moving->copy((ty_block){in_taken, 0, 1}, (ty_block){in_x, 0, 1}, 1, count);
  else if (!index->adding) index->moving->copy((ty_block){in_x, 0, 1}, (ty_block){in_taken, 0, job->step}, 1, count);
  else index->adding->element[TY_ELEMENT_add](in_x, (const void *[]){in_x, in_taken, NULL}, job->step ? 0 : 2, count);
}

static void move_slice(const take_job *job, const ty_layout *x, int64_t in_x, int64_t in_taken, ty_poller *poller) {
  int64_t inner = job->index.inner;
  TY_EACH_PIECE (poller, first, end, inner, 1)
    move_run(job, ty_element_at(x, in_x * inner + first),
             ty_element_at(&job->taken, (in_taken * inner + first) * job->step), end - first);
}

static void move_slices(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const take_job *job = context;
  const index_job *index = &job->index;
  const ty_layout *x = writes(index->launch) ? index->launch->outputs : &index->launch->inputs[X];
  for (int64_t at = begin, run; at < end; at += run) {
    const int64_t *places = index->places + at % index->count;
    int64_t plane = at / index->count * index->length;
    run = ty_piece_end(&worker->poller, 0, ty_min(index->count - at % index->count, end - at), RANDOM_ACCESS);
    if (run == 0) return;
    if (index->inner > 1)
      for (int64_t i = 0; i < run; i++) move_slice(job, x, plane + places[i], at + i, &worker->poller);
    else if (writes(index->launch))
      write_elements(index, ty_element_at(x, plane), places, ty_element_at(&job->taken, at * job->step), job->step,
                     run);
    else index->moving->read_at(ty_element_at(&job->taken, at), ty_element_at(x, plane), places, run);
  }
}

static ty_status run_take(const ty_launch *launch) {
  take_job job;
  TY_TRY(begin(launch, &job.index));
  ty_shape taken = taken_shape(launch);
  if (ty_count(&taken) == 0) return TY_OK;
  job.taken = writes(launch) ? launch->inputs[VALUES] : *launch->outputs;
  job.step = ty_count(&job.taken.shape) > 1;
  if (writes(launch) && spreads_values(launch, &taken)) {
    job.taken.shape = taken;
    job.taken.data = (char *)launch->scratch + ty_round_up(job.index.count * (int64_t)sizeof(int64_t), TY_ALIGNMENT);
    ty_layout_pack(&job.taken);
    TY_TRY(ty_cpu_copy(launch, &job.taken, &launch->inputs[VALUES]));
  }
  double slice_time = job.index.inner == 1 ? 0.7 : 5 + 0.15 * (double)job.index.inner;
  return (writes(launch) ? ty_serial : ty_parallel)(launch, ty_count(&taken) / job.index.inner, slice_time, move_slices,
                                                    &job);
}

const ty_kernel ty_cpu_take_kernel = {.prepare = prepare_take, .run = run_take};

/* ---- gather and scatter: the walk is over the positions, with x standing still along the axis ---- */

static void move_elements(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const index_job *job = context;
  const ty_launch *launch = job->launch;
  const ty_layout *x = &launch->inputs[X];
  for (int64_t number = begin; number < end && !ty_poll(&worker->poller, BATCH * RANDOM_ACCESS); number++) {
    int64_t starts[TY_MAX_PROGRAM_INPUTS], offsets[BATCH];
    ty_patch patch = ty_walk_patch(&job->walk, &job->tiling, number, starts);
    const int64_t *places = job->places + patch.index;
    int64_t along = job->walk.strides[0][0], down = job->walk.strides[0][1], axis_stride = x->strides[job->axis];
    for (int64_t row = 0, i = 0; row < patch.rows; row++)
      for (int64_t next = i + patch.columns, start = starts[0] + row * down; i < next; i++, start += along)
        offsets[i] = start + places[i] * axis_stride;
    if (!writes(launch))
      job->moving->read_at(ty_element_at(launch->outputs, patch.index), x->data, offsets, patch.rows * patch.columns);
    for (int64_t row = 0; row < patch.rows && writes(launch); row++)
      write_elements(job, launch->outputs->data, offsets + row * patch.columns,
                     ty_element_at(&launch->inputs[VALUES], starts[1] + row * job->walk.strides[1][1]),
                     job->walk.strides[1][0], patch.columns);
  }
}

static ty_status run_gather(const ty_launch *launch) {
  index_job job;
  TY_TRY(begin(launch, &job));
  ty_layout operands[] = {launch->inputs[X], launch->inputs[writes(launch) ? VALUES : X]};
  operands[0].strides[job.axis] = 0;
  ty_walk_over(&job.walk, &launch->inputs[POSITIONS].shape, NULL, operands, 1 + writes(launch));
  int64_t columns = ty_max(1, ty_min(job.walk.dims[0], BATCH));
  job.tiling = ty_walk_tiling(&job.walk, BATCH / columns, columns);
  return (writes(launch) ? ty_serial : ty_parallel)(launch, job.tiling.count, BATCH, move_elements, &job);
}

const ty_kernel ty_cpu_gather_kernel = {.prepare = prepare_places, .run = run_gather};

/* ---- find ---- */

static ty_status prepare_find(ty_launch *launch) {
  ty_want_packed(launch->inputs, TY_BOOL);
  return TY_OK;
}

static ty_status run_find(const ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  const uint8_t *mask = launch->inputs->data;
  int last = shape->rank - 1;
  if (last < 0 || ty_count(shape) == 0)
    return last < 0 || launch->outputs->shape.dims[0] == 0 ? TY_OK : TY_INVALID("the count is wrong");
  int64_t *out = launch->outputs->data, *end = out + ty_count(&launch->outputs->shape);
  int64_t origin = TY_ATTR(launch, "origin").integer, place[TY_MAX_RANK] = {0};
  ty_poller poller = {.stop = launch->stop};
  for (const uint8_t *row = mask; row < mask + ty_count(shape) && poller.reason == TY_OK; row += shape->dims[last]) {
    /* Every element is written and only a true one is kept, because a branch on random data costs more. */
    TY_EACH_PIECE (&poller, first, limit, shape->dims[last], 4) {
      for (int64_t column = first; column < limit && out < end; column++) {
        for (int axis = 0; axis < last; axis++) out[axis] = place[axis] + origin;
        out[last] = column + origin;
        out += row[column] ? shape->rank : 0;
      }
    }
    for (int axis = last - 1; axis >= 0 && ++place[axis] == shape->dims[axis]; axis--) place[axis] = 0;
  }
  TY_TRY(ty_poller_status(&poller));
  return out == end ? TY_OK : TY_INVALID("the count is wrong");
}

const ty_kernel ty_cpu_find_kernel = {.prepare = prepare_find, .run = run_find};
