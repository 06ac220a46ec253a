#ifndef GPU_COPY_H
#define GPU_COPY_H

enum { COPY_TO, COPY_FROM, COPY_PIECES = 8 };

/* The walk's strides are in bytes, and it has `count` units of `width` bytes. */
typedef struct copy_piece {
  char *to;
  gpu_source from;
  int64_t count, width;
  gpu_walk walk;
} copy_piece;

typedef struct copy_params {
  int64_t count;
  copy_piece pieces[COPY_PIECES];
} copy_params;

#endif
