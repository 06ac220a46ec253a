#ifndef GPU_REDUCE_H
#define GPU_REDUCE_H

#include "teams.h"

/* What is folded. The moments are the sum and the sum of squares of the distances from a line's first element. */
#define FOLD_SUM 0
#define FOLD_PRODUCT 1
#define FOLD_MOMENTS 2
#define FOLD_SQUARES 3
#define FOLD_EXTREME 4
#define FOLD_POSITION 5

enum { PARTIAL_SIZE = 16 };

/* `kept` takes a line to its offsets in x and out, and `reduced` takes an element to its offset in the line. */
typedef struct reduce_params {
  const void *x;
  void *out, *partials;
  gpu_teams teams;
  gpu_walk kept, reduced;
  double divisor;
  int32_t takes_root, seeks_least, origin;
} reduce_params;

#endif
