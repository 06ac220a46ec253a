/* The CUDA device. All of a device's work is queued on its one stream, so a buffer can be reused as soon as it is
 * released. The engine never sees the primary context: it is current only for the length of a call. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include "libraries.h"

#include <stdatomic.h>
#include <string.h>

#include "kernels/shared.h"

#define TY_INVALID(...) ty_fail(TY_INVALID_ARGUMENT, __VA_ARGS__)

enum { GPU_STAGES = 8, GPU_FUNCTION_CHAINS = 1024 };

/* A stretch of page-locked memory that uploads pass through, and the event after the latest of them. */
typedef struct gpu_stage {
  char *memory;
  size_t used;
  CUevent drained;
} gpu_stage;

typedef struct gpu {
  ty_runtime *runtime; /* only while it calls: the device may outlive it */
  CUdevice device;
  int architecture, processors; /* such as 90, and how many multiprocessors */
  char name[16], description[160];

  /* Made on first use. */
  atomic_bool is_open;
  CUcontext context;
  CUstream stream, capture_stream;
  gpu_fault *fault, *fault_on_device;

  pthread_mutex_t lock; /* guards opening, taking a fault, the stages and the pinned blocks */
  gpu_stage stages[GPU_STAGES];
  int stage;
  struct gpu_pinned *pinned;

  pthread_mutex_t function_lock, capture_lock;
  struct gpu_function *functions[GPU_FUNCTION_CHAINS];

  pthread_mutex_t vendor_lock; /* guards the handles of cuBLAS and cuDNN, and their use */
  struct gpu_vendors *vendors;
} gpu;

/* ---- context.c ---- */

/* Makes the device's context current, opening it if need be; and puts back the caller's, passing a status through. */
ty_status gpu_enter(gpu *g);
ty_status gpu_leave(ty_status status);
void gpu_close(gpu *g);

/* Waits for the stream, and fails if a kernel has refused its input since the last wait. */
ty_status gpu_wait(gpu *g);

/* ---- memory.c and capture.c: see ty_device_def ---- */

void *gpu_allocate(void *context, size_t size);
void gpu_release(void *context, void *block, size_t size);
ty_status gpu_copy(void *context, ty_direction direction, void *to, const void *from, size_t size);
ty_status gpu_allocate_pinned(void *context, void **out, size_t size);
void gpu_release_pinned(void *context, void *block);
void gpu_free_stages(gpu *g);

/* Code and libraries need device memory too. After a lack of it, this empties the engine's cache for another try. */
bool gpu_makes_room(const gpu *g, ty_status status);

ty_status gpu_begin_capture(void *context, void **stream);
ty_status gpu_end_capture(void *context, void **capture);
ty_status gpu_replay(void *context, void *capture);
void gpu_release_capture(void *context, void *capture);

/* ---- functions.c, compile.c and disk_cache.c ---- */

/* A kernel of a file in kernels/, compiled with the macros that a format gives, as in "T=%s WIDTH=%d". The values are
 * the plug-in's own words and numbers, never a user's text. */
ty_status gpu_kernel(const ty_launch *launch, CUfunction *out, const char *file, const char *name, const char *macros,
                     ...) __attribute__((format(printf, 5, 6)));

typedef struct gpu_text {
  char chars[24576];
  size_t length;
} gpu_text;

/* Text past its room is dropped, and then fails to compile. */
void gpu_print(gpu_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for macros that are printed only when the key is new. */
typedef void gpu_printer(gpu_text *macros, const void *context);
ty_status gpu_printed_kernel(gpu *g, CUfunction *out, const char *file, const char *name, ty_span key,
                             gpu_printer *print, const void *context);
void gpu_free_functions(gpu *g);

ty_status gpu_compile(gpu *g, CUmodule *out, const char *source);

/* The code that was stored for exactly this text, for ty_free; or null. Neither ever fails. */
void *gpu_cache_load(ty_runtime *rt, const char *identity);
void gpu_cache_store(const char *identity, const void *code, size_t size);

/* ---- launch.c: what the kernels' host halves share. Their `prepare` and `run` have the context current. ---- */

/* Queues blocks of GPU_BLOCK threads, at most GPU_MAX_BLOCKS of them, so a kernel loops over any that are left. */
enum { GPU_MAX_BLOCKS = 1 << 20 };
#define GPU_LAUNCH(launch, function, blocks, params) gpu_launch(launch, function, blocks, &(params), sizeof(params))
ty_status gpu_launch(const ty_launch *launch, CUfunction function, int64_t blocks, const void *params, size_t size);

static inline int64_t gpu_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t gpu_blocks_for(int64_t threads) { return gpu_ceil_div(threads, GPU_BLOCK); }

static inline void *gpu_claim_state(ty_launch *launch, size_t size) {
  launch->state_size = size;
  return launch->state;
}

static inline int64_t gpu_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t gpu_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t gpu_width(ty_dtype dtype) { return (int64_t)ty_dtype_size(dtype); }
static inline bool gpu_launch_is(const ty_launch *launch, const char *op) { return strcmp(launch->op->name, op) == 0; }

/* The least power of two that is at least `wanted`, or else `most`, which is one. */
static inline int gpu_power_of_two(int64_t wanted, int most) {
  int power = 1;
  while (power < wanted && power < most) power *= 2;
  return power;
}

/* The attribute "axis", counted from the start of that many axes. */
static inline int gpu_axis(const ty_launch *launch, int rank) {
  int64_t axis = TY_ATTR(launch, "axis").integer;
  return (int)(axis < 0 ? axis + rank : axis);
}

/* Asks for a slot in a dtype and with its axes in row-major order; or in whatever order it has. */
static inline void gpu_want_packed(ty_layout *slot, ty_dtype dtype) {
  slot->dtype = dtype;
  ty_layout_pack(slot);
}

static inline void gpu_want_dtype(ty_layout *slot, ty_dtype dtype) {
  if (slot->dtype != dtype) gpu_want_packed(slot, dtype);
}

/* Adds aligned room to the launch's scratch space, and gives its offset. */
static inline size_t gpu_claim_scratch(ty_launch *launch, int64_t count, size_t item_size) {
  return ty_scratch_take(&launch->scratch_size, count, (int64_t)item_size);
}

gpu_divider gpu_divider_of(int64_t length);

/* A null message is for positions. The text must last. */
gpu_reporter gpu_reporter_of(const ty_launch *launch, const char *message);

/* Drops axes of length 1, merges those that every operand steps through evenly, and puts the innermost first. At least
 * one is left. */
void gpu_merge_axes(ty_shape *shape, int64_t *const *strides, int operands);

/* A walk over a shape with the strides of up to three operands; the rest may be null. */
gpu_walk gpu_walk_of(const ty_shape *shape, const int64_t *first, const int64_t *second, const int64_t *third);

/* ---- The kernels ---- */

/* Defines a ty_kernel whose two functions run with the context current. */
#define GPU_DEFINE_KERNEL(name, prepare_function, run_function)       \
  static ty_status prepare_##name##_in_context(ty_launch *launch) {   \
    TY_TRY(gpu_enter(launch->device));                                \
    return gpu_leave(prepare_function(launch));                       \
  }                                                                   \
  static ty_status run_##name##_in_context(const ty_launch *launch) { \
    TY_TRY(gpu_enter(launch->device));                                \
    return gpu_leave(run_function(launch));                           \
  }                                                                   \
  const ty_kernel gpu_##name##_kernel = {prepare_##name##_in_context, run_##name##_in_context, NULL, false}

extern const ty_kernel gpu_elementwise_kernel;

/* Frees the handles of cuBLAS and cuDNN. */
void gpu_free_vendors(gpu *g);

#endif
