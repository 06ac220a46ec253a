#include "cpu/stage.h"

enum { WIDEST_RECTANGLE = 512, SLACK = 64, SMALL_PLANE = 1 << 16 };

int64_t ty_gcd(int64_t a, int64_t b) { return b ? ty_gcd(b, a % b) : a; }

bool ty_meets_padding(const ty_stage_axis *axis, int64_t first, int64_t count) {
  int64_t start = axis->first + first * axis->step;
  return start < 0 || start + (count - 1) * axis->step + (axis->taps - 1) * axis->spacing >= axis->length;
}

ty_stage_axis ty_stage_axis_of(const ty_window_axis *window, int64_t length, int64_t results) {
  return (ty_stage_axis){length, -window->before, window->stride, window->dilation, window->size, .results = results};
}

static void plan_axis(ty_stage_axis *axis, int64_t longest) {
  axis->phases = ty_min(axis->taps, axis->step / ty_gcd(axis->step, axis->spacing));
  axis->margin = ty_max(axis->taps - 1, 0) * axis->spacing / axis->step;
  axis->span = ty_even_piece(axis->results, ty_max(longest, 1));
}

void ty_stage_plan(ty_stage *stage, int64_t pixels) {
  plan_axis(&stage->x, ty_min(ty_max(pixels, WIDEST_RECTANGLE / 4), WIDEST_RECTANGLE));
  plan_axis(&stage->y, pixels / ty_max(stage->x.span, stage->x.margin / 64 + 1)); /* runs cross the margins too */
  /* Where a rectangle has whole rows, the zeros after one row can be those before the next. */
  const ty_stage_axis *x = &stage->x;
  int64_t padding = ty_min(-x->first, x->first + x->results + x->margin - x->length);
  int64_t shared = x->step == 1 && x->span == x->results ? ty_max(0, ty_min(padding, x->margin)) : 0;
  stage->pitch = x->span + x->margin - shared;
  stage->plane = ty_size_product(stage->pitch, stage->y.span + stage->y.margin) + shared;
  if (stage->plane % 64 == 0) stage->plane += 16; /* channels a power of two apart would share cache sets */
  stage->across = ty_ceil_div(stage->x.results, stage->x.span);
  stage->rectangles = stage->across * ty_ceil_div(stage->y.results, stage->y.span);
}

ty_rectangle ty_stage_rectangle(const ty_stage *stage, int64_t number) {
  int64_t top = number / stage->across * stage->y.span, left = number % stage->across * stage->x.span;
  return (ty_rectangle){top, left, ty_min(stage->y.span, stage->y.results - top),
                        ty_min(stage->x.span, stage->x.results - left)};
}

int64_t ty_stage_size(const ty_stage *stage, int64_t channels) {
  return ty_size_product(ty_size_product(channels, stage->y.phases * stage->x.phases), stage->plane) + SLACK;
}

int64_t ty_stage_tap_offset(const ty_stage *stage, int64_t channel, int64_t tap) {
  const ty_stage_axis *y = &stage->y, *x = &stage->x;
  int64_t down = tap / x->taps, along = tap % x->taps;
  int64_t plane = (channel * y->phases + down % y->phases) * x->phases + along % x->phases;
  return plane * stage->plane + down * y->spacing / y->step * stage->pitch + along * x->spacing / x->step;
}

/* The staged places along an axis that lie inside the source, and where the first of them is there. */
typedef struct inside {
  int64_t first, count, source;
} inside;

static inside inside_of(const ty_stage_axis *axis, int64_t phase, int64_t first_result, int64_t results) {
  int64_t start = axis->first + first_result * axis->step + phase * axis->spacing % axis->step;
  int64_t first = ty_max(0, ty_ceil_div(-start, axis->step));
  int64_t end = ty_min(results + axis->margin, ty_ceil_div(axis->length - start, axis->step));
  return (inside){first, end - first, start + first * axis->step};
}

void ty_stage_fill(const ty_launch *launch, const ty_stage *stage, ty_rectangle rectangle, const ty_layout *image,
                   int64_t first_plane, int64_t channels, char *staged, ty_poller *poller) {
  const ty_stage_axis *y = &stage->y, *x = &stage->x;
  int64_t width = ty_width(image->dtype), phases = y->phases * x->phases;
  for (int64_t phase = 0; phase < phases && !ty_poll(poller, 50); phase++) {
    inside rows = inside_of(y, phase / x->phases, rectangle.top, rectangle.rows);
    inside columns = inside_of(x, phase % x->phases, rectangle.left, rectangle.columns);
    int64_t pixels = rows.count > 0 && columns.count > 0 ? rows.count * columns.count : 0;
    TY_EACH_PIECE (poller, first, end, pixels ? channels : 0, (double)pixels)
      for (int64_t channel = first; channel < end; channel++) {
        char *to =
            staged + ((channel * phases + phase) * stage->plane + rows.first * stage->pitch + columns.first) * width;
        char *from =
            ty_element_at(image, ((first_plane + channel) * y->length + rows.source) * x->length + columns.source);
        ty_block blocks[] = {{to, stage->pitch, 1}, {from, y->step * x->length, x->step}};
        if (pixels <= SMALL_PLANE)
          ty_moving(launch, image->dtype)->copy(blocks[0], blocks[1], rows.count, columns.count);
        else ty_copy_block(launch, image->dtype, blocks[0], blocks[1], rows.count, columns.count, poller);
      }
  }
}
