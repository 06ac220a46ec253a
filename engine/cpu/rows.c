/* Kernels that work along one axis, a line at a time: running sums, softmax and normalization. */
#include "cpu/kernels.h"

typedef struct row_job {
  const ty_launch *launch;
  const ty_typed_loops *loops;
  int64_t length, inner;
  int form;
  double eps;
} row_job;

static int axis_of(const ty_launch *launch) {
  return ty_axis(TY_ATTR(launch, "axis").integer, launch->inputs->shape.rank);
}

static row_job job_for(const ty_launch *launch, int64_t length) {
  return (row_job){.launch = launch, .loops = &ty_loops_of(launch)->typed[launch->inputs->dtype], .length = length};
}

static ty_status for_each_row(const row_job *job, double nanoseconds_per_element, ty_task *task) {
  int64_t rows = job->length ? ty_count(&job->launch->inputs->shape) / job->length : 0;
  return ty_parallel(job->launch, rows, 5 + nanoseconds_per_element * (double)job->length, task, job);
}

/* ---- cumsum ---- */

static ty_status prepare_cumsum(ty_launch *launch) {
  ty_want_packed(launch->inputs, ty_arithmetic_dtype(launch->inputs->dtype));
  launch->outputs->dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  launch->reusable[0] = 1;
  return TY_OK;
}

static void cumsum_planes(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const row_job *job = context;
  int64_t at = begin * job->length;
  job->loops->cumsum(ty_element_at(job->launch->outputs, at), ty_element_at(job->launch->inputs, at), end - begin,
                     job->length / job->inner, job->inner, &worker->poller);
}

static ty_status run_cumsum(const ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  row_job job = job_for(launch, ty_count_between(shape, axis_of(launch), shape->rank));
  job.inner = ty_count_between(shape, axis_of(launch) + 1, shape->rank);
  return for_each_row(&job, 1, cumsum_planes);
}

const ty_kernel ty_cpu_cumsum_kernel = {.prepare = prepare_cumsum, .run = run_cumsum};

/* ---- softmax ---- */

static ty_status prepare_softmax(ty_launch *launch) {
  TY_TRY(ty_check_row(launch->inputs->shape.dims[axis_of(launch)], TY_LONGEST_ROW));
  ty_dtype dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  ty_want_rows(launch->inputs, dtype, axis_of(launch));
  ty_want_rows(launch->outputs, dtype, axis_of(launch));
  launch->reusable[0] = 1;
  return TY_OK;
}

static void softmax_rows(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const row_job *job = context;
  TY_EACH_PIECE (&worker->poller, first, last, end - begin, 2 * (double)job->length) {
    int64_t at = (begin + first) * job->length;
    job->loops->softmax(ty_element_at(job->launch->outputs, at), ty_element_at(job->launch->inputs, at), last - first,
                        job->length, job->form);
  }
}

static ty_status run_softmax(const ty_launch *launch) {
  row_job job = job_for(launch, launch->inputs->shape.dims[axis_of(launch)]);
  job.form = ty_launch_is(launch, "log_softmax") ? TY_LOG_SOFTMAX
             : TY_ATTR(launch, "masked").integer ? TY_MASKED_SOFTMAX
                                                 : TY_SOFTMAX;
  return for_each_row(&job, 0.4, softmax_rows);
}

const ty_kernel ty_cpu_softmax_kernel = {.prepare = prepare_softmax, .run = run_softmax};

/* ---- layer_norm and rms_norm ---- */

static ty_status prepare_normalize(ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  const ty_ints *axes = &TY_ATTR(launch, "axes").list;
  ty_shape row = {axes->count, {0}};
  memcpy(row.dims, shape->dims + shape->rank - row.rank, (size_t)row.rank * sizeof *row.dims);
  bool is_by_rows = ty_axes_mask(axes, shape->rank) == (1U << shape->rank) - (1U << (shape->rank - row.rank));
  for (int slot = 1; slot < launch->input_count; slot++)
    is_by_rows &= launch->inputs[slot].dtype == TY_NO_DTYPE || ty_shape_equal(&launch->inputs[slot].shape, &row);
  if (!is_by_rows) return ty_fail(TY_UNIMPLEMENTED, "the kernel normalizes the last axes only");
  TY_TRY(ty_check_row(ty_count(&row), TY_LONGEST_ROW));

  launch->outputs->dtype = ty_arithmetic_dtype(launch->outputs->dtype);
  for (int slot = 0; slot < launch->input_count; slot++) ty_want_packed(&launch->inputs[slot], launch->outputs->dtype);
  launch->reusable[0] = 1;
  *(int64_t *)ty_claim_state(launch, sizeof(int64_t)) = ty_count(&row);
  return TY_OK;
}

static void normalize_rows(const void *context, int64_t begin, int64_t end, ty_worker *worker) {
  const row_job *job = context;
  const ty_layout *inputs = job->launch->inputs;
  bool centers = job->launch->input_count == 3;
  TY_EACH_PIECE (&worker->poller, first, last, end - begin, 2 * (double)job->length) {
    int64_t at = (begin + first) * job->length;
    job->loops->normalize(ty_element_at(job->launch->outputs, at), ty_element_at(inputs, at), inputs[1].data,
                          centers ? inputs[2].data : NULL, last - first, job->length, job->eps, centers);
  }
}

static ty_status run_normalize(const ty_launch *launch) {
  row_job job = job_for(launch, *(const int64_t *)launch->state);
  job.eps = TY_ATTR(launch, "eps").real;
  return for_each_row(&job, 0.4, normalize_rows);
}

const ty_kernel ty_cpu_normalize_kernel = {.prepare = prepare_normalize, .run = run_normalize};
