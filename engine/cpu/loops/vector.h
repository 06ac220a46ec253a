/* A vector of `scalar`, in the compiler's vector extensions. Comparing two gives a mask: all ones where true. */
#include "cpu/loops/isa.h"

#include <math.h>

typedef scalar vector __attribute__((vector_size(VECTOR_BYTES)));
typedef scalar_mask mask __attribute__((vector_size(VECTOR_BYTES)));

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(scalar)))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

/* Subtracting zero changes nothing, not even the sign of a zero, so only the broadcast remains. */
#define K(value) ((scalar)(value) - (vector){0})

#define is_nan(x) (IS_FLOAT && __builtin_isnan((double)(x)))

INLINE vector load(const scalar *from) {
  vector v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(scalar *to, vector v) { memcpy(to, &v, sizeof v); }

/* The first `count` lanes, with `filler` in the rest. */
INLINE vector load_some(const scalar *from, int64_t count, scalar filler) {
  vector v = K(filler);
  EACH_LANE if (lane < count) v[lane] = from[lane];
  return v;
}

INLINE void store_some(scalar *to, vector v, int64_t count) { EACH_LANE if (lane < count) to[lane] = v[lane]; }

INLINE vector lane_numbers(void) {
  vector numbers;
  EACH_LANE numbers[lane] = (scalar)lane;
  return numbers;
}

INLINE vector pick(mask condition, vector a, vector b) {
  return (vector)((condition & (mask)a) | (~condition & (mask)b));
}

INLINE mask nan_lanes(vector v) {
  vector same = v;
  return v != same;
}

/* A bit for each byte of a mask. FIRST_BYTES keeps one for each lane. */
#define FIRST_BYTES (UINT64_MAX / ((1U << sizeof(scalar)) - 1))
INLINE uint64_t byte_bits(mask condition) {
#if VECTOR_BYTES == 64
  return _mm512_movepi8_mask((__m512i)condition);
#elif VECTOR_BYTES == 32
  return (uint32_t)_mm256_movemask_epi8((__m256i)condition);
#else
  uint64_t words[2];
  memcpy(words, &condition, sizeof words);
  for (int i = 0; i < 2; i++) words[i] = (words[i] & 0x8080808080808080) * 0x0002040810204081 >> 56;
  return words[0] | words[1] << 8;
#endif
}

INLINE int64_t first_lane(uint64_t bits) { return (int64_t)((size_t)__builtin_ctzll(bits) / sizeof(scalar)); }

INLINE bool any(mask condition) {
#if VECTOR_BYTES == 32
  return !_mm256_testz_si256((__m256i)condition, (__m256i)condition);
#else
  uint64_t words[VECTOR_BYTES / 8], merged = 0;
  memcpy(words, &condition, sizeof words);
  for (int i = 0; i < VECTOR_BYTES / 8; i++) merged |= words[i];
  return merged != 0;
#endif
}

INLINE scalar lane_sum(vector v) {
#pragma GCC unroll 8
  for (int half = LANES / 2; half; half /= 2) {
    vector other;
#pragma GCC unroll 64
    EACH_LANE other[lane] = v[lane ^ half];
    v += other;
  }
  return v[0];
}
