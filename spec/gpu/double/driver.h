/* The inside of the driver's double. One lock guards all of it, and queued work runs on the thread that waits. */
#ifndef DOUBLE_DRIVER_H
#define DOUBLE_DRIVER_H

#include "double.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A NaN of every width. */
enum { GARBAGE = 0xff };

/* ---- driver_context.c ---- */

typedef enum kind { CONTEXT, ALLOCATION, PINNED, STREAM, EVENT, MODULE, GRAPH, GRAPH_EXEC, FUNCTION, KINDS } kind;

/* The start of every handle. None is ever freed, so a stale one is always recognised. */
typedef struct handle {
  kind kind;
  bool is_live;
  CUcontext context;
} handle;

struct CUctx_st {
  CUdevice device;
  size_t memory_used;
  long live[KINDS]; /* for CONTEXT, the references */
  CUstream streams, legacy_stream;
};

/* These hold the lock until the function returns. The second declares `context`, the current one. */
#define LOCK_DRIVER() __attribute__((cleanup(unlock_driver), unused)) const int locked = lock_driver()
#define ENTER_CONTEXT() \
  LOCK_DRIVER();        \
  __attribute__((unused)) CUcontext context = current_context(__func__)
int lock_driver(void);
void unlock_driver(const int *locked);
CUcontext current_context(const char *caller);

void *zeroed(size_t size);
void *new_handle(kind of, CUcontext context, size_t size);
bool is_live(const void *object, kind of);
void retire(handle *object);

/* ---- driver_memory.c ---- */

/* Only between these two can the calling thread touch device memory. */
void expose_device_memory(void);
void hide_device_memory(void);

bool is_device_address(const void *address);

/* Whether a word is the address of memory that a context's kernels cannot reach: pageable, or another device's. */
bool is_out_of_reach(CUcontext context, const void *word);

/* ---- driver_streams.c ---- */

void finish_context(CUcontext context);

/* Refuses a call that would break a capture in any mode but the relaxed one. */
void require_no_strict_capture(const char *caller);

/* ---- driver_threads.c ---- */

typedef struct kernel {
  const char *name;
  void (*entry)(const void *params);
  char *shared_start, *shared_end;
} kernel;

enum { MOST_THREADS = 1024 };
void run_grid(const kernel *code, const void *params, unsigned blocks, unsigned thread_count);

/* As in "kernel sum, block 1, thread 7", or null outside a kernel. */
const char *running_thread(void);

/* What builtins.h declares. */
typedef struct dim3 {
  unsigned x, y, z;
} dim3;
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void double_barrier(void);
uint64_t double_shuffle(unsigned mask, uint64_t value, int source);
unsigned double_ballot(unsigned mask, int predicate);

/* ---- driver_builtins.c: everything that a kernel may call. It ends with a null name. ---- */

extern const struct builtin {
  const char *name;
  const void *address;
} builtins[];

#endif
