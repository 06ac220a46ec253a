/* Depthwise convolution with steady weights, of an image whose channels lie together. Where few products use each
 * element, staging it would take as long as they do. So it is read where it lies, in runs of pixels that meet the
 * padding alike. */
#include "cpu/conv.h"

enum { X = TY_CONV_X, BIAS = TY_CONV_BIAS };
enum { MOST_TAPS = 25, MOST_USES = 12 /* of an element */ };
enum { MOST_CHANNELS = 1 << 14, LEAST_PART = 8, PART_ELEMENTS = 1 << 15 };

bool ty_depthwise_suits(const ty_conv_pass *p) {
  const ty_launch *launch = p->launch;
  int64_t most_taps = ty_min(MOST_TAPS, MOST_USES * ty_min(p->y.step, 2) * ty_min(p->x.step, 2));
  return launch->packed_input && launch->outputs->dtype == TY_FLOAT32 && launch->inputs[X].strides[1] == 1 &&
         p->groups % (p->pixels.panel / TY_TILE_VECTORS) == 0 && p->groups <= MOST_CHANNELS &&
         ty_conv_taps(p) <= most_taps;
}

/* A part is one row, or a piece of a long one. */
void ty_depthwise_plan(ty_conv_pass *p) {
  ty_parts *parts = &p->pixels.parts;
  *parts = (ty_parts){p->y, p->x, p->launch->outputs->shape.dims[0], .images = 1, .down = p->y.results};
  parts->y.span = 1, parts->x.span = ty_even_piece(p->x.results, ty_max(LEAST_PART, PART_ELEMENTS / p->groups));
  parts->across = ty_ceil_div(p->x.results, parts->x.span);
  p->tasks = parts->count = parts->batch * parts->down * parts->across;
  p->block = p->groups, p->blocks = 1, p->pixels.writes_in_place = true;
}

static void list_steps(const ty_conv_pass *p, int64_t row, int64_t column, int64_t *steps) {
  const int64_t *strides = p->launch->inputs[X].strides;
  for (int64_t i = 0, y = p->y.first + row * p->y.step; i < p->y.taps; i++, y += p->y.spacing) {
    for (int64_t k = 0, x = p->x.first + column * p->x.step; k < p->x.taps; k++, x += p->x.spacing) {
      bool is_inside = y >= 0 && y < p->y.length && x >= 0 && x < p->x.length;
      *steps++ = is_inside ? y * strides[2] + x * strides[3] : TY_IN_PADDING;
    }
  }
}

/* How many results from that one on have all their taps inside the row, or else 1. */
static int64_t run_from(const ty_stage_axis *x, int64_t column) {
  int64_t first = x->first + column * x->step, room = x->length - 1 - first - (x->taps - 1) * x->spacing;
  return first < 0 || room < 0 ? 1 : room / x->step + 1;
}

void ty_depthwise_multiply(const ty_conv_work *w, void *out) {
  const ty_conv_pass *p = w->pass;
  const ty_layout *x = &p->launch->inputs[X];
  int64_t steps[MOST_TAPS];
  ty_depthwise_run run = {.source = ty_element_at(x, w->part.image * x->strides[0]),
                          .weights = p->launch->packed,
                          .bias = p->launch->inputs[BIAS].data,
                          .steps = steps,
                          .taps = ty_conv_taps(p),
                          .channels = p->groups,
                          .source_stride = ty_min(p->x.step, p->x.length) * x->strides[3],
                          .bounds = w->bounds};
  for (int64_t done = 0; done < w->part.r.columns; done += run.count) {
    run.count = ty_min(run_from(&p->x, w->part.r.left + done), w->part.r.columns - done);
    run.out = (float *)out + done * run.channels;
    list_steps(p, w->part.r.top, w->part.r.left + done, steps);
    w->loops->depthwise(&run);
  }
}
