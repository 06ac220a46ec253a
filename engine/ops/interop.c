/* Sharing a device's memory with a host that has streams of its own. Both ways, whoever has the memory next waits for
 * the work that the other has queued. */
#include "ops/dispatch.h"

typedef struct loan {
  ty_device *device;
  void *lender, *borrower; /* their streams */
  void (*release)(void *context);
  void *context;
} loan;

static ty_status order(const ty_device *device, void *earlier, void *later) {
  return device->def.order && earlier != later ? device->def.order(device->context, earlier, later) : TY_OK;
}

static void *stream_of(const ty_device *device) {
  return device->def.stream ? device->def.stream(device->context) : NULL;
}

static void end_loan(void *context) {
  loan *l = context;
  if (order(l->device, l->borrower, l->lender) != TY_OK) ty_device_synchronize(l->device);
  if (l->release) l->release(l->context);
  ty_free(l);
}

static ty_status begin_loan(ty_tensor **out, ty_dtype dtype, const ty_shape *shape, ty_span memory, loan terms) {
  if (ty_device_is_custom(terms.device))
    return TY_INVALID("%s is a custom device, and has no memory", terms.device->name);
  TY_TRY(order(terms.device, terms.lender, terms.borrower));
  loan *l = ty_heap_allocate(terms.device->heap, sizeof *l, false);
  if (!l) return TY_OUT_OF_MEMORY;
  *l = terms;
  ty_status status = ty_tensor_adopt_memory(terms.device, out, dtype, shape, memory, end_loan, l);
  if (status != TY_OK) ty_free(l);
  return status;
}

ty_status ty_tensor_wrap_on(ty_device *device, ty_tensor **out, ty_dtype dtype, const ty_shape *shape, const void *data,
                            size_t size, void *stream, void (*release)(void *context), void *context) {
  ty_status status = device && out && shape && (data || !size)
                         ? begin_loan(out, dtype, shape, (ty_span){(void *)data, size},
                                      (loan){device, stream, stream_of(device), release, context})
                         : ty_fail_null(__func__);
  if (status != TY_OK && release) release(context);
  return status;
}

static void release_tensor(void *tensor) { ty_tensor_release(tensor); }

ty_status ty_tensor_borrow(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, const void **data, void *stream) {
  TY_REQUIRE(rt && out && tensor && data);
  ty_device *device = ty_tensor_device(tensor);
  ty_tensor *packed;
  TY_TRY(ty_packed_on(rt, &packed, tensor, device));
  const ty_layout *layout = &packed->layout;
  ty_status status = begin_loan(out, layout->dtype, &layout->shape, (ty_span){layout->data, ty_layout_size(layout)},
                                (loan){device, stream_of(device), stream, release_tensor, packed});
  if (status == TY_OK) *data = layout->data;
  else ty_tensor_release(packed);
  return status;
}
