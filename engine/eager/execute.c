/* Placing one op and choosing how it runs: by the engine, as a view, by a kernel, or as its decomposition. */
#include "eager/execute.h"

#include <stdio.h>

/* A view of less than this share of its buffer is copied, so that it neither keeps the rest alive nor makes the next
 * write to the whole copy it. */
enum { SMALL_SHARE = 4 };

static ty_device *home_of(const ty_call *call, const ty_tensor *tensor) {
  ty_device *device = tensor->buffer->device, *cpu = ty_runtime_cpu(call->runtime);
  return device != cpu && device->heap != cpu->heap && ty_device_is_host(device) ? cpu : device; /* another runtime's */
}

static bool stays_on_host(const ty_call *call, int slot) { return ty_input_def_at(call->op, slot)->flags & TY_ON_HOST; }

static ty_status choose_device(const ty_call *call, ty_device **out, bool *is_in_place) {
  ty_device *cpu = ty_runtime_cpu(call->runtime), *chosen = call->device;
  *is_in_place = !chosen || chosen == cpu;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    if (!input) continue;
    const ty_layout *layout;
    if (!input->buffer || input->buffer->is_revoked) return ty_tensor_layout(input, &layout);
    ty_device *home = home_of(call, input);
    if (home == cpu) continue;
    *is_in_place = false;
    if (!chosen && !stays_on_host(call, slot)) chosen = home;
  }
  *out = chosen ? chosen : cpu;
  return (*out)->heap == cpu->heap ? TY_OK : TY_INVALID("%s belongs to another runtime", (*out)->name);
}

/* Scalars, keys and host inputs travel freely; the policy is for the tensors that a user placed. */
static ty_status check_move(const ty_call *call, int slot, const ty_device *device) {
  const ty_tensor *input = call->inputs[slot];
  const ty_input_def *def = ty_input_def_at(call->op, slot);
  int policy = call->runtime->placement;
  if (policy == TY_PLACEMENT_COPY || def->flags & (TY_ON_HOST | TY_RANDOM_KEY) || input->layout.shape.rank == 0)
    return TY_OK;
  char message[256];
  snprintf(message, sizeof message, "'%s' is on %s, but %s runs on %s", def->name, input->buffer->device->name,
           call->op->name, device->name);
  if (policy == TY_PLACEMENT_ERROR) return ty_fail(TY_FAILED_PRECONDITION, "%s", message);
  void (*warn)(const char *) = call->runtime->warn;
  if (warn) warn(message);
  return TY_OK;
}

static ty_status run_view(const ty_call *call, const ty_layout *inferred, ty_tensor **out) {
  ty_tensor *source = call->inputs[0], *packed = NULL, *view = NULL;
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
  ty_status status = ty_tensor_view(is_small ? &view : out, source, &layout);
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
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_tensor **inputs = ty_scope_slots(&scope, call->input_count);
  for (int slot = 0; slot < call->input_count && scope.status == TY_OK; slot++) {
    ty_tensor *input = inputs[slot] = call->inputs[slot], *moved = NULL;
    ty_device *wanted = stays_on_host(call, slot) ? ty_runtime_cpu(call->runtime) : device;
    if (!input || home_of(call, input) == wanted || !ty_scope_check(&scope, check_move(call, slot, wanted))) continue;
    if (ty_scope_check(&scope, ty_transfer(call->runtime, &moved, input, wanted))) moved->is_number = input->is_number;
    inputs[slot] = ty_scope_adopt(&scope, moved);
  }
  ty_call placed = *call;
  placed.inputs = inputs;
  ty_layout few[TY_FEW], *inferred = ty_few_or_allocate(call->runtime, few, call->output_count, sizeof *few);
  if (!inferred) ty_scope_check(&scope, TY_OUT_OF_MEMORY);
  else if (scope.status == TY_OK && ty_scope_check(&scope, call->op->infer(&placed, inferred)))
    ty_scope_check(&scope, run_on(device, &placed, inferred, outputs));
  ty_free_unless(inferred, few);
  return ty_scope_close(&scope, NULL, NULL);
}

ty_status ty_execute_eagerly(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_device *device = NULL;
  bool is_in_place;
  TY_TRY(choose_device(call, &device, &is_in_place));
  if (call->op->perform) return call->op->perform(call, outputs);
  return is_in_place ? run_on(device, call, inferred, outputs) : move_and_run(device, call, outputs);
}
