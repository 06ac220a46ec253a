/* The passes of a sort, and topk. */
#include "sorting.h"

/* The most passes that a row of 2^63 items could need. */
enum { MOST_PASSES = 64 };

typedef struct schedule {
  sort_pass passes[MOST_PASSES];
  int count, tile_passes; /* those come first, and the rest merge */
} schedule;

static sort_pass pass_over(const gpu_sorter *sorter, int64_t length, int64_t span) {
  int64_t runs = gpu_ceil_div(length, span), kept = gpu_min(sorter->k, span);
  return (sort_pass){.length = gpu_divider_of(length),
                     .runs = gpu_divider_of(runs),
                     .span = gpu_divider_of(span),
                     .rows = sorter->rows,
                     .kept = kept,
                     .new_length = (runs - 1) * kept + gpu_min(kept, length - (runs - 1) * span)};
}

/* For a small k, sorting the survivors in tiles again shrinks a row faster than merging them would. */
static void make_schedule(const gpu_sorter *sorter, schedule *out) {
  out->count = out->tile_passes = 0;
  if (sorter->rows == 0 || sorter->k == 0 || (sorter->length == 1 && !sorter->has_tensors)) return;
  sort_pass pass = {.new_length = sorter->length};
  do {
    bool tiles = out->count == 0 || sorter->k * SORT_FAN_IN <= SORT_TILE;
    int64_t span = tiles ? gpu_power_of_two(pass.new_length, SORT_TILE) : pass.kept * SORT_FAN_IN;
    pass = pass_over(sorter, pass.new_length, span);
    out->passes[out->count++] = pass;
    out->tile_passes += tiles;
  } while (pass.runs.value > 1);
}

/* Pass i writes to buffer i % 2, and none writes more than the one before. The unsorted items are in buffer 1. */
ty_status gpu_prepare_sorter(ty_launch *launch, gpu_sorter *sorter) {
  schedule plan;
  make_schedule(sorter, &plan);
  for (int i = 0; i < 2; i++) {
    int64_t length = i < plan.count - sorter->has_tensors ? plan.passes[i].new_length : 0;
    if (i == 1 && !sorter->has_tensors) length = sorter->length;
    sorter->buffers[i] = gpu_claim_scratch(launch, sorter->rows * length, sizeof(uint64_t) << sorter->is_wide);
  }
  sorter->unsorted = sorter->buffers[1];
  sorter->sorted = sorter->buffers[(plan.count + 1) % 2];
  if (plan.count == 0) return TY_OK;
  TY_TRY(gpu_kernel(launch, &sorter->sort_tiles, "sort.cu", "sort_tiles", "WIDE=%d", sorter->is_wide));
  return gpu_kernel(launch, &sorter->merge_runs, "sort.cu", "merge_runs", "WIDE=%d", sorter->is_wide);
}

ty_status gpu_run_sorter(const ty_launch *launch, const gpu_sorter *sorter, const sort_tensors *tensors) {
  schedule plan;
  make_schedule(sorter, &plan);
  sort_params p = {0};
  if (tensors) p.tensors = *tensors;
  for (int i = 0; i < plan.count; i++) {
    p.pass = plan.passes[i];
    if (!tensors || i > 0) p.pass.from = (char *)launch->scratch + sorter->buffers[(i + 1) % 2];
    if (!tensors || i + 1 < plan.count) p.pass.to = (char *)launch->scratch + sorter->buffers[i % 2];
    int64_t tiles = gpu_ceil_div(sorter->rows * p.pass.runs.value * p.pass.span.value, SORT_TILE);
    if (i < plan.tile_passes) TY_TRY(GPU_LAUNCH(launch, sorter->sort_tiles, tiles, p));
    else TY_TRY(GPU_LAUNCH(launch, sorter->merge_runs, gpu_blocks_for(sorter->rows * p.pass.length.value), p));
  }
  return TY_OK;
}

/* ---- topk ---- */

static uint64_t infinity_bits(ty_dtype dtype) {
  switch (dtype) {
  case TY_FLOAT16: return 0x7c00;
  case TY_BFLOAT16: return 0x7f80;
  case TY_FLOAT32: return 0x7f800000;
  case TY_FLOAT64: return UINT64_C(0x7ff) << 52;
  default: return 0;
  }
}

static ty_status prepare_topk(ty_launch *launch) {
  gpu_sorter *sorter = gpu_claim_state(launch, sizeof *sorter);
  const ty_layout *x = launch->inputs;
  int axis = gpu_axis(launch, x->shape.rank);
  int64_t length = x->shape.dims[axis];
  *sorter = (gpu_sorter){.rows = length ? ty_shape_count(&x->shape) / length : 0,
                         .length = length,
                         .k = launch->outputs->shape.dims[axis],
                         .is_wide = ty_dtype_size(x->dtype) > sizeof(uint32_t) || length > UINT32_MAX,
                         .has_tensors = true};
  return gpu_prepare_sorter(launch, sorter);
}

static ty_status run_topk(const ty_launch *launch) {
  const ty_layout *x = launch->inputs, *values = &launch->outputs[0];
  int axis = gpu_axis(launch, x->shape.rank);
  ty_shape rows = x->shape;
  rows.dims[axis] = 1;
  ty_kind kind = ty_dtype_kind(x->dtype);
  uint64_t top_bit = UINT64_C(1) << (8 * gpu_width(x->dtype) - 1);
  sort_tensors tensors = {
      .x = x->data,
      .values = values->data,
      .positions = launch->outputs[1].data,
      .rows = gpu_walk_of(&rows, x->strides, values->strides, NULL),
      .steps = {x->strides[axis], values->strides[axis]},
      .width = gpu_width(x->dtype),
      .origin = TY_ATTR(launch, "origin").integer,
      .sign = kind == TY_KIND_FLOAT || kind == TY_KIND_SIGNED ? top_bit : 0,
      .infinity = infinity_bits(x->dtype),
      .flip = TY_ATTR(launch, "largest").integer ? UINT64_MAX : 0,
  };
  return gpu_run_sorter(launch, launch->state, &tensors);
}

GPU_DEFINE_KERNEL(topk, prepare_topk, run_topk);
