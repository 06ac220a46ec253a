/* Expands LOOP(_name, arity, expression) for each elementwise op that computes in this dtype, and TEST_LOOP too for
 * those that give bool. The underscore keeps a name such as exp from being replaced as a macro. */
#if IS_FLOAT
#define REAL_OP(name, arity, flags, summary, real, ...) LOOP(_##name, arity, real)
#define NUMERIC_OP REAL_OP
#define BIT_OP(...)
#else
#define REAL_OP(...)
#define NUMERIC_OP(name, arity, flags, summary, real, integer, ...) LOOP(_##name, arity, integer)
#define BIT_OP(name, arity, summary, bits) LOOP(_##name, arity, bits)
#endif
#define GENERAL_OP NUMERIC_OP
#define TEST_OP(name, arity, summary, test) LOOP(_##name, arity, pick(test, K(1), K(0))) TEST_LOOP(_##name, arity, test)
#include "ops/elementwise.def"
LOOP(_where, 3, pick(a != K(0), b, c))
#undef LOOP
#undef TEST_LOOP
