/* Reading and writing at positions. Every position is checked before anything is written. Writes run in order on one
 * thread, so the last one wins and sums are the same in every run.
 *
 * All of these ops are one walk over the elements that they read or write, with x standing still along the axis. take
 * and put are gather and scatter with positions that are broadcast over the other axes. */
#include "cpu/kernels.h"
#include "cpu/walk.h"

enum { X, POSITIONS, VALUES };
enum { AXIS, ORIGIN, FROM_END };
enum { PATCH_ELEMENTS = 8192, RANDOM_ACCESS = 4 /* nanoseconds, for polling */ };

typedef struct state {
  void (*move)(const ty_indexed *indexed);
  int axis;
  ty_walk walk;
  ty_tiling tiling;
} state;

static bool writes(const ty_launch *launch) { return launch->input_count > VALUES; }

/* Gives x and the positions the axes of what take gives. */
static void line_up(int axis, ty_layout *x, ty_layout *positions) {
  int added = positions->shape.rank, after = x->shape.rank - 1 - axis;
  memmove(x->shape.dims + axis + added, x->shape.dims + axis + 1, (size_t)after * sizeof(int64_t));
  memmove(x->strides + axis + added, x->strides + axis + 1, (size_t)after * sizeof(int64_t));
  for (int i = 0; i < added; i++) x->shape.dims[axis + i] = positions->shape.dims[i], x->strides[axis + i] = 0;
  x->shape.rank += added - 1;
  for (int i = 0; i < after; i++) positions->shape.dims[positions->shape.rank++] = 1;
}

static void prepare_writes(ty_launch *launch, state *st) {
  bool adds = strchr(launch->op->name, '_') != NULL;
  ty_dtype dtype = launch->outputs->dtype = adds ? ty_arithmetic_dtype(launch->outputs->dtype) : launch->outputs->dtype;
  ty_want_packed(&launch->inputs[X], dtype);
  ty_want_dtype(&launch->inputs[VALUES], dtype);
  launch->reusable[0] = 1U << X;
  st->move = adds ? ty_loops_of(launch)->typed[dtype].add_at : ty_moving(launch, dtype)->write_at;
}

static ty_status prepare_indexed(ty_launch *launch, bool takes_slices) {
  state *st = ty_claim_state(launch, sizeof *st);
  ty_layout *x = &launch->inputs[X], *positions = &launch->inputs[POSITIONS];
  st->axis = ty_axis(launch->attrs[AXIS].integer, x->shape.rank);
  ty_want_packed(positions, positions->dtype == TY_UINT64 ? TY_UINT64 : TY_INT64);
  ty_scratch_take(&launch->scratch_size, ty_count(&positions->shape), sizeof(int64_t));
  st->move = ty_moving(launch, x->dtype)->read_at;
  if (writes(launch)) prepare_writes(launch, st);
  else if (ty_count(&launch->outputs->shape) > ty_max(ty_count(&x->shape) / 4, takes_slices ? 512 : 1 << 16))
    ty_layout_pack(x); /* if much of it is read, that costs less than reading it against the grain */

  ty_layout operands[] = {*x, *positions, writes(launch) ? launch->inputs[VALUES] : *launch->outputs};
  operands[X].strides[st->axis] = 0;
  if (takes_slices) line_up(st->axis, &operands[X], &operands[POSITIONS]);
  const ty_shape *moved = &operands[takes_slices ? X : POSITIONS].shape;
  if (ty_shape_count(moved) < 0) return TY_INVALID("the slices have too many elements");
  if (writes(launch)) launch->in_place_work = 1 + ty_count(&positions->shape) + (takes_slices ? ty_count(moved) : 0);
  ty_walk_over(&st->walk, moved, NULL, operands, 3);
  int64_t columns = ty_max(1, ty_min(st->walk.dims[0], PATCH_ELEMENTS));
  st->tiling = ty_walk_tiling(&st->walk, PATCH_ELEMENTS / (int)columns, columns);
  return TY_OK;
}

static ty_status prepare_take(ty_launch *launch) { return prepare_indexed(launch, true); }
static ty_status prepare_gather(ty_launch *launch) { return prepare_indexed(launch, false); }

typedef struct index_job {
  const state *st;
  const ty_layout *x, *values;
  int64_t *places, origin;
} index_job;

/* Counts every position from 0, in the scratch space. */
static ty_status resolve_places(const ty_launch *launch, index_job *job, int64_t length, ty_poller *poller) {
  const ty_layout *given = &launch->inputs[POSITIONS];
  const int64_t *positions = given->data, origin = job->origin;
  bool is_unsigned = given->dtype == TY_UINT64, wraps = launch->attrs[FROM_END].integer && !is_unsigned;
  job->places = launch->scratch, job->origin = 0;
  TY_EACH_PIECE (poller, first, end, ty_count(&given->shape), 2)
    for (int64_t i = first; i < end; i++)
      if ((job->places[i] = ty_place(positions[i], length, origin, wraps)) < 0)
        return ty_fail_position(is_unsigned && positions[i] < 0 ? INT64_MAX : positions[i], length, origin);
  return ty_poller_status(poller);
}

/* Positions are used where they lie, unless one counts from the end or the writes could reach them. */
static ty_status check_places(const ty_launch *launch, index_job *job) {
  int64_t length = launch->inputs[X].shape.dims[job->st->axis];
  ty_poller poller = {.stop = launch->stop};
  if (writes(launch) && launch->outputs->data == launch->inputs[X].data && ty_width(job->x->dtype) == sizeof(int64_t))
    return resolve_places(launch, job, length, &poller);
  TY_EACH_PIECE (&poller, first, end, ty_count(&launch->inputs[POSITIONS].shape), 1)
    if (!ty_loops_of(launch)->are_within(job->places + first, end - first, job->origin, length - 1 + job->origin))
      return resolve_places(launch, job, length, &poller);
  return ty_poller_status(&poller);
}

static void move_patches(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const index_job *job = context;
  const ty_walk *walk = &job->st->walk;
  for (int64_t number = begin; number < end; number++) {
    int64_t starts[TY_MAX_PROGRAM_INPUTS];
    ty_patch patch = ty_walk_patch(walk, &job->st->tiling, number, starts);
    if (ty_poll(&worker->poller, (double)(patch.rows * patch.columns * RANDOM_ACCESS))) return;
    job->st->move(
        &(ty_indexed){{ty_element_at(job->x, starts[X]), walk->strides[X][1], walk->strides[X][0]},
                      {job->places + starts[POSITIONS], walk->strides[POSITIONS][1], walk->strides[POSITIONS][0]},
                      {ty_element_at(job->values, starts[VALUES]), walk->strides[VALUES][1], walk->strides[VALUES][0]},
                      job->origin,
                      job->x->strides[job->st->axis],
                      patch.rows,
                      patch.columns});
  }
}

static ty_status run_indexed(const ty_launch *launch) {
  const state *st = launch->state;
  index_job job = {st, &launch->inputs[X], launch->outputs, launch->inputs[POSITIONS].data,
                   launch->attrs[ORIGIN].integer};
  if (writes(launch)) job.x = launch->outputs, job.values = &launch->inputs[VALUES];
  TY_TRY(check_places(launch, &job));
  if (writes(launch)) TY_TRY(ty_cpu_copy_first_input(launch));
  double elements = (double)(ty_min(st->tiling.rows, st->walk.dims[1]) * st->tiling.columns);
  return (writes(launch) ? ty_serial : ty_parallel)(
      launch, st->tiling.count, 20 + elements * (st->walk.strides[POSITIONS][0] ? 0.7 : 0.2), move_patches, &job);
}

const ty_kernel ty_cpu_take_kernel = {.prepare = prepare_take, .run = run_indexed};
const ty_kernel ty_cpu_gather_kernel = {.prepare = prepare_gather, .run = run_indexed};

/* ---- find ---- */

static ty_status prepare_find(ty_launch *launch) {
  ty_want_packed(launch->inputs, TY_BOOL);
  return TY_OK;
}

enum { FIND_BATCH = 1024, WORD = sizeof(uint64_t) };

/* Every offset is written and only a true one's is kept, because a branch on random data costs more. */
static int find_offsets(uint16_t *offsets, const uint8_t *mask, int count) {
  int found = 0, i = 0;
  for (; i + WORD <= count; i += WORD) {
    if (memcmp(mask + i, &(uint64_t){0}, WORD) == 0) continue;
#pragma GCC unroll 8
    for (int k = i; k < i + WORD; k++) offsets[found] = (uint16_t)k, found += mask[k] != 0;
  }
  for (; i < count; i++) offsets[found] = (uint16_t)i, found += mask[i] != 0;
  return found;
}

/* Moves a subscript that many elements on. */
static void advance(int64_t *place, const ty_shape *shape, int64_t distance) {
  for (int axis = shape->rank - 1; distance; axis--) {
    int64_t length = shape->dims[axis], sum = place[axis] + distance;
    distance = sum < length ? 0 : sum < 2 * length ? 1 : sum / length;
    place[axis] = sum - distance * length;
  }
}

static ty_status run_find(const ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  int last = shape->rank - 1;
  if (last < 0) return TY_OK;
  int64_t *out = launch->outputs->data, left = launch->outputs->shape.dims[0], count = ty_count(shape);
  int64_t origin = TY_ATTR(launch, "origin").integer, place[TY_MAX_RANK] = {0}, row_start = 0;
  ty_poller poller = {.stop = launch->stop};
  for (int64_t first = 0; first < count && left && !ty_poll(&poller, 4 * FIND_BATCH); first += FIND_BATCH) {
    uint16_t offsets[FIND_BATCH];
    int64_t found = ty_min(
        left, find_offsets(offsets, (uint8_t *)launch->inputs->data + first, (int)ty_min(FIND_BATCH, count - first)));
    left -= found;
    for (int64_t i = 0, length = shape->dims[last]; i < found; i++, out += last + 1) {
      int64_t column = first + offsets[i] - row_start;
      if (column >= length) {
        advance(place, shape, column);
        row_start += column - place[last];
        column = place[last], place[last] = 0;
      }
      for (int axis = 0; axis < last; axis++) out[axis] = place[axis] + origin;
      out[last] = column + origin;
    }
  }
  TY_TRY(ty_poller_status(&poller));
  return left ? TY_INVALID("the count is wrong") : TY_OK;
}

const ty_kernel ty_cpu_find_kernel = {.prepare = prepare_find, .run = run_find};
