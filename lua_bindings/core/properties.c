/* What a tensor or a variable says about itself: its fields, its length, and whether it is another. */
#include "graphs.h"
#include "module.h"

static const ty_shape *shape_of(const ty_handle *handle) {
  return handle->tensor ? ty_tensor_shape(handle->tensor) : ty_variable_shape(handle->variable);
}

enum { SHAPE, DTYPE, DEVICE, NDIM, SIZE };
const char *const ty_lua_properties[] = {
    "shape",  "dtype",   "device", "ndim",      "size",           "name",          "op",
    "inputs", "outputs", "attrs",  "consumers", "control_inputs", "colocate_with", NULL};

/* The keeper comes first, and holds the graph should a finalizer free the handle. */
static int push_node_property(lua_State *L, const char *name) {
  ty_handle *keeper = ty_lua_push_handle(L);
  const ty_handle *handle = ty_lua_check_handle(L, name);
  ty_node *node = ty_lua_node(handle);
  if (!node) return 0;
  ty_lua_fill_node(ty_lua_of(L), keeper, node);
  return ty_lua_push_node_property(L, node, handle->tensor, name);
}

int ty_lua_push_property(lua_State *L, lua_Integer property) {
  /* Scripts can change the table that the number is from. */
  if (property < 0 || property >= (lua_Integer)(sizeof ty_lua_properties / sizeof *ty_lua_properties) - 1) return 0;
  const ty_handle *handle = ty_lua_check_handle(L, ty_lua_properties[property]);
  ty_node *node = ty_lua_node(handle);
  if (property > SIZE || (node && property == DEVICE))
    return node ? push_node_property(L, ty_lua_properties[property]) : 0;
  ty_lua_check_live_handle(L, ty_lua_properties[property]);
  if (shape_of(handle)->rank == TY_UNKNOWN && (property == SHAPE || property == NDIM)) return 0;
  ty_shape shape = *shape_of(handle); /* a copy, since making a table can run a finalizer that frees the tensor */
  switch (property) {
  case SHAPE: ty_lua_push_shape(L, &shape); break;
  case DTYPE:
    lua_pushstring(
        L, ty_dtype_name(handle->tensor ? ty_tensor_dtype(handle->tensor) : ty_variable_dtype(handle->variable)));
    break;
  case DEVICE:
    lua_pushstring(
        L, ty_device_name(handle->tensor ? ty_tensor_device(handle->tensor) : ty_variable_device(handle->variable)));
    break;
  default: lua_pushinteger(L, property == NDIM ? shape.rank : ty_shape_count(&shape));
  }
  return 1;
}

/* Two handles of one symbolic tensor, or of one node, are the same thing. */
int ty_lua_is_same(lua_State *L) {
  const ty_handle *a = ty_lua_handle(ty_lua_of(L), L, 1), *b = ty_lua_handle(ty_lua_of(L), L, 2);
  lua_pushboolean(L, ty_lua_node(a) && b && a->tensor == b->tensor && a->node == b->node);
  return 1;
}

int ty_lua_length(lua_State *L) {
  const ty_shape *shape = shape_of(ty_lua_check_live_handle(L, "#"));
  if (shape->rank == TY_UNKNOWN || (shape->rank > 0 && shape->dims[0] == TY_UNKNOWN))
    ty_lua_check(L, TY_INVALID("#: the length of %s is not known until a run; x:shape_of(1) is a tensor of it",
                               ty_shape_text(shape).chars));
  if (shape->rank == 0) ty_lua_check(L, TY_INVALID("#: a tensor of shape [] has no length"));
  lua_pushinteger(L, shape->dims[0]);
  return 1;
}
