/* From one op to its instruction: the interceptor that places it, and then folds, merges, decomposes or emits it. */
#include "ops/compose.h"
#include "ops/rules.h"
#include "session/planner.h"

static ty_status lower_stateful(ty_planner *p, const ty_call *call, ty_tensor **outputs) {
  ty_variable_state *state;
  TY_TRY(ty_variable_state_of(p, &state, call->attrs[0].object));
  ty_tensor *old = state->current->tensor;
  if (ty_op_writes(call->op)) {
    ty_scope scope;
    ty_scope_open(&scope, p->runtime);
    scope.device = ty_device_of(state->initial);
    scope.site = call->site;
    ty_tensor *written = ty_moved(&scope, ty_written_value(&scope, call, old), scope.device);
    if (scope.status == TY_OK) scope.status = ty_value_of(p, &state->current, written);
    TY_TRY(ty_scope_close(&scope, NULL, NULL));
    state->binding.is_written = true;
    p->results_keep_order = false; /* reordering one for a caller's buffer could fail after the write */
  }
  if (call->output_count) outputs[0] = ty_tensor_retain(old);
  return TY_OK;
}

static bool is_static(const ty_call *call, const ty_layout *inferred) {
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && (!ty_shape_is_known(&call->inputs[slot]->layout.shape) ||
                               ty_device_is_custom(ty_tensor_home(call->inputs[slot]))))
      return false;
  for (int i = 0; i < call->output_count; i++)
    if (!ty_shape_is_known(&inferred[i].shape)) return false;
  return true;
}

static bool has_constant_host_inputs(const ty_call *call) {
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && !call->inputs[slot]->buffer && ty_input_def_at(call->op, slot)->flags & TY_ON_HOST)
      return false;
  return true;
}

/* Whether a kernel would take the call, so that its decomposition is not needed. */
static bool accepts(ty_planner *p, ty_device *device, const ty_call *call, const ty_layout *inferred) {
  const ty_kernel *kernel = ty_device_kernel(device, call->op);
  bool has_other_way =
      device == p->cpu ? call->op->decompose && !call->op->element : call->op->decompose || ty_places_softly(p);
  if (!kernel || !has_other_way || call->input_count + call->output_count > TY_FEW) return kernel != NULL;
  ty_layout layouts[TY_FEW];
  for (int slot = 0; slot < call->input_count + call->output_count; slot++) {
    const ty_tensor *input = slot < call->input_count ? call->inputs[slot] : NULL;
    layouts[slot] = input                      ? input->layout
                    : slot < call->input_count ? (ty_layout){.dtype = TY_NO_DTYPE}
                                               : inferred[slot - call->input_count];
    if (!input || !input->buffer) ty_layout_pack(&layouts[slot]);
  }
  _Alignas(TY_ALIGNMENT) char state[TY_KERNEL_STATE_SIZE];
  ty_launch launch;
  ty_step step;
  ty_program lone_step = {call->input_count, 1, 1, &step, {(uint8_t)call->input_count}};
  ty_launch_init(&launch, call, device);
  launch.runs_often = true;
  if (call->op->element && ty_step_of_call(call, &step) == TY_OK) launch.program = &lone_step;
  launch.inputs = layouts, launch.outputs = layouts + call->input_count, launch.state = state;
  return kernel->prepare(&launch) != TY_UNIMPLEMENTED;
}

/* An elementwise op carries its step. Its constant scalars are converted now, and not in every run. */
static ty_status prepare_step(ty_planner *p, ty_instruction *instruction, const ty_call *call) {
  ty_step *step;
  ty_program *program;
  TY_TAKE(&p->plan->memory, step, 1);
  TY_TAKE(&p->plan->memory, program, 1);
  TY_TRY(ty_step_of_call(call, step));
  *program = (ty_program){call->input_count, 1, 1, step, {(uint8_t)call->input_count}};
  instruction->launch.program = program;
  for (int slot = 0; slot < call->input_count; slot++) {
    ty_tensor *input = call->inputs[slot], *converted;
    if (!input->buffer || input->layout.shape.rank > 0 || input->layout.dtype == step->operand_dtype) continue;
    ty_interceptor *lowering = ty_interceptor_swap(NULL);
    ty_status status = ty_copy(p->runtime, &converted, input, step->operand_dtype);
    ty_interceptor_swap(lowering);
    TY_TRY(status);
    status = ty_constant_value(p, &instruction->inputs[slot], converted);
    ty_tensor_release(converted);
    TY_TRY(status);
  }
  return TY_OK;
}

static ty_status emit(ty_planner *p, ty_instruction_kind kind, ty_device *device, const ty_call *call,
                      const ty_layout *inferred, ty_tensor **outputs) {
  ty_instruction *instruction;
  TY_TRY(ty_new_instruction(p, &instruction, kind, call->input_count, call->output_count));
  instruction->call.op = call->op;
  instruction->call.first_axis = call->first_axis;
  instruction->call.site = call->site;
  instruction->call.device = call->device;
  instruction->device = device;
  TY_TRY(ty_region_copy(&p->plan->memory, &instruction->call.attrs, call->attrs,
                        (size_t)call->op->attr_count * sizeof(ty_attr)));
  for (int slot = 0; slot < call->input_count; slot++)
    TY_TRY(ty_value_of(p, &instruction->inputs[slot], call->inputs[slot]));
  const ty_instruction *same = ty_find_same(p, instruction);
  for (int i = 0; i < call->output_count && !same; i++) {
    TY_TRY(ty_new_value(p, &instruction->outputs[i], inferred[i].dtype, &inferred[i].shape, device));
    instruction->outputs[i]->producer = instruction;
  }
  if (!same && kind == TY_VIEW) {
    instruction->outputs[0]->block = instruction->inputs[0]->block;
    instruction->outputs[0]->viewed = ty_viewed_storage(instruction->inputs[0]);
  }
  if (!same && kind == TY_KERNEL) instruction->kernel = ty_device_kernel(device, call->op);
  if (!same) TY_TRY(ty_append(p, instruction));
  if (!same && kind == TY_KERNEL && call->op->element) TY_TRY(prepare_step(p, instruction, call));
  for (int i = 0; i < call->output_count; i++)
    outputs[i] = ty_tensor_retain((same ? same : instruction)->outputs[i]->tensor);
  return TY_OK;
}

/* What a tensor is a copy of, if that is on the device; or null. */
static ty_tensor *original_on(const ty_device *device, const ty_tensor *tensor) {
  const ty_instruction *producer =
      tensor->buffer ? NULL : ((const ty_value *)ty_as_symbolic(tensor)->meaning)->producer;
  bool is_there = producer && producer->kind == TY_TRANSFER && ty_device_of(producer->inputs[0]) == device;
  return is_there ? producer->inputs[0]->tensor : NULL;
}

static bool passes_through(const ty_call *call, const ty_layout *inferred, const ty_device *device) {
  const ty_op *op = call->op;
  bool is_same = op->view == ty_view_same || ty_op_is_transfer(op) || (op->element && strcmp(op->name, "astype") == 0);
  return is_same && inferred->dtype == call->inputs[0]->layout.dtype && !call->inputs[0]->is_number &&
         ty_tensor_home(call->inputs[0]) == device &&
         (ty_shape_is_known(&call->inputs[0]->layout.shape) || strcmp(op->name, "assert_shape") != 0);
}

static ty_status lower_static(ty_planner *p, ty_device *device, const ty_call *call, const ty_layout *inferred,
                              ty_tensor **outputs) {
  const ty_op *op = call->op;
  if (op->view) return emit(p, has_constant_host_inputs(call) ? TY_VIEW : TY_EAGER, device, call, inferred, outputs);
  if (accepts(p, device, call, inferred)) return emit(p, TY_KERNEL, device, call, inferred, outputs);
  /* A composite's own shape rule is what checks its host inputs. */
  if (op->decompose)
    return has_constant_host_inputs(call) ? ty_decompose(call, inferred, outputs)
                                          : emit(p, TY_EAGER, device, call, inferred, outputs);
  if (device == p->cpu || !ty_places_softly(p))
    return ty_fail(TY_UNIMPLEMENTED, "%s has no kernel for it", device->name);
  ty_call on_cpu = *call;
  on_cpu.device = p->cpu;
  return ty_fail_unnamed(ty_dispatch(&on_cpu, outputs));
}

ty_status ty_lower_call(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_planner *p = (ty_planner *)self;
  const ty_op *op = call->op;
  if (op->flags & TY_OP_STATEFUL) return lower_stateful(p, call, outputs);
  ty_device *device = ty_choose_device(call);
  TY_TRY(ty_check_device(call, device));
  if (passes_through(call, inferred, device)) {
    outputs[0] = ty_tensor_retain(call->inputs[0]);
    return TY_OK;
  }
  if (ty_op_is_transfer(op) && (outputs[0] = ty_tensor_retain(original_on(device, call->inputs[0])))) return TY_OK;
  if (ty_device_is_custom(device)) return emit(p, TY_EAGER, device, call, inferred, outputs);
  bool has_dispatched = false;
  if (!op->perform) TY_TRY(ty_bring_inputs(p, &has_dispatched, call, device, outputs));
  if (has_dispatched || ty_try_folding(p, call, inferred, outputs)) return TY_OK;
  if (!is_static(call, inferred)) return emit(p, TY_EAGER, device, call, inferred, outputs);
  if (!op->perform) return lower_static(p, device, call, inferred, outputs);
  return emit(p, ty_op_is_transfer(op) ? TY_TRANSFER : TY_EAGER, device, call, inferred, outputs);
}
