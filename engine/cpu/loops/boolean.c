/* The loops of bool. */
#include <stdint.h>

typedef uint8_t scalar;
typedef int8_t scalar_mask;
typedef int64_t wide;
typedef int64_t total;
#define IS_BOOL 1

#include "cpu/loops/typed.h"

/* Bools reduce and sort as the bytes that they are, so they share those loops with uint8, which is filled first. */
FILL(boolean) {
  const ty_typed_loops *bytes = &loops->typed[TY_UINT8];
  ty_typed_loops *typed = &loops->typed[TY_BOOL];
  *typed = (ty_typed_loops){.start_fold = bytes->start_fold, .cumsum = bytes->cumsum, .sort_keys = bytes->sort_keys};
  memcpy(typed->fold, bytes->fold, sizeof typed->fold);
  fill_typed(typed);
}
