/* Reasons to stop work early. A runtime has its own, and those of a run lie within whatever was in force around it. */
#ifndef TY_CORE_STOP_H
#define TY_CORE_STOP_H

#include "core/base.h"

#include <math.h>

struct ty_stop {
  _Atomic double deadline; /* INFINITY is none */
  atomic_bool is_cancelled;
  atomic_bool is_expected; /* so work is arranged to be stopped, even where that costs time or memory */
  const ty_stop *outer;

  /* A session's count, and its value when the run began. */
  const atomic_uint *cancellations;
  unsigned earlier_cancellations;
};

#define TY_RELAXED(atomic) atomic_load_explicit(atomic, memory_order_relaxed)

/* The earliest, or NaN if the work is cancelled. */
static inline double ty_stop_deadline(const ty_stop *stop) {
  double deadline = INFINITY;
  for (; stop; stop = stop->outer) {
    if (TY_RELAXED(&stop->is_cancelled)) return NAN;
    if (stop->cancellations && TY_RELAXED(stop->cancellations) != stop->earlier_cancellations) return NAN;
    double own = TY_RELAXED(&stop->deadline);
    if (own < deadline) deadline = own;
  }
  return deadline;
}

/* Sets no message, so a helper thread may ask. Reads the clock only if there is a deadline. */
static inline ty_status ty_stop_reason(const ty_stop *stop) {
  double deadline = ty_stop_deadline(stop);
  if (deadline == INFINITY) return TY_OK;
  return isnan(deadline) ? TY_CANCELLED : ty_now() >= deadline ? TY_DEADLINE_EXCEEDED : TY_OK;
}

static inline ty_status ty_fail_stopped(ty_status reason) {
  return reason == TY_OK ? TY_OK : ty_fail(reason, "%s", ty_status_name(reason));
}

static inline ty_status ty_stop_check(const ty_stop *stop) { return ty_fail_stopped(ty_stop_reason(stop)); }

/* What ty_stop_of gives on this thread for one runtime, in place of the runtime's own. */
typedef struct ty_stop_in_force {
  ty_runtime *runtime;
  const ty_stop *stop;
} ty_stop_in_force;

/* Gives the one that it replaces, for the caller to put back. */
ty_stop_in_force ty_stop_swap(ty_stop_in_force next);

/* memcpy, unless it is stopped on the way. */
ty_status ty_copy_until(const ty_stop *stop, void *to, const void *from, size_t size);

#endif
