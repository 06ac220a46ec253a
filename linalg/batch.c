/* The kernel of every op: it walks the batch and hands each matrix to a routine. LAPACK overwrites what it is given, so
 * a routine copies its inputs anyway and takes them with any strides. Outputs are column-major, to be worked in. */
#include "linalg.h"

#include <limits.h>

enum { SCRATCH_ALIGNMENT = 64 };

typedef struct batch {
  const routine *routine;
  ty_shape shape;
  int64_t count;
  problem problem; /* its sizes only */
  size_t work_offset, integers_offset;
} batch;

/* How many of a slot's last axes make up one item. */
static int item_rank(const ty_launch *launch, int slot) {
  return slot == 1 && launch->outputs[0].shape.rank < launch->inputs[0].shape.rank ? 1 : 2;
}

/* Item `index` of the batch, which the layout's leading axes broadcast to. */
static matrix item_at(const ty_layout *layout, int rank, const ty_shape *batch_shape, int64_t index) {
  int first = layout->shape.rank - rank;
  int64_t offset = 0;
  for (int axis = first - 1, own = batch_shape->rank - 1; axis >= 0 && index; axis--, own--) {
    if (layout->shape.dims[axis] != 1) offset += index % batch_shape->dims[own] * layout->strides[axis];
    index /= batch_shape->dims[own];
  }
  matrix item = {layout->data, 1, 1, 0, 0};
  if (offset) item.data = (char *)item.data + offset * (layout->dtype == TY_FLOAT32 ? 4 : 8);
  if (rank >= 1) item.rows = layout->shape.dims[first], item.row_stride = layout->strides[first];
  if (rank == 2) item.columns = layout->shape.dims[first + 1], item.column_stride = layout->strides[first + 1];
  return item;
}

static ty_shape batch_shape_of(const ty_launch *launch) {
  ty_shape shape = launch->outputs[0].shape;
  shape.rank = launch->input_count == 2 ? shape.rank - item_rank(launch, 1) : launch->inputs[0].shape.rank - 2;
  return shape;
}

static void find_items(const ty_launch *launch, const ty_shape *shape, int64_t index, problem *p) {
  p->a = item_at(&launch->inputs[0], 2, shape, index);
  if (launch->input_count == 2) p->b = item_at(&launch->inputs[1], item_rank(launch, 1), shape, index);
  for (int i = 0; i < launch->output_count; i++)
    p->results[i] = item_at(&launch->outputs[i], launch->outputs[i].shape.rank - shape->rank, shape, index);
}

/* ---- Preparing ---- */

static void ask_for_layouts(ty_launch *launch, int batch_rank) {
  for (int slot = 0; slot < launch->input_count; slot++) {
    if (launch->inputs[slot].dtype == launch->outputs[0].dtype) continue;
    launch->inputs[slot].dtype = launch->outputs[0].dtype;
    ty_layout_pack(&launch->inputs[slot]);
  }
  for (int i = 0; i < launch->output_count; i++) {
    ty_layout *output = &launch->outputs[i];
    if (output->shape.rank - batch_rank < 2 || ty_shape_count(&output->shape) == 0) continue;
    output->strides[batch_rank] = 1;
    output->strides[batch_rank + 1] = output->shape.dims[batch_rank];
  }
}

static bool has_results(const ty_launch *launch) {
  for (int i = 0; i < launch->output_count; i++)
    if (ty_shape_count(&launch->outputs[i].shape) > 0) return true;
  return false;
}

static ty_status check_size(const matrix *item) {
  if (item->rows <= INT_MAX && item->columns <= INT_MAX && item->rows * item->columns <= INT_MAX) return TY_OK;
  return INVALID("a matrix of %lld by %lld is too large for LAPACK", (long long)item->rows, (long long)item->columns);
}

static ty_status measure(const ty_launch *launch, const routine *r, problem *p) {
  TY_TRY(check_size(&p->a));
  TY_TRY(check_size(&p->b));
  for (int i = 0; i < launch->output_count; i++) TY_TRY(check_size(&p->results[i]));
  p->m = (lapack_int)p->a.rows, p->n = (lapack_int)p->a.columns, p->sides = (lapack_int)p->b.columns;
  p->least = p->m < p->n ? p->m : p->n;
  return p->least && r->measure ? r->measure(p) : TY_OK;
}

static size_t aligned(size_t size) { return (size + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT; }

ty_status prepare_batch(ty_launch *launch, routine_id id) {
  ty_dtype dtype = launch->outputs[0].dtype;
  ty_shape shape = batch_shape_of(launch);
  ask_for_layouts(launch, shape.rank);
  batch *b = launch->state;
  launch->state_size = sizeof *b;
  *b = (batch){dtype == TY_FLOAT32 ? &float32_routines[id] : &float64_routines[id], shape,
               .problem = {launch->op, launch->attrs}};
  if (!has_results(launch)) return TY_OK;
  b->count = ty_shape_count(&shape);
  find_items(launch, &shape, 0, &b->problem);
  TY_TRY(measure(launch, b->routine, &b->problem));
  b->work_offset = aligned((size_t)b->problem.copy_count * ty_dtype_size(dtype));
  b->integers_offset = b->work_offset + aligned((size_t)b->problem.work_count * ty_dtype_size(dtype));
  launch->scratch_size = b->integers_offset + (size_t)b->problem.integer_count * sizeof(lapack_int);
  return TY_OK;
}

/* ---- Running ---- */

/* With no elements in `a` a solution is zero, and a determinant or an orthogonal factor is the identity. */
static ty_status answer_empty(const ty_launch *launch, const problem *p) {
  ty_dtype dtype = launch->outputs[0].dtype;
  for (const matrix *result = p->results; result < p->results + launch->output_count; result++)
    for (int64_t at = 0; at < result->rows * result->columns && !ty_poll(p->poller, 10); at++) {
      bool is_one = launch->input_count == 1 && at % (result->rows + 1) == 0;
      TY_TRY(ty_number_store(TY_REAL(is_one), dtype, (char *)result->data + (size_t)at * ty_dtype_size(dtype)));
    }
  return TY_OK;
}

ty_status run_batch(const ty_launch *launch) {
  const batch *b = launch->state;
  problem p = b->problem;
  ty_poller poller = {.stop = launch->stop};
  p.attrs = launch->attrs;
  p.poller = &poller;
  double item_time = 1000 + 10.0 * p.m * p.n * (p.least + p.sides);
  if (launch->scratch_size) {
    p.copies = launch->scratch;
    p.work = (char *)launch->scratch + b->work_offset;
    p.integers = (lapack_int *)((char *)launch->scratch + b->integers_offset);
  }
  for (int64_t index = 0; index < b->count && !ty_poll(&poller, item_time); index++) {
    const void *previous = p.a.data;
    find_items(launch, &b->shape, index, &p);
    p.has_same_a = index > 0 && p.a.data == previous;
    ty_status status = p.least ? b->routine->compute(&p) : answer_empty(launch, &p);
    if (status == TY_OK || poller.reason != TY_OK) continue;
    if (b->count == 1) return status;
    return ty_fail(status, "%s, in item %lld of %lld", ty_error_message(), (long long)index + 1, (long long)b->count);
  }
  return ty_poller_status(&poller);
}
