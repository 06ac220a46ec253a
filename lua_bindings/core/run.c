/* The boundary between Lua's errors and the engine's statuses. */
#include "binding.h"

#include <stdio.h>
#include <string.h>

/* Enough for nested tables of the greatest rank, and for any function's options. */
enum { BODY_STACK = 48 };

int ty_lua_run(lua_State *L, const char *name, ty_lua_body *body, const void *context, int result_count) {
  ty_frame f;
  f.lua = ty_lua_of(L), f.L = L, f.arguments = lua_gettop(L), f.context = context;
  if (!f.lua->runtime) return luaL_error(L, "tycho has been closed");
  luaL_checkstack(L, BODY_STACK, NULL);
  ty_lua_collect_if_due(f.lua, L);
  ty_handle *handles[TY_LUA_MAX_RESULTS];
  for (int i = 0; i < result_count; i++) handles[i] = ty_lua_push_handle(L);

  for (bool may_retry = true;; may_retry = false) {
    f.lua->caller = L;
    ty_scope_open(&f.scope, f.lua->runtime);
    if (f.scope.status == TY_OK && ty_scope_check(&f.scope, body(&f)))
      for (int i = 0; i < result_count; i++) ty_lua_fill(f.lua, handles[i], ty_tensor_retain(f.results[i]));
    ty_status status = ty_scope_close(&f.scope, NULL, NULL);
    lua_settop(L, f.arguments + result_count);
    if (status == TY_OK) return result_count;
    if (status == TY_OUT_OF_MEMORY && may_retry && ty_lua_collect(f.lua, L)) continue;
    ty_fail_within(status, name);
    return ty_lua_raise(L);
  }
}

int ty_lua_run_as(lua_State *L, const char *name, int arguments, ty_lua_body *body, int result_count) {
  for (int index = arguments + 1; index <= lua_gettop(L); index++)
    if (!lua_isnil(L, index)) ty_lua_check(L, TY_INVALID("%s: too many arguments", name));
  lua_settop(L, arguments);
  return ty_lua_run(L, name, body, NULL, result_count);
}

ty_status ty_lua_call_back(ty_lua *lua, lua_State *L, int function, void *pointer, int argument) {
  function = lua_absindex(L, function), argument = lua_absindex(L, argument);
  bool was_in_callback = lua->is_in_callback;
  lua->is_in_callback = true;
  lua_pushvalue(L, function);
  lua_pushlightuserdata(L, pointer);
  lua_pushvalue(L, argument);
  bool has_raised = lua_pcall(L, 2, 0, 0) != LUA_OK;
  lua->is_in_callback = was_in_callback;
  lua->caller = L;
  if (!has_raised) return TY_OK;
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value); /* the key exists, so this allocates nothing */
  lua->has_raised_value = true;
  return ty_fail(TY_CANCELLED, "a callback raised an error");
}

/* The position of the nearest Lua function that is not the package's own. */
static void push_script_position(lua_State *L, const char *package) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (frame.currentline <= 0 || (*package && strncmp(frame.source, package, strlen(package)) == 0)) continue;
    lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
    return;
  }
  lua_pushliteral(L, "");
}

int ty_lua_raise(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  char message[1024]; /* a copy, since a finalizer may fail at something else before this is pushed */
  snprintf(message, sizeof message, "%s", ty_error_message());
  luaL_checkstack(L, 3, NULL);
  if (lua->has_raised_value) {
    lua->has_raised_value = false;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value);
    lua_pushboolean(L, false);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value);
  } else {
    push_script_position(L, lua->package);
    lua_pushstring(L, message);
    lua_concat(L, 2);
  }
  return lua_error(L);
}
