/* The host's side of core/exchange.c. */
#include "exchange.h"
#include "tycho_lua.h"

#include <stdio.h>

ty_runtime *ty_lua_runtime(lua_State *L) {
  if (!L || !lua_checkstack(L, 2)) return NULL;
  int top = lua_gettop(L);
  lua_getfield(L, LUA_REGISTRYINDEX, TY_EXCHANGE_KEY);
  const ty_lua *lua = lua_getupvalue(L, -1, TY_BINDING_UPVALUE) ? lua_touserdata(L, -1) : NULL;
  lua_settop(L, top);
  return lua ? lua->runtime : NULL;
}

/* Leaves a handle on the stack. The index 0 stands for no value. */
static void exchange(lua_State *L, ty_exchange *e, int index) {
  luaL_checkstack(L, 3, NULL);
  lua_getfield(L, LUA_REGISTRYINDEX, TY_EXCHANGE_KEY);
  if (lua_isnil(L, -1)) luaL_error(L, "tycho %s is not open in this state", TY_VERSION);
  lua_pushlightuserdata(L, e);
  if (index) lua_pushvalue(L, index);
  lua_call(L, index ? 2 : 1, 1);
}

void ty_lua_push_tensor(lua_State *L, ty_tensor *tensor) {
  exchange(L, &(ty_exchange){TY_GIVE_TENSOR, __func__, .tensor = tensor}, 0);
}

void ty_lua_push_variable(lua_State *L, ty_variable *variable) {
  exchange(L, &(ty_exchange){TY_GIVE_VARIABLE, __func__, .variable = variable}, 0);
}

ty_variable *ty_lua_lend(lua_State *L, ty_dtype dtype, const ty_shape *shape, void *data, size_t size,
                         ty_access access) {
  ty_exchange e = {TY_LEND, __func__, .dtype = dtype, .shape = shape, .memory = {data, size}, .access = access};
  exchange(L, &e, 0);
  return ty_variable_retain(e.variable);
}

ty_status ty_lua_revoke(ty_variable *loan) {
  if (loan) TY_TRY(ty_variable_revoke(loan));
  ty_variable_release(loan);
  return TY_OK;
}

static ty_exchange take(lua_State *L, int index, ty_exchange e) {
  char name[32];
  index = lua_absindex(L, index);
  luaL_checkany(L, index);
  snprintf(name, sizeof name, "bad argument #%d", index);
  e.name = name;
  exchange(L, &e, index);
  lua_replace(L, index);
  e.name = NULL;
  return e;
}

ty_tensor *ty_lua_check_tensor(lua_State *L, int index) {
  return take(L, index, (ty_exchange){.kind = TY_TAKE_TENSOR}).tensor;
}

const void *ty_lua_check_data(lua_State *L, int index, ty_dtype dtype, ty_shape *shape) {
  ty_exchange e = take(L, index, (ty_exchange){TY_TAKE_DATA, .dtype = dtype, .shape = shape});
  *shape = *ty_tensor_shape(e.tensor);
  return e.data;
}

ty_variable *ty_lua_check_variable(lua_State *L, int index) {
  return take(L, index, (ty_exchange){.kind = TY_TAKE_VARIABLE}).variable;
}
