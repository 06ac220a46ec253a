/* From nodes to instructions. Each needed node is dispatched again, now with the feeds' shapes, to an interceptor that
 * folds, merges, decomposes or emits it. A variable is only its latest value until the end, when that is moved into it.
 */
#include "ops/compose.h"
#include "ops/rules.h"
#include "session/planner.h"

ty_status ty_value_of(ty_planner *p, ty_value **out, ty_tensor *tensor) {
  if (tensor && tensor->buffer) return ty_constant_value(p, out, tensor);
  *out = !tensor ? NULL : ty_node_of(tensor) ? ty_note_of(p, tensor)->value : ty_as_symbolic(tensor)->meaning;
  return *out || !tensor ? TY_OK
                         : TY_INVALID("'%s' is needed, but what gives it does not run", ty_node_of(tensor)->name);
}

/* ---- Variables ---- */

ty_status ty_variable_state_of(ty_planner *p, ty_variable_state **out, ty_variable *variable) {
  if (!ty_map_find(&p->variable_places, variable)) {
    ty_value *initial;
    ty_plan *plan = p->plan;
    TY_TRY(ty_reserve(p->runtime, &p->variables, (size_t)plan->variable_count + 1, sizeof *p->variables));
    ty_device *device = ty_as_local(p->runtime, ty_variable_device(variable));
    TY_TRY(ty_new_value(p, &initial, variable->dtype, &variable->shape, device));
    TY_TRY(ty_map_add(p->runtime, &p->variable_places, variable));
    initial->block = NULL;
    *initial->storage = (ty_storage){TY_VARIABLE_STORAGE, initial->storage->size, device, plan->variable_count,
                                     .number = plan->variable_count};
    ty_map_find(&p->variable_places, variable)->value = initial->tensor;
    p->variables[plan->variable_count++] = (ty_variable_state){
        initial, initial, {variable, variable->dtype, ty_variable_device(variable), false, false}, NULL};
  }
  const ty_value *initial = ty_as_symbolic(ty_map_find(&p->variable_places, variable)->value)->meaning;
  *out = &p->variables[initial->storage->index];
  return TY_OK;
}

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
  }
  if (call->output_count) outputs[0] = ty_tensor_retain(old);
  return TY_OK;
}

/* ---- Other ops ---- */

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
  if (!same && kind == TY_KERNEL) {
    instruction->kernel = ty_device_kernel(device, call->op);
    instruction->rechecks = !has_constant_host_inputs(call);
  }
  if (!same) TY_TRY(ty_append(p, instruction));
  if (!same && kind == TY_KERNEL && call->op->element) TY_TRY(prepare_step(p, instruction, call));
  for (int i = 0; i < call->output_count; i++)
    outputs[i] = ty_tensor_retain((same ? same : instruction)->outputs[i]->tensor);
  return TY_OK;
}

static bool is_transfer(const ty_op *op) { return op->perform && strcmp(op->name, "to") == 0; }

/* What a tensor is a copy of, if that is on the device; or null. */
static ty_tensor *original_on(const ty_device *device, const ty_tensor *tensor) {
  const ty_instruction *producer =
      tensor->buffer ? NULL : ((const ty_value *)ty_as_symbolic(tensor)->meaning)->producer;
  bool is_there = producer && producer->kind == TY_TRANSFER && ty_device_of(producer->inputs[0]) == device;
  return is_there ? producer->inputs[0]->tensor : NULL;
}

static bool passes_through(const ty_call *call, const ty_layout *inferred, const ty_device *device) {
  const ty_op *op = call->op;
  bool is_same = op->view == ty_view_same || is_transfer(op) || (op->element && strcmp(op->name, "astype") == 0);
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

static ty_status intercept(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_planner *p = (ty_planner *)self;
  const ty_op *op = call->op;
  if (op->flags & TY_OP_STATEFUL) return lower_stateful(p, call, outputs);
  ty_device *device = ty_choose_device(call);
  TY_TRY(ty_check_device(call, device));
  if (passes_through(call, inferred, device)) {
    outputs[0] = ty_tensor_retain(call->inputs[0]);
    return TY_OK;
  }
  if (is_transfer(op) && (outputs[0] = ty_tensor_retain(original_on(device, call->inputs[0])))) return TY_OK;
  if (ty_device_is_custom(device)) return emit(p, TY_EAGER, device, call, inferred, outputs);
  bool has_dispatched = false;
  if (!op->perform) TY_TRY(ty_bring_inputs(p, &has_dispatched, call, device, outputs));
  if (has_dispatched || ty_try_folding(p, call, inferred, outputs)) return TY_OK;
  if (!is_static(call, inferred)) return emit(p, TY_EAGER, device, call, inferred, outputs);
  if (!op->perform) return lower_static(p, device, call, inferred, outputs);
  return emit(p, is_transfer(op) ? TY_TRANSFER : TY_EAGER, device, call, inferred, outputs);
}

/* ---- Nodes ---- */

static ty_status lower_plain(ty_planner *p, const ty_node *node) {
  ty_call call = node->record.call;
  ty_scope scope;
  ty_scope_open(&scope, p->runtime);
  ty_tensor **inputs = ty_scope_slots(&scope, call.input_count), **outputs = ty_scope_slots(&scope, call.output_count);
  for (int slot = 0; slot < call.input_count && scope.status == TY_OK; slot++) {
    ty_value *value;
    if (ty_scope_check(&scope, ty_value_of(p, &value, call.inputs[slot])) && value) inputs[slot] = value->tensor;
  }
  call.inputs = inputs;
  call.device = ty_device_of_node(p, node);
  if (scope.status == TY_OK) ty_scope_dispatch(&scope, &call, outputs);
  if (scope.status == TY_OK && call.output_count) ty_settle_group(p, node, ty_tensor_home(outputs[0]));
  for (int i = 0; i < call.output_count && scope.status == TY_OK; i++) {
    ty_tensor_note *note = ty_note_of(p, node->record.outputs[i]);
    ty_dtype dtype = outputs[i]->layout.dtype, built = node->record.outputs[i]->layout.dtype;
    if (dtype != built)
      scope.status = ty_fail(TY_FAILED_PRECONDITION, "gives %s, but gave %s when the graph was built: %s",
                             ty_dtype_name(dtype), ty_dtype_name(built),
                             call.op->flags & TY_OP_STATEFUL ? "its variable's dtype has changed"
                                                             : "a scalar was declared with an unknown rank");
    else if (!note->is_fed) scope.status = ty_value_of(p, &note->value, outputs[i]);
  }
  return ty_scope_close(&scope, NULL, NULL);
}

/* A value from outside every loop and branch is simply still there. Any other is stacked, once for each recall. */
static ty_status push_for_recalls(ty_planner *p, const ty_tensor_note *note) {
  for (ty_tensor_note *recall = note->value ? note->recalls : NULL; recall; recall = recall->next_recall) {
    recall->value = note->value;
    recall->push = NULL;
    if (!note->value->block || !note->value->block->outer) continue;
    TY_TRY(ty_new_instruction(p, &recall->push, TY_PUSH, 1, 0));
    recall->push->inputs[0] = note->value;
    recall->push->stack = p->plan->stack_count++;
    TY_TRY(ty_append(p, recall->push));
  }
  return TY_OK;
}

static ty_status lower_recall(ty_planner *p, ty_tensor_note *note) {
  if (!note->value) return TY_INVALID("the loop or branch that this is the gradient of does not run");
  if (!note->push) return TY_OK;
  ty_instruction *pop;
  TY_TRY(ty_new_instruction(p, &pop, TY_POP, 0, 1));
  TY_TRY(ty_new_value_like(p, &note->value, note->push->inputs[0]));
  pop->outputs[0] = note->value;
  pop->target = note->push;
  pop->stack = note->push->stack;
  return ty_append(p, pop);
}

static ty_status lower_control(ty_planner *p, const ty_node *node) {
  ty_device *outer = p->inherited;
  p->inherited = ty_device_of_node(p, node);
  ty_status status = node->kind == TY_WHILE_NODE ? ty_lower_while(p, node) : ty_lower_cond(p, node);
  p->inherited = outer;
  return status;
}

static ty_status lower_node(ty_planner *p, const ty_node *node) {
  switch (node->kind) {
  case TY_PLACEHOLDER_NODE:
    if (ty_note_of(p, node->record.outputs[0])->value) return TY_OK;
    return TY_INVALID("this placeholder needs a feed of %s %s", ty_dtype_name(node->record.outputs[0]->layout.dtype),
                      ty_shape_text(&node->record.outputs[0]->layout.shape).chars);
  case TY_RECALL_NODE: return lower_recall(p, ty_note_of(p, node->record.outputs[0]));
  case TY_WHILE_NODE:
  case TY_COND_NODE: return lower_control(p, node);
  default: return lower_plain(p, node);
  }
}

ty_status ty_lower_nodes(ty_planner *p, const ty_graph *graph) {
  const ty_node *outer = p->node;
  for (int i = 0; i < graph->node_count; i++) {
    const ty_node *node = p->node = graph->nodes[i];
    ty_status status = p->needed_nodes[node->id] ? lower_node(p, node) : TY_OK;
    if (status != TY_OK) return ty_fail(status, "node '%s': %s", node->name, ty_error_message());
    for (int k = 0; k < node->record.call.output_count; k++) {
      const ty_tensor_note *note = ty_note_of(p, node->record.outputs[k]);
      if (note->is_demanded && note->value) note->value->uses++;
      TY_TRY(push_for_recalls(p, note));
    }
  }
  p->node = outer;
  return TY_OK;
}

/* ---- The two ends of the plan ---- */

static ty_status lower_feeds(ty_planner *p, ty_tensor *const *values) {
  TY_TAKE(&p->plan->memory, p->plan->feeds, p->plan->feed_count);
  for (int i = 0; i < p->plan->feed_count; i++) {
    const ty_tensor *fed = p->request->feeds[i];
    const ty_layout *given = &values[i]->layout;
    ty_shape shape = fed->layout.shape;
    if (!ty_shape_is_known(&given->shape))
      return TY_INVALID("the feed '%s' is symbolic, and its shape is not known", ty_node_of(fed)->name);
    if (given->dtype != fed->layout.dtype || !ty_shape_merge(&shape, &given->shape))
      return TY_INVALID("the feed '%s' must be %s %s, not %s %s", ty_node_of(fed)->name,
                        ty_dtype_name(fed->layout.dtype), ty_shape_text(&fed->layout.shape).chars,
                        ty_dtype_name(given->dtype), ty_shape_text(&given->shape).chars);
    ty_device *device = ty_as_local(p->runtime, ty_tensor_home(values[i]));
    if (!device) device = p->cpu;
    if (device->heap != p->cpu->heap) return TY_INVALID("%s belongs to another runtime", device->name);
    TY_TRY(ty_new_value(p, &p->plan->feeds[i], given->dtype, &given->shape, device));
    ty_value *value = ty_note_of(p, fed)->value = p->plan->feeds[i];
    value->storage->kind = TY_FEED;
    value->storage->index = i;
    p->node = ty_node_of(fed);
    TY_TRY(ty_bring_to(p, &ty_note_of(p, fed)->value, ty_device_of_node(p, p->node)));
    ty_settle_group(p, p->node, device);
  }
  return TY_OK;
}

static ty_status lower_results(ty_planner *p) {
  TY_TAKE(&p->plan->memory, p->plan->results, p->plan->result_count);
  for (int i = 0; i < p->plan->result_count; i++) {
    ty_value *fetched = ty_note_of(p, p->request->fetches[i])->value, *result;
    p->node = ty_node_of(p->request->fetches[i]);
    TY_TRY(ty_new_value_like(p, &result, fetched));
    if (!ty_is_dynamic(result)) result->storage->kind = TY_RESULT, result->storage->index = i;
    TY_TRY(ty_append_move(p, p->plan->results[i] = result, fetched));
  }
  return TY_OK;
}

static ty_status commit_variables(ty_planner *p) {
  ty_value **to, **from;
  TY_TAKE(&p->transient, to, p->plan->variable_count);
  TY_TAKE(&p->transient, from, p->plan->variable_count);
  for (int i = 0; i < p->plan->variable_count; i++) to[i] = p->variables[i].initial, from[i] = p->variables[i].current;
  p->node = NULL;
  return ty_move_together(p, to, from, p->plan->variable_count);
}

ty_status ty_lower(ty_planner *p, ty_tensor *const *values) {
  TY_TAKE(&p->plan->memory, p->block, 1);
  p->block->is_open = true;
  TY_TRY(ty_begin_merging(p));
  p->lowering.intercept = intercept;
  ty_interceptor_push(&p->lowering);
  ty_status status = lower_feeds(p, values);
  if (status == TY_OK) status = ty_lower_nodes(p, p->graph);
  if (status == TY_OK) status = lower_results(p);
  if (status == TY_OK) status = commit_variables(p);
  ty_interceptor_remove(&p->lowering);
  return status;
}
