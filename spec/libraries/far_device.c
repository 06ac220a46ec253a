/* Two physical devices that run every op but a library's, and whose memory the host cannot read: an address carries its
 * device's number in bits that no mapping has. A kernel checks where its slots are, and then borrows the CPU's.
 *
 *   far:0 takes the host's scalars where they are.
 *   far:1 wants them moved. Unless an op is elementwise, it takes a scalar result and its second input on the host. */
#include "tycho_plugin.h"

#include <stdlib.h>
#include <string.h>

enum { TAG_SHIFT = 52, HOST = 0, ALIGNMENT = 64, MOST_SLOTS = 256, MOST_OPS = 1024 };

typedef struct far {
  uintptr_t tag;
  bool is_awkward;
  ty_device *cpu;
  void *cpu_context;
  ty_kernel kernels[MOST_OPS];
} far;

static void *retagged(const void *address, uintptr_t tag) {
  return (void *)((uintptr_t)address ^ tag << TAG_SHIFT); /* NOLINT(performance-no-int-to-ptr) */
}

/* Turns an address into the host's own, if it is where it should be. */
static ty_status reach(void **address, uintptr_t tag, const char *what, int slot) {
  if ((uintptr_t)*address >> TAG_SHIFT != tag)
    return ty_fail(TY_INTERNAL, "%s %d is in the wrong device's memory", what, slot);
  *address = retagged(*address, tag);
  return TY_OK;
}

/* ---- Kernels ---- */

static bool has_bit(uint32_t bits, int slot) { return slot < 32 && bits >> slot & 1; }

static bool is_on_host(const ty_launch *launch, int slot) {
  return has_bit(launch->host_inputs, slot) ||
         (slot < launch->op->input_count && launch->op->inputs[slot].flags & TY_ON_HOST);
}

static ty_status prepare(ty_launch *launch) {
  far *self = launch->device;
  launch->device = self->cpu_context;
  ty_status status = ty_device_kernel(self->cpu, launch->op)->prepare(launch);
  launch->device = self;
  if (!self->is_awkward) launch->host_inputs = launch->host_scalars;
  if (!self->is_awkward || launch->program) return status;
  launch->host_inputs = launch->input_count > 1 && launch->packed_input != 1U << 1 ? 1U << 1 : 0;
  launch->host_outputs = launch->outputs[0].shape.rank == 0;
  return status;
}

/* `skipped` has a bit for each slot that the kernel does not touch. */
static ty_status reach_and_call(const ty_launch *given, ty_status (*call)(const ty_launch *), uint32_t skipped) {
  const far *self = given->device;
  ty_layout slots[MOST_SLOTS];
  ty_launch launch = *given;
  launch.device = self->cpu_context, launch.inputs = slots, launch.outputs = slots + given->input_count;
  if (given->input_count + given->output_count > MOST_SLOTS) return ty_fail(TY_INTERNAL, "too many slots");
  for (int slot = 0; slot < given->input_count + given->output_count; slot++) {
    int output = slot - given->input_count;
    slots[slot] = output < 0 ? given->inputs[slot] : given->outputs[output];
    if (has_bit(skipped, slot) || slots[slot].dtype == TY_NO_DTYPE || !ty_shape_count(&slots[slot].shape)) continue;
    bool on_host = output < 0 ? is_on_host(given, slot) : has_bit(given->host_outputs, output);
    TY_TRY(reach(&slots[slot].data, on_host ? HOST : self->tag, "slot", slot));
  }
  if (launch.scratch) TY_TRY(reach(&launch.scratch, self->tag, "scratch", 0));
  if (launch.packed) TY_TRY(reach(&launch.packed, self->tag, "packed input", 0));
  return call(&launch);
}

static const ty_kernel *borrowed(const ty_launch *launch) {
  return ty_device_kernel(((const far *)launch->device)->cpu, launch->op);
}

static ty_status run(const ty_launch *launch) {
  return reach_and_call(launch, borrowed(launch)->run, launch->packed_input);
}

static ty_status pack(const ty_launch *launch) {
  return reach_and_call(launch, borrowed(launch)->pack, ~launch->packed_input);
}

static const ty_kernel *find_kernel(void *context, const ty_op *op) {
  far *self = context;
  const ty_kernel *kernel = op->id < MOST_OPS && !op->kernel_count ? ty_device_kernel(self->cpu, op) : NULL;
  if (!kernel) return NULL;
  self->kernels[op->id] = (ty_kernel){prepare, run, kernel->pack ? pack : NULL, kernel->takes_epilogue};
  return &self->kernels[op->id];
}

/* ---- Memory ---- */

static void *allocate(void *context, size_t size) {
  void *block = aligned_alloc(ALIGNMENT, (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
  return block ? retagged(block, ((far *)context)->tag) : NULL;
}

static void release(void *context, void *block, size_t size) {
  (void)size;
  free(retagged(block, ((far *)context)->tag));
}

static ty_status copy(void *context, ty_direction direction, void *to, const void *from, size_t size) {
  uintptr_t tag = ((far *)context)->tag;
  void *source = (void *)from;
  TY_TRY(reach(&to, direction == TY_TO_HOST ? HOST : tag, "the destination of direction", (int)direction));
  TY_TRY(reach(&source, direction == TY_TO_DEVICE ? HOST : tag, "the source of direction", (int)direction));
  memcpy(to, source, size);
  return TY_OK;
}

static ty_status add_device(ty_runtime *rt, const char *name, uintptr_t tag, bool is_awkward) {
  static const ty_device_def def = {
      TY_PLUGIN_VERSION, "memory out of the host's reach", allocate, release, copy, find_kernel, .destroy = free};
  far *self = calloc(1, sizeof *self);
  if (!self) return ty_fail(TY_OUT_OF_MEMORY, "no room for %s", name);
  ty_launch on_cpu;
  self->tag = tag, self->is_awkward = is_awkward, self->cpu = ty_device_at(rt, 0);
  ty_launch_init(&on_cpu, &(ty_call){.runtime = rt}, self->cpu);
  self->cpu_context = on_cpu.device;
  return ty_device_register(rt, name, &def, self);
}

static ty_status add_devices(ty_runtime *rt) {
  TY_TRY(add_device(rt, "far:0", 1, false));
  return add_device(rt, "far:1", 2, true);
}

const ty_library_def ty_this_library = {TY_PLUGIN_VERSION, .add_devices = add_devices};
