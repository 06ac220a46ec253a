/* Moving values between devices, and out to the host. Two devices exchange them through host memory. */
#include "ops/table.h"

#include <string.h>

TY_OUTLINED ty_status ty_copy(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_dtype dtype) {
  ty_call call = {rt, ty_op_find(rt, "clone"), &tensor, 1, 1, .attrs = &(ty_attr){.integer = dtype}};
  ty_layout inferred;
  if (rt->shortcut(&call, out)) return TY_OK;
  TY_TRY(ty_infer(&call, &inferred));
  return rt->execute(&call, &inferred, out);
}

ty_status ty_copy_bytes(const ty_device *to_device, void *to, const ty_device *from_device, const void *from,
                        size_t size) {
  const ty_device *far = ty_device_is_host(to_device) ? from_device : to_device;
  if (!size) return TY_OK;
  ty_direction direction = to_device == from_device ? TY_WITHIN_DEVICE : far == to_device ? TY_TO_DEVICE : TY_TO_HOST;
  if (!ty_device_is_host(far)) return far->def.copy(far->context, direction, to, from, size);
  memcpy(to, from, size);
  return TY_OK;
}

/* One copy of a dense tensor, from the host or to it. */
static ty_status hop(ty_tensor **out, const ty_tensor *source, ty_device *device) {
  ty_tensor *copy;
  TY_TRY(ty_tensor_allocate(device, &copy, &source->layout));
  ty_status status = ty_copy_bytes(device, copy->layout.data, source->buffer->device, source->layout.data,
                                   ty_layout_size(&source->layout));
  if (status == TY_OK) *out = copy;
  else ty_tensor_release(copy);
  return status;
}

ty_status ty_transfer(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device) {
  const ty_layout *layout;
  TY_TRY(ty_tensor_layout(tensor, &layout));
  ty_device *from = tensor->buffer->device;
  bool could_be_kept = from == device || ty_device_is_custom(device);
  bool needs_copy = could_be_kept && tensor->buffer->is_lent, is_dense = !needs_copy && ty_layout_is_dense(layout);
  if (!needs_copy && from == device) return ty_tensor_view(out, tensor, layout);
  if (!needs_copy && (ty_device_is_custom(from) || ty_device_is_custom(device)))
    return ty_custom_transfer(rt, out, tensor, device);
  if (is_dense && (ty_device_is_host(from) || ty_device_is_host(device))) return hop(out, tensor, device);
  ty_tensor *nearer = NULL;
  TY_TRY(is_dense ? hop(&nearer, tensor, ty_runtime_cpu(rt)) : ty_copy(rt, &nearer, tensor, layout->dtype));
  ty_status status = ty_transfer(rt, out, nearer, device);
  ty_tensor_release(nearer);
  return status;
}

ty_status ty_transfer_with_strides(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device) {
  ty_layout layout = tensor->layout, extent = ty_layout_extent(&layout);
  ty_tensor *whole, *copy = NULL;
  TY_TRY(ty_tensor_view(&whole, tensor, &extent));
  ty_status status = ty_transfer(rt, &copy, whole, device);
  ty_tensor_release(whole);
  TY_TRY(status);
  layout.data = (char *)copy->layout.data + ((char *)layout.data - (char *)extent.data);
  status = ty_tensor_view(out, copy, &layout);
  ty_tensor_release(copy);
  return status;
}

TY_OUTLINED ty_status ty_packed_on(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device) {
  const ty_layout *layout;
  TY_TRY(ty_tensor_layout(tensor, &layout));
  const ty_device *from = tensor->buffer->device;
  bool is_packed = ty_layout_is_packed(layout);
  if (is_packed && (from == device || (ty_device_is_host(from) && device == ty_runtime_cpu(rt)))) {
    *out = ty_tensor_retain(tensor);
    return TY_OK;
  }
  ty_tensor *nearer = NULL; /* what comes out of a custom device may be in any order */
  TY_TRY(is_packed ? ty_transfer(rt, &nearer, tensor, device) : ty_copy(rt, &nearer, tensor, layout->dtype));
  ty_status status = ty_packed_on(rt, out, nearer, device);
  ty_tensor_release(nearer);
  return status;
}

ty_status ty_tensor_resolve(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, const void **data) {
  TY_REQUIRE(rt && out && tensor && data);
  TY_TRY(ty_packed_on(rt, out, tensor, ty_runtime_cpu(rt)));
  *data = (*out)->layout.data;
  return TY_OK;
}

ty_status ty_tensor_read(ty_runtime *rt, ty_tensor *tensor, void *bytes, size_t size) {
  TY_REQUIRE(tensor && (bytes || !size));
  ty_tensor *resolved;
  const void *data;
  TY_TRY(ty_tensor_resolve(rt, &resolved, tensor, &data));
  size_t actual = ty_layout_size(&resolved->layout);
  ty_status status = size == actual ? ty_copy_until(ty_stop_of(rt), bytes, data, size)
                                    : TY_INVALID("the tensor takes %zu bytes, not %zu", actual, size);
  ty_tensor_release(resolved);
  return status;
}

ty_status ty_tensor_read_whole(ty_runtime *rt, ty_tensor *tensor, void *bytes, size_t size) {
  ty_stop_in_force around = ty_stop_swap((ty_stop_in_force){rt, NULL});
  ty_status status = ty_tensor_read(rt, tensor, bytes, size);
  ty_stop_swap(around);
  return status;
}

static ty_status perform_to(const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  if (call->device) TY_TRY(ty_check_device(call, call->device));
  return ty_transfer(call->runtime, outputs, x, call->device ? call->device : x->buffer->device);
}

void ty_transfer_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  back->gradients[0] = OP_WITH("to", (back->seeds[0]), TY_DEVICE(ty_tensor_home(back->call->inputs[0])));
}

static const ty_op rows[] = {
    {"to", "The same values on the device that the call names.", INPUTS(TENSOR("x")), .output_count = 1,
     .flags = TY_OP_INTERNAL, .infer = ty_infer_same, .gradient = ty_transfer_gradient, .perform = perform_to},
};

TY_DEFINE_FAMILY(transfer)
