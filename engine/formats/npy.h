/* The parts of npy that npz is made of. */
#ifndef TY_FORMATS_NPY_H
#define TY_FORMATS_NPY_H

#include "formats/format.h"

/* Reads to the end. */
ty_status ty_npy_read(ty_reader *reader, ty_tensor **out);

/* Everything before the data, with room for the greatest rank. */
typedef struct ty_npy_header {
  char bytes[320];
  size_t size;
} ty_npy_header;

ty_status ty_npy_describe(ty_npy_header *header, const ty_tensor *tensor);

#endif
