/* Conversions between dtypes. Integers wrap; a float saturates on its way to an integer, and NaN gives 0. */
#include "core/half.h"
#include "cpu/loops/isa.h"

#define IS_REAL(type) ((type)0.5 != 0)
#define MOST(type) ((type)((type)-1 > 0 ? UINT64_MAX : UINT64_MAX >> (65 - 8 * sizeof(type))))
#define LEAST(type) ((type)((type)-1 > 0 ? 0 : -1 - (int64_t)MOST(type)))

#define SATURATED(from, to, x) \
  ((x) != (x) ? 0 : (x) <= (from)LEAST(to) ? LEAST(to) : (x) >= (from)MOST(to) ? MOST(to) : (to)(x))

#define DEFINE_LOOP(name, from, to, expression)                                          \
  __attribute__((noinline)) static void name(void *out, const void *in, int64_t count) { \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                            \
      from x = ((const from *)in)[i];                                                    \
      ((to *)out)[i] = (to)(expression);                                                 \
    }                                                                                    \
  }

/* The preprocessor cannot run through one list inside itself, so the targets and the sources each have their own. */
/* clang-format off */
#define TARGETS(X, ...) \
  X(FLOAT32, float, __VA_ARGS__) X(FLOAT64, double, __VA_ARGS__) X(INT8, int8_t, __VA_ARGS__) \
  X(INT16, int16_t, __VA_ARGS__) X(INT32, int32_t, __VA_ARGS__) X(INT64, int64_t, __VA_ARGS__) \
  X(UINT8, uint8_t, __VA_ARGS__) X(UINT16, uint16_t, __VA_ARGS__) X(UINT32, uint32_t, __VA_ARGS__) \
  X(UINT64, uint64_t, __VA_ARGS__) X(BOOL, uint8_t, __VA_ARGS__)
#define PAIRS(X) \
  TARGETS(X, FLOAT32, float) TARGETS(X, FLOAT64, double) TARGETS(X, INT8, int8_t) TARGETS(X, INT16, int16_t) \
  TARGETS(X, INT32, int32_t) TARGETS(X, INT64, int64_t) TARGETS(X, UINT8, uint8_t) TARGETS(X, UINT16, uint16_t) \
  TARGETS(X, UINT32, uint32_t) TARGETS(X, UINT64, uint64_t) TARGETS(X, BOOL, uint8_t)
/* clang-format on */

enum { CLAMPED_AT_ONCE = 256 };

/* A float holds the limits of a narrower integer exactly, so it can be clamped first. Kept apart from the conversion,
 * that is a few steps on whole vectors. */
#define DEFINE_CLAMP(real)                                                                                     \
  __attribute__((noinline)) static void clamp_##real(void *out, const void *in, int64_t count, real least,     \
                                                     real most) {                                              \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                                  \
      real x = ((const real *)in)[i], raised = x > least ? x : least, bounded = raised < most ? raised : most; \
      ((real *)out)[i] = x == x ? bounded : 0;                                                                 \
    }                                                                                                          \
  }
DEFINE_CLAMP(float)
DEFINE_CLAMP(double)

__attribute__((noinline)) static void convert_clamped(ty_convert_loop *cast, char *out, size_t out_width,
                                                      const char *in, size_t in_width, int64_t count, double least,
                                                      double most) {
  double clamped[CLAMPED_AT_ONCE];
  for (; count > 0; count -= CLAMPED_AT_ONCE, out += CLAMPED_AT_ONCE * out_width, in += CLAMPED_AT_ONCE * in_width) {
    int64_t some = ty_min(count, CLAMPED_AT_ONCE);
    if (in_width == sizeof(float)) clamp_float(clamped, in, some, (float)least, (float)most);
    else clamp_double(clamped, in, some, least, most);
    cast(out, clamped, some);
  }
}

#define SATURATES(from, to, target) (IS_REAL(from) && !IS_REAL(to) && (target) != TY_BOOL)
#define CLAMPS(from, to, target) (SATURATES(from, to, target) && sizeof(to) < sizeof(from))
#define DEFINE_PAIR(target, to, source, from)                                                                   \
  DEFINE_LOOP(source##_to_##target, from, to,                                                                   \
              TY_##target == TY_BOOL                                               ? (to)(x != 0)               \
              : SATURATES(from, to, TY_##target) && !CLAMPS(from, to, TY_##target) ? (to)SATURATED(from, to, x) \
                                                                                   : (to)x)                     \
  static void source##_clamped_to_##target(void *out, const void *in, int64_t count) {                          \
    convert_clamped(source##_to_##target, out, sizeof(to), in, sizeof(from), count, (double)LEAST(to),          \
                    (double)MOST(to));                                                                          \
  }
PAIRS(DEFINE_PAIR)

DEFINE_LOOP(widen_bfloat16, uint16_t, float, ty_bfloat16_load(x))
DEFINE_LOOP(round_to_bfloat16, float, uint16_t, ty_bfloat16_round(x))
DEFINE_LOOP(widen_float16_by_hand, uint16_t, float, ty_float16_load(x))
DEFINE_LOOP(round_to_float16_by_hand, float, uint16_t, ty_float16_round(x))

static void widen_float16(void *out, const void *in, int64_t count) {
  int64_t i = 0;
#ifdef __F16C__
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps((float *)out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const uint16_t *)in + i))));
#endif
  widen_float16_by_hand((float *)out + i, (const uint16_t *)in + i, count - i);
}

static void round_to_float16(void *out, const void *in, int64_t count) {
  int64_t i = 0;
#ifdef __F16C__
  for (; i + 8 <= count; i += 8)
    _mm_storeu_si128((void *)((uint16_t *)out + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps((const float *)in + i), _MM_FROUND_TO_NEAREST_INT));
#endif
  round_to_float16_by_hand((uint16_t *)out + i, (const float *)in + i, count - i);
}

/* The processor gives the least int32 for NaN and for whatever is out of range. */
static void saturate_to_int32(void *out, const void *in, int64_t count) {
  int64_t i = 0;
#ifdef __AVX2__
  for (; i + 8 <= count; i += 8) {
    __m256 x = _mm256_loadu_ps((const float *)in + i), is_number = _mm256_cmp_ps(x, x, _CMP_ORD_Q);
    __m256 is_above = _mm256_cmp_ps(x, _mm256_set1_ps(0x1p31F), _CMP_GE_OQ);
    _mm256_storeu_si256((void *)((int32_t *)out + i),
                        (_mm256_cvttps_epi32(x) ^ (__m256i)is_above) & (__m256i)is_number);
  }
#endif
  FLOAT32_to_INT32((int32_t *)out + i, (const float *)in + i, count - i);
}

/* Packing saturates, and makes that least int32 a 0. */
static void saturate_to_uint8(void *out, const void *in, int64_t count) {
  int64_t i = 0;
#ifdef __AVX2__
  for (; i + 32 <= count; i += 32) {
    __m256i whole[4];
    for (int64_t k = 0; k < 4; k++)
      whole[k] =
          _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(255), _mm256_loadu_ps((const float *)in + i + 8 * k)));
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
    _mm256_storeu_si256((void *)((uint8_t *)out + i),
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
#endif
  FLOAT32_clamped_to_UINT8((uint8_t *)out + i, (const float *)in + i, count - i);
}

/* Few processors turn a vector of floats into int64, but most floats that are converted fit int32. */
static void by_way_of_int32(ty_convert_loop *to_int32, ty_convert_loop *to_int64, int64_t *out, const char *in,
                            int64_t in_width, int64_t count) {
  for (int64_t first = 0; first < count; first += CLAMPED_AT_ONCE) {
    int32_t narrow[CLAMPED_AT_ONCE], at_limits = 0;
    int64_t some = ty_min(count - first, CLAMPED_AT_ONCE);
    to_int32(narrow, in + first * in_width, some);
    for (int64_t i = 0; i < some; i++) at_limits |= (narrow[i] == INT32_MIN) | (narrow[i] == INT32_MAX);
    if (at_limits) to_int64(out + first, in + first * in_width, some);
    else INT32_to_INT64(out + first, narrow, some);
  }
}

static void float_to_int64(void *out, const void *in, int64_t count) {
  by_way_of_int32(saturate_to_int32, FLOAT32_to_INT64, out, in, sizeof(float), count);
}

static void double_to_int64(void *out, const void *in, int64_t count) {
  by_way_of_int32(FLOAT64_clamped_to_INT32, FLOAT64_to_INT64, out, in, sizeof(double), count);
}

/* The signed dtype of the same width, for an integer or bool. */
INLINE ty_dtype with_sign(ty_dtype dtype) {
  if (dtype == TY_UINT8 || dtype == TY_BOOL) return TY_INT8;
  return dtype == TY_UINT16 ? TY_INT16 : dtype == TY_UINT32 ? TY_INT32 : dtype == TY_UINT64 ? TY_INT64 : dtype;
}

/* An integer's sign matters only where it is widened or becomes a float, and a target's only where it saturates. */
INLINE ty_dtype like_source(ty_dtype source, bool sign_matters) {
  return !sign_matters ? with_sign(source) : source == TY_BOOL ? TY_UINT8 : source;
}

INLINE ty_dtype like_target(ty_dtype target, bool is_from_float) {
  return is_from_float || target == TY_BOOL ? target : with_sign(target);
}

#define LIKE_SOURCE(to, source, from) like_source(TY_##source, IS_REAL(to) || sizeof(to) > sizeof(from))
#define LIKE_TARGET(target, from) like_target(TY_##target, IS_REAL(from))

/* Pairs that give the same bits share a loop, and the compiler drops the others. */
FILL(convert) {
#define SET_PAIR(target, to, source, from)                                                      \
  if (LIKE_SOURCE(to, source, from) == TY_##source && LIKE_TARGET(target, from) == TY_##target) \
    loops->convert[TY_##source][TY_##target] =                                                  \
        CLAMPS(from, to, TY_##target) ? source##_clamped_to_##target : source##_to_##target;
#define SHARE_PAIR(target, to, source, from) \
  loops->convert[TY_##source][TY_##target] = loops->convert[LIKE_SOURCE(to, source, from)][LIKE_TARGET(target, from)];
  PAIRS(SET_PAIR)
  PAIRS(SHARE_PAIR)
  loops->convert[TY_FLOAT32][TY_UINT8] = saturate_to_uint8;
  loops->convert[TY_FLOAT32][TY_INT32] = saturate_to_int32;
  loops->convert[TY_FLOAT32][TY_INT64] = float_to_int64;
  loops->convert[TY_FLOAT64][TY_INT64] = double_to_int64;
  loops->convert[TY_FLOAT16][TY_FLOAT32] = widen_float16;
  loops->convert[TY_FLOAT32][TY_FLOAT16] = round_to_float16;
  loops->convert[TY_BFLOAT16][TY_FLOAT32] = widen_bfloat16;
  loops->convert[TY_FLOAT32][TY_BFLOAT16] = round_to_bfloat16;
  loops->convert[TY_FLOAT16][TY_FLOAT16] = loops->convert[TY_BFLOAT16][TY_BFLOAT16] = INT16_to_INT16;
}
