/* What the double of NVRTC gives as a cubin: this header, then an object file for the host. */
#ifndef DOUBLE_IMAGE_H
#define DOUBLE_IMAGE_H

#include <stdint.h>
#include <zlib.h>

#define IMAGE_MAGIC "DOUBLE1"

typedef struct image {
  char magic[sizeof IMAGE_MAGIC];
  uint32_t size, inverted_size, checksum;
  unsigned char object[];
} image;

static inline uint32_t image_checksum(const image *code) { return (uint32_t)crc32(0, code->object, code->size); }

#endif
