/* Pooling and its gradients. The gradient of a maximum first finds each window's winner, in scratch space. */
#include "gpu.h"

#include "kernels/pool.h"

enum { X, GRADIENT };

typedef struct state {
  CUfunction pool, unpool;
  pool_params params; /* without data or a count */
  bool averages;
} state;

static bool unpools(const ty_launch *launch) { return launch->input_count > GRADIENT; }
static bool gives_positions(const ty_launch *launch) { return gpu_launch_is(launch, "max_pool2d_positions"); }

static const ty_shape *small_shape(const ty_launch *launch) {
  return unpools(launch) ? &launch->inputs[GRADIENT].shape : &launch->outputs->shape;
}

static pool_axis axis_of(const ty_launch *launch, const ty_window_axis *window, int from_end) {
  int axis = launch->inputs[X].shape.rank - from_end;
  return (pool_axis){.large = gpu_divider_of(launch->inputs[X].shape.dims[axis]),
                     .small = gpu_divider_of(small_shape(launch)->dims[axis]),
                     .stride = gpu_divider_of(window->stride),
                     .dilation = gpu_divider_of(window->dilation),
                     .span = (window->size - 1) * window->dilation + 1,
                     .before = window->before,
                     .after = window->after};
}

/* That of x, unless integers are averaged or the gradient has another: then a float that holds x's values. */
static ty_dtype working_dtype(const ty_launch *launch, bool averages) {
  ty_dtype dtype = launch->inputs[X].dtype;
  if (ty_dtype_kind(dtype) != TY_KIND_FLOAT) return !averages ? dtype : gpu_width(dtype) < 4 ? TY_FLOAT32 : TY_FLOAT64;
  return dtype == TY_FLOAT64 || dtype == launch->inputs[launch->input_count - 1].dtype ? dtype : TY_FLOAT32;
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  ty_window_axis window[2];
  TY_TRY(ty_window_read(launch->op, launch->attrs, window));
  const ty_attr *counts_padding = ty_op_attr(launch->op, launch->attrs, "count_include_pad");
  s->averages = counts_padding != NULL;
  s->params = (pool_params){.counts_padding = counts_padding && counts_padding->integer,
                            .down = axis_of(launch, &window[0], 2),
                            .across = axis_of(launch, &window[1], 1)};

  ty_dtype dtype = working_dtype(launch, s->averages);
  for (int slot = s->averages && unpools(launch); slot < launch->input_count; slot++)
    gpu_want_packed(&launch->inputs[slot], dtype);
  if (!gives_positions(launch)) launch->outputs->dtype = dtype;
  if (unpools(launch) && !s->averages) gpu_claim_scratch(launch, ty_shape_count(small_shape(launch)), sizeof(int64_t));
  const char *name = ty_dtype_name(dtype);
  if (unpools(launch)) TY_TRY(gpu_kernel(launch, &s->unpool, "pool.cu", "unpool", "T=%s", name));
  return gpu_kernel(launch, &s->pool, "pool.cu", s->averages ? "pool_average" : "pool_max", "T=%s", name);
}

static ty_status run_pass(const ty_launch *launch, int slot, void *out, int64_t *winners) {
  const state *s = launch->state;
  pool_params p = s->params;
  p.in = launch->inputs[slot].data, p.out = out, p.winners = winners;
  p.count = ty_shape_count(slot == X ? small_shape(launch) : &launch->outputs->shape);
  return GPU_LAUNCH(launch, slot == X ? s->pool : s->unpool, gpu_blocks_for(p.count), p);
}

static ty_status run(const ty_launch *launch) {
  void *out = launch->outputs->data;
  if (gives_positions(launch)) return run_pass(launch, X, NULL, out);
  if (!unpools(launch)) return run_pass(launch, X, out, NULL);
  if (((const state *)launch->state)->averages) return run_pass(launch, GRADIENT, out, NULL);
  TY_TRY(run_pass(launch, X, NULL, launch->scratch));
  return run_pass(launch, GRADIENT, out, launch->scratch);
}

GPU_DEFINE_KERNEL(pool, prepare, run);
