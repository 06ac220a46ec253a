/* From source to a module, through NVRTC or the cache on disk. The files of kernels/ are embedded, and are the only
 * ones that a source can include. */
#include "gpu.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

extern const char *const gpu_file_names[], *const gpu_file_texts[];
extern const int gpu_file_count;

/* Without contraction, a fused group gives the bits that its ops do one by one. A kernel that wants fma calls it. */
#define OPTIONS "--fmad=false", "--std=c++17", "--disable-warnings"

static ty_status check(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return TY_OK;
  return ty_fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? TY_OUT_OF_MEMORY : TY_INTERNAL, "%s",
                 nvrtc.nvrtcGetErrorString(result));
}

static ty_status fail_with_log(ty_runtime *rt, nvrtcProgram program, ty_status status) {
  size_t size;
  char *log = nvrtc.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS ? ty_allocate(rt, size) : NULL;
  if (log && nvrtc.nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS)
    ty_fail(status, "%s: %s", ty_error_message(), log);
  ty_free(log);
  return status;
}

static ty_status build(const gpu *g, nvrtcProgram program, ty_span *code) {
  char architecture[48];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d", g->architecture);
  const char *options[] = {architecture, OPTIONS};
  ty_status status = check(nvrtc.nvrtcCompileProgram(program, sizeof options / sizeof *options, options));
  if (status != TY_OK) return fail_with_log(g->runtime, program, status);
  TY_TRY(check(nvrtc.nvrtcGetCUBINSize(program, &code->size)));
  if (!(code->data = ty_allocate(g->runtime, code->size))) return TY_OUT_OF_MEMORY;
  return check(nvrtc.nvrtcGetCUBIN(program, code->data));
}

static ty_status load(const gpu *g, CUmodule *out, const void *code) {
  ty_status status = CUDA(cuModuleLoadData, out, code);
  return gpu_makes_room(g, status) ? CUDA(cuModuleLoadData, out, code) : status;
}

/* NVRTC opens this library by name, and does not look beside itself. Opened from here, it is also sought in the toolkit
 * that the plug-in was built with. If it is nowhere, NVRTC says so. */
static void open_builtins(int major, int minor) {
  char file[64];
  snprintf(file, sizeof file, "libnvrtc-builtins.so.%d.%d", major, minor);
  dlopen(file, RTLD_LAZY | RTLD_LOCAL);
}

static ty_status compile_and_load(const gpu *g, CUmodule *out, const char *source, const char *identity) {
  nvrtcProgram program;
  ty_span code = {0};
  TY_TRY(
      check(nvrtc.nvrtcCreateProgram(&program, source, "kernel.cu", gpu_file_count, gpu_file_texts, gpu_file_names)));
  ty_status status = build(g, program, &code);
  nvrtc.nvrtcDestroyProgram(&program);
  if (status == TY_OK) status = load(g, out, code.data);
  if (status == TY_OK) gpu_cache_store(identity, code.data, code.size);
  ty_free(code.data);
  return status;
}

static uint64_t files_hash;

static void hash_files(void) {
  const char *const options[] = {OPTIONS};
  files_hash = TY_HASH_START;
  for (size_t i = 0; i < sizeof options / sizeof *options; i++)
    files_hash = ty_hash_bytes(files_hash, options[i], strlen(options[i]) + 1);
  for (int i = 0; i < gpu_file_count; i++)
    files_hash = ty_hash_bytes(files_hash, gpu_file_texts[i], strlen(gpu_file_texts[i]) + 1);
}

ty_status gpu_compile(gpu *g, CUmodule *out, const char *source) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int major, minor;
  pthread_once(&once, hash_files);
  TY_TRY(gpu_library_open(&nvrtc_library));
  TY_TRY(check(nvrtc.nvrtcVersion(&major, &minor)));
  size_t room = strlen(source) + 96;
  char *identity = ty_allocate(g->runtime, room);
  if (!identity) return TY_OUT_OF_MEMORY;
  snprintf(identity, room, "NVRTC %d.%d, sm_%d, files %016" PRIx64 "\n%s", major, minor, g->architecture, files_hash,
           source);
  void *cached = gpu_cache_load(g->runtime, identity);
  bool is_loaded = cached && load(g, out, cached) == TY_OK;
  if (!is_loaded) open_builtins(major, minor);
  ty_status status = is_loaded ? TY_OK : compile_and_load(g, out, source, identity);
  ty_free(cached);
  ty_free(identity);
  return status;
}
