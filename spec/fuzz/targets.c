#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE 0.25 /* seconds */

static const struct {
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

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  const char *name = getenv("TYCHO_FUZZ");
  size_t i = 0;
  while (name && i < LENGTH(targets) && strcmp(targets[i].name, name) != 0) i++;
  require(name && i < LENGTH(targets), "TYCHO_FUZZ names a target");

  ty_runtime *rt;
  require(ty_runtime_new(&rt, NULL) == TY_OK, "a runtime starts");
  ty_settings settings = ty_runtime_settings(rt);
  settings.memory_limit = MEMORY_CAP;
  require(ty_runtime_configure(rt, &settings) == TY_OK, "a runtime takes a cap");
  ty_runtime_set_deadline(rt, ty_now() + PATIENCE);
  targets[i].run(rt, name, bytes, size);
  ty_runtime_release(rt);
  return 0;
}
