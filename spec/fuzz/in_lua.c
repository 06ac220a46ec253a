/* Runs a function of in_lua.lua in a state with a memory cap, and shows libFuzzer which lines of Lua it reached. */
#include "fuzz.h"
#include "tycho_lua.h"

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdlib.h>

__attribute__((section("__libfuzzer_extra_counters"), used)) static uint8_t lines_reached[1 << 13];

static void count_line(lua_State *L, lua_Debug *event) {
  lua_getinfo(L, "S", event);
  size_t place = 0;
  for (const char *c = event->short_src; *c; c++) place = place * 31 + (uint8_t)*c;
  lines_reached[(place + (size_t)event->currentline) % LENGTH(lines_reached)]++;
}

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
  size_t *used = context, others = *used - (block ? old_size : 0);
  if (size > MEMORY_CAP - others) return NULL;
  *used = others + size;
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}

/* Leaves the table of targets on the stack. */
static lua_State *new_state(void) {
  static size_t used;
  lua_State *L = lua_newstate(allocate, &used);
  luaL_openlibs(L);
  require(ty_lua_open(L, NULL) == TY_OK, "Tycho opens");
  bool is_loaded = luaL_dofile(L, "spec/fuzz/in_lua.lua") == LUA_OK;
  require(is_loaded, lua_tostring(L, -1));
  lua_sethook(L, count_line, LUA_MASKLINE, 0);
  return L;
}

void fuzz_in_lua(ty_runtime *rt, const char *name, const uint8_t *bytes, size_t size) {
  static lua_State *L;
  (void)rt;
  if (!L) L = new_state();
  lua_getfield(L, -1, name);
  lua_pushlstring(L, (const char *)bytes, size);
  bool is_kept = lua_pcall(L, 1, 0, 0) == LUA_OK;
  require(is_kept, lua_tostring(L, -1));
}
