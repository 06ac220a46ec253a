/* Loading libraries of ops and devices. */
#include "binding.h"

static void push_names(lua_State *L, const char *const *names, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) lua_pushstring(L, names[i]), lua_rawseti(L, -2, i + 1);
}

static ty_status open_library(ty_frame *f) {
  const char *path;
  TY_TRY(ty_lua_text(f->L, 1, "the path", &path));
  return ty_library_load(f->lua->runtime, (const ty_library **)f->context, path);
}

/* Gives the names of its ops, the names of its devices, and the functions of the ops that scripts can call. */
static int load_library(lua_State *L) {
  const ty_library *library = NULL;
  ty_lua_run(L, "load_library", open_library, &library, 0);
  push_names(L, library->ops, library->op_count);
  push_names(L, library->devices, library->device_count);
  lua_newtable(L);
  for (int i = 0; i < library->op_count; i++) {
    const ty_op *op = ty_op_find(ty_lua_of(L)->runtime, library->ops[i]);
    if (op->flags & TY_OP_INTERNAL || op->output_count < 0 || op->output_count > TY_LUA_MAX_RESULTS) continue;
    ty_lua_push_op(L, op);
    lua_setfield(L, -2, op->name);
  }
  return 3;
}

const luaL_Reg ty_lua_library_functions[] = {{"load_library", load_library}, {NULL, NULL}};
