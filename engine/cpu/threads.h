#ifndef TY_CPU_THREADS_H
#define TY_CPU_THREADS_H

#include "core/base.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/types.h>

/* One to a cache line. */
typedef struct ty_cursor {
  _Atomic int64_t next;
  char padding[56];
} ty_cursor;

typedef struct ty_work ty_work;

typedef struct ty_threads ty_threads;

/* Each is called by name, so those that an op does not need stay asleep. */
typedef struct ty_helper {
  ty_threads *team;
  pthread_t thread;
  atomic_uint calls;
  atomic_bool is_asleep;
  sem_t wake;
} ty_helper;

struct ty_threads {
  atomic_flag is_busy; /* whoever sets it owns the helpers; other callers work alone meanwhile */
  pid_t process;
  int count, tried;
  double last_wanted;
  ty_helper helpers[TY_MAX_THREADS];
  ty_cursor cursors[TY_MAX_THREADS];

  /* Shared with the helpers. `seats` counts those at work, and says whether more may join. */
  ty_work *work;
  atomic_int seats;
  atomic_bool is_stopping;
};

void ty_threads_stop(ty_threads *threads);

/* No two at work at once have the same number, which is below ty_workers. */
typedef struct ty_worker {
  size_t number;
  ty_poller poller;
} ty_worker;

/* Does the items from `begin` up to `end`. It polls if one item may take long, or far longer than was estimated, and
 * once the poller has stopped it may leave anything in the results. */
typedef void ty_task(const void *job, int64_t begin, int64_t end, ty_worker *worker);

/* Runs a task over `count` items that take roughly that many nanoseconds each, on threads if they repay waking.
 * How the items are split must not change the result. */
ty_status ty_parallel(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job);

/* The same in order on this thread, as worker 0. */
ty_status ty_serial(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job);

static inline int ty_workers(const ty_launch *launch, int64_t count) {
  return (int)ty_max(1, ty_min(launch->threads, count));
}

#endif
