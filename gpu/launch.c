/* Launching a kernel, and the pieces of its parameters. */
#include "gpu.h"

_Static_assert(GPU_MAX_RANK == TY_MAX_RANK, "kernels take every rank");

ty_status gpu_launch(const ty_launch *launch, CUfunction function, int64_t blocks, const void *params, size_t size) {
  if (blocks == 0) return TY_OK;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)params, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  return CUDA(cuLaunchKernel, function, (unsigned)(blocks < GPU_MAX_BLOCKS ? blocks : GPU_MAX_BLOCKS), 1, 1, GPU_BLOCK,
              1, 1, 0, launch->stream, NULL, extra);
}

/* Granlund and Montgomery, "Division by invariant integers using multiplication" (1994), for dividends below 2^31. */
gpu_divider gpu_divider_of(int64_t length) {
  if (length <= 1) return (gpu_divider){1, 0, 0};
  if (length > INT32_MAX) return (gpu_divider){length, 0, 31};
  uint32_t shift = 64 - (uint32_t)__builtin_clzll((uint64_t)length - 1);
  uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)length;
  return (gpu_divider){length, (uint32_t)((excess << 32) / (uint64_t)length + 1), shift};
}

gpu_reporter gpu_reporter_of(const ty_launch *launch, const char *message) {
  return (gpu_reporter){((const gpu *)launch->device)->fault_on_device, launch->op->name, message};
}

void gpu_merge_axes(ty_shape *shape, int64_t *const *strides, int operands) {
  ty_shape merged = {0, {1}};
  int inner_axis[TY_MAX_RANK];
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (shape->dims[axis] == 1) continue;
    int last = merged.rank - 1;
    bool merges = last >= 0;
    for (int i = 0; i < operands && merges; i++)
      merges = strides[i][axis] == strides[i][inner_axis[last]] * merged.dims[last];
    if (merges) merged.dims[last] *= shape->dims[axis];
    else inner_axis[merged.rank] = axis, merged.dims[merged.rank++] = shape->dims[axis];
  }
  for (int i = 0; i < operands; i++) {
    int64_t kept[TY_MAX_RANK] = {0};
    for (int axis = 0; axis < merged.rank; axis++) kept[axis] = strides[i][inner_axis[axis]];
    memcpy(strides[i], kept, sizeof kept);
  }
  merged.rank += merged.rank == 0;
  *shape = merged;
}

gpu_walk gpu_walk_of(const ty_shape *shape, const int64_t *first, const int64_t *second, const int64_t *third) {
  const int64_t *given[] = {first, second, third};
  gpu_walk walk = {0};
  ty_shape merged = *shape;
  for (int i = 0; i < 3; i++)
    if (given[i]) memcpy(walk.strides[i], given[i], (size_t)shape->rank * sizeof(int64_t));
  gpu_merge_axes(&merged, (int64_t *[]){walk.strides[0], walk.strides[1], walk.strides[2]}, 3);
  walk.rank = merged.rank;
  for (int axis = 0; axis < merged.rank; axis++) walk.dims[axis] = gpu_divider_of(merged.dims[axis]);
  return walk;
}
