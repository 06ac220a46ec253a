/* Device memory, page-locked host memory, and copies. The engine caches buffers, so allocating here is rare. An upload
 * returns before it is done: its source is either pinned, and so never changes, or is first copied to a stage. */
#include "gpu.h"

enum { STAGE_SIZE = 1 << 20, STAGE_ALIGNMENT = 256 };

struct gpu_pinned {
  struct gpu_pinned *next;
  char *memory;
  size_t size;
};

/* It leaves a message only if something other than a lack of memory is wrong. */
void *gpu_allocate(void *context, size_t size) {
  CUdeviceptr block = 0;
  if (gpu_enter(context) != TY_OK) return NULL;
  CUresult result = driver.cuMemAlloc(&block, size);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) gpu_check(result, "cuMemAlloc");
  gpu_leave(TY_OK);
  return result == CUDA_SUCCESS ? (void *)block : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

void gpu_release(void *context, void *block, size_t size) {
  gpu *g = context;
  (void)size;
  if (gpu_enter(g) != TY_OK) return;
  driver.cuStreamSynchronize(g->stream);
  driver.cuMemFree((CUdeviceptr)block);
  gpu_leave(TY_OK);
}

bool gpu_makes_room(const gpu *g, ty_status status) {
  ty_device *device;
  if (status != TY_OUT_OF_MEMORY || ty_device_find(g->runtime, &device, g->name) != TY_OK) return false;
  ty_device_trim(device);
  return true;
}

/* ---- Pinned memory ---- */

ty_status gpu_allocate_pinned(void *context, void **out, size_t size) {
  gpu *g = context;
  struct gpu_pinned *pinned = ty_allocate(g->runtime, sizeof *pinned);
  if (!pinned) return TY_OUT_OF_MEMORY;
  ty_status status = gpu_enter(g);
  if (status == TY_OK) status = gpu_leave(CUDA(cuMemHostAlloc, out, size, CU_MEMHOSTALLOC_PORTABLE));
  if (status != TY_OK) {
    ty_free(pinned);
    return status;
  }
  pthread_mutex_lock(&g->lock);
  *pinned = (struct gpu_pinned){g->pinned, *out, size};
  g->pinned = pinned;
  pthread_mutex_unlock(&g->lock);
  return TY_OK;
}

void gpu_release_pinned(void *context, void *block) {
  gpu *g = context;
  pthread_mutex_lock(&g->lock);
  struct gpu_pinned **link = &g->pinned;
  while ((*link)->memory != block) link = &(*link)->next;
  struct gpu_pinned *pinned = *link;
  *link = pinned->next;
  pthread_mutex_unlock(&g->lock);
  ty_free(pinned);
  if (gpu_enter(g) != TY_OK) return;
  driver.cuStreamSynchronize(g->stream);
  driver.cuMemFreeHost(block);
  gpu_leave(TY_OK);
}

static bool is_pinned(const gpu *g, const char *memory) {
  for (const struct gpu_pinned *pinned = g->pinned; pinned; pinned = pinned->next)
    if ((uintptr_t)memory - (uintptr_t)pinned->memory < pinned->size) return true;
  return false;
}

/* ---- Uploads. These run under the lock. ---- */

/* The stages are filled in turn, so the host waits only when it is all of them ahead of the device. */
static ty_status find_room(gpu *g, gpu_stage **out) {
  gpu_stage *stage = &g->stages[g->stage];
  if (stage->used == STAGE_SIZE) {
    TY_TRY(CUDA(cuEventRecord, stage->drained, g->stream));
    gpu_stage *next = &g->stages[(g->stage + 1) % GPU_STAGES];
    if (next->used) TY_TRY(CUDA(cuEventSynchronize, next->drained));
    next->used = 0;
    g->stage = (g->stage + 1) % GPU_STAGES;
    stage = next;
  }
  if (!stage->drained) TY_TRY(CUDA(cuEventCreate, &stage->drained, CU_EVENT_DISABLE_TIMING));
  if (!stage->memory) TY_TRY(CUDA(cuMemHostAlloc, (void **)&stage->memory, STAGE_SIZE, 0));
  *out = stage;
  return TY_OK;
}

static ty_status upload(gpu *g, CUdeviceptr to, const char *from, size_t size) {
  if (is_pinned(g, from)) return CUDA(cuMemcpyHtoDAsync, to, from, size, g->stream);
  for (size_t done = 0, piece; done < size; done += piece) {
    gpu_stage *stage;
    TY_TRY(find_room(g, &stage));
    piece = size - done < STAGE_SIZE - stage->used ? size - done : STAGE_SIZE - stage->used;
    const void *staged = memcpy(stage->memory + stage->used, from + done, piece);
    stage->used += (piece + STAGE_ALIGNMENT - 1) / STAGE_ALIGNMENT * STAGE_ALIGNMENT;
    TY_TRY(CUDA(cuMemcpyHtoDAsync, to + done, staged, piece, g->stream));
  }
  return TY_OK;
}

void gpu_free_stages(gpu *g) {
  for (int i = 0; i < GPU_STAGES; i++) {
    if (g->stages[i].memory) driver.cuMemFreeHost(g->stages[i].memory);
    if (g->stages[i].drained) driver.cuEventDestroy(g->stages[i].drained);
  }
}

ty_status gpu_copy(void *context, ty_direction direction, void *to, const void *from, size_t size) {
  gpu *g = context;
  TY_TRY(gpu_enter(g));
  ty_status status;
  switch (direction) {
  case TY_TO_DEVICE:
    pthread_mutex_lock(&g->lock);
    status = upload(g, (CUdeviceptr)to, from, size);
    pthread_mutex_unlock(&g->lock);
    return gpu_leave(status);
  case TY_TO_HOST:
    status = CUDA(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, size, g->stream);
    return gpu_leave(status == TY_OK ? gpu_wait(g) : status);
  default: return gpu_leave(CUDA(cuMemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, g->stream));
  }
}
