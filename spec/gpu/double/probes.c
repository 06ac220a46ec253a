/* probes NAME [BODY]: uses the double rightly or wrongly, so that double_spec.lua can see what it does. */
#include "double.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 64, BYTES = THREADS * sizeof(int) };

static CUstream stream, other_stream;
static CUdeviceptr memory;
static const char *body;
static int values[THREADS];

static void download(CUstream on) { cuMemcpyDtoHAsync(values, memory, BYTES, on); }

static void print_memory(CUstream on) {
  download(on);
  cuStreamSynchronize(on);
  for (int i = 0; i < THREADS; i++) printf("%d%c", values[i], i + 1 < THREADS ? ' ' : '\n');
}

/* ---- Kernels ---- */

static char *compile(size_t *size) {
  char source[2048];
  snprintf(source, sizeof source,
           "enum { GPU_BLOCK = %d };\ntypedef struct { int *out; } params;\n"
           "KERNEL(probe, params) { int t = threadIdx.x; %s }",
           THREADS, body);
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source, "probe.cu", 0, NULL, NULL);
  REQUIRE(nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"}) == NVRTC_SUCCESS);
  nvrtcGetCUBINSize(program, size);
  char *code = malloc(*size);
  nvrtcGetCUBIN(program, code);
  nvrtcDestroyProgram(&program);
  return code;
}

static CUmodule launch(CUdeviceptr out, size_t params_size) {
  CUmodule module;
  CUfunction function;
  char *code = compile(&(size_t){0});
  REQUIRE(cuModuleLoadData(&module, code) == CUDA_SUCCESS);
  free(code);
  cuModuleGetFunction(&function, module, "probe");
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &out, CU_LAUNCH_PARAM_BUFFER_SIZE, &params_size, /* NOLINT */
                   CU_LAUNCH_PARAM_END};
  cuLaunchKernel(function, 8, 1, 1, THREADS, 1, 1, 0, stream, NULL, extra);
  return module;
}

static void run_on(CUdeviceptr out, size_t params_size) {
  CUmodule module = launch(out, params_size);
  print_memory(stream);
  cuModuleUnload(module);
}

static void kernel(void) { run_on(memory, sizeof memory); }
static void short_params(void) { run_on(memory, 4); }
static void pageable(void) { run_on((CUdeviceptr)(int[THREADS]){0}, sizeof memory); }

static void early_unload(void) {
  cuModuleUnload(launch(memory, sizeof memory));
  print_memory(stream);
}

static void early_free(void) {
  CUdeviceptr doomed;
  cuMemAlloc(&doomed, BYTES);
  launch(doomed, sizeof doomed);
  cuMemFree(doomed);
  print_memory(stream);
}

static void damage(void) {
  size_t size, refused = 0;
  char *code = compile(&size);
  for (size_t i = 0; i < size; i++) {
    code[i] ^= 1;
    refused += cuModuleLoadData(&(CUmodule){NULL}, code) == CUDA_ERROR_INVALID_IMAGE;
    code[i] ^= 1;
  }
  free(code);
  puts(refused == size ? "refused" : "accepted");
}

/* ---- Memory and order. Each starts with device memory that is queued to be zeroed. ---- */

static void host_read(void) { printf("%d\n", *(volatile int *)memory); /* NOLINT(performance-no-int-to-ptr) */ }

static void missing_wait(void) {
  values[0] = 7;
  download(stream);
  printf("%d ", values[0]);
  cuStreamSynchronize(stream);
  printf("%d\n", values[0]);
}

static void unordered(void) { print_memory(other_stream); }

static void ordered(void) {
  CUevent event;
  cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  cuEventRecord(event, stream);
  cuStreamWaitEvent(other_stream, event, 0);
  cuEventDestroy(event);
  print_memory(other_stream);
}

static void legacy_after_non_blocking(void) { print_memory(NULL); }

static void legacy_after_blocking(void) {
  CUstream blocking;
  cuStreamCreate(&blocking, CU_STREAM_DEFAULT);
  cuMemsetD8Async(memory, 0, BYTES, blocking);
  print_memory(NULL);
  cuStreamDestroy(blocking);
}

static void replay(void) {
  CUgraph graph;
  CUgraphExec executable;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CUmodule module = launch(memory, sizeof memory);
  cuStreamEndCapture(stream, &graph);
  cuGraphInstantiateWithFlags(&executable, graph, 0);
  cuGraphDestroy(graph);
  for (int i = 0; i < 3; i++) cuGraphLaunch(executable, stream);
  cuGraphExecDestroy(executable);
  print_memory(stream);
  cuModuleUnload(module);
}

static void wait_in_capture(void) {
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  cuStreamSynchronize(stream);
}

static void no_context(void) {
  cuCtxPopCurrent(NULL);
  cuStreamSynchronize(stream);
}

static void leak(void) { cuEventCreate(&(CUevent){NULL}, 0); }
static void leak_context(void) { cuDevicePrimaryCtxRetain(&(CUcontext){NULL}, 0); }

/* clang-format off */
#define PROBES(X) \
  X(kernel) X(short_params) X(pageable) X(early_unload) X(early_free) X(damage) X(host_read) X(missing_wait) \
  X(unordered) X(ordered) X(legacy_after_non_blocking) X(legacy_after_blocking) X(replay) X(wait_in_capture) \
  X(no_context) X(leak) X(leak_context)
/* clang-format on */

int main(int count, char **arguments) {
  REQUIRE(count == 2 || count == 3);
  body = count == 3 ? arguments[2] : "p.out[t] = t;";
  CUcontext context;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cuStreamCreate(&other_stream, CU_STREAM_NON_BLOCKING);
  cuMemAlloc(&memory, BYTES);
  cuMemsetD8Async(memory, 0, BYTES, stream);
#define RUN_IF_NAMED(probe) \
  if (strcmp(arguments[1], #probe) == 0) probe();
  PROBES(RUN_IF_NAMED)
  cuStreamSynchronize(stream);
  cuMemFree(memory);
  cuStreamDestroy(other_stream);
  cuStreamDestroy(stream);
  cuCtxPopCurrent(NULL);
  cuDevicePrimaryCtxRelease(0);
  return 0;
}
