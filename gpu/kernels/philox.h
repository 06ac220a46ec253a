/* Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). The key is
 * the seed, and the 128-bit counter is the block's number and then the op's. */
#ifndef GPU_PHILOX_H
#define GPU_PHILOX_H

#include "generate.h"

/* A key's integers are clamped as the engine clamps all that it reads on the host. */
FUNCTION uint64_t key_part(random_key key, int part) {
  int64_t value = key.values[part];
  if (key.is_unsigned && value < 0) return (uint64_t)MOST(int64_t);
  return (uint64_t)(value + (value == LEAST(int64_t)));
}

FUNCTION void random_block(random_key key, int64_t block, uint32_t *words) {
  uint64_t seed = key_part(key, 0), counter = key_part(key, 1);
  uint32_t low_key = (uint32_t)seed, high_key = (uint32_t)(seed >> 32);
  words[0] = (uint32_t)block, words[1] = (uint32_t)(block >> 32);
  words[2] = (uint32_t)counter, words[3] = (uint32_t)(counter >> 32);
  UNROLLED for (int round = 0; round < 10; round++) {
    uint64_t first = (uint64_t)words[0] * 0xD2511F53U, second = (uint64_t)words[2] * 0xCD9E8D57U;
    words[0] = (uint32_t)(second >> 32) ^ words[1] ^ low_key, words[1] = (uint32_t)second;
    words[2] = (uint32_t)(first >> 32) ^ words[3] ^ high_key, words[3] = (uint32_t)first;
    low_key += 0x9E3779B9U, high_key += 0xBB67AE85U;
  }
}

FUNCTION uint64_t half_of_block(const uint32_t *words, int half) {
  return half ? words[2] | (uint64_t)words[3] << 32 : words[0] | (uint64_t)words[1] << 32;
}

/* The top bits as a fraction below 1. */
FUNCTION double double_fraction(uint64_t bits) { return (double)(int64_t)(bits >> 11) * (1 / (double)(1LL << 53)); }
FUNCTION float float_fraction(uint32_t bits, int precision) {
  return (float)(int32_t)(bits >> (32 - precision)) * (1 / (float)(1 << precision));
}

#endif
