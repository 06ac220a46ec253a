/* Evenly spaced values of the dtype T. */
#include "generate.h"

KERNEL(range, range_params) {
  EACH_INDEX(index, p.count) {
    int64_t whole = (int64_t)(p.whole_start + (uint64_t)index * p.whole_step);
    double real = p.start + (double)index * p.step;
    ((STORED(T) *)p.out)[index] = p.is_whole ? STORE(T, whole) : STORE(T, real);
  }
}
