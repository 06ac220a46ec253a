/* The loops of int8. */
#include <stdint.h>

typedef int8_t scalar;
typedef int8_t scalar_mask;
#define IS_SIGNED 1
#define BORROWS_SIGNLESS 1

#include "cpu/loops/narrow.h"

FILL(int8) { fill_narrow(&loops->typed[TY_INT8]); }
