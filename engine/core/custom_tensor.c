/* Tensors on custom devices. Each has a buffer with a payload and no data, and a row-major layout. */
#include "core/tensor.h"

static ty_status make(ty_device *device, ty_tensor **out, const ty_layout *layout, void *payload, int wrappings) {
  if (!ty_device_is_custom(device)) return TY_INVALID("%s is not a custom device", device->name);
  TY_TRY(ty_device_pin(device));
  ty_buffer *buffer;
  ty_status status = ty_buffer_wrap(device, &buffer, NULL, ty_layout_size(layout), NULL, payload);
  ty_device_unpin(device);
  TY_TRY(status);
  buffer->wrappings = wrappings;
  *out = ty_first_tensor(buffer, layout);
  return TY_OK;
}

ty_status ty_custom_new(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape, void *payload) {
  TY_REQUIRE(device && out && shape);
  ty_layout layout;
  TY_TRY(ty_packed_layout(&layout, dtype, shape));
  return make(device, out, &layout, payload, 0);
}

/* The limit keeps a release, which unwraps them all, from going deep. */
ty_status ty_custom_wrap(ty_device *device, ty_tensor **out, ty_tensor *payload) {
  TY_REQUIRE(device && out);
  const ty_layout *inner;
  TY_TRY(ty_tensor_layout(payload, &inner));
  if (payload->buffer->device == device) return TY_INVALID("the tensor is already on %s", device->name);
  if (payload->buffer->wrappings == TY_MAX_CUSTOM_DEPTH)
    return TY_INVALID("a tensor cannot be wrapped more than %d times, as %s asks", TY_MAX_CUSTOM_DEPTH, device->name);
  ty_layout layout;
  layout.dtype = inner->dtype;
  ty_shape_copy(&layout.shape, &inner->shape);
  ty_layout_pack(&layout);
  TY_TRY(make(device, out, &layout, payload, payload->buffer->wrappings + 1));
  ty_tensor_retain(payload);
  return TY_OK;
}

static bool belongs_to(const ty_device *device, const ty_tensor *tensor) {
  return ty_device_is_custom(device) && ty_tensor_device(tensor) == device;
}

ty_tensor *ty_custom_unwrap(const ty_device *device, const ty_tensor *tensor) {
  if (!belongs_to(device, tensor)) return (ty_tensor *)tensor;
  return tensor->buffer->wrappings ? tensor->buffer->context : NULL;
}

void *ty_custom_payload(const ty_device *device, const ty_tensor *tensor) {
  return belongs_to(device, tensor) && !tensor->buffer->wrappings ? tensor->buffer->context : NULL;
}

void ty_custom_release(ty_buffer *buffer) {
  const ty_device *device = buffer->device;
  if (device->custom.release) device->custom.release(device->context, &buffer->first);
  if (buffer->wrappings) ty_tensor_release(buffer->context);
}
