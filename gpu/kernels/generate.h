#ifndef GPU_GENERATE_H
#define GPU_GENERATE_H

typedef struct range_params {
  void *out;
  int64_t count, is_whole;
  uint64_t whole_start, whole_step;
  double start, step;
} range_params;

/* A seed and a counter on the device, so that each replay of a graph reads them again. */
typedef struct random_key {
  const int64_t *values;
  int64_t is_unsigned;
} random_key;

/* Philox gives blocks of 16 bytes. Normal numbers come in groups: the first half has the radii, the second the angles.
 */
enum { RANDOM_BLOCK_SIZE = 16, NORMAL_GROUP = 64 };

/* A thread takes one block, or for normal numbers one pair of blocks. No choices stands for 2^64. */
typedef struct random_params {
  void *out;
  random_key key;
  int64_t count, threads, precision;
  uint64_t low, choices;
} random_params;

/* Each row has a binary tree of sums whose root is node 1, and whose leaves from node `choices` on are the weights. */
typedef struct multinomial_params {
  const void *weights;
  double *trees;
  int64_t *out;
  random_key key;
  int64_t rows, choices, per_row, origin, replaces;
  int64_t top_level, bottom_level; /* those to plant */
  gpu_reporter bad_weight, infinite_sum, too_few;
} multinomial_params;

#endif
