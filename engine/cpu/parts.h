/* Convolution for the pixel tile. The results are cut into parts, and what a part reads is staged with its padding, so
 * that each result has one offset there, and each tap of each channel another. */
#ifndef TY_CPU_PARTS_H
#define TY_CPU_PARTS_H

#include "cpu/stage.h"

/* The caller sets all but the last line, and in the axes all that ty_stage_axis_of does. */
typedef struct ty_parts {
  ty_stage_axis y, x;
  int64_t batch, channels;
  bool is_planar; /* or else the channels of a staged pixel lie together */
  int64_t images, down, across, count, image_stride, channel_stride, row_stride, pixel_stride;
} ty_parts;

/* The same rectangle of one image, or the whole of several. */
typedef struct ty_part {
  int64_t image, images;
  ty_rectangle r;
} ty_part;

/* A part stages up to that many elements, or some times as many to have the least results. Where that is cheap, the
 * count of parts is a multiple of `shares`. */
typedef struct ty_part_limits {
  int64_t least_results, most_results, most_elements, shares;
} ty_part_limits;

void ty_parts_plan(ty_parts *parts, ty_part_limits limits);

/* For a single tap: gives planned parts the strides of an image, so that it can be read in place. */
void ty_parts_follow(ty_parts *parts, const ty_layout *image);

ty_part ty_part_at(const ty_parts *parts, int64_t number);

static inline int64_t ty_part_results(ty_part part) { return part.images * part.r.rows * part.r.columns; }
static inline int64_t ty_parts_most_results(const ty_parts *p) { return p->images * p->y.span * p->x.span; }
static inline int64_t ty_parts_staged_size(const ty_parts *p) { return p->images * p->image_stride; }

/* Each result's offset, in row-major order. */
void ty_part_list_results(const ty_parts *parts, ty_part part, int64_t *offsets);

/* The offset of each tap of that many channels, in a weight's order. */
void ty_parts_list_taps(const ty_parts *parts, int64_t channels, int64_t *offsets, ty_poller *poller);

/* Stages some channels of an image of any strides. The rest of the vector that they end in is zero. */
void ty_part_stage(const ty_launch *launch, const ty_parts *parts, ty_part part, const ty_layout *image,
                   int64_t first_channel, int64_t channels, char *staged, ty_poller *poller);

/* Copies some channels of a part between an image and pixels that are `stride` apart: into the image if `delivers`. */
void ty_part_exchange(const ty_launch *launch, ty_part part, const ty_layout *image, int64_t first_channel,
                      int64_t channels, char *pixels, int64_t stride, bool delivers);

#endif
