#include "math_ops.h"

/* A part is worth a second launch only if each thread still has this many elements. */
enum { LEAST_SHARE = 4 * GPU_ITEMS };

gpu_teams gpu_teams_for(const ty_launch *launch, int64_t count, int64_t length, bool is_across) {
  int largest = is_across ? GPU_BLOCK / gpu_power_of_two(count, GPU_WARP) : GPU_BLOCK;
  int size = gpu_power_of_two(gpu_ceil_div(length, GPU_ITEMS), largest);
  int64_t groups = gpu_ceil_div(count, GPU_BLOCK / size);
  int64_t parts = gpu_clamp(gpu_resident_blocks(launch) / gpu_max(groups, 1), 1, length / size / LEAST_SHARE);
  return (gpu_teams){count, length, groups, parts, size, is_across ? GPU_BLOCK / size : 1};
}

gpu_lines gpu_lines_along(const ty_launch *launch, const ty_shape *shape, int first, int last) {
  int64_t outer = 1, length = 1, inner = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    *(axis < first ? &outer : axis > last ? &inner : &length) *= shape->dims[axis];
  return (gpu_lines){gpu_teams_for(launch, length ? outer * inner : 0, length, inner > 1), gpu_divider_of(inner)};
}

uint32_t gpu_axes_mask(const ty_ints *axes, int rank) {
  uint32_t mask = axes->count == TY_UNKNOWN ? (1U << rank) - 1 : 0;
  for (int i = 0; i < axes->count; i++) mask |= 1U << (axes->values[i] + (axes->values[i] < 0 ? rank : 0));
  return mask;
}

ty_dtype gpu_unify_dtypes(ty_launch *launch, int count) {
  ty_dtype dtype = launch->outputs->dtype;
  bool is_mixed = false;
  for (const ty_layout *input = launch->inputs; input < launch->inputs + count; input++)
    is_mixed |= input->dtype != TY_NO_DTYPE && input->dtype != dtype;
  if (is_mixed && (dtype == TY_FLOAT16 || dtype == TY_BFLOAT16)) dtype = TY_FLOAT32;
  for (ty_layout *input = launch->inputs; input < launch->inputs + count; input++)
    if (input->dtype != TY_NO_DTYPE) gpu_want_dtype(input, dtype);
  return launch->outputs->dtype = dtype;
}
