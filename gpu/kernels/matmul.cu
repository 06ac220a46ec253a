/* Products of the integer dtype T, which cuBLAS does not have. They wrap, so they are summed without a sign in WIDE. */
#include "matmul.h"

KERNEL(matmul, matmul_params) {
  EACH_INDEX(index, p.count) {
    int64_t offsets[3] = {0, 0, 0};
    locate(&p.results, index, offsets);
    const STORED(T) *a = (const STORED(T) *)p.a + offsets[0], *b = (const STORED(T) *)p.b + offsets[1];
    VALUE(WIDE) sum = 0;
    for (int64_t i = 0; i < p.depth; i++) sum += (VALUE(WIDE))a[i * p.a_step] * (VALUE(WIDE))b[i * p.b_step];
    ((STORED(T) *)p.out)[index] = STORE(T, sum);
  }
}
