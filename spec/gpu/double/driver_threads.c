/* A grid's blocks run one at a time, and so do a block's threads, both in an order that keeps changing. A fiber runs
 * thread after thread until one has to wait for others, so a kernel that never waits takes only one. */
#include "driver.h"

#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { WARP = 32, STACK_SIZE = 256 << 10 };

/* The registers that __builtin_setjmp saves. Unlike swapcontext, it makes no system call. */
typedef struct fiber {
  void *registers[5];
  bool exists;
} fiber;

typedef struct thread {
  enum { READY, AT_BARRIER, IN_EXCHANGE, EXITED } state;
  fiber *fiber;
  unsigned mask;
  int source; /* the lane that it reads, or BALLOT */
  uint64_t given, received;
} thread;

enum { BALLOT = -1 };

dim3 threadIdx, blockIdx, blockDim, gridDim;

static fiber scheduler, fibers[MOST_THREADS], *current;
static thread threads[MOST_THREADS];
static _Thread_local const kernel *running;

static struct block {
  const void *params, *barrier;
  unsigned order[MOST_THREADS], started, exited, at_barrier, in_exchange[MOST_THREADS / WARP];
} block;

const char *running_thread(void) {
  static char text[200];
  if (!running) return NULL;
  snprintf(text, sizeof text, "kernel %s, block %u, thread %u", running->name, blockIdx.x, threadIdx.x);
  return text;
}

/* ---- Fibers ---- */

__attribute__((noinline, no_sanitize_address)) static void jump_to(fiber *to) { __builtin_longjmp(to->registers, 1); }

static void run_threads(void);

/* Stacks start at different offsets within a page, or they would all compete for the same lines of the cache. */
__attribute__((noinline, no_sanitize_address)) static void create(fiber *to) {
  static ucontext_t start;
  char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  REQUIRE(stack != MAP_FAILED && mprotect(stack, (size_t)getpagesize(), PROT_NONE) == 0 && getcontext(&start) == 0);
  start.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE - (size_t)(to - fibers) % 64 * 1088};
  makecontext(&start, run_threads, 0);
  to->exists = true;
  setcontext(&start);
}

__attribute__((noinline, no_sanitize_address)) static void switch_to(fiber *from, fiber *to) {
  current = to;
  if (__builtin_setjmp(from->registers)) return;
  if (to == &scheduler || to->exists) jump_to(to);
  else create(to);
}

static void run_threads(void) {
  for (;; switch_to(current, &scheduler)) {
    while (block.started < blockDim.x) {
      threadIdx.x = block.order[block.started++];
      threads[threadIdx.x].fiber = current;
      running->entry(block.params);
      threads[threadIdx.x].state = EXITED;
      block.exited++;
    }
  }
}

/* ---- Barriers and warps ---- */

void double_barrier(void) {
  const void *place = __builtin_return_address(0);
  if (block.at_barrier && place != block.barrier)
    double_refuse("%s: divergent barrier: others wait at another", running_thread());
  block.barrier = place;
  threads[threadIdx.x].state = AT_BARRIER;
  if (++block.at_barrier == blockDim.x)
    while (block.at_barrier) threads[--block.at_barrier].state = READY;
  switch_to(current, &scheduler);
}

static bool has_lane(unsigned mask, int lane) { return mask >> lane & 1; }

/* A lane that reads one outside the mask gets garbage. */
static void finish_exchange(thread *warp, const thread *last) {
  unsigned mask = last->mask, votes = 0;
  for (int lane = 0; lane < WARP; lane++) {
    if (!has_lane(mask, lane)) continue;
    if (warp[lane].mask != mask) return;
    if ((warp[lane].source == BALLOT) != (last->source == BALLOT))
      double_refuse("%s: a shuffle met a vote", running_thread());
    votes |= (unsigned)(warp[lane].given != 0) << lane;
  }
  for (int lane = 0; lane < WARP; lane++) {
    if (!has_lane(mask, lane)) continue;
    int source = warp[lane].source;
    warp[lane].received = source == BALLOT ? votes : has_lane(mask, source) ? warp[source].given : UINT64_MAX;
    warp[lane].state = READY;
  }
  block.in_exchange[threadIdx.x / WARP] &= ~mask;
}

uint64_t double_shuffle(unsigned mask, uint64_t value, int source) {
  int lane = (int)(threadIdx.x % WARP);
  thread *self = &threads[threadIdx.x];
  if (!has_lane(mask, lane)) double_refuse("%s: the mask %#x leaves out its own lane", running_thread(), mask);
  *self = (thread){IN_EXCHANGE, self->fiber, mask, source, value, 0};
  if (((block.in_exchange[threadIdx.x / WARP] |= 1U << lane) & mask) == mask) finish_exchange(self - lane, self);
  switch_to(current, &scheduler);
  return self->received;
}

unsigned double_ballot(unsigned mask, int predicate) { return (unsigned)double_shuffle(mask, predicate != 0, BALLOT); }

static void explain_deadlock(void) {
  for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
    if (threads[threadIdx.x].state == IN_EXCHANGE)
      double_refuse("%s: the mask %#x names lanes that have exited or never come", running_thread(),
                    threads[threadIdx.x].mask);
  for (threadIdx.x = 0; threads[threadIdx.x].state != EXITED;) threadIdx.x++;
  double_refuse("%s: divergent barrier: it exited while others wait", running_thread());
}

/* ---- Blocks and grids ---- */

/* The same from run to run, so that a failure can be repeated. */
static unsigned random_below(unsigned limit) {
  static uint64_t state;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (unsigned)((state >> 32) * limit >> 32);
}

static void shuffle_threads(void) {
  for (unsigned i = 0; i < blockDim.x; i++) {
    unsigned other = random_below(i + 1);
    block.order[i] = block.order[other];
    block.order[other] = i;
  }
}

/* A warp goes as far as it can before the next has a turn, which is what shows a missing barrier. */
static bool run_warp(unsigned first) {
  bool has_moved = false;
  for (unsigned i = random_below(WARP), idle = 0; idle < WARP; i++) {
    threadIdx.x = first + i % WARP;
    idle++;
    if (threadIdx.x >= blockDim.x || threads[threadIdx.x].state != READY) continue;
    switch_to(&scheduler, threads[threadIdx.x].fiber);
    has_moved = true, idle = 0;
  }
  return has_moved;
}

static void run_block(void) {
  memset(running->shared_start, GARBAGE, (size_t)(running->shared_end - running->shared_start));
  block.started = block.exited = 0;
  shuffle_threads();
  for (fiber *next = fibers; block.started < blockDim.x; next++) switch_to(&scheduler, next);
  for (unsigned warps = (blockDim.x + WARP - 1) / WARP; block.exited < blockDim.x;) {
    bool has_moved = false;
    for (unsigned i = 0, start = random_below(warps); i < warps; i++) has_moved |= run_warp((start + i) % warps * WARP);
    if (!has_moved) explain_deadlock();
  }
}

void run_grid(const kernel *code, const void *params, unsigned blocks, unsigned thread_count) {
  const uint64_t prime = 4294967291; /* above any count, so its multiples visit every block */
  running = code, block.params = params;
  gridDim = (dim3){blocks, 1, 1}, blockDim = (dim3){thread_count, 1, 1};
  unsigned ends = (unsigned)double_settings.blocks, count = ends && 2 * ends < blocks ? 2 * ends : blocks;
  for (unsigned i = 0, start = random_below(count); i < count; i++) {
    unsigned index = (unsigned)((start + i * prime) % count);
    blockIdx.x = index < ends ? index : index + (blocks - count);
    run_block();
  }
  running = NULL;
}
