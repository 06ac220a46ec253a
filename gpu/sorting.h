/* Sorting rows of items in a launch's scratch space, for topk and for writes at positions. */
#ifndef GPU_SORTING_H
#define GPU_SORTING_H

#include "gpu.h"

#include "kernels/sort.h"

typedef struct gpu_sorter {
  /* The question: the first k of each row. The items come from and go to tensors, or else to scratch space. */
  int64_t rows, length, k;
  bool is_wide, has_tensors;

  /* The offsets in scratch space of the unsorted items and of the sorted ones. */
  size_t unsorted, sorted;

  size_t buffers[2];
  CUfunction sort_tiles, merge_runs;
} gpu_sorter;

ty_status gpu_prepare_sorter(ty_launch *launch, gpu_sorter *sorter);
ty_status gpu_run_sorter(const ty_launch *launch, const gpu_sorter *sorter, const sort_tensors *tensors);

#endif
