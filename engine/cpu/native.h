/* Stretches of a program as machine code, for kernels that are prepared once and run often. */
#ifndef TY_CPU_NATIVE_H
#define TY_CPU_NATIVE_H

#include "core/base.h"

#include <pthread.h>

/* `data` has the address of each value, and `size` is a positive multiple of TY_NATIVE_BYTES. */
typedef void ty_native_loop(const void *const *data, int64_t size);

enum { TY_NATIVE_BYTES = 32, TY_NATIVE_PAGE = 4096, TY_MAX_NATIVE_LOOPS = 1024 };

/* A device's loops. Each has a page, which is never writable once it is executable, and equal loops share one. */
typedef struct ty_native_pages {
  bool is_enabled;
  pthread_mutex_t lock;
  int count;
  uint64_t hashes[TY_MAX_NATIVE_LOOPS];
  void *pages[TY_MAX_NATIVE_LOOPS];
} ty_native_pages;

void ty_native_pages_free(ty_native_pages *pages);

#endif
