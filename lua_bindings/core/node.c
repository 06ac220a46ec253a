/* What a symbolic tensor says about its node. */
#include "graphs.h"

#include <string.h>

static void push_nodes(lua_State *L, ty_node *const *nodes, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) ty_lua_push_node(L, nodes[i]), lua_rawseti(L, -2, i + 1);
}

static void push_attrs(lua_State *L, const ty_call *call) {
  lua_newtable(L);
  for (int i = 0; call && i < call->op->attr_count; i++) {
    const ty_attr_def *def = &call->op->attrs[i];
    if (def->type == TY_ATTR_VARIABLE) ty_lua_push_retained_variable(L, call->attrs[i].object);
    else ty_lua_push_attr(L, def, &call->attrs[i]);
    lua_setfield(L, -2, def->name);
  }
}

static void push_tensors(lua_State *L, ty_node *node, bool wants_inputs) {
  ty_node_def def = ty_node_describe(node);
  lua_newtable(L);
  for (int i = 0; wants_inputs ? i < def.input_count : ty_node_output(node, i) != NULL; i++) {
    ty_tensor *tensor = wants_inputs ? def.inputs[i] : ty_node_output(node, i);
    if (tensor) ty_lua_push_retained(L, tensor), lua_rawseti(L, -2, i + 1);
  }
}

static void push_consumers(lua_State *L, const ty_node *node) {
  lua_newtable(L);
  for (ty_node *next = ty_node_next_consumer(node, NULL); next; next = ty_node_next_consumer(node, next))
    ty_lua_push_node(L, next), lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

int ty_lua_push_node_property(lua_State *L, ty_node *node, const ty_tensor *tensor, const char *name) {
  int index = 0;
  ty_tensor_node(tensor, &index);
  ty_node_def def = ty_node_describe(node);
  const ty_device *home = ty_tensor_home(tensor);
  if (strcmp(name, "name") == 0) lua_pushfstring(L, index ? "%s:%d" : "%s", def.name, index);
  else if (strcmp(name, "op") == 0) lua_pushstring(L, def.op);
  else if (strcmp(name, "device") == 0)
    lua_pushstring(L, home ? ty_device_name(home) : def.device ? def.device : "cpu:0");
  else if (strcmp(name, "attrs") == 0) push_attrs(L, ty_node_call(node));
  else if (strcmp(name, "consumers") == 0) push_consumers(L, node);
  else if (strcmp(name, "control_inputs") == 0) push_nodes(L, def.controls, def.control_count);
  else if (strcmp(name, "colocate_with") == 0) push_nodes(L, def.colocated, def.colocated_count);
  else push_tensors(L, node, strcmp(name, "inputs") == 0);
  return 1;
}
