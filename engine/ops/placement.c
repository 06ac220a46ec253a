/* Where an op runs, and where its inputs must be. Eager code, graphs and plans all follow these rules. */
#include "ops/rules.h"

#include <stdio.h>

static bool stays_on_host(const ty_call *call, int slot) { return ty_input_def_at(call->op, slot)->flags & TY_ON_HOST; }

static ty_device *home_of(const ty_call *call, int slot) {
  return ty_as_local(call->runtime, ty_tensor_home(call->inputs[slot]));
}

/* An op that only gives its first input a new identity has the others for its gradient rule alone. */
static bool takes_part(const ty_call *call, int slot) {
  return call->inputs[slot] && (slot == 0 || call->op->view != ty_view_same || stays_on_host(call, slot));
}

ty_device *ty_choose_device(const ty_call *call) {
  ty_device *cpu = ty_runtime_cpu(call->runtime), *chosen = cpu;
  if (call->op->flags & TY_OP_STATEFUL) return ty_variable_device(call->attrs[0].object);
  if (ty_op_is_shape_of(call->op) || ty_op_is_pin(call->op)) return cpu;
  if (call->device) return call->device;
  for (int slot = 0; slot < call->input_count; slot++) {
    if (!takes_part(call, slot)) continue;
    ty_device *home = home_of(call, slot);
    if (ty_device_is_custom(home)) return home;
    if (home != cpu && !stays_on_host(call, slot) && (chosen == cpu || !chosen)) chosen = home;
  }
  return chosen;
}

ty_status ty_check_device(const ty_call *call, const ty_device *device) {
  if (device->heap != call->runtime->heap) return TY_INVALID("%s belongs to another runtime", device->name);
  const ty_device *first = NULL;
  for (int slot = 0; slot < call->input_count && ty_device_is_custom(device); slot++) {
    const ty_device *home = home_of(call, slot);
    if (!takes_part(call, slot) || !ty_device_is_custom(home)) continue;
    if (first && home != first)
      return TY_INVALID("the inputs are on two custom devices, %s and %s; move one first", first->name, home->name);
    first = home;
  }
  return TY_OK;
}

/* Scalars, keys and host inputs travel freely; the policy is for the tensors that a user placed. */
static ty_status check_move(const ty_call *call, int slot, const ty_device *device) {
  const ty_input_def *def = ty_input_def_at(call->op, slot);
  int policy = call->runtime->placement;
  if (policy == TY_PLACEMENT_COPY || call->site.is_derived || def->flags & (TY_ON_HOST | TY_RANDOM_KEY) ||
      call->inputs[slot]->layout.shape.rank == 0 || ty_device_is_custom(home_of(call, slot)))
    return TY_OK;
  char message[256];
  snprintf(message, sizeof message, "'%s' is on %s, but %s runs on %s", def->name, home_of(call, slot)->name,
           call->op->name, device->name);
  if (policy == TY_PLACEMENT_ERROR) return ty_fail(TY_FAILED_PRECONDITION, "%s", message);
  void (*warn)(const char *) = call->runtime->warn;
  if (warn) warn(message);
  return TY_OK;
}

/* A custom device takes physical tensors as they are. A host's scalar waits until a kernel wants it moved. */
static bool may_stay(const ty_call *call, int slot, const ty_device *device) {
  const ty_device *home = home_of(call, slot);
  if (!takes_part(call, slot)) return true;
  if (ty_device_is_custom(device)) return !ty_device_is_custom(home) && call->op->view != ty_view_same;
  return ty_device_is_host(home) && call->inputs[slot]->layout.shape.rank == 0 && !call->op->view && slot < 32;
}

ty_status ty_place_input(const ty_call *call, int slot, ty_device *device, ty_device **out) {
  ty_device *wanted = stays_on_host(call, slot) ? ty_runtime_cpu(call->runtime) : device;
  bool stays = home_of(call, slot) == wanted || (wanted == device && may_stay(call, slot, device));
  *out = stays ? ty_tensor_home(call->inputs[slot]) : wanted;
  return stays ? TY_OK : check_move(call, slot, wanted);
}

ty_status ty_check_policy(const ty_call *call) {
  ty_device *device = call->runtime->placement == TY_PLACEMENT_COPY ? NULL : ty_choose_device(call), *wanted;
  for (int slot = 0; slot < call->input_count && device; slot++)
    if (call->inputs[slot] && home_of(call, slot)) TY_TRY(ty_place_input(call, slot, device, &wanted));
  return TY_OK;
}

static bool could_be_lengths(const ty_layout *layout) {
  return !ty_is_float(layout->dtype) && ty_shape_is_known(&layout->shape) &&
         ty_count(&layout->shape) <= 2L * TY_MAX_RANK;
}

bool ty_only_computes_lengths(const ty_call *call) {
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    if (input && (home_of(call, slot) != ty_runtime_cpu(call->runtime) || !could_be_lengths(&input->layout)))
      return false;
  }
  ty_layout output;
  return call->input_count > 0 && call->output_count == 1 && ty_infer(call, &output) == TY_OK &&
         could_be_lengths(&output);
}
