/* The loops of float64. */
#include <stdint.h>

typedef double scalar;
typedef int64_t scalar_mask;
typedef double wide;
typedef double total;
#define IS_FLOAT 1
#define SCALAR_BITS 64

#include "cpu/loops/typed.h"

FILL(float64) { fill_typed(&loops->typed[TY_FLOAT64]); }
