/* Elements as bytes. Their width is a parameter, the same for every thread, so one compilation serves every dtype. */
#ifndef GPU_MOVE_H
#define GPU_MOVE_H

typedef struct __attribute__((aligned(16))) widest_unit {
  uint64_t halves[2];
} widest_unit;

FUNCTION uint64_t load_bits(const char *from, int64_t width) {
  if (width == 4) return *(const uint32_t *)from;
  if (width == 8) return *(const uint64_t *)from;
  if (width == 2) return *(const uint16_t *)from;
  return *(const uint8_t *)from;
}

FUNCTION void store_bits(char *to, uint64_t bits, int64_t width) {
  if (width == 4) *(uint32_t *)to = (uint32_t)bits;
  else if (width == 8) *(uint64_t *)to = bits;
  else if (width == 2) *(uint16_t *)to = (uint16_t)bits;
  else *(uint8_t *)to = (uint8_t)bits;
}

FUNCTION void move_unit(char *to, const char *from, int64_t width) {
  if (width == sizeof(widest_unit)) *(widest_unit *)to = *(const widest_unit *)from;
  else store_bits(to, load_bits(from, width), width);
}

FUNCTION void clear_unit(char *to, int64_t width) {
  widest_unit zeros = {{0, 0}};
  if (width == sizeof(widest_unit)) *(widest_unit *)to = zeros;
  else store_bits(to, 0, width);
}

FUNCTION const char *first_byte(const gpu_source *source) {
  return source->data ? source->data : (const char *)&source->value;
}

#endif
