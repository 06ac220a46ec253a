/* Opens tycho_core, the native half of the package. tycho/init.lua arranges what it gives. */
#include "module.h"
#include "device.h"
#include "exchange.h"
#include "host_limits.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* A state has one runtime, however often it loads the module and from whichever copy of the binding. */
#define MODULE_KEY "tycho.core"

void ty_lua_push_function(lua_State *L, lua_CFunction function, int own) {
  lua_pushvalue(L, lua_upvalueindex(TY_BINDING_UPVALUE));
  lua_pushvalue(L, lua_upvalueindex(TY_METATABLE_UPVALUE));
  lua_rotate(L, -own - 2, 2);
  lua_pushcclosure(L, function, own + 2);
}

void ty_lua_add_functions(lua_State *L, const luaL_Reg *functions) {
  for (; functions->name; functions++) {
    ty_lua_push_function(L, functions->func, 0);
    lua_setfield(L, -2, functions->name);
  }
}

/* Raises a message at the script's position, for the package's Lua modules. */
static int fail(lua_State *L) {
  TY_INVALID("%s", luaL_checkstring(L, 1));
  return ty_lua_raise(L);
}

/* install(tostring): how a tensor prints. The folder of the file that calls it is the package's. */
static int install(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  lua_Debug caller;
  const char *slash = lua_getstack(L, 1, &caller) && lua_getinfo(L, "S", &caller) ? strrchr(caller.source, '/') : NULL;
  if (slash) snprintf(lua->package, sizeof lua->package, "%.*s", (int)(slash + 1 - caller.source), caller.source);
  lua_settop(L, 1);
  lua_setfield(L, lua_upvalueindex(TY_METATABLE_UPVALUE), "__tostring");
  return 0;
}

/* Leaves the table of methods on the stack. */
static void fill_metatable(lua_State *L) {
  static const luaL_Reg events[] = {{"__gc", ty_lua_finalize},        {"__close", ty_lua_free},
                                    {"__len", ty_lua_length},         {"__eq", ty_lua_is_same},
                                    {"__newindex", ty_lua_new_index}, {NULL, NULL}};
  lua_newtable(L);
  for (int i = 0; ty_lua_properties[i]; i++) {
    lua_pushinteger(L, i);
    lua_setfield(L, -2, ty_lua_properties[i]);
  }
  lua_pushvalue(L, lua_upvalueindex(TY_METATABLE_UPVALUE));
  ty_lua_add_functions(L, events);
  ty_lua_add_operators(L);
  lua_pushvalue(L, -2);
  ty_lua_push_function(L, ty_lua_index, 1);
  lua_setfield(L, -2, "__index");
  lua_pushliteral(L, "tycho.tensor");
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "__name");
  lua_setfield(L, -2, "__metatable");
  lua_pop(L, 1);
}

static void push_ops(lua_State *L, bool internal) {
  const ty_op *op;
  lua_newtable(L);
  for (int i = 0; (op = ty_op_at(ty_lua_of(L)->runtime, i)); i++) {
    if (!(op->flags & TY_OP_INTERNAL) == internal || !ty_lua_can_call(op)) continue;
    ty_lua_push_op(L, op);
    lua_setfield(L, -2, op->name);
  }
}

static const char *reason_to_stop(void *context) {
  const ty_lua *lua = context;
  ty_status status = lua->runtime ? ty_runtime_check(lua->runtime) : TY_OK;
  return status == TY_OK ? NULL : ty_status_name(status);
}

static void offer_watch(ty_lua *lua, lua_State *L) {
  *(ty_watch *)lua_newuserdata(L, sizeof(ty_watch)) = (ty_watch){reason_to_stop, lua};
  lua_setfield(L, LUA_REGISTRYINDEX, TY_WATCH_KEY);
}

static int build_module(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  if (!lua->runtime) {
    ty_lua_check(L, ty_runtime_new(&lua->runtime, NULL));
    ty_lua_check(L, ty_lua_set_defaults(lua->runtime));
  }
  if (lua->is_sandboxed) ty_runtime_seal(lua->runtime);
  ty_lua_prepare_pacing(lua, L);
  ty_lua_prepare_boxes(L);
  ty_lua_prepare_callbacks(L);
  ty_lua_prepare_devices(L);

  lua_newtable(L);
  ty_lua_add_functions(
      L, (const luaL_Reg[]){{"fail", fail}, {"install", install}, {"ops", ty_lua_describe_ops}, {NULL, NULL}});
  ty_lua_add_functions(L, ty_lua_handle_functions);
  ty_lua_add_functions(L, ty_lua_value_functions);
  ty_lua_add_functions(L, ty_lua_gradient_functions);
  ty_lua_add_functions(L, ty_lua_runtime_functions);
  ty_lua_add_functions(L, ty_lua_system_functions);
  ty_lua_add_functions(L, ty_lua_graph_functions);
  ty_lua_add_functions(L, ty_lua_graph_file_functions);
  ty_lua_add_functions(L, ty_lua_control_functions);
  ty_lua_add_functions(L, ty_lua_session_functions);
  ty_lua_add_functions(L, ty_lua_compile_functions);
  ty_lua_add_functions(L, ty_lua_file_functions);
  ty_lua_add_functions(L, ty_lua_device_functions);
  ty_lua_add_functions(L, ty_lua_library_functions);
  fill_metatable(L);
  lua_setfield(L, -2, "methods");
  push_ops(L, false);
  lua_setfield(L, -2, "public_ops");
  push_ops(L, true);
  lua_setfield(L, -2, "internal_ops");
  lua_pushliteral(L, TY_VERSION);
  lua_setfield(L, -2, "version");
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, MODULE_KEY);
  ty_lua_prepare_exchange(L);
  offer_watch(lua, L);
  return 1;
}

/* A device's last callbacks may make more of both. */
static void release_everything(ty_lua *lua, lua_State *L) {
  do {
    while (!ty_ring_is_empty(&lua->handles)) ty_lua_empty(lua, (ty_handle *)lua->handles.next);
    while (!ty_ring_is_empty(&lua->boxes)) ty_box_empty((ty_box *)lua->boxes.next);
    ty_lua_release_kept(lua);
    ty_lua_close_devices(lua, L);
  } while (!ty_ring_is_empty(&lua->handles) || !ty_ring_is_empty(&lua->boxes));
}

/* What a host keeps past the state's end may still call this code as it is released. */
static void stay_loaded(void) {
  Dl_info about;
  if (dladdr(ty_lua_properties, &about)) (void)dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* Lua runs no hook on a coroutine that is in a finalizer, so a device's last callbacks get another. */
static lua_State *within_hook(const ty_lua *lua, lua_State *L) {
  if (!lua->is_sandboxed || !lua->idle_thread) return L;
  lua_sethook(lua->idle_thread, lua_gethook(L), lua_gethookmask(L), lua_gethookcount(L));
  return lua->idle_thread;
}

static int close_binding(lua_State *L) {
  ty_lua *lua = lua_touserdata(L, 1);
  L = within_hook(lua, L);
  lua->depth = 0, lua->is_collecting_devices = false; /* os.exit may have closed the state from inside a callback */
  release_everything(lua, L);
  ty_runtime_release(lua->runtime);
  lua->runtime = NULL;
  release_everything(lua, L);
  bool has_devices = ty_lua_detach_devices(lua, L);
  if (ty_lua_detach_rules(lua) || has_devices) stay_loaded();
  return 0;
}

void ty_lua_open_core(lua_State *L, ty_runtime *runtime, bool sandbox) {
  ty_lua *lua = lua_newuserdata(L, sizeof *lua);
  *lua = (ty_lua){.is_guest = runtime || sandbox,
                  .is_sandboxed = sandbox,
                  .handles = {&lua->handles, &lua->handles},
                  .boxes = {&lua->boxes, &lua->boxes},
                  .rules = {&lua->rules, &lua->rules},
                  .kept = {&lua->kept, &lua->kept},
                  .devices = {&lua->devices, &lua->devices}};
  lua_newtable(L);
  lua_pushcfunction(L, close_binding);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua->runtime = ty_runtime_retain(runtime);
  lua_newtable(L);
  lua->metatable = lua_topointer(L, -1);
  lua_pushcclosure(L, build_module, 2);
  lua_call(L, 0, 1);
}

int luaopen_tycho_core(lua_State *L) {
  if (lua_getfield(L, LUA_REGISTRYINDEX, MODULE_KEY) == LUA_TNIL) ty_lua_open_core(L, NULL, false);
  return 1;
}
