/* Functions of float vectors: from SLEEF, but for the float32 ones that networks spend their time in. */
#include <sleef.h>

#if SCALAR_BITS == 32
#define BY_WIDTH(for_float32, for_float64) for_float32
#else
#define BY_WIDTH(for_float32, for_float64) for_float64
#endif

#if VECTOR_BYTES == 64
#define SLEEF(name, accuracy) BY_WIDTH(Sleef_##name##f16_##accuracy##avx512f, Sleef_##name##d8_##accuracy##avx512f)
#define X86(name) BY_WIDTH(_mm512_##name##_ps, _mm512_##name##_pd)
#elif VECTOR_BYTES == 32
#define SLEEF(name, accuracy) BY_WIDTH(Sleef_##name##f8_##accuracy##avx2, Sleef_##name##d4_##accuracy##avx2)
#define X86(name) BY_WIDTH(_mm256_##name##_ps, _mm256_##name##_pd)
#elif defined(__x86_64__)
#define SLEEF(name, accuracy) BY_WIDTH(Sleef_##name##f4_##accuracy##sse2, Sleef_##name##d2_##accuracy##sse2)
#define X86(name) BY_WIDTH(_mm_##name##_ps, _mm_##name##_pd)
#else
#define SLEEF(name, accuracy) BY_WIDTH(Sleef_##name##f4_##accuracy##advsimd, Sleef_##name##d2_##accuracy##advsimd)
#endif

/* Both give b if either is NaN. */
#ifdef X86
INLINE vector greater(vector a, vector b) { return X86(max)(a, b); }
INLINE vector lesser(vector a, vector b) { return X86(min)(a, b); }
#else
INLINE vector greater(vector a, vector b) { return pick(a > b, a, b); }
INLINE vector lesser(vector a, vector b) { return pick(a < b, a, b); }
#endif

/* The compiler has one instruction for each of these. */
#define LANEWISE(name)                                                                \
  INLINE vector vector_##name(vector x) {                                             \
    scalar lanes[LANES];                                                              \
    store(lanes, x);                                                                  \
    _Pragma("omp simd") EACH_LANE lanes[lane] = BY_WIDTH(name##f, name)(lanes[lane]); \
    return load(lanes);                                                               \
  }
LANEWISE(sqrt)
LANEWISE(floor)
LANEWISE(ceil)
LANEWISE(rint)

INLINE vector vector_fabs(vector x) { return (vector)((mask)x & ~(mask)K(-0.0)); }
INLINE vector with_sign_of(vector magnitude, vector x) { return (vector)((mask)magnitude | ((mask)x & (mask)K(-0.0))); }

#if SCALAR_BITS == 32
#include "cpu/loops/polynomials.h"
#else
#define vector_exp SLEEF(exp, u10)
#define exp_to_one SLEEF(exp, u10)
#define vector_log SLEEF(log, u10)
#define vector_tanh SLEEF(tanh, u10)
#define general_power SLEEF(pow, u10)
#define vector_erf SLEEF(erf, u10)
INLINE vector normal_cdf(vector x) { return K(0.5) * SLEEF(erfc, u15)(x * K(-M_SQRT1_2)); }
INLINE vector gelu(vector x) { return pick(x < K(-40), K(0), x * normal_cdf(x)); }
#endif

/* SLEEF's overflows near the top of the range, where adding 1 changes nothing. */
INLINE vector vector_log1p(vector x) {
  vector y = SLEEF(log1p, u10)(x);
  return any(x > K(1e30)) ? pick(x > K(1e30), vector_log(x), y) : y;
}

/* Unlike the square root, it is positive for -0 and -inf. */
INLINE vector half_power(vector x) { return vector_sqrt(pick(x == K(-INFINITY), K(INFINITY), x + 0)); }

/* The commonest exponents need no logarithm. */
INLINE vector vector_pow(vector x, vector exponent) {
  mask is_simple = exponent == K(2);
  vector simple = x * x;
  if (!any(~is_simple)) return simple;
  mask is_cube = exponent == K(3), is_first = exponent == K(1), is_inverse = exponent == K(-1);
  mask is_root = exponent == K(0.5);
  is_simple |= is_cube | is_first | is_inverse | is_root;
  simple = pick(is_first, x, pick(is_cube, simple * x, simple));
  if (any(is_inverse)) simple = pick(is_inverse, 1 / x, simple);
  if (any(is_root)) simple = pick(is_root, half_power(x), simple);
#if SCALAR_BITS == 32
  mask is_inverse_square = exponent == K(-2), is_inverse_root = exponent == K(-0.5);
  is_simple |= is_inverse_square | is_inverse_root;
  if (any(is_inverse_square)) simple = pick(is_inverse_square, inverse_square(x), simple);
  if (any(is_inverse_root)) simple = pick(is_inverse_root, refined_inverse_root(x, 1 / half_power(x)), simple);
#endif
  return any(~is_simple) ? pick(is_simple, simple, general_power(x, exponent)) : simple;
}

/* As Lua's % does. SLEEF's fmod is undefined where the quotient is huge. */
INLINE vector floor_mod(vector a, vector b) {
  vector rest = SLEEF(fmod, )(a, b);
  mask is_ordinary = (vector_fabs(a / b) < K(1e30)) & (vector_fabs(a) < K(1e30)) & (vector_fabs(b) < K(1e30));
  if (any(~is_ordinary)) EACH_LANE rest[lane] = BY_WIDTH(fmodf, fmod)(a[lane], b[lane]);
  return pick((rest != K(0)) & ((rest < K(0)) != (b < K(0))), rest + b, rest);
}

#define NEARLY_SUBNORMAL K(BY_WIDTH(0x1p-119, 0x1p-1015))
#define sqrt vector_sqrt
#define floor vector_floor
#define ceil vector_ceil
#define rint vector_rint
#define fabs vector_fabs
#define exp vector_exp
#define log vector_log
#define log1p vector_log1p
#define tanh vector_tanh
#define erf vector_erf
#define pow vector_pow
#define expm1 SLEEF(expm1, u10)
#define sin SLEEF(sin, u35)
#define cos SLEEF(cos, u35)
#define tan SLEEF(tan, u35)
#define atan2 SLEEF(atan2, u35)
