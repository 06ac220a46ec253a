#include "libraries.h"

#include <dlfcn.h>
#include <stdio.h>

GPU_DEFINE_LIBRARY(driver, GPU_DRIVER, "NVIDIA's driver", "libcuda.so.1");
GPU_DEFINE_LIBRARY(nvrtc, GPU_NVRTC, "NVRTC, from the CUDA Toolkit,", "libnvrtc.so." GPU_TEXT(GPU_CUDA_MAJOR));

/* A library is never closed, because its own threads may be running. */
static void open_library(gpu_library *library) {
  void *code = dlopen(library->file, RTLD_NOW | RTLD_LOCAL), **functions = library->functions;
  bool is_whole = code != NULL;
  for (int i = 0; is_whole && library->symbols[i]; i++) is_whole = (functions[i] = dlsym(code, library->symbols[i]));
  if (!is_whole)
    snprintf(library->failure, sizeof library->failure, "%s is %s (%s)", library->description,
             code ? "too old" : "not installed", dlerror());
}

ty_status gpu_library_open(gpu_library *library) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  if (!library->has_been_tried) open_library(library);
  library->has_been_tried = true;
  pthread_mutex_unlock(&lock);
  return *library->failure ? ty_fail(TY_NOT_FOUND, "%s", library->failure) : TY_OK;
}

ty_status gpu_check(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS) return TY_OK;
  const char *text = NULL;
  driver.cuGetErrorString(result, &text);
  return ty_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TY_OUT_OF_MEMORY : TY_INTERNAL, "%s: %s (CUDA error %d)",
                 function, text ? text : "failed", (int)result);
}
