/* Loading libraries of ops and devices. */
#include "module.h"

enum { PATH_ARGUMENT = 1, MODULE_ARGUMENT, METHODS_ARGUMENT };

static bool has_function(const ty_op *op) { return !(op->flags & TY_OP_INTERNAL) && ty_lua_can_call(op); }

static bool has_key(lua_State *L, int table, const char *name) {
  lua_pushstring(L, name);
  bool is_there = lua_rawget(L, table) != LUA_TNIL;
  lua_pop(L, 1);
  return is_there;
}

/* The engine judges a name that is an op's, which may be this library's own from an earlier load. */
static ty_status check_names(const ty_frame *f, const ty_library_def *def) {
  for (int i = 0; i < def->op_count; i++) {
    const char *name = def->ops[i].name;
    if (!name || !has_function(&def->ops[i]) || ty_op_find(f->lua->runtime, name)) continue;
    if (has_key(f->L, MODULE_ARGUMENT, name))
      return ty_fail(TY_ALREADY_EXISTS, "the name of op '%s' is in use, for ty.%s", name, name);
    if (has_key(f->L, METHODS_ARGUMENT, name))
      return ty_fail(TY_ALREADY_EXISTS, "the name of op '%s' is in use, for a field of tensors", name);
  }
  return TY_OK;
}

static ty_status open_library(ty_frame *f) {
  const char *path;
  const ty_library_def *def = NULL;
  TY_TRY(ty_lua_path(f->lua, f->L, PATH_ARGUMENT, &path));
  TY_TRY(ty_library_open(&def, path));
  TY_TRY(ty_fail_within(check_names(f, def), path));
  return ty_fail_within(ty_library_add(f->lua->runtime, (const ty_library **)f->context, def), path);
}

/* Gives the names of its ops, the names of its devices, and the functions of the ops that scripts can call. */
static int load_library(lua_State *L) {
  const ty_library *library = NULL;
  luaL_checktype(L, MODULE_ARGUMENT, LUA_TTABLE);
  luaL_checktype(L, METHODS_ARGUMENT, LUA_TTABLE);
  ty_lua_run(L, "load_library", open_library, &library, 0);
  ty_lua_push_texts(L, library->ops, library->op_count);
  ty_lua_push_texts(L, library->devices, library->device_count);
  lua_newtable(L);
  for (int i = 0; i < library->op_count; i++) {
    const ty_op *op = ty_op_find(ty_lua_of(L)->runtime, library->ops[i]);
    if (!has_function(op)) continue;
    ty_lua_push_op(L, op);
    lua_setfield(L, -2, op->name);
  }
  return 3;
}

const luaL_Reg ty_lua_library_functions[] = {{"load_library", load_library}, {NULL, NULL}};
