/* Strided copies, and the kernels that are nothing more. */
#include "moving.h"

#include <stdlib.h>

#include "kernels/copy.h"

enum { WIDEST_UNIT = 16 };

void gpu_byte_strides(const ty_layout *layout, const ty_shape *shape, int64_t *strides) {
  ty_layout_broadcast_strides(layout, shape, strides);
  for (int axis = 0; axis < shape->rank; axis++) strides[axis] *= gpu_width(layout->dtype);
}

gpu_source gpu_source_of(const ty_launch *launch, int slot) {
  const ty_layout *input = &launch->inputs[slot];
  if (slot >= 32 || !(launch->host_inputs >> slot & 1)) return (gpu_source){input->data, 0};
  gpu_source scalar = {NULL, 0};
  memcpy(&scalar.value, input->data, ty_dtype_size(input->dtype));
  return scalar;
}

int64_t gpu_widen_walk(gpu_walk *walk, int64_t width, uint64_t addresses) {
  if (walk->strides[0][0] != width || walk->strides[1][0] != width || walk->strides[2][0] != 0) return width;
  int64_t row_size = walk->dims[0].value * width;
  uint64_t bits = addresses | (uint64_t)row_size | WIDEST_UNIT;
  for (int axis = 1; axis < walk->rank; axis++) bits |= (uint64_t)(walk->strides[0][axis] | walk->strides[1][axis]);
  int64_t unit = (int64_t)(bits & -bits);
  walk->dims[0] = gpu_divider_of(row_size / unit);
  return walk->strides[0][0] = walk->strides[1][0] = unit;
}

int64_t gpu_walk_count(const gpu_walk *walk) {
  int64_t count = 1;
  for (int axis = 0; axis < walk->rank; axis++) count *= walk->dims[axis].value;
  return count;
}

/* ---- Copies ---- */

/* Puts the axes in the order that they have in the target's memory, so that neighbouring threads write neighbours. */
static void follow_target(ty_shape *shape, int64_t strides[2][TY_MAX_RANK]) {
  int64_t *const columns[] = {shape->dims, strides[COPY_TO], strides[COPY_FROM]};
  for (int next = 1; next < shape->rank; next++) {
    for (int axis = next; axis > 0 && llabs(strides[COPY_TO][axis - 1]) < llabs(strides[COPY_TO][axis]); axis--) {
      for (int i = 0; i < 3; i++) {
        int64_t outer = columns[i][axis - 1];
        columns[i][axis - 1] = columns[i][axis], columns[i][axis] = outer;
      }
    }
  }
}

static void add_piece(copy_params *p, const ty_layout *to, const ty_launch *launch, int slot) {
  ty_shape shape = to->shape;
  if (ty_shape_count(&shape) == 0) return;
  int64_t strides[2][TY_MAX_RANK];
  gpu_byte_strides(to, &shape, strides[COPY_TO]);
  gpu_byte_strides(&launch->inputs[slot], &shape, strides[COPY_FROM]);
  follow_target(&shape, strides);
  copy_piece *piece = &p->pieces[p->count++];
  piece->to = to->data;
  piece->from = gpu_source_of(launch, slot);
  piece->walk = gpu_walk_of(&shape, strides[COPY_TO], strides[COPY_FROM], NULL);
  piece->width = gpu_widen_walk(&piece->walk, gpu_width(to->dtype), (uintptr_t)piece->to | (uintptr_t)piece->from.data);
  piece->count = gpu_walk_count(&piece->walk);
}

static ty_status copy_pieces(const ty_launch *launch, CUfunction copy, const copy_params *p) {
  int64_t longest = 0;
  for (int i = 0; i < p->count; i++) longest = gpu_max(longest, p->pieces[i].count);
  return GPU_LAUNCH(launch, copy, gpu_blocks_for(longest), *p);
}

static ty_status copy_input(const ty_launch *launch, CUfunction copy, const ty_layout *to, int slot) {
  copy_params p = {0};
  add_piece(&p, to, launch, slot);
  return copy_pieces(launch, copy, &p);
}

ty_status gpu_prepare_copy(const ty_launch *launch, CUfunction *copy) {
  return gpu_kernel(launch, copy, "copy.cu", "copy", "%s", "");
}

void gpu_want_first_input_reused(ty_launch *launch) {
  const ty_layout *x = launch->inputs;
  if (!ty_layout_is_dense(x)) return;
  memcpy(launch->outputs->strides, x->strides, (size_t)x->shape.rank * sizeof *x->strides);
  launch->reusable[0] = 1;
}

ty_status gpu_copy_first_input(const ty_launch *launch, CUfunction copy) {
  return launch->outputs->data == launch->inputs->data ? TY_OK : copy_input(launch, copy, launch->outputs, 0);
}

/* ---- update_slice and concat. Their state is the function. ---- */

static ty_status prepare_update_slice(ty_launch *launch) {
  gpu_want_dtype(&launch->inputs[1], launch->outputs->dtype);
  launch->host_inputs = launch->host_scalars & 1U << 1;
  gpu_want_first_input_reused(launch);
  return gpu_prepare_copy(launch, gpu_claim_state(launch, sizeof(CUfunction)));
}

static ty_status run_update_slice(const ty_launch *launch) {
  CUfunction copy = *(CUfunction *)launch->state;
  ty_layout window = *launch->outputs;
  ty_slice_window(launch->op, launch->attrs, &launch->inputs[2], &launch->inputs[3], &window);
  if (ty_shape_count(&window.shape) < ty_shape_count(&launch->outputs->shape))
    TY_TRY(gpu_copy_first_input(launch, copy));
  return copy_input(launch, copy, &window, 1);
}

GPU_DEFINE_KERNEL(update_slice, prepare_update_slice, run_update_slice);

static ty_status prepare_concat(ty_launch *launch) {
  for (int slot = 0; slot < launch->input_count; slot++) gpu_want_dtype(&launch->inputs[slot], launch->outputs->dtype);
  return gpu_prepare_copy(launch, gpu_claim_state(launch, sizeof(CUfunction)));
}

static ty_status run_concat(const ty_launch *launch) {
  ty_layout window = *launch->outputs;
  if (ty_shape_count(&window.shape) == 0) return TY_OK;
  int axis = gpu_axis(launch, window.shape.rank);
  for (int slot = 0; slot < launch->input_count;) {
    copy_params p = {0};
    for (; slot < launch->input_count && p.count < COPY_PIECES; slot++) {
      window.shape = launch->inputs[slot].shape;
      add_piece(&p, &window, launch, slot);
      window.data = (char *)window.data + window.shape.dims[axis] * window.strides[axis] * gpu_width(window.dtype);
    }
    TY_TRY(copy_pieces(launch, *(CUfunction *)launch->state, &p));
  }
  return TY_OK;
}

GPU_DEFINE_KERNEL(concat, prepare_concat, run_concat);
