#ifndef GPU_ELEMENTWISE_H
#define GPU_ELEMENTWISE_H

/* A thread takes this many neighbours along the innermost axis. */
enum { GPU_LANES = 4 };

/* An input or an output. A scalar from the host has no data, and its bytes are in `value`. */
typedef struct elementwise_slot {
  void *data;
  uint64_t value;
  int64_t strides[GPU_MAX_RANK];
} elementwise_slot;

/* The innermost axis comes first, and its divider counts groups of lanes. */
typedef struct elementwise_params {
  int64_t groups, row_length, rank;
  gpu_divider dims[GPU_MAX_RANK];
  gpu_reporter zero_divisor, negative_power;
  elementwise_slot slots[SLOTS];
} elementwise_params;

#endif
