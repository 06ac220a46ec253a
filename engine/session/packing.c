/* Operands that kernels pack. A session keeps one copy of each for all its plans; a variable's is good until the
 * variable is written. A run holds the buffer that it started with, so packing again never writes under a run. */
#include "session/session.h"

static int packed_slot(const ty_instruction *instruction) { return __builtin_ctz(instruction->launch.packed_input); }

static bool is_same_operand(const ty_packed *a, const ty_packed *b) {
  return a->variable == b->variable && (a->variable || a->constant->buffer == b->constant->buffer) &&
         a->kernel == b->kernel && a->size == b->size && a->layout.data == b->layout.data &&
         a->layout.dtype == b->layout.dtype && ty_shape_equal(&a->layout.shape, &b->layout.shape) &&
         ty_layout_same_strides(&a->layout, &b->layout);
}

ty_status ty_share_packed(ty_session *session, ty_plan *plan) {
  for (int i = 0; i < plan->count; i++) {
    ty_instruction *instruction = plan->instructions[i];
    if (!ty_runs_kernel(instruction) || !instruction->launch.packed_input) continue;
    const ty_value *operand = instruction->inputs[packed_slot(instruction)];
    const ty_storage *storage = ty_storage_of(operand);
    ty_packed wanted = {0,
                        session->packed,
                        storage->constant ? NULL : plan->variables[storage->index].variable,
                        storage->constant,
                        instruction->kernel,
                        operand->layout,
                        .size = instruction->launch.packed_size};
    ty_packed *packed = session->packed;
    while (packed && !is_same_operand(packed, &wanted)) packed = packed->next;
    if (!packed) {
      if (!(packed = ty_allocate(session->graph->runtime, sizeof *packed))) return TY_OUT_OF_MEMORY;
      *packed = wanted;
      ty_tensor_retain(packed->constant);
      session->packed = packed;
    }
    packed->users++;
    instruction->packed = packed;
  }
  return TY_OK;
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
  TY_TRY(ty_buffer_new(ty_runtime_cpu(run->memory.runtime), &buffer, packed->size));
  launch->packed = buffer->data;
  launch->inputs[packed_slot(instruction)].data = (char *)source->buffer->data + (uintptr_t)packed->layout.data;
  ty_status status = instruction->kernel->pack(launch);
  if (status == TY_OK) packed->buffer = buffer;
  else ty_buffer_release(buffer);
  return status;
}

ty_status ty_refresh_packed(ty_run *run, ty_held_packed *held) {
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
