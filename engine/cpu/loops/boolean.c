/* The loops of bool. */
#include <stdint.h>

typedef uint8_t scalar;
typedef int8_t scalar_mask;
typedef int64_t wide;
typedef int64_t total;
#define IS_BOOL 1

#include "cpu/loops/typed.h"

FILL(boolean) { fill_typed(&loops->typed[TY_BOOL]); }
