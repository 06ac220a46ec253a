/* Dot products, for when there are too few rows to fill the tile. A large weight passes through once, so it is read in
 * the form in which it is stored. */

enum { DOT_ROWS = 3, STREAMS = 4, SHORT_STREAM = 2048 /* elements: too few to be worth starting */ };
enum { HINTED_BYTES = 384 };

/* The others that are taken together come from far apart. A core reads memory half as fast again from several long
 * streams as from one. Hints help only with narrow elements, of which fewer bytes are under way at once. */
typedef struct dot_group {
  int64_t row, others[STREAMS];
} dot_group;

#define EACH_STREAM UNROLLED(int j = 0; j < STREAMS; j++)
#define EACH_DOT EACH_STREAM UNROLLED(int r = 0; r < rows; r++)

/* Lanes of a, or from LANES up of b. */
INLINE vector shuffle(vector a, vector b, mask lanes) {
#ifdef __clang__
  vector v;
  EACH_LANE v[lane] = (lanes[lane] < LANES ? a : b)[lanes[lane] % LANES];
  return v;
#else
  return __builtin_shuffle(a, b, lanes);
#endif
}

/* Adds the lanes of each that are `distance` apart. Those of b land where a lane's number has that bit. */
INLINE vector add_pairs(vector a, vector b, int distance) {
  mask kept;
#pragma GCC unroll 16
  EACH_LANE kept[lane] = lane & distance ? lane + (int)LANES : lane;
  return shuffle(a, b, kept) + shuffle(a, b, kept ^ distance);
}

/* The sum of each one's lanes, in about half the steps that they would take apart. */
INLINE void add_up_streams(scalar totals[STREAMS], const vector sums[STREAMS]) {
  vector pairs[] = {add_pairs(sums[0], sums[1], 1), add_pairs(sums[2], sums[3], 1)};
  if (LANES > 2) pairs[0] = add_pairs(pairs[0], pairs[1], 2);
  UNROLLED(int distance = STREAMS; distance < LANES; distance *= 2) pairs[0] = add_pairs(pairs[0], pairs[0], distance);
  memcpy(totals, pairs, STREAMS * sizeof(scalar));
}

INLINE void store_dots(const ty_dots *d, const dot_group *g, int row, const vector sums[STREAMS]) {
  scalar totals[STREAMS], *out = (scalar *)d->out + (g->row + row) * d->out_stride;
  add_up_streams(totals, sums);
  EACH_STREAM out[g->others[j]] = totals[j];
}

#if IS_FLOAT && SCALAR_BITS == 32
#include "core/half.h"

/* Compilers split a widening load in two, so the instruction sets that have one are named. */
INLINE vector load_widened(const char *at, ty_dtype dtype) {
  if (dtype == TY_FLOAT32) return load((const scalar *)at);
#if VECTOR_BYTES == 64
  if (dtype == TY_INT8) return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)at)));
  __m256i halves = _mm256_loadu_si256((const void *)at);
  return dtype == TY_FLOAT16 ? (vector)_mm512_cvtph_ps(halves)
                             : (vector)_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16);
#elif VECTOR_BYTES == 32
  if (dtype == TY_INT8) return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)at)));
  __m128i halves = _mm_loadu_si128((const void *)at);
  return dtype == TY_FLOAT16 ? (vector)_mm256_cvtph_ps(halves)
                             : (vector)_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
#else
  vector v;
  EACH_LANE v[lane] = dtype == TY_INT8      ? (scalar)((const int8_t *)at)[lane]
                      : dtype == TY_FLOAT16 ? ty_float16_load(((const uint16_t *)at)[lane])
                                            : ty_bfloat16_load(((const uint16_t *)at)[lane]);
  return v;
#endif
}

INTERLEAVED OUTLINED void scaled_dots(const ty_dots *d, const dot_group *g) {
  const scalar *row = (const scalar *)d->row + g->row * d->row_stride;
  int64_t groups = d->depth / TY_SCALED_GROUP;
  vector sums[STREAMS] = {0};
  for (int64_t group = 0, i = 0; group < groups; group++, i += TY_SCALED_GROUP) {
    vector parts[STREAMS];
    UNROLLED(int k = 0; k < TY_SCALED_GROUP; k += LANES) EACH_STREAM {
      vector term =
          load(row + i + k) * load_widened((const char *)d->others + g->others[j] * d->stride + i + k, TY_INT8);
      parts[j] = k ? parts[j] + term : term;
    }
    EACH_STREAM sums[j] += parts[j] * d->scales[g->others[j] * groups + group];
  }
  store_dots(d, g, 0, sums);
}

static void dequantize(void *out, const int8_t *values, const float *scales, int64_t groups) {
  for (int64_t group = 0, i = 0; group < groups; group++, i += TY_SCALED_GROUP) {
    UNROLLED(int k = 0; k < TY_SCALED_GROUP; k += LANES)
    store((scalar *)out + i + k, load_widened((const char *)values + i + k, TY_INT8) * scales[group]);
  }
}
#else
#define load_widened(at, dtype) load((const scalar *)(at))
#endif

/* `dtype` and `rows` are constants. A lone row keeps two sums for each product, to have enough under way. Further rows
 * find the others in cache, so each of their groups fetches what one stream has next. */
INLINE void some_dots(const ty_dots *d, const dot_group *g, ty_dtype dtype, int rows) {
  const int64_t width = dtype == TY_FLOAT32 ? sizeof(scalar) : sizeof(uint16_t), depth = d->depth;
  const scalar *row[DOT_ROWS];
  const char *others[STREAMS], *ahead = (const char *)d->others;
  ahead += (g->others[g->row / DOT_ROWS % STREAMS] + 1) * d->stride * width;
  UNROLLED(int r = 0; r < rows; r++) row[r] = (const scalar *)d->row + (g->row + r) * d->row_stride;
  EACH_STREAM others[j] = (const char *)d->others + g->others[j] * d->stride * width;
  vector sums[DOT_ROWS][STREAMS] = {0};
  int64_t i = 0;
  for (; rows == 1 && i + 2 * LANES <= depth; i += 2 * LANES) {
    if (dtype != TY_FLOAT32) EACH_STREAM __builtin_prefetch(others[j] + i * width + HINTED_BYTES);
    EACH_STREAM UNROLLED(int k = 0; k < 2; k++) {
      sums[k][j] += load(row[0] + i + k * LANES) * load_widened(others[j] + (i + k * LANES) * width, dtype);
    }
  }
  if (rows == 1) EACH_STREAM sums[0][j] += sums[1][j];
  for (; i + LANES <= depth; i += LANES) {
    __builtin_prefetch(ahead + i * width, 0, 2);
    EACH_DOT sums[r][j] += load(row[r] + i) * load_widened(others[j] + i * width, dtype);
  }
  if (i < depth) {
    int64_t last = depth - LANES;
    mask is_new = lane_numbers() >= K(i - last);
    EACH_DOT sums[r][j] += pick(is_new, load(row[r] + last) * load_widened(others[j] + last * width, dtype), K(0));
  }
  UNROLLED(int r = 0; r < rows; r++) store_dots(d, g, r, sums[r]);
}

/* Gives how many rows it took. */
INLINE int64_t next_dots(const ty_dots *d, const dot_group *g, ty_dtype dtype) {
  int64_t rows = ty_min(DOT_ROWS, d->rows - g->row);
  if (rows == 1) some_dots(d, g, dtype, 1);
  else if (rows == 2) some_dots(d, g, dtype, 2);
  else some_dots(d, g, dtype, DOT_ROWS);
  return rows;
}

/* Where the others do not divide evenly, the last is taken more than once. */
static void dots(const ty_dots *d) {
  int64_t length = (d->count + STREAMS - 1) / STREAMS;
  bool is_long = length * ty_abs(d->stride) >= SHORT_STREAM;
  for (int64_t i = 0, step = is_long ? 1 : STREAMS, gap = is_long ? length : 1; i < length; i++) {
    dot_group g = {0};
    EACH_STREAM g.others[j] = ty_min(i * step + j * gap, d->count - 1);
    while (g.row < d->rows) {
#if IS_FLOAT && SCALAR_BITS == 32
      if (d->others_dtype == TY_INT8) scaled_dots(d, &g), g.row++;
      else if (d->others_dtype == TY_FLOAT16) g.row += next_dots(d, &g, TY_FLOAT16);
      else if (d->others_dtype == TY_BFLOAT16) g.row += next_dots(d, &g, TY_BFLOAT16);
      else
#endif
        g.row += next_dots(d, &g, TY_FLOAT32); /* which stands for the loop's own dtype */
    }
  }
}
