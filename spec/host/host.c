#include "host.h"

lua_State *open_state(ty_runtime *rt, bool sandbox) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  assert_runs(L, "package.path, package.cpath = '', ''");
  assert_ok(ty_lua_open(L, &(ty_lua_options){rt, sandbox}));
  assert_runs(L, "ty = require 'tycho'");
  return L;
}

void check_script(place at, lua_State *L, const char *script, const char *words) {
  bool has_raised = luaL_loadbuffer(L, script, strlen(script), "=script") || lua_pcall(L, 0, LUA_MULTRET, 0);
  if (has_raised) ty_set_error("%s", lua_tostring(L, -1)), lua_pop(L, 1);
  check_status(at, has_raised ? TY_INTERNAL : TY_OK, words ? TY_INTERNAL : TY_OK, words ? words : "");
}
