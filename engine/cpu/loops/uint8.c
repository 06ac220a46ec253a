/* The loops of uint8. */
#include <stdint.h>

typedef uint8_t scalar;
typedef int8_t scalar_mask;
typedef int64_t wide;
typedef int64_t total;

#include "cpu/loops/typed.h"

FILL(uint8) { fill_typed(&loops->typed[TY_UINT8]); }
