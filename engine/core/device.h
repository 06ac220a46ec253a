#ifndef TY_CORE_DEVICE_H
#define TY_CORE_DEVICE_H

#include "core/runtime.h"

#include <sched.h>

typedef struct ty_buffer ty_buffer;

enum { TY_SIZE_CLASSES = 8 * 56, TY_MAX_DEVICE_NAME = 48 };

/* A device that has ended keeps its place in the runtime, so that no pointer to it dangles, until another needs it. */
typedef enum ty_device_state { TY_OPEN, TY_CLOSED, TY_ENDING, TY_ENDED } ty_device_state;

struct ty_device {
  ty_device_def def;    /* for a custom device, only its description, synchronize and destroy */
  ty_custom_def custom; /* all zero for a physical one */
  bool is_host;
  void *context;
  ty_heap *heap;
  uint64_t registration; /* the runtime's count of them after this one */
  atomic_int references; /* the runtime's, and its own until it has ended */
  char name[TY_MAX_DEVICE_NAME], kind[TY_MAX_DEVICE_NAME];
  _Atomic(const ty_kernel *) kernels[1 + TY_MAX_OPS]; /* by op id, found on first use */

  /* The lock guards changes to the rest. A closed device ends when it has no buffers outstanding and no pins. */
  atomic_flag lock;
  _Atomic(ty_device_state) state;
  atomic_bool has_deferred;
  int pins;
  ty_buffer *deferred;
  ty_memory memory;
  ty_buffer *cache[TY_SIZE_CLASSES];
};

static inline bool ty_device_is_host(const ty_device *device) { return device->is_host; }
static inline bool ty_device_is_custom(const ty_device *device) { return device && device->custom.version; }

/* Another runtime's host memory is as good as this one's. */
static inline ty_device *ty_as_local(const ty_runtime *rt, ty_device *device) {
  return device && device->heap != rt->heap && device->is_host ? ty_runtime_cpu(rt) : device;
}

/* Held for a few instructions at a time, and never across a call out. */
static inline void ty_device_lock(ty_device *device) {
  while (atomic_flag_test_and_set_explicit(&device->lock, memory_order_acquire)) sched_yield();
}

static inline void ty_device_unlock(ty_device *device) {
  atomic_flag_clear_explicit(&device->lock, memory_order_release);
}

/* ---- device.c ---- */

/* Checks a name, and writes it with its index spelled out. */
ty_status ty_device_complete_name(const char *name, char full[TY_MAX_DEVICE_NAME]);

/* Closes the devices that came after that many registrations. */
void ty_device_remove_newest(ty_runtime *rt, uint64_t registrations);

/* ---- device_life.c ---- */

/* Keeps a device from ending. Fails if it already has. */
ty_status ty_device_pin(ty_device *device);
void ty_device_unpin(ty_device *device);
void ty_device_close(ty_device *device);

/* Unlocks a device, and ends it if it is closed and no longer in use. */
void ty_device_settle(ty_device *device);

/* Gives up one of the two references to its memory. */
void ty_device_forget(ty_device *device);

#endif
