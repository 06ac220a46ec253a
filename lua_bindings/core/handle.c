/* The userdata for tensors and variables: who owns what, and until when. */
#include "module.h"

ty_handle *ty_lua_push_handle(lua_State *L) {
  ty_handle *handle = ty_lua_push_cell(ty_lua_of(L), L);
  *handle = (ty_handle){.depth = UINT8_MAX};
  lua_pushvalue(L, lua_upvalueindex(TY_METATABLE_UPVALUE));
  lua_setmetatable(L, -2);
  return handle;
}

ty_handle *ty_lua_handle(const ty_lua *lua, lua_State *L, int index) {
  ty_handle *const *pointer = lua_touserdata(L, index);
  if (!pointer || !lua_getmetatable(L, index)) return NULL;
  bool is_ours = lua_topointer(L, -1) == lua->metatable;
  lua_pop(L, 1);
  if (!is_ours) return NULL;
  ty_handle *handle = *pointer;
  if (handle->depth > lua->depth) handle->depth = lua->depth;
  return handle;
}

static void enlist(ty_lua *lua, ty_handle *handle, const ty_shape *shape) {
  ty_pacing *pacing = &lua->pacing;
  ty_link_insert(&lua->handles, &handle->link);
  pacing->handles++;
  int64_t count = ty_shape_count(shape);
  if (count > 0) pacing->unchecked_bytes += (size_t)count * sizeof(float);
}

void ty_lua_fill(ty_lua *lua, ty_handle *handle, ty_tensor *tensor) {
  handle->tensor = tensor;
  enlist(lua, handle, ty_tensor_shape(tensor));
}

void ty_lua_fill_variable(ty_lua *lua, ty_handle *handle, ty_variable *variable) {
  handle->variable = variable;
  if (variable) enlist(lua, handle, ty_variable_shape(variable));
}

void ty_lua_push_retained(lua_State *L, ty_tensor *tensor) {
  ty_handle *handle = ty_lua_push_handle(L);
  ty_lua_fill(ty_lua_of(L), handle, ty_tensor_retain(tensor));
}

void ty_lua_push_retained_variable(lua_State *L, ty_variable *variable) {
  ty_handle *handle = ty_lua_push_handle(L);
  ty_lua_fill_variable(ty_lua_of(L), handle, ty_variable_retain(variable));
}

void ty_lua_fill_node(ty_lua *lua, ty_handle *handle, ty_node *node) {
  handle->node = node;
  enlist(lua, handle, ty_tensor_shape(NULL));
  ty_graph_retain(ty_node_graph(node));
}

void ty_lua_push_node(lua_State *L, ty_node *node) {
  if (ty_node_output(node, 0)) ty_lua_push_retained(L, ty_node_output(node, 0));
  else ty_lua_fill_node(ty_lua_of(L), ty_lua_push_handle(L), node);
}

ty_node *ty_lua_node(const ty_handle *handle) {
  return !handle ? NULL : handle->node ? handle->node : ty_tensor_node(handle->tensor, NULL);
}

static void keep(ty_lua *lua, ty_handle *handle) {
  if (handle->kept) return;
  handle->keeps_variable = handle->variable != NULL;
  handle->kept = handle->variable ? (void *)handle->variable : handle->tensor;
  handle->tensor = NULL, handle->variable = NULL;
  ty_link_remove(handle->link);
  ty_link_insert(&lua->kept, &handle->link);
}

void ty_lua_empty(ty_lua *lua, ty_handle *handle) {
  ty_handle held = *handle;
  if (!held.link.next) return;
  if (held.depth < lua->depth && !held.node) {
    keep(lua, handle);
    return;
  }
  *handle = (ty_handle){.is_donated = held.is_donated, .depth = UINT8_MAX};
  ty_link_remove(held.link);
  lua->pacing.handles--;
  if (held.keeps_variable) held.variable = held.kept;
  else if (held.kept) held.tensor = held.kept;
  ty_tensor_release(held.tensor);
  if (held.variable) ty_variable_release(held.variable);
  if (held.node) ty_graph_release(ty_node_graph(held.node));
}

/* The newest come first, and a deeper function returns before a shallower one, so the rest can wait with the first. */
void ty_lua_release_kept(ty_lua *lua) {
  while (!ty_ring_is_empty(&lua->kept) && ((ty_handle *)lua->kept.next)->depth >= lua->depth) {
    ty_handle *handle = (ty_handle *)lua->kept.next;
    bool is_finalized = handle->is_finalized;
    ty_lua_empty(lua, handle);
    if (is_finalized) ty_lua_return_cell(lua, handle);
  }
}

void ty_lua_keep_tensor(lua_State *L, int index) {
  ty_lua *lua = ty_lua_of(L);
  ty_handle *handle = lua->depth ? ty_lua_handle(lua, L, index) : NULL;
  if (!handle || handle->depth == lua->depth) return;
  ty_handle *keeper = ty_lua_push_handle(L);
  if (handle->tensor) {
    ty_lua_fill(lua, keeper, ty_tensor_retain(handle->tensor));
    keeper->depth = handle->depth;
    ty_lua_empty(lua, keeper);
    if (!handle->is_donated) handle->depth = lua->depth;
  }
  lua_pop(L, 1);
}

ty_status ty_lua_check_alive(const ty_handle *handle) {
  if (handle->tensor || handle->variable) return TY_OK;
  if (handle->node) return TY_INVALID("the node '%s' has no output", ty_node_describe(handle->node).name);
  return ty_fail(TY_FAILED_PRECONDITION, "the tensor was %s", handle->is_donated ? "donated to an op" : "freed");
}

ty_handle *ty_lua_check_handle(lua_State *L, const char *function) {
  ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, 1);
  if (!handle) ty_lua_check(L, ty_fail_within(ty_lua_wrong_type(L, 1, "x", "a tensor"), function));
  return handle;
}

ty_handle *ty_lua_check_live_handle(lua_State *L, const char *function) {
  ty_handle *handle = ty_lua_check_handle(L, function);
  ty_lua_check(L, ty_fail_within(ty_lua_check_alive(handle), function));
  return handle;
}

int ty_lua_free(lua_State *L) {
  ty_handle *handle = ty_lua_check_handle(L, "free");
  if (handle->tensor) handle->is_donated = false;
  ty_lua_empty(ty_lua_of(L), handle);
  ty_lua_collect_devices(ty_lua_of(L), L);
  return 0;
}

/* Scripts cannot reach the metatable, so only the collector calls this, and always with a handle. */
int ty_lua_finalize(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  void *userdata = lua_touserdata(L, 1);
  if (!userdata || lua_rawlen(L, 1) != sizeof(ty_handle *)) return 0;
  ty_handle *handle = ty_lua_detach_cell(userdata);
  ty_lua_empty(lua, handle);
  if (handle->kept) handle->is_finalized = true;
  else ty_lua_return_cell(lua, handle);
  if (!lua->is_sandboxed) ty_lua_collect_devices(lua, L); /* no hook could stop a callback here */
  return 0;
}

static int donate(lua_State *L) {
  ty_handle *handle = ty_lua_check_live_handle(L, "donate");
  if (handle->variable) ty_lua_check(L, TY_INVALID("donate: a variable keeps its buffer"));
  handle->is_donated = true;
  lua_settop(L, 1);
  return 1;
}

static int is_tensor(lua_State *L) {
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, 1);
  lua_pushboolean(L, handle && !handle->variable && !handle->node);
  return 1;
}

static int is_variable(lua_State *L) {
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, 1);
  lua_pushboolean(L, handle && handle->variable);
  return 1;
}

/* Whether it is marked for the next op. */
static int is_donated(lua_State *L) {
  const ty_handle *handle = ty_lua_check_handle(L, "is_donated");
  lua_pushboolean(L, handle->tensor && handle->is_donated);
  return 1;
}

/* "freed" or "donated", and nothing for a handle that can be used. */
static int fate(lua_State *L) {
  const ty_handle *handle = ty_lua_check_handle(L, "fate");
  if (handle->tensor || handle->variable || handle->node) return 0;
  lua_pushstring(L, handle->is_donated ? "donated" : "freed");
  return 1;
}

static ty_status move_variable(ty_frame *f) {
  const ty_handle *handle = ty_lua_handle(f->lua, f->L, 1);
  ty_device *device = NULL;
  ty_dtype dtype = TY_NO_DTYPE;
  if (!handle || !handle->variable) return ty_lua_wrong_type(f->L, 1, "x", "a variable");
  if (!lua_istable(f->L, 2)) TY_TRY(ty_lua_text(f->L, 2, "the target", &(const char *){NULL}));
  if (ty_lua_dtype(f->L, 2, &dtype) != TY_OK) TY_TRY(ty_lua_device(f->lua, f->L, 2, &device));
  bool changes = device ? device != ty_variable_device(handle->variable) : dtype != ty_variable_dtype(handle->variable);
  f->lua->moves += changes, f->lua->epoch += changes;
  return ty_variable_move(f->lua->runtime, handle->variable, device, dtype);
}

static int move(lua_State *L) {
  ty_lua_run_as(L, "move", 2, move_variable, 0);
  lua_settop(L, 1);
  return 1;
}

const luaL_Reg ty_lua_handle_functions[] = {
    {"free", ty_lua_free}, {"donate", donate},         {"is_tensor", is_tensor}, {"is_variable", is_variable},
    {"fate", fate},        {"is_donated", is_donated}, {"move", move},           {NULL, NULL}};
