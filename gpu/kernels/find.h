#ifndef GPU_FIND_H
#define GPU_FIND_H

/* A warp takes a chunk of the mask, whose length is a multiple of the warp's. */
typedef struct find_params {
  const uint8_t *mask;
  int64_t *counts, *out;
  int64_t length, chunks, chunk_length, wanted, rank, origin;
  gpu_divider dims[GPU_MAX_RANK];
  gpu_reporter wrong_count;
} find_params;

#endif
