/* Devices and their names. */
#include "core/device.h"

#include <stdio.h>
#include <string.h>

static const char letters[] = "abcdefghijklmnopqrstuvwxyz_", digits[] = "0123456789";

ty_status ty_device_complete_name(const char *name, char full[TY_MAX_DEVICE_NAME]) {
  size_t kind_length = 0;
  while (name[kind_length] &&
         (strchr(letters, name[kind_length]) || (kind_length && strchr(digits, name[kind_length]))))
    kind_length++;
  const char *index = name[kind_length] == ':' ? name + kind_length + 1 : name[kind_length] ? "" : "0";
  bool is_well_formed = kind_length && *index && !index[strspn(index, digits)];
  if (is_well_formed &&
      snprintf(full, TY_MAX_DEVICE_NAME, "%.*s:%s", (int)kind_length, name, index) < TY_MAX_DEVICE_NAME)
    return TY_OK;
  return TY_INVALID("'%s' is not a device name, which looks like 'cpu' or 'cpu:0'", name);
}

static ty_device *find(const ty_runtime *rt, const char *full_name) {
  for (int i = 0; i < rt->device_count; i++)
    if (strcmp(rt->devices[i]->name, full_name) == 0) return rt->devices[i];
  return NULL;
}

static ty_status add_device(ty_runtime *rt, const char *name, const ty_device_def *def, void *context) {
  TY_REQUIRE(rt && name && def->find_kernel);
  if (!def->allocate != !def->release || !def->allocate != !def->copy)
    return TY_INVALID("device '%s' must give all of allocate, release and copy, or none", name);
  char full[TY_MAX_DEVICE_NAME];
  TY_TRY(ty_device_complete_name(name, full));
  if (find(rt, full)) return ty_fail(TY_ALREADY_EXISTS, "device '%s' already exists", full);
  if (rt->device_count == TY_MAX_DEVICES) return TY_INVALID("a runtime has at most %d devices", TY_MAX_DEVICES);
  ty_device *device = ty_allocate(rt, sizeof *device);
  if (!device) return TY_OUT_OF_MEMORY;
  *device = (ty_device){.def = *def, .context = context, .heap = rt->heap, .lock = ATOMIC_FLAG_INIT};
  memcpy(device->name, full, strlen(full));
  memcpy(device->kind, full, strcspn(full, ":"));
  rt->devices[rt->device_count++] = device;
  device->registration = ++rt->registrations;
  return TY_OK;
}

ty_status ty_device_register(ty_runtime *rt, const char *name, const ty_device_def *def, void *context) {
  TY_REQUIRE(def);
  if (def->version != TY_PLUGIN_VERSION)
    return ty_fail(TY_FAILED_PRECONDITION, "a device has plug-in version %d, not %d", def->version, TY_PLUGIN_VERSION);
  ty_status status = add_device(rt, name, def, context);
  if (status != TY_OK && def->destroy) def->destroy(context);
  return status;
}

void ty_device_remove_newest(ty_runtime *rt, uint64_t registrations) {
  while (rt->registrations > registrations) rt->registrations--, ty_device_close(rt->devices[--rt->device_count]);
}

void ty_device_destroy(ty_device *device) {
  ty_device_trim(device);
  if (device->def.destroy) device->def.destroy(device->context);
  ty_free(device);
}

ty_device *ty_device_at(const ty_runtime *rt, int index) {
  return rt && index >= 0 && index < rt->device_count ? rt->devices[index] : NULL;
}

ty_status ty_device_find(const ty_runtime *rt, ty_device **out, const char *name) {
  TY_REQUIRE(rt && out && name);
  char full[TY_MAX_DEVICE_NAME];
  TY_TRY(ty_device_complete_name(name, full));
  ty_device *device = find(rt, full);
  if (device) {
    *out = device;
    return TY_OK;
  }
  ty_fail(TY_NOT_FOUND, "device '%s' was not found; this runtime has", full);
  for (int i = 0; i < rt->device_count; i++)
    ty_fail(TY_NOT_FOUND, "%s%s %s", ty_error_message(), i ? "," : "", rt->devices[i]->name);
  return TY_NOT_FOUND;
}

const char *ty_device_name(const ty_device *device) { return device ? device->name : ""; }
const char *ty_device_kind(const ty_device *device) { return device ? device->kind : ""; }

const char *ty_device_description(const ty_device *device) {
  return device && device->def.description ? device->def.description : "";
}

ty_status ty_device_synchronize(ty_device *device) {
  TY_REQUIRE(device);
  return device->def.synchronize ? device->def.synchronize(device->context) : TY_OK;
}

static const ty_kernel *find_kernel(const ty_device *device, const ty_op *op) {
  for (int i = 0; i < op->kernel_count; i++)
    if (strcmp(op->kernels[i].device_kind, device->kind) == 0) return &op->kernels[i].kernel;
  return device->def.find_kernel(device->context, op);
}

const ty_kernel *ty_device_kernel(ty_device *device, const ty_op *op) {
  static const ty_kernel none;
  if (!device || !op) return NULL;
  if (op->id < 1 || op->id > TY_MAX_OPS) return find_kernel(device, op); /* not registered */
  const ty_kernel *kernel = atomic_load_explicit(&device->kernels[op->id], memory_order_acquire);
  if (!kernel) {
    kernel = find_kernel(device, op);
    if (!kernel) kernel = &none;
    atomic_store_explicit(&device->kernels[op->id], kernel, memory_order_release);
  }
  return kernel == &none ? NULL : kernel;
}

void ty_launch_init(ty_launch *launch, const ty_call *call, ty_device *device) {
  if (!launch || !call || !call->runtime || !device) return;
  const ty_runtime *rt = call->runtime;
  /* Field by field: a compiler clears a whole struct with an instruction that takes longer than a small op. */
  launch->op = call->op;
  launch->attrs = call->attrs;
  launch->program = NULL;
  launch->device = device->context;
  launch->stream = device->def.stream ? device->def.stream(device->context) : NULL;
  launch->threads = rt->threads;
  launch->may_allocate_outside = !rt->heap->is_hosts && !rt->heap->limit;
  launch->runs_often = false;
  launch->input_count = call->input_count;
  launch->output_count = call->output_count;
  launch->scratch_size = launch->state_size = launch->packed_size = 0;
  launch->constant = launch->packed_input = launch->reusable_as_scratch = launch->host_inputs = launch->host_outputs =
      0;
  memset(launch->reusable, 0, sizeof launch->reusable);
  launch->scratch = launch->packed = NULL;
  launch->cancelled = &rt->cancelled;
}
