/* The transforms of Winograd's F(2x2, 3x3), with a channel in each lane. */

/* Each applies a one-dimensional transform in place, to four vectors that are `step` apart. */
INLINE void spread_line(vector *line, int64_t step) {
  vector a = line[0], b = line[step], c = line[2 * step], d = line[3 * step];
  line[0] = a - c, line[step] = b + c, line[2 * step] = c - b, line[3 * step] = b - d;
}

INLINE void spread_taps(vector *line, int64_t step) {
  vector ends = line[0] + line[2 * step], middle = line[step];
  line[3 * step] = line[2 * step], line[step] = (ends + middle) * K(0.5), line[2 * step] = (ends - middle) * K(0.5);
}

static void winograd_weights(float *out, int64_t point_stride, const float *taps) {
  for (int64_t i = 0; i < PANEL; i += LANES) {
    vector points[4][4];
    UNROLLED(int64_t y = 0; y < 3; y++) {
      UNROLLED(int64_t x = 0; x < 3; x++) points[y][x] = load(taps + (3 * y + x) * PANEL + i);
      spread_taps(points[y], 1);
    }
    UNROLLED(int64_t x = 0; x < 4; x++) {
      vector line[4] = {points[0][x], points[1][x], points[2][x]};
      spread_taps(line, 1);
      UNROLLED(int64_t y = 0; y < 4; y++) store(out + (4 * y + x) * point_stride + i, line[y]);
    }
  }
}

static void winograd_spread(float *out, int64_t point_stride, ty_block pixels, int64_t channels) {
  for (int64_t i = 0; i < channels; i += LANES) {
    vector patch[TY_WINOGRAD_POINTS];
    const float *row = (const float *)pixels.data + i;
    UNROLLED(int64_t y = 0; y < 4; y++, row += pixels.row_stride) {
      UNROLLED(int64_t x = 0; x < 4; x++) patch[4 * y + x] = load(row + x * pixels.step);
      spread_line(patch + 4 * y, 1);
    }
    float *to = out + i;
    UNROLLED(int64_t x = 0; x < 4; x++, to += point_stride) {
      spread_line(patch + x, 4);
      UNROLLED(int64_t y = 0; y < 4; y++) store(to + 4 * y * point_stride, patch[4 * y + x]);
    }
  }
}

static void winograd_gather(ty_block pixels, int64_t rows, int64_t columns, int64_t channels, const float *products,
                            int64_t point_stride, const float *bias) {
  for (int64_t x = 0; x < columns; x += 2, products += PANEL) {
    for (int64_t i = 0; i < channels; i += LANES) {
      vector halves[2][4], added = load(bias + i);
      const float *at = products + i;
      UNROLLED(int k = 0; k < 4; k++, at += point_stride) {
        vector b = load(at + 4 * point_stride), c = load(at + 8 * point_stride);
        halves[0][k] = load(at) + b + c, halves[1][k] = b - c - load(at + 12 * point_stride);
      }
      float *to = (float *)pixels.data + x * pixels.step + i;
      UNROLLED(int y = 0; y < 2; y++, to += pixels.row_stride) {
        if (y == rows) break;
        const vector *m = halves[y];
        store(to, m[0] + m[1] + m[2] + added);
        if (x + 1 < columns) store(to + pixels.step, m[1] - m[2] - m[3] + added);
      }
    }
  }
}
