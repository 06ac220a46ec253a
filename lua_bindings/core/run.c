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
  ty_site site = f.lua->line_readers ? ty_lua_site(f.lua, L) : (ty_site){0};
  ty_handle *handles[TY_LUA_MAX_RESULTS];
  for (int i = 0; i < result_count; i++) handles[i] = ty_lua_push_handle(L);

  for (bool may_retry = true;; may_retry = false) {
    lua_State *outer = ty_lua_enter(f.lua, L);
    ty_scope_open(&f.scope, f.lua->runtime);
    f.scope.device = f.lua->default_device, f.scope.site = site;
    if (f.scope.status == TY_OK && ty_scope_check(&f.scope, body(&f)))
      for (int i = 0; i < result_count; i++) ty_lua_fill(f.lua, handles[i], ty_tensor_retain(f.results[i]));
    ty_status status = ty_scope_close(&f.scope, NULL, NULL);
    lua_settop(L, f.arguments + result_count);
    if (ty_lua_leave(f.lua, L, outer, status) == TY_OK) return result_count;
    if (status == TY_OUT_OF_MEMORY && may_retry && ty_lua_collect(f.lua, L)) continue;
    ty_fail_within(status, name);
    return ty_lua_raise(L);
  }
}

void *ty_lua_allocate(lua_State *L, const char *name, size_t size) {
  ty_lua *lua = ty_lua_of(L);
  if (!lua->runtime) luaL_error(L, "tycho has been closed");
  void *block = ty_allocate(lua->runtime, size);
  if (!block && ty_lua_collect(lua, L)) block = ty_allocate(lua->runtime, size);
  if (block) return memset(block, 0, size);
  ty_lua_check(L, ty_fail_within(TY_OUT_OF_MEMORY, name));
  return NULL;
}

int ty_lua_run_as(lua_State *L, const char *name, int arguments, ty_lua_body *body, int result_count) {
  for (int index = arguments + 1; index <= lua_gettop(L); index++)
    if (!lua_isnil(L, index)) ty_lua_check(L, TY_INVALID("%s: too many arguments", name));
  lua_settop(L, arguments);
  return ty_lua_run(L, name, body, NULL, result_count);
}

void ty_lua_push_empty_handles(lua_State *L, int count) {
  luaL_checkstack(L, count + LUA_MINSTACK, "too many results");
  while (count-- > 0) ty_lua_push_handle(L);
}

void ty_lua_fill_results(ty_frame *f, ty_tensor *const *tensors, int count) {
  for (int i = 0; i < count && f->scope.status == TY_OK; i++)
    ty_lua_fill(f->lua, ty_lua_cell(f->L, f->arguments - count + 1 + i), ty_tensor_retain(tensors[i]));
}

ty_status ty_lua_call_back(ty_lua *lua, lua_State *L, int function, void *pointer, int argument) {
  function = lua_absindex(L, function), argument = lua_absindex(L, argument);
  lua->depth++;
  lua_pushvalue(L, function);
  lua_pushlightuserdata(L, pointer);
  lua_pushvalue(L, argument);
  bool has_raised = lua_pcall(L, 2, 0, 0) != LUA_OK;
  lua->depth--;
  if (!has_raised) return TY_OK;
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value); /* the key exists, so this allocates nothing */
  lua->has_raised_value = true;
  return ty_fail(TY_CANCELLED, "a callback raised an error");
}

bool ty_lua_push_line(const ty_lua *lua, lua_State *L) {
  lua_Debug frame;
  for (int level = 1; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (frame.currentline <= 0 || (*lua->package && strncmp(frame.source, lua->package, strlen(lua->package)) == 0))
      continue;
    lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
    return true;
  }
  return false;
}

/* What a device runs for an op comes from where that op does. */
ty_site ty_lua_site(ty_lua *lua, lua_State *L) {
  if (lua->site) return *lua->site;
  int top = lua_gettop(L), lines = top + 2, id = 0;
  if (ty_lua_push_line(lua, L)) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->line_readers);
    lua_pushvalue(L, top + 1);
    bool is_new = lua_rawget(L, lines) == LUA_TNIL;
    id = is_new ? (int)lua_rawlen(L, lines) + 1 : (int)lua_tointeger(L, -1);
    if (is_new) {
      lua_pushvalue(L, top + 1), lua_rawseti(L, lines, id);
      lua_pushvalue(L, top + 1), lua_pushinteger(L, id), lua_rawset(L, lines);
    }
  }
  lua_settop(L, top);
  return (ty_site){.id = id};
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
    if (ty_lua_push_line(lua, L)) lua_pushfstring(L, "%s: %s", lua_tostring(L, -1), message);
    else lua_pushstring(L, message);
  }
  return lua_error(L);
}
