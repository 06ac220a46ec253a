/* A loop for each row of ops/elementwise.def that computes in this dtype. */

enum { AT_ONCE = IS_FLOAT ? 2 : 1, STEP = AT_ONCE * LANES };

/* An operand that is read at the offset i & reach: a scalar is spread over `spread` and has no reach. */
typedef struct operand {
  const scalar *data;
  int64_t reach;
} operand;

INLINE operand operand_at(const void *const operands[3], unsigned scalars, int index, scalar *spread, int vectors) {
  if (!(scalars >> index & 1)) return (operand){operands[index], -1};
  for (int v = 0; v < vectors; v++) store(spread + v * LANES, K(*(const scalar *)operands[index]));
  return (operand){spread, 0};
}

INLINE vector vector_at(operand from, int64_t i, int v) { return load(from.data + (i & from.reach) + v * LANES); }

/* Runs the last few elements as one whole step, padded with ones, which no op refuses. */
static const char *finish(ty_element_loop *loop, int arity, scalar *out, const void *const operands[3],
                          unsigned scalars, int64_t done, int64_t count) {
  scalar padded[3][STEP];
  for (int i = 0; i < arity; i++) {
    const scalar *data = operands[i];
    for (int v = 0; v < AT_ONCE; v++) store(padded[i] + v * LANES, scalars >> i & 1 ? K(*data) : K(1));
    if (!(scalars >> i & 1)) memcpy(padded[i], data + done, (size_t)(count - done) * sizeof(scalar));
  }
  const char *refusal = loop(padded[0], (const void *[]){padded[0], padded[1], padded[2]}, 0, STEP);
  memcpy(out + done, padded[0], (size_t)(count - done) * sizeof(scalar));
  return refusal;
}

/* Two vectors at a time give a long chain of dependent steps something to overlap with. */
#define DEFINE_LOOP(loop, arity, expression)                                                           \
  static const char *loop(void *out, const void *const operands[3], unsigned scalars, int64_t count) { \
    scalar spread[3][STEP];                                                                            \
    operand first = operand_at(operands, scalars, 0, spread[0], AT_ONCE);                              \
    operand second = (arity) > 1 ? operand_at(operands, scalars, 1, spread[1], AT_ONCE) : first;       \
    operand third = (arity) > 2 ? operand_at(operands, scalars, 2, spread[2], AT_ONCE) : first;        \
    const char *refusal = NULL;                                                                        \
    int64_t i = 0;                                                                                     \
    for (; i + STEP <= count; i += STEP) {                                                             \
      vector y[AT_ONCE];                                                                               \
      _Pragma("GCC unroll 2") for (int v = 0; v < AT_ONCE; v++) {                                      \
        __attribute__((unused)) vector a = vector_at(first, i, v), b = vector_at(second, i, v),        \
                                       c = vector_at(third, i, v);                                     \
        y[v] = expression;                                                                             \
      }                                                                                                \
      for (int v = 0; v < AT_ONCE; v++)                                                                \
        store((scalar *)out + i + v * LANES, IS_BOOL ? pick(y[v] != K(0), K(1), K(0)) : y[v]);         \
    }                                                                                                  \
    return i < count && !refusal ? finish(loop, arity, out, operands, scalars, i, count) : refusal;    \
  }

#define LOOP(name, arity, expression) INTERLEAVED DEFINE_LOOP(loop##name, arity, expression)
#define TEST_LOOP(...)
#include "cpu/loops/element_rows.h"

/* Tests some elements in their own dtype, and narrows the answers. */
__attribute__((noinline, unused)) static const char *
finish_test(ty_element_loop *loop, uint8_t *out, const void *const operands[3], unsigned scalars, int64_t count) {
  scalar answers[VECTOR_BYTES];
  loop(answers, operands, scalars, count);
  for (int64_t i = 0; i < count; i++) out[i] = answers[i] != 0;
  return NULL;
}

/* Each step fills a vector of bytes. The last one overlaps, which is safe because `out` is narrower than an operand. */
#define DEFINE_TEST(name, arity, expression)                                                                 \
  static const char *test##name(void *out, const void *const operands[3], unsigned scalars, int64_t count) { \
    if (count < VECTOR_BYTES) return finish_test(loop##name, out, operands, scalars, count);                 \
    scalar spread[2][VECTOR_BYTES];                                                                          \
    operand first = operand_at(operands, scalars, 0, spread[0], sizeof(scalar));                             \
    operand second = (arity) > 1 ? operand_at(operands, scalars, 1, spread[1], sizeof(scalar)) : first;      \
    for (int64_t next = 0; next < count; next += VECTOR_BYTES) {                                             \
      int64_t i = ty_min(next, count - VECTOR_BYTES);                                                        \
      mask answers[sizeof(scalar)];                                                                          \
      _Pragma("GCC unroll 8") for (int v = 0; v < (int)sizeof(scalar); v++) {                                \
        __attribute__((unused)) vector a = vector_at(first, i, v), b = vector_at(second, i, v);              \
        answers[v] = expression;                                                                             \
      }                                                                                                      \
      store_as_bytes((uint8_t *)out + i, answers);                                                           \
    }                                                                                                        \
    return NULL;                                                                                             \
  }

INLINE void store_as_bytes(uint8_t *out, const mask *answers) {
  scalar_mask lanes[VECTOR_BYTES];
  memcpy(lanes, answers, sizeof lanes);
#pragma omp simd
  for (int i = 0; i < VECTOR_BYTES; i++) out[i] = (uint8_t)lanes[i] & 1;
}

#define LOOP(...)
#define TEST_LOOP DEFINE_TEST
#include "cpu/loops/element_rows.h"

#include "cpu/loops/by_scalar.h"

static void fill_elements(ty_typed_loops *typed) {
#define OWN(name, loop) (BORROWS_SIGNLESS && ignores_sign(TY_ELEMENT##name) ? NULL : (loop))
#define LOOP(name, ...) typed->element[TY_ELEMENT##name] = OWN(name, loop##name);
#define TEST_LOOP(name, ...) typed->test[TY_ELEMENT##name] = OWN(name, sizeof(scalar) == 1 ? loop##name : test##name);
#include "cpu/loops/element_rows.h"
  prefer_loops_by_scalar(typed);
}
