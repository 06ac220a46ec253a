#ifndef GPU_MATMUL_H
#define GPU_MATMUL_H

/* `results` takes an element of `out` to the starts of its row of a and its column of b. */
typedef struct matmul_params {
  const void *a, *b;
  void *out;
  int64_t count, depth, a_step, b_step;
  gpu_walk results;
} matmul_params;

#endif
