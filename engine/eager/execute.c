/* Placing one op and choosing how it runs: by the engine, as a view, by a kernel or a callback, or as its
 * decomposition. */
#include "eager/execute.h"

#include "ops/lending.h"
#include "ops/rules.h"

/* A view of less than this share of its buffer is copied, so that it neither keeps the rest alive nor makes the next
 * write to the whole copy it. */
enum { SMALL_SHARE = 4 };

static ty_status run_view(const ty_call *call, const ty_layout *inferred, ty_tensor **out) {
  ty_tensor *source = call->inputs[0], *packed = NULL, *view = NULL;
  TY_REQUIRE(source);
  ty_layout layout = *inferred;
  layout.data = source->layout.data;
  if (!call->op->view(call, &source->layout, &layout)) {
    TY_TRY(ty_copy(call->runtime, &packed, source, layout.dtype));
    source = packed;
    layout.data = packed->layout.data;
    call->op->view(call, &packed->layout, &layout);
  }
  size_t size = ty_layout_size(&layout);
  bool is_small = size < ty_layout_size(&source->layout) && size < source->buffer->size / SMALL_SHARE;
  ty_status status = ty_tensor_view(is_small || ty_tensor_is_lent(source) ? &view : out, source, &layout);
  if (view) status = ty_copy(call->runtime, out, view, layout.dtype);
  ty_tensor_release(view);
  ty_tensor_release(packed);
  return status;
}

static ty_status run_on(ty_device *device, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  if (call->op->view) return run_view(call, inferred, outputs);
  const ty_kernel *kernel = ty_device_kernel(device, call->op);
  ty_status status = kernel ? ty_run_kernel(call, device, kernel, inferred, outputs) : TY_UNIMPLEMENTED;
  if (status == TY_OK) return TY_OK;
  if (status == TY_UNIMPLEMENTED && call->op->decompose) return ty_decompose(call, inferred, outputs);
  if (!kernel) return ty_fail(status, "%s has no kernel for it", device->name);
  return ty_fail(status, "%s (on %s)", ty_error_message(), device->name);
}

/* The outputs are inferred again, because values that have come to the host can tell more about their shapes. */
static ty_status move_and_run(ty_device *device, const ty_call *call, ty_tensor **outputs) {
  TY_TRY(ty_check_device(call, device));
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_tensor **inputs = ty_scope_slots(&scope, call->input_count);
  for (int slot = 0; slot < call->input_count && scope.status == TY_OK; slot++) {
    ty_tensor *input = inputs[slot] = call->inputs[slot], *moved = NULL;
    ty_device *wanted;
    if (!input || !ty_scope_check(&scope, ty_place_input(call, slot, device, &wanted))) continue;
    bool stays = wanted == input->buffer->device, could_be_kept = ty_device_is_custom(device);
    if (stays && !(could_be_kept && ty_tensor_is_lent(input))) continue;
    if (ty_scope_check(&scope, stays ? ty_copy(call->runtime, &moved, input, input->layout.dtype)
                                     : ty_transfer(call->runtime, &moved, input, wanted)))
      moved->is_number = input->is_number;
    inputs[slot] = ty_scope_adopt(&scope, moved);
  }
  ty_call placed = *call;
  placed.inputs = inputs;
  bool calls_back = ty_device_is_custom(device) && call->op->view != ty_view_same;
  ty_layout few[TY_FEW], *inferred = ty_few_or_allocate(call->runtime, few, call->output_count, sizeof *few);
  if (!inferred) ty_scope_check(&scope, TY_OUT_OF_MEMORY);
  else if (scope.status == TY_OK && ty_scope_check(&scope, call->op->infer(&placed, inferred)))
    ty_scope_check(&scope, (calls_back ? ty_custom_execute : run_on)(device, &placed, inferred, outputs));
  ty_free_unless(inferred, few);
  return ty_scope_close(&scope, NULL, NULL);
}

static ty_status place_and_run(const ty_call *call, ty_tensor **outputs) {
  ty_device *device = ty_choose_device(call);
  ty_call retried = *call;
  retried.device = ty_runtime_cpu(call->runtime);
  ty_status status = move_and_run(device, call, outputs);
  bool falls_back = status == TY_UNIMPLEMENTED && call->runtime->soft_placement && device != retried.device;
  return falls_back ? move_and_run(retried.device, &retried, outputs) : status;
}

ty_status ty_execute_eagerly(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_device *cpu = ty_runtime_cpu(call->runtime);
  bool is_all_on_cpu = !call->device || call->device == cpu;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    const ty_layout *layout;
    if (input && (!input->buffer || input->buffer->is_revoked)) return ty_tensor_layout(input, &layout);
    if (input) is_all_on_cpu &= input->buffer->device == cpu;
  }
  if (call->op->perform) return call->op->perform(call, outputs);
  return is_all_on_cpu ? run_on(cpu, call, inferred, outputs) : place_and_run(call, outputs);
}
