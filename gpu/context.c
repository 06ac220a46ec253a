/* A device's context and stream. The context is the primary one, which a host's own CUDA code shares. */
#include "gpu.h"

ty_status gpu_leave(ty_status status) {
  driver.cuCtxPopCurrent(&(CUcontext){NULL});
  return status;
}

static ty_status make_queues(gpu *g) {
  if (!g->stream) TY_TRY(CUDA(cuStreamCreate, &g->stream, CU_STREAM_NON_BLOCKING));
  if (!g->capture_stream) TY_TRY(CUDA(cuStreamCreate, &g->capture_stream, CU_STREAM_NON_BLOCKING));
  if (!g->fault) TY_TRY(CUDA(cuMemHostAlloc, (void **)&g->fault, sizeof *g->fault, CU_MEMHOSTALLOC_DEVICEMAP));
  *g->fault = (gpu_fault){GPU_NO_FAULT};
  CUdeviceptr mapped;
  TY_TRY(CUDA(cuMemHostGetDevicePointer, &mapped, g->fault, 0));
  g->fault_on_device = (gpu_fault *)mapped; /* NOLINT(performance-no-int-to-ptr) */
  return TY_OK;
}

/* After a failure it keeps what it has made, and the next call goes on from there. */
static ty_status open_device(gpu *g) {
  if (g->is_open) return TY_OK;
  if (!g->context) TY_TRY(CUDA(cuDevicePrimaryCtxRetain, &g->context, g->device));
  TY_TRY(CUDA(cuCtxPushCurrent, g->context));
  TY_TRY(gpu_leave(make_queues(g)));
  g->is_open = true;
  return TY_OK;
}

ty_status gpu_enter(gpu *g) {
  if (!g->is_open) {
    pthread_mutex_lock(&g->lock);
    ty_status status = open_device(g);
    pthread_mutex_unlock(&g->lock);
    TY_TRY(status);
  }
  return CUDA(cuCtxPushCurrent, g->context);
}

void gpu_close(gpu *g) {
  if (!g->context) return;
  bool is_current = driver.cuCtxPushCurrent(g->context) == CUDA_SUCCESS;
  if (g->stream) driver.cuStreamSynchronize(g->stream);
  gpu_free_vendors(g);
  gpu_free_functions(g);
  gpu_free_stages(g);
  if (g->fault) driver.cuMemFreeHost(g->fault);
  if (g->capture_stream) driver.cuStreamDestroy(g->capture_stream);
  if (g->stream) driver.cuStreamDestroy(g->stream);
  if (is_current) gpu_leave(TY_OK);
  driver.cuDevicePrimaryCtxRelease(g->device);
}

static bool has_fault(const gpu *g) { return __atomic_load_n(&g->fault->state, __ATOMIC_ACQUIRE) == GPU_FAULT_WRITTEN; }

/* Only one thread may clear it, or a second would erase the next one while a kernel writes it. */
static bool take_fault(gpu *g, gpu_fault *out) {
  pthread_mutex_lock(&g->lock);
  bool is_taken = has_fault(g);
  if (is_taken) {
    *out = *g->fault;
    __atomic_store_n(&g->fault->state, GPU_NO_FAULT, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&g->lock);
  return is_taken;
}

ty_status gpu_wait(gpu *g) {
  gpu_fault fault;
  TY_TRY(CUDA(cuStreamSynchronize, g->stream));
  if (!has_fault(g) || !take_fault(g, &fault)) return TY_OK;
  if (fault.message) TY_INVALID("%s", fault.message);
  else ty_fail_position(fault.position, fault.length, fault.origin);
  return TY_INVALID("an earlier %s on the GPU failed: %s", fault.op, ty_error_message());
}
