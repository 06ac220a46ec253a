/* A variable's storage. What reads and writes it is in the op table. */
#include "core/variable.h"

static void destroy(ty_object *object) {
  ty_variable *variable = (ty_variable *)object;
  ty_tensor_release(variable->value);
  pthread_mutex_destroy(&variable->lock);
  ty_free(variable);
}

void ty_recursive_mutex_init(pthread_mutex_t *mutex) {
  pthread_mutexattr_t recursive;
  pthread_mutexattr_init(&recursive);
  pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(mutex, &recursive);
  pthread_mutexattr_destroy(&recursive);
}

ty_status ty_variable_hold(ty_runtime *rt, ty_variable **out, ty_tensor *value) {
  ty_variable *variable = ty_allocate(rt, sizeof *variable);
  if (!variable) {
    ty_tensor_release(value);
    return TY_OUT_OF_MEMORY;
  }
  *variable =
      (ty_variable){.object = {1, destroy}, .dtype = value->layout.dtype, .shape = value->layout.shape, .value = value};
  ty_recursive_mutex_init(&variable->lock);
  *out = variable;
  return TY_OK;
}

void ty_variable_replace(ty_variable *variable, ty_tensor *value) {
  ty_tensor *old = variable->value;
  variable->value = value;
  variable->version++;
  ty_tensor_release(old);
}

ty_status ty_variable_begin_write(ty_variable *variable) {
  pthread_mutex_lock(&variable->lock);
  if (!variable->is_changing) {
    variable->is_changing = true;
    return TY_OK;
  }
  pthread_mutex_unlock(&variable->lock);
  return ty_fail(TY_FAILED_PRECONDITION, "the variable is being written by the op or run that made this callback");
}

void ty_variable_end_write(ty_variable *variable) {
  variable->is_changing = false;
  pthread_mutex_unlock(&variable->lock);
}

ty_variable *ty_variable_retain(ty_variable *variable) {
  if (variable) ty_count_up(&variable->object.references);
  return variable;
}

void ty_variable_release(ty_variable *variable) { ty_object_release((ty_object *)variable); }

ty_dtype ty_variable_dtype(const ty_variable *variable) { return variable ? variable->dtype : TY_NO_DTYPE; }

const ty_shape *ty_variable_shape(const ty_variable *variable) {
  return variable ? &variable->shape : ty_tensor_shape(NULL);
}

ty_device *ty_variable_device(ty_variable *variable) {
  if (!variable) return NULL;
  pthread_mutex_lock(&variable->lock);
  ty_device *device = ty_tensor_device(variable->value);
  pthread_mutex_unlock(&variable->lock);
  return device;
}
