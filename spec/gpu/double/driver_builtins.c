/* The functions that kernels are linked with: those of builtins.h, and those that TinyCC's own code calls. */
#include "driver.h"
#include "elements.h"

#include <math.h>

static double own_rsqrt(double x) { return 1 / sqrt(x); }
static float own_rsqrtf(float x) { return (float)own_rsqrt(x); }
static double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
static float normcdff(float x) { return (float)normcdf(x); }
#define rsqrt own_rsqrt
#define rsqrtf own_rsqrtf

static int count_ones(uint64_t x) { return __builtin_popcountll(x); }
static int leading_zeros(uint64_t x) { return x ? __builtin_clzll(x) : 64; }
static int first_one(int64_t x) { return __builtin_ffsll(x); }
static uint64_t high_product(uint64_t a, uint64_t b) { return (uint64_t)((unsigned __int128)a * b >> 64); }

static float unsigned_to_float(uint64_t x) { return (float)x; }
static double unsigned_to_double(uint64_t x) { return (double)x; }
static uint64_t double_to_unsigned(double x) { return x >= 0x1p64 ? UINT64_MAX : x > 0 ? (uint64_t)x : 0; }
static uint64_t float_to_unsigned(float x) { return double_to_unsigned(x); }

/* A struct of such a size is taken for a vector, which a GPU moves only at an aligned address. */
static void check_vector(const void *address, size_t size) {
  if ((uintptr_t)address % (size < 16 ? size : 16) && is_device_address(address))
    double_refuse("%s: a misaligned access of %zu bytes", running_thread(), size);
}

static void *copy_struct(void *to, const void *from, size_t size) {
  if (size && size <= 32 && !(size & (size - 1))) check_vector(to, size), check_vector(from, size);
  return memmove(to, from, size);
}

#define SAME(name) {#name, &(name)},
#define UNARY(name) {#name, name}, {#name "f", name##f},
#define BINARY UNARY
#define TERNARY UNARY

/* clang-format off */
const struct builtin builtins[] = {
#include "math.def"
  SAME(threadIdx) SAME(blockIdx) SAME(blockDim) SAME(gridDim)
  SAME(double_barrier) SAME(double_shuffle) SAME(double_ballot) SAME(memset)
  {"memmove", copy_struct}, {"memcpy", copy_struct},
  {"__nv_half2float", half_to_float}, {"__nv_float2half_rn", float_to_half},
  {"__popcll", count_ones}, {"__clzll", leading_zeros}, {"__ffsll", first_one}, {"__umul64hi", high_product},
  {"__floatundisf", unsigned_to_float}, {"__floatundidf", unsigned_to_double},
  {"__fixunssfdi", float_to_unsigned}, {"__fixunsdfdi", double_to_unsigned},
  {NULL, NULL}};
/* clang-format on */
