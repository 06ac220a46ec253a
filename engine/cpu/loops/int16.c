/* The loops of int16. */
#include <stdint.h>

typedef int16_t scalar;
typedef int16_t scalar_mask;
#define IS_SIGNED 1

#include "cpu/loops/narrow.h"

FILL(int16) { fill_narrow(&loops->typed[TY_INT16]); }
