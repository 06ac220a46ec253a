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

static bool exists(const ty_device *device) { return device->state <= TY_CLOSED; }

static void lock_list(const ty_runtime *rt) {
  while (atomic_flag_test_and_set_explicit((atomic_flag *)&rt->devices_lock, memory_order_acquire)) sched_yield();
}

static void unlock_list(const ty_runtime *rt) {
  atomic_flag_clear_explicit((atomic_flag *)&rt->devices_lock, memory_order_release);
}

static ty_device *find_listed(const ty_runtime *rt, const char *full_name) {
  for (int i = 0; i < rt->device_count; i++)
    if (exists(rt->devices[i]) && strcmp(rt->devices[i]->name, full_name) == 0) return rt->devices[i];
  return NULL;
}

static ty_device *find(const ty_runtime *rt, const char *full_name) {
  lock_list(rt);
  ty_device *device = find_listed(rt, full_name);
  unlock_list(rt);
  return device;
}

/* Takes a device that has ended out of the list: one of that name, or when the list is full the oldest. */
static ty_device *reclaim(ty_runtime *rt, const char *full_name) {
  int place = -1;
  for (int i = rt->device_count - 1; i >= 0; i--) {
    if (rt->devices[i]->state != TY_ENDED) continue;
    bool is_namesake = strcmp(rt->devices[i]->name, full_name) == 0;
    if (is_namesake || rt->device_count == TY_MAX_DEVICES) place = i;
    if (is_namesake) break;
  }
  if (place < 0) return NULL;
  ty_device *device = rt->devices[place];
  memmove(rt->devices + place, rt->devices + place + 1, (size_t)(--rt->device_count - place) * sizeof(ty_device *));
  return device;
}

/* Field by field, since a thread that met the device before it ended may still be asking about its memory. */
static void begin_life(ty_runtime *rt, ty_device *device, const char *full_name, const ty_device_def *def,
                       const ty_custom_def *custom, void *context) {
  ty_device_lock(device);
  device->def = *def, device->custom = custom ? *custom : (ty_custom_def){0};
  device->is_host = !custom && !def->allocate;
  device->context = context;
  device->registration = ++rt->registrations;
  device->references++;
  if (strcmp(device->name, full_name) != 0) {
    snprintf(device->name, sizeof device->name, "%s", full_name);
    snprintf(device->kind, sizeof device->kind, "%.*s", (int)strcspn(full_name, ":"), full_name);
  }
  for (int id = 0; id <= TY_MAX_OPS; id++) atomic_store_explicit(&device->kernels[id], NULL, memory_order_relaxed);
  device->memory = (ty_memory){0};
  device->state = TY_OPEN;
  ty_device_unlock(device);
}

/* With the list locked. Takes *spare if no device that has ended gives its place. */
static ty_status make_place(ty_runtime *rt, ty_device **out, const char *full_name, ty_device **spare) {
  if (find_listed(rt, full_name)) return ty_fail(TY_ALREADY_EXISTS, "device '%s' already exists", full_name);
  if ((*out = reclaim(rt, full_name))) return TY_OK;
  if (rt->device_count == TY_MAX_DEVICES) return TY_INVALID("a runtime has at most %d devices", TY_MAX_DEVICES);
  *out = *spare, *spare = NULL;
  **out = (ty_device){.heap = rt->heap, .references = 1, .lock = ATOMIC_FLAG_INIT};
  return TY_OK;
}

/* `custom` is null for a physical device. */
static ty_status add_device(ty_runtime *rt, ty_device **out, const char *name, const ty_device_def *def,
                            const ty_custom_def *custom, void *context) {
  char full[TY_MAX_DEVICE_NAME];
  TY_TRY(ty_device_complete_name(name, full));
  ty_device *device = NULL, *spare = ty_allocate(rt, sizeof *spare);
  if (!spare) return TY_OUT_OF_MEMORY;
  lock_list(rt);
  ty_status status = make_place(rt, &device, full, &spare);
  if (status == TY_OK) {
    begin_life(rt, device, full, def, custom, context);
    rt->devices[rt->device_count] = device;
    rt->device_count++;
    rt->heap->placement_epoch++;
    if (out) *out = device;
  }
  unlock_list(rt);
  ty_free(spare);
  return status;
}

static ty_status check_version(int version) {
  if (version == TY_PLUGIN_VERSION) return TY_OK;
  return ty_fail(TY_FAILED_PRECONDITION, "a device has plug-in version %d, not %d", version, TY_PLUGIN_VERSION);
}

/* The callback may fail at something else, so the message is put back afterwards. */
static ty_status destroy_on_failure(ty_status status, void (*destroy)(void *), void *context) {
  if (status == TY_OK || !destroy) return status;
  char message[256];
  snprintf(message, sizeof message, "%s", ty_error_message());
  destroy(context);
  return ty_fail(status, "%s", message);
}

static ty_status add_physical(ty_runtime *rt, const char *name, const ty_device_def *def, void *context) {
  TY_REQUIRE(rt && name && def->find_kernel);
  if (!def->allocate != !def->release || !def->allocate != !def->copy)
    return TY_INVALID("device '%s' must give all of allocate, release and copy, or none", name);
  if ((def->begin_capture && !(def->end_capture && def->replay && def->release_capture)) ||
      !def->allocate_pinned != !def->release_pinned)
    return TY_INVALID("device '%s' gives only some of its functions for capture or for pinned memory", name);
  return add_device(rt, NULL, name, def, NULL, context);
}

ty_status ty_device_register(ty_runtime *rt, const char *name, const ty_device_def *def, void *context) {
  TY_REQUIRE(def);
  TY_TRY(check_version(def->version));
  return destroy_on_failure(add_physical(rt, name, def, context), def->destroy, context);
}

static ty_status add_custom(ty_runtime *rt, ty_device **out, const char *name, const ty_custom_def *def,
                            void *context) {
  TY_REQUIRE(rt && name);
  ty_custom_def custom = *def;
  ty_device *over = custom.over = def->over ? def->over : ty_runtime_cpu(rt);
  if (over->heap != rt->heap) return TY_INVALID("%s belongs to another runtime", over->name);
  TY_TRY(ty_device_pin(over));
  ty_device_def shared = {.description = def->description, .synchronize = def->synchronize, .destroy = def->destroy};
  ty_status status = add_device(rt, out, name, &shared, &custom, context);
  if (status != TY_OK) ty_device_unpin(over);
  return status;
}

ty_status ty_custom_register(ty_runtime *rt, ty_device **out, const char *name, const ty_custom_def *def,
                             void *context) {
  TY_REQUIRE(def);
  TY_TRY(check_version(def->version));
  return destroy_on_failure(add_custom(rt, out, name, def, context), def->destroy, context);
}

void ty_device_remove_newest(ty_runtime *rt, uint64_t registrations) {
  for (int i = rt->device_count - 1; i >= 0 && rt->devices[i]->registration > registrations; i--)
    ty_device_close(rt->devices[i]);
}

ty_device *ty_device_at(const ty_runtime *rt, int index) {
  if (!rt || index == 0) return rt ? ty_runtime_cpu(rt) : NULL;
  ty_device *found = NULL;
  lock_list(rt);
  for (int i = 0; i < rt->device_count && !found; i++)
    if (exists(rt->devices[i]) && index-- == 0) found = rt->devices[i];
  unlock_list(rt);
  return found;
}

ty_status ty_device_find(const ty_runtime *rt, ty_device **out, const char *name) {
  TY_REQUIRE(rt && out && name);
  char full[TY_MAX_DEVICE_NAME];
  TY_TRY(ty_device_complete_name(name, full));
  ty_device *device = find(rt, full);
  if (!device && strncmp(full, "gpu:", 4) == 0) {
    if (rt->load_gpus((ty_runtime *)rt) != TY_OK)
      return ty_fail(TY_NOT_FOUND, "device '%s' was not found: %s", full, ty_error_message());
    device = find(rt, full);
  }
  if (device) {
    *out = device;
    return TY_OK;
  }
  ty_fail(TY_NOT_FOUND, "device '%s' was not found; this runtime has", full);
  for (int i = 0; (device = ty_device_at(rt, i)); i++)
    ty_fail(TY_NOT_FOUND, "%s%s %s", ty_error_message(), i ? "," : "", device->name);
  return TY_NOT_FOUND;
}

const char *ty_device_name(const ty_device *device) { return device ? device->name : ""; }
const char *ty_device_kind(const ty_device *device) { return device ? device->kind : ""; }

const char *ty_device_description(const ty_device *device) {
  return device && exists(device) && device->def.description ? device->def.description : "";
}

ty_status ty_device_synchronize(ty_device *device) {
  TY_REQUIRE(device);
  TY_TRY(ty_device_pin(device));
  ty_status status = device->def.synchronize       ? device->def.synchronize(device->context)
                     : ty_device_is_custom(device) ? ty_device_synchronize(device->custom.over)
                                                   : TY_OK;
  ty_device_unpin(device);
  return status;
}

static const ty_kernel *find_kernel(const ty_device *device, const ty_op *op) {
  for (int i = 0; i < op->kernel_count; i++)
    if (strcmp(op->kernels[i].device_kind, device->kind) == 0) return &op->kernels[i].kernel;
  return device->def.find_kernel(device->context, op);
}

const ty_kernel *ty_device_kernel(ty_device *device, const ty_op *op) {
  static const ty_kernel none;
  if (!device || !op || !device->def.find_kernel) return NULL;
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
  launch->constant = launch->host_scalars = launch->packed_input = launch->reusable_as_scratch = 0;
  launch->host_inputs = launch->host_outputs = 0;
  memset(launch->reusable, 0, sizeof launch->reusable);
  launch->scratch = launch->packed = NULL;
  launch->in_place_work = 0;
  launch->stop = ty_stop_of(rt);
}
