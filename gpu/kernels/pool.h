#ifndef GPU_POOL_H
#define GPU_POOL_H

/* The image is `large` long on this axis, and the window has `small` places on it. */
typedef struct pool_axis {
  gpu_divider large, small, stride, dilation;
  int64_t span, before, after;
} pool_axis;

/* `winners` has the position in its plane of each window's greatest value. It and `out` may be null for a maximum. */
typedef struct pool_params {
  const void *in;
  void *out;
  int64_t *winners;
  int64_t count, counts_padding;
  pool_axis down, across;
} pool_params;

#endif
