#ifndef TY_LUA_EXCHANGE_H
#define TY_LUA_EXCHANGE_H

#include "binding.h"

/* The registry's function, which takes one of these and a value, and gives a handle. The key has the version because
 * the module and the host's library are separate copies of the binding. */
#define TY_EXCHANGE_KEY "tycho.exchange " TY_VERSION

typedef struct ty_exchange {
  enum { TY_GIVE_TENSOR, TY_GIVE_VARIABLE, TY_LEND, TY_TAKE_TENSOR, TY_TAKE_DATA, TY_TAKE_VARIABLE } kind;
  const char *name; /* goes before an error's message */
  ty_tensor *tensor;
  ty_variable *variable; /* one that is set here belongs to the handle, as such a tensor does */
  ty_dtype dtype;
  const ty_shape *shape;
  ty_span memory;
  ty_access access;
  const void *data;
} ty_exchange;

void ty_lua_prepare_exchange(lua_State *L);

#endif
