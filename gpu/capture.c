/* Stretches of a plan as CUDA graphs. They are recorded on a stream of their own, one at a time, so that other threads
 * can go on using the device's. */
#include "gpu.h"

/* The relaxed mode leaves a host's own CUDA calls, and cuBLAS's allocations, legal meanwhile. */
ty_status gpu_begin_capture(void *context, void **stream) {
  gpu *g = context;
  TY_TRY(gpu_enter(g));
  pthread_mutex_lock(&g->capture_lock);
  ty_status status = CUDA(cuStreamBeginCapture, g->capture_stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (status == TY_OK) *stream = g->capture_stream;
  else pthread_mutex_unlock(&g->capture_lock);
  return gpu_leave(status);
}

static ty_status instantiate(const gpu *g, CUgraphExec *out) {
  CUgraph graph;
  TY_TRY(CUDA(cuStreamEndCapture, g->capture_stream, &graph));
  ty_status status = CUDA(cuGraphInstantiateWithFlags, out, graph, 0);
  driver.cuGraphDestroy(graph);
  return status;
}

ty_status gpu_end_capture(void *context, void **capture) {
  gpu *g = context;
  ty_status status = gpu_enter(g);
  if (status == TY_OK) status = gpu_leave(instantiate(g, (CUgraphExec *)capture));
  pthread_mutex_unlock(&g->capture_lock);
  return status;
}

ty_status gpu_replay(void *context, void *capture) {
  gpu *g = context;
  TY_TRY(gpu_enter(g));
  return gpu_leave(CUDA(cuGraphLaunch, capture, g->stream));
}

/* The driver lets one that is still queued finish first. */
void gpu_release_capture(void *context, void *capture) {
  if (gpu_enter(context) != TY_OK) return;
  driver.cuGraphExecDestroy(capture);
  gpu_leave(TY_OK);
}
