#ifndef GPU_CONV_H
#define GPU_CONV_H

typedef struct conv_axis {
  gpu_divider large, small, size, stride; /* the lengths of the two images and the kernel, and the window's step */
  int64_t dilation, before;
} conv_axis;

/* A column is a pixel of the small images, counted through the batch. `matrix` has `columns` of them from
 * `first_column` on, and either a row for each channel of the small image, or one for each tap of each channel of the
 * large one. They touch no more of the large images than `rows` rows from `top`, in those from `first_image` on. */
typedef struct conv_params {
  void *image, *matrix;
  const void *bias;
  int64_t count, first_column, first_image, top;
  gpu_divider columns, channels, rows;
  conv_axis y, x;
} conv_params;

/* Fills images of `channels` planes. */
typedef struct bias_params {
  void *out;
  const void *bias;
  int64_t count;
  gpu_divider plane, channels;
} bias_params;

#endif
