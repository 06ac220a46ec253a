/* What the kernels that move elements share. Their walks count bytes. */
#ifndef GPU_MOVING_H
#define GPU_MOVING_H

#include "gpu.h"

/* Strides in bytes that read a layout as if broadcast to a shape. */
void gpu_byte_strides(const ty_layout *layout, const ty_shape *shape, int64_t *strides);

/* An input, which `host_inputs` may have kept on the host. */
gpu_source gpu_source_of(const ty_launch *launch, int slot);

/* Joins neighbours in a walk into units of up to 16 bytes, if its first two operands are contiguous and aligned and its
 * third stands still. `addresses` has the bits of all that is added to their offsets. Gives the units' width. */
int64_t gpu_widen_walk(gpu_walk *walk, int64_t width, uint64_t addresses);
int64_t gpu_walk_count(const gpu_walk *walk);

/* Lets output 0 take over the buffer of input 0, in the order that it has, if it is dense. */
void gpu_want_first_input_reused(ty_launch *launch);

/* Starts output 0 as input 0, unless it has taken over that buffer. */
ty_status gpu_prepare_copy(const ty_launch *launch, CUfunction *copy);
ty_status gpu_copy_first_input(const ty_launch *launch, CUfunction copy);

#endif
