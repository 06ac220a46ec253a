/* What the C specs share. Each one gets a new runtime `rt` on a counting allocator and an open scope `s`. Afterwards
 * the scope must be sound, and every block must have come back to the allocator. */
#ifndef SPEC_H
#define SPEC_H

#include "tycho_plugin.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* ---- Declaring a spec ---- */

typedef void spec_body(ty_runtime *rt, ty_scope *s);
void add_spec(const char *file, const char *promise, spec_body *body);

#define JOINED(a, b) a##b
#define NUMBERED(name, number) JOINED(name, number)
#define SPEC(promise)                                                       \
  static spec_body NUMBERED(spec_, __LINE__);                               \
  __attribute__((constructor)) static void NUMBERED(add_, __LINE__)(void) { \
    add_spec(__FILE__, promise, NUMBERED(spec_, __LINE__));                 \
  }                                                                         \
  static void NUMBERED(spec_, __LINE__)(__attribute__((unused)) ty_runtime * rt, __attribute__((unused)) ty_scope * s)

/* ---- The counting allocator ---- */

typedef struct ledger {
  atomic_long requests, blocks, bytes;
  long refuse_from, refuse_until; /* requests numbered in this half-open range get null */
} ledger;

extern ledger host; /* serves `rt` */
ty_allocator allocator_on(ledger *counts);

/* A release callback whose context is an int. */
void count_call(void *counter);

/* ---- Making tensors, all in the scope `s` ---- */

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)
#define OP_WITH(name, inputs, ...) ty_apply(s, name, TY_IN inputs, TY_WITH(__VA_ARGS__))
#define ON_VARIABLE(name, variable, ...) OP_WITH(name, (__VA_ARGS__), TY_VARIABLE(variable))
#define READ(variable) ty_apply(s, "read", TY_NONE, TY_WITH(TY_VARIABLE(variable)))
#define AS(dtype, x) OP_WITH("astype", (x), TY_INT("dtype", dtype))
#define REAL(value) ty_scope_number(s, TY_REAL(value))
#define WHOLE(value) ty_scope_number(s, TY_INTEGER(value))
#define INTS(...) ty_scope_ints(s, TY_LIST(int64_t, __VA_ARGS__))
#define FLOATS(...) floats(s, TY_LIST(float, __VA_ARGS__))
#define SHAPED(x, ...) OP("reshape", x, INTS(__VA_ARGS__))
#define VARIED(...) varied(s, TY_SHAPE(__VA_ARGS__))
#define DONATED(x) ty_scope_donate(s, x)

ty_tensor *floats(ty_scope *s, const float *values, int count);

/* float32 values between -1 and 1 with no pattern, which depend only on the shape. */
ty_tensor *varied(ty_scope *s, const ty_shape *shape);

/* A variable for the caller to release. */
ty_variable *variable_of(ty_runtime *rt, ty_tensor *value);

/* The gradient of fn's summed result at x. */
ty_tensor *gradient_at(ty_scope *s, ty_tensor *(*fn)(ty_scope *s, ty_tensor *x), ty_tensor *x);

/* ---- Asking and asserting ---- */

/* Runs a scenario with each of its allocations failing in turn. It may leak nothing, and must otherwise be right. */
typedef ty_tensor *scenario(ty_scope *s);
void fail_each_allocation(ty_runtime *rt, ty_scope *s, scenario *run);

const void *address_of(const ty_tensor *tensor);
ty_memory cpu_memory(ty_runtime *rt);

#define CONFIGURE(field, value)                    \
  do {                                             \
    ty_settings changed = ty_runtime_settings(rt); \
    changed.field = (value);                       \
    assert_ok(ty_runtime_configure(rt, &changed)); \
  } while (0)

typedef struct place {
  const char *file;
  int line;
} place;
#define HERE ((place){__FILE__, __LINE__})

void check_status(place at, ty_status actual, ty_status expected, const char *words);
void check_values(place at, ty_runtime *rt, ty_tensor *tensor, const double *expected, int count);
void check_alike(place at, ty_runtime *rt, ty_tensor *actual, ty_tensor *expected, double tolerance);

#define assert_ok(status) check_status(HERE, status, TY_OK, "")
#define assert_status(expected, words, status) check_status(HERE, status, expected, words)
#define assert_invalid(words, status) assert_status(TY_INVALID_ARGUMENT, words, status)
#define assert_shape(text, tensor) assert_string_equal(text, ty_shape_text(ty_tensor_shape(tensor)).chars)

/* In row-major order, to about float32's precision. */
#define assert_values(tensor, ...) check_values(HERE, rt, tensor, TY_LIST(double, __VA_ARGS__))
#define assert_close(actual, expected) check_alike(HERE, rt, actual, expected, 1e-4)
#define assert_same_bits(actual, expected) check_alike(HERE, rt, actual, expected, 0)

/* Evaluates the ops in a scope of their own, which must fail with that status and those words. */
#define assert_fails(expected, words, ...)                         \
  do {                                                             \
    ty_scope failing, *s = &failing;                               \
    ty_scope_open(s, rt);                                          \
    (void)(__VA_ARGS__);                                           \
    assert_status(expected, words, ty_scope_close(s, NULL, NULL)); \
  } while (0)
#define assert_refused(words, ...) assert_fails(TY_INVALID_ARGUMENT, words, __VA_ARGS__)

#endif
