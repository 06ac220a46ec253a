/* Constants, and running at planning time what depends on nothing else. */
#include "ops/compose.h"
#include "session/planner.h"

/* A result may be this large even if its inputs are smaller. Above that, making it again is better than keeping it. */
enum { ALWAYS_FOLDED = 64 << 10, COMPARED = 128 };

static bool has_same_bytes(const ty_tensor *a, const ty_tensor *b) {
  return a->layout.dtype == b->layout.dtype && a->is_number == b->is_number && a->buffer->device == b->buffer->device &&
         ty_shape_equal(&a->layout.shape, &b->layout.shape) &&
         memcmp(a->layout.data, b->layout.data, ty_layout_size(&a->layout)) == 0;
}

static ty_status new_constant(ty_planner *p, ty_value **out, ty_tensor *constant) {
  const ty_layout *layout;
  if (!ty_scope_adopt(&p->scope, ty_tensor_retain(constant))) return TY_OUT_OF_MEMORY;
  TY_TRY(ty_tensor_layout(constant, &layout));
  ty_value *value;
  TY_TAKE(&p->plan->memory, value, 1);
  TY_TAKE(&p->plan->memory, value->storage, 1);
  const ty_buffer *buffer = constant->buffer;
  *value->storage =
      (ty_storage){TY_CONSTANT, buffer->size, ty_as_local(p->runtime, buffer->device), .constant = constant};
  value->layout = *layout;
  value->layout.data =
      (void *)((uintptr_t)layout->data - (uintptr_t)buffer->data); /* NOLINT(performance-no-int-to-ptr) */
  value->tensor = constant;
  *out = value;
  return TY_OK;
}

/* Small constants with equal contents share a value, so that the ops on them can be merged. */
ty_status ty_constant_value(ty_planner *p, ty_value **out, ty_tensor *constant) {
  const ty_layout *layout = &constant->layout;
  if (ty_layout_size(layout) <= COMPARED && ty_tensor_is_readable(constant) && ty_layout_is_packed(layout)) {
    ty_value **known = &p->small_constants[ty_hash_slot(
        p, ty_hash_bytes(TY_HASH_START + (uint64_t)layout->dtype, layout->data, ty_layout_size(layout)))];
    if (!*known || !has_same_bytes((*known)->tensor, constant)) TY_TRY(new_constant(p, known, constant));
    *out = *known;
    return TY_OK;
  }
  if ((*out = ty_map_get(&p->constants, constant))) return TY_OK;
  TY_TRY(new_constant(p, out, constant));
  return ty_map_put(p->runtime, &p->constants, constant, *out);
}

static bool is_worth_folding(const ty_planner *p, const ty_call *call, const ty_layout *inferred) {
  size_t largest = ALWAYS_FOLDED;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    if (input && (!input->buffer || ty_device_is_custom(input->buffer->device))) return false;
    if (input && input->buffer->size > largest) largest = input->buffer->size;
  }
  for (int i = 0; i < call->output_count; i++)
    if (!call->op->view && (!ty_shape_is_known(&inferred[i].shape) || ty_layout_size(&inferred[i]) > largest))
      return false;
  return ty_optimizes(p, TY_FOLDING);
}

/* However many ops read a constant on a device, it is copied there once. */
static ty_status replicate(ty_planner *p, ty_tensor **out, ty_tensor *constant, ty_device *device) {
  ty_value *original;
  TY_TRY(ty_constant_value(p, &original, constant));
  ty_replica *replica = original->replicas;
  while (replica && replica->tensor->buffer->device != device) replica = replica->next;
  if (!replica) {
    TY_TAKE(&p->transient, replica, 1);
    TY_TRY(ty_transfer(p->runtime, &replica->tensor, constant, device));
    if (!ty_scope_adopt(&p->scope, replica->tensor)) return p->scope.status;
    replica->next = original->replicas;
    original->replicas = replica;
  }
  *out = ty_tensor_retain(replica->tensor);
  return TY_OK;
}

bool ty_try_folding(ty_planner *p, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  bool asks_known_shape = ty_op_is_shape_of(call->op) && ty_shape_is_known(&call->inputs[0]->layout.shape);
  if (!asks_known_shape && !is_worth_folding(p, call, inferred)) return false;
  ty_call kept = *call;
  kept.donated = 0;
  ty_interceptor *lowering = ty_interceptor_swap(NULL);
  ty_status status = asks_known_shape ? call->op->perform(&kept, outputs)
                     : ty_op_is_transfer(call->op) && call->device
                         ? replicate(p, outputs, call->inputs[0], call->device)
                         : p->runtime->execute(&kept, inferred, outputs);
  ty_interceptor_swap(lowering);
  /* Planning ends too, or the session would keep a worse plan for good. */
  if (status == TY_CANCELLED || status == TY_DEADLINE_EXCEEDED) p->poller.reason = status, ty_poll_now(&p->poller);
  return status == TY_OK; /* a failure is left for a run to meet, which it may never do inside a branch */
}
