/* The functions that the expressions in ops/elementwise.def may call, on vectors. A lane's result never depends on the
 * other lanes, so it is the same wherever an element falls. Including this hides the C library's scalar versions. */
#if IS_FLOAT
#include "cpu/loops/real.h"
#else

/* Each sets the `refusal` of the loop that it is used in. */
#define floor_div(a, b) integer_quotient(a, b, &refusal)
#define floor_mod(a, b) ((a) - (b)*integer_quotient(a, b, &refusal))
#define pow(a, b) integer_power(a, b, &refusal)
#define ALL_BITS (IS_BOOL ? K(1) : ~K(0))

INLINE vector greater(vector a, vector b) { return pick(a > b, a, b); }
INLINE vector lesser(vector a, vector b) { return pick(a < b, a, b); }

/* Rounds toward zero. Vectors cannot divide integers, but a float with bits to spare gives the same quotient. */
INLINE vector truncated_quotient(vector a, vector b) {
  if (sizeof(scalar) == sizeof(int64_t)) return a / b;
  scalar dividends[LANES], divisors[LANES];
  store(dividends, a), store(divisors, b);
#pragma omp simd
  EACH_LANE dividends[lane] =
      (scalar)(sizeof(scalar) <= 2 ? (scalar)((float)dividends[lane] / (float)divisors[lane])
                                   : (scalar)((double)dividends[lane] / (double)divisors[lane]));
  return load(dividends);
}

INLINE vector integer_quotient(vector a, vector b, const char **refusal) {
  if (any(b == K(0))) {
    *refusal = "integer division by zero";
    return a;
  }
  if (!IS_SIGNED) return truncated_quotient(a, b);
  mask negates = b == K(-1); /* dividing the least integer by -1 would trap */
  vector divisor = pick(negates, K(1), b), quotient = truncated_quotient(a, divisor);
  quotient += (vector)((quotient * divisor != a) & ((a ^ b) < K(0)));
  return pick(negates, -a, quotient);
}

INLINE vector integer_power(vector base, vector exponent, const char **refusal) {
  if (any(exponent < K(0))) {
    *refusal = "a negative power of an integer is not an integer; convert it with astype";
    return base;
  }
  vector power = K(1);
  for (; any(exponent != K(0)); exponent >>= 1, base *= base) power = pick((exponent & 1) != K(0), power * base, power);
  return power;
}

#endif
