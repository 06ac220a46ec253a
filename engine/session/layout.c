/* Chooses every value's strides and prepares every kernel. A view takes its strides from what it views and then costs
 * nothing. A kernel orders its outputs as suits it, and gets a copy of any input that it wants in another form. */
#include "session/planner.h"

static ty_status prepare(ty_planner *p, ty_instruction *instruction, const ty_layout *layouts) {
  const ty_program *program = instruction->launch.program;
  ty_launch *launch = &instruction->launch;
  int inputs = instruction->call.input_count;
  TY_TRY(ty_region_copy(&p->plan->memory, &launch->inputs, layouts,
                        (size_t)(inputs + instruction->call.output_count) * sizeof *layouts));
  ty_launch_init(launch, &instruction->call, p->device);
  launch->outputs = launch->inputs + inputs;
  launch->program = program;
  launch->runs_often = true;
  if (p->options->threads) launch->threads = p->options->threads;
  for (int slot = 0; slot < ty_min(inputs, 32) && ty_optimizes(p, TY_PACKING); slot++) {
    const ty_storage *storage = instruction->inputs[slot] ? instruction->inputs[slot]->storage : NULL;
    bool is_steady =
        storage && storage->kind == TY_VARIABLE_STORAGE && !p->variables[storage->index].binding.is_written;
    if (is_steady || (storage && storage->kind == TY_CONSTANT)) launch->constant |= 1U << slot;
  }
  _Alignas(TY_ALIGNMENT) char state[TY_KERNEL_STATE_SIZE];
  launch->state = state;
  ty_status status = instruction->kernel->prepare(launch);
  launch->state = NULL;
  TY_TRY(status);
  TY_TRY(ty_region_copy(&p->plan->memory, &launch->state, state, launch->state_size));
  if (launch->scratch_size)
    TY_TRY(ty_new_value(p, &instruction->scratch, TY_UINT8, TY_SHAPE((int64_t)launch->scratch_size)));
  return TY_OK;
}

static ty_status new_value_like(ty_planner *p, ty_value **out, const ty_layout *layout) {
  TY_TRY(ty_new_value(p, out, layout->dtype, &layout->shape));
  memcpy((*out)->layout.strides, layout->strides, sizeof layout->strides);
  return TY_OK;
}

static ty_status append_copy(ty_planner *p, ty_value *to, ty_value *from);

/* The copy kernel writes row-major, so both sides are seen with their axes in the order of the destination. */
static ty_status prepare_move(ty_planner *p, ty_instruction *move) {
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
  move->kernel = ty_device_kernel(p->device, move->call.op);
  *step = (ty_step){move->call.op, to->dtype, to->dtype, {0}};
  *program = (ty_program){1, 1, 1, step, {1}};
  move->launch.program = program;
  TY_TRY(prepare(p, move, layouts));
  if (ty_layout_same_strides(move->launch.inputs, layouts)) return TY_OK;

  /* One that converts may want its input in the destination's order first. */
  ty_value *given = move->inputs[0];
  ty_layout reordered = *to;
  reordered.dtype = from->dtype;
  TY_TRY(new_value_like(p, move->inputs, &reordered));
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
    TY_TRY(ty_new_value(p, &source, source->layout.dtype, &source->layout.shape));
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

static ty_status lay_out_kernel(ty_planner *p, ty_instruction *instruction) {
  TY_TRY(prepare_kernel(p, instruction));
  ty_launch *launch = &instruction->launch;
  for (int slot = 0; slot < launch->input_count; slot++) {
    ty_value *given = instruction->inputs[slot];
    const ty_layout *wanted = &launch->inputs[slot];
    if (!given || (wanted->dtype == given->layout.dtype && ty_layout_same_strides(wanted, &given->layout))) continue;
    TY_TRY(new_value_like(p, &instruction->inputs[slot], wanted));
    TY_TRY(append_copy(p, instruction->inputs[slot], given));
  }
  TY_TRY(ty_append(p, instruction));
  for (int i = 0; i < launch->output_count; i++) {
    ty_value *declared = instruction->outputs[i];
    memcpy(declared->layout.strides, launch->outputs[i].strides, sizeof declared->layout.strides);
    if (launch->outputs[i].dtype == declared->layout.dtype) continue;
    TY_TRY(new_value_like(p, &instruction->outputs[i], &launch->outputs[i]));
    TY_TRY(append_copy(p, declared, instruction->outputs[i]));
  }
  return TY_OK;
}

static ty_status lay_out(ty_planner *p, ty_instruction *instruction) {
  ty_status status = instruction->kind == TY_VIEW     ? lay_out_view(p, instruction)
                     : instruction->kind == TY_KERNEL ? lay_out_kernel(p, instruction)
                     : instruction->kind == TY_MOVE   ? prepare_move(p, instruction)
                                                      : TY_OK;
  if (status != TY_OK)
    return instruction->node ? ty_fail(status, "node '%s': %s", instruction->node->name, ty_error_message()) : status;
  return instruction->kind == TY_VIEW || instruction->kind == TY_KERNEL ? TY_OK : ty_append(p, instruction);
}

ty_status ty_choose_layouts(ty_planner *p) { return ty_rewrite(p, lay_out); }
