/* Page-locked host memory. It is wrapped, so no op overwrites it while a device is still copying from it. */
#include "ops/table.h"

typedef struct pinned {
  ty_device *device;
  void *block;
  size_t size;
} pinned;

static void release_pinned(void *context) {
  pinned *p = context;
  if (p->block) p->device->def.release_pinned(p->device->context, p->block);
  ty_heap_refund(p->device->heap, p->size);
  ty_device_unpin(p->device);
  ty_free(p);
}

static ty_status fill(const ty_call *call, pinned *p, size_t size) {
  TY_TRY(ty_heap_charge(p->device->heap, size));
  p->size = size;
  void *block;
  TY_TRY(p->device->def.allocate_pinned(p->device->context, &block, size ? size : 1));
  p->block = block;
  return ty_tensor_read(call->runtime, call->inputs[0], block, size);
}

static ty_status perform_pin(const ty_call *call, ty_tensor **outputs) {
  const ty_layout *layout = &call->inputs[0]->layout;
  ty_device *device = call->device;
  if (!device || !device->def.allocate_pinned) TY_TRY(ty_device_find(call->runtime, &device, "gpu"));
  if (!device->def.allocate_pinned) return ty_fail(TY_UNIMPLEMENTED, "%s has no pinned memory", device->name);
  TY_TRY(ty_check_device(call, device));
  TY_TRY(ty_device_pin(device));
  pinned *p = ty_allocate(call->runtime, sizeof *p);
  if (!p) {
    ty_device_unpin(device);
    return TY_OUT_OF_MEMORY;
  }
  *p = (pinned){device, NULL, 0};
  ty_status status = fill(call, p, ty_layout_size(layout));
  if (status == TY_OK)
    status = ty_tensor_adopt_memory(ty_runtime_cpu(call->runtime), outputs, layout->dtype, &layout->shape,
                                    (ty_span){p->block, p->size}, release_pinned, p);
  if (status != TY_OK) release_pinned(p);
  return status;
}

static const ty_op rows[] = {
    {"pin", "A copy in page-locked host memory, which goes to a GPU faster and while the host goes on.",
     INPUTS(TENSOR("x")), .output_count = 1, .infer = ty_infer_same, .gradient = ty_transfer_gradient,
     .perform = perform_pin},
};

TY_DEFINE_FAMILY(pin)
