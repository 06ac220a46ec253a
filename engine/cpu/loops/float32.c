/* The loops of float32, in which float16 and bfloat16 compute too. */
#include <stdint.h>

typedef float scalar;
typedef int32_t scalar_mask;
typedef double wide;
typedef float total;
#define IS_FLOAT 1
#define SCALAR_BITS 32

#include "cpu/loops/typed.h"

#include "cpu/loops/depthwise.h"
#include "cpu/loops/winograd.h"

FILL(float32) {
  ty_typed_loops *typed = &loops->typed[TY_FLOAT32];
  fill_typed(typed);
  typed->dequantize = dequantize;
  typed->depthwise = depthwise;
  typed->winograd_weights = winograd_weights;
  typed->winograd_spread = winograd_spread;
  typed->winograd_gather = winograd_gather;
}
