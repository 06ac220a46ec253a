/* What both the plug-in and the kernels see. A kernel's parameters are one struct, declared once in a header here. */
#ifndef GPU_SHARED_H
#define GPU_SHARED_H

enum { GPU_BLOCK = 256, GPU_WARP = 32, GPU_MAX_RANK = 8 };

/* A length, with the multiplier and shift that divide by it. */
typedef struct gpu_divider {
  int64_t value;
  uint32_t multiplier, shift;
} gpu_divider;

/* Takes a row-major index to its offset in each of up to three operands. The innermost axis comes first. */
typedef struct gpu_walk {
  int64_t rank;
  gpu_divider dims[GPU_MAX_RANK];
  int64_t strides[3][GPU_MAX_RANK];
} gpu_walk;

/* An input that may be a scalar from the host, which has no data: its bytes are in `value`. */
typedef struct gpu_source {
  const char *data;
  uint64_t value;
} gpu_source;

/* The first refusal since the host last looked, in host memory that the device can write. */
enum { GPU_NO_FAULT, GPU_FAULT_CLAIMED, GPU_FAULT_WRITTEN };
typedef struct gpu_fault {
  int32_t state, origin;
  const char *op, *message; /* the host's text; a null message means a position out of range */
  int64_t position, length;
} gpu_fault;

typedef struct gpu_reporter {
  gpu_fault *fault;
  const char *op, *message;
} gpu_reporter;

#endif
