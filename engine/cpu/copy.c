/* Strided copies, and the kernels that are nothing more. */
#include "core/tensor.h"
#include "cpu/kernels.h"
#include "cpu/walk.h"

enum { TO, FROM, PATCH_ELEMENTS = 16384, TRANSPOSED_SIDE = 64 };

typedef struct copy_job {
  const ty_moving_loops *moving;
  const ty_layout *to, *from;
  ty_walk walk;
  ty_tiling tiling;
} copy_job;

/* Small planes are a patch each, and those that follow along the next axis are found without dividing. */
static void copy_patches(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const copy_job *job = context;
  const ty_walk *walk = &job->walk;
  bool is_by_planes = walk->rank > 2 && job->tiling.across * job->tiling.down == 1;
  int64_t offsets[TY_MAX_PROGRAM_INPUTS];
  ty_patch patch = {0};
  for (int64_t number = begin, planes_left = 0; number < end; number++) {
    if (planes_left) {
      offsets[TO] += walk->strides[TO][2], offsets[FROM] += walk->strides[FROM][2], planes_left--;
    } else {
      patch = ty_walk_patch(walk, &job->tiling, number, offsets);
      if (is_by_planes) planes_left = walk->dims[2] - 1 - number % walk->dims[2];
    }
    if (ty_poll(&worker->poller, (double)(patch.rows * patch.columns))) return;
    job->moving->copy(
        (ty_block){ty_element_at(job->to, offsets[TO]), walk->strides[TO][1], walk->strides[TO][0]},
        (ty_block){ty_element_at(job->from, offsets[FROM]), walk->strides[FROM][1], walk->strides[FROM][0]}, patch.rows,
        patch.columns);
  }
}

static void swap(int64_t *a, int64_t *b) {
  int64_t held = *a;
  *a = *b;
  *b = held;
}

/* If the source is contiguous along an outer axis, makes that the rows, so that a patch uses whole lines of both. */
static bool arrange_transposition(ty_walk *walk) {
  for (int axis = 1; axis < walk->rank && ty_abs(walk->strides[FROM][0]) > 1; axis++) {
    if (walk->strides[FROM][axis] != 1) continue;
    swap(&walk->dims[1], &walk->dims[axis]);
    for (int i = TO; i <= FROM; i++) swap(&walk->strides[i][1], &walk->strides[i][axis]);
    return true;
  }
  return false;
}

static ty_block as_block(const ty_layout *layout) {
  int rank = layout->shape.rank;
  return (ty_block){layout->data, rank == 2 && layout->shape.dims[0] > 1 ? layout->strides[0] : 0,
                    rank > 0 && layout->shape.dims[rank - 1] > 1 ? layout->strides[rank - 1] : 0};
}

bool ty_copy_few(const ty_loops *loops, const ty_layout *to, const ty_layout *from) {
  int rank = to->shape.rank;
  int64_t count = ty_count(&to->shape), columns = rank ? to->shape.dims[rank - 1] : 1;
  if (rank > 2 || from->shape.rank > rank || count > TY_FEW_TO_COPY) return false;
  ty_block out = as_block(to), in = as_block(from);
  if (out.row_stride == columns * out.step && in.row_stride == columns * in.step) columns = count;
  if (count) loops->moving[ty_width(to->dtype)].copy(out, in, columns == count ? 1 : to->shape.dims[0], columns);
  return true;
}

ty_status ty_cpu_copy(const ty_launch *launch, const ty_layout *to, const ty_layout *from) {
  if (ty_copy_few(ty_loops_of(launch), to, from)) return TY_OK;
  copy_job job;
  job.moving = ty_moving(launch, to->dtype), job.to = to, job.from = from;
  int order[TY_MAX_RANK];
  ty_layout_order(to, order);
  ty_walk_over(&job.walk, &to->shape, order, (ty_layout[]){*to, *from}, 2);
  int64_t widest = PATCH_ELEMENTS, *dims = job.walk.dims;
  if (arrange_transposition(&job.walk)) widest = ty_max(TRANSPOSED_SIDE, PATCH_ELEMENTS / ty_max(dims[1], 1));
  int64_t columns = ty_max(1, ty_min(dims[0], widest)), rows = ty_min(PATCH_ELEMENTS / columns, 4096);
  job.tiling = ty_walk_tiling(&job.walk, rows, columns);
  double bytes = (double)(ty_min(rows, dims[1]) * columns * ty_width(to->dtype));
  return ty_parallel(launch, job.tiling.count, 10 + 0.03 * bytes, copy_patches, &job);
}

static ty_block block_from(ty_block block, ty_dtype dtype, int64_t row, int64_t column) {
  block.data = (char *)block.data + (row * block.row_stride + column * block.step) * ty_width(dtype);
  return block;
}

void ty_copy_block(const ty_launch *launch, ty_dtype dtype, ty_block to, ty_block from, int64_t rows, int64_t columns,
                   ty_poller *poller) {
  const ty_moving_loops *moving = ty_moving(launch, dtype);
  TY_EACH_PIECE (poller, top, bottom, rows, (double)ty_min(columns, PATCH_ELEMENTS / 4))
    TY_EACH_PIECE (poller, left, right, columns, 0.5 * (double)(bottom - top))
      moving->copy(block_from(to, dtype, top, left), block_from(from, dtype, top, left), bottom - top, right - left);
}

ty_status ty_cpu_copy_first_input(const ty_launch *launch) {
  return launch->outputs->data == launch->inputs->data ? TY_OK : ty_cpu_copy(launch, launch->outputs, launch->inputs);
}

void ty_follow_inputs(ty_launch *launch, int count) {
  if (ty_layout_is_packed(launch->inputs)) return;
  int order[TY_MAX_RANK];
  ty_layout_order(launch->inputs, order);
  for (int slot = 0; slot < count; slot++) {
    ty_layout dense = launch->inputs[slot];
    ty_layout_pack_in_order(&dense, order);
    if (!ty_layout_same_strides(&launch->inputs[slot], &dense)) return;
  }
  ty_layout_pack_in_order(launch->outputs, order);
}

static int64_t window_count(const ty_launch *launch) {
  ty_shape window = launch->outputs->shape;
  const ty_ints *axes = &TY_ATTR(launch, "axis").list;
  ty_ints lengths = {0};
  if (launch->inputs[3].data) ty_layout_read_ints(&launch->inputs[3], &lengths);
  for (int i = 0; i < lengths.count; i++) window.dims[ty_axis(axes->values[i], window.rank)] = lengths.values[i];
  return ty_count(&window);
}

static ty_status prepare_update_slice(ty_launch *launch) {
  const ty_layout *x = &launch->inputs[0];
  ty_want_dtype(&launch->inputs[1], x->dtype);
  if (!ty_layout_is_dense(x)) return TY_OK;
  memcpy(launch->outputs->strides, x->strides, sizeof x->strides);
  launch->reusable[0] = 1;
  launch->in_place_work = 1 + window_count(launch);
  return TY_OK;
}

static ty_status run_update_slice(const ty_launch *launch) {
  ty_layout window = *launch->outputs;
  ty_slice_window(launch->op, launch->attrs, &launch->inputs[2], &launch->inputs[3], &window);
  if (ty_count(&window.shape) < ty_count(&launch->outputs->shape)) TY_TRY(ty_cpu_copy_first_input(launch));
  return ty_cpu_copy(launch, &window, &launch->inputs[1]);
}

const ty_kernel ty_cpu_update_slice_kernel = {.prepare = prepare_update_slice, .run = run_update_slice};

static ty_status prepare_concat(ty_launch *launch) {
  for (int slot = 0; slot < launch->input_count; slot++) ty_want_dtype(&launch->inputs[slot], launch->outputs->dtype);
  if (!launch->runs_often) ty_follow_inputs(launch, launch->input_count);
  return TY_OK;
}

static ty_status run_concat(const ty_launch *launch) {
  ty_layout window = *launch->outputs;
  int axis = ty_axis(TY_ATTR(launch, "axis").integer, window.shape.rank);
  ty_poller poller = {.stop = launch->stop};
  for (int slot = 0; slot < launch->input_count; slot++) {
    window.shape = launch->inputs[slot].shape;
    if (ty_poll(&poller, 50 + (double)ty_count(&window.shape))) return ty_poller_status(&poller);
    TY_TRY(ty_cpu_copy(launch, &window, &launch->inputs[slot]));
    window.data = ty_element_at(&window, window.shape.dims[axis] * window.strides[axis]);
  }
  return TY_OK;
}

const ty_kernel ty_cpu_concat_kernel = {.prepare = prepare_concat, .run = run_concat};

/* Splits each axis of the result into its repeats and x's own axis, and leaves out those of length 1. False if that
 * makes too many. */
static bool split_tiled_axes(const ty_layout *x, const ty_layout *out, ty_layout *to, ty_layout *from) {
  *to = (ty_layout){.dtype = out->dtype, .data = out->data};
  *from = (ty_layout){.dtype = x->dtype, .data = x->data};
  for (int axis = 0, own = x->shape.rank - out->shape.rank; axis < out->shape.rank; axis++, own++) {
    int64_t length = own < 0 ? 1 : x->shape.dims[own], repeats = out->shape.dims[axis] / ty_max(length, 1);
    for (int is_own = 0; is_own < 2; is_own++) {
      int64_t dim = is_own ? length : repeats;
      if (dim == 1) continue;
      if (to->shape.rank == TY_MAX_RANK) return false;
      int place = to->shape.rank++;
      to->shape.dims[place] = dim;
      to->strides[place] = out->strides[axis] * (is_own ? 1 : length);
      from->strides[place] = is_own ? x->strides[own] : 0;
    }
  }
  from->shape = to->shape;
  return true;
}

static ty_status prepare_tile(ty_launch *launch) {
  ty_layout to, from;
  bool fits = split_tiled_axes(launch->inputs, launch->outputs, &to, &from);
  return fits ? TY_OK : ty_fail(TY_UNIMPLEMENTED, "one copy cannot repeat that many axes");
}

static ty_status run_tile(const ty_launch *launch) {
  ty_layout to, from;
  split_tiled_axes(launch->inputs, launch->outputs, &to, &from);
  return ty_cpu_copy(launch, &to, &from);
}

const ty_kernel ty_cpu_tile_kernel = {.prepare = prepare_tile, .run = run_tile};
