#ifndef TY_OPS_LENDING_H
#define TY_OPS_LENDING_H

#include "core/variable.h"

static inline bool ty_tensor_is_lent(const ty_tensor *tensor) {
  return tensor && tensor->buffer && tensor->buffer->is_lent;
}

ty_status ty_check_writable(const ty_variable *variable);

/* With the lock held: puts a lent variable's next value into the host's memory, unless an op has written it there. */
ty_status ty_store_lent(ty_runtime *rt, ty_variable *variable, ty_tensor *value);

#endif
