/* A physical device for specs. Its memory holds every byte inverted, so a read from the host gives nonsense.
 *
 * It has float32 kernels for add, mul (which takes the host's scalars as they are) and clone, and for the op that it
 * registers: mirror(x, factor) gives factor * x in reverse order, and that result's total. That kernel takes the factor
 * and gives the total in host memory, and may use x's buffer as scratch space. */
#ifndef MOCK_DEVICE_H
#define MOCK_DEVICE_H

#include "spec.h"

typedef struct mock {
  ty_device *device;
  int blocks, uploads, downloads, runs, waits, destructions, inner_copies;
  void *earlier, *later; /* the streams that were last ordered */
  bool is_full, refuses_copies;
} mock;

extern const ty_device_def mock_def;

#define ON(m, x) OP_WITH("to", (x), TY_DEVICE((m).device))
#define assert_on(name, tensor) assert_string_equal(name, ty_device_name(ty_tensor_device(tensor)))

/* The mock must outlive the runtime. */
void add_mock(ty_runtime *rt, const char *name, mock *m);

#endif
