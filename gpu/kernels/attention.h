#ifndef GPU_ATTENTION_H
#define GPU_ATTENTION_H

#include "teams.h"

/* How many numbers a thread's partial result has. */
enum { TALLY_NUMBERS = GPU_ITEMS + 2 };

/* A row is a query of an item of the batch, and has a team. That is `walkers` crews, each of which takes one key at a
 * time with its `lanes` threads across the width. The team's length counts keys. */
typedef struct attention_params {
  const void *q, *k, *v, *mask;
  const int64_t *key_length;
  void *out, *tallies;
  gpu_teams teams;
  gpu_walk operands, limits; /* from a row to q, k and v; and to mask, key_length and out */
  gpu_divider queries;
  int64_t q_step, k_step, v_step, k_stride, v_stride, mask_stride; /* along the width, and from key to key */
  double scale;
  gpu_reporter bad_length;
  int32_t width, value_width, lanes, walkers, is_causal;
} attention_params;

#endif
