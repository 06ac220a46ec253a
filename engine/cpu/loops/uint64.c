/* The loops of uint64. */
#include <stdint.h>

typedef uint64_t scalar;
typedef int64_t scalar_mask;
typedef uint64_t wide;
typedef uint64_t total;
#define BORROWS_SIGNLESS 1

#include "cpu/loops/typed.h"

FILL(uint64) { fill_typed(&loops->typed[TY_UINT64]); }
