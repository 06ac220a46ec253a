/* From nodes to instructions. Each needed node is dispatched again, now with the feeds' shapes, to the interceptor in
 * emit.c. A variable is only its latest value until the end, when that is moved into it. */
#include "session/planner.h"

ty_status ty_value_of(ty_planner *p, ty_value **out, ty_tensor *tensor) {
  if (tensor && tensor->buffer) return ty_constant_value(p, out, tensor);
  *out = !tensor ? NULL : ty_node_of(tensor) ? ty_note_of(p, tensor)->value : ty_as_symbolic(tensor)->meaning;
  return *out || !tensor ? TY_OK
                         : TY_INVALID("'%s' is needed, but what gives it does not run", ty_node_of(tensor)->name);
}

ty_status ty_variable_state_of(ty_planner *p, ty_variable_state **out, ty_variable *variable) {
  ty_value *initial = ty_map_get(&p->initial_values, variable);
  if (!initial) {
    ty_plan *plan = p->plan;
    TY_TRY(ty_reserve(p->runtime, &p->variables, (size_t)plan->variable_count + 1, sizeof *p->variables));
    ty_device *device = ty_as_local(p->runtime, ty_variable_device(variable));
    TY_TRY(ty_new_value(p, &initial, variable->dtype, &variable->shape, device));
    TY_TRY(ty_map_put(p->runtime, &p->initial_values, variable, initial));
    initial->block = NULL;
    *initial->storage = (ty_storage){TY_VARIABLE_STORAGE, initial->storage->size, device, plan->variable_count,
                                     .number = plan->variable_count};
    p->variables[plan->variable_count++] = (ty_variable_state){
        initial, initial, {variable, variable->dtype, ty_variable_device(variable), false, false}, NULL};
  }
  *out = &p->variables[initial->storage->index];
  return TY_OK;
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
  ty_node_list list = ty_nodes_of(p, graph);
  for (int i = 0; i < list.count; i++) {
    const ty_node *node = p->node = list.nodes[i];
    TY_TRY(ty_poll_planning(p));
    ty_status status = p->needed_nodes[ty_place_of_node(p, node)] ? lower_node(p, node) : TY_OK;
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
    if (ty_feed_keeps_order(values[i])) {
      memcpy(value->layout.strides, given->strides, (size_t)given->shape.rank * sizeof *given->strides);
      p->results_keep_order = true;
    }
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
  p->lowering.intercept = ty_lower_call;
  ty_interceptor_push(&p->lowering);
  ty_status status = lower_feeds(p, values);
  if (status == TY_OK) status = ty_lower_nodes(p, p->graph);
  if (status == TY_OK) status = lower_results(p);
  if (status == TY_OK) status = commit_variables(p);
  ty_interceptor_remove(&p->lowering);
  return status;
}
