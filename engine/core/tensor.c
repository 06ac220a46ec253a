/* Making, holding and asking about tensors. Each tensor holds one reference to its buffer. */
#include "core/tensor.h"

#include <string.h>

static ty_tensor *initialize(ty_tensor *tensor, ty_buffer *buffer, const ty_layout *layout) {
  ty_layout_copy(&tensor->layout, layout);
  tensor->buffer = buffer;
  tensor->is_number = false;
  atomic_init(&tensor->references, 1);
  return tensor;
}

ty_tensor *ty_first_tensor(ty_buffer *buffer, const ty_layout *layout) {
  ty_tensor *tensor = initialize(&buffer->first, buffer, layout);
  tensor->layout.data = buffer->data;
  return tensor;
}

ty_status ty_tensor_allocate(ty_device *device, ty_tensor **out, const ty_layout *layout) {
  ty_buffer *buffer;
  TY_TRY(ty_buffer_new(device, &buffer, ty_layout_size(layout)));
  *out = ty_first_tensor(buffer, layout);
  return TY_OK;
}

ty_status ty_tensor_lend(ty_device *device, ty_tensor **out, const ty_layout *layout) {
  ty_buffer *buffer;
  TY_TRY(ty_buffer_wrap(device, &buffer, layout->data, 0, NULL, NULL));
  *out = ty_first_tensor(buffer, layout);
  return TY_OK;
}

ty_status ty_tensor_view(ty_tensor **out, const ty_tensor *source, const ty_layout *layout) {
  ty_tensor *view = ty_heap_allocate(source->buffer->device->heap, sizeof *view, false);
  if (!view) return TY_OUT_OF_MEMORY;
  ty_count_up(&source->buffer->references);
  *out = initialize(view, source->buffer, layout);
  return TY_OK;
}

ty_status ty_packed_layout(ty_layout *layout, ty_dtype dtype, const ty_shape *shape) {
  if (!ty_dtype_is_valid(dtype)) return TY_INVALID("%d is not a dtype", dtype);
  TY_TRY(ty_shape_check(shape));
  layout->dtype = dtype;
  layout->shape = *shape;
  ty_layout_pack(layout);
  return TY_OK;
}

static ty_status wrong_size(const ty_layout *layout, size_t size) {
  return TY_INVALID("%s %s takes %zu bytes, not %zu", ty_dtype_name(layout->dtype), ty_shape_text(&layout->shape).chars,
                    ty_layout_size(layout), size);
}

ty_status ty_tensor_new(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape, void **data) {
  TY_REQUIRE(rt && out && shape && data);
  ty_layout layout;
  TY_TRY(ty_packed_layout(&layout, dtype, shape));
  TY_TRY(ty_tensor_allocate(ty_runtime_cpu(rt), out, &layout));
  *data = (*out)->layout.data;
  return TY_OK;
}

static ty_status copy_as_bools(const ty_stop *stop, void *to, const void *from, size_t size) {
  ty_poller poller = {.stop = stop};
  TY_EACH_PIECE (&poller, first, end, (int64_t)size, 0.5)
    for (int64_t i = first; i < end; i++) ((uint8_t *)to)[i] = ((const uint8_t *)from)[i] != 0;
  return ty_poller_status(&poller);
}

ty_status ty_tensor_from_bytes(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                               const void *bytes, size_t size) {
  TY_REQUIRE(rt && out && shape && (bytes || !size));
  ty_layout layout;
  TY_TRY(ty_packed_layout(&layout, dtype, shape));
  if (size != ty_layout_size(&layout)) return wrong_size(&layout, size);
  ty_tensor *tensor;
  TY_TRY(ty_tensor_allocate(ty_runtime_cpu(rt), &tensor, &layout));
  ty_status status =
      (dtype == TY_BOOL ? copy_as_bools : ty_copy_until)(ty_stop_of(rt), tensor->layout.data, bytes, size);
  if (status == TY_OK) *out = tensor;
  else ty_tensor_release(tensor);
  return status;
}

ty_status ty_tensor_from_number(ty_runtime *rt, ty_tensor **out, ty_number number) {
  TY_REQUIRE(rt && out);
  ty_layout layout;
  layout.shape.rank = 0;
  switch (number.kind) {
  case TY_KIND_BOOL: layout.dtype = TY_BOOL; break;
  case TY_KIND_UNSIGNED: layout.dtype = TY_UINT64; break;
  case TY_KIND_SIGNED: layout.dtype = TY_INT64; break;
  default: layout.dtype = TY_FLOAT64;
  }
  TY_TRY(ty_tensor_allocate(ty_runtime_cpu(rt), out, &layout));
  if (layout.dtype == TY_BOOL) *(uint8_t *)(*out)->layout.data = number.integer != 0;
  else memcpy((*out)->layout.data, &number.natural, sizeof number.natural);
  (*out)->is_number = true;
  return TY_OK;
}

ty_status ty_tensor_adopt_memory(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                                 ty_span memory, void (*release)(void *), void *context) {
  static const int64_t nothing;
  ty_layout layout;
  ty_buffer *buffer;
  TY_TRY(ty_packed_layout(&layout, dtype, shape));
  if (memory.size < ty_layout_size(&layout)) return wrong_size(&layout, memory.size);
  if ((uintptr_t)memory.data % ty_dtype_size(dtype))
    return TY_INVALID("the memory is not aligned for %s", ty_dtype_name(dtype));
  void *data = memory.data ? memory.data : (void *)&nothing;
  TY_TRY(ty_buffer_wrap(device, &buffer, data, ty_layout_size(&layout), release, context));
  *out = ty_first_tensor(buffer, &layout);
  return TY_OK;
}

ty_status ty_tensor_wrap(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape, const void *data,
                         size_t size, void (*release)(void *context), void *context) {
  ty_status status = rt && out && shape && (data || !size)
                         ? ty_tensor_adopt_memory(ty_runtime_cpu(rt), out, dtype, shape, (ty_span){(void *)data, size},
                                                  release, context)
                         : ty_fail_null(__func__);
  if (status != TY_OK && release) release(context);
  return status;
}

ty_status ty_tensor_revoke(ty_tensor *tensor) {
  TY_REQUIRE(tensor);
  if (!tensor->buffer || !tensor->buffer->is_wrapped) return TY_INVALID("only wrapped memory can be revoked");
  ty_buffer_revoke(tensor->buffer);
  return TY_OK;
}

ty_status ty_tensor_symbolic(ty_runtime *rt, ty_tensor **out, ty_dtype dtype, const ty_shape *shape,
                             const ty_ints *known) {
  TY_REQUIRE(rt && out && shape);
  if (!ty_dtype_is_valid(dtype)) return TY_INVALID("%d is not a dtype", dtype);
  TY_TRY(ty_shape_check_partial(shape));
  if (known && (known->count != ty_shape_count(shape) || known->count > TY_LENGTH(known->values)))
    return TY_INVALID("%d known values do not suit the shape %s", known->count, ty_shape_text(shape).chars);
  ty_symbolic *symbolic = ty_allocate(rt, sizeof *symbolic);
  if (!symbolic) return TY_OUT_OF_MEMORY;
  symbolic->owner = NULL;
  symbolic->meaning = NULL;
  symbolic->home = NULL;
  symbolic->known = known ? *known : (ty_ints){.count = TY_UNKNOWN};
  *out = initialize(&symbolic->tensor, NULL, &(ty_layout){.dtype = dtype, .shape = *shape});
  return TY_OK;
}

static ty_object *owner_of(const ty_tensor *tensor) { return tensor->buffer ? NULL : ty_as_symbolic(tensor)->owner; }

ty_tensor *ty_tensor_retain(ty_tensor *tensor) {
  if (tensor) ty_count_up(owner_of(tensor) ? &owner_of(tensor)->references : &tensor->references);
  return tensor;
}

TY_OUTLINED void ty_tensor_release(ty_tensor *tensor) {
  if (tensor && owner_of(tensor)) {
    ty_object_release(owner_of(tensor));
    return;
  }
  if (!tensor || !ty_count_down(&tensor->references)) return;
  ty_buffer *buffer = tensor->buffer;
  if (!buffer || tensor != &buffer->first) ty_free(tensor);
  ty_buffer_release(buffer);
}

bool ty_tensor_is_sole_holder(const ty_tensor *tensor) {
  return ty_is_held_once(&tensor->references) && ty_is_held_once(&tensor->buffer->references) &&
         (!tensor->buffer->is_wrapped || tensor->buffer->is_writable);
}

ty_dtype ty_tensor_dtype(const ty_tensor *tensor) { return tensor ? tensor->layout.dtype : TY_NO_DTYPE; }

const ty_shape *ty_tensor_shape(const ty_tensor *tensor) {
  static const ty_shape unknown = {.rank = TY_UNKNOWN};
  return tensor ? &tensor->layout.shape : &unknown;
}

ty_device *ty_tensor_device(const ty_tensor *tensor) {
  return tensor && tensor->buffer ? tensor->buffer->device : NULL;
}

ty_device *ty_tensor_home(const ty_tensor *tensor) {
  return !tensor ? NULL : tensor->buffer ? tensor->buffer->device : ty_as_symbolic(tensor)->home;
}

ty_status ty_tensor_layout(const ty_tensor *tensor, const ty_layout **out) {
  TY_REQUIRE(tensor && out);
  if (!tensor->buffer)
    return ty_fail(TY_FAILED_PRECONDITION, "a symbolic tensor has no values: use it inside its graph's build, fetch it "
                                           "from a session, or branch on it with ty.cond");
  if (tensor->buffer->is_revoked) return ty_fail(TY_FAILED_PRECONDITION, "the tensor's memory was revoked by the host");
  *out = &tensor->layout;
  return TY_OK;
}

bool ty_tensor_is_readable(const ty_tensor *tensor) {
  return tensor->buffer && ty_device_is_host(tensor->buffer->device) && !tensor->buffer->is_revoked;
}

void ty_layout_read_ints(const ty_layout *layout, ty_ints *out) {
  out->count = (int)ty_count(&layout->shape);
  for (int i = 0; i < out->count; i++) {
    int64_t offset = 0, rest = i;
    for (int axis = layout->shape.rank - 1; rest; rest /= layout->shape.dims[axis--])
      offset += rest % layout->shape.dims[axis] * layout->strides[axis];
    ty_number number = ty_number_load(layout->dtype, (char *)layout->data + offset * ty_width(layout->dtype));
    /* Both ends of the range are out of bounds for any use, so clamping there changes no outcome. */
    out->values[i] = ty_dtype_holds(TY_INT64, number) ? ty_max(number.integer, TY_UNKNOWN_VALUE + 1) : INT64_MAX;
  }
}

ty_status ty_tensor_known_ints(const ty_tensor *tensor, ty_ints *out) {
  TY_REQUIRE(tensor && out);
  int64_t count = ty_shape_count(&tensor->layout.shape);
  if (!ty_is_integer(tensor->layout.dtype) || count > TY_LENGTH(out->values))
    return TY_INVALID("expected at most %d integers, got %s %s", TY_LENGTH(out->values),
                      ty_dtype_name(tensor->layout.dtype), ty_shape_text(&tensor->layout.shape).chars);
  if (ty_tensor_is_readable(tensor)) {
    ty_layout_read_ints(&tensor->layout, out);
  } else if (!tensor->buffer && ((const ty_symbolic *)tensor)->known.count != TY_UNKNOWN) {
    *out = ((const ty_symbolic *)tensor)->known;
  } else {
    out->count = (int)count;
    for (int i = 0; i < TY_LENGTH(out->values); i++) out->values[i] = TY_UNKNOWN_VALUE;
  }
  return TY_OK;
}

bool ty_tensor_known_number(const ty_tensor *tensor, ty_number *out) {
  const ty_ints *known = tensor->buffer ? NULL : &ty_as_symbolic(tensor)->known;
  if (known && known->count == 1 && known->values[0] != TY_UNKNOWN_VALUE) {
    *out = TY_INTEGER(known->values[0]);
    return true;
  }
  if (!ty_tensor_is_readable(tensor) || ty_count(&tensor->layout.shape) != 1) return false;
  *out = ty_number_load(tensor->layout.dtype, tensor->layout.data);
  return true;
}
