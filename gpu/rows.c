/* softmax and normalization, with a team for each row. */
#include "math_ops.h"

#include "kernels/rows.h"

/* Past LONGEST_SHARE elements for a thread, a few rows are quicker as reductions, which fill the device. */
enum { MOST_ITEMS = 32, LONGEST_SHARE = 1024 };

typedef struct state {
  CUfunction function;
  rows_params params;
} state;

static ty_status prepare_rows(ty_launch *launch, const char *name, int first_axis, int last_axis, rows_params p) {
  gpu_lines lines = gpu_lines_along(launch, &launch->inputs->shape, first_axis, last_axis);
  int64_t share = gpu_ceil_div(lines.teams.length, lines.teams.size);
  if (share > LONGEST_SHARE && lines.teams.groups < ((const gpu *)launch->device)->processors)
    return ty_fail(TY_UNIMPLEMENTED, "the rows are too few and too long");
  ty_dtype dtype = gpu_unify_dtypes(launch, launch->input_count);
  for (int slot = 0; slot < launch->input_count; slot++) ty_layout_pack(&launch->inputs[slot]);
  launch->reusable[0] = 1;
  state *s = gpu_claim_state(launch, sizeof *s);
  s->params = p;
  s->params.lines = lines;
  return gpu_kernel(launch, &s->function, "rows.cu", name, "T=%s ITEMS=%d", ty_dtype_name(dtype),
                    gpu_power_of_two(gpu_max(share, GPU_ITEMS), MOST_ITEMS));
}

static ty_status prepare_softmax(ty_launch *launch) {
  const ty_attr *masked = ty_op_attr(launch->op, launch->attrs, "masked");
  int axis = gpu_axis(launch, launch->inputs->shape.rank);
  return prepare_rows(launch, "softmax", axis, axis,
                      (rows_params){.is_log = !masked, .is_masked = masked && masked->integer});
}

static bool is_whole_row(const ty_layout *operand, const ty_shape *x, int axes) {
  return operand->shape.rank == axes &&
         memcmp(operand->shape.dims, x->dims + x->rank - axes, (size_t)axes * sizeof *x->dims) == 0;
}

static ty_status prepare_normalize(ty_launch *launch) {
  const ty_shape *shape = &launch->inputs->shape;
  uint32_t mask = gpu_axes_mask(&TY_ATTR(launch, "axes").list, shape->rank);
  int axes = __builtin_popcount(mask);
  bool is_by_rows = mask == (1U << shape->rank) - (1U << (shape->rank - axes));
  for (int slot = 1; slot < launch->input_count; slot++)
    is_by_rows &= launch->inputs[slot].dtype == TY_NO_DTYPE || is_whole_row(&launch->inputs[slot], shape, axes);
  if (!is_by_rows) return ty_fail(TY_UNIMPLEMENTED, "the kernel normalizes the last axes only");
  return prepare_rows(launch, "normalize", shape->rank - axes, shape->rank - 1,
                      (rows_params){.eps = TY_ATTR(launch, "eps").real, .is_centered = launch->input_count == 3});
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  rows_params p = s->params;
  p.x = launch->inputs->data, p.out = launch->outputs->data;
  if (launch->input_count > 1) p.weight = launch->inputs[1].data;
  if (launch->input_count > 2) p.bias = launch->inputs[2].data;
  uintptr_t addresses = (uintptr_t)p.x | (uintptr_t)p.out | (uintptr_t)p.weight | (uintptr_t)p.bias;
  p.is_bundled = p.lines.step.value == 1 && p.lines.teams.length % BUNDLE == 0 &&
                 addresses % (BUNDLE * ty_dtype_size(launch->outputs->dtype)) == 0;
  return GPU_LAUNCH(launch, s->function, p.lines.teams.groups, p);
}

GPU_DEFINE_KERNEL(softmax, prepare_softmax, run);
GPU_DEFINE_KERNEL(normalize, prepare_normalize, run);
