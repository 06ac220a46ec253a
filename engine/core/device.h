#ifndef TY_CORE_DEVICE_H
#define TY_CORE_DEVICE_H

#include "core/runtime.h"

typedef struct ty_buffer ty_buffer;

enum { TY_SIZE_CLASSES = 8 * 56, TY_MAX_DEVICE_NAME = 48 };

struct ty_device {
  ty_device_def def;
  void *context;
  ty_heap *heap;
  uint64_t registration; /* the runtime's count of them after this one */
  char name[TY_MAX_DEVICE_NAME], kind[TY_MAX_DEVICE_NAME];
  _Atomic(const ty_kernel *) kernels[1 + TY_MAX_OPS]; /* by op id, found on first use */

  /* The lock guards the rest. A device ends when it is closed and has no buffers outstanding. */
  atomic_flag lock;
  bool is_closed;
  ty_memory memory;
  ty_buffer *cache[TY_SIZE_CLASSES];
};

static inline bool ty_device_is_host(const ty_device *device) { return !device->def.allocate; }

/* Checks a name, and writes it with its index spelled out. */
ty_status ty_device_complete_name(const char *name, char full[TY_MAX_DEVICE_NAME]);

/* Closes the devices that came after that many registrations. */
void ty_device_remove_newest(ty_runtime *rt, uint64_t registrations);

/* Gives up the runtime's hold on a device. */
void ty_device_close(ty_device *device);
void ty_device_destroy(ty_device *device);

#endif
