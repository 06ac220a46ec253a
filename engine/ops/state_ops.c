/* Reading and writing variables. A write donates the variable's value to an ordinary op, so it happens in place exactly
 * when no read still holds the buffer. */
#include "ops/lending.h"
#include "ops/table.h"

#include <string.h>

static ty_variable *variable_of(const ty_call *call) { return call->attrs[0].object; }

/* Whether a variable can keep this very buffer: the host cannot change it, and none of it is wasted. */
static bool is_keepable(const ty_tensor *value) {
  return value && value->buffer && !value->buffer->is_wrapped && !value->is_number &&
         ty_layout_size(&value->layout) == value->buffer->size && ty_layout_is_dense(&value->layout);
}

/* ---- Shape rules ---- */

static ty_status infer_read(const ty_call *call, ty_layout *out) {
  out->dtype = variable_of(call)->dtype;
  out->shape = variable_of(call)->shape;
  return TY_OK;
}

static ty_status infer_assign(const ty_call *call, ty_layout *none) {
  (void)none;
  const ty_variable *variable = variable_of(call);
  TY_TRY(ty_check_writable(variable));
  if (ty_shape_fits(ty_input_shape(call, 0), &variable->shape))
    return ty_check_storable(call->inputs[0], variable->dtype);
  return TY_INVALID("cannot write %s into a variable %s", SHAPE_TEXT(call->inputs[0]),
                    ty_shape_text(&variable->shape).chars);
}

static ty_status infer_assign_slice(const ty_call *call, ty_layout *none) {
  (void)none;
  const ty_variable *variable = variable_of(call);
  TY_TRY(ty_check_writable(variable));
  TY_TRY(ty_check_axis(call, TY_ATTR(call, "axis").integer, variable->shape.rank, &variable->shape));
  return ty_check_storable(call->inputs[0], variable->dtype);
}

static ty_status infer_next_key(const ty_call *call, ty_layout *out) {
  infer_read(call, out);
  if (variable_of(call)->is_lent) return TY_INVALID("needs a variable of the engine's own");
  return out->dtype == TY_INT64 && ty_shape_equal(&out->shape, TY_SHAPE(2)) ? TY_OK : TY_INVALID("needs an int64 [2]");
}

/* ---- Each write as the variable's next value ---- */

static ty_tensor *assigned(ty_scope *s, const ty_call *call, ty_tensor *old) {
  ty_tensor *value = call->inputs[0];
  if (!old->buffer || ty_device_is_custom(s->device)) { /* there is no buffer to write into */
    value = ty_cast(s, value, old->layout.dtype);
    if (!ty_shape_equal(ty_tensor_shape(value), &old->layout.shape))
      value = OP("broadcast_to", value, ty_shape_of(s, old));
    return ty_moved(s, value, s->device);
  }
  bool is_written_already = ty_tensor_is_lent(value) && value->buffer == old->buffer;
  if ((is_keepable(value) || is_written_already) && value->buffer->device == s->device &&
      value->layout.dtype == old->layout.dtype && ty_shape_equal(&value->layout.shape, &old->layout.shape))
    return value;
  ty_tensor *none = ty_scope_ints(s, NULL, 0);
  return OP_WITH("update_slice", (SPENT(old), value, none, none), ty_list_option("axis", &(ty_ints){0}));
}

static ty_tensor *added(ty_scope *s, const ty_call *call, ty_tensor *old) {
  ty_tensor *value = call->inputs[0];
  bool keeps_dtype = value->is_number && ty_is_float(old->layout.dtype);
  return ADD(SPENT(old), keeps_dtype ? value : ty_cast(s, value, old->layout.dtype));
}

/* A value of lower rank lines up with the last axes, and fills one place of an axis that it lacks. */
static ty_tensor *slice_assigned(ty_scope *s, const ty_call *call, ty_tensor *old) {
  int from_end = ty_axis(TY_ATTR(call, "axis").integer, old->layout.shape.rank) - old->layout.shape.rank;
  ty_tensor *length =
      -from_end <= ty_known_rank(s, call->inputs[0]) ? ty_dim_of(s, call->inputs[0], from_end) : WHOLE(1);
  return OP_WITH("update_slice", (SPENT(old), call->inputs[0], call->inputs[1], length), SAME("axis"), SAME("origin"));
}

static ty_tensor *counted(ty_scope *s, const ty_call *call, ty_tensor *old) {
  (void)call;
  return ADD(old, OP_WITH("to", (INT_LIST(0, 1)), TY_DEVICE(s->device)));
}

ty_tensor *ty_written_value(ty_scope *s, const ty_call *call, ty_tensor *old) {
  if (call->input_count != 1) return (call->input_count ? slice_assigned : counted)(s, call, old);
  return (strcmp(call->op->name, "assign") == 0 ? assigned : added)(s, call, old);
}

/* A write with an output gives the value that it replaced. */
static ty_status perform_write(const ty_call *call, ty_tensor **outputs) {
  ty_variable *variable = variable_of(call);
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  TY_TRY(ty_variable_begin_write(variable));
  scope.device = ty_tensor_device(variable->value);
  scope.site = call->site;
  ty_tensor *value = NULL;
  ty_status status = ty_fail_unnamed(ty_scope_close(&scope, &value, ty_written_value(&scope, call, variable->value)));
  if (status == TY_OK && call->output_count)
    status = ty_tensor_view(outputs, variable->value, &variable->value->layout);
  if (status == TY_OK && variable->is_lent) status = ty_store_lent(call->runtime, variable, value);
  if (status == TY_OK && !variable->is_lent) ty_variable_replace(variable, value);
  else ty_tensor_release(value);
  ty_variable_end_write(variable);
  return status;
}

static ty_status perform_read(const ty_call *call, ty_tensor **outputs) {
  ty_variable *variable = variable_of(call);
  pthread_mutex_lock(&variable->lock);
  bool may_be_overwritten =
      variable->is_lent || (variable->is_changing && !ty_device_is_custom(ty_tensor_device(variable->value)));
  ty_status status = may_be_overwritten ? ty_copy(call->runtime, outputs, variable->value, variable->dtype)
                                        : ty_tensor_view(outputs, variable->value, &variable->value->layout);
  pthread_mutex_unlock(&variable->lock);
  return status;
}

/* ---- The public functions ---- */

ty_status ty_variable_new(ty_runtime *rt, ty_variable **out, ty_tensor *value) {
  TY_REQUIRE(rt && out && value);
  const ty_layout *layout;
  TY_TRY(ty_tensor_layout(value, &layout));
  ty_dtype dtype;
  TY_TRY(ty_promote(&value, 1, &dtype));
  ty_tensor *kept = NULL;
  if (is_keepable(value) && value->buffer->device->heap == rt->heap) TY_TRY(ty_tensor_view(&kept, value, layout));
  else TY_TRY(ty_copy(rt, &kept, value, dtype));
  return ty_variable_hold(rt, out, kept);
}

ty_status ty_variable_read(ty_runtime *rt, ty_tensor **out, ty_variable *variable) {
  TY_REQUIRE(out);
  ty_scope scope;
  ty_scope_open(&scope, rt);
  return ty_scope_close(&scope, out, ty_value_in(&scope, variable));
}

ty_status ty_variable_assign(ty_runtime *rt, ty_variable *variable, ty_tensor *value) {
  ty_scope scope;
  ty_scope_open(&scope, rt);
  ty_apply(&scope, "assign", TY_IN(value), TY_WITH(TY_VARIABLE(variable)));
  return ty_scope_close(&scope, NULL, NULL);
}

/* A read would be a second holder of the buffer, so it stands for the value only where it is symbolic. */
static ty_tensor *value_to_update(ty_scope *s, ty_variable *variable) {
  ty_tensor *read = NULL;
  if (!ty_scope_check(s, ty_check_writable(variable))) return NULL;
  if (ty_is_intercepted() && !ty_scope_check(s, ty_variable_read(s->runtime, &read, variable))) return NULL;
  if (read && !read->buffer) return ty_scope_adopt(s, read);
  ty_tensor_release(read);
  s->device = ty_tensor_device(variable->value);
  return variable->value;
}

ty_status ty_variable_update(ty_runtime *rt, ty_variable *variable, ty_update *update, void *context) {
  TY_REQUIRE(rt && variable && update);
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  pthread_mutex_lock(&variable->lock);
  ty_tensor *value = value_to_update(s, variable);
  if (value && ty_scope_check(s, ty_variable_begin_write(variable))) {
    value = update(s, context, value);
    ty_variable_end_write(variable);
  }
  OP_WITH("assign", (value), TY_VARIABLE(variable));
  pthread_mutex_unlock(&variable->lock);
  return ty_scope_close(s, NULL, NULL);
}

static ty_status move(ty_runtime *rt, ty_variable *variable, ty_device *device, ty_dtype dtype) {
  ty_tensor *moved = NULL, *converted = NULL;
  if (variable->is_lent) {
    bool stays = (!device || device == ty_runtime_cpu(rt)) && (dtype == TY_NO_DTYPE || dtype == variable->dtype);
    return stays ? TY_OK : ty_fail(TY_FAILED_PRECONDITION, "a variable on the host's memory cannot be moved");
  }
  TY_TRY(ty_transfer(rt, &moved, variable->value, device ? device : ty_tensor_device(variable->value)));
  if ((dtype != TY_NO_DTYPE && dtype != variable->dtype) || !is_keepable(moved)) {
    ty_status status = ty_copy(rt, &converted, moved, dtype);
    ty_tensor_release(moved);
    TY_TRY(status);
    moved = converted;
  }
  rt->heap->placement_epoch += ty_tensor_device(moved) != ty_tensor_device(variable->value);
  variable->dtype = moved->layout.dtype;
  ty_variable_replace(variable, moved);
  return TY_OK;
}

ty_status ty_variable_move(ty_runtime *rt, ty_variable *variable, ty_device *device, ty_dtype dtype) {
  TY_REQUIRE(rt && variable);
  TY_TRY(ty_variable_begin_write(variable));
  ty_status status = move(rt, variable, device, dtype);
  ty_variable_end_write(variable);
  return status;
}

#define VARIABLE \
  { "variable", TY_ATTR_VARIABLE, TY_REQUIRED, {0}, NULL }
#define VALUE \
  { "value", TY_NUMBERS }

static const ty_op rows[] = {
    {"read", "A variable's present value, which later writes do not change.", ATTRS(VARIABLE), .output_count = 1,
     .flags = TY_OP_STATEFUL, .infer = infer_read, .perform = perform_read},
    {"assign", "Replaces a variable's value; the new one broadcasts.", INPUTS(VALUE), ATTRS(VARIABLE),
     .flags = TY_OP_STATEFUL, .infer = infer_assign, .perform = perform_write},
    {"assign_add", "Adds to a variable.", INPUTS(VALUE), ATTRS(VARIABLE), .flags = TY_OP_STATEFUL,
     .infer = infer_assign, .perform = perform_write},
    {"assign_slice", "Writes value into a variable from position start of an axis.", INPUTS(VALUE, HOST_INTS("start")),
     ATTRS(VARIABLE, AXIS("axis", 0), ORIGIN), .flags = TY_OP_STATEFUL, .infer = infer_assign_slice,
     .perform = perform_write},
    {"next_random_key", "Gives a variable [seed, counter] and then advances the counter, as one step.", ATTRS(VARIABLE),
     .output_count = 1, .flags = TY_OP_STATEFUL | TY_OP_INTERNAL, .infer = infer_next_key, .perform = perform_write},
};

TY_DEFINE_FAMILY(state)
