/* float32 functions as minimax polynomials. spec/cpu/accuracy_spec.lua holds them to the bounds in docs/numbers.md. */

#define POLYNOMIAL(x, ...) horner(x, TY_LIST(const float, __VA_ARGS__))

/* The highest power comes first. */
INLINE vector horner(vector x, const float *coefficients, int count) {
  vector sum = K(coefficients[0]);
#pragma GCC unroll 16
  for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
  return sum;
}

/* An even count of coefficients, two at a time. It costs one more product, and halves the chain of dependent steps. */
#define PAIRED_POLYNOMIAL(x, ...) horner_by_pairs(x, TY_LIST(const float, __VA_ARGS__))
INLINE vector horner_by_pairs(vector x, const float *coefficients, int count) {
  vector sum = horner(x, coefficients, 2);
#pragma GCC unroll 8
  for (int i = 2; i < count; i += 2) sum = sum * (x * x) + horner(x, coefficients + i, 2);
  return sum;
}

typedef uint32_t bit_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Adding this rounds a small float to an integer, which is then in the low bits along with the exponent's bias. */
#define ROUNDER K(0x1.8p23F + 127)

INLINE vector power_of_two(bit_vector biased_exponent) { return (vector)(biased_exponent << 23); }

/* ln 2 in two parts, the first of which has few enough bits that its multiples are exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

INLINE vector vector_exp(vector x) {
  x = lesser(K(89), greater(K(-104), x));
  vector rounded = x * K(M_LOG2E) + ROUNDER, n = rounded - ROUNDER, r = x - n * LN2_HIGH - n * LN2_LOW;
  vector y = POLYNOMIAL(r, 0.00138146151F, 0.00836871006F, 0.041668389F, 0.166665211F, 0.49999994F, 1, 1);
  /* Two factors reach the subnormals and the top of the range, which one cannot. */
  mask whole = (mask)((bit_vector)rounded - (bit_vector)ROUNDER), half = whole >> 1;
  return y * power_of_two((bit_vector)(half + 127)) * power_of_two((bit_vector)(whole - half + 127));
}

/* factor * 2^(x * scale) for a product from -127, where it is exactly 0, to 0. */
INLINE vector exp2_in_range(vector factor, vector x, float scale) {
  vector rounded = x * scale + ROUNDER, r = x * scale - (rounded - ROUNDER);
  return POLYNOMIAL(r, 0.00132647296F, 0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1) *
         (factor * power_of_two((bit_vector)rounded));
}

/* exp(x) for x at most 0, in fewer steps than vector_exp. */
INLINE vector exp_to_one(vector x) { return exp2_in_range(K(1), greater(K(-127 / (float)M_LOG2E), x), (float)M_LOG2E); }

INLINE vector vector_log(vector x) {
  mask is_subnormal = x < K(0x1p-126F);
  bit_vector from_root = (bit_vector)pick(is_subnormal, x * 0x1p24F, x) - (bit_vector)K(M_SQRT1_2);
  vector n = __builtin_convertvector(((mask)from_root >> 23) - (is_subnormal & 24), vector);
  vector f = (vector)((from_root & 0x7fffff) + (bit_vector)K(M_SQRT1_2)) - 1;
  vector tail = POLYNOMIAL(f, -0.0763450935F, 0.127615944F, -0.131601855F, 0.142017558F, -0.166233569F, 0.200012267F,
                           -0.250008196F, 0.333333313F, -0.5F);
  vector y = n * LN2_HIGH + (f + (f * f * tail + n * LN2_LOW));
  return pick((x > K(0)) & (x < K(INFINITY)), y, pick(x == K(0), K(-INFINITY), pick(x < K(0), K(NAN), x)));
}

typedef double double_vector __attribute__((vector_size(2 * VECTOR_BYTES)));
#define DOUBLED(x) __builtin_convertvector(x, double_vector)

/* x^y for a positive, normal x, as 2^(y log2 x) by Taylor's series in float64, so that it rounds once. It holds where
 * `exponent`, which it sets to about log2 of the result, is within the range of normal floats. */
INLINE vector positive_power(vector x, vector y, vector *exponent) {
  bit_vector from_root = (bit_vector)x - (bit_vector)K(M_SQRT1_2);
  double_vector fraction = DOUBLED((vector)((from_root & 0x7fffff) + (bit_vector)K(M_SQRT1_2)));
  double_vector s = (fraction - 1) / (fraction + 1), z = s * s;
  double_vector atanh = s * (1 + z * (1. / 3 + z * (1. / 5 + z * (1. / 7 + z * (1. / 9 + z * (1. / 11))))));
  double_vector t = DOUBLED(y) * (DOUBLED((mask)from_root >> 23) + atanh * (2 * M_LOG2E));
  *exponent = __builtin_convertvector(t, vector);
  vector rounded = *exponent + ROUNDER;
  double_vector r = (t - DOUBLED(rounded - ROUNDER)) * M_LN2, r2 = r * r;
  double_vector even = 1 + r2 * (1. / 2 + r2 * (1. / 24 + r2 * (1. / 720 + r2 * (1. / 40320))));
  double_vector odd = 1 + r2 * (1. / 6 + r2 * (1. / 120 + r2 * (1. / 5040)));
  return __builtin_convertvector(even + r * odd, vector) * power_of_two((bit_vector)rounded);
}

/* These two powers also work in float64, so that they round once. */
INLINE vector inverse_square(vector x) { return __builtin_convertvector(1 / (DOUBLED(x) * DOUBLED(x)), vector); }

/* A step of Newton's method, which gives NaN where the guess is 0 or infinite. */
INLINE vector refined_inverse_root(vector x, vector guess) {
  double_vector root = DOUBLED(guess);
  vector better = __builtin_convertvector(root * (1.5 - 0.5 * DOUBLED(x) * root * root), vector);
  return pick(better > K(0), better, guess);
}

/* SLEEF takes what is infinite, subnormal or NaN. */
INLINE vector general_power(vector x, vector y) {
  vector size = vector_fabs(x), exponent, power = positive_power(size, y, &exponent);
  mask in_range = (size >= K(0x1p-126F)) & (size < K(INFINITY)) & (vector_fabs(exponent) < K(125));
  mask is_ordinary = in_range & (x > K(0));
  if (!any(~is_ordinary)) return power;
  mask is_whole = vector_rint(y) == y, is_odd = is_whole & (vector_rint(y * 0.5F) * 2 != y);
  mask vanishes = (x == K(0)) & (y > K(0));
  is_ordinary |= vanishes | in_range;
  power = with_sign_of(pick(vanishes, K(0), power), pick(is_odd, x, K(0)));
  power = pick((x < K(0)) & ~is_whole, K(NAN), power);
  return any(~is_ordinary) ? pick(is_ordinary, power, SLEEF(pow, u10)(x, y)) : power;
}

INLINE vector vector_tanh(vector x) {
  vector size = vector_fabs(x), square = x * x, decay = exp_to_one(size * -2);
  vector near =
      size +
      size * square * POLYNOMIAL(square, -0.00589515176F, 0.0207959674F, -0.0537838303F, 0.133319244F, -0.333332986F);
  return with_sign_of(pick(size < K(0.6), near, (1 - decay) / (1 + decay)), x);
}

/* The normal distribution's mass beyond t, times a factor, for t up to TAIL_END, where it is 0. Its logarithm is nearly
 * a parabola. */
#define TAIL_END K(10.33)
INLINE vector normal_tail(vector factor, vector t) {
  vector slope = PAIRED_POLYNOMIAL(t, -2.08550114e-06F, 3.09349416e-05F, -0.000148945008F, -0.000219009133F,
                                   0.00715904357F, -0.0525533184F, -0.459192723F, -1.1511066F);
  return exp2_in_range(factor, slope * t - 1, 1);
}

INLINE vector normal_cdf(vector x) {
  vector tail = normal_tail(K(1), lesser(TAIL_END, vector_fabs(x)));
  return pick(x < K(0), tail, 1 - tail);
}

INLINE vector gelu(vector x) {
  vector t = lesser(TAIL_END, vector_fabs(x));
  return greater(K(0), x) - normal_tail(t, t);
}

INLINE vector vector_erf(vector x) {
  vector size = vector_fabs(x);
  vector near = size * POLYNOMIAL(x * x, -0.000609035604F, 0.00501196226F, -0.0267789084F, 0.112821408F, -0.376125246F,
                                  1.12837911F);
  return with_sign_of(pick(size < K(0.9), near, 1 - normal_tail(K(2), lesser(TAIL_END, size * K(M_SQRT2)))), x);
}
