/* Opening the package from the copy that is built in. In a sandbox its Lua modules get globals of their own, with no
 * way to the system among them, so there is nothing for a script to gain by tampering with the modules. */
#include "binding.h"
#include "tycho_lua.h"

#include <string.h>

extern const int ty_lua_module_count;
extern const char *const ty_lua_module_names[], *const ty_lua_module_texts[];

int luaopen_tycho_json(lua_State *L);
int luaopen_tycho_text(lua_State *L);
int luaopen_tycho_image(lua_State *L);

/* The registry's tables that `package` shows as `loaded` and `preload`, whenever it is opened. */
#define LOADED "_LOADED"
#define PRELOAD "_PRELOAD"

/* `require` with no searchers. */
static int require_preloaded(lua_State *L) {
  enum { NAME = 1, LOADED_MODULES };
  const char *name = luaL_checkstring(L, NAME);
  lua_settop(L, NAME);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LOADED);
  /* A host may have opened libraries that it keeps from scripts. */
  if (strncmp(name, "tycho", strlen("tycho")) != 0) return luaL_error(L, "module '%s' not found", name);
  if (lua_getfield(L, LOADED_MODULES, name) != LUA_TNIL) return 1;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, PRELOAD);
  if (lua_getfield(L, -1, name) == LUA_TNIL) return luaL_error(L, "module '%s' not found", name);
  lua_pushvalue(L, NAME);
  lua_call(L, 1, 1);
  lua_pushvalue(L, -1);
  lua_setfield(L, LOADED_MODULES, name);
  return 1;
}

/* Its upvalues are the file's number, and its globals or nil. */
static int load_module(lua_State *L) {
  lua_Integer file = lua_tointeger(L, lua_upvalueindex(1));
  const char *text = ty_lua_module_texts[file];
  const char *source = lua_pushfstring(L, "@[tycho]/%s", ty_lua_module_names[file]);
  if (luaL_loadbuffer(L, text, strlen(text), source) != LUA_OK) return lua_error(L);
  if (!lua_isnil(L, lua_upvalueindex(2))) {
    lua_pushvalue(L, lua_upvalueindex(2));
#if LUA_VERSION_NUM == 501
    lua_setfenv(L, -2);
#else
    lua_setupvalue(L, -2, 1);
#endif
  }
  lua_call(L, 0, 1);
  return 1;
}

/* "nn/init.lua" is tycho.nn, and "nn/plain.lua" is tycho.nn.plain. */
static void push_module_name(lua_State *L, const char *file) {
  int top = lua_gettop(L);
  const char *path = luaL_gsub(L, luaL_gsub(L, lua_pushfstring(L, "tycho/%s", file), "/init.lua", ""), ".lua", "");
  luaL_gsub(L, path, "/", ".");
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
}

static void push_sandboxed_globals(lua_State *L) {
  static const char *const harmless[] = {"assert", "collectgarbage", "error",  "getmetatable", "ipairs",   "math",
                                         "next",   "pairs",          "pcall",  "print",        "rawequal", "rawget",
                                         "rawset", "select",         "string", "setmetatable", "table",    "tonumber",
                                         "type",   "tostring",       "unpack", "xpcall",       NULL};
  lua_newtable(L);
  for (const char *const *name = harmless; *name; name++) lua_getglobal(L, *name), lua_setfield(L, -2, *name);
  lua_pushcfunction(L, require_preloaded);
  lua_setfield(L, -2, "require");
}

/* stb's decoders are not hardened against hostile files. */
static int open_image_without_decoders(lua_State *L) {
  luaopen_tycho_image(L);
  lua_pushnil(L), lua_setfield(L, -2, "measure");
  lua_pushnil(L), lua_setfield(L, -2, "decode");
  return 1;
}

static void preload_modules(lua_State *L, bool sandbox) {
  if (sandbox) push_sandboxed_globals(L);
  else lua_pushnil(L);
  int globals = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, PRELOAD);
  luaL_setfuncs(L,
                (const luaL_Reg[]){{"tycho_core", luaopen_tycho_core},
                                   {"tycho_json", luaopen_tycho_json},
                                   {"tycho_text", luaopen_tycho_text},
                                   {"tycho_image", sandbox ? open_image_without_decoders : luaopen_tycho_image},
                                   {NULL, NULL}},
                0);
  for (int file = 0; file < ty_lua_module_count; file++) {
    push_module_name(L, ty_lua_module_names[file]);
    lua_pushinteger(L, file);
    lua_pushvalue(L, globals);
    lua_pushcclosure(L, load_module, 2);
    lua_rawset(L, -3);
  }
}

static int open_protected(lua_State *L) {
  const ty_lua_options *options = lua_touserdata(L, 1);
  if (ty_lua_runtime(L)) return luaL_error(L, "tycho is already open in this state");
  static const char *const needed[] = {"pairs", "string", "table", "math", NULL};
  for (const char *const *name = needed; *name; name++)
    if (lua_getglobal(L, *name) == LUA_TNIL) return luaL_error(L, "the state lacks the standard global '%s'", *name);
  preload_modules(L, options->sandbox);
  if (lua_getglobal(L, "require") == LUA_TNIL) lua_register(L, "require", require_preloaded);
  ty_lua_open_core(L, options->runtime, options->sandbox);
  lua_pushcfunction(L, require_preloaded); /* now, because it gives tensors their methods */
  lua_pushliteral(L, "tycho");
  lua_call(L, 1, 0);
  return 0;
}

ty_status ty_lua_open(lua_State *L, const ty_lua_options *options) {
  if (!L) return TY_INVALID("ty_lua_open: the state is null");
  if (!lua_checkstack(L, 2)) return ty_fail(TY_OUT_OF_MEMORY, "out of memory");
  lua_pushcfunction(L, open_protected);
  lua_pushlightuserdata(L, options ? (void *)options : &(ty_lua_options){0});
  int outcome = lua_pcall(L, 1, 0, 0);
  if (outcome == LUA_OK) return TY_OK;
  const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "a metamethod raised an error";
  bool lacks_memory = outcome == LUA_ERRMEM || strstr(message, ty_status_name(TY_OUT_OF_MEMORY));
  ty_status status = lacks_memory ? TY_OUT_OF_MEMORY : TY_FAILED_PRECONDITION;
  ty_fail(status, "ty_lua_open: %s", outcome == LUA_ERRMEM ? "out of memory" : message);
  lua_pop(L, 1);
  return status;
}
