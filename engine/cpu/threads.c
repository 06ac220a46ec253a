/* Splitting a kernel's work among threads. The caller always works, and waits only for a helper that has taken some of
 * the work, so one that is asleep, crowded out or lost to a fork costs nothing. Helpers start at the first large op,
 * spin briefly after each, and then sleep. */
#include "core/stop.h"
#include "cpu/kernels.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

/* In nanoseconds; docs/architecture.md has the measurements. */
enum { AWAKE_GRAIN = 15000, WAKING_GRAIN = 40000, SPIN = 100000, LEAST_CHUNK = 2000, LONGEST_CHUNK = 500000 };
enum { CHUNKS_PER_WORKER = 8, IS_OPEN = 1 << 30 };

struct ty_work {
  ty_task *task;
  const void *job;
  const ty_stop *stop;
  int64_t count, chunk;
  double chunk_time;
  int workers;
  ty_cursor *cursors;       /* each worker starts on its own share, which keeps data in one cache from op to op */
  _Atomic ty_status reason; /* why any worker has stopped */
};

static int64_t share_start(const ty_work *w, int worker) {
  return w->count / w->workers * worker + ty_min(worker, w->count % w->workers);
}

static void take_chunks(ty_work *w, int number) {
  ty_worker worker = {(size_t)number, {.stop = w->stop}};
  for (int turn = 0; turn < w->workers; turn++) {
    int share = (number + turn) % w->workers;
    for (int64_t begin, end = share_start(w, share + 1); w->cursors[share].next < end && w->reason == TY_OK;) {
      if (!ty_poll(&worker.poller, w->chunk_time) &&
          (begin = atomic_fetch_add(&w->cursors[share].next, w->chunk)) < end)
        w->task(w->job, begin, ty_min(begin + w->chunk, end), &worker);
      if (worker.poller.reason != TY_OK) w->reason = worker.poller.reason;
    }
  }
}

/* ---- The helpers ---- */

static void pause_briefly(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/* Whoever clears `is_asleep` decides whether the semaphore is posted. */
static void await_call(ty_helper *self, unsigned seen) {
  for (double until = ty_now() + 1e-9 * SPIN; ty_now() < until;)
    for (int i = 0; i < 16; i++, pause_briefly())
      if (self->calls != seen) return;
  self->is_asleep = true;
  if (self->calls != seen && atomic_exchange(&self->is_asleep, false)) return;
  while (sem_wait(&self->wake) != 0) pause_briefly();
}

static void call(ty_helper *helper) {
  helper->calls++;
  if (helper->is_asleep && atomic_exchange(&helper->is_asleep, false)) sem_post(&helper->wake);
}

static void *help(void *context) {
  ty_helper *self = context;
  ty_threads *t = self->team;
  int worker = (int)(self - t->helpers) + 1;
  for (unsigned seen = self->calls; !t->is_stopping; await_call(self, seen), seen = self->calls) {
    int seats = t->seats;
    while (seats & IS_OPEN && !atomic_compare_exchange_weak(&t->seats, &seats, seats + 1)) pause_briefly();
    if (!(seats & IS_OPEN)) continue;
    if (worker < t->work->workers) take_chunks(t->work, worker);
    t->seats--;
  }
  return NULL;
}

static void start_helpers(ty_threads *t, int wanted) {
  pid_t process = getpid(); /* a fork keeps no other thread; a fork handler would be state outside the runtime */
  if (t->process != process) t->process = process, t->count = t->tried = 0, t->seats = 0;
  if (wanted <= t->tried) return;
  t->tried = wanted;
  sigset_t all, before; /* the host's signals are for the host's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (; t->count < wanted; t->count++) {
    ty_helper *helper = &t->helpers[t->count];
    *helper = (ty_helper){.team = t};
    if (sem_init(&helper->wake, 0, 0) != 0 || pthread_create(&helper->thread, NULL, help, helper) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void ty_threads_stop(ty_threads *t) {
  if (t->process != getpid()) return;
  t->is_stopping = true;
  for (int i = 0; i < t->count; i++) call(&t->helpers[i]);
  for (int i = 0; i < t->count; i++) pthread_join(t->helpers[i].thread, NULL), sem_destroy(&t->helpers[i].wake);
}

/* ---- The caller ---- */

static void share_out(ty_threads *t, ty_work *w) {
  start_helpers(t, w->workers - 1);
  w->cursors = t->cursors;
  for (int worker = 0; worker < w->workers; worker++) w->cursors[worker].next = share_start(w, worker);
  t->work = w;
  t->seats = IS_OPEN;
  for (int i = 0; i < ty_min(t->count, w->workers - 1); i++) call(&t->helpers[i]);
  take_chunks(w, 0);
  t->seats -= IS_OPEN;
  for (int spins = 0; t->seats; spins++) spins < 4096 ? pause_briefly() : (void)sched_yield();
}

/* Middling work repays only helpers that are awake, or that a run of such work is about to keep awake. */
static bool repays_helpers(ty_threads *t, double total) {
  double now = ty_now();
  bool repays = total >= WAKING_GRAIN || (t->count && !t->helpers->is_asleep) || now - t->last_wanted < 1e-9 * SPIN;
  t->last_wanted = now;
  return repays;
}

static ty_status run(const ty_launch *launch, int workers, int64_t count, double nanoseconds, ty_task *task,
                     const void *job) {
  double total = (double)count * nanoseconds;
  if (total < (workers > 1 ? AWAKE_GRAIN : WAKING_GRAIN)) {
    ty_worker alone = {0, {.stop = launch->stop}};
    if (count > 0) task(job, 0, count, &alone);
    return ty_poller_status(&alone.poller);
  }
  ty_threads *t = &((ty_cpu *)launch->device)->threads;
  bool has_helpers = workers > 1 && !atomic_flag_test_and_set(&t->is_busy);
  if (!has_helpers || !repays_helpers(t, total)) workers = 1;
  double share = workers > 1 ? total / (workers * CHUNKS_PER_WORKER) : total;
  share = share < LEAST_CHUNK ? LEAST_CHUNK : share > LONGEST_CHUNK ? LONGEST_CHUNK : share;
  int64_t chunk = ty_max(1, (int64_t)(share / nanoseconds));
  ty_work w = {task, job, launch->stop, count, chunk, (double)chunk * nanoseconds, workers, &(ty_cursor){0}, TY_OK};
  if (workers > 1) share_out(t, &w);
  else take_chunks(&w, 0);
  if (has_helpers) atomic_flag_clear(&t->is_busy);
  return ty_fail_stopped(w.reason);
}

ty_status ty_parallel(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job) {
  return run(launch, ty_workers(launch, count), count, nanoseconds, task, job);
}

ty_status ty_serial(const ty_launch *launch, int64_t count, double nanoseconds, ty_task *task, const void *job) {
  return run(launch, 1, count, nanoseconds, task, job);
}
