/* The floats that the doubles compute with. cuDNN's types are given by cuBLAS's names. */
#ifndef DOUBLE_ELEMENTS_H
#define DOUBLE_ELEMENTS_H

#include "double.h"

#include <library_types.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

static inline size_t element_size(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

static inline bool holds_elements(const void *start, cudaDataType type, int64_t count) {
  return (uintptr_t)start % element_size(type) == 0 &&
         double_is_device_range(start, (size_t)count * element_size(type));
}

static inline float half_to_float(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

/* A fraction that rounds up carries into the exponent. Every NaN becomes the same one, as on a GPU. */
static inline unsigned float_to_half(float value) {
  if (isnan(value)) return 0x7fff;
  float size = fminf(fabsf(value), 0x1p16F);
  int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
  return (signbit(value) ? 0x8000 : 0) | (unsigned)(((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent)));
}

typedef union float_bits {
  float value;
  uint32_t bits;
} float_bits;

/* To the nearest even value whose last bits are zero: 13 of them for TF32, and 16 for bfloat16. */
static inline float_bits drop_bits(float value, int count) {
  float_bits x = {value};
  if (value == value) x.bits = (x.bits + (1U << (count - 1)) - 1 + (x.bits >> count & 1)) >> count << count;
  return x;
}

static inline double load_element(const void *data, cudaDataType type, int64_t at, bool as_tf32) {
  if (type == CUDA_R_64F) return ((const double *)data)[at];
  if (type == CUDA_R_32F) return as_tf32 ? drop_bits(((const float *)data)[at], 13).value : ((const float *)data)[at];
  if (type == CUDA_R_16F) return half_to_float(((const uint16_t *)data)[at]);
  return (float_bits){.bits = (uint32_t)((const uint16_t *)data)[at] << 16}.value;
}

static inline void store_element(void *data, cudaDataType type, int64_t at, double value) {
  if (type == CUDA_R_64F) ((double *)data)[at] = value;
  else if (type == CUDA_R_32F) ((float *)data)[at] = (float)value;
  else if (type == CUDA_R_16F) ((uint16_t *)data)[at] = (uint16_t)float_to_half((float)value);
  else ((uint16_t *)data)[at] = (uint16_t)(drop_bits((float)value, 16).bits >> 16);
}

/* What was there is not read when beta is zero. */
static inline void blend_element(void *data, cudaDataType type, int64_t at, double value, double beta) {
  store_element(data, type, at, beta == 0 ? value : value + beta * load_element(data, type, at, false));
}

/* alpha and beta are on the host. */
static inline double load_factor(const void *factor, bool is_double) {
  return load_element(factor, is_double ? CUDA_R_64F : CUDA_R_32F, 0, false);
}

#endif
