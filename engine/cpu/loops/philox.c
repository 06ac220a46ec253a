/* Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). The key is
 * the seed, and the 128-bit counter is the block's number and then the op's. */
#include "cpu/loops/isa.h"

enum { ROUNDS = 10 };

/* Each word is the low half of a lane, whose high half is left as it falls. */
typedef uint64_t lanes __attribute__((vector_size(32)));
enum { BLOCKS = sizeof(lanes) / sizeof(uint64_t), AT_ONCE = 2 };

#ifdef __AVX2__
#define TIMES(words, factor) ((lanes)_mm256_mul_epu32((__m256i)(words), _mm256_set1_epi64x(factor)))
#else
#define TIMES(words, factor) (((words)&UINT32_MAX) * (factor))
#endif

static void random_blocks(uint32_t *words, uint64_t seed, uint64_t counter, uint64_t first_block, int64_t count) {
  for (int64_t i = 0; i < count; i += (int64_t)AT_ONCE * BLOCKS) {
    lanes state[AT_ONCE][4];
    for (int k = 0; k < AT_ONCE; k++) {
      lanes block = first_block + (uint64_t)(i + (int64_t)k * BLOCKS) + (lanes){0, 1, 2, 3};
      state[k][0] = block, state[k][1] = block >> 32, state[k][2] = counter + (lanes){0},
      state[k][3] = state[k][2] >> 32;
    }
    uint64_t low_key = seed, high_key = seed >> 32;
#pragma GCC unroll 10
    for (int round = 0; round < ROUNDS; round++, low_key += 0x9E3779B9U, high_key += 0xBB67AE85U) {
      for (lanes(*s)[4] = state; s < state + AT_ONCE; s++) {
        lanes first = TIMES((*s)[0], 0xD2511F53U), second = TIMES((*s)[2], 0xCD9E8D57U);
        (*s)[0] = (second >> 32) ^ (*s)[1] ^ low_key, (*s)[1] = second;
        (*s)[2] = (first >> 32) ^ (*s)[3] ^ high_key, (*s)[3] = first;
      }
    }
    for (int k = 0; k < AT_ONCE; k++) {
      lanes low = (state[k][0] & UINT32_MAX) | state[k][1] << 32, high = (state[k][2] & UINT32_MAX) | state[k][3] << 32;
      for (int lane = 0; lane < BLOCKS; lane++, words += 4)
        memcpy(words, (uint64_t[]){low[lane], high[lane]}, 2 * sizeof(uint64_t));
    }
  }
}

FILL(philox) { loops->random_blocks = random_blocks; }
