#include "core/runtime.h"

#include <string.h>

/* Work that ends this soon after a deadline has honoured it. */
#define GRACE_SECONDS 0.01

static _Thread_local ty_stop_in_force in_force;

ty_stop_in_force ty_stop_swap(ty_stop_in_force next) {
  ty_stop_in_force before = in_force;
  in_force = next;
  if (next.runtime && !TY_RELAXED(&next.runtime->has_other_stops)) next.runtime->has_other_stops = true;
  return before;
}

const ty_stop *ty_stop_of(const ty_runtime *rt) {
  if (!rt) return NULL;
  return TY_RELAXED(&rt->has_other_stops) && in_force.runtime == rt ? in_force.stop : &rt->stop;
}

bool ty_stop_is_expected(const ty_stop *stop) {
  while (stop && !TY_RELAXED(&stop->is_expected)) stop = stop->outer;
  return stop != NULL;
}

ty_status ty_stop_admit(const ty_stop *stop, double seconds) {
  double deadline = ty_stop_deadline(stop);
  if (seconds <= GRACE_SECONDS || deadline == INFINITY) return TY_OK;
  TY_TRY(ty_stop_check(stop));
  if (ty_now() + seconds <= deadline + GRACE_SECONDS) return TY_OK;
  return ty_fail(TY_DEADLINE_EXCEEDED, "it cannot be interrupted, and may take %.0f ms, which would pass the deadline",
                 1e3 * seconds);
}

bool ty_poll_now(ty_poller *poller) {
  if (!poller) return false;
  if (poller->reason == TY_OK) poller->reason = ty_stop_reason(poller->stop);
  poller->unpolled = poller->reason == TY_OK ? 0 : TY_POLLING_INTERVAL;
  return poller->reason != TY_OK;
}

ty_status ty_copy_until(const ty_stop *stop, void *to, const void *from, size_t size) {
  ty_poller poller = {.stop = stop};
  TY_EACH_PIECE (&poller, first, end, (int64_t)size, 0.1)
    memcpy((char *)to + first, (const char *)from + first, (size_t)(end - first));
  return ty_poller_status(&poller);
}

void ty_runtime_set_cancelled(ty_runtime *rt, bool cancelled) {
  if (!rt) return;
  rt->stop.is_expected = true;
  rt->stop.is_cancelled = cancelled;
}

void ty_runtime_set_deadline(ty_runtime *rt, double when) {
  if (!rt) return;
  rt->stop.is_expected = true;
  rt->stop.deadline = isnan(when) ? -INFINITY : when;
}

ty_status ty_runtime_check(const ty_runtime *rt) {
  TY_REQUIRE(rt);
  return ty_stop_check(ty_stop_of(rt));
}
