/* find: the subscripts of a mask's true elements, given how many there are. */
#include "gpu.h"

#include "kernels/find.h"

enum { SHORTEST_CHUNK = 256, MOST_CHUNKS = 4096 };

typedef struct state {
  CUfunction count, write;
} state;

static int64_t chunks_of(const ty_layout *mask) {
  return gpu_min(ty_shape_count(&mask->shape) / SHORTEST_CHUNK + 1, MOST_CHUNKS);
}

static ty_status prepare(ty_launch *launch) {
  state *s = gpu_claim_state(launch, sizeof *s);
  gpu_want_packed(launch->inputs, TY_BOOL);
  gpu_claim_scratch(launch, chunks_of(launch->inputs), sizeof(int64_t));
  TY_TRY(gpu_kernel(launch, &s->count, "find.cu", "count_true", "%s", ""));
  return gpu_kernel(launch, &s->write, "find.cu", "write_true", "%s", "");
}

static ty_status run(const ty_launch *launch) {
  const state *s = launch->state;
  const ty_layout *mask = launch->inputs, *out = launch->outputs;
  if (ty_shape_count(&out->shape) == 0) return TY_OK;
  find_params p = {.mask = mask->data,
                   .counts = launch->scratch,
                   .out = out->data,
                   .length = ty_shape_count(&mask->shape),
                   .chunks = chunks_of(mask),
                   .wanted = out->shape.dims[0],
                   .rank = mask->shape.rank,
                   .origin = TY_ATTR(launch, "origin").integer,
                   .wrong_count = gpu_reporter_of(launch, "the count is wrong")};
  p.chunk_length = gpu_ceil_div(p.length, p.chunks * GPU_WARP) * GPU_WARP;
  for (int axis = 0; axis < p.rank; axis++) p.dims[axis] = gpu_divider_of(mask->shape.dims[axis]);
  int64_t blocks = gpu_blocks_for(p.chunks * GPU_WARP);
  TY_TRY(GPU_LAUNCH(launch, s->count, blocks, p));
  return GPU_LAUNCH(launch, s->write, blocks, p);
}

GPU_DEFINE_KERNEL(find, prepare, run);
