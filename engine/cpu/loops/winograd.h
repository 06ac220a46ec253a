/* The two transforms of Winograd's F(2x2, 3x3), with a patch in each lane. */

/* Applies the one-dimensional input transform to four vectors that are `step` apart. */
INLINE void spread_line(vector *line, int64_t step) {
  vector a = line[0], b = line[step], c = line[2 * step], d = line[3 * step];
  line[0] = a - c, line[step] = b + c, line[2 * step] = c - b, line[3 * step] = b - d;
}

/* Writes one row of each of the 16 matrices, which are in panels. */
static void winograd_spread(void *out, int64_t matrix_stride, int64_t panel_stride, const void *staged,
                            const int64_t *taps, int64_t columns) {
  for (int64_t i = 0; i < columns; i += LANES) {
    vector patch[TY_WINOGRAD_POINTS];
#pragma GCC unroll 16
    for (int k = 0; k < TY_WINOGRAD_POINTS; k++) patch[k] = load((const scalar *)staged + taps[k] + i);
    UNROLLED(int k = 0; k < 4; k++) spread_line(patch + k, 4);
    UNROLLED(int64_t k = 0; k < 4; k++) spread_line(patch + 4 * k, 1);
    scalar *to = (scalar *)out + i / PANEL * panel_stride + i % PANEL;
#pragma GCC unroll 16
    for (int k = 0; k < TY_WINOGRAD_POINTS; k++) store(to + k * matrix_stride, patch[k]);
  }
}

INLINE void store_alternating(scalar *to, vector even, vector odd) {
  scalar first[LANES], second[LANES];
  store(first, even), store(second, odd);
  EACH_LANE to[2L * lane] = first[lane], to[2L * lane + 1] = second[lane];
}

/* Gives the patches' upper pixels, and then their lower ones, each as a run of twice `columns`. */
static void winograd_gather(void *out, const void *products, int64_t matrix_stride, int64_t columns, const void *bias) {
  vector added = K(bias ? *(const scalar *)bias : 0);
  for (int64_t i = 0; i < columns; i += LANES) {
    vector rows[2][4];
    UNROLLED(int k = 0; k < 4; k++) {
      const scalar *at = (const scalar *)products + k * matrix_stride + i;
      vector b = load(at + 4 * matrix_stride), c = load(at + 8 * matrix_stride);
      rows[0][k] = load(at) + b + c, rows[1][k] = b - c - load(at + 12 * matrix_stride);
    }
    UNROLLED(int row = 0; row < 2; row++) {
      const vector *m = rows[row];
      store_alternating((scalar *)out + 2 * (row * columns + i), m[0] + m[1] + m[2] + added,
                        m[1] - m[2] - m[3] + added);
    }
  }
}
