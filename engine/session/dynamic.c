/* Instructions that work on tensors as eager code does. A value in the run's own memory is lent to them as wrapped
 * memory, which no op overwrites, and anything that they keep of it is copied. */
#include "session/session.h"

/* The tensor that a storage is the buffer of, if the run will not write to that. */
static ty_tensor *holder_of(const ty_run *run, const ty_storage *storage) {
  if (storage->kind != TY_VARIABLE_STORAGE)
    return storage->kind == TY_FEED ? run->feeds[storage->index] : storage->constant;
  const ty_bound_variable *bound = &run->plan->variables[storage->index];
  return bound->is_written && ty_device_is_custom(bound->device) ? bound->variable->value
                                                                 : run->variables[storage->index].value;
}

static ty_tensor *tensor_of(ty_scope *scope, const ty_run *run, const ty_value *value, bool may_be_kept) {
  if (!value || scope->status != TY_OK) return NULL;
  const ty_storage *storage = ty_storage_of(value);
  if (storage->kind == TY_DYNAMIC) return run->dynamic[storage->index];
  if (storage->constant && !value->producer) return storage->constant;
  ty_tensor *holder = holder_of(run, storage), *tensor = NULL, *copy = NULL;
  ty_layout layout = ty_is_dynamic(value) ? holder->layout : value->layout;
  if (!ty_is_dynamic(value)) layout.data = ty_run_address(run, value);
  ty_scope_check(scope,
                 holder ? ty_tensor_view(&tensor, holder, &layout) : ty_tensor_lend(storage->device, &tensor, &layout));
  if (!ty_scope_adopt(scope, tensor) || holder || !may_be_kept) return scope->status == TY_OK ? tensor : NULL;
  ty_scope_check(scope, ty_copy(scope->runtime, &copy, tensor, layout.dtype));
  return ty_scope_adopt(scope, copy);
}

static ty_status keep(ty_runtime *rt, ty_tensor **out, ty_tensor *tensor, ty_device *device) {
  if (ty_as_local(rt, tensor->buffer->device) != device) return ty_transfer(rt, out, tensor, device);
  if (tensor->buffer->is_wrapped || tensor->is_number) return ty_copy(rt, out, tensor, tensor->layout.dtype);
  *out = ty_tensor_retain(tensor);
  return TY_OK;
}

static ty_status set_value(ty_run *run, const ty_value *value, ty_tensor *tensor) {
  ty_runtime *rt = run->memory.runtime;
  const ty_storage *storage = value->storage;
  ty_shape shape = value->layout.shape;
  if (!ty_shape_merge(&shape, &tensor->layout.shape))
    return TY_INVALID("the shape is %s, not %s", ty_shape_text(&tensor->layout.shape).chars,
                      ty_shape_text(&value->layout.shape).chars);
  ty_tensor *kept;
  TY_TRY((ty_is_dynamic(value) ? keep : ty_packed_on)(rt, &kept, tensor, storage->device));
  ty_status status = TY_OK;
  if (!ty_is_dynamic(value)) {
    char *to = ty_run_address(run, value);
    size_t size = ty_layout_size(&value->layout);
    status = storage->device == ty_runtime_cpu(rt)
                 ? ty_copy_until(ty_stop_of(rt), to, kept->layout.data, size)
                 : ty_copy_bytes(storage->device, to, kept->buffer->device, kept->layout.data, size);
    ty_tensor_release(kept);
  } else if (storage->kind == TY_VARIABLE_STORAGE) {
    ty_variable_replace(run->plan->variables[storage->index].variable, kept);
  } else {
    ty_tensor_release(run->dynamic[storage->index]);
    run->dynamic[storage->index] = kept;
  }
  return status;
}

static ty_status push(ty_runtime *rt, ty_stack *stack, ty_tensor *tensor) {
  TY_TRY(ty_reserve(rt, &stack->tensors, stack->count + 1, sizeof(ty_tensor *)));
  TY_TRY(keep(rt, &stack->tensors[stack->count], tensor, ty_as_local(rt, tensor->buffer->device)));
  stack->count++;
  return TY_OK;
}

static ty_tensor *pop(ty_scope *scope, ty_stack *stack) {
  if (stack->count) return ty_scope_adopt(scope, stack->tensors[--stack->count]);
  ty_scope_check(scope, ty_fail(TY_FAILED_PRECONDITION, "a gradient ran more often than its loop or branch"));
  return NULL;
}

/* A dynamic tensor that nothing reads later is let go at once, unless it is a result. */
static void drop_spent(ty_run *run, const ty_instruction *instruction) {
  for (int slot = 0; slot < instruction->call.input_count; slot++) {
    const ty_value *input = instruction->inputs[slot];
    if (!input || input->storage->kind != TY_DYNAMIC) continue;
    if (input->storage->last != instruction->position && !ty_has_bit(instruction->call.donated, slot)) continue;
    ty_tensor_release(run->dynamic[input->storage->index]);
    run->dynamic[input->storage->index] = NULL;
  }
}

TY_OUTLINED ty_status ty_run_dynamic(ty_run *run, const ty_instruction *instruction) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, run->memory.runtime);
  ty_call call = instruction->call;
  ty_tensor **inputs = ty_scope_slots(s, call.input_count), **outputs = ty_scope_slots(s, call.output_count);
  for (int slot = 0; inputs && slot < call.input_count; slot++)
    inputs[slot] = tensor_of(s, run, instruction->inputs[slot], ty_device_is_custom(instruction->device));
  call.inputs = inputs;
  if (!inputs || s->status != TY_OK) return ty_scope_close(s, NULL, NULL);

  if (instruction->kind == TY_PUSH) s->status = push(s->runtime, &run->stacks[instruction->stack], inputs[0]);
  else if (instruction->kind == TY_POP) outputs[0] = pop(s, &run->stacks[instruction->stack]);
  else if (call.op) ty_scope_dispatch(s, &call, outputs);
  else outputs[0] = inputs[0];
  for (int i = 0; i < call.output_count && s->status == TY_OK && outputs[i]; i++)
    s->status = set_value(run, instruction->outputs[i], outputs[i]);
  drop_spent(run, instruction);
  return ty_scope_close(s, NULL, NULL);
}
