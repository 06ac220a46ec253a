#ifndef GPU_ROWS_H
#define GPU_ROWS_H

#include "teams.h"

/* Where rows are contiguous and aligned, a thread moves this many neighbours at once. */
enum { BUNDLE = 4 };

typedef struct rows_params {
  const void *x, *weight, *bias;
  void *out;
  gpu_lines lines;
  double eps;
  int32_t is_bundled, is_log, is_masked, is_centered;
} rows_params;

#endif
