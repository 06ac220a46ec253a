/* Connecting a run to memory: its arena and constants once, and its feeds, results and variables each time. */
#include "session/session.h"

/* A run keeps hold of a variable this small between runs. That saves it a lock, and costs a writer a tiny copy. */
enum { KEPT_VARIABLE_SIZE = 8192 };

/* Where a storage's address is kept, or null for one that never moves. */
static char *const *base_of(const ty_run *run, const ty_storage *storage) {
  switch (storage->kind) {
  case TY_FEED: return &run->feed_data[storage->index];
  case TY_RESULT: return &run->result_data[storage->index];
  case TY_VARIABLE_STORAGE: return &run->variable_data[storage->index];
  default: return NULL;
  }
}

char *ty_run_address(const ty_run *run, const ty_value *value) {
  const ty_storage *storage = ty_storage_of(value);
  char *const *base = base_of(run, storage);
  char *start = base                ? *base
                : storage->constant ? storage->constant->buffer->data
                                    : (char *)run->arenas[storage->index]->data + storage->offset;
  return start + (ptrdiff_t)ty_value_offset(value);
}

static ty_status connect(ty_run *run, void **pointer, const ty_value *value) {
  char *const *base = base_of(run, ty_storage_of(value));
  if (!base) *pointer = ty_run_address(run, value);
  else TY_TRY(ty_reserve(run->memory.runtime, &run->patches, (size_t)run->patch_count + 1, sizeof *run->patches));
  if (base) run->patches[run->patch_count++] = (ty_patch){pointer, base, ty_value_offset(value), NULL};
  return TY_OK;
}

static ty_status copy_launch(ty_run *run, const ty_instruction *instruction) {
  ty_launch *launch = &run->launches[instruction->position];
  *launch = instruction->launch;
  int slots = launch->input_count + launch->output_count;
  TY_TRY(ty_region_copy(&run->memory, &launch->inputs, launch->inputs, (size_t)slots * sizeof(ty_layout)));
  launch->outputs = launch->inputs + launch->input_count;
  launch->stop = instruction->position < run->plan->first_write ? &run->stop : NULL;
  for (int slot = 0; slot < slots; slot++) {
    const ty_value *value = instruction->inputs[slot];
    if (!value && launch->inputs[slot].dtype != TY_NO_DTYPE)
      value = instruction->outputs[0]; /* an epilogue's first input */
    if (value && !ty_is_packed_input(instruction, slot)) TY_TRY(connect(run, &launch->inputs[slot].data, value));
  }
  if (instruction->scratch) launch->scratch = ty_run_address(run, instruction->scratch);
  if (instruction->packed) run->packed[run->packed_count++].instruction = instruction;
  return instruction->is_journaled ? ty_journal_add(&run->journal, &run->memory, launch) : TY_OK;
}

static ty_status set_up(ty_run *run, const ty_plan *plan) {
  ty_region *memory = &run->memory;
  int packed = 0;
  for (int i = 0; i < plan->count; i++) packed += plan->instructions[i]->packed != NULL;
  run->only_computes = true;
  for (int i = 0; i < plan->count; i++)
    run->only_computes &= ty_runs_kernel(plan->instructions[i]) || plan->instructions[i]->kind >= TY_LABEL;
  for (int i = 0; i < plan->feed_count; i++) run->only_computes &= !ty_device_is_custom(plan->key.feeds[i].home);
  for (int i = 0; i < plan->result_count; i++) run->only_computes &= !ty_is_dynamic(plan->results[i]);
  TY_TAKE(memory, run->launches, plan->count);
  TY_TAKE(memory, run->packed, packed);
  TY_TAKE(memory, run->feed_data, plan->feed_count);
  TY_TAKE(memory, run->feeds, plan->feed_count);
  TY_TAKE(memory, run->held_feeds, plan->feed_count);
  TY_TAKE(memory, run->result_data, plan->result_count);
  TY_TAKE(memory, run->results, plan->result_count);
  TY_TAKE(memory, run->variable_data, plan->variable_count);
  TY_TAKE(memory, run->dynamic, plan->dynamic_count);
  TY_TAKE(memory, run->stacks, plan->stack_count);
  TY_TAKE(memory, run->variables, plan->variable_count);
  TY_TAKE(memory, run->arenas, plan->arena_count);
  ty_poller poller = {.stop = ty_stop_of(memory->runtime)};
  for (int i = 0; i < plan->arena_count; i++) {
    TY_TRY(ty_buffer_new(plan->arenas[i].device, &run->arenas[i], plan->arenas[i].size));
    TY_TRY(ty_buffer_touch(run->arenas[i], poller.stop));
  }
  for (int i = 0; i < plan->variable_count; i++) run->writes_variables |= plan->variables[i].is_written;
  TY_TAKE(memory, run->recordings, plan->recording_count);
  for (int i = 0; i < plan->count && !ty_poll(&poller, 500);) {
    const ty_instruction *first = plan->instructions[i];
    int first_patch = run->patch_count;
    for (int end = i + (int)ty_max(first->recorded_count, 1); i < end; i++)
      if (ty_runs_kernel(plan->instructions[i])) TY_TRY(copy_launch(run, plan->instructions[i]));
    if (first->recorded_count)
      run->recordings[first->recording] = (ty_recording){first->device, .first_patch = first_patch, run->patch_count};
  }
  return ty_poller_status(&poller);
}

ty_status ty_run_new(ty_run **out, ty_plan *plan) {
  ty_run *run = ty_allocate(plan->memory.runtime, sizeof *run);
  if (!run) return TY_OUT_OF_MEMORY;
  *run = (ty_run){.plan = plan, .memory.runtime = plan->memory.runtime};
  ty_status status = set_up(run, plan);
  if (status == TY_OK) *out = run;
  else ty_run_free(run);
  return status;
}

void ty_run_free(ty_run *run) {
  ty_drop_recordings(run);
  ty_journal_free(&run->journal);
  for (int i = 0; run->variables && i < run->plan->variable_count; i++) ty_tensor_release(run->variables[i].value);
  for (int i = 0; run->stacks && i < run->plan->stack_count; i++) ty_free(run->stacks[i].tensors);
  for (int i = 0; i < run->packed_count; i++) ty_buffer_release(run->packed[i].buffer);
  for (int i = 0; run->arenas && i < run->plan->arena_count; i++) ty_buffer_release(run->arenas[i]);
  ty_free(run->patches);
  ty_region_free(&run->memory);
  ty_free(run);
}

/* ---- Variables ---- */

/* With the variable's lock held: makes its value row-major, and if asked its own. The values stay the same. */
static ty_status settle(ty_runtime *rt, const ty_bound_variable *bound, bool needs_own) {
  ty_variable *variable = bound->variable;
  if (variable->dtype != bound->dtype)
    return ty_fail(TY_FAILED_PRECONDITION, "a variable's dtype has changed since the graph was built");
  if (variable->value->buffer->device != bound->device)
    return ty_fail(TY_FAILED_PRECONDITION, "a variable has moved to %s since the run began",
                   variable->value->buffer->device->name);
  if (variable->is_lent) return ty_tensor_layout(variable->value, &(const ty_layout *){NULL});
  if (ty_device_is_custom(bound->device)) return TY_OK;
  if (ty_layout_is_packed(&variable->value->layout) && (!needs_own || ty_tensor_is_sole_holder(variable->value)))
    return TY_OK;
  ty_tensor *copy;
  TY_TRY(ty_copy(rt, &copy, variable->value, variable->dtype));
  ty_variable_replace(variable, copy);
  return TY_OK;
}

ty_status ty_hold_variable(const ty_run *run, ty_held_variable *out, const ty_bound_variable *bound) {
  pthread_mutex_lock(&bound->variable->lock);
  ty_status status = settle(run->memory.runtime, bound, false);
  ty_tensor *value = bound->variable->value;
  /* Lent memory can change under a run: by the host between slices, or by a write that this run does not make. */
  bool may_change = bound->variable->is_lent && (run->is_sliced || value->buffer->is_writable);
  if (status == TY_OK && may_change) status = ty_copy(run->memory.runtime, &value, value, bound->dtype);
  if (status == TY_OK)
    *out = (ty_held_variable){may_change ? value : ty_tensor_retain(value), bound->variable->version};
  pthread_mutex_unlock(&bound->variable->lock);
  return status;
}

static ty_status bind_variables(ty_run *run) {
  for (int i = 0; i < run->plan->variable_count; i++) {
    const ty_bound_variable *bound = &run->plan->variables[i];
    ty_held_variable *held = &run->variables[i];
    if (bound->is_written || !bound->is_read || (held->value && held->version == bound->variable->version)) continue;
    ty_tensor_release(held->value);
    held->value = NULL;
    TY_TRY(ty_hold_variable(run, held, bound));
    run->variable_data[i] = held->value->layout.data;
  }
  for (int i = 0; i < run->packed_count; i++) TY_TRY(ty_refresh_packed(run, &run->packed[i]));
  return TY_OK;
}

static void unlock_first(ty_run *run, int count) {
  for (int i = 0; i < count && run->writes_variables; i++) {
    ty_variable *variable = run->plan->variables[i].variable;
    if (!run->plan->variables[i].is_written) continue;
    run->variables[i].version = ++variable->version;
    ty_variable_end_write(variable);
  }
}

ty_status ty_run_lock_variables(ty_run *run) {
  for (int i = 0; i < run->plan->variable_count && run->writes_variables; i++) {
    const ty_bound_variable *bound = &run->plan->variables[i];
    if (!bound->is_written) continue;
    ty_status status = ty_variable_begin_write(bound->variable);
    bool is_locked = status == TY_OK;
    if (is_locked && run->position > 0 && bound->variable->version != run->variables[i].version)
      status = ty_fail(TY_FAILED_PRECONDITION, "a variable that this run writes was written between its slices");
    if (status == TY_OK) status = settle(run->memory.runtime, bound, true);
    if (status != TY_OK) {
      unlock_first(run, i + is_locked);
      if (run->position > 0) run->failure = status;
      return status;
    }
    run->variable_data[i] = bound->variable->value->layout.data;
  }
  for (const ty_patch *patch = run->patches, *end = patch + run->patch_count; patch < end; patch++)
    *patch->pointer = *patch->base + (ptrdiff_t)patch->offset;
  return TY_OK;
}

void ty_run_unlock_variables(ty_run *run) { unlock_first(run, run->plan->variable_count); }

/* ---- Feeds and results ---- */

static ty_status bind_feed(ty_run *run, int index, ty_tensor *value) {
  ty_device *device = ty_device_of(run->plan->feeds[index]);
  const ty_buffer *buffer = value->buffer;
  bool is_as_planned =
      run->plan->key.feeds[index].keeps_order ||
      (buffer && buffer->device == device && !buffer->is_revoked && ty_layout_is_packed(&value->layout));
  ty_tensor **held = &run->held_feeds[index];
  if (!is_as_planned) TY_TRY(ty_packed_on(run->memory.runtime, held, value, device));
  else if (!run->only_computes || run->is_sliced) *held = ty_tensor_retain(value);
  run->feeds[index] = is_as_planned ? value : *held;
  run->feed_data[index] = run->feeds[index]->layout.data;
  return TY_OK;
}

ty_status ty_run_bind(ty_run *run, ty_tensor *const *values) {
  const ty_plan *plan = run->plan;
  for (int i = 0; i < plan->feed_count; i++) TY_TRY(bind_feed(run, i, values[i]));
  for (int i = 0; i < plan->result_count; i++) {
    const ty_value *result = plan->results[i];
    if (ty_is_dynamic(result)) continue;
    const ty_span *span = run->buffers ? &run->buffers[i] : NULL;
    if (span) TY_TRY(ty_check_span(span, &result->layout));
    bool is_direct = span && ty_device_is_host(ty_device_of(result)) && ty_layout_is_packed(&result->layout);
    if (!is_direct) TY_TRY(ty_tensor_allocate(ty_device_of(result), &run->results[i], &result->layout));
    if (!is_direct) TY_TRY(ty_buffer_touch(run->results[i]->buffer, &run->stop));
    run->result_data[i] = is_direct ? span->data : run->results[i]->layout.data;
  }
  return bind_variables(run);
}

ty_status ty_check_span(const ty_span *span, const ty_layout *layout) {
  if (span->data && span->size == ty_layout_size(layout) && (uintptr_t)span->data % ty_dtype_size(layout->dtype) == 0)
    return TY_OK;
  return TY_INVALID("a result of %s %s needs an aligned buffer of %zu bytes, not %zu", ty_dtype_name(layout->dtype),
                    ty_shape_text(&layout->shape).chars, ty_layout_size(layout), span->size);
}

static void release_all(ty_tensor **tensors, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensors[i]) ty_tensor_release(tensors[i]);
    tensors[i] = NULL;
  }
}

void ty_run_unbind(ty_run *run) {
  const ty_plan *plan = run->plan;
  release_all(run->held_feeds, (size_t)plan->feed_count);
  release_all(run->results, (size_t)plan->result_count);
  release_all(run->dynamic, (size_t)plan->dynamic_count);
  for (int i = 0; i < plan->stack_count; i++)
    release_all(run->stacks[i].tensors, run->stacks[i].count), run->stacks[i].count = 0;
  for (int i = 0; i < plan->variable_count; i++)
    if (run->variables[i].value &&
        (run->variables[i].value->buffer->size > KEPT_VARIABLE_SIZE || ty_device_is_custom(plan->variables[i].device) ||
         plan->variables[i].variable->is_lent))
      release_all(&run->variables[i].value, 1);
}
