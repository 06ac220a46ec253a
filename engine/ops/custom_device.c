/* Calling a custom device. Nothing that a callback gives is trusted, and the device cannot end while one runs. */
#include "ops/dispatch.h"

static _Thread_local int depth;

typedef struct visit {
  ty_custom self;
  ty_interceptor *interceptors;
  ty_graph *graph;
  ty_stop_in_force stop;
} visit;

static ty_status enter(visit *v, ty_runtime *rt, ty_device *device) {
  if (device->heap != rt->heap) return TY_INVALID("%s belongs to another runtime", device->name);
  if (depth == TY_MAX_CUSTOM_DEPTH)
    return ty_fail(TY_FAILED_PRECONDITION, "%s keeps calling itself: custom devices nest at most %d deep", device->name,
                   TY_MAX_CUSTOM_DEPTH);
  TY_TRY(ty_device_pin(device));
  const ty_stop *stop = ty_stop_of(rt); /* a callback may take any time, so it is never out of the host's reach */
  *v = (visit){{rt, device, device->context},
               ty_interceptor_swap(NULL),
               ty_graph_being_built,
               ty_stop_swap((ty_stop_in_force){rt, stop ? stop : &rt->stop})};
  ty_graph_being_built = NULL;
  depth++;
  return TY_OK;
}

static ty_status leave(const visit *v, ty_status status) {
  depth--;
  ty_stop_swap(v->stop);
  ty_graph_being_built = v->graph;
  ty_interceptor_swap(v->interceptors);
  ty_device_unpin(v->self.device);
  return status;
}

static ty_status check_result(const ty_device *device, const ty_tensor *result, const ty_layout *wanted) {
  const ty_layout *layout;
  if (!result) return TY_INVALID("%s gave too few results", device->name);
  TY_TRY(ty_fail_within(ty_tensor_layout(result, &layout), device->name));
  ty_shape shape = wanted->shape;
  if (layout->dtype == wanted->dtype && ty_shape_merge(&shape, &layout->shape)) return TY_OK;
  return TY_INVALID("%s gave %s %s in place of %s %s", device->name, ty_dtype_name(layout->dtype),
                    ty_shape_text(&layout->shape).chars, ty_dtype_name(wanted->dtype),
                    ty_shape_text(&wanted->shape).chars);
}

/* Tapes tell tensors apart by address, so one that the device has kept, or was given, is replaced by a view. */
static ty_status accept(const ty_custom *self, ty_tensor **result, const ty_layout *wanted, ty_device *target) {
  ty_tensor *given = *result;
  TY_TRY(check_result(self->device, given, wanted));
  if (given->buffer->device == target && ty_is_held_once(&given->references) && !given->is_number) return TY_OK;
  TY_TRY(ty_transfer(self->runtime, result, given, target));
  ty_tensor_release(given);
  return TY_OK;
}

static ty_status accept_all(const ty_custom *self, ty_status status, ty_tensor **results, const ty_layout *wanted,
                            int count, ty_device *target) {
  for (int i = 0; i < count && status == TY_OK; i++) status = accept(self, &results[i], &wanted[i], target);
  for (int i = 0; i < count && status != TY_OK; i++) {
    ty_tensor_release(results[i]);
    results[i] = NULL;
  }
  return status;
}

static ty_status blame(ty_status status, const ty_device *device) {
  if (status == TY_OK || strstr(ty_error_message(), device->name)) return status;
  return ty_fail(status, "%s (on %s)", ty_error_message(), device->name);
}

static ty_status find_payload(const ty_device *device, ty_tensor **out, const ty_tensor *tensor, const char *need) {
  if ((*out = ty_custom_unwrap(device, tensor)) || !tensor) return TY_OK;
  return ty_fail(TY_FAILED_PRECONDITION, "a payload of %s is not a tensor, so it %s", device->name, need);
}

/* ---- Copies ---- */

static ty_status hold_beneath(const ty_custom *self, ty_tensor **out, ty_tensor *tensor) {
  ty_device *over = self->device->custom.over;
  ty_tensor *payload = NULL;
  bool host_could_change_it = tensor->buffer->is_wrapped && tensor->buffer->device == over;
  TY_TRY(host_could_change_it ? ty_copy(self->runtime, &payload, tensor, tensor->layout.dtype)
                              : ty_transfer(self->runtime, &payload, tensor, over));
  ty_status status = ty_custom_wrap(self->device, out, payload);
  ty_tensor_release(payload);
  return status;
}

static ty_status give_payload(const ty_custom *self, ty_tensor **out, ty_tensor *tensor) {
  TY_TRY(find_payload(self->device, out, tensor, "needs copy_from to give its values"));
  ty_tensor_retain(*out);
  return TY_OK;
}

static bool is_beneath(const ty_device *lower, const ty_device *upper) {
  while (upper && upper != lower) upper = upper->custom.over;
  return upper != NULL;
}

ty_status ty_custom_transfer(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device) {
  ty_device *from = tensor->buffer->device;
  bool copies_in = ty_device_is_custom(device) && !is_beneath(device, from);
  visit v;
  TY_TRY(enter(&v, rt, copies_in ? device : from));
  const ty_custom_def *def = &v.self.device->custom;
  ty_tensor *result = NULL;
  ty_status status = (copies_in        ? def->copy_to ? def->copy_to : hold_beneath
                      : def->copy_from ? def->copy_from
                                       : give_payload)(&v.self, &result, tensor);
  status = accept_all(&v.self, blame(status, v.self.device), &result, &tensor->layout, 1, device);
  if (status == TY_OK) *out = result;
  return leave(&v, status);
}

/* ---- Ops ---- */

static ty_status decompose(ty_device *device, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  if (!call->op->decompose)
    return ty_fail(TY_UNIMPLEMENTED, "%s has no kernel for it, and it is a primitive", device->name);
  ty_call placed = *call;
  placed.device = device;
  return ty_decompose(&placed, inferred, outputs);
}

ty_status ty_custom_decompose(ty_device *device, const ty_call *call, ty_tensor **outputs) {
  TY_REQUIRE(device && call && call->op && outputs);
  if (call->output_count > TY_FEW) return TY_INVALID("a device decomposes ops of at most %d outputs", TY_FEW);
  ty_layout inferred[TY_FEW];
  TY_TRY(ty_infer(call, inferred));
  return ty_fail_within(decompose(device, call, inferred, outputs), call->op->name);
}

/* The placement beneath is explicit only if it was here, or if no input would take the op there. */
ty_status ty_custom_forward(ty_device *device, const ty_call *call, ty_tensor **outputs) {
  TY_REQUIRE(ty_device_is_custom(device) && call && call->op && (call->inputs || !call->input_count) && outputs);
  ty_scope scope, *s = &scope;
  ty_scope_open(s, call->runtime);
  ty_tensor **inputs = ty_scope_slots(s, call->input_count), **results = ty_scope_slots(s, call->output_count);
  ty_tensor **wrapped = ty_scope_slots(s, call->output_count);
  for (int slot = 0; slot < call->input_count && s->status == TY_OK; slot++)
    s->status = find_payload(device, &inputs[slot], call->inputs[slot], "cannot be forwarded");
  if (s->status != TY_OK) return ty_scope_close(s, NULL, NULL);
  ty_call beneath = *call;
  beneath.inputs = inputs;
  beneath.donated = 0;
  if (call->device || ty_choose_device(&beneath) != device->custom.over) beneath.device = device->custom.over;
  ty_scope_dispatch(s, &beneath, results);
  for (int i = 0; i < call->output_count && s->status == TY_OK; i++)
    if (ty_scope_check(s, ty_custom_wrap(device, &wrapped[i], results[i]))) ty_scope_adopt(s, wrapped[i]);
  for (int i = 0; i < call->output_count && s->status == TY_OK; i++) outputs[i] = ty_tensor_retain(wrapped[i]);
  return ty_scope_close(s, NULL, NULL);
}

ty_status ty_custom_execute(ty_device *device, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  TY_TRY(ty_runtime_check(call->runtime));
  visit v;
  TY_TRY(enter(&v, call->runtime, device));
  ty_call shown = *call;
  shown.donated = 0; /* the callback may keep its inputs */
  for (int i = 0; i < call->output_count; i++) outputs[i] = NULL;
  ty_status status = device->custom.execute ? device->custom.execute(&v.self, &shown, inferred, outputs)
                                            : ty_custom_forward(device, &shown, outputs);
  size_t length = strlen(call->op->name); /* a forwarded op has been named already, and its caller will name it */
  if (status != TY_OK && strncmp(ty_error_message(), call->op->name, length) == 0 &&
      strncmp(ty_error_message() + length, ": ", 2) == 0)
    ty_fail(status, "%s", ty_error_message() + length + 2);
  status = accept_all(&v.self, blame(status, device), outputs, inferred, call->output_count, device);
  if (status == TY_UNIMPLEMENTED && call->op->decompose)
    status = accept_all(&v.self, decompose(device, &shown, inferred, outputs), outputs, inferred, call->output_count,
                        device);
  return leave(&v, status);
}
