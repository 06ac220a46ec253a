/* Operands that kernels pack. A session keeps one copy of each for all its plans; a variable's is good until the
 * variable is written. A run holds the buffer that it started with, so packing again never writes under a run. */
#include "session/session.h"

static int packed_slot(const ty_instruction *instruction) { return __builtin_ctz(instruction->launch.packed_input); }

static const void *source_of(const ty_packed *packed) {
  return packed->constant ? (void *)packed->constant->buffer : (void *)packed->variable;
}

static bool is_packed_alike(const ty_packed *a, const ty_packed *b) {
  return a->kernel == b->kernel && a->size == b->size && a->layout.data == b->layout.data &&
         a->layout.dtype == b->layout.dtype && ty_shape_equal(&a->layout.shape, &b->layout.shape) &&
         ty_layout_same_strides(&a->layout, &b->layout);
}

/* `by_source` lists the copies of each variable and constant. */
static ty_status list_packed(ty_runtime *rt, ty_map *by_source, ty_packed *packed) {
  packed->same_source = ty_map_get(by_source, source_of(packed));
  return ty_map_put(rt, by_source, source_of(packed), packed);
}

static ty_status share(ty_session *session, ty_map *by_source, const ty_plan *plan, ty_instruction *instruction) {
  const ty_value *operand = instruction->inputs[packed_slot(instruction)];
  const ty_storage *storage = ty_storage_of(operand);
  ty_packed wanted = {.next = session->packed,
                      .variable = storage->constant ? NULL : plan->variables[storage->index].variable,
                      .constant = storage->constant,
                      .kernel = instruction->kernel,
                      .layout = operand->layout,
                      .size = instruction->launch.packed_size};
  ty_packed *packed = ty_map_get(by_source, source_of(&wanted));
  while (packed && !is_packed_alike(packed, &wanted)) packed = packed->same_source;
  if (!packed) {
    if (!(packed = ty_allocate(session->graph->runtime, sizeof *packed))) return TY_OUT_OF_MEMORY;
    *packed = wanted;
    ty_tensor_retain(packed->constant);
    session->packed = packed;
    TY_TRY(list_packed(session->graph->runtime, by_source, packed));
  }
  packed->users++;
  instruction->packed = packed;
  return TY_OK;
}

ty_status ty_share_packed(ty_session *session, ty_plan *plan) {
  ty_map by_source = {0};
  ty_status status = TY_OK;
  for (ty_packed *packed = session->packed; packed && status == TY_OK; packed = packed->next)
    status = list_packed(session->graph->runtime, &by_source, packed);
  for (int i = 0; i < plan->count && status == TY_OK; i++)
    if (ty_runs_kernel(plan->instructions[i]) && plan->instructions[i]->launch.packed_input)
      status = share(session, &by_source, plan, plan->instructions[i]);
  ty_free(by_source.entries);
  return status;
}

void ty_unshare_packed(ty_session *session, ty_plan *plan) {
  for (int i = 0; i < plan->count; i++)
    if (plan->instructions[i]->packed) plan->instructions[i]->packed->users--;
  for (ty_packed **link = &session->packed, *packed; (packed = *link);) {
    if (packed->users) {
      link = &packed->next;
      continue;
    }
    *link = packed->next;
    ty_buffer_release(packed->buffer);
    ty_tensor_release(packed->constant);
    ty_free(packed);
  }
}

static ty_status pack(ty_run *run, const ty_instruction *instruction, const ty_tensor *source) {
  ty_packed *packed = instruction->packed;
  ty_launch *launch = &run->launches[instruction->position];
  ty_buffer_release(packed->buffer);
  packed->buffer = NULL;
  ty_buffer *buffer;
  TY_TRY(ty_buffer_new(instruction->device, &buffer, packed->size));
  launch->packed = buffer->data;
  launch->inputs[packed_slot(instruction)].data = (char *)source->buffer->data + (uintptr_t)packed->layout.data;
  ty_launch stoppable = *launch;
  stoppable.stop = &run->stop;
  ty_status status = ty_buffer_touch(buffer, stoppable.stop);
  if (status == TY_OK) status = instruction->kernel->pack(&stoppable);
  if (status == TY_OK) packed->buffer = buffer;
  else ty_buffer_release(buffer);
  return status;
}

TY_OUTLINED ty_status ty_refresh_packed(ty_run *run, ty_held_packed *held) {
  const ty_instruction *instruction = held->instruction;
  ty_packed *packed = instruction->packed;
  if (held->buffer && (!packed->variable || packed->variable->version == held->version)) return TY_OK;
  ty_buffer_release(held->buffer);
  held->buffer = NULL;
  ty_held_variable source = {packed->constant, 0};
  if (packed->variable)
    TY_TRY(ty_hold_variable(
        run, &source, &run->plan->variables[ty_storage_of(instruction->inputs[packed_slot(instruction)])->index]));

  pthread_mutex_lock(&run->session->lock);
  ty_status status = packed->buffer && packed->version == source.version ? TY_OK : pack(run, instruction, source.value);
  if (status == TY_OK) {
    ty_count_up(&packed->buffer->references);
    *held = (ty_held_packed){instruction, packed->buffer, packed->version = source.version};
    run->launches[instruction->position].packed = packed->buffer->data;
  }
  pthread_mutex_unlock(&run->session->lock);
  if (packed->variable) ty_tensor_release(source.value);
  return status;
}
