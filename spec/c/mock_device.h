/* A physical device for specs. Its memory holds every byte inverted, so a read from the host gives nonsense.
 *
 * It has float32 kernels for add, mul and clone, and for the op that it registers:
 *   mirror(x, factor) gives factor * x in reverse order, and that result's total.
 * That kernel takes the factor and gives the total in host memory, and may use x's buffer as scratch space. */
#ifndef MOCK_DEVICE_H
#define MOCK_DEVICE_H

#include "spec.h"

typedef struct mock {
  ty_device *device;
  int blocks, uploads, downloads, runs, waits, destructions;
  bool is_full, refuses_copies;
} mock;

extern const ty_device_def mock_def;

/* The mock must outlive the runtime. */
void add_mock(ty_runtime *rt, const char *name, mock *m);

#endif
