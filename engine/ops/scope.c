/* Scopes. Tensors past the room in `held` go to `spilled`; arrays past the room in `slots` go on the list `blocks`. */
#include "ops/dispatch.h"

#include <string.h>

void ty_scope_open(ty_scope *scope, ty_runtime *rt) {
  if (!scope) return;
  scope->runtime = rt;
  scope->status = rt ? TY_OK : ty_fail_null(__func__);
  scope->count = scope->slots_used = 0;
  scope->device = NULL;
  scope->site = (ty_site){0};
  scope->donated = NULL;
  scope->spilled = NULL;
  scope->blocks = NULL;
}

static ty_tensor **place_of(ty_scope *scope, int index) {
  return index < TY_LENGTH(scope->held) ? &scope->held[index] : &scope->spilled[index - TY_LENGTH(scope->held)];
}

ty_status ty_scope_close(ty_scope *scope, ty_tensor **out, ty_tensor *result) {
  TY_REQUIRE(scope);
  ty_status status = scope->status == TY_OK && out && !result ? ty_fail_null(__func__) : scope->status;
  if (status == TY_OK && out) *out = ty_tensor_retain(result);
  while (scope->count) ty_tensor_release(*place_of(scope, --scope->count));
  ty_free(scope->spilled);
  while (scope->blocks) {
    void **block = scope->blocks;
    scope->blocks = block[0];
    ty_free(block);
  }
  scope->spilled = NULL;
  return status;
}

bool ty_scope_check(ty_scope *scope, ty_status status) {
  if (scope && scope->status == TY_OK) scope->status = status;
  return scope && scope->status == TY_OK;
}

static bool is_sound(ty_scope *scope) { return ty_scope_check(scope, TY_OK); }

ty_tensor *ty_scope_adopt(ty_scope *scope, ty_tensor *tensor) {
  if (is_sound(scope) && scope->count >= TY_LENGTH(scope->held))
    scope->status = ty_reserve(scope->runtime, &scope->spilled, (size_t)(scope->count - TY_LENGTH(scope->held)) + 1,
                               sizeof(ty_tensor *));
  if (is_sound(scope)) return *place_of(scope, scope->count++) = tensor;
  ty_tensor_release(tensor);
  return NULL;
}

ty_tensor **ty_scope_slots(ty_scope *scope, int count) {
  if (!is_sound(scope)) return NULL;
  size_t size = (size_t)ty_max(count, 0) * sizeof(ty_tensor *);
  if (count <= TY_LENGTH(scope->slots) - scope->slots_used) {
    ty_tensor **slots = scope->slots + scope->slots_used;
    scope->slots_used += (int)ty_max(count, 0);
    return memset(slots, 0, size);
  }
  void **block = ty_allocate(scope->runtime, sizeof *block + size);
  if (!ty_scope_check(scope, block ? TY_OK : TY_OUT_OF_MEMORY) || !block) return NULL;
  block[0] = scope->blocks;
  scope->blocks = block;
  return memset(block + 1, 0, size);
}

ty_tensor *ty_scope_donate(ty_scope *scope, ty_tensor *tensor) {
  if (scope) scope->donated = tensor;
  return tensor;
}

ty_tensor *ty_scope_number(ty_scope *scope, ty_number number) {
  ty_tensor *tensor = NULL;
  if (is_sound(scope)) scope->status = ty_tensor_from_number(scope->runtime, &tensor, number);
  return ty_scope_adopt(scope, tensor);
}

ty_tensor *ty_scope_ints(ty_scope *scope, const int64_t *values, int count) {
  ty_tensor *tensor = NULL;
  if (is_sound(scope))
    scope->status = ty_tensor_from_bytes(scope->runtime, &tensor, TY_INT64, TY_SHAPE(count), values,
                                         (size_t)count * sizeof *values);
  return ty_scope_adopt(scope, tensor);
}

void ty_scope_dispatch(ty_scope *scope, const ty_call *call, ty_tensor **outputs) {
  bool succeeded = is_sound(scope) && ty_scope_check(scope, ty_dispatch(call, outputs));
  for (int i = 0; i < call->output_count; i++) outputs[i] = succeeded ? ty_scope_adopt(scope, outputs[i]) : NULL;
}

ty_status ty_call_describe(ty_call *call, const char *name, const ty_option *options, int option_count, ty_attr *attrs,
                           ty_tensor *padded[TY_FEW]) {
  TY_REQUIRE(name && (call->inputs || call->input_count <= 0));
  const ty_op *op = call->op = ty_op_find(call->runtime, name);
  if (!op) return ty_fail(TY_NOT_FOUND, "there is no op '%s'", name);
  if (call->output_count == TY_ANY_OUTPUTS) call->output_count = op->output_count != 0;
  if (call->input_count < op->input_count && op->input_count <= TY_FEW) {
    for (int slot = 0; slot < op->input_count; slot++)
      padded[slot] = slot < call->input_count ? call->inputs[slot] : NULL;
    call->inputs = padded;
    call->input_count = op->input_count;
  }
  call->attrs = attrs;
  return ty_op_bind(op, options, option_count, attrs, &call->device);
}

static void apply(ty_scope *scope, const char *op, ty_call *call, const ty_option *options, int option_count,
                  ty_tensor **outputs) {
  ty_attr attrs[TY_MAX_ATTRS];
  ty_tensor *padded[TY_FEW];
  if (!is_sound(scope)) return;
  call->runtime = scope->runtime;
  call->site = scope->site;
  if (!ty_scope_check(scope, ty_call_describe(call, op, options, option_count, attrs, padded))) return;
  if (scope->device && !call->device && !ty_only_computes_lengths(call)) call->device = scope->device;
  /* The arguments of a call are evaluated in any order, so a donation waits for an op that reads its tensor. */
  for (int slot = 0; scope->donated && slot < ty_min(call->input_count, 32); slot++)
    if (call->inputs[slot] == scope->donated) call->donated |= 1U << slot;
  if (call->donated) scope->donated = NULL;
  ty_scope_dispatch(scope, call, outputs);
}

void ty_apply_many(ty_scope *scope, const char *op, ty_tensor *const *inputs, int input_count, const ty_option *options,
                   int option_count, ty_tensor **outputs, int output_count) {
  if (!outputs && output_count > 0) {
    ty_scope_check(scope, ty_fail_null(__func__));
    return;
  }
  for (int i = 0; i < output_count; i++) outputs[i] = NULL;
  ty_call call = {.inputs = inputs, .input_count = input_count, .output_count = (int)ty_max(output_count, 0)};
  apply(scope, op, &call, options, option_count, outputs);
}

ty_tensor *ty_apply(ty_scope *scope, const char *op, ty_tensor *const *inputs, int input_count,
                    const ty_option *options, int option_count) {
  ty_tensor *output = NULL;
  ty_call call = {.inputs = inputs, .input_count = input_count, .output_count = TY_ANY_OUTPUTS};
  apply(scope, op, &call, options, option_count, &output);
  return output;
}
