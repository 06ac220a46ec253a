/* The CUDA plug-in, which lies beside this library and is loaded when a GPU is first asked for. */
#include "runtime/gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

ty_status ty_load_gpus(ty_runtime *rt) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  Dl_info self;
  const char *own = dladdr(&lock, &self) ? self.dli_fname : "", *slash = strrchr(own, '/');
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*slibtycho_cuda.so", slash ? (int)(slash + 1 - own) : 0, own);
  if (access(path, F_OK) != 0)
    return ty_fail(TY_NOT_FOUND, "Tycho was built without the CUDA Toolkit, so there is no %s", path);
  pthread_mutex_lock(&lock);
  const ty_library_def *def;
  ty_status status = ty_library_open(&def, path);
  if (status == TY_OK) status = ty_library_add(rt, &(const ty_library *){NULL}, def);
  pthread_mutex_unlock(&lock);
  return status;
}
