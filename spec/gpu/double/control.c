/* The Lua module double.control, through which specs watch and steer the double. See README.md. */
#include "double.h"

#include <lauxlib.h>

static int counts(lua_State *L) {
  lua_newtable(L);
#define AS_FIELD(name) lua_pushinteger(L, double_counts.name), lua_setfield(L, -2, #name);
  DOUBLE_COUNTERS(AS_FIELD)
  return 1;
}

static int set(lua_State *L) {
  long *settings[] = {&double_settings.memory, &double_settings.blocks};
  long *setting = settings[luaL_checkoption(L, 1, NULL, (const char *const[]){"memory", "blocks", NULL})];
  long value = (long)luaL_checkinteger(L, 2);
  lua_pushinteger(L, *setting);
  *setting = value;
  return 1;
}

static int leaks(lua_State *L) {
  lua_pushstring(L, double_leaks());
  return 1;
}

int luaopen_double_control(lua_State *L) {
  static const luaL_Reg functions[] = {{"counts", counts}, {"set", set}, {"leaks", leaks}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
