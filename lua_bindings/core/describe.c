/* The engine's descriptions as Lua data: shapes, attributes and the op table, with axes and origins as a script gives
 * them. */
#include "module.h"

#include <math.h>

void ty_lua_set_text(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

void ty_lua_set_flag(lua_State *L, const char *key, bool flag) {
  lua_pushboolean(L, flag);
  lua_setfield(L, -2, key);
}

void ty_lua_push_texts(lua_State *L, const char *const *texts, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) lua_pushstring(L, texts[i]), lua_rawseti(L, -2, i + 1);
}

static void append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

static void push_axis(lua_State *L, int64_t axis) { lua_pushinteger(L, axis + (axis >= 0)); }

static void push_list(lua_State *L, const ty_ints *list, bool has_axes) {
  lua_createtable(L, list->count, 0);
  for (int i = 0; i < list->count; i++)
    lua_pushinteger(L, list->values[i] + (has_axes && list->values[i] >= 0)), append(L);
}

void ty_lua_push_shape(lua_State *L, const ty_shape *shape) {
  if (shape->rank == TY_UNKNOWN) lua_pushnil(L);
  else lua_createtable(L, shape->rank, 0);
  for (int axis = 0; axis < shape->rank; axis++) lua_pushinteger(L, shape->dims[axis]), lua_rawseti(L, -2, axis + 1);
}

void ty_lua_push_attr(lua_State *L, const ty_attr_def *def, const ty_attr *value) {
  bool is_list = def->type == TY_ATTR_INTS || def->type == TY_ATTR_AXES;
  bool has_none = (def->type == TY_ATTR_DTYPE && value->integer == TY_NO_DTYPE) ||
                  (def->type == TY_ATTR_REAL && isnan(value->real)) || (is_list && value->list.count == TY_UNKNOWN);
  switch (has_none ? TY_ATTR_DEVICE : def->type) {
  case TY_ATTR_INT: lua_pushinteger(L, value->integer); break;
  case TY_ATTR_REAL: lua_pushnumber(L, value->real); break;
  case TY_ATTR_BOOL: lua_pushboolean(L, value->integer != 0); break;
  case TY_ATTR_DTYPE: lua_pushstring(L, ty_dtype_name((ty_dtype)value->integer)); break;
  case TY_ATTR_AXIS: push_axis(L, value->integer); break;
  case TY_ATTR_ORIGIN: lua_pushinteger(L, value->integer); break;
  case TY_ATTR_TEXT: lua_pushstring(L, value->text); break;
  case TY_ATTR_CHOICE: lua_pushstring(L, def->choices[value->integer]); break;
  case TY_ATTR_INTS:
  case TY_ATTR_AXES: push_list(L, &value->list, def->type == TY_ATTR_AXES); break;
  default: lua_pushnil(L);
  }
}

/* Every list that has a default has one of a single entry. */
static void push_default(lua_State *L, const ty_attr_def *def) {
  if (def->flags & TY_REQUIRED) lua_pushnil(L);
  else ty_lua_push_attr(L, def, def->type == TY_ATTR_ORIGIN ? &(ty_attr){.integer = 1} : &def->fallback);
  if (!lua_istable(L, -1)) return;
  lua_rawgeti(L, -1, 1);
  lua_remove(L, -2);
}

static void push_input(lua_State *L, const ty_input_def *def) {
  lua_newtable(L);
  ty_lua_set_text(L, "name", def->name);
  ty_lua_set_flag(L, "required", !(def->flags & (TY_OPTIONAL | TY_RANDOM_KEY)));
  ty_lua_set_flag(L, "by_name", def->flags & TY_BY_NAME);
  ty_lua_set_flag(L, "variadic", def->flags & TY_VARIADIC);
  ty_lua_set_flag(L, "integers", def->flags & TY_INTEGERS);
}

static void push_attr(lua_State *L, const ty_attr_def *def) {
  static const char *const types[] = {"int",  "real", "bool", "dtype",    "axis",  "origin",   "choice",
                                      "ints", "axes", "text", "variable", "graph", "gradient", "program"};
  lua_newtable(L);
  ty_lua_set_text(L, "name", def->name);
  ty_lua_set_text(L, "type", types[def->type]);
  ty_lua_set_flag(L, "required", def->flags & TY_REQUIRED);
  ty_lua_set_flag(L, "by_name", def->flags & TY_BY_NAME);
  push_default(L, def);
  lua_setfield(L, -2, "default");
  if (!def->choices) return;
  lua_newtable(L);
  for (const char *const *choice = def->choices; *choice; choice++) lua_pushstring(L, *choice), append(L);
  lua_setfield(L, -2, "choices");
}

static void push_op(lua_State *L, const ty_runtime *rt, const ty_op *op) {
  lua_newtable(L);
  ty_lua_set_text(L, "name", op->name);
  ty_lua_set_text(L, "summary", op->summary);
  ty_lua_set_flag(L, "internal", op->flags & TY_OP_INTERNAL);
  ty_lua_set_flag(L, "primitive", !op->decompose);
  ty_lua_set_flag(L, "elementwise", op->element);
  lua_pushinteger(L, op->output_count);
  lua_setfield(L, -2, "outputs");
  lua_newtable(L);
  for (int i = 0; i < op->input_count; i++) push_input(L, &op->inputs[i]), append(L);
  lua_setfield(L, -2, "inputs");
  lua_newtable(L);
  for (int i = 0; i < op->attr_count; i++) push_attr(L, &op->attrs[i]), append(L);
  lua_setfield(L, -2, "attrs");
  lua_newtable(L);
  ty_device *device;
  for (int i = 0; (device = ty_device_at(rt, i)); i++)
    if (ty_device_kernel(device, op)) lua_pushstring(L, ty_device_name(device)), append(L);
  lua_setfield(L, -2, "kernels");
}

int ty_lua_describe_ops(lua_State *L) {
  const ty_runtime *rt = ty_lua_of(L)->runtime;
  const ty_op *op;
  lua_newtable(L);
  for (int i = 0; (op = ty_op_at(rt, i)); i++) push_op(L, rt, op), append(L);
  return 1;
}
