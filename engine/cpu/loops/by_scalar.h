/* Faster ways for a few ops whose operands after the first are scalars. Each gives the bits that the op's own loop
 * would, and leaves the other cases to it. */

enum { SECOND_IS_SCALAR = 2, LAST_TWO_ARE_SCALARS = 6 };

#if IS_FLOAT

DEFINE_LOOP(cube, 1, (a * a) * a)
DEFINE_LOOP(power_of_a_half, 1, half_power(a))

static const char *power(void *out, const void *const operands[3], unsigned scalars, int64_t count) {
  const scalar *x = operands[0], *exponent = operands[1], one = 1;
  if (scalars != SECOND_IS_SCALAR) return loop_pow(out, operands, scalars, count);
  if (*exponent == 3) return cube(out, operands, 0, count);
  if (*exponent == 2) return loop_mul(out, (const void *[3]){x, x}, 0, count);
  if (*exponent == -1) return loop_div(out, (const void *[3]){&one, x}, 1, count);
  if (*exponent == 0.5) return power_of_a_half(out, operands, 0, count);
  return loop_pow(out, operands, scalars, count);
}

DEFINE_LOOP(bound_by_numbers, 3, lesser(c, greater(b, a)))

static const char *bound(void *out, const void *const operands[3], unsigned scalars, int64_t count) {
  bool has_numbers = scalars == LAST_TWO_ARE_SCALARS && *(const scalar *)operands[1] <= *(const scalar *)operands[2];
  return (has_numbers ? bound_by_numbers : loop_bound)(out, operands, scalars, count);
}

static void prefer_loops_by_scalar(ty_typed_loops *typed) {
  typed->element[TY_ELEMENT_pow] = power;
  typed->element[TY_ELEMENT_bound] = bound;
}

#else

/* An unsigned integer with a bit to spare for any positive scalar but a uint64, and one twice as wide. */
__extension__ typedef unsigned __int128 uint128;
#define BY_SIZE(up_to_two, four, eight) \
  __typeof__(_Generic((scalar_mask)0, int32_t : (four)0, int64_t : (eight)0, default : (up_to_two)0))
typedef BY_SIZE(uint16_t, uint32_t, uint64_t) natural;
typedef BY_SIZE(uint32_t, uint64_t, uint128) twice_natural;

/* Divides by a divisor above 1 as Granlund and Montgomery do in "Division by invariant integers using multiplication"
 * (1994). A negative number's quotient, rounded down, is the complement of its complement's. */
INLINE void divide(scalar *out, const scalar *x, scalar divisor, bool gives_rest, int64_t count) {
  enum { BITS = 8 * sizeof(natural) };
  int shift = sizeof(scalar) == 1 ? 0 : (63 - __builtin_clzll((uint64_t)divisor - 1)) & (BITS - 1);
  natural factor = (natural)(((twice_natural)1 << (BITS + shift)) / (natural)divisor + 1);
#pragma omp simd
  for (int64_t i = 0; i < count; i++) {
    scalar sign = IS_SIGNED ? (scalar)(x[i] >> (8 * sizeof(scalar) - 1)) : 0;
    natural high = (natural)((twice_natural)(natural)(x[i] ^ sign) * factor >> BITS);
    scalar quotient = (scalar)((scalar)(high >> shift) ^ sign);
    out[i] = (scalar)(gives_rest ? x[i] - quotient * divisor : quotient);
  }
}

INLINE bool has_plain_divisor(const void *const operands[3], unsigned scalars) {
  return scalars == SECOND_IS_SCALAR && *(const scalar *)operands[1] > 1;
}

static const char *quotients(void *out, const void *const operands[3], unsigned scalars, int64_t count) {
  if (!has_plain_divisor(operands, scalars)) return loop_floor_div(out, operands, scalars, count);
  divide(out, operands[0], *(const scalar *)operands[1], false, count);
  return NULL;
}

static const char *rests(void *out, const void *const operands[3], unsigned scalars, int64_t count) {
  if (!has_plain_divisor(operands, scalars)) return loop_mod(out, operands, scalars, count);
  divide(out, operands[0], *(const scalar *)operands[1], true, count);
  return NULL;
}

static void prefer_loops_by_scalar(ty_typed_loops *typed) {
  if (IS_BOOL || (!IS_SIGNED && sizeof(scalar) == sizeof(natural))) return;
  typed->element[TY_ELEMENT_floor_div] = quotients;
  typed->element[TY_ELEMENT_mod] = rests;
}

#endif
