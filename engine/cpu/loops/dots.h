/* Dot products, for when there are too few rows to fill the tile. A large weight passes through once, so it is read in
 * the form in which it is stored. */

enum { DOTS_AT_ONCE = 4 };

#if IS_FLOAT && SCALAR_BITS == 32
#include "core/half.h"

INLINE scalar widened(const char *at, ty_dtype dtype) {
  if (dtype == TY_FLOAT32) return *(const float *)at;
  return dtype == TY_FLOAT16 ? ty_float16_load(*(const uint16_t *)at) : ty_bfloat16_load(*(const uint16_t *)at);
}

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
  EACH_LANE v[lane] =
      dtype == TY_INT8 ? (scalar)((const int8_t *)at)[lane] : widened(at + lane * sizeof(uint16_t), dtype);
  return v;
#endif
}

INLINE void some_scaled_dots(const ty_dots *d, int64_t first, int count) {
  const scalar *row = d->row;
  const char *others = (const char *)d->others + first * d->stride;
  int64_t groups = d->depth / TY_SCALED_GROUP;
  vector sums[DOTS_AT_ONCE] = {0};
  for (int64_t group = 0, i = 0; group < groups; group++, i += TY_SCALED_GROUP) {
    UNROLLED(int j = 0; j < count; j++) {
      const char *at = others + j * d->stride + i;
      __builtin_prefetch(at + DOTS_AT_ONCE * d->stride);
      vector sum = load(row + i) * load_widened(at, TY_INT8);
      UNROLLED(int k = LANES; k < TY_SCALED_GROUP; k += LANES) sum += load(row + i + k) * load_widened(at + k, TY_INT8);
      sums[j] += sum * d->scales[(first + j) * groups + group];
    }
  }
  UNROLLED(int j = 0; j < count; j++)((scalar *)d->out)[first + j] = lane_sum(sums[j]);
}

static void dequantize(void *out, const int8_t *values, const float *scales, int64_t groups) {
  for (int64_t group = 0, i = 0; group < groups; group++, i += TY_SCALED_GROUP) {
    UNROLLED(int k = 0; k < TY_SCALED_GROUP; k += LANES)
    store((scalar *)out + i + k, load_widened((const char *)values + i + k, TY_INT8) * scales[group]);
  }
}
#else
#define widened(at, dtype) (*(const scalar *)(at))
#define load_widened(at, dtype) load((const scalar *)(at))
#endif

/* The next few rows are fetched meanwhile: a short row ends before the processor has noticed it. */
INLINE void some_dots(const ty_dots *d, ty_dtype dtype, int64_t first, int count) {
  const int64_t width = dtype == TY_FLOAT16 || dtype == TY_BFLOAT16 ? sizeof(uint16_t) : sizeof(scalar);
  const int64_t stride = d->stride * width, depth = d->depth;
  const scalar *row = d->row;
  const char *others = (const char *)d->others + first * stride;
  vector even[DOTS_AT_ONCE] = {0}, odd[DOTS_AT_ONCE] = {0};
  int64_t i = 0;
  for (; i + 2 * LANES <= depth; i += 2 * LANES) {
    UNROLLED(int j = 0; j < count; j++) {
      const char *at = others + j * stride + i * width;
      __builtin_prefetch(at + DOTS_AT_ONCE * stride);
      even[j] += load(row + i) * load_widened(at, dtype);
      odd[j] += load(row + i + LANES) * load_widened(at + LANES * width, dtype);
    }
  }
  UNROLLED(int j = 0; j < count; j++) {
    scalar sum = lane_sum(even[j] + odd[j]);
    for (int64_t rest = i; rest < depth; rest++) sum += row[rest] * widened(others + j * stride + rest * width, dtype);
    ((scalar *)d->out)[first + j] = sum;
  }
}

#define ALL_DOTS(some, ...)                                                                                 \
  do {                                                                                                      \
    int64_t first = 0;                                                                                      \
    for (; first + DOTS_AT_ONCE <= d->count; first += DOTS_AT_ONCE) some(__VA_ARGS__, first, DOTS_AT_ONCE); \
    for (; first < d->count; first++) some(__VA_ARGS__, first, 1);                                          \
  } while (0)

static void dots(const ty_dots *d) {
#if IS_FLOAT && SCALAR_BITS == 32
  if (d->others_dtype == TY_INT8) ALL_DOTS(some_scaled_dots, d);
  else if (d->others_dtype == TY_FLOAT16) ALL_DOTS(some_dots, d, TY_FLOAT16);
  else if (d->others_dtype == TY_BFLOAT16) ALL_DOTS(some_dots, d, TY_BFLOAT16);
  else
#endif
    ALL_DOTS(some_dots, d, TY_FLOAT32); /* which stands for the loop's own dtype */
}
