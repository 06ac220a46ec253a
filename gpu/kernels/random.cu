/* Random numbers of the dtype T, from the same bits as the CPU's. One of UNIFORM, NORMAL and INTEGERS is defined. */
#include "philox.h"

#ifdef INTEGERS

/* Scales a random fraction by the count of choices. The fraction has at least 32 bits more than the count. */
KERNEL(generate, random_params) {
  int per_block = p.choices >> 32 ? 1 : 2;
  EACH_INDEX(block, p.threads) {
    uint32_t words[4];
    random_block(p.key, block, words);
    for (int i = 0; i < per_block && block * per_block + i < p.count; i++) {
      uint64_t bits = half_of_block(words, i), below = bits * p.choices;
      uint64_t finer = per_block == 1 ? __umul64hi(half_of_block(words, 1), p.choices) : 0;
      int64_t value = (int64_t)(p.low + (p.choices ? __umul64hi(bits, p.choices) + (below + finer < below) : bits));
      ((STORED(T) *)p.out)[block * per_block + i] = STORE(T, value);
    }
  }
}

#else

typedef VALUE(T) real;
enum { PER_BLOCK = RANDOM_BLOCK_SIZE / sizeof(real), BLOCKS_IN_HALF = NORMAL_GROUP / 2 / PER_BLOCK };

typedef struct __attribute__((aligned(PER_BLOCK * sizeof(STORED(T))))) stored_block {
  STORED(T) lanes[PER_BLOCK];
} stored_block;

#define EACH_LANE UNROLLED for (int lane = 0; lane < PER_BLOCK; lane++)

FUNCTION void draw_fractions(const random_params *p, int64_t block, real *fractions) {
  uint32_t words[4];
  random_block(p->key, block, words);
  EACH_LANE fractions[lane] = sizeof(real) == sizeof(float) ? (real)float_fraction(words[lane], (int)p->precision)
                                                            : (real)double_fraction(half_of_block(words, lane));
}

FUNCTION void store_block(const random_params *p, int64_t block, const real *values) {
  stored_block stored;
  EACH_LANE stored.lanes[lane] = STORE(T, values[lane]);
  STORED(T) *out = (STORED(T) *)p->out + block * PER_BLOCK;
  int64_t left = p->count - block * PER_BLOCK;
  if (left >= PER_BLOCK && (uint64_t)out % sizeof stored == 0) *(stored_block *)out = stored;
  else EACH_LANE if (lane < left) out[lane] = stored.lanes[lane];
}

#endif
#ifdef UNIFORM

KERNEL(generate, random_params) {
  EACH_INDEX(block, p.threads) {
    real fractions[PER_BLOCK];
    draw_fractions(&p, block, fractions);
    store_block(&p, block, fractions);
  }
}

#endif
#ifdef NORMAL

/* Box and Muller's transform. */
KERNEL(generate, random_params) {
  EACH_INDEX(pair, p.threads) {
    int64_t block = 2 * pair - pair % BLOCKS_IN_HALF;
    real first[PER_BLOCK], second[PER_BLOCK];
    draw_fractions(&p, block, first);
    draw_fractions(&p, block + BLOCKS_IN_HALF, second);
    EACH_LANE {
      real square = -2 * MATH(real, log, 1 - first[lane]), radius = MATH(real, sqrt, square);
      real angle = (real)6.283185307179586 * second[lane];
      first[lane] = radius * MATH(real, cos, angle), second[lane] = radius * MATH(real, sin, angle);
    }
    store_block(&p, block, first);
    store_block(&p, block + BLOCKS_IN_HALF, second);
  }
}

#endif
