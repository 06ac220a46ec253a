/* The state that hangs off a runtime. Nothing that it owns points back to it, so there is no cycle to break. */
#ifndef TY_CORE_RUNTIME_H
#define TY_CORE_RUNTIME_H

#include "core/heap.h"
#include "core/stop.h"

enum { TY_MAX_OPS = 512, TY_MAX_DEVICES = 64 };

struct ty_runtime {
  atomic_int references;
  ty_heap *heap;

  atomic_int threads, placement;
  atomic_int hosts_threads; /* with the next, the most that a guest can ask for */
  atomic_size_t hosts_memory_limit;
  atomic_bool forwarding, soft_placement;
  _Atomic(void (*)(const char *)) warn;
  ty_stop stop;
  atomic_bool has_other_stops; /* until a thread has swapped one in, an op need not look for it */

  ty_device *devices[TY_MAX_DEVICES];
  atomic_int device_count;
  atomic_flag devices_lock; /* for the list past the CPU, since any thread may add to it */
  _Atomic(uint64_t) registrations;

  ty_op *ops[TY_MAX_OPS];
  int op_count;
  const ty_op *ops_by_hash[2 * TY_MAX_OPS];

  /* What lies beneath the last interceptor. */
  ty_status (*execute)(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);
  bool (*shortcut)(const ty_call *call, ty_tensor **out); /* for an elementwise call; false if it has done nothing */
  ty_status (*load_gpus)(ty_runtime *rt);
  ty_variable *random_state;
  void **libraries; /* a list of blocks, each of which begins with the next */
};

static inline ty_device *ty_runtime_cpu(const ty_runtime *rt) { return rt->devices[0]; }

#endif
