/* DLPack in and out. Its tensors carry no read-only flag, so Tycho never writes one that it takes, and gives out only a
 * buffer that nothing else holds. */
#include "core/tensor.h"
#include "ops/dispatch.h"

#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BOOL_CODE = 6 }; /* kDLBool, from DLPack 0.8 on */

static DLDataType type_of(ty_dtype dtype) {
  static const uint8_t codes[] = {
      [TY_KIND_BOOL] = BOOL_CODE, [TY_KIND_UNSIGNED] = kDLUInt, [TY_KIND_SIGNED] = kDLInt, [TY_KIND_FLOAT] = kDLFloat};
  return (DLDataType){dtype == TY_BFLOAT16 ? kDLBfloat : codes[ty_dtype_kind(dtype)],
                      (uint8_t)(8 * ty_dtype_size(dtype)), 1};
}

/* ---- In ---- */

static ty_status find_dtype(ty_dtype *out, DLDataType type) {
  for (*out = 0; *out < TY_DTYPE_COUNT; ++*out)
    if (type_of(*out).code == type.code && type_of(*out).bits == type.bits && type.lanes == 1) return TY_OK;
  return ty_fail(TY_UNIMPLEMENTED, "no dtype has DLPack's code %d with %d bits and %d lanes", type.code, type.bits,
                 type.lanes);
}

static ty_status find_device(ty_runtime *rt, ty_device **out, DLDevice device) {
  char name[TY_MAX_DEVICE_NAME] = "cpu";
  if (device.device_type == kDLCUDA) snprintf(name, sizeof name, "gpu:%d", device.device_id);
  else if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost)
    return ty_fail(TY_UNIMPLEMENTED, "DLPack's device type %d is neither the CPU nor CUDA", device.device_type);
  return ty_device_find(rt, out, name);
}

static ty_status read_layout(ty_layout *layout, const DLTensor *given) {
  ty_dtype dtype;
  ty_shape shape = {given->ndim, {0}};
  TY_TRY(find_dtype(&dtype, given->dtype));
  if (given->ndim < 0 || given->ndim > TY_MAX_RANK)
    return TY_INVALID("the rank is %d, but must be from 0 to %d", given->ndim, TY_MAX_RANK);
  TY_REQUIRE(given->shape || !given->ndim);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = given->shape[axis];
  TY_TRY(ty_packed_layout(layout, dtype, &shape));
  layout->data = given->data ? (char *)given->data + given->byte_offset : NULL;
  for (int axis = 0; axis < shape.rank && given->strides && ty_count(&shape) > 0; axis++) {
    if (shape.dims[axis] == 1) continue; /* any stride will do there, and producers give all sorts */
    int64_t farthest = INT64_MAX / 1024 / shape.dims[axis], stride = layout->strides[axis] = given->strides[axis];
    if (stride > farthest || stride < -farthest) return TY_INVALID("the stride of axis %d is too large", axis);
  }
  return TY_OK;
}

static void delete_managed(void *context) {
  DLManagedTensor *managed = context;
  if (managed->deleter) managed->deleter(managed);
}

ty_status ty_tensor_from_dlpack(ty_runtime *rt, ty_tensor **out, DLManagedTensor *managed, void *stream) {
  TY_REQUIRE(managed);
  ty_layout layout;
  ty_device *device = NULL;
  ty_status status = rt && out ? read_layout(&layout, &managed->dl_tensor) : ty_fail_null(__func__);
  if (status == TY_OK) status = find_device(rt, &device, managed->dl_tensor.device);
  if (status != TY_OK) {
    delete_managed(managed);
    return status;
  }
  ty_layout extent = ty_layout_extent(&layout);
  ty_tensor *whole;
  TY_TRY(ty_tensor_wrap_on(device, &whole, layout.dtype, &extent.shape, extent.data, ty_layout_size(&extent), stream,
                           delete_managed, managed));
  if (!layout.data) layout.data = whole->layout.data;
  status = ty_tensor_view(out, whole, &layout);
  ty_tensor_release(whole);
  return status;
}

/* ---- Out ---- */

typedef struct exported {
  DLManagedTensor managed;
  ty_tensor *loan;
  ty_layout layout;
} exported;

static void delete_exported(DLManagedTensor *managed) {
  exported *e = managed->manager_ctx;
  ty_tensor_release(e->loan);
  ty_free(e);
}

static ty_status make_private(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor) {
  const ty_layout *layout;
  TY_TRY(ty_tensor_layout(tensor, &layout));
  ty_device *device = tensor->buffer->device;
  if (!ty_device_is_host(device) && strcmp(ty_device_kind(device), "gpu") != 0)
    return ty_fail(TY_UNIMPLEMENTED, "DLPack has no name for %s; move the tensor to the CPU", device->name);
  if (!ty_tensor_is_sole_holder(tensor)) return ty_copy(rt, out, tensor, layout->dtype);
  *out = ty_tensor_retain(tensor);
  return TY_OK;
}

static ty_status export_private(ty_runtime *rt, DLManagedTensor **out, ty_tensor *own, void *stream) {
  ty_tensor *loan;
  const void *data;
  TY_TRY(ty_tensor_borrow(rt, &loan, own, &data, stream));
  exported *e = ty_allocate(rt, sizeof *e);
  if (!e) {
    ty_tensor_release(loan);
    return TY_OUT_OF_MEMORY;
  }
  const ty_device *device = own->buffer->device;
  DLDevice place = {kDLCPU, 0};
  if (!ty_device_is_host(device)) place = (DLDevice){kDLCUDA, (int)strtol(strchr(device->name, ':') + 1, NULL, 10)};
  *e = (exported){.loan = loan, .layout = loan->layout};
  e->managed = (DLManagedTensor){
      {(void *)data, place, e->layout.shape.rank, type_of(e->layout.dtype), e->layout.shape.dims, e->layout.strides, 0},
      e,
      delete_exported};
  *out = &e->managed;
  return TY_OK;
}

ty_status ty_tensor_to_dlpack(ty_runtime *rt, DLManagedTensor **out, ty_tensor *tensor, void *stream) {
  TY_REQUIRE(rt && out && tensor);
  ty_tensor *own = NULL;
  TY_TRY(make_private(rt, &own, tensor));
  ty_status status = export_private(rt, out, own, stream);
  ty_tensor_release(own);
  if (status == TY_OK) ty_tensor_release(tensor);
  return status;
}
