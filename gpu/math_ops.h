/* What the host halves of the kernels that reduce and multiply share. */
#ifndef GPU_MATH_OPS_H
#define GPU_MATH_OPS_H

#include "gpu.h"

#include "kernels/teams.h"

static inline int64_t gpu_clamp(int64_t value, int64_t least, int64_t most) {
  return gpu_max(gpu_min(value, most), least);
}

/* As many blocks as the device can hold at once. */
static inline int64_t gpu_resident_blocks(const ty_launch *launch) {
  return 8L * ((const gpu *)launch->device)->processors;
}

/* Teams for `count` lines of `length` elements. `is_across` says that neighbours in memory are in different lines. */
gpu_teams gpu_teams_for(const ty_launch *launch, int64_t count, int64_t length, bool is_across);

/* The same for the lines along the axes from `first` to `last` of a packed tensor. */
gpu_lines gpu_lines_along(const ty_launch *launch, const ty_shape *shape, int first, int last);

uint32_t gpu_axes_mask(const ty_ints *axes, int rank);

/* Asks for the first `count` inputs and the result in one dtype, and gives it. That is the result's own, except that
 * mixed operands of a 16-bit float meet in float32. */
ty_dtype gpu_unify_dtypes(ty_launch *launch, int count);

/* The dtype that sums are kept in. Integers wrap, so theirs has no sign. */
static inline const char *gpu_sum_dtype(ty_dtype dtype) {
  return ty_dtype_kind(dtype) == TY_KIND_FLOAT ? "float64" : "uint64";
}

#endif
