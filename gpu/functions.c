/* The kernels that a device has loaded. An entry with no name owns the module that those with its key come from. */
#include "gpu.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct gpu_function {
  struct gpu_function *next;
  const char *file, *name;
  CUmodule module;
  CUfunction function;
  size_t key_size;
  char key[];
} entry;

void gpu_print(gpu_text *text, const char *format, ...) {
  size_t room = sizeof text->chars - text->length;
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)vsnprintf(text->chars + text->length, room, format, arguments);
  va_end(arguments);
  text->length += length < room ? length : room - 1;
}

static entry *find(entry *chain, const char *file, const char *name, ty_span key) {
  while (chain && (chain->key_size != key.size || memcmp(chain->key, key.data, key.size) != 0 ||
                   strcmp(chain->file, file) != 0 || strcmp(chain->name, name) != 0))
    chain = chain->next;
  return chain;
}

static ty_status load_module(gpu *g, CUmodule *out, const char *file, gpu_printer *print, const void *context) {
  gpu_text *source = ty_allocate(g->runtime, sizeof *source);
  if (!source) return TY_OUT_OF_MEMORY;
  source->length = 0;
  gpu_print(source, "#include \"prelude.h\"\n");
  print(source, context);
  gpu_print(source, "#include \"%s\"\n", file);
  ty_status status = ty_fail_within(gpu_compile(g, out, source->chars), file);
  ty_free(source);
  return status;
}

static ty_status find_or_load(gpu *g, entry **out, const char *file, const char *name, ty_span key, gpu_printer *print,
                              const void *context) {
  entry **chain = &g->functions[ty_hash_bytes(TY_HASH_START, key.data, key.size) % GPU_FUNCTION_CHAINS], *owner = NULL;
  if ((*out = find(*chain, file, name, key))) return TY_OK;
  if (*name) TY_TRY(find_or_load(g, &owner, file, "", key, print, context));
  entry *e = ty_allocate(g->runtime, sizeof *e + key.size);
  if (!e) return TY_OUT_OF_MEMORY;
  *e = (entry){*chain, file, name, .key_size = key.size};
  memcpy(e->key, key.data, key.size);
  ty_status status = owner ? CUDA(cuModuleGetFunction, &e->function, owner->module, name)
                           : load_module(g, &e->module, file, print, context);
  if (status == TY_OK) *out = *chain = e;
  else ty_free(e);
  return status;
}

ty_status gpu_printed_kernel(gpu *g, CUfunction *out, const char *file, const char *name, ty_span key,
                             gpu_printer *print, const void *context) {
  entry *e;
  pthread_mutex_lock(&g->function_lock);
  ty_status status = find_or_load(g, &e, file, name, key, print, context);
  pthread_mutex_unlock(&g->function_lock);
  if (status == TY_OK) *out = e->function;
  return status;
}

static void print_macros(gpu_text *text, const void *macros) {
  for (const char *next = macros; *next; next += strspn(next, " ")) {
    int name = (int)strcspn(next, "="), whole = (int)strcspn(next, " ");
    gpu_print(text, "#define %.*s %.*s\n", name, next, whole - name - 1, next + name + 1);
    next += whole;
  }
}

ty_status gpu_kernel(const ty_launch *launch, CUfunction *out, const char *file, const char *name, const char *macros,
                     ...) {
  char key[256];
  va_list arguments;
  va_start(arguments, macros);
  vsnprintf(key, sizeof key, macros, arguments);
  va_end(arguments);
  return gpu_printed_kernel(launch->device, out, file, name, (ty_span){key, strlen(key)}, print_macros, key);
}

void gpu_free_functions(gpu *g) {
  for (int i = 0; i < GPU_FUNCTION_CHAINS; i++) {
    for (entry *e = g->functions[i], *next; e; e = next) {
      next = e->next;
      if (e->module) driver.cuModuleUnload(e->module);
      ty_free(e);
    }
  }
}
