/* float16 and bfloat16, rounded to nearest even. There are no branches, so that loops over these vectorize. */
#ifndef TY_CORE_HALF_H
#define TY_CORE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t ty_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float ty_bits_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float ty_bfloat16_load(uint16_t half) { return ty_bits_float((uint32_t)half << 16); }

static inline uint16_t ty_bfloat16_round(float value) {
  uint32_t bits = ty_float_bits(value);
  uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (uint16_t)((value != value ? bits | 0x400000 : rounded) >> 16);
}

enum { TY_FLOAT16_REBIAS = (127 - 15) << 23 };

static inline float ty_float16_load(uint16_t half) {
  uint32_t magnitude = half & 0x7fffU;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * TY_FLOAT16_REBIAS : TY_FLOAT16_REBIAS);
  uint32_t subnormal = ty_float_bits((float)(int32_t)magnitude * 0x1p-24F);
  return ty_bits_float((magnitude < 0x400 ? subnormal : normal) | (half & 0x8000U) << 16);
}

static inline uint16_t ty_float16_round(float value) {
  uint32_t bits = ty_float_bits(value), magnitude = bits & 0x7fffffff;
  uint32_t normal = (magnitude - TY_FLOAT16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
  /* Floats near one half are 2^-24 apart, as subnormal float16s are, so the addition does the rounding. */
  uint32_t subnormal = ty_float_bits(ty_bits_float(magnitude) + 0.5F) - ty_float_bits(0.5F);
  uint32_t finite = magnitude < ty_float_bits(0x1p-14F) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return (uint16_t)((magnitude > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000));
}

#endif
