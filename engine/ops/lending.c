/* Variables whose memory is the host's. The host may change it at any time between calls, so no tensor that outlives a
 * call points into it: a read is a copy, and so is whatever an op would have made a view of. */
#include "ops/lending.h"

#include "ops/compose.h"

ty_status ty_variable_wrap(ty_runtime *rt, ty_variable **out, ty_dtype dtype, const ty_shape *shape, void *data,
                           size_t size, ty_access access) {
  TY_REQUIRE(out);
  if (access != TY_READ_ONLY && access != TY_WRITABLE) return TY_INVALID("%d is not an access", access);
  ty_tensor *value;
  TY_TRY(ty_tensor_wrap(rt, &value, dtype, shape, data, size, NULL, NULL));
  value->buffer->is_lent = true;
  value->buffer->is_writable = access == TY_WRITABLE;
  TY_TRY(ty_variable_hold(rt, out, value));
  (*out)->is_lent = true;
  return TY_OK;
}

ty_status ty_variable_revoke(ty_variable *variable) {
  TY_REQUIRE(variable);
  if (!variable->is_lent) return TY_INVALID("only a variable from ty_variable_wrap can be revoked");
  pthread_mutex_lock(&variable->lock);
  ty_tensor *value = variable->value;
  bool is_idle =
      !variable->is_changing && ty_is_held_once(&value->references) && ty_is_held_once(&value->buffer->references);
  if (is_idle) ty_buffer_revoke(value->buffer);
  pthread_mutex_unlock(&variable->lock);
  return is_idle ? TY_OK : ty_fail(TY_FAILED_PRECONDITION, "an op or a run is using the memory");
}

ty_tensor *ty_variable_peek(ty_scope *scope, ty_variable *variable) {
  ty_tensor *value = NULL;
  if (scope && scope->status == TY_OK && variable && variable->is_lent && !ty_is_intercepted()) {
    pthread_mutex_lock(&variable->lock);
    if (!variable->is_changing) value = ty_tensor_retain(variable->value);
    pthread_mutex_unlock(&variable->lock);
  }
  return value ? ty_scope_adopt(scope, value) : ty_value_in(scope, variable);
}

ty_status ty_check_writable(const ty_variable *variable) {
  if (!variable->is_lent || variable->value->buffer->is_writable) return TY_OK;
  return ty_fail(TY_FAILED_PRECONDITION, "the host lent this variable for reading only");
}

ty_status ty_store_lent(ty_runtime *rt, ty_variable *variable, ty_tensor *value) {
  const ty_layout *memory;
  TY_TRY(ty_tensor_layout(variable->value, &memory));
  bool is_in_place = value->layout.data == memory->data && ty_layout_is_packed(&value->layout);
  return is_in_place ? TY_OK : ty_tensor_read_whole(rt, value, memory->data, ty_layout_size(memory));
}
