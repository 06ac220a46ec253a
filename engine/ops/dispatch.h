#ifndef TY_OPS_DISPATCH_H
#define TY_OPS_DISPATCH_H

#include "core/tensor.h"

#include <string.h>

/* Calls with up to this many inputs or outputs need no allocation to keep track of them. */
enum { TY_FEW = 8 };

static inline const ty_input_def *ty_input_def_at(const ty_op *op, int slot) {
  return &op->inputs[slot < op->input_count ? slot : op->input_count - 1];
}

/* `few` if `count` items fit in TY_FEW, and otherwise new memory or null. ty_free_unless undoes it. */
static inline void *ty_few_or_allocate(ty_runtime *rt, void *few, int count, size_t item_size) {
  return count <= TY_FEW ? few : ty_allocate(rt, (size_t)count * item_size);
}

static inline void ty_free_unless(void *items, const void *few) {
  if (items != few) ty_free(items);
}

/* Fills in a call's op and attributes, and pads its inputs with null for those left off. */
ty_status ty_call_describe(ty_call *call, const char *name, const ty_option *options, int option_count, ty_attr *attrs,
                           ty_tensor *padded[TY_FEW]);

/* Dispatches a call whose tensors and attributes the scope may not own, and adopts its outputs. */
void ty_scope_dispatch(ty_scope *scope, const ty_call *call, ty_tensor **outputs);

/* The key for one random op; advances the runtime's counter. */
ty_tensor *ty_next_random_key(ty_scope *scope);

static inline bool ty_op_is_transfer(const ty_op *op) { return op->perform && strcmp(op->name, "to") == 0; }
static inline bool ty_op_is_pin(const ty_op *op) { return op->perform && strcmp(op->name, "pin") == 0; }
static inline bool ty_op_is_shape_of(const ty_op *op) { return op->perform && strcmp(op->name, "shape_of") == 0; }

/* Whether an op changes its variable, and the value that it leaves in place of `old`. */
static inline bool ty_op_writes(const ty_op *op) { return op->flags & TY_OP_STATEFUL && strcmp(op->name, "read") != 0; }
ty_tensor *ty_written_value(ty_scope *scope, const ty_call *call, ty_tensor *old);

/* A row-major copy on the same device, which no interceptor sees. */
ty_status ty_copy(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_dtype dtype);

/* Gives the tensor's values on a device, sharing the buffer if they are there already. */
ty_status ty_transfer(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device);

/* The same between physical devices, gaps and all, for a kernel that has been prepared for the tensor's strides. */
ty_status ty_transfer_with_strides(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device);

/* The same in row-major order. It may give the tensor itself. */
ty_status ty_packed_on(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device);

/* Within a physical device, or between two of which one computes in host memory. */
ty_status ty_copy_bytes(const ty_device *to_device, void *to, const ty_device *from_device, const void *from,
                        size_t size);

/* ---- placement.c. These take symbolic tensors too. ---- */

/* Where a call runs. Null only if that depends on a symbolic tensor whose device is not known. */
ty_device *ty_choose_device(const ty_call *call);

/* Applies the placement policy to a call whose parts will run in its place. */
ty_status ty_check_policy(const ty_call *call);

/* Refuses a device of another runtime, and inputs on two custom devices. */
ty_status ty_check_device(const ty_call *call, const ty_device *device);

/* Where an input has to be for the call to run on a device, after the runtime's policy has had its say. */
ty_status ty_place_input(const ty_call *call, int slot, ty_device *device, ty_device **out);

/* Whether a call makes a few integers from a few that the host has, as arithmetic on shapes does. */
bool ty_only_computes_lengths(const ty_call *call);

/* ---- custom_device.c ---- */

ty_status ty_custom_execute(ty_device *device, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

/* Onto or off a custom device. */
ty_status ty_custom_transfer(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device);

/* ty_tensor_read, which no deadline or cancellation stops. */
ty_status ty_tensor_read_whole(ty_runtime *rt, ty_tensor *tensor, void *bytes, size_t size);

/* The innermost graph that this thread is building. A device's callback hides it, with the interceptors. */
extern _Thread_local ty_graph *ty_graph_being_built;

/* Whether a tape, a graph or anything else would see this thread's next op. */
bool ty_is_intercepted(void);

ty_status ty_register_builtin_ops(ty_runtime *rt);

#endif
