/* A loop for each row of ops/elementwise.def that computes in this dtype. */

/* An operand that is read at the offset i & reach: a scalar is spread over `spread` and has no reach. */
typedef struct operand {
  const scalar *data;
  int64_t reach;
} operand;

INLINE operand operand_at(const void *const operands[3], unsigned scalars, int index, scalar *spread) {
  if (!(scalars >> index & 1)) return (operand){operands[index], -1};
  store(spread, K(*(const scalar *)operands[index]));
  return (operand){spread, 0};
}

/* Runs the last few elements as one whole vector, padded with ones, which no op refuses. */
static const char *finish(ty_element_loop *loop, int arity, scalar *out, const void *const operands[3],
                          unsigned scalars, int64_t done, int64_t count) {
  scalar padded[3][LANES];
  for (int i = 0; i < arity; i++) {
    const scalar *data = operands[i];
    store(padded[i], scalars >> i & 1 ? K(*data) : K(1));
    if (!(scalars >> i & 1)) memcpy(padded[i], data + done, (size_t)(count - done) * sizeof(scalar));
  }
  const char *refusal = loop(padded[0], (const void *[]){padded[0], padded[1], padded[2]}, 0, LANES);
  memcpy(out + done, padded[0], (size_t)(count - done) * sizeof(scalar));
  return refusal;
}

#define DEFINE_LOOP(loop, arity, expression)                                                           \
  static const char *loop(void *out, const void *const operands[3], unsigned scalars, int64_t count) { \
    scalar spread[3][LANES];                                                                           \
    operand first = operand_at(operands, scalars, 0, spread[0]);                                       \
    operand second = (arity) > 1 ? operand_at(operands, scalars, 1, spread[1]) : first;                \
    operand third = (arity) > 2 ? operand_at(operands, scalars, 2, spread[2]) : first;                 \
    const char *refusal = NULL;                                                                        \
    int64_t i = 0;                                                                                     \
    for (; i + LANES <= count; i += LANES) {                                                           \
      __attribute__((unused)) vector a = load(first.data + (i & first.reach)),                         \
                                     b = load(second.data + (i & second.reach)),                       \
                                     c = load(third.data + (i & third.reach));                         \
      vector y = expression;                                                                           \
      store((scalar *)out + i, IS_BOOL ? pick(y != K(0), K(1), K(0)) : y);                             \
    }                                                                                                  \
    return i < count && !refusal ? finish(loop, arity, out, operands, scalars, i, count) : refusal;    \
  }

#define LOOP(name, arity, expression) DEFINE_LOOP(loop##name, arity, expression)
#include "cpu/loops/element_rows.h"
#undef LOOP

static void fill_elements(ty_typed_loops *typed) {
#define LOOP(name, arity, expression) typed->element[TY_ELEMENT##name] = loop##name;
#include "cpu/loops/element_rows.h"
}
