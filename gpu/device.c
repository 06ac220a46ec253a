/* The plug-in's entry: a device for each GPU. Listing them makes no context. */
#include "gpu.h"

#include <stdio.h>

#define KERNEL(name, ...) extern const ty_kernel gpu_##name##_kernel;
#include "data_ops.def"
#include "math_ops.def"
#undef KERNEL

static bool is_among(const char *name, const char *const *names, int count) {
  while (count > 0 && strcmp(name, names[count - 1]) != 0) count--;
  return count > 0;
}

static const ty_kernel *find_kernel(void *context, const ty_op *op) {
  (void)context;
#define KERNEL(kernel, ...) \
  if (is_among(op->name, TY_LIST(const char *, __VA_ARGS__))) return &gpu_##kernel##_kernel;
  KERNEL(elementwise, "fused")
#include "data_ops.def"
#include "math_ops.def"
  return op->element ? &gpu_elementwise_kernel : NULL;
}

/* Null if the device cannot be opened, which whatever would use the stream then reports. */
static void *stream(void *context) {
  gpu *g = context;
  if (!g->is_open && gpu_enter(g) == TY_OK) gpu_leave(TY_OK);
  return g->is_open ? g->stream : NULL;
}

static ty_status synchronize(void *context) {
  gpu *g = context;
  if (!g->is_open) return TY_OK;
  TY_TRY(gpu_enter(g));
  return gpu_leave(gpu_wait(g));
}

static ty_status wait_for_event(CUstream earlier, CUstream later) {
  CUevent event;
  TY_TRY(CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
  ty_status status = CUDA(cuEventRecord, event, earlier);
  if (status == TY_OK) status = CUDA(cuStreamWaitEvent, later, event, 0);
  driver.cuEventDestroy(event);
  return status;
}

static ty_status order(void *context, void *earlier, void *later) {
  TY_TRY(gpu_enter(context));
  return gpu_leave(wait_for_event(earlier, later));
}

static void destroy(void *context) {
  gpu_close(context);
  ty_free(context);
}

static ty_status describe(gpu *g, int index) {
  int major, minor;
  size_t memory;
  char name[96];
  TY_TRY(CUDA(cuDeviceGet, &g->device, index));
  TY_TRY(CUDA(cuDeviceGetName, name, sizeof name, g->device));
  TY_TRY(CUDA(cuDeviceTotalMem, &memory, g->device));
  TY_TRY(CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, g->device));
  TY_TRY(CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, g->device));
  TY_TRY(CUDA(cuDeviceGetAttribute, &g->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, g->device));
  g->architecture = 10 * major + minor;
  snprintf(g->description, sizeof g->description, "%s, sm_%d, %zu MiB", name, g->architecture, memory >> 20);
  return TY_OK;
}

static ty_status add_device(ty_runtime *rt, int index) {
  gpu described = {rt, .lock = PTHREAD_MUTEX_INITIALIZER, .function_lock = PTHREAD_MUTEX_INITIALIZER,
                   .capture_lock = PTHREAD_MUTEX_INITIALIZER, .vendor_lock = PTHREAD_MUTEX_INITIALIZER};
  TY_TRY(describe(&described, index));
  gpu *g = ty_allocate(rt, sizeof *g);
  if (!g) return TY_OUT_OF_MEMORY;
  *g = described;
  ty_device_def def = {.version = TY_PLUGIN_VERSION,
                       .description = g->description,
                       .allocate = gpu_allocate,
                       .release = gpu_release,
                       .copy = gpu_copy,
                       .find_kernel = find_kernel,
                       .stream = stream,
                       .synchronize = synchronize,
                       .begin_capture = gpu_begin_capture,
                       .end_capture = gpu_end_capture,
                       .replay = gpu_replay,
                       .release_capture = gpu_release_capture,
                       .destroy = destroy,
                       .order = order,
                       .allocate_pinned = gpu_allocate_pinned,
                       .release_pinned = gpu_release_pinned};
  snprintf(g->name, sizeof g->name, "gpu:%d", index);
  return ty_device_register(rt, g->name, &def, g);
}

/* A driver runs code from any toolkit of its own major version or an earlier one. */
static ty_status check_driver(void) {
  int version;
  TY_TRY(CUDA(cuDriverGetVersion, &version));
  if (version / 1000 >= GPU_CUDA_MAJOR) return TY_OK;
  return ty_fail(TY_NOT_FOUND, "NVIDIA's driver is too old: it runs CUDA %d.%d, and Tycho was built with CUDA %d",
                 version / 1000, version % 1000 / 10, GPU_CUDA_MAJOR);
}

static ty_status add_devices(ty_runtime *rt) {
  int count;
  TY_TRY(gpu_library_open(&driver_library));
  TY_TRY(check_driver());
  TY_TRY(CUDA(cuInit, 0));
  TY_TRY(CUDA(cuDeviceGetCount, &count));
  for (int index = 0; index < count; index++) TY_TRY(add_device(rt, index));
  return count ? TY_OK : ty_fail(TY_NOT_FOUND, "NVIDIA's driver has no GPU");
}

const ty_library_def ty_this_library = {TY_PLUGIN_VERSION, .add_devices = add_devices};
