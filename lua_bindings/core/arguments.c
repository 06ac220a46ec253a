/* Reading arguments, strictly: a string is never a number, nor a number a string. */
#include "device.h"

#include <string.h>

enum { LONG_LIST = 64, LONGEST_LIST = 1 << 24 };

ty_status ty_lua_wrong_type(lua_State *L, int index, const char *what, const char *wanted) {
  if (lua_isnoneornil(L, index)) return TY_INVALID("%s must be %s, but is missing", what, wanted);
  if (lua_type(L, index) == LUA_TNUMBER)
    return TY_INVALID("%s must be %s, not %.14g", what, wanted, lua_tonumber(L, index));
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, index);
  const char *given = !handle ? luaL_typename(L, index) : handle->variable ? "variable" : "tensor";
  return TY_INVALID("%s must be %s, not a %s", what, wanted, given);
}

ty_status ty_lua_integer(lua_State *L, int index, const char *what, int64_t *out) {
  int is_integer = 0;
  *out = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
  return is_integer ? TY_OK : ty_lua_wrong_type(L, index, what, "an integer");
}

ty_status ty_lua_text(lua_State *L, int index, const char *what, const char **out) {
  *out = "";
  if (lua_type(L, index) != LUA_TSTRING) return ty_lua_wrong_type(L, index, what, "a string");
  size_t length;
  *out = lua_tolstring(L, index, &length);
  return strlen(*out) == length ? TY_OK : TY_INVALID("%s may not contain a zero byte", what);
}

ty_status ty_lua_optional_flag(lua_State *L, int index, const char *what, bool *out) {
  if (lua_isnil(L, index)) return TY_OK;
  *out = lua_toboolean(L, index);
  return lua_isboolean(L, index) ? TY_OK : ty_lua_wrong_type(L, index, what, "a boolean");
}

ty_status ty_lua_path(const ty_lua *lua, lua_State *L, int index, const char **out) {
  if (lua->is_sandboxed) return ty_fail(TY_FAILED_PRECONDITION, "the host allows no access to files");
  return ty_lua_text(L, index, "the path", out);
}

ty_status ty_lua_dtype(lua_State *L, int index, ty_dtype *out) {
  const char *name;
  TY_TRY(ty_lua_text(L, index, "dtype", &name));
  return ty_dtype_find(out, name);
}

ty_status ty_lua_device(const ty_lua *lua, lua_State *L, int index, ty_device **out) {
  const ty_scripted *scripted = lua_istable(L, index) ? ty_lua_scripted(L, index) : NULL;
  if (scripted) {
    *out = scripted->device;
    return TY_OK;
  }
  if (lua_istable(L, index)) return TY_INVALID("device must be a name, or a device that has not been deleted");
  const char *name;
  TY_TRY(ty_lua_text(L, index, "device", &name));
  return ty_device_find(lua->runtime, out, name);
}

ty_status ty_lua_count(lua_State *L, int index, const char *what, int *count) {
  size_t length = lua_rawlen(L, index);
  *count = length <= LONGEST_LIST ? (int)length : 0;
  return length <= LONGEST_LIST ? TY_OK : TY_INVALID("%s has holes, or over %d entries", what, LONGEST_LIST);
}

int ty_lua_own_list(lua_State *L, int index) {
  int count;
  luaL_checktype(L, index, LUA_TTABLE);
  lua_newtable(L);
  ty_lua_check(L, ty_lua_count(L, index, "a list", &count));
  for (int i = 1; i <= count; i++) {
    if (lua_rawgeti(L, index, i) == LUA_TNIL) ty_lua_check(L, TY_INVALID("a list may have no holes"));
    lua_rawseti(L, -2, i);
  }
  lua_replace(L, index);
  return count;
}

ty_status ty_lua_check_list(lua_State *L, int index, const char *what) {
  index = lua_absindex(L, index);
  lua_Integer length = (lua_Integer)lua_rawlen(L, index);
  /* Lua visits a table's array before its other keys, so a long list need only be looked at from its end. */
  if (length > LONG_LIST) lua_pushinteger(L, length);
  else lua_pushnil(L);
  for (; lua_next(L, index); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TSTRING)
      return TY_INVALID("%s must be a list, but has the key '%s'; options go in a table of their own", what,
                        lua_tostring(L, -2));
    if (!lua_isinteger(L, -2) || lua_tointeger(L, -2) < 1 || lua_tointeger(L, -2) > length)
      return TY_INVALID("%s must be a list from 1, with no holes", what);
  }
  return TY_OK;
}

ty_status ty_lua_ints(lua_State *L, int index, const char *what, ty_ints *out) {
  out->count = 1;
  if (!lua_istable(L, index)) return ty_lua_integer(L, index, what, out->values);
  size_t count = lua_rawlen(L, index), most = sizeof out->values / sizeof *out->values;
  if (count > most) return TY_INVALID("%s has %zu entries, but may have at most %zu", what, count, most);
  TY_TRY(ty_lua_check_list(L, index, what));
  for (out->count = 0; (size_t)out->count < count; out->count++) {
    lua_rawgeti(L, index, out->count + 1);
    TY_TRY(ty_lua_integer(L, -1, what, &out->values[out->count]));
    lua_pop(L, 1);
  }
  return TY_OK;
}

ty_status ty_lua_push_options(lua_State *L, int index, const char *const *names) {
  int first = lua_gettop(L) + 1, count = 0;
  bool has_options = !lua_isnoneornil(L, index);
  if (has_options && !lua_istable(L, index)) return ty_lua_wrong_type(L, index, "the options", "a table");
  for (; names[count]; count++) lua_pushnil(L);
  if (!has_options) return TY_OK;
  for (lua_pushnil(L); lua_next(L, index);) {
    const char *key;
    TY_TRY(ty_lua_text(L, -2, "an option's name", &key));
    int found = 0;
    while (found < count && strcmp(names[found], key) != 0) found++;
    if (found == count) return TY_INVALID("unknown option '%s'", key);
    lua_replace(L, first + found);
  }
  return TY_OK;
}

ty_status ty_lua_shape(lua_State *L, int index, ty_shape *shape) {
  ty_ints dims = {.count = TY_UNKNOWN};
  if (lua_toboolean(L, index)) TY_TRY(ty_lua_ints(L, index, "the shape", &dims));
  shape->rank = dims.count;
  memcpy(shape->dims, dims.values, sizeof shape->dims);
  return TY_OK;
}

ty_status ty_lua_nodes(ty_frame *f, int list, const char *what, ty_node *const **out, int *count) {
  TY_TRY(ty_lua_count(f->L, list, what, count));
  ty_node **nodes = (ty_node **)ty_scope_slots(&f->scope, *count);
  TY_TRY(f->scope.status);
  for (int i = 0; i < *count; i++) {
    lua_rawgeti(f->L, list, i + 1);
    if (!(nodes[i] = ty_lua_node(ty_lua_handle(f->lua, f->L, -1))))
      return TY_INVALID("%s must be nodes or tensors of a graph", what);
    lua_pop(f->L, 1);
  }
  *out = nodes;
  return TY_OK;
}

ty_status ty_lua_tensors(ty_frame *f, int list, const char *what, ty_tensor ***out, int *count) {
  TY_TRY(ty_lua_count(f->L, list, what, count));
  *out = ty_scope_slots(&f->scope, *count);
  TY_TRY(f->scope.status);
  for (int i = 0; i < *count; i++) {
    lua_rawgeti(f->L, list, i + 1);
    if (!lua_isboolean(f->L, -1)) TY_TRY(ty_lua_tensor(f, -1, what, 0, TY_NO_DTYPE, &(*out)[i]));
    ty_scope_adopt(&f->scope, ty_tensor_retain((*out)[i])); /* a callback may free its handle */
    lua_pop(f->L, 1);
  }
  return f->scope.status;
}
