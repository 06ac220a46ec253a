/* The start of every kernel. Kernels are written in what C and CUDA C++ have in common, and include nothing from
 * outside this folder. A dtype is a macro for its name, such as T for float16, which the macros here take. */
#ifndef GPU_PRELUDE_H
#define GPU_PRELUDE_H

#ifndef KERNEL
#define KERNEL(name, params) \
  extern "C" __global__ void __launch_bounds__(GPU_BLOCK) name(const __grid_constant__ params p)
#define UNROLLED _Pragma("unroll")
#define FUNCTION static __device__ __forceinline__
extern "C" __device__ float __nv_half2float(unsigned short half);
extern "C" __device__ unsigned short __nv_float2half_rn(float value);
#endif

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;

#include "shared.h"

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

/* ---- dtypes ---- */

#define PASTE(a, b) PASTE_NOW(a, b)
#define PASTE_NOW(a, b) a##b

/* The type in memory, and one that holds the same numbers and can be computed with. */
#define STORED(dtype) PASTE(dtype, _stored)
#define VALUE(dtype) PASTE(dtype, _value)
#define IS_REAL(type) ((type)0.5 != 0)
#define IS_SIGNED(type) ((type)-1 < 0)

/* STORE takes a number of any type, and converts it as the op astype does. */
#define LOAD(dtype, stored) PASTE(load_, dtype)(stored)
#define STORE(dtype, number) PASTE(STORE_, dtype)(number)
#define CONVERT(dtype, number) LOAD(dtype, STORE(dtype, number))

#define PLAIN_DTYPE(name, type)             \
  typedef type name##_stored, name##_value; \
  FUNCTION type load_##name(type x) { return x; }
PLAIN_DTYPE(float32, float)
PLAIN_DTYPE(float64, double)
PLAIN_DTYPE(int8, int8_t)
PLAIN_DTYPE(int16, int16_t)
PLAIN_DTYPE(int32, int32_t)
PLAIN_DTYPE(int64, int64_t)
PLAIN_DTYPE(uint8, uint8_t)
PLAIN_DTYPE(uint16, uint16_t)
PLAIN_DTYPE(uint32, uint32_t)
PLAIN_DTYPE(uint64, uint64_t)
PLAIN_DTYPE(bool, uint8_t)

typedef uint16_t float16_stored, bfloat16_stored;
typedef float float16_value, bfloat16_value;
FUNCTION float load_float16(uint16_t x) { return __nv_half2float(x); }
FUNCTION float load_bfloat16(uint16_t x) { return __uint_as_float((uint32_t)x << 16); }

FUNCTION uint16_t round_to_bfloat16(float x) {
  uint32_t bits = __float_as_uint(x);
  return (uint16_t)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#define MOST(type) ((type)(~0ULL >> (64 - 8 * sizeof(type) + IS_SIGNED(type))))
#define LEAST(type) ((type)~MOST(type))

/* A constant, since the condition gives the 1 the number's type. */
#define IS_REAL_NUMBER(x) ((1 ? 1 : (x)) / 2 != 0)

/* Integers wrap. A float saturates, and NaN gives 0. The number is evaluated more than once. */
#define TO_INTEGER(type, x)                  \
  ((type)(!IS_REAL_NUMBER(x)   ? (type)(x)   \
          : (x) != (x)         ? (type)0     \
          : (x) <= LEAST(type) ? LEAST(type) \
          : (x) >= MOST(type)  ? MOST(type)  \
                               : (type)(x)))

#define STORE_float32(x) ((float)(x))
#define STORE_float64(x) ((double)(x))
#define STORE_float16(x) __nv_float2half_rn((float)(x))
#define STORE_bfloat16(x) round_to_bfloat16((float)(x))
#define STORE_int8(x) TO_INTEGER(int8_t, x)
#define STORE_int16(x) TO_INTEGER(int16_t, x)
#define STORE_int32(x) TO_INTEGER(int32_t, x)
#define STORE_int64(x) TO_INTEGER(int64_t, x)
#define STORE_uint8(x) TO_INTEGER(uint8_t, x)
#define STORE_uint16(x) TO_INTEGER(uint16_t, x)
#define STORE_uint32(x) TO_INTEGER(uint32_t, x)
#define STORE_uint64(x) TO_INTEGER(uint64_t, x)
#define STORE_bool(x) ((uint8_t)((x) != 0))

/* A function of the math library, in the precision of a type: MATH(float, exp, x) is expf(x). */
#define MATH(type, name, ...) (sizeof(type) == sizeof(float) ? (type)name##f(__VA_ARGS__) : (type)(name)(__VA_ARGS__))

/* ---- Indices. All are 64 bits wide; only a division looks whether 32 will do. ---- */

#define EACH_INDEX(index, count)                                                       \
  for (int64_t index = blockIdx.x * (int64_t)GPU_BLOCK + threadIdx.x; index < (count); \
       index += gridDim.x * (int64_t)GPU_BLOCK)

FUNCTION int64_t quotient(int64_t n, gpu_divider by) {
  if (n >> 31) return n / by.value;
  return (__umulhi((uint32_t)n, by.multiplier) + (uint32_t)n) >> by.shift;
}

/* Adds to each of the three offsets. */
FUNCTION void locate(const gpu_walk *walk, int64_t index, int64_t *offsets) {
  for (int axis = 0; axis < walk->rank; axis++) {
    int64_t outer = axis + 1 < walk->rank ? quotient(index, walk->dims[axis]) : 0;
    UNROLLED for (int i = 0; i < 3; i++) offsets[i] +=
        (index - outer * walk->dims[axis].value) * walk->strides[i][axis];
    index = outer;
  }
}

/* ---- Refusing an input. The kernel goes on, without reading or writing out of bounds. ---- */

FUNCTION void report_position(gpu_reporter to, int64_t position, int64_t length, int origin) {
  gpu_fault *fault = to.fault;
  if (*(volatile int32_t *)&fault->state || atomicCAS(&fault->state, GPU_NO_FAULT, GPU_FAULT_CLAIMED)) return;
  fault->op = to.op, fault->message = to.message;
  fault->position = position, fault->length = length, fault->origin = origin;
  __threadfence_system();
  *(volatile int32_t *)&fault->state = GPU_FAULT_WRITTEN;
}

FUNCTION void report(gpu_reporter to) { report_position(to, 0, 0, 0); }

#endif
