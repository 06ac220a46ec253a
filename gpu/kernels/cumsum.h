#ifndef GPU_CUMSUM_H
#define GPU_CUMSUM_H

#include "teams.h"

/* A part of a line is `span` elements. `totals` has the sum of each part, if there are several. */
typedef struct cumsum_params {
  const void *x;
  void *out, *totals;
  gpu_lines lines;
  int64_t span;
} cumsum_params;

#endif
