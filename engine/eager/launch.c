/* One kernel call: prepare it, give it its inputs in the form it asks for, find buffers for its results, and run it. */
#include "eager/execute.h"

/* In elements. Writing a part only moves them, which takes less time than computing them. */
enum { BRIEF_WORK = 1 << 18, BRIEF_PART = 1 << 20, DWARFS_A_COPY = 16 };

/* Each slot's tensor: the inputs, then the outputs. A slot owns its tensor unless that is the caller's own input. */
typedef struct run {
  const ty_call *call;
  ty_device *device;
  ty_launch launch;
  ty_tensor **tensors;
  ty_buffer *scratch;
  uint32_t spent; /* inputs that were donated, or are copies made here */
  uint32_t taken; /* inputs whose buffers have been passed on */
} run;

static ty_device *device_for(const run *r, uint32_t host_slots, int slot) {
  return ty_has_bit(host_slots, slot) ? ty_runtime_cpu(r->call->runtime) : r->device;
}

/* A copy in the dtype and the order of axes of `wanted`. */
static ty_status convert(ty_runtime *rt, ty_tensor **out, const ty_tensor *input, const ty_layout *wanted) {
  int order[TY_MAX_RANK];
  ty_layout_order(wanted, order);
  ty_layout reordered = input->layout;
  for (int place = 0; place < wanted->shape.rank; place++) {
    reordered.shape.dims[place] = input->layout.shape.dims[order[place]];
    reordered.strides[place] = input->layout.strides[order[place]];
  }
  ty_tensor *view;
  TY_TRY(ty_tensor_view(&view, input, &reordered));
  ty_status status = ty_copy(rt, out, view, wanted->dtype);
  ty_tensor_release(view);
  TY_TRY(status);
  (*out)->layout.shape = wanted->shape;
  ty_layout_pack_in_order(&(*out)->layout, order);
  return TY_OK;
}

static void replace_input(run *r, int slot, ty_tensor *tensor) {
  if (r->tensors[slot] != r->call->inputs[slot]) ty_tensor_release(r->tensors[slot]);
  r->tensors[slot] = tensor;
  if (slot < 32) r->spent |= 1U << slot;
  r->launch.inputs[slot].data = tensor->layout.data;
}

static ty_status supply_input(run *r, int slot) {
  const ty_layout *wanted = &r->launch.inputs[slot], *given = &r->tensors[slot]->layout;
  ty_tensor *changed = NULL;
  if (wanted->dtype != given->dtype || !ty_layout_same_strides(wanted, given)) {
    TY_TRY(convert(r->call->runtime, &changed, r->tensors[slot], wanted));
    replace_input(r, slot, changed);
  }
  bool stays_on_host = ty_has_bit(r->launch.host_inputs, slot);
  if (stays_on_host ? !ty_tensor_is_readable(r->tensors[slot]) : ty_has_bit(r->launch.host_scalars, slot)) {
    ty_device *device = device_for(r, r->launch.host_inputs, slot);
    TY_TRY(ty_transfer_with_strides(r->call->runtime, &changed, r->tensors[slot], device));
    replace_input(r, slot, changed);
  }
  return TY_OK;
}

/* A tensor that is passed twice may be overwritten only if the kernel allows it in both places. */
static bool is_spent(const run *r, int slot, uint32_t allowed) {
  const ty_tensor *tensor = r->tensors[slot];
  if (!tensor || !ty_has_bit(r->spent, slot) || !ty_tensor_is_sole_holder(tensor)) return false;
  for (int other = 0; other < r->launch.input_count; other++)
    if (r->tensors[other] == tensor && (!ty_has_bit(allowed, other) || ty_has_bit(r->taken, other))) return false;
  return tensor->layout.data == tensor->buffer->data && ty_layout_size(&tensor->layout) == tensor->buffer->size;
}

/* Work on a caller's buffer cannot stop, since halfway would leave neither the input nor the result. */
static bool may_run_to_the_end(const ty_launch *launch) {
  int64_t count = ty_count(&launch->outputs->shape), work = launch->in_place_work ? launch->in_place_work : count;
  if (work <= (launch->in_place_work ? BRIEF_PART : BRIEF_WORK)) return true;
  return work / DWARFS_A_COPY <= count && !ty_stop_is_expected(launch->stop);
}

/* An input among `allowed` whose buffer can be taken over, or null. TY_NO_DTYPE asks for scratch space. */
static ty_tensor *take_input(run *r, uint32_t allowed, const ty_device *device, ty_dtype dtype, size_t size) {
  if (!(allowed & r->spent) || !r->call->runtime->forwarding) return NULL;
  for (int slot = 0; slot < r->launch.input_count; slot++) {
    if (!ty_has_bit(allowed, slot) || !is_spent(r, slot, allowed)) continue;
    ty_tensor *input = r->tensors[slot];
    if (input->buffer->device != device || input->buffer->size != size) continue;
    if (dtype != TY_NO_DTYPE && dtype != input->layout.dtype) continue;
    if (input == r->call->inputs[slot] && !r->device->def.stream) {
      if (!may_run_to_the_end(&r->launch)) continue;
      r->launch.stop = NULL;
    }
    r->taken |= 1U << slot;
    ty_buffer_note_forwarded(input->buffer);
    return input;
  }
  return NULL;
}

static ty_status supply_output(run *r, int index) {
  ty_layout *layout = &r->launch.outputs[index];
  ty_tensor **out = &r->tensors[r->launch.input_count + index];
  ty_device *device = device_for(r, r->launch.host_outputs, index);
  uint32_t allowed = index < TY_MAX_PROGRAM_OUTPUTS ? r->launch.reusable[index] : 0;
  const ty_tensor *donor = take_input(r, allowed, device, layout->dtype, ty_layout_size(layout));
  if (donor) layout->data = donor->layout.data;
  TY_TRY(donor ? ty_tensor_view(out, donor, layout) : ty_tensor_allocate(device, out, layout));
  layout->data = (*out)->layout.data;
  return donor ? TY_OK : ty_buffer_touch((*out)->buffer, r->launch.stop);
}

static ty_status supply_scratch(run *r) {
  size_t size = r->launch.scratch_size;
  const ty_tensor *donor = take_input(r, r->launch.reusable_as_scratch, r->device, TY_NO_DTYPE, size);
  if (!donor) TY_TRY(ty_buffer_new(r->device, &r->scratch, size));
  r->launch.scratch = (donor ? donor->buffer : r->scratch)->data;
  return donor ? TY_OK : ty_buffer_touch(r->scratch, r->launch.stop);
}

/* Gives each output the dtype that was inferred, where the kernel computed in another. */
static ty_status round_outputs(run *r, const ty_layout *inferred) {
  ty_tensor **outputs = r->tensors + r->launch.input_count;
  for (int i = 0; i < r->launch.output_count; i++) {
    if (outputs[i]->layout.dtype == inferred[i].dtype) continue;
    ty_tensor *rounded = NULL;
    TY_TRY(ty_copy(r->call->runtime, &rounded, outputs[i], inferred[i].dtype));
    ty_tensor_release(outputs[i]);
    outputs[i] = rounded;
  }
  return TY_OK;
}

static ty_status prepare_and_run(run *r, const ty_kernel *kernel, const ty_layout *inferred) {
  ty_launch *launch = &r->launch;
  TY_TRY(ty_stop_check(launch->stop));
  TY_TRY(kernel->prepare(launch));
  for (int slot = 0; slot < launch->input_count; slot++)
    if (r->tensors[slot]) TY_TRY(supply_input(r, slot));
  for (int i = 0; i < launch->output_count; i++) TY_TRY(supply_output(r, i));
  if (launch->scratch_size) TY_TRY(supply_scratch(r));
  TY_TRY(kernel->run(launch));
  return round_outputs(r, inferred);
}

ty_status ty_run_kernel(const ty_call *call, ty_device *device, const ty_kernel *kernel, const ty_layout *inferred,
                        ty_tensor **outputs) {
  int inputs = call->input_count, slots = inputs + call->output_count;
  ty_layout few_layouts[TY_FEW], *layouts = ty_few_or_allocate(call->runtime, few_layouts, slots, sizeof *layouts);
  ty_tensor *few[TY_FEW], **tensors = ty_few_or_allocate(call->runtime, few, slots, sizeof(ty_tensor *));
  ty_status status = layouts && tensors ? TY_OK : TY_OUT_OF_MEMORY;
  if (status != TY_OK) goto free_slots;

  for (int slot = 0; slot < slots; slot++) {
    tensors[slot] = slot < inputs ? call->inputs[slot] : NULL;
    if (slot >= inputs) {
      layouts[slot].dtype = inferred[slot - inputs].dtype;
      ty_shape_copy(&layouts[slot].shape, &inferred[slot - inputs].shape);
      ty_layout_pack(&layouts[slot]);
    } else if (tensors[slot]) {
      ty_layout_copy(&layouts[slot], &tensors[slot]->layout);
    } else {
      layouts[slot].dtype = TY_NO_DTYPE, layouts[slot].shape.rank = 0, layouts[slot].data = NULL;
    }
  }
  _Alignas(TY_ALIGNMENT) char state[TY_KERNEL_STATE_SIZE];
  run r;
  r.call = call, r.device = device, r.tensors = tensors, r.scratch = NULL, r.spent = call->donated, r.taken = 0;
  ty_launch_init(&r.launch, call, device);
  r.launch.inputs = layouts;
  r.launch.outputs = layouts + inputs;
  r.launch.state = state;
  for (int slot = 0; slot < inputs && !ty_device_is_host(device); slot++)
    if (tensors[slot] && ty_tensor_is_readable(tensors[slot]) && !(ty_input_def_at(call->op, slot)->flags & TY_ON_HOST))
      r.launch.host_scalars |= 1U << slot;

  ty_step step;
  ty_program lone_step = {inputs, 1, 1, &step, {(uint8_t)inputs}};
  if (call->op->element) status = ty_step_of_call(call, &step), r.launch.program = &lone_step;
  else if (call->op->attr_count && call->op->attrs[0].type == TY_ATTR_PROGRAM) r.launch.program = call->attrs[0].object;
  if (status == TY_OK) status = prepare_and_run(&r, kernel, inferred);

  ty_buffer_release(r.scratch);
  for (int slot = 0; slot < slots; slot++) {
    if (slot >= inputs && status == TY_OK) outputs[slot - inputs] = tensors[slot];
    else if (slot >= inputs || tensors[slot] != call->inputs[slot]) ty_tensor_release(tensors[slot]);
  }
free_slots:
  ty_free_unless(tensors, few);
  ty_free_unless(layouts, few_layouts);
  return status;
}
