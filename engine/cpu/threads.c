/* Splitting a kernel's work over a pool whose threads start at the first large op and sleep between ops. */
#include "cpu/kernels.h"

#include <pthread.h>
#include <pthreadpool.h>
#include <signal.h>
#include <unistd.h>

/* In nanoseconds. Waking the pool takes about 8,000; see docs/architecture.md. */
enum { GRAIN = 40000, LEAST_CHUNK = 5000, POLLING_INTERVAL = 500000, CHUNKS_PER_WORKER = 8 };

typedef struct work {
  ty_task *task;
  const void *job;
  const int *cancelled;
  int64_t count, chunk;
  _Atomic int64_t next;
  atomic_int finished;
} work;

static void take_chunks(void *context, size_t worker) {
  work *w = context;
  atomic_load_explicit(&w->finished, memory_order_acquire); /* the pool orders these too, but TSan cannot see it */
  while (!w->cancelled || !__atomic_load_n(w->cancelled, __ATOMIC_RELAXED)) {
    int64_t begin = atomic_fetch_add_explicit(&w->next, w->chunk, memory_order_relaxed);
    if (begin >= w->count) break;
    w->task(w->job, begin, ty_min(begin + w->chunk, w->count), (int)worker);
  }
  atomic_fetch_add_explicit(&w->finished, 1, memory_order_release);
}

static void *do_nothing(void *argument) { return argument; }

/* pthreadpool waits forever for a thread that could not start, so this finds out how many can. */
static int startable_threads(int wanted) {
  pthread_t threads[TY_MAX_THREADS];
  int started = 0;
  while (started < wanted && pthread_create(&threads[started], NULL, do_nothing, NULL) == 0) started++;
  for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
  return started;
}

void ty_threads_stop(ty_threads *threads) {
  /* After a fork the workers are gone, and waiting for them would never end. */
  if (threads->pool && threads->process == getpid()) pthreadpool_destroy(threads->pool);
  threads->pool = NULL;
}

static pthreadpool_t pool_of(ty_threads *threads, int count) {
  if (threads->asked == count && threads->process == getpid()) return threads->pool;
  ty_threads_stop(threads);
  sigset_t all, before; /* the host's signals are for the host's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  threads->pool = pthreadpool_create((size_t)startable_threads(count - 1) + 1);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  threads->asked = count;
  threads->process = getpid();
  return threads->pool;
}

static ty_status run(const ty_launch *launch, int workers, int64_t count, double nanoseconds, ty_task *task,
                     const void *job) {
  double total = (double)count * nanoseconds;
  if (total < GRAIN) {
    if (count > 0) task(job, 0, count, 0);
    return TY_OK;
  }
  ty_threads *threads = &((ty_cpu *)launch->device)->threads;
  if (workers > 1 && atomic_flag_test_and_set(&threads->is_busy)) workers = 1;
  double share = workers > 1 ? total / (workers * CHUNKS_PER_WORKER) : total;
  share = share < LEAST_CHUNK ? LEAST_CHUNK : share > POLLING_INTERVAL ? POLLING_INTERVAL : share;
  work w = {task, job, launch->cancelled, count, ty_max(1, (int64_t)(share / nanoseconds)), 0, 0};
  atomic_store_explicit(&w.finished, 0, memory_order_release);
  if (workers > 1) {
    pthreadpool_parallelize_1d(pool_of(threads, launch->threads), take_chunks, &w, (size_t)workers,
                               PTHREADPOOL_FLAG_YIELD_WORKERS);
    atomic_flag_clear(&threads->is_busy);
  } else {
    take_chunks(&w, 0);
  }
  atomic_load_explicit(&w.finished, memory_order_acquire);
  return w.next >= count ? TY_OK : ty_fail(TY_CANCELLED, "cancelled");
}

ty_status ty_parallel(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job) {
  return run(launch, ty_workers(launch, count), count, nanoseconds, task, job);
}

ty_status ty_serial(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job) {
  return run(launch, 1, count, nanoseconds, task, job);
}
