#include "cpu/parts.h"

enum { LINE = 16 /* elements */, FEW_ROWS = 4, FEW_COLUMNS = 12, MOST_EXCESS = 16 };

/* Only every so many places of the source are ever read, and staged. */
static int64_t sampling(const ty_stage_axis *axis) {
  return axis->taps > 1 ? ty_gcd(axis->step, axis->spacing) : axis->step;
}

static int64_t extent(const ty_stage_axis *axis, int64_t results) {
  return ((results - 1) * axis->step + ty_max(axis->taps - 1, 0) * axis->spacing) / sampling(axis) + 1;
}

/* An odd number of cache lines spreads over all of the cache's sets. */
static int64_t staggered(int64_t elements) { return elements % (2L * LINE) ? elements : elements + LINE; }

static void plan_strides(ty_parts *p) {
  p->pixel_stride = p->is_planar ? 1 : staggered(p->channels);
  p->row_stride = ty_size_product(extent(&p->x, p->x.span), p->pixel_stride);
  int64_t plane = ty_size_product(extent(&p->y, p->y.span), p->row_stride);
  p->channel_stride = p->is_planar ? staggered(plane) : 1;
  p->image_stride = p->is_planar ? ty_size_product(p->channel_stride, p->channels) : plane;
}

/* How many images' rectangles of the present size a part may have. */
static int64_t images_that_fit(const ty_parts *p, ty_part_limits limits) {
  int64_t results = p->y.span * p->x.span;
  int64_t needed = ty_min(limits.least_results / results, MOST_EXCESS * limits.most_elements / p->image_stride);
  return ty_max(ty_min(limits.most_results / results, limits.most_elements / p->image_stride), needed);
}

/* Cuts a length into pieces that are about equal, and gives how many. */
static int64_t cut(int64_t length, int64_t pieces, int64_t *span) {
  *span = ty_ceil_div(length, pieces);
  return ty_ceil_div(length, *span);
}

void ty_parts_plan(ty_parts *p, ty_part_limits limits) {
  p->y.span = p->y.results, p->x.span = p->x.results;
  for (plan_strides(p); p->y.span * p->x.span > 1 && !images_that_fit(p, limits); plan_strides(p)) {
    ty_stage_axis *axis = p->y.span > (p->x.span > FEW_COLUMNS ? FEW_ROWS : 1) ? &p->y : &p->x;
    axis->span -= ty_ceil_div(axis->span, 6);
  }
  p->across = cut(p->x.results, ty_ceil_div(p->x.results, p->x.span), &p->x.span);
  p->down = ty_ceil_div(p->y.results, p->y.span);
  int64_t even = ty_round_up(p->down, limits.shares);
  bool evens = p->batch * p->across % limits.shares && 2 * (p->y.results / even) * p->x.span >= limits.least_results;
  p->down = cut(p->y.results, evens ? even : p->down, &p->y.span);
  plan_strides(p);

  int64_t images = p->down * p->across > 1 ? 1 : ty_max(images_that_fit(p, limits), 1);
  p->count = p->down * p->across * cut(p->batch, ty_round_up(ty_ceil_div(p->batch, images), limits.shares), &p->images);
}

void ty_parts_follow(ty_parts *p, const ty_layout *image) {
  p->image_stride = image->strides[0], p->channel_stride = image->strides[1];
  p->row_stride = p->y.results > 1 ? p->y.step * image->strides[2] : 0;
  p->pixel_stride = p->x.results > 1 ? p->x.step * image->strides[3] : 0;
}

ty_part ty_part_at(const ty_parts *p, int64_t number) {
  int64_t image = number / (p->down * p->across) * p->images;
  int64_t top = number / p->across % p->down * p->y.span, left = number % p->across * p->x.span;
  return (ty_part){image,
                   ty_min(p->images, p->batch - image),
                   {top, left, ty_min(p->y.span, p->y.results - top), ty_min(p->x.span, p->x.results - left)}};
}

void ty_part_list_results(const ty_parts *p, ty_part part, int64_t *offsets) {
  int64_t down = p->y.step / sampling(&p->y) * p->row_stride, along = p->x.step / sampling(&p->x) * p->pixel_stride;
  for (int64_t image = 0; image < part.images; image++)
    for (int64_t y = 0; y < part.r.rows; y++)
      for (int64_t x = 0, at = image * p->image_stride + y * down; x < part.r.columns; x++, at += along)
        *offsets++ = at;
}

void ty_parts_list_taps(const ty_parts *p, int64_t channels, int64_t *offsets, ty_poller *poller) {
  int64_t down = p->y.spacing / sampling(&p->y) * p->row_stride;
  int64_t along = p->x.spacing / sampling(&p->x) * p->pixel_stride;
  for (int64_t channel = 0; channel < channels; channel++)
    for (int64_t y = 0; y < p->y.taps && poller->reason == TY_OK; y++)
      TY_EACH_PIECE (poller, first, end, p->x.taps, 1)
        for (int64_t x = first; x < end; x++) *offsets++ = channel * p->channel_stride + y * down + x * along;
}

/* `count` is that of all the staged places along an axis, and the others are about those inside the source. */
typedef struct reach {
  int64_t count, first, inside, source_offset, source_stride;
} reach;

static reach reach_of(const ty_stage_axis *axis, int64_t first_result, int64_t results, int64_t stride) {
  int64_t step = sampling(axis), start = axis->first + first_result * axis->step, count = extent(axis, results);
  int64_t first = ty_max(0, ty_ceil_div(-start, step)), end = ty_min(count, ty_ceil_div(axis->length - start, step));
  return (reach){count, first, end - first, (start + first * step) * stride, step * stride};
}

/* Clears what lies before, between and after the rows of pixels that come from one image. */
static void clear_padding(const ty_parts *p, reach y, reach x, char *staged, int64_t width, ty_poller *poller) {
  for (int64_t row = 0, done = 0; row <= y.inside; row++) {
    int64_t next =
        row < y.inside ? (y.first + row) * p->row_stride + x.first * p->pixel_stride : y.count * p->row_stride;
    ty_clear(staged + done * width, (size_t)((next - done) * width), poller);
    done = next + x.inside * p->pixel_stride;
  }
}

void ty_part_stage(const ty_launch *launch, const ty_parts *p, ty_part part, const ty_layout *image,
                   int64_t first_channel, int64_t channels, char *staged, ty_poller *poller) {
  const int64_t *strides = image->strides;
  int64_t width = ty_width(image->dtype);
  reach y = reach_of(&p->y, part.r.top, part.r.rows, strides[2]);
  reach x = reach_of(&p->x, part.r.left, part.r.columns, strides[3]);
  bool is_empty = y.inside <= 0 || x.inside <= 0, is_padded = y.inside < y.count || x.inside < x.count;
  bool is_ragged = !p->is_planar && channels < p->channels && channels % ty_loops_of(launch)->typed[image->dtype].lanes;
  if (is_empty || is_ragged || (is_padded && (p->is_planar || channels < LINE)))
    ty_clear(staged, (size_t)(part.images * p->image_stride * width), poller);
  else
    for (int64_t i = 0; i < part.images && is_padded; i++)
      clear_padding(p, y, x, staged + i * p->image_stride * width, width, poller);
  if (is_empty) return;
  if (!p->is_planar && x.inside * p->pixel_stride == p->row_stride && x.inside * x.source_stride == y.source_stride)
    x.inside *= y.inside, y.inside = 1;
  for (int64_t i = 0; i < part.images; i++) {
    char *to = staged + (i * p->image_stride + y.first * p->row_stride + x.first * p->pixel_stride) * width;
    char *from = ty_element_at(image, (part.image + i) * strides[0] + first_channel * strides[1] + y.source_offset +
                                          x.source_offset);
    for (int64_t c = 0; c < channels && p->is_planar && poller->reason == TY_OK; c++)
      ty_copy_block(launch, image->dtype, (ty_block){to + c * p->channel_stride * width, p->row_stride, 1},
                    (ty_block){from + c * strides[1] * width, y.source_stride, x.source_stride}, y.inside, x.inside,
                    poller);
    for (int64_t row = 0; row < y.inside && !p->is_planar && poller->reason == TY_OK; row++)
      ty_copy_block(launch, image->dtype, (ty_block){to + row * p->row_stride * width, p->pixel_stride, 1},
                    (ty_block){from + row * y.source_stride * width, x.source_stride, strides[1]}, x.inside, channels,
                    poller);
  }
}

void ty_part_exchange(const ty_launch *launch, ty_part part, const ty_layout *image, int64_t first_channel,
                      int64_t channels, char *pixels, int64_t stride, bool delivers) {
  const ty_moving_loops *moving = ty_moving(launch, image->dtype);
  const int64_t *strides = image->strides;
  ty_rectangle r = part.r;
  int64_t run = r.columns * strides[3] == strides[2] ? r.rows : 1, count = run * r.columns;
  for (int64_t i = part.image; i < part.image + part.images; i++) {
    for (int64_t y = r.top; y < r.top + r.rows; y += run, pixels += count * stride * ty_width(image->dtype)) {
      char *at =
          ty_element_at(image, i * strides[0] + first_channel * strides[1] + y * strides[2] + r.left * strides[3]);
      ty_block ours = {pixels, stride, 1}, theirs = {at, strides[3], strides[1]};
      if (!delivers) moving->copy(ours, theirs, count, channels);
      else if (strides[1] == 1) moving->copy(theirs, ours, count, channels);
      else moving->copy((ty_block){at, strides[1], strides[3]}, (ty_block){pixels, 1, stride}, channels, count);
    }
  }
}
