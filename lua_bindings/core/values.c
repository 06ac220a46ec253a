/* Lua's numbers, tables and strings to tensors and back. A uint64 past 2^63 is the negative integer with its bits, as
 * in Lua's own hexadecimal literals and string.pack. */
#include "graphs.h"
#include "module.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* ---- To tensors ---- */

static bool read_number(lua_State *L, int index, int type, ty_number *out) {
  if (type == LUA_TNUMBER) *out = ty_lua_number(L, index);
  else *out = (ty_number){.kind = TY_KIND_BOOL, .integer = lua_toboolean(L, index)};
  return type == LUA_TNUMBER || type == LUA_TBOOLEAN;
}

typedef struct filling {
  lua_State *L;
  ty_shape shape;
  ty_dtype dtype;
  bool is_default; /* no dtype was asked for */
  char *next;
  size_t width;
  ty_shape place;   /* the subscript being read, for messages */
  ty_poller poller; /* rows may be one table many times over */
} filling;

static ty_status store_element(filling *fill, int type) {
  lua_State *L = fill->L;
  char *element = fill->next;
  fill->next += fill->width;
  if (type == LUA_TNUMBER && fill->dtype == TY_FLOAT32) {
    lua_Number real = lua_tonumber(L, -1);
    *(float *)element = (float)real;
    if (real < 0x1p24 && real > -0x1p24) return TY_OK;
  }
  ty_number number;
  if (type == LUA_TUSERDATA) return TY_INVALID("an element must be a number; ty.stack joins tensors");
  if (!read_number(L, -1, type, &number) || (fill->is_default && (type == LUA_TBOOLEAN) != (fill->dtype == TY_BOOL)))
    return ty_lua_wrong_type(L, -1, "an element",
                             fill->is_default && fill->dtype == TY_BOOL ? "a boolean like the first" : "a number");
  if (fill->is_default) TY_TRY(ty_number_check_default(number));
  if (fill->dtype == TY_UINT64 && number.kind == TY_KIND_SIGNED) number.kind = TY_KIND_UNSIGNED;
  return ty_number_store(number, fill->dtype, element);
}

/* Stores the value at the top of the stack, which is `depth` tables deep. */
static ty_status store_nested(filling *fill, int type, int depth) {
  lua_State *L = fill->L;
  fill->place.rank = depth;
  if (ty_poll(&fill->poller, 10)) return ty_poller_status(&fill->poller);
  if (depth == fill->shape.rank) return store_element(fill, type);
  int64_t length = fill->shape.dims[depth];
  if (type != LUA_TTABLE) return ty_lua_wrong_type(L, -1, "a row", "a table like the first");
  if ((int64_t)lua_rawlen(L, -1) != length)
    return TY_INVALID("a row has %zu elements, but the first has %" PRId64, (size_t)lua_rawlen(L, -1), length);
  if (length == 0 || depth == 0) TY_TRY(ty_lua_check_list(L, -1, "the data"));
  for (int64_t i = 1; i <= length; i++) {
    fill->place.dims[depth] = i;
    TY_TRY(store_nested(fill, lua_rawgeti(L, -1, i), depth + 1));
    lua_pop(L, 1);
  }
  return TY_OK;
}

/* The shape is that of the first element at each depth, and so is the choice of bool. */
static ty_status measure(lua_State *L, int index, ty_shape *shape, bool *is_boolean) {
  shape->rank = 0;
  for (lua_pushvalue(L, index); lua_istable(L, -1); lua_rawgeti(L, -1, 1)) {
    if (shape->rank == TY_MAX_RANK) return TY_INVALID("the tables nest deeper than the greatest rank, %d", TY_MAX_RANK);
    shape->dims[shape->rank++] = (int64_t)lua_rawlen(L, -1);
  }
  *is_boolean = lua_isboolean(L, -1);
  return TY_OK;
}

ty_status ty_lua_from_values(ty_frame *f, int index, ty_dtype dtype, ty_tensor **out) {
  lua_State *L = f->L;
  int top = lua_gettop(L);
  filling fill = {
      .L = L, .dtype = dtype, .is_default = dtype == TY_NO_DTYPE, .poller.stop = ty_stop_of(f->lua->runtime)};
  bool is_boolean = false;
  TY_TRY(measure(L, index, &fill.shape, &is_boolean));
  if (fill.is_default) fill.dtype = is_boolean ? TY_BOOL : TY_FLOAT32;
  fill.width = ty_dtype_size(fill.dtype);
  void *data;
  TY_TRY(ty_tensor_new(f->lua->runtime, out, fill.dtype, &fill.shape, &data));
  if (!ty_scope_adopt(&f->scope, *out)) return f->scope.status;
  fill.next = data;
  lua_pushvalue(L, index);
  ty_status status = store_nested(&fill, lua_type(L, -1), 0);
  lua_settop(L, top);
  return status == TY_OK || !fill.place.rank
             ? status
             : ty_fail(status, "at %s, %s", ty_shape_text(&fill.place).chars, ty_error_message());
}

static bool starts_with_boolean(lua_State *L, int index) {
  int top = lua_gettop(L);
  ty_shape shape;
  bool is_boolean = false;
  measure(L, index, &shape, &is_boolean);
  lua_settop(L, top);
  return is_boolean;
}

static ty_status adopt_integer(ty_frame *f, int64_t integer, ty_tensor **out) {
  TY_TRY(ty_tensor_from_bytes(f->lua->runtime, out, TY_INT64, &(ty_shape){0}, &integer, sizeof integer));
  ty_scope_adopt(&f->scope, *out);
  return f->scope.status;
}

ty_status ty_lua_tensor(ty_frame *f, int index, const char *what, unsigned flags, ty_dtype hint, ty_tensor **out) {
  lua_State *L = f->L;
  const ty_handle *handle = ty_lua_handle(f->lua, L, index);
  if (handle) {
    *out = !handle->variable    ? handle->tensor
           : flags & TY_FOR_OPS ? ty_variable_peek(&f->scope, handle->variable)
                                : ty_apply(&f->scope, "read", TY_NONE, TY_WITH(TY_VARIABLE(handle->variable)));
    return *out ? TY_OK : f->scope.status != TY_OK ? f->scope.status : ty_lua_check_alive(handle);
  }
  index = lua_absindex(L, index);
  int type = lua_type(L, index);
  ty_number number;
  if (type != LUA_TTABLE && !read_number(L, index, type, &number))
    return ty_lua_wrong_type(L, index, what, flags & TY_INTEGERS ? "integers" : "a tensor");
  if (type != LUA_TTABLE && flags & TY_NUMBERS) {
    *out = ty_scope_number(&f->scope, number);
    return f->scope.status;
  }
  if (flags & TY_INTEGERS && type == LUA_TNUMBER && number.kind == TY_KIND_SIGNED) /* such as a start or a length */
    return adopt_integer(f, number.integer, out);
  if (flags & TY_INTEGERS && starts_with_boolean(L, index))
    return TY_INVALID("%s must be integers, not booleans", what);
  if (flags & TY_INTEGERS) return ty_fail_within(ty_lua_from_values(f, index, TY_INT64, out), what);
  bool takes_hint = type == LUA_TTABLE && hint != TY_NO_DTYPE && hint != TY_BOOL && !starts_with_boolean(L, index);
  return takes_hint && ty_lua_from_values(f, index, hint, out) == TY_OK
             ? TY_OK
             : ty_lua_from_values(f, index, TY_NO_DTYPE, out);
}

/* Reads the options dtype and device. */
static ty_status read_target(ty_frame *f, int index, ty_dtype *dtype, ty_device **device) {
  TY_TRY(ty_lua_push_options(f->L, index, (const char *[]){"dtype", "device", NULL}));
  if (!lua_isnil(f->L, -2)) TY_TRY(ty_lua_dtype(f->L, -2, dtype));
  return lua_isnil(f->L, -1) ? TY_OK : ty_lua_device(f->lua, f->L, -1, device);
}

static ty_status placed(ty_frame *f, ty_tensor *tensor, ty_device *device) {
  if (!device) device = f->scope.device;
  /* Within a build only captured tensors have values, which is how a write to one is noticed. */
  f->results[0] =
      device || ty_graph_current() ? ty_apply(&f->scope, "to", TY_IN(tensor), TY_WITH(TY_DEVICE(device))) : tensor;
  return TY_OK;
}

static ty_status make_tensor(ty_frame *f) {
  ty_dtype dtype = TY_NO_DTYPE;
  ty_device *device = NULL;
  ty_tensor *tensor = NULL;
  TY_TRY(read_target(f, 2, &dtype, &device));
  int type = lua_type(f->L, 1);
  if (type == LUA_TTABLE || type == LUA_TNUMBER || type == LUA_TBOOLEAN) {
    TY_TRY(ty_lua_from_values(f, 1, dtype, &tensor));
    return placed(f, tensor, device);
  }
  if (!ty_lua_handle(f->lua, f->L, 1)) return ty_lua_wrong_type(f->L, 1, "the data", "a number, a table or a tensor");
  TY_TRY(ty_lua_tensor(f, 1, "the data", 0, TY_NO_DTYPE, &tensor));
  return placed(f, ty_apply(&f->scope, "clone", TY_IN(tensor), TY_WITH(TY_INT("dtype", dtype))), device);
}

static ty_status make_from_bytes(ty_frame *f) {
  ty_dtype dtype;
  ty_device *device = NULL;
  size_t size;
  if (lua_type(f->L, 1) != LUA_TSTRING) return ty_lua_wrong_type(f->L, 1, "the bytes", "a string");
  const char *bytes = lua_tolstring(f->L, 1, &size);
  TY_TRY(ty_lua_dtype(f->L, 2, &dtype));
  ty_ints dims = {1, {(int64_t)(size / ty_dtype_size(dtype))}};
  if (!lua_isnil(f->L, 3)) TY_TRY(ty_lua_ints(f->L, 3, "the shape", &dims));
  else if (size % ty_dtype_size(dtype))
    return TY_INVALID("%zu bytes are not a whole number of %s elements", size, ty_dtype_name(dtype));
  TY_TRY(ty_lua_push_options(f->L, 4, (const char *[]){"device", NULL}));
  if (!lua_isnil(f->L, -1)) TY_TRY(ty_lua_device(f->lua, f->L, -1, &device));
  ty_shape shape = {.rank = dims.count};
  memcpy(shape.dims, dims.values, sizeof shape.dims);
  ty_tensor *tensor;
  TY_TRY(ty_tensor_from_bytes(f->lua->runtime, &tensor, dtype, &shape, bytes, size));
  return placed(f, ty_scope_adopt(&f->scope, tensor), device);
}

static ty_status make_variable(ty_frame *f) {
  ty_handle *handle = ty_lua_cell(f->L, 3);
  if (ty_lua_handle(f->lua, f->L, 1) && lua_isnil(f->L, 2))
    TY_TRY(ty_lua_tensor(f, 1, "the value", 0, TY_NO_DTYPE, f->results));
  else TY_TRY(make_tensor(f));
  TY_TRY(f->scope.status);
  if (ty_tensor_node(f->results[0], NULL)) TY_TRY(ty_lua_evaluate(f, f->results));
  ty_variable *variable;
  TY_TRY(ty_variable_new(f->lua->runtime, &variable, f->results[0]));
  ty_lua_fill_variable(f->lua, handle, variable);
  return TY_OK;
}

static ty_status make_moved(ty_frame *f) {
  ty_tensor *tensor = NULL;
  ty_device *device;
  TY_TRY(ty_lua_tensor(f, 1, "x", 0, TY_NO_DTYPE, &tensor));
  ty_dtype dtype;
  if (lua_type(f->L, 2) == LUA_TSTRING && ty_dtype_find(&dtype, lua_tostring(f->L, 2)) == TY_OK)
    return TY_INVALID("takes a device; astype converts to %s", ty_dtype_name(dtype));
  TY_TRY(ty_lua_device(f->lua, f->L, 2, &device));
  return placed(f, tensor, device);
}

static int tensor(lua_State *L) { return ty_lua_run_as(L, "tensor", 2, make_tensor, 1); }
static int from_bytes(lua_State *L) { return ty_lua_run_as(L, "frombytes", 4, make_from_bytes, 1); }
static int to(lua_State *L) { return ty_lua_run_as(L, "to", 2, make_moved, 1); }

static int variable(lua_State *L) {
  if (lua_gettop(L) < 2) lua_settop(L, 2);
  ty_lua_push_handle(L);
  lua_insert(L, 3);
  ty_lua_run_as(L, "variable", 3, make_variable, 0);
  return 1;
}

/* ---- From tensors ---- */

static ty_status resolve(ty_frame *f, ty_tensor *tensor) {
  const void *data;
  TY_TRY(f->scope.status);
  TY_TRY(ty_tensor_resolve(f->lua->runtime, f->results, tensor, &data));
  ty_scope_adopt(&f->scope, f->results[0]);
  return TY_OK;
}

static ty_status resolve_first(ty_frame *f) {
  ty_tensor *tensor = NULL;
  TY_TRY(ty_lua_tensor(f, 1, "x", 0, TY_NO_DTYPE, &tensor));
  return resolve(f, tensor);
}

ty_status ty_lua_resolve_item(ty_frame *f, ty_tensor *tensor) {
  TY_TRY(f->scope.status);
  if (ty_shape_count(ty_tensor_shape(tensor)) == 1 || ty_tensor_node(tensor, NULL)) return resolve(f, tensor);
  return TY_INVALID("needs one element, but the shape is %s", ty_shape_text(ty_tensor_shape(tensor)).chars);
}

static ty_status resolve_picked(ty_frame *f) {
  TY_TRY(ty_lua_pick(f));
  return ty_lua_resolve_item(f, f->results[0]);
}

/* Only LuaJIT has integers that its numbers cannot hold. */
static ty_status check_exact(ty_number number) {
#ifdef TY_LUA_MOST_EXACT
  if (number.kind == TY_KIND_UNSIGNED ? number.natural > TY_LUA_MOST_EXACT
                                      : number.integer > TY_LUA_MOST_EXACT || number.integer < -TY_LUA_MOST_EXACT)
    return TY_INVALID("LuaJIT's numbers cannot hold an integer beyond 2^53; convert to float64, or use tobytes");
#endif
  (void)number;
  return TY_OK;
}

static void push_element(lua_State *L, ty_dtype dtype, const char *element) {
  ty_number number = dtype == TY_FLOAT32 ? TY_REAL(*(const float *)element) : ty_number_load(dtype, element);
  if (number.kind == TY_KIND_FLOAT) lua_pushnumber(L, number.real);
  else if (number.kind == TY_KIND_BOOL) lua_pushboolean(L, number.integer != 0);
  else ty_lua_check(L, check_exact(number)), lua_pushinteger(L, number.integer);
}

static const char *push_nested(lua_State *L, const ty_layout *layout, int depth, const char *next, size_t width,
                               ty_poller *poller) {
  if (ty_poll(poller, 10)) ty_lua_check(L, ty_fail_within(ty_poller_status(poller), "totable"));
  if (depth == layout->shape.rank) {
    push_element(L, layout->dtype, next);
    return next + width;
  }
  if (layout->shape.dims[depth] > INT_MAX) ty_lua_check(L, TY_INVALID("totable: an axis is too long for a table"));
  lua_createtable(L, (int)layout->shape.dims[depth], 0);
  for (int64_t i = 1; i <= layout->shape.dims[depth]; i++) {
    next = push_nested(L, layout, depth + 1, next, width, poller);
    lua_rawseti(L, -2, i);
  }
  return next;
}

typedef enum form { AS_ITEM, AS_TABLE, AS_BYTES } form;

/* No script can reach the handle at the top of the stack, so its resolved tensor outlives any finalizer. */
static int push_resolved(lua_State *L, form form) {
  ty_handle *handle = ty_lua_cell(L, -1);
  const ty_layout *layout;
  ty_lua_check(L, ty_tensor_layout(handle->tensor, &layout));
  size_t width = ty_dtype_size(layout->dtype);
  ty_poller poller = {.stop = ty_stop_of(ty_lua_of(L)->runtime)};
  if (form == AS_BYTES) lua_pushlstring(L, layout->data, (size_t)ty_shape_count(&layout->shape) * width);
  else push_nested(L, layout, form == AS_ITEM ? layout->shape.rank : 0, layout->data, width, &poller);
  ty_lua_empty(ty_lua_of(L), handle);
  return 1;
}

int ty_lua_push_item(lua_State *L) { return push_resolved(L, AS_ITEM); }

/* Loops read tensors an element at a time, so the plain case makes no tensor. Null for any other. */
static const char *find_element(lua_State *L, const ty_layout **layout) {
  const ty_lua *lua = ty_lua_of(L);
  const ty_handle *handle = ty_lua_handle(lua, L, 1);
  if (!handle || !handle->tensor || ty_tensor_device(handle->tensor) != ty_device_at(lua->runtime, 0) ||
      ty_tensor_layout(handle->tensor, layout) != TY_OK)
    return NULL;
  const ty_shape *shape = &(*layout)->shape;
  int given = lua_gettop(L) - 1;
  if (given ? given != shape->rank : ty_shape_count(shape) != 1) return NULL;
  int64_t offset = 0;
  for (int axis = 0; axis < given; axis++) {
    lua_Integer position = lua_isinteger(L, axis + 2) ? lua_tointeger(L, axis + 2) : 0;
    if (position < 1 || position > shape->dims[axis]) return NULL;
    offset += (position - 1) * (*layout)->strides[axis];
  }
  return (const char *)(*layout)->data + offset * (int64_t)ty_dtype_size((*layout)->dtype);
}

static int item(lua_State *L) {
  const ty_layout *layout;
  const char *element = find_element(L, &layout);
  if (element) push_element(L, layout->dtype, element);
  else ty_lua_run_as(L, "item", lua_gettop(L) ? lua_gettop(L) : 1, resolve_picked, 1);
  return element ? 1 : ty_lua_push_item(L);
}

static int to_table(lua_State *L) {
  ty_lua_run_as(L, "totable", 1, resolve_first, 1);
  return push_resolved(L, AS_TABLE);
}

static int to_bytes(lua_State *L) {
  ty_lua_run_as(L, "tobytes", 1, resolve_first, 1);
  return push_resolved(L, AS_BYTES);
}

const luaL_Reg ty_lua_value_functions[] = {
    {"tensor", tensor}, {"frombytes", from_bytes}, {"variable", variable}, {"to", to},
    {"item", item},     {"totable", to_table},     {"tobytes", to_bytes},  {NULL, NULL}};
