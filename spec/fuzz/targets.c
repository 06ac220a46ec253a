#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define PATIENCE 0.25 /* seconds */

static const struct target {
  const char *name;
  fuzz_target *run;
} targets[] = {{"safetensors", fuzz_tensors}, {"npy", fuzz_tensors}, {"npz", fuzz_tensors},
               {"idx", fuzz_tensors},         {"csv", fuzz_csv},     {"onnx", fuzz_onnx},
               {"tokenizer", fuzz_in_lua},    {"exif", fuzz_in_lua}};

void require(bool promise, const char *what) {
  if (promise) return;
  fprintf(stderr, "Broken promise: %s\nThe engine's last error: %s\n", what, ty_error_message());
  abort();
}

bool accepted(ty_status status) {
  require(status == TY_OK || (status != TY_INTERNAL && *ty_error_message()), "a failure is a refusal with a message");
  return status == TY_OK;
}

typedef struct supply {
  long requests, held;
  long refuse_from, refuse_until;
} supply;

static void *allocate(void *context, size_t size, size_t alignment) {
  supply *from = context;
  bool is_refused = from->requests >= from->refuse_from && from->requests < from->refuse_until;
  void *block = NULL;
  from->requests++;
  if (!is_refused && posix_memalign(&block, alignment, size) == 0) from->held++;
  return block;
}

static void release(void *context, void *block, size_t size) {
  (void)size;
  ((supply *)context)->held--;
  free(block);
}

/* Gives how many allocations the target asked for. Those in the half-open range are refused. */
static long attempt(const struct target *target, const uint8_t *bytes, size_t size, long first, long end) {
  supply memory = {0};
  ty_runtime *rt;
  require(ty_runtime_new(&rt, &(ty_allocator){allocate, release, &memory}) == TY_OK, "a runtime starts");
  ty_settings settings = ty_runtime_settings(rt);
  settings.memory_limit = MEMORY_CAP;
  require(ty_runtime_configure(rt, &settings) == TY_OK, "a runtime takes a cap");
  ty_runtime_set_deadline(rt, ty_now() + PATIENCE);
  memory = (supply){0, memory.held, first, end};
  target->run(rt, target->name, bytes, size);
  ty_runtime_release(rt);
  require(memory.held == 0, "nothing leaks");
  return memory.requests;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  const char *name = getenv("TYCHO_FUZZ");
  size_t i = 0;
  while (name && i < LENGTH(targets) && strcmp(targets[i].name, name) != 0) i++;
  require(name && i < LENGTH(targets), "TYCHO_FUZZ names a target");

  long requests = attempt(&targets[i], bytes, size, 0, 0);

  /* Some inputs run again, with an allocation of their choice failing once or from then on. */
  long choice = (long)crc32_z(0, bytes, size);
  if (requests == 0 || choice % 4 != 0) return 0;
  long first = choice / 8 % requests;
  attempt(&targets[i], bytes, size, first, choice % 8 ? first + 1 : INT32_MAX);
  return 0;
}
