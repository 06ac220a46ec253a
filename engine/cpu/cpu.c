/* The CPU as a device: its instruction set and its table of kernels. */
#include "cpu/kernels.h"

#include "cpu/cpu.h"

#include <stdlib.h>

#if defined __x86_64__ && !defined TY_BASELINE_ONLY
#define HAS_X86_SETS
#endif

typedef struct instruction_set {
  const char *name;
  bool is_supported;
  void (*fill)(ty_loops *loops);
} instruction_set;

static ty_status choose_instruction_set(instruction_set *out) {
#ifdef HAS_X86_SETS
  bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
  const instruction_set best_first[] = {
#ifdef HAS_X86_SETS
      {"avx512", has_avx512, ty_fill_loops_avx512},
      {"avx2", has_avx2, ty_fill_loops_avx2},
#endif
      {"baseline", true, ty_fill_loops_baseline},
  };
  const char *forced = getenv("TYCHO_ISA");
  for (int i = 0; i < TY_LENGTH(best_first); i++) {
    *out = best_first[i];
    if (out->is_supported && (!forced || !*forced || strcmp(forced, out->name) == 0)) return TY_OK;
  }
  ty_fail(TY_FAILED_PRECONDITION, "TYCHO_ISA is '%s', but this machine runs only", forced);
  for (int i = 0; i < TY_LENGTH(best_first); i++)
    if (best_first[i].is_supported) ty_fail(TY_FAILED_PRECONDITION, "%s %s", ty_error_message(), best_first[i].name);
  return TY_FAILED_PRECONDITION;
}

static bool is_among(const char *name, const char *const *names, int count) {
  for (int i = 0; i < count; i++)
    if (strcmp(name, names[i]) == 0) return true;
  return false;
}

static const ty_kernel *find_kernel(void *context, const ty_op *op) {
  (void)context;
  if (op->element) return &ty_cpu_program_kernel;
#define MATCH(kernel, ...) \
  if (is_among(op->name, TY_LIST(const char *, __VA_ARGS__))) return &ty_cpu_##kernel##_kernel;
  TY_CPU_KERNELS(MATCH)
  return NULL;
}

static void destroy(void *context) {
  ty_cpu *cpu = context;
  ty_threads_stop(&cpu->threads);
  ty_native_pages_free(&cpu->native);
  ty_free(cpu);
}

ty_status ty_cpu_register(ty_runtime *rt) {
  instruction_set isa;
  TY_TRY(choose_instruction_set(&isa));
  ty_cpu *cpu = ty_allocate(rt, sizeof *cpu);
  if (!cpu) return TY_OUT_OF_MEMORY;
  *cpu = (ty_cpu){.threads.is_busy = ATOMIC_FLAG_INIT,
                  .native = {isa.fill != ty_fill_loops_baseline, PTHREAD_MUTEX_INITIALIZER}};
  isa.fill(&cpu->loops);
  ty_device_def def = {
      .version = TY_PLUGIN_VERSION, .description = isa.name, .find_kernel = find_kernel, .destroy = destroy};
  return ty_device_register(rt, "cpu:0", &def, cpu);
}

void ty_want_rows(ty_layout *slot, ty_dtype dtype, int axis) {
  int order[TY_MAX_RANK], rank = slot->shape.rank;
  for (int place = 0; place < rank; place++) order[place] = place == rank - 1 ? axis : place + (place >= axis);
  slot->dtype = dtype;
  ty_layout_pack_in_order(slot, order);
}

size_t ty_scratch_take(size_t *size, int64_t count, int64_t width) {
  const int64_t impossible = INT64_MAX / 1024;
  if (!size) return 0;
  size_t offset = *size;
  int64_t bytes;
  if (count < 0 || __builtin_mul_overflow(count, width, &bytes) || bytes > impossible) bytes = impossible;
  *size = (size_t)ty_min((int64_t)offset + ty_round_up(bytes, TY_ALIGNMENT), impossible);
  return offset;
}
