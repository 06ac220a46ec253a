#ifndef GPU_SORT_H
#define GPU_SORT_H

enum { SORT_TILE = 1024, SORT_FAN_IN = 4 };
enum { SORT_X, SORT_RESULTS };

/* The tensors of topk, which the first pass reads and the last one writes. Strides count elements. */
typedef struct sort_tensors {
  const char *x;
  char *values;
  int64_t *positions;
  gpu_walk rows;
  int64_t steps[2], width, origin;
  uint64_t sign, infinity; /* the bits of these, or 0 if the dtype has none */
  uint64_t flip;           /* all bits, to put the greatest first */
} sort_tensors;

/* Cuts each row of `length` items into `runs` of `span`, and leaves the first `kept` of each run in order. That makes
 * rows of `new_length`. Null items stand for the tensors. */
typedef struct sort_pass {
  const void *from;
  void *to;
  gpu_divider length, runs, span;
  int64_t rows, kept, new_length;
} sort_pass;

typedef struct sort_params {
  sort_pass pass;
  sort_tensors tensors;
} sort_params;

#endif
