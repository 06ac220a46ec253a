/* The weight of a pass by pixels, in panels of output channels. A panel's rows go by input and then by tap. Packed for
 * Winograd's method they go by point and then by input, and for a transpose by tap and then by input, which serves the
 * passes of any stride. */
#include "cpu/conv.h"

static int64_t width_of(const ty_conv_pass *p) { return ty_width(p->launch->outputs->dtype); }
static const ty_moving_loops *moving_of(const ty_conv_pass *p) {
  return ty_moving(p->launch, p->launch->outputs->dtype);
}
static int64_t columns_from(const ty_conv_pass *p, int64_t output) {
  return ty_min(p->pixels.panel, ty_conv_channels(p) - output);
}

static int64_t all_taps(const ty_conv_pass *p) {
  return ty_count_between(&p->launch->inputs[TY_CONV_WEIGHT].shape, 2, 4);
}

static char *weight_at(const ty_conv_pass *p, int64_t output, int64_t input) {
  const ty_layout *weight = &p->launch->inputs[TY_CONV_WEIGHT];
  return ty_element_at(weight, output / p->outputs * (ty_count(&weight->shape) / p->groups) +
                                   output % p->outputs * p->output_stride + input * p->input_stride);
}

/* Copies the weights that follow an input's first, for each channel from that output on, into rows of a panel. */
static void copy_rows(const ty_conv_pass *p, ty_block to, int64_t rows, int64_t output, int64_t input) {
  moving_of(p)->copy(to, (ty_block){weight_at(p, output, input), 1, p->output_stride}, rows, columns_from(p, output));
}

/* For a transpose, whose pass has only some of the taps. The columns past the last channel repeat it. */
static void gather_panel(const ty_conv_work *w, char *to, int64_t output, int64_t first_input, int64_t inputs) {
  const ty_conv_pass *p = w->pass;
  int64_t *places = (int64_t *)(w->own + p->pixels.places_offset), count = 0;
  for (int64_t tap = 0, last = columns_from(p, output) - 1; tap < ty_conv_taps(p); tap++)
    for (int64_t column = 0, place = ty_conv_tap_place(p, tap); column < p->pixels.panel; column++)
      places[count++] = place + ty_min(column, last) * p->output_stride;
  ty_block weights = {weight_at(p, output, first_input), p->input_stride, 0};
  moving_of(p)->read_at(&(ty_indexed){weights, {places, 0, 1}, {to, count, 1}, 0, 1, inputs, count});
}

void ty_panel_fill(const ty_conv_work *w, char *to, int64_t output, int64_t first_input, int64_t inputs) {
  const ty_conv_pass *p = w->pass;
  int64_t panel = p->pixels.panel, rows = inputs * ty_conv_taps(p);
  if (columns_from(p, output) < panel) memset(to, 0, (size_t)(rows * panel * width_of(p)));
  if (ty_conv_is_transposed(p->launch)) gather_panel(w, to, output, first_input, inputs);
  else copy_rows(p, (ty_block){to, panel, 1}, rows, output, first_input);
}

static int64_t packed_depth(const ty_conv_pass *p) {
  return p->inputs * (p->pixels.method == TY_WINOGRAD ? TY_WINOGRAD_POINTS : all_taps(p));
}

size_t ty_panels_size(const ty_conv_pass *p) {
  return (size_t)(ty_round_up(ty_conv_channels(p), p->pixels.panel) * packed_depth(p) * width_of(p));
}

char *ty_packed_panel(const ty_conv_pass *p, int64_t output) {
  return (char *)p->launch->packed + output * packed_depth(p) * width_of(p);
}

static void pack_inputs(const ty_conv_pass *p, int64_t output, int64_t first, int64_t end) {
  char *panel = ty_packed_panel(p, output);
  int64_t columns = p->pixels.panel, row_size = columns * width_of(p), taps = all_taps(p);
  if (p->pixels.method == TY_WINOGRAD) {
    float rows[9 * TY_WIDEST_PANEL] = {0};
    for (int64_t input = first; input < end; input++) {
      copy_rows(p, (ty_block){rows, columns, 1}, taps, output, input);
      ty_loops_of(p->launch)->typed[TY_FLOAT32].winograd_weights((float *)panel + input * columns, p->inputs * columns,
                                                                 rows);
    }
  } else if (ty_conv_is_transposed(p->launch)) {
    for (int64_t input = first; input < end; input++)
      copy_rows(p, (ty_block){panel + input * row_size, p->inputs * columns, 1}, taps, output, input);
  } else {
    copy_rows(p, (ty_block){panel + first * taps * row_size, columns, 1}, (end - first) * taps, output, first);
  }
}

ty_status ty_panels_pack(const ty_conv_pass *p) {
  ty_poller poller = {.stop = p->launch->stop};
  for (int64_t output = 0; output < ty_conv_channels(p) && poller.reason == TY_OK; output += p->pixels.panel) {
    if (columns_from(p, output) < p->pixels.panel)
      ty_clear(ty_packed_panel(p, output), (size_t)(packed_depth(p) * p->pixels.panel * width_of(p)), &poller);
    TY_EACH_PIECE (&poller, first, end, p->inputs, 50 * (double)all_taps(p)) pack_inputs(p, output, first, end);
  }
  return ty_poller_status(&poller);
}
