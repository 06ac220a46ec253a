/* Runs the passes, and makes the values and instructions that they work on. */
#include "session/planner.h"

ty_status ty_new_value(ty_planner *p, ty_value **out, ty_dtype dtype, const ty_shape *shape, ty_device *device) {
  ty_value *value;
  TY_TAKE(&p->plan->memory, value, 1);
  TY_TAKE(&p->plan->memory, value->storage, 1);
  TY_TRY(ty_tensor_symbolic(p->runtime, &value->tensor, dtype, shape, NULL));
  if (!ty_scope_adopt(&p->scope, value->tensor)) return p->scope.status;
  ty_as_symbolic(value->tensor)->meaning = value;
  ty_as_symbolic(value->tensor)->home = value->storage->device = device;
  value->layout = (ty_layout){.dtype = dtype, .shape = *shape};
  value->block = value->storage->block = p->block;
  if (ty_shape_is_known(shape) && !ty_device_is_custom(device)) {
    ty_layout_pack(&value->layout);
    value->storage->size = ty_layout_size(&value->layout);
  } else {
    value->storage->kind = TY_DYNAMIC;
    value->storage->index = p->plan->dynamic_count++;
  }
  *out = value;
  return TY_OK;
}

ty_status ty_new_value_like(ty_planner *p, ty_value **out, const ty_value *value) {
  return ty_new_value(p, out, value->layout.dtype, &value->layout.shape, ty_device_of(value));
}

ty_status ty_new_instruction(ty_planner *p, ty_instruction **out, ty_instruction_kind kind, int inputs, int outputs) {
  ty_instruction *instruction;
  TY_TAKE(&p->plan->memory, instruction, 1);
  TY_TAKE(&p->plan->memory, instruction->inputs, inputs + outputs);
  instruction->outputs = instruction->inputs + inputs;
  instruction->kind = kind;
  instruction->node = p->node;
  instruction->block = p->block;
  instruction->device = p->cpu;
  instruction->call = (ty_call){p->runtime, .input_count = inputs, .output_count = outputs};
  *out = instruction;
  return TY_OK;
}

ty_status ty_append(ty_planner *p, ty_instruction *instruction) {
  ty_plan *plan = p->plan;
  TY_TRY(ty_poll_planning(p));
  TY_TRY(ty_reserve(p->runtime, &plan->instructions, (size_t)plan->count + 1, sizeof(ty_instruction *)));
  instruction->position = plan->count;
  plan->instructions[plan->count++] = instruction;
  return TY_OK;
}

ty_status ty_append_move(ty_planner *p, ty_value *to, ty_value *from) {
  ty_instruction *move;
  TY_TRY(ty_new_instruction(p, &move, ty_is_dynamic(to) || ty_is_dynamic(from) ? TY_EAGER : TY_MOVE, 1, 1));
  move->device = ty_device_of(to);
  move->inputs[0] = from;
  move->outputs[0] = to;
  return ty_append(p, move);
}

ty_status ty_take_instructions(ty_planner *p, ty_instruction ***list, int *count) {
  *count = p->plan->count;
  p->plan->count = 0;
  return ty_region_copy(&p->transient, list, p->plan->instructions, (size_t)*count * sizeof(ty_instruction *));
}

ty_status ty_rewrite(ty_planner *p, ty_status (*pass)(ty_planner *, ty_instruction *)) {
  ty_instruction **before;
  int count;
  TY_TRY(ty_take_instructions(p, &before, &count));
  for (int i = 0; i < count; i++) {
    p->node = before[i]->node;
    p->block = before[i]->block;
    TY_TRY(pass(p, before[i]));
  }
  return TY_OK;
}

void ty_keep_needed(ty_plan *plan) {
  int kept = 0;
  for (int i = 0; i < plan->count; i++) {
    ty_instruction *instruction = plan->instructions[i];
    if (!instruction->is_needed) continue;
    instruction->position = kept;
    plan->instructions[kept++] = instruction;
  }
  plan->count = kept;
}

static ty_status keep_constant(ty_planner *p, ty_storage *storage) {
  ty_plan *plan = p->plan;
  if (storage->kind != TY_CONSTANT || storage->index) return TY_OK;
  TY_TRY(ty_reserve(p->runtime, &plan->constants, (size_t)plan->constant_count + 1, sizeof(ty_tensor *)));
  plan->constants[plan->constant_count++] = ty_tensor_retain(storage->constant);
  storage->index = plan->constant_count;
  return TY_OK;
}

/* Shell's sort, since qsort takes memory from the C library. */
static void sort_by_address(ty_variable_state *states, int count) {
  for (int gap = count / 2; gap > 0; gap = gap == 2 ? 1 : (int)(gap / 2.2)) {
    for (int i = gap; i < count; i++) {
      ty_variable_state state = states[i];
      int place = i;
      for (; place >= gap && (uintptr_t)states[place - gap].binding.variable > (uintptr_t)state.binding.variable;
           place -= gap)
        states[place] = states[place - gap];
      states[place] = state;
    }
  }
}

/* Takes what the instructions use from outside: the constants, and the list of variables. */
static ty_status bind_outside(ty_planner *p) {
  ty_plan *plan = p->plan;
  sort_by_address(p->variables, plan->variable_count);
  TY_TAKE(&plan->memory, plan->variables, plan->variable_count);
  for (int i = 0; i < plan->variable_count; i++) {
    plan->variables[i] = p->variables[i].binding;
    p->variables[i].initial->storage->index = i;
  }
  plan->first_write = plan->count;
  for (int i = plan->count - 1; i >= 0; i--) {
    const ty_instruction *instruction = plan->instructions[i];
    TY_TRY(ty_poll_planning(p));
    for (int k = 0; k < instruction->call.output_count && !instruction->is_journaled; k++)
      if (ty_storage_of(instruction->outputs[k])->kind == TY_VARIABLE_STORAGE) plan->first_write = i;
    for (int slot = 0; slot < instruction->call.input_count; slot++) {
      ty_storage *storage = instruction->inputs[slot] ? ty_storage_of(instruction->inputs[slot]) : NULL;
      if (storage) TY_TRY(keep_constant(p, storage));
      if (storage && storage->kind == TY_VARIABLE_STORAGE)
        plan->variables[storage->index].is_read |= !ty_is_packed_input(instruction, slot);
    }
  }
  return TY_OK;
}

static ty_status run_passes(ty_planner *p, ty_tensor *const *values) {
  TY_TRY(ty_prune(p));
  TY_TRY(ty_place_nodes(p));
  TY_TRY(ty_lower(p, values));
  ty_remove_dead_code(p);
  TY_TRY(ty_fuse(p));
  TY_TRY(ty_choose_layouts(p));
  TY_TRY(ty_add_checks(p));
  TY_TRY(ty_gather_device_work(p));
  TY_TRY(ty_assign_memory(p));
  ty_choose_recordings(p);
  TY_TRY(bind_outside(p));
  return ty_poller_status(&p->poller);
}

ty_status ty_make_plan(ty_plan **out, ty_graph *graph, const ty_session_options *options, const ty_request *request,
                       ty_tensor *const *values) {
  ty_runtime *rt = graph->runtime;
  ty_plan *plan = ty_allocate(rt, sizeof *plan);
  if (!plan) return TY_OUT_OF_MEMORY;
  *plan = (ty_plan){1, {.runtime = rt}, .feed_count = request->feed_count, .result_count = request->fetch_count};
  ty_planner p = {.runtime = rt,
                  graph,
                  options,
                  request,
                  plan,
                  ty_runtime_cpu(rt),
                  {.stop = ty_stop_of(rt)},
                  .transient.runtime = rt};
  ty_scope_open(&p.scope, rt);
  pthread_mutex_lock(&graph->lock);
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  ty_status status = run_passes(&p, values);
  ty_interceptor_swap(interceptors);
  pthread_mutex_unlock(&graph->lock);
  ty_scope_close(&p.scope, NULL, NULL);
  ty_region_free(&p.transient);
  ty_free(p.variables);
  ty_free(p.initial_values.entries);
  ty_free(p.constants.entries);
  if (status == TY_OK) *out = plan;
  else ty_plan_free(plan);
  return status;
}

void ty_plan_free(ty_plan *plan) {
  for (int i = 0; i < plan->constant_count; i++) ty_tensor_release(plan->constants[i]);
  ty_free(plan->constants);
  ty_free(plan->arenas);
  ty_free(plan->instructions);
  ty_region_free(&plan->memory);
  ty_free(plan);
}
