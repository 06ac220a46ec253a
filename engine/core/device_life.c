/* How a device ends. It is open, then closed, and ends once nothing uses it; one that defers waits to be collected. */
#include "core/tensor.h"

ty_status ty_device_pin(ty_device *device) {
  ty_device_lock(device);
  bool exists = device->state <= TY_CLOSED;
  device->pins += exists;
  ty_device_unlock(device);
  return exists ? TY_OK : ty_fail(TY_FAILED_PRECONDITION, "%s has been closed", device->name);
}

void ty_device_unpin(ty_device *device) {
  ty_device_lock(device);
  device->pins--;
  ty_device_settle(device);
}

void ty_device_close(ty_device *device) {
  ty_device_lock(device);
  if (device->state == TY_OPEN) device->state = TY_CLOSED;
  device->pins++;
  ty_device_unlock(device);
  ty_device_trim(device);
  ty_device_unpin(device);
}

void ty_custom_close(ty_device *device) {
  if (ty_device_is_custom(device)) ty_device_close(device);
}

void ty_device_forget(ty_device *device) {
  if (ty_count_down(&device->references)) ty_free(device);
}

static void end(ty_device *device) {
  ty_device_trim(device);
  if (device->def.destroy) device->def.destroy(device->context);
  if (device->custom.over) ty_device_unpin(device->custom.over);
  device->state = TY_ENDED;
  ty_device_forget(device);
}

void ty_device_settle(ty_device *device) {
  bool is_due = device->state == TY_CLOSED && device->memory.buffers == 0 && device->pins == 0;
  bool defers = device->custom.defers;
  if (is_due) {
    device->state = TY_ENDING;
    device->has_deferred = defers;
    device->heap->placement_epoch++;
  }
  ty_device_unlock(device);
  if (is_due && !defers) end(device);
}

bool ty_custom_defer(ty_buffer *buffer) {
  ty_device *device = buffer->device;
  ty_device_lock(device);
  bool defers = device->custom.defers;
  if (defers) {
    buffer->next_cached = device->deferred;
    device->deferred = buffer;
    device->has_deferred = true;
  }
  ty_device_unlock(device);
  return defers;
}

bool ty_custom_collect(ty_device *device, bool is_last) {
  if (!ty_device_is_custom(device) || !(device->has_deferred || is_last)) return false;
  ty_device_lock(device);
  ty_buffer *buffer = device->deferred;
  bool was_due = device->has_deferred, ends = was_due && device->state == TY_ENDING;
  device->deferred = NULL;
  device->has_deferred = false;
  device->custom.defers &= !is_last;
  ty_device_unlock(device);
  for (ty_buffer *next; buffer; buffer = next) {
    next = buffer->next_cached;
    ty_buffer_return(buffer);
  }
  if (ends) end(device);
  return was_due;
}
