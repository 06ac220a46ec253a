/* CUDA's libraries are opened at run time, so that a missing one is an error with a name, and so that one that is never
 * used is never loaded. Each is a struct of the functions in a list, under the names and types of its own header. */
#ifndef GPU_LIBRARIES_H
#define GPU_LIBRARIES_H

#include "tycho_plugin.h"

#include <cuda.h>
#include <nvrtc.h>
#include <pthread.h>

/* The headers rename some functions, as cuMemAlloc to cuMemAlloc_v2, and both of these follow them. */
#define GPU_TEXT(name) GPU_TEXT_NOW(name)
#define GPU_TEXT_NOW(name) #name
#define GPU_AS_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define GPU_AS_SYMBOL(name) GPU_TEXT(name),

typedef struct gpu_library {
  const char *description, *file;
  const char *const *symbols; /* ends with null */
  void *functions;
  bool has_been_tried;
  char failure[256];
} gpu_library;

/* Defines `struct name` from a list, and `name_library` to open it with. */
#define GPU_DEFINE_LIBRARY(name, LIST, description, file) \
  struct name name;                                       \
  gpu_library name##_library = {description, file, (const char *const[]){LIST(GPU_AS_SYMBOL) NULL}, &(name), false, ""}

/* Opens it on the first call, from any thread. TY_NOT_FOUND says what is missing. */
ty_status gpu_library_open(gpu_library *library);

/* clang-format off */
#define GPU_DRIVER(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
  X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) \
  X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemHostGetDevicePointer) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy) \
  X(cuGraphExecDestroy)

#define GPU_NVRTC(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
/* clang-format on */

extern struct driver { GPU_DRIVER(GPU_AS_FIELD) } driver;

extern struct nvrtc { GPU_NVRTC(GPU_AS_FIELD) } nvrtc;

extern gpu_library driver_library, nvrtc_library;

/* Calls the driver, and gives a status with a message that names the function. */
#define CUDA(function, ...) gpu_check(driver.function(__VA_ARGS__), #function)
ty_status gpu_check(CUresult result, const char *function);

#endif
