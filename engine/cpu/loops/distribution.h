/* From random bits to random floats. */

/* The top `precision` bits of each lane as a fraction. */
INLINE vector fraction(vector bits, int precision) {
  scalar_mask range = (scalar_mask)1 << precision;
  return __builtin_convertvector(((mask)bits >> (SCALAR_BITS - precision)) & (range - 1), vector) * (1 / (scalar)range);
}

static void uniform(void *values, int64_t count, int precision) {
  for (scalar *at = values; at < (scalar *)values + count; at += LANES) store(at, fraction(load(at), precision));
}

/* Box and Muller's transform. Each group's first half gives the radii and its second half the angles. */
static void normal(void *values, int64_t count) {
  enum { HALF = TY_RANDOM_GROUP / 2, PRECISION = BY_WIDTH(24, 53) };
  for (scalar *group = values; group < (scalar *)values + count; group += TY_RANDOM_GROUP) {
    for (scalar *at = group; at < group + HALF; at += LANES) {
      vector radius = sqrt(K(-2) * log(K(1) - fraction(load(at), PRECISION)));
      vector angle = K(2 * M_PI) * fraction(load(at + HALF), PRECISION);
      store(at, radius * cos(angle));
      store(at + HALF, radius * sin(angle));
    }
  }
}
