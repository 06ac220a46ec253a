/* Small things that every part of the engine uses. */
#ifndef TY_CORE_BASE_H
#define TY_CORE_BASE_H

#include "tycho_plugin.h"

#include <stdatomic.h>

#define TY_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define TY_INVALID(...) ty_fail(TY_INVALID_ARGUMENT, __VA_ARGS__)

/* For a function that is off the way of a small op or run, and would only make its callers large. */
#define TY_OUTLINED __attribute__((noinline))

#define TY_REQUIRE(pointers_are_set) \
  if (!(pointers_are_set)) return ty_fail_null(__func__)

static inline ty_status ty_fail_null(const char *function) { return TY_INVALID("%s: an argument is null", function); }

static inline int64_t ty_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ty_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ty_abs(int64_t a) { return a < 0 ? -a : a; }

/* For positive b. */
static inline int64_t ty_floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t ty_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t ty_round_up(int64_t a, int64_t b) { return ty_ceil_div(a, b) * b; }

static inline bool ty_has_bit(uint32_t bits, int index) { return index < 32 && (bits >> index & 1); }

static inline void ty_count_up(atomic_int *references) {
  atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* A sole holder has no one to race with. */
static inline bool ty_is_held_once(const atomic_int *references) {
  return atomic_load_explicit(references, memory_order_acquire) == 1;
}

/* True if that was the last reference. */
static inline bool ty_count_down(atomic_int *references) {
  return ty_is_held_once(references) || atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

/* The first member of whatever a counted attribute points to: a variable, a gradient rule or a graph. */
typedef struct ty_object {
  atomic_int references;
  void (*destroy)(struct ty_object *self);
} ty_object;

static inline void ty_object_release(ty_object *object) {
  if (object && ty_count_down(&object->references)) object->destroy(object);
}

#endif
