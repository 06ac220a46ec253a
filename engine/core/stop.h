/* Reasons to stop work early. A runtime has one, and each run has its own, which lies within the runtime's. */
#ifndef TY_CORE_STOP_H
#define TY_CORE_STOP_H

#include "core/base.h"

#include <math.h>

typedef struct ty_stop ty_stop;
struct ty_stop {
  atomic_bool is_cancelled;
  _Atomic double deadline; /* INFINITY is none */
  const ty_stop *outer;
};

/* Sets no message, so a helper thread may ask. Reads the clock once if there is a deadline. Null never stops. */
static inline ty_status ty_stop_reason(const ty_stop *stop) {
  double deadline = INFINITY;
  for (; stop; stop = stop->outer) {
    if (atomic_load_explicit(&stop->is_cancelled, memory_order_relaxed)) return TY_CANCELLED;
    double own = atomic_load_explicit(&stop->deadline, memory_order_relaxed);
    if (own < deadline) deadline = own;
  }
  return deadline < INFINITY && ty_now() >= deadline ? TY_DEADLINE_EXCEEDED : TY_OK;
}

static inline ty_status ty_stop_check(const ty_stop *stop) {
  ty_status reason = ty_stop_reason(stop);
  return reason == TY_OK ? TY_OK : ty_fail(reason, "%s", ty_status_name(reason));
}

#endif
