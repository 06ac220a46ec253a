/* 3x3 convolution with steady weights, by Winograd's F(2x2, 3x3): Lavin and Gray, "Fast algorithms for convolutional
 * neural networks" (2016). Each 2x2 of results takes 16 products where the plain way takes 36. The 4x4 patches are
 * staged as a convolution of stride 2 would stage them, and each of their 16 points is then one matrix product. */
#include "cpu/conv.h"

enum { POINTS = TY_WINOGRAD_POINTS, LEAST_CHANNELS = 16, MOST_INPUTS = 8192, CHUNK = 256, GAP = 16 };
enum { LEAST_PATCHES = 49, MOST_PATCHES = 160, STAGED_ELEMENTS = 16384 };

static ty_stage_axis patches_along(const ty_stage_axis *axis) {
  return (ty_stage_axis){axis->length, axis->first, 2, 1, 4, .results = ty_ceil_div(axis->results, 2)};
}

/* With few patches the time goes in reading the weights, which are nearly twice the size. */
bool ty_winograd_suits(const ty_conv_pass *p) {
  bool suits = p->launch->packed_input && p->launch->outputs->dtype == TY_FLOAT32 && p->groups == 1 &&
               ty_min(p->inputs, p->outputs) >= LEAST_CHANNELS && p->inputs <= MOST_INPUTS;
  const ty_stage_axis *axes[] = {&p->y, &p->x};
  for (int i = 0; i < 2; i++) suits &= axes[i]->taps == 3 && axes[i]->step == 1 && axes[i]->spacing == 1;
  int64_t patches = patches_along(&p->y).results * patches_along(&p->x).results;
  return suits && p->launch->outputs->shape.dims[0] * patches >= 12 &&
         POINTS * patches <= 7 * p->y.results * p->x.results;
}

/* From one point's matrix to the next. The gaps keep them from sharing cache sets. */
static int64_t spread_stride(const ty_parts *parts) { return ty_parts_most_results(parts) * parts->pixel_stride | GAP; }
static int64_t product_stride(const ty_by_pixels *by) { return ty_parts_most_results(&by->parts) * by->panel | GAP; }

void ty_winograd_plan(ty_conv_pass *p) {
  ty_by_pixels *by = &p->pixels;
  by->parts = (ty_parts){patches_along(&p->y), patches_along(&p->x), p->launch->outputs->shape.dims[0],
                         .channels = ty_round_up(p->inputs, by->panel / TY_TILE_VECTORS)};
  ty_parts_plan(&by->parts, (ty_part_limits){LEAST_PATCHES, MOST_PATCHES, STAGED_ELEMENTS, p->launch->threads});
  by->chunk = ty_even_piece(p->inputs, CHUNK);
  ty_scratch_take(&p->worker_size, ty_parts_staged_size(&by->parts), sizeof(float));
  by->spread_offset = ty_scratch_take(&p->worker_size, POINTS * spread_stride(&by->parts), sizeof(float));
  by->products_offset = ty_scratch_take(&p->worker_size, POINTS * product_stride(by), sizeof(float));
  ty_scratch_take(&p->scratch_size, by->chunk + ty_parts_most_results(&by->parts), sizeof(int64_t));
}

void ty_winograd_list(const ty_conv_pass *p, int64_t *offsets) {
  const ty_parts *parts = &p->pixels.parts;
  for (int64_t input = 0; input < p->pixels.chunk; input++) *offsets++ = input;
  for (int64_t patch = 0; patch < ty_parts_most_results(parts); patch++) *offsets++ = patch * parts->pixel_stride;
}

ty_part ty_winograd_results(const ty_conv_pass *p, ty_part patches) {
  int64_t top = 2 * patches.r.top, left = 2 * patches.r.left;
  return (ty_part){
      patches.image,
      patches.images,
      {top, left, ty_min(2 * patches.r.rows, p->y.results - top), ty_min(2 * patches.r.columns, p->x.results - left)}};
}

void ty_winograd_spread(const ty_conv_work *w) {
  const ty_by_pixels *by = &w->pass->pixels;
  const ty_parts *parts = &by->parts;
  const int64_t *patches = (const int64_t *)(w->own + by->pixels_offset);
  TY_EACH_PIECE (w->poller, first, end, ty_part_results(w->part), (double)(POINTS * parts->channels))
    for (int64_t i = first; i < end; i++)
      w->loops->winograd_spread((float *)(w->own + by->spread_offset) + i * parts->pixel_stride, spread_stride(parts),
                                (ty_block){(float *)w->own + patches[i], parts->row_stride, parts->pixel_stride},
                                parts->channels);
}

static void gather(const ty_conv_work *w, const ty_pixel_tile *panel, const float *products) {
  const ty_by_pixels *by = &w->pass->pixels;
  ty_rectangle r = ty_winograd_results(w->pass, w->part).r;
  int64_t row_stride = r.columns * panel->out_stride;
  for (int64_t image = 0; image < w->part.images; image++)
    for (int64_t y = 0; y < r.rows; y += 2, products += w->part.r.columns * by->panel)
      w->loops->winograd_gather(
          (ty_block){(float *)panel->out + (image * r.rows + y) * row_stride, row_stride, panel->out_stride},
          r.rows - y, r.columns, panel->columns, products, product_stride(by), panel->bias);
}

void ty_winograd_multiply(const ty_conv_work *w, const ty_pixel_tile *panel) {
  static const float zeros[TY_WIDEST_PANEL];
  const ty_by_pixels *by = &w->pass->pixels;
  float *products = (float *)(w->own + by->products_offset);
  ty_pixel_tile tile = *panel;
  tile.pixels = tile.steps + by->chunk, tile.out_stride = by->panel;
  for (int64_t point = 0; point < POINTS; point++) {
    tile.out = products + point * product_stride(by);
    for (int64_t input = 0; input < w->pass->inputs; input += by->chunk) {
      tile.source = (const float *)(w->own + by->spread_offset) + point * spread_stride(&by->parts) + input;
      tile.depth = ty_min(by->chunk, w->pass->inputs - input);
      tile.bias = input ? NULL : zeros;
      if (ty_poll(w->poller, ty_pixel_tile_time(&tile))) return;
      w->loops->pixel_tile(&tile);
      tile.weights = (const float *)tile.weights + tile.depth * by->panel;
    }
  }
  gather(w, panel, products);
}
