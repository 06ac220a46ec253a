/* The CUDA plug-in, which lies beside the engine and is loaded when a GPU is first asked for. */
#include "runtime/gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The file that has the engine in it is libtycho.so, or whatever linked libtycho.a. A program's has no name here. */
static ty_status find_plugin(char path[PATH_MAX]) {
  static const char name[] = "libtycho_cuda.so";
  struct link_map *own = NULL;
  char program[PATH_MAX] = "";
  bool is_library = dladdr1(name, &(Dl_info){0}, (void **)&own, RTLD_DL_LINKMAP) && *own->l_name;
  const char *file = is_library ? own->l_name : realpath("/proc/self/exe", program) ? program : "";
  const char *slash = strrchr(file, '/');
  snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
  if (access(path, F_OK) == 0) return TY_OK;
  return ty_fail(TY_NOT_FOUND,
                 "there is no %s: Tycho was built without the CUDA Toolkit, or the plug-in has not been put there",
                 path);
}

ty_status ty_load_gpus(ty_runtime *rt) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  char path[PATH_MAX];
  TY_TRY(find_plugin(path));
  pthread_mutex_lock(&lock);
  const ty_library_def *def;
  ty_status status = ty_library_open(&def, path);
  if (status == TY_OK) status = ty_library_add(rt, &(const ty_library *){NULL}, def);
  pthread_mutex_unlock(&lock);
  return status;
}
