/* Reading and writing at positions. Strides are in bytes, but those of items count items. */
#ifndef GPU_INDEX_H
#define GPU_INDEX_H

/* The operands of a walk over what is read or written. x stands still along the axis. */
enum { INDEX_X, INDEX_TAKEN, INDEX_POSITIONS };

typedef struct index_positions {
  gpu_source source;
  int64_t width, is_signed, origin, from_end;
  int64_t length; /* of the axis */
  gpu_reporter reporter;
} index_positions;

typedef struct read_params {
  index_positions positions;
  const char *x;
  char *out;
  int64_t count, width, axis_stride;
  gpu_walk walk;
} read_params;

/* A line is the positions that may name the same place. The walk takes an item's number to its position. Each block
 * leaves a verdict: whether it met a bad position. */
typedef struct check_params {
  index_positions positions;
  void *items;
  int32_t *verdicts;
  int64_t count;
  gpu_divider line_length;
  gpu_walk walk;
} check_params;

/* The walk's third operand is the items, sorted by place within each line. The values stand still along a line in that
 * walk, since an item's index says which is its own: `line` takes that to an offset. */
typedef struct write_params {
  const void *items;
  const int32_t *verdicts;
  char *out;
  gpu_source values;
  int64_t count, width, axis_stride, verdict_count;
  gpu_divider line_length;
  gpu_walk walk, line;
} write_params;

#endif
