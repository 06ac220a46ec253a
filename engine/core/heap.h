#ifndef TY_CORE_HEAP_H
#define TY_CORE_HEAP_H

#include "core/base.h"

#include <pthread.h>

#define TY_ALIGNMENT 64

/* One who keeps memory that can be made again. `shed` may be called from any allocation, on any thread. */
typedef struct ty_keeper {
  void (*shed)(void *context);
  void *context;
  struct ty_keeper *next, **link;
} ty_keeper;

/* A runtime's host memory. Every block keeps its heap alive, so anything may outlive the runtime. */
typedef struct ty_heap {
  ty_allocator allocator;
  bool is_hosts;
  atomic_size_t used, limit;

  /* The device whose cache is emptied before a request is refused; null once the runtime is gone. */
  _Atomic(ty_device *) cache_owner;

  /* Asked in turn when the limit would refuse a request even then. */
  ty_keeper *keepers;
  pthread_mutex_t keepers_lock;

  /* Goes up whenever the same op might be placed differently. It is here because devices outlive the runtime. */
  _Atomic uint64_t placement_epoch;
} ty_heap;

ty_status ty_heap_new(ty_heap **out, const ty_allocator *allocator);

/* Gives up the reference that ty_heap_new returned. */
void ty_heap_release(ty_heap *heap);

void ty_heap_add_keeper(ty_heap *heap, ty_keeper *keeper);
void ty_heap_remove_keeper(ty_heap *heap, ty_keeper *keeper);

/* Counts host memory that comes from elsewhere against the limit, and takes it off again. */
ty_status ty_heap_charge(ty_heap *heap, size_t size);
void ty_heap_refund(ty_heap *heap, size_t size);

/* Blocks are aligned to TY_ALIGNMENT if `aligned`, and as malloc's otherwise. ty_free releases them. */
void *ty_heap_allocate(ty_heap *heap, size_t size, bool aligned);

#endif
