/* The loops of int64, in which uint32 computes what it has no loop for, and every integer its matrix products. */
#include <stdint.h>

typedef int64_t scalar;
typedef int64_t scalar_mask;
typedef int64_t wide;
typedef int64_t total;
#define IS_SIGNED 1
#define HAS_TILE 1

#include "cpu/loops/typed.h"

FILL(int64) { fill_typed(&loops->typed[TY_INT64]); }
