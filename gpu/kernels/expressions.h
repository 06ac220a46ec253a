/* The words of the op table's expressions, for a step that computes in the type T. The language has no templates, so
 * each is written for any T and the compiler drops the branches that are not for it. */

#define K(constant) ((T)(constant))
#define pick(condition, if_true, if_false) ((condition) ? (T)(if_true) : (T)(if_false))
#define NEARLY_SUBNORMAL K(sizeof(T) == sizeof(float) ? 0x1p-119 : 0x1p-1015)

#define floor(a) MATH(T, floor, a)
#define ceil(a) MATH(T, ceil, a)
#define rint(a) MATH(T, rint, a)
#define fabs(a) MATH(T, fabs, a)
#define exp(a) MATH(T, exp, a)
#define expm1(a) MATH(T, expm1, a)
#define log(a) MATH(T, log, a)
#define log1p(a) MATH(T, log1p, a)
#define sqrt(a) MATH(T, sqrt, a)
#define sin(a) MATH(T, sin, a)
#define cos(a) MATH(T, cos, a)
#define tan(a) MATH(T, tan, a)
#define atan2(a, b) MATH(T, atan2, a, b)
#define tanh(a) MATH(T, tanh, a)
#define erf(a) MATH(T, erf, a)
#define normal_cdf(a) MATH(T, normcdf, a)
#define gelu(a) pick(a < K(-40), K(0), a * normal_cdf(a))

FUNCTION int64_t signed_quotient(int64_t a, int64_t b) {
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a ^ b) < 0);
}

FUNCTION uint64_t integer_quotient(uint64_t a, uint64_t b, int is_signed, gpu_reporter zero_divisor) {
  if (b != 0) return is_signed ? (uint64_t)signed_quotient((int64_t)a, (int64_t)b) : a / b;
  report(zero_divisor);
  return 0;
}

FUNCTION uint64_t integer_power(uint64_t base, uint64_t exponent, int is_signed, gpu_reporter negative_power) {
  uint64_t power = 1;
  if (is_signed && (int64_t)exponent < 0) report(negative_power);
  else
    for (; exponent; exponent >>= 1, base *= base) power *= exponent & 1 ? base : 1;
  return power;
}

#define DEFINE_REMAINDER(type)                                   \
  FUNCTION type type##_remainder(type a, type b) {               \
    type rest = MATH(type, fmod, a, b);                          \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest; \
  }
DEFINE_REMAINDER(float)
DEFINE_REMAINDER(double)

#define QUOTIENT(a, b) integer_quotient((uint64_t)(a), (uint64_t)(b), IS_SIGNED(T), p.zero_divisor)
#define floor_div(a, b) ((T)QUOTIENT(a, b))
#define floor_mod(a, b)                                                             \
  (!IS_REAL(T)                  ? (T)((uint64_t)(a) - (uint64_t)(b)*QUOTIENT(a, b)) \
   : sizeof(T) == sizeof(float) ? (T)float_remainder((float)(a), (float)(b))        \
                                : (T)double_remainder((double)(a), (double)(b)))
#define pow(a, b)                                                                                                \
  (!IS_REAL(T)                  ? (T)integer_power((uint64_t)(a), (uint64_t)(b), IS_SIGNED(T), p.negative_power) \
   : sizeof(T) == sizeof(float) ? (T)powf((float)(a), (float)(b))                                                \
                                : (T)(pow)((double)(a), (double)(b)))
