/* The loops of int32, in which int8, int16 and uint16 compute what they have no loop for. */
#include <stdint.h>

typedef int32_t scalar;
typedef int32_t scalar_mask;
typedef int64_t wide;
typedef int64_t total;
#define IS_SIGNED 1

#include "cpu/loops/typed.h"

FILL(int32) { fill_typed(&loops->typed[TY_INT32]); }
