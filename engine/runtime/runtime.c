/* Puts a runtime together, and takes it apart. */
#include "core/variable.h"
#include "cpu/cpu.h"
#include "eager/execute.h"
#include "graph/graph.h"
#include "runtime/gpu.h"

#include <time.h>

static ty_status new_random_state(ty_runtime *rt, ty_tensor **out, uint64_t seed) {
  uint64_t state[] = {seed, 0};
  return ty_tensor_from_bytes(rt, out, TY_INT64, TY_SHAPE(2), state, sizeof state);
}

static ty_status assemble(ty_runtime *rt) {
  TY_TRY(ty_register_builtin_ops(rt));
  TY_TRY(ty_register_graph_ops(rt));
  TY_TRY(ty_cpu_register(rt));
  rt->heap->cache_owner = ty_runtime_cpu(rt);
  ty_tensor *state;
  TY_TRY(new_random_state(rt, &state, 0));
  return ty_variable_hold(rt, &rt->random_state, state);
}

ty_status ty_runtime_new(ty_runtime **out, const ty_allocator *allocator) {
  TY_REQUIRE(out);
  ty_heap *heap;
  TY_TRY(ty_heap_new(&heap, allocator));
  ty_runtime *rt = ty_heap_allocate(heap, sizeof *rt, false);
  ty_heap_release(heap);
  if (!rt) return TY_OUT_OF_MEMORY;
  *rt = (ty_runtime){.references = 1,
                     .heap = heap,
                     .threads = 1,
                     .hosts_threads = 1,
                     .forwarding = true,
                     .stop.deadline = INFINITY,
                     .execute = ty_execute_eagerly,
                     .shortcut = ty_cpu_shortcut,
                     .load_gpus = ty_load_gpus};
  ty_status status = assemble(rt);
  if (status == TY_OK) *out = rt;
  else ty_runtime_release(rt);
  return status;
}

ty_runtime *ty_runtime_retain(ty_runtime *rt) {
  if (rt) ty_count_up(&rt->references);
  return rt;
}

void ty_runtime_release(ty_runtime *rt) {
  if (!rt || !ty_count_down(&rt->references)) return;
  rt->heap->cache_owner = NULL;
  ty_variable_release(rt->random_state);
  ty_device_remove_newest(rt, 0);
  while (rt->device_count) ty_device_forget(rt->devices[--rt->device_count]);
  while (rt->op_count) ty_free(rt->ops[--rt->op_count]);
  for (void **next; rt->libraries; rt->libraries = next) {
    next = *rt->libraries;
    ty_free(rt->libraries);
  }
  ty_free(rt);
}

ty_settings ty_runtime_settings(const ty_runtime *rt) {
  if (!rt) return (ty_settings){0};
  return (ty_settings){rt->threads,    rt->heap->limit, (ty_placement)rt->placement,
                       rt->forwarding, rt->warn,        rt->soft_placement};
}

static ty_status apply_settings(ty_runtime *rt, const ty_settings *settings) {
  if (settings->threads < 1 || settings->threads > TY_MAX_THREADS)
    return TY_INVALID("threads is %d, but must be from 1 to %d", settings->threads, TY_MAX_THREADS);
  if ((unsigned)settings->placement > TY_PLACEMENT_ERROR)
    return TY_INVALID("%d is not a placement", settings->placement);
  rt->threads = settings->threads;
  rt->heap->placement_epoch +=
      rt->placement != (int)settings->placement || rt->soft_placement != settings->soft_placement;
  rt->placement = (int)settings->placement;
  rt->soft_placement = settings->soft_placement;
  rt->forwarding = settings->forwarding;
  rt->warn = settings->warn;
  rt->heap->limit = settings->memory_limit;
  if (settings->memory_limit && rt->heap->used > settings->memory_limit) ty_device_trim(ty_runtime_cpu(rt));
  return TY_OK;
}

ty_status ty_runtime_configure(ty_runtime *rt, const ty_settings *settings) {
  TY_REQUIRE(rt && settings);
  TY_TRY(apply_settings(rt, settings));
  rt->hosts_threads = settings->threads;
  rt->hosts_memory_limit = settings->memory_limit;
  return TY_OK;
}

ty_status ty_runtime_configure_within(ty_runtime *rt, const ty_settings *settings) {
  TY_REQUIRE(rt && settings);
  int threads = rt->hosts_threads;
  size_t limit = rt->hosts_memory_limit;
  if (settings->threads > threads)
    return TY_INVALID("threads is %d, but the host allows %d", settings->threads, threads);
  if (limit && settings->memory_limit > limit)
    return TY_INVALID("memory_limit is %zu, but the host allows %zu", settings->memory_limit, limit);
  ty_settings within = *settings;
  if (!within.memory_limit) within.memory_limit = limit;
  return apply_settings(rt, &within);
}

static ty_status refuse_gpus(ty_runtime *rt) {
  (void)rt;
  return ty_fail(TY_FAILED_PRECONDITION, "the host allows no native library to be loaded");
}

void ty_runtime_seal(ty_runtime *rt) {
  if (rt) rt->load_gpus = refuse_gpus;
}

ty_status ty_runtime_seed(ty_runtime *rt, uint64_t seed) {
  TY_REQUIRE(rt);
  ty_tensor *state;
  TY_TRY(new_random_state(rt, &state, seed));
  ty_status status = ty_variable_assign(rt, rt->random_state, state);
  ty_tensor_release(state);
  return status;
}

ty_variable *ty_runtime_random_state(const ty_runtime *rt) { return rt ? rt->random_state : NULL; }

double ty_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
