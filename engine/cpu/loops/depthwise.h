/* Depthwise convolution of an image whose channels lie together, which is read in the order of its memory. */

enum { DEPTHWISE_PIXELS = 4, LONE_PIXEL_VECTORS = DEPTHWISE_PIXELS * TY_TILE_VECTORS };

/* `pixels` and `vectors` are constants. Padding is multiplied too, so that a weight that is not finite shows there. */
INLINE void convolve_channels(const ty_depthwise_run *r, int64_t first, int pixels, int64_t channel, int vectors) {
  vector sums[DEPTHWISE_PIXELS][LONE_PIXEL_VECTORS];
  const scalar *weights = (const scalar *)r->weights + channel * r->taps, *bias = r->bias;
  const scalar *source = (const scalar *)r->source + first * r->source_stride + channel;
#define EACH_CHANNEL_SUM UNROLLED(int v = 0; v < vectors; v++) UNROLLED(int i = 0; i < pixels; i++)
  EACH_CHANNEL_SUM sums[i][v] = bias ? load(bias + channel + v * LANES) : K(0);
  for (const int64_t *step = r->steps, *end = step + r->taps; step < end; step++, weights += PANEL) {
    vector across[LONE_PIXEL_VECTORS];
    UNROLLED(int v = 0; v < vectors; v++) across[v] = load_from_panels(weights, r->taps * PANEL, v);
    if (*step == TY_IN_PADDING) EACH_CHANNEL_SUM sums[i][v] += K(0) * across[v];
    else EACH_CHANNEL_SUM sums[i][v] += load(source + *step + i * r->source_stride + v * LANES) * across[v];
  }
  if (r->bounds.apply) EACH_CHANNEL_SUM sums[i][v] = bounded(sums[i][v], K(r->bounds.lowest), K(r->bounds.highest));
  EACH_CHANNEL_SUM store((scalar *)r->out + (first + i) * r->channels + channel + v * LANES, sums[i][v]);
}

INLINE void convolve_pixels(const ty_depthwise_run *r, int64_t first, int pixels) {
  int64_t channel = 0;
  for (; pixels == 1 && channel + LONE_PIXEL_VECTORS * LANES <= r->channels; channel += LONE_PIXEL_VECTORS * LANES)
    convolve_channels(r, first, 1, channel, LONE_PIXEL_VECTORS);
  for (; channel + PANEL <= r->channels; channel += PANEL)
    convolve_channels(r, first, pixels, channel, TY_TILE_VECTORS);
  if (channel < r->channels) convolve_channels(r, first, pixels, channel, 1);
}

/* Two or three pixels that are left take some of the others again. */
static void depthwise(const ty_depthwise_run *given) {
  const ty_depthwise_run r = *given;
  int64_t first = 0;
  for (; r.count >= DEPTHWISE_PIXELS && r.count - first > 1; first += DEPTHWISE_PIXELS)
    convolve_pixels(&r, ty_min(first, r.count - DEPTHWISE_PIXELS), DEPTHWISE_PIXELS);
  for (; first < r.count; first++) convolve_pixels(&r, first, 1);
}
