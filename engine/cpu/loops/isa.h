/* The instruction set that this folder is being compiled for. */
#ifndef TY_CPU_LOOPS_ISA_H
#define TY_CPU_LOOPS_ISA_H

#include "cpu/loops.h"

#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(TY_ISA_AVX512)
#define FOR_ISA(name) name##_avx512
#define VECTOR_BYTES 64
#elif defined(TY_ISA_AVX2)
#define FOR_ISA(name) name##_avx2
#define VECTOR_BYTES 32
#else
#define FOR_ISA(name) name##_baseline
#define VECTOR_BYTES 16
#endif

#define INLINE static inline __attribute__((always_inline, unused))

/* Has GCC interleave independent chains of steps, which for x86 it otherwise leaves one after another. */
#ifdef __clang__
#define INTERLEAVED
#else
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

/* Has GCC round a product before it adds to it, as separate ops would. */
#ifdef __clang__
#define UNCONTRACTED
#else
#define UNCONTRACTED __attribute__((optimize("fp-contract=off")))
#endif

/* Whether an elementwise op gives the same bits for integers with and without a sign. */
INLINE bool ignores_sign(int code) {
  return code == TY_ELEMENT_add || code == TY_ELEMENT_sub || code == TY_ELEMENT_mul || code == TY_ELEMENT_neg ||
         code == TY_ELEMENT_band || code == TY_ELEMENT_bor || code == TY_ELEMENT_bxor || code == TY_ELEMENT_bnot ||
         code == TY_ELEMENT_eq || code == TY_ELEMENT_ne || code == TY_ELEMENT_isnan || code == TY_ELEMENT_isinf ||
         code == TY_ELEMENT_floor || code == TY_ELEMENT_ceil || code == TY_ELEMENT_round || code == TY_ELEMENT_where;
}

/* Each of these is a file here. */
#define LOOP_FILES(X) \
  X(float32) X(float64) X(int8) X(int16) X(int32) X(int64) X(uint64) X(uint8) X(boolean) X(convert) X(moving) X(philox)
#define FILL(file) void FOR_ISA(ty_fill_##file)(ty_loops * loops)
#define DECLARE_FILL(file) FILL(file);
LOOP_FILES(DECLARE_FILL)

#endif
