/* Devices, their primary contexts, and the record of every handle. */
#include "driver.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_GPUS = 16, DEEPEST_STACK = 16, MISUSE_STATUS = 70 };

struct double_counts double_counts;
struct double_settings double_settings;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool is_initialized;
static struct CUctx_st contexts[MOST_GPUS];
static void *handles;
static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local int depth;

void double_refuse(const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fflush(stdout);
  fprintf(stderr, "CUDA double: %s\n", message);
  _exit(MISUSE_STATUS);
}

int lock_driver(void) { return pthread_mutex_lock(&lock); }

void unlock_driver(const int *locked) {
  (void)locked;
  pthread_mutex_unlock(&lock);
}

/* ---- Handles ---- */

void *zeroed(size_t size) {
  void *memory = calloc(1, size);
  REQUIRE(memory);
  return memory;
}

static int by_address(const void *a, const void *b) {
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *new_handle(kind of, CUcontext context, size_t size) {
  handle *object = zeroed(size);
  *object = (handle){of, true, context};
  context->live[of]++;
  REQUIRE(tsearch(object, &handles, by_address));
  return object;
}

bool is_live(const void *object, kind of) {
  const handle *known = object;
  return known && tfind(known, &handles, by_address) && known->kind == of && known->is_live;
}

void retire(handle *object) {
  object->is_live = false;
  object->context->live[object->kind]--;
}

static const char *leaks_of(const struct CUctx_st *first, int count) {
  static const char *const names[] = {
      "context references", "allocations", "pinned allocations", "streams", "events", "modules", "graphs",
      "executable graphs"};
  static char text[512];
  int length = 0;
  *text = 0;
  for (kind of = 0; of < FUNCTION; of++) {
    long live = 0;
    for (int i = 0; i < count; i++) live += first[i].live[of];
    if (live)
      length += snprintf(text + length, sizeof text - (size_t)length, "%s%ld %s", length ? ", " : "", live, names[of]);
  }
  return text;
}

const char *double_leaks(void) {
  LOCK_DRIVER();
  return leaks_of(contexts, MOST_GPUS);
}

__attribute__((destructor)) static void check_for_leaks(void) {
  if (!getenv("TYCHO_DOUBLE_MAY_LEAK") && *double_leaks()) double_refuse("leaked at exit: %s", double_leaks());
}

/* ---- Devices ---- */

static long setting(const char *name, long otherwise) {
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_settings(void) {
  double_settings = (struct double_settings){setting("TYCHO_DOUBLE_GPUS", 2), setting("TYCHO_DOUBLE_MEMORY", 4L << 30),
                                             setting("TYCHO_DOUBLE_BLOCKS", 0)};
}

static bool is_device(CUdevice device) { return is_initialized && device >= 0 && device < double_settings.gpus; }

CUresult cuInit(unsigned Flags) {
  LOCK_DRIVER();
  REQUIRE(Flags == 0 && double_settings.gpus <= MOST_GPUS);
  is_initialized = double_settings.gpus > 0;
  return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = (int)setting("TYCHO_DOUBLE_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  switch (error) {
  case CUDA_SUCCESS: *pStr = "no error"; break;
  case CUDA_ERROR_OUT_OF_MEMORY: *pStr = "out of memory"; break;
  case CUDA_ERROR_NO_DEVICE: *pStr = "no CUDA-capable device is detected"; break;
  case CUDA_ERROR_INVALID_IMAGE: *pStr = "device kernel image is invalid"; break;
  case CUDA_ERROR_DEVICE_UNAVAILABLE: *pStr = "CUDA-capable device(s) is/are busy or unavailable"; break;
  case CUDA_ERROR_NOT_FOUND: *pStr = "named symbol not found"; break;
  default: *pStr = NULL;
  }
  return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The real NVRTC asks whatever driver it finds for its private cache of code. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId) {
  (void)pExportTableId;
  *ppExportTable = NULL;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(is_initialized);
  *count = (int)double_settings.gpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(is_device(ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  REQUIRE(is_device(dev) && len > 0);
  snprintf(name, (size_t)len, "Test double %d", dev);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
  REQUIRE(is_device(dev));
  *bytes = (size_t)double_settings.memory;
  return CUDA_SUCCESS;
}

/* An H100's, but with few multiprocessors by default, since kernels size their grids by them. */
CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  REQUIRE(is_device(dev));
  switch (attrib) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = 9; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = 0; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = (int)setting("TYCHO_DOUBLE_PROCESSORS", 4); break;
  default: double_refuse("the double does not know device attribute %d", (int)attrib);
  }
  return CUDA_SUCCESS;
}

/* ---- Contexts ---- */

static bool is_retained(CUcontext context) {
  for (int i = 0; i < MOST_GPUS; i++)
    if (context == &contexts[i]) return context->live[CONTEXT] > 0;
  return false;
}

CUcontext current_context(const char *caller) {
  if (!depth || !is_retained(stack[depth - 1])) double_refuse("%s needs a current context", caller);
  return stack[depth - 1];
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  LOCK_DRIVER();
  REQUIRE(is_device(dev));
  if (getenv("TYCHO_DOUBLE_BUSY")) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  *pctx = &contexts[dev];
  contexts[dev].device = dev;
  contexts[dev].live[CONTEXT]++;
  return CUDA_SUCCESS;
}

/* CUDA would clean up after the last reference, but not if a host held another. */
CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  LOCK_DRIVER();
  REQUIRE(is_device(dev) && is_retained(&contexts[dev]));
  if (--contexts[dev].live[CONTEXT] > 0) return CUDA_SUCCESS;
  finish_context(&contexts[dev]);
  const char *leaks = leaks_of(&contexts[dev], 1);
  if (*leaks) double_refuse("leaked when the context was released: %s", leaks);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  LOCK_DRIVER();
  REQUIRE(is_retained(ctx) && depth < DEEPEST_STACK);
  stack[depth++] = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
  REQUIRE(depth > 0);
  depth--;
  if (pctx) *pctx = stack[depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
  REQUIRE(is_initialized);
  *pctx = depth ? stack[depth - 1] : NULL;
  return CUDA_SUCCESS;
}
