/* Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). The key is
 * the seed, and the 128-bit counter is the block's number and then the op's. */
#include "cpu/loops/isa.h"

enum { ROUNDS = 10 };

static void random_blocks(uint32_t *words, uint64_t seed, uint64_t counter, uint64_t first_block, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; i++) {
    uint64_t block = first_block + (uint64_t)i;
    uint32_t a = (uint32_t)block, b = (uint32_t)(block >> 32), c = (uint32_t)counter, d = (uint32_t)(counter >> 32);
    uint32_t low_key = (uint32_t)seed, high_key = (uint32_t)(seed >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < ROUNDS; round++) {
      uint64_t first = (uint64_t)a * 0xD2511F53U, second = (uint64_t)c * 0xCD9E8D57U;
      a = (uint32_t)(second >> 32) ^ b ^ low_key;
      b = (uint32_t)second;
      c = (uint32_t)(first >> 32) ^ d ^ high_key;
      d = (uint32_t)first;
      low_key += 0x9E3779B9U;
      high_key += 0xBB67AE85U;
    }
    words[4 * i] = a, words[4 * i + 1] = b, words[4 * i + 2] = c, words[4 * i + 3] = d;
  }
}

FILL(philox) { loops->random_blocks = random_blocks; }
