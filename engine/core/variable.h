#ifndef TY_CORE_VARIABLE_H
#define TY_CORE_VARIABLE_H

#include "core/tensor.h"

#include <pthread.h>

struct ty_variable {
  ty_object object;
  ty_dtype dtype;
  ty_shape shape;
  bool is_lent; /* its value is on the host's memory, and is never replaced */

  /* Recursive, because an assignment runs ops, and a device's callback may read the variable meanwhile. */
  pthread_mutex_t lock;
  _Atomic uint64_t version; /* goes up with each write */
  bool is_changing;         /* the thread with the lock is in the middle of a write */
  ty_tensor *value;         /* dense, and seen outside only through views */
};

void ty_recursive_mutex_init(pthread_mutex_t *mutex);

/* Takes over the caller's reference to `value`, also on failure. */
ty_status ty_variable_hold(ty_runtime *rt, ty_variable **out, ty_tensor *value);

/* Takes over the caller's reference to `value`. Call with the lock held. */
void ty_variable_replace(ty_variable *variable, ty_tensor *value);

/* Locks a variable for a write. Refuses one from a device's callback that another write has caused. */
ty_status ty_variable_begin_write(ty_variable *variable);
void ty_variable_end_write(ty_variable *variable);

#endif
