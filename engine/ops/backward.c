#include "ops/backward.h"

#include "ops/compose.h"

#include <string.h>

ty_status ty_record_new(ty_record **out, const ty_call *call, ty_tensor *const *outputs) {
  const ty_op *op = call->op;
  size_t size = sizeof(ty_record) + (size_t)op->attr_count * sizeof(ty_attr) +
                (size_t)(call->input_count + call->output_count) * sizeof(ty_tensor *);
  for (int i = 0; i < op->attr_count; i++)
    if (op->attrs[i].type == TY_ATTR_TEXT) size += strlen(call->attrs[i].text) + 1;
  ty_record *record = ty_allocate(call->runtime, size);
  if (!record) return TY_OUT_OF_MEMORY;

  ty_attr *attrs = (ty_attr *)(record + 1);
  ty_tensor **inputs = (ty_tensor **)(attrs + op->attr_count);
  *record = (ty_record){*call, inputs + call->input_count};
  record->call.attrs = attrs;
  record->call.inputs = inputs;
  record->call.donated = 0;
  for (int slot = 0; slot < call->input_count; slot++) inputs[slot] = ty_tensor_retain(call->inputs[slot]);
  for (int i = 0; i < call->output_count; i++) record->outputs[i] = ty_tensor_retain(outputs[i]);
  char *text = (char *)(record->outputs + call->output_count);
  for (int i = 0; i < op->attr_count; i++) {
    attrs[i] = call->attrs[i];
    if (ty_attr_is_counted(op->attrs[i].type)) ty_count_up(&((ty_object *)attrs[i].object)->references);
    if (op->attrs[i].type != TY_ATTR_TEXT) continue;
    attrs[i].text = text;
    text = stpcpy(text, call->attrs[i].text) + 1;
  }
  *out = record;
  return TY_OK;
}

void ty_record_release(ty_record *record) {
  if (!record) return;
  const ty_call *call = &record->call;
  for (int slot = 0; slot < call->input_count; slot++) ty_tensor_release(call->inputs[slot]);
  for (int i = 0; i < call->output_count; i++) ty_tensor_release(record->outputs[i]);
  for (int i = 0; i < call->op->attr_count; i++)
    if (ty_attr_is_counted(call->op->attrs[i].type)) ty_object_release(call->attrs[i].object);
  ty_free(record);
}

ty_tensor *ty_zeros_for(ty_scope *s, ty_source source) {
  return OP("zeros_like", source.tensor ? source.tensor : ty_value_in(s, source.variable));
}

ty_tensor *ty_seed_for(ty_scope *s, ty_tensor *result, ty_tensor *seed) {
  return seed ? OP("broadcast_to", seed, ty_shape_of(s, result)) : OP("ones_like", result);
}

bool ty_call_reads_tracked(const ty_call *call, const ty_map *tracked) {
  if (call->op->flags & TY_OP_CONSTANT) return false;
  if (call->op->flags & TY_OP_STATEFUL) return ty_map_find(tracked, call->attrs[0].object) != NULL;
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && ty_map_find(tracked, call->inputs[slot])) return true;
  return false;
}

void ty_gradient_add(ty_scope *s, ty_map *gradients, const void *key, ty_tensor *like, ty_tensor *addend) {
  const ty_shape *shape = &like->layout.shape;
  if (!ty_shape_is_known(shape) || !ty_shape_equal(shape, ty_tensor_shape(addend)))
    addend = OP("sum_to", addend, ty_shape_of(s, like));
  addend = ty_cast(s, addend, like->layout.dtype);
  ty_map_entry *entry = ty_map_find(gradients, key);
  ty_tensor *before = entry->value, *total = before ? ADD(SPENT(before), addend) : addend;
  if (s->status != TY_OK) return;
  entry->value = ty_tensor_retain(total);
  ty_tensor_release(before);
}

static void apply_rule(ty_scope *s, const ty_record *record, ty_tensor **seeds, ty_map *gradients) {
  const ty_call *call = &record->call;
  if (call->op->flags & TY_OP_STATEFUL) {
    ty_gradient_add(s, gradients, call->attrs[0].object, record->outputs[0], seeds[0]);
    return;
  }
  if (!call->op->gradient) {
    ty_scope_check(s, ty_fail(TY_UNIMPLEMENTED, "the op has no gradient rule"));
    return;
  }
  ty_tensor **results = ty_scope_slots(s, call->input_count);
  bool *wanted = ARRAY_OF(bool, call->input_count);
  if (s->status != TY_OK) return;
  for (int slot = 0; slot < call->input_count; slot++)
    wanted[slot] = call->inputs[slot] && ty_map_find(gradients, call->inputs[slot]);
  call->op->gradient(&(ty_backward){s, call, record->outputs, seeds, wanted, results});
  for (int slot = 0; slot < call->input_count && s->status == TY_OK; slot++)
    if (wanted[slot] && results[slot])
      ty_gradient_add(s, gradients, call->inputs[slot], call->inputs[slot], results[slot]);
}

ty_status ty_record_backward(const ty_record *record, ty_map *gradients) {
  const ty_call *call = &record->call;
  TY_TRY(ty_runtime_check(call->runtime)); /* a long chain of views runs no kernel */
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  scope.site = (ty_site){call->site.id, .is_derived = true, call->op};
  ty_tensor **seeds = ty_scope_slots(&scope, call->output_count);
  bool is_reached = false;
  for (int i = 0; seeds && i < call->output_count; i++) {
    ty_map_entry *entry = ty_map_find(gradients, record->outputs[i]);
    if (!entry || !entry->value) continue;
    seeds[i] = ty_scope_adopt(&scope, entry->value);
    entry->value = NULL;
    is_reached = true;
  }
  if (is_reached && scope.status == TY_OK) apply_rule(&scope, record, seeds, gradients);
  ty_status status = ty_scope_close(&scope, NULL, NULL);
  return status == TY_OK ? TY_OK : ty_fail(status, "gradient of %s: %s", call->op->name, ty_error_message());
}
