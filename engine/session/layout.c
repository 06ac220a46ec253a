/* Chooses every value's strides and prepares every kernel. A view takes its strides from what it views and then costs
 * nothing. A kernel orders its outputs as suits it, and gets a copy of any input that it wants in another form. */
#include "session/planner.h"

/* A fused kernel's later inputs are its program's. */
static bool is_host_input(const ty_instruction *instruction, int slot) {
  const ty_op *op = instruction->call.op;
  return (slot < op->input_count || !instruction->launch.program) && ty_input_def_at(op, slot)->flags & TY_ON_HOST;
}

static ty_status prepare(ty_planner *p, ty_instruction *instruction, const ty_layout *layouts) {
  const ty_program *program = instruction->launch.program;
  ty_launch *launch = &instruction->launch;
  int inputs = instruction->call.input_count;
  TY_TRY(ty_region_copy(&p->plan->memory, &launch->inputs, layouts,
                        (size_t)(inputs + instruction->call.output_count) * sizeof *layouts));
  ty_launch_init(launch, &instruction->call, instruction->device);
  launch->outputs = launch->inputs + inputs;
  launch->program = program;
  launch->runs_often = true;
  if (p->options->threads && !(p->options->within_runtime && p->options->threads > launch->threads))
    launch->threads = p->options->threads;
  for (int slot = 0; slot < ty_min(inputs, 32) && ty_optimizes(p, TY_PACKING); slot++) {
    const ty_storage *storage = instruction->inputs[slot] ? instruction->inputs[slot]->storage : NULL;
    const ty_bound_variable *bound =
        storage && storage->kind == TY_VARIABLE_STORAGE ? &p->variables[storage->index].binding : NULL;
    bool is_steady = bound && !bound->is_written && !bound->variable->is_lent;
    if (is_steady || (storage && storage->kind == TY_CONSTANT)) launch->constant |= 1U << slot;
  }
  for (int slot = 0; slot < ty_min(inputs, 32) && !ty_device_is_host(instruction->device); slot++) {
    const ty_storage *storage = instruction->inputs[slot] ? instruction->inputs[slot]->storage : NULL;
    if (storage && storage->kind == TY_CONSTANT && ty_device_is_host(storage->device) &&
        !is_host_input(instruction, slot))
      launch->host_scalars |= 1U << slot;
  }
  _Alignas(TY_ALIGNMENT) char state[TY_KERNEL_STATE_SIZE];
  launch->state = state;
  ty_status status = instruction->kernel->prepare(launch);
  launch->state = NULL;
  TY_TRY(status);
  TY_TRY(ty_region_copy(&p->plan->memory, &launch->state, state, launch->state_size));
  if (launch->scratch_size)
    TY_TRY(
        ty_new_value(p, &instruction->scratch, TY_UINT8, TY_SHAPE((int64_t)launch->scratch_size), instruction->device));
  return TY_OK;
}

static ty_status new_strided_value(ty_planner *p, ty_value **out, const ty_layout *layout, ty_device *device) {
  TY_TRY(ty_new_value(p, out, layout->dtype, &layout->shape, device));
  memcpy((*out)->layout.strides, layout->strides, sizeof layout->strides);
  return TY_OK;
}

static ty_status append_copy(ty_planner *p, ty_value *to, ty_value *from);

/* Copies a value into one on another physical device, which takes the same order of axes. */
static ty_status append_transfer(ty_planner *p, ty_value *to, ty_value *from) {
  ty_value *source = from;
  if (!ty_layout_is_dense(&from->layout)) {
    TY_TRY(ty_new_value_like(p, &source, from));
    TY_TRY(append_copy(p, source, from));
  }
  if (!ty_device_is_host(ty_device_of(source)) && !ty_device_is_host(ty_device_of(to))) {
    from = source;
    TY_TRY(ty_new_value(p, &source, from->layout.dtype, &from->layout.shape, p->cpu));
    TY_TRY(append_transfer(p, source, from));
  }
  ty_instruction *transfer;
  TY_TRY(ty_new_instruction(p, &transfer, TY_TRANSFER, 1, 1));
  memcpy(to->layout.strides, source->layout.strides, sizeof to->layout.strides);
  transfer->device = ty_device_of(to);
  transfer->inputs[0] = source;
  transfer->outputs[0] = to;
  return ty_append(p, transfer);
}

/* Copies the memory that a value lies in, gaps and all, and replaces the value with the same view of the copy. */
static ty_status transfer_with_strides(ty_planner *p, ty_value **value, ty_device *device) {
  const ty_value *given = *value;
  ty_value *extent, *copy;
  TY_TRY(ty_region_copy(&p->plan->memory, &extent, given, sizeof *given));
  extent->layout = ty_layout_extent(&given->layout);
  TY_TRY(ty_new_value(p, &copy, extent->layout.dtype, &extent->layout.shape, device));
  TY_TRY(append_transfer(p, copy, extent));
  TY_TRY(ty_region_copy(&p->plan->memory, value, copy, sizeof *copy));
  (*value)->layout = given->layout;
  size_t offset = ty_value_offset(given) - ty_value_offset(extent);
  (*value)->layout.data = (void *)offset; /* NOLINT(performance-no-int-to-ptr) */
  return TY_OK;
}

/* Replaces a value with its copy on a device, which has the same strides. A constant is copied now, and once. */
static ty_status fetch(ty_planner *p, ty_value **value, ty_device *device) {
  ty_value *given = *value;
  if (ty_device_of(given) == device) return TY_OK;
  if (!given->tensor->buffer && !ty_layout_is_dense(&given->layout)) return transfer_with_strides(p, value, device);
  if (!given->tensor->buffer) {
    TY_TRY(ty_new_value(p, value, given->layout.dtype, &given->layout.shape, device));
    return append_transfer(p, *value, given);
  }
  ty_tensor *copy;
  TY_TRY(ty_transfer_with_strides(p->runtime, &copy, given->tensor, device));
  ty_status status = ty_constant_value(p, value, copy);
  ty_tensor_release(copy);
  return status;
}

/* The copy kernel writes row-major, so both sides are seen with their axes in the order of the destination. */
static ty_status prepare_move(ty_planner *p, ty_instruction *move) {
  move->device = ty_device_of(move->outputs[0]);
  TY_TRY(fetch(p, move->inputs, move->device));
  const ty_layout *from = &move->inputs[0]->layout, *to = &move->outputs[0]->layout;
  ty_layout layouts[] = {*from, *to};
  int order[TY_MAX_RANK];
  ty_layout_order(to, order);
  for (int place = 0; place < to->shape.rank; place++) {
    layouts[0].shape.dims[place] = layouts[1].shape.dims[place] = to->shape.dims[order[place]];
    layouts[0].strides[place] = from->strides[order[place]];
  }
  ty_layout_pack(&layouts[1]);
  ty_step *step;
  ty_program *program;
  TY_TAKE(&p->plan->memory, step, 1);
  TY_TAKE(&p->plan->memory, program, 1);
  move->call.op = ty_op_find(p->runtime, "clone");
  move->kernel = ty_device_kernel(move->device, move->call.op);
  if (!move->kernel) return ty_fail(TY_UNIMPLEMENTED, "%s has no kernel for clone", move->device->name);
  *step = (ty_step){move->call.op, to->dtype, to->dtype, {0}};
  *program = (ty_program){1, 1, 1, step, {1}};
  move->launch.program = program;
  TY_TRY(prepare(p, move, layouts));
  if (ty_layout_same_strides(move->launch.inputs, layouts)) return TY_OK;

  /* One that converts may want its input in the destination's order first. */
  ty_value *given = move->inputs[0];
  ty_layout reordered = *to;
  reordered.dtype = from->dtype;
  TY_TRY(new_strided_value(p, move->inputs, &reordered, move->device));
  return append_copy(p, move->inputs[0], given);
}

static ty_status append_copy(ty_planner *p, ty_value *to, ty_value *from) {
  ty_instruction *copy;
  TY_TRY(ty_new_instruction(p, &copy, TY_KERNEL, 1, 1)); /* no move, as it is the first write to its storage */
  copy->inputs[0] = from;
  copy->outputs[0] = to;
  TY_TRY(prepare_move(p, copy));
  return ty_append(p, copy);
}

static ty_status lay_out_view(ty_planner *p, ty_instruction *instruction) {
  ty_value *source = instruction->inputs[0], *view = instruction->outputs[0];
  ty_tensor *inputs[TY_FEW] = {source->tensor};
  for (int slot = 1; slot < ty_min(instruction->call.input_count, TY_FEW); slot++)
    inputs[slot] = instruction->inputs[slot] ? instruction->inputs[slot]->tensor : NULL;
  ty_call call = instruction->call;
  call.inputs = inputs;
  ty_value seen = *view;
  seen.layout.data = source->layout.data;
  if (!call.op->view(&call, &source->layout, &seen.layout)) {
    TY_TRY(ty_new_value_like(p, &source, source));
    TY_TRY(append_copy(p, source, instruction->inputs[0]));
    seen.layout.data = NULL;
    call.op->view(&call, &source->layout, &seen.layout);
  }
  seen.storage = source->storage;
  if (ty_optimizes(p, TY_LAYOUTS)) {
    *view = seen;
    return TY_OK;
  }
  TY_TRY(ty_region_copy(&p->plan->memory, &source, &seen, sizeof seen));
  return append_copy(p, view, source);
}

/* An epilogue's first input is the kernel's own result. */
static bool is_own_result(const ty_instruction *instruction, int slot) {
  return instruction->launch.program && instruction->kernel->takes_epilogue &&
         slot == instruction->call.op->input_count;
}

static ty_status prepare_kernel(ty_planner *p, ty_instruction *instruction) {
  int inputs = instruction->call.input_count, slots = inputs + instruction->call.output_count;
  ty_layout few[TY_FEW] = {0}, *layouts = ty_few_or_allocate(p->runtime, few, slots, sizeof *few);
  if (!layouts) return TY_OUT_OF_MEMORY;
  for (int slot = 0; slot < slots; slot++) {
    const ty_value *value = is_own_result(instruction, slot) ? instruction->outputs[0] : instruction->inputs[slot];
    layouts[slot] = value ? value->layout : (ty_layout){.dtype = TY_NO_DTYPE};
    bool is_constant = value && value->storage->kind == TY_CONSTANT;
    layouts[slot].data = is_constant ? (char *)value->storage->constant->buffer->data + ty_value_offset(value) : NULL;
  }
  ty_status status = prepare(p, instruction, layouts);
  ty_free_unless(layouts, few);
  return status;
}

static ty_status supply_input(ty_planner *p, ty_instruction *instruction, int slot) {
  ty_value **input = &instruction->inputs[slot], *given = *input;
  const ty_layout *wanted = &instruction->launch.inputs[slot];
  if (wanted->dtype != given->layout.dtype || !ty_layout_same_strides(wanted, &given->layout)) {
    TY_TRY(new_strided_value(p, input, wanted, ty_device_of(given)));
    TY_TRY(append_copy(p, *input, given));
  }
  bool stays_on_host = ty_has_bit(instruction->launch.host_inputs, slot) || is_host_input(instruction, slot);
  return fetch(p, input, stays_on_host ? p->cpu : instruction->device);
}

static ty_status lay_out_kernel(ty_planner *p, ty_instruction *instruction) {
  TY_TRY(prepare_kernel(p, instruction));
  ty_launch *launch = &instruction->launch;
  for (int slot = 0; slot < launch->input_count; slot++)
    if (instruction->inputs[slot]) TY_TRY(supply_input(p, instruction, slot));
  TY_TRY(ty_append(p, instruction));
  for (int i = 0; i < launch->output_count; i++) {
    ty_value *declared = instruction->outputs[i];
    if (ty_has_bit(launch->host_outputs, i)) declared->storage->device = p->cpu; /* those that read it fetch it */
    memcpy(declared->layout.strides, launch->outputs[i].strides, sizeof declared->layout.strides);
    if (launch->outputs[i].dtype == declared->layout.dtype) continue;
    TY_TRY(new_strided_value(p, &instruction->outputs[i], &launch->outputs[i], ty_device_of(declared)));
    TY_TRY(append_copy(p, declared, instruction->outputs[i]));
  }
  return TY_OK;
}

static ty_status lay_out_move(ty_planner *p, ty_instruction *move) {
  const ty_layout *from = &move->inputs[0]->layout;
  ty_value *to = move->outputs[0];
  if (p->results_keep_order && to->storage->kind == TY_RESULT && ty_device_of(to) == p->cpu &&
      !ty_layout_is_packed(from) && ty_layout_is_dense(from))
    memcpy(to->layout.strides, from->strides, sizeof from->strides);
  TY_TRY(prepare_move(p, move));
  return ty_append(p, move);
}

static ty_status lay_out_any(ty_planner *p, ty_instruction *instruction) {
  switch (instruction->kind) {
  case TY_VIEW: return lay_out_view(p, instruction);
  case TY_KERNEL: return lay_out_kernel(p, instruction);
  case TY_TRANSFER: return append_transfer(p, instruction->outputs[0], instruction->inputs[0]);
  case TY_MOVE: return lay_out_move(p, instruction);
  default: return ty_append(p, instruction);
  }
}

static ty_status lay_out(ty_planner *p, ty_instruction *instruction) {
  ty_status status = lay_out_any(p, instruction);
  if (status == TY_OK || !instruction->node) return status;
  return ty_fail(status, "node '%s': %s", instruction->node->name, ty_error_message());
}

ty_status ty_choose_layouts(ty_planner *p) { return ty_rewrite(p, lay_out); }
