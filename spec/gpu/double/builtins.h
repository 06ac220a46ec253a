/* CUDA's builtins, for TinyCC. The double of NVRTC puts this before each source. Only one thread runs at a time, and
 * it gives way only at a barrier or an exchange, so plain code is atomic. */

#define KERNEL(name, params)                                                      \
  static void name##_body(const params p);                                        \
  static void name##_entry(const params *p) { name##_body(*p); }                  \
  struct double_kernel kernel_##name = {name##_entry, sizeof(params), GPU_BLOCK}; \
  static void name##_body(const params p)
struct double_kernel {
  void *entry;
  int params_size, most_threads;
};

#define FUNCTION static inline
#define UNROLLED
#define __restrict__
typedef _Bool bool;
enum { false, true };

/* All of it lies between shared_start and shared_end, which follows the source. */
#define __shared__ static __attribute__((section(".shared")))
__attribute__((section(".shared"))) char shared_start = 0;

extern const struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;

/* ---- Numbers ---- */

#define UNARY(name)    \
  double name(double); \
  float name##f(float);
#define BINARY(name)           \
  double name(double, double); \
  float name##f(float, float);
#define TERNARY(name)                  \
  double name(double, double, double); \
  float name##f(float, float, float);
#include "math.def"
#undef UNARY
#undef BINARY
#undef TERNARY

float __nv_half2float(unsigned short half);
unsigned short __nv_float2half_rn(float value);
int __popcll(unsigned long long x), __clzll(long long x), __ffsll(long long x);
unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
FUNCTION int __popc(unsigned x) { return __popcll(x); }
FUNCTION int __clz(unsigned x) { return __clzll(x) - 32; }
FUNCTION int __ffs(unsigned x) { return __ffsll(x); }
FUNCTION unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

#define DOUBLE_BIT_CAST(name, from, to) \
  FUNCTION to name(from x) { return *(to *)&x; }
DOUBLE_BIT_CAST(__int_as_float, int, float)
DOUBLE_BIT_CAST(__uint_as_float, unsigned, float)
DOUBLE_BIT_CAST(__float_as_int, float, int)
DOUBLE_BIT_CAST(__float_as_uint, float, unsigned)
DOUBLE_BIT_CAST(__longlong_as_double, long long, double)
DOUBLE_BIT_CAST(__double_as_longlong, double, long long)

/* ---- Barriers and warps ---- */

void double_barrier(void);
unsigned long long double_shuffle(unsigned mask, unsigned long long value, int source);
unsigned double_ballot(unsigned mask, int predicate);

#define __syncthreads() double_barrier()
#define __syncwarp(...) ((void)double_ballot((0xffffffffu, ##__VA_ARGS__), 0))
#define __ballot_sync double_ballot
FUNCTION int __any_sync(unsigned mask, int predicate) { return double_ballot(mask, predicate) != 0; }
FUNCTION int __all_sync(unsigned mask, int predicate) { return double_ballot(mask, predicate) == mask; }

/* The lane that each shuffle reads, in a warp that is split into parts of a width. */
#define DOUBLE_LANE ((int)threadIdx.x % 32)
FUNCTION int double_at(int lane, int width) { return DOUBLE_LANE / width * width + (lane & (width - 1)); }
FUNCTION int double_up(int by, int width) { return DOUBLE_LANE - (DOUBLE_LANE % width >= by % 32 ? by % 32 : 0); }
FUNCTION int double_down(int by, int width) {
  return DOUBLE_LANE + (DOUBLE_LANE % width + by % 32 < width ? by % 32 : 0);
}
FUNCTION int double_xor(int bits, int width) {
  int lane = DOUBLE_LANE ^ bits % 32;
  return lane / width > DOUBLE_LANE / width ? DOUBLE_LANE : lane;
}

/* The sum promotes a narrow integer, as choosing among CUDA's overloads does. */
#define DOUBLE_SHUFFLE(source, mask, value, argument, width, ...)                       \
  ({                                                                                    \
    union {                                                                             \
      __typeof__((value) + 0) number;                                                   \
      unsigned long long bits;                                                          \
    } double_word;                                                                      \
    double_word.number = (value);                                                       \
    double_word.bits = double_shuffle(mask, double_word.bits, source(argument, width)); \
    double_word.number;                                                                 \
  })
#define __shfl_sync(...) DOUBLE_SHUFFLE(double_at, __VA_ARGS__, 32, 0)
#define __shfl_up_sync(...) DOUBLE_SHUFFLE(double_up, __VA_ARGS__, 32, 0)
#define __shfl_down_sync(...) DOUBLE_SHUFFLE(double_down, __VA_ARGS__, 32, 0)
#define __shfl_xor_sync(...) DOUBLE_SHUFFLE(double_xor, __VA_ARGS__, 32, 0)

/* ---- Atomics ---- */

#define DOUBLE_ATOMIC(address, value, result)                               \
  ({                                                                        \
    __typeof__(*(address)) *double_place = (address), double_new = (value); \
    __typeof__(*(address)) double_old = *double_place;                      \
    *double_place = (result);                                               \
    double_old;                                                             \
  })
#define atomicAdd(address, value) DOUBLE_ATOMIC(address, value, double_old + double_new)
#define atomicOr(address, value) DOUBLE_ATOMIC(address, value, double_old | double_new)
#define atomicExch(address, value) DOUBLE_ATOMIC(address, value, double_new)
#define atomicMin(address, value) DOUBLE_ATOMIC(address, value, double_new < double_old ? double_new : double_old)
#define atomicMax(address, value) DOUBLE_ATOMIC(address, value, double_new > double_old ? double_new : double_old)
#define atomicCAS(address, expected, value) \
  DOUBLE_ATOMIC(address, value, double_old == (expected) ? double_new : double_old)
#define __threadfence() ((void)0)
#define __threadfence_system() ((void)0)
