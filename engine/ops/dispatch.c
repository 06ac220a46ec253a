/* The one path that every op takes. The stack of interceptors belongs to the calling thread. */
#include "ops/dispatch.h"

#include "core/variable.h"
#include "ops/compose.h"

#include <string.h>

static _Thread_local ty_interceptor *top;
_Thread_local ty_graph *ty_graph_being_built;

static bool is_whole(const ty_call *call) {
  return call && call->runtime && call->op && (call->inputs || !call->input_count) &&
         (call->attrs || !call->op->attr_count);
}

void ty_interceptor_push(ty_interceptor *interceptor) {
  if (!interceptor || !interceptor->intercept) return;
  interceptor->below = top;
  top = interceptor;
}

void ty_interceptor_remove(ty_interceptor *interceptor) {
  for (ty_interceptor **link = &top; *link; link = &(*link)->below) {
    if (*link != interceptor) continue;
    *link = interceptor->below;
    return;
  }
}

ty_interceptor *ty_interceptor_swap(ty_interceptor *stack) {
  ty_interceptor *before = top;
  top = stack;
  return before;
}

ty_status ty_interceptor_pass(ty_interceptor *self, const ty_call *call, const ty_layout *inferred,
                              ty_tensor **outputs) {
  TY_REQUIRE(self && is_whole(call) && ((inferred && outputs) || !call->output_count));
  ty_interceptor *resumed = top, *next = self->below;
  if (!next && call->op->element && call->runtime->shortcut(call, outputs)) return TY_OK;
  top = next;
  ty_status status =
      next ? next->intercept(next, call, inferred, outputs) : call->runtime->execute(call, inferred, outputs);
  top = resumed;
  return status;
}

static ty_status check_inputs(const ty_call *call) {
  const ty_op *op = call->op;
  bool is_variadic = op->input_count && op->inputs[op->input_count - 1].flags & TY_VARIADIC;
  if (call->input_count < op->input_count || (call->input_count > op->input_count && !is_variadic))
    return TY_INVALID("takes %s%d inputs, not %d", is_variadic ? "at least " : "", op->input_count, call->input_count);
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_input_def *def = ty_input_def_at(op, slot);
    const ty_tensor *input = call->inputs[slot];
    if (!input && !(def->flags & (TY_OPTIONAL | TY_RANDOM_KEY))) return TY_INVALID("'%s' is missing", def->name);
    if (input && def->flags & TY_INTEGERS && !ty_is_integer(input->layout.dtype))
      return TY_INVALID("'%s' must have an integer dtype such as int64, not %s", def->name,
                        ty_dtype_name(input->layout.dtype));
  }
  return TY_OK;
}

static bool is_valid_attr(const ty_attr_def *def, const ty_attr *attr) {
  int choices = 0;
  switch (def->type) {
  case TY_ATTR_INT:
  case TY_ATTR_REAL:
  case TY_ATTR_AXIS: return true;
  case TY_ATTR_BOOL:
  case TY_ATTR_ORIGIN: return attr->integer == 0 || attr->integer == 1;
  case TY_ATTR_DTYPE: return ty_dtype_is_valid(attr->integer) || attr->integer == def->fallback.integer;
  case TY_ATTR_CHOICE:
    while (def->choices[choices]) choices++;
    return attr->integer >= 0 && attr->integer < choices;
  case TY_ATTR_INTS:
  case TY_ATTR_AXES:
    if (attr->list.count == TY_UNKNOWN) return def->fallback.list.count == TY_UNKNOWN;
    return attr->list.count >= 0 && attr->list.count <= TY_LENGTH(attr->list.values);
  default: return attr->object != NULL;
  }
}

static ty_status infer(const ty_call *call, ty_layout *outputs) {
  const ty_op *op = call->op;
  TY_TRY(check_inputs(call));
  for (int i = 0; i < op->attr_count; i++)
    if (!is_valid_attr(&op->attrs[i], &call->attrs[i]))
      return TY_INVALID("'%s' %s", op->attrs[i].name,
                        op->attrs[i].type == TY_ATTR_ORIGIN ? "must be 0 or 1" : "is not valid");
  if (op->output_count == TY_ANY_OUTPUTS ? call->output_count < 0 : call->output_count != op->output_count)
    return TY_INVALID("does not have %d outputs", call->output_count);
  TY_TRY(op->infer(call, outputs));
  for (int i = 0; i < call->output_count; i++) TY_TRY(ty_shape_check_partial(&outputs[i].shape));
  return TY_OK;
}

ty_status ty_infer(const ty_call *call, ty_layout *outputs) {
  TY_REQUIRE(is_whole(call) && (outputs || !call->output_count));
  return ty_fail_within(infer(call, outputs), call->op->name);
}

bool ty_is_intercepted(void) { return top != NULL; }

static ty_status send(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_interceptor *first = top;
  return first ? first->intercept(first, call, inferred, outputs) : call->runtime->execute(call, inferred, outputs);
}

/* A call that ran out of memory may be tried again, and must then get the same numbers. */
static void give_back_key(ty_variable *state, ty_tensor *key, uint64_t version_after_drawing) {
  pthread_mutex_lock(&state->lock);
  if (key->buffer && !state->is_changing && state->version == version_after_drawing)
    ty_variable_replace(state, ty_tensor_retain(key));
  pthread_mutex_unlock(&state->lock);
}

/* The key is the last input. It is drawn only for a call that has passed its checks. */
static ty_status send_with_key(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_tensor *inputs[TY_FEW];
  if (call->input_count > TY_FEW) return TY_INVALID("a random op has at most %d inputs", TY_FEW);
  memcpy(inputs, call->inputs, (size_t)call->input_count * sizeof(ty_tensor *));
  ty_call keyed = *call;
  keyed.inputs = inputs;
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_variable *state = call->runtime->random_state;
  uint64_t version = state->version + 1;
  ty_tensor *key = inputs[call->input_count - 1] = ty_next_random_key(&scope);
  if (key) ty_scope_check(&scope, send(&keyed, inferred, outputs));
  if (key && scope.status == TY_OUT_OF_MEMORY) give_back_key(state, key, version);
  return ty_scope_close(&scope, NULL, NULL);
}

TY_OUTLINED static ty_status check_and_send(const ty_call *call, ty_tensor **outputs) {
  ty_layout few[TY_FEW], *inferred = ty_few_or_allocate(call->runtime, few, call->output_count, sizeof *few);
  ty_status status = inferred ? infer(call, inferred) : TY_OUT_OF_MEMORY;
  if (status == TY_OK) {
    int last = call->input_count - 1;
    bool needs_key = last >= 0 && !call->inputs[last] && ty_input_def_at(call->op, last)->flags & TY_RANDOM_KEY;
    status = needs_key ? send_with_key(call, inferred, outputs) : send(call, inferred, outputs);
  }
  ty_free_unless(inferred, few);
  return status == TY_OK ? TY_OK : ty_fail_within(status, call->op->name);
}

ty_status ty_dispatch(const ty_call *call, ty_tensor **outputs) {
  TY_REQUIRE(is_whole(call) && (outputs || !call->output_count));
  return call->op->element && !top && call->runtime->shortcut(call, outputs) ? TY_OK : check_and_send(call, outputs);
}

ty_status ty_decompose(const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  TY_REQUIRE(is_whole(call) && inferred && outputs);
  if (!call->op->decompose) return ty_fail(TY_UNIMPLEMENTED, "has no decomposition");
  TY_TRY(ty_check_policy(call));
  ty_scope scope, *s = &scope;
  ty_scope_open(s, call->runtime);
  s->device = call->device;
  s->site = call->site;
  s->site.is_derived = true;
  ty_tensor **inputs = ty_scope_slots(s, call->input_count), **results = ty_scope_slots(s, call->output_count);
  if (s->status != TY_OK) return ty_scope_close(s, NULL, NULL);

  ty_call inner = *call;
  inner.inputs = inputs;
  for (int slot = 0; slot < call->input_count; slot++) {
    ty_tensor *input = call->inputs[slot];
    bool widens = call->op->flags & TY_OP_WIDENS && input && ty_is_half(input->layout.dtype);
    inputs[slot] = widens ? ty_cast(s, input, TY_FLOAT32) : input;
  }
  if (s->status == TY_OK) call->op->decompose(s, &inner, inferred, results);
  for (int i = 0; i < call->output_count; i++) {
    results[i] = ty_moved(s, ty_cast(s, results[i], inferred[i].dtype), call->device);
    /* Tapes and graphs tell tensors apart by address, so a result is never an input itself. */
    for (int slot = 0; slot < call->input_count; slot++)
      if (results[i] == call->inputs[slot]) results[i] = OP("identity", results[i]);
  }
  for (int i = 0; i < call->output_count && s->status == TY_OK; i++) outputs[i] = ty_tensor_retain(results[i]);
  return ty_fail_unnamed(ty_scope_close(s, NULL, NULL));
}
