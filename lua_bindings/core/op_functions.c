/* Every op as a Lua function, and the operators. call.c reads their arguments, but for the simplest calls. */
#include "module.h"

/* In a graph a write gives the value after it, so that fetching that makes it happen. */
static ty_status write_and_read(ty_frame *f) {
  TY_TRY(ty_lua_call_op(f));
  const ty_handle *handle = ty_lua_handle(f->lua, f->L, 1);
  ty_node *write = ty_graph_last_node(), *read;
  ty_option variable = TY_VARIABLE(handle ? handle->variable : NULL);
  TY_TRY(ty_graph_add(ty_graph_current(), &read, &(ty_node_def){"read", .options = &variable, 1, &write, 1}));
  f->results[0] = ty_node_output(read, 0);
  return TY_OK;
}

static const ty_op *own_op(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(TY_OWN_UPVALUE)); }

/* The one attribute of clone and astype, from the argument after the inputs or by default. */
static bool find_dtype(lua_State *L, const ty_op *op, int extra, ty_attr *attr) {
  if (op->attr_count != 1 || op->attrs->type != TY_ATTR_DTYPE) return false;
  ty_dtype dtype = (ty_dtype)op->attrs->fallback.integer;
  bool is_found = extra == 1 ? lua_type(L, -1) == LUA_TSTRING && ty_lua_dtype(L, -1, &dtype) == TY_OK
                             : extra == 0 && !(op->attrs->flags & TY_REQUIRED);
  attr->integer = dtype;
  return is_found;
}

/* Most calls in a loop are elementwise ops on tensors and numbers, which need no scope and no search for arguments.
 * False if this is not such a call or if memory ran out; the general way then gives the result or the error. */
static bool try_elementwise(ty_lua *lua, lua_State *L, const ty_op *op) {
  if (!op->element || lua->line_readers) return false;
  int count = op->input_count, extra = lua_gettop(L) - count, ready = 0;
  ty_attr dtype;
  if (op->attr_count ? !find_dtype(L, op, extra, &dtype) : extra != 0) return false;
  ty_lua_collect_if_due(lua, L);
  ty_handle *result = ty_lua_push_handle(L);
  ty_tensor *inputs[3], *output = NULL;
  unsigned numbers = 0;
  for (; ready < count; ready++) {
    const ty_handle *handle = ty_lua_handle(lua, L, ready + 1);
    if (handle && handle->tensor && !handle->is_donated) {
      inputs[ready] = handle->tensor;
      continue;
    }
    if (handle || lua_type(L, ready + 1) != LUA_TNUMBER || !(op->inputs[ready].flags & TY_NUMBERS)) break;
    if (ty_tensor_from_number(lua->runtime, &inputs[ready], ty_lua_number(L, ready + 1)) != TY_OK) break;
    numbers |= 1U << ready;
  }
  ty_call call = {lua->runtime, op, inputs, count, 1, &dtype, lua->default_device, .first_axis = 1};
  lua_State *outer = ty_lua_enter(lua, L);
  ty_status status = ready == count ? ty_dispatch(&call, &output) : TY_OK;
  for (int slot = 0; numbers >> slot; slot++)
    if (numbers >> slot & 1) ty_tensor_release(inputs[slot]);
  if (output) ty_lua_fill(lua, result, output);
  else lua_pop(L, 1);
  if (ty_lua_leave(lua, L, outer, status) != TY_OUT_OF_MEMORY) ty_lua_check(L, status);
  return output != NULL;
}

static int run_op(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  const ty_op *op = own_op(L);
  if (!lua->runtime) return luaL_error(L, "tycho has been closed"); /* and the op went with it */
  if (try_elementwise(lua, L, op)) return 1;
  if (op->output_count) return ty_lua_run(L, NULL, ty_lua_call_op, op, op->output_count);
  if (ty_graph_current() && !lua->open_traces) return ty_lua_run(L, NULL, write_and_read, op, 1);
  ty_lua_run(L, NULL, ty_lua_call_op, op, 0);
  lua_settop(L, 1); /* a write gives its variable, which unlike a read holds no buffer */
  return 1;
}

static void push_closure(lua_State *L, lua_CFunction function, const ty_op *op) {
  lua_pushlightuserdata(L, (void *)op);
  ty_lua_push_function(L, function, 1);
}

void ty_lua_push_op(lua_State *L, const ty_op *op) { push_closure(L, run_op, op); }

/* ---- Operators ---- */

/* Lua passes a unary operator's operand twice. */
static int run_unary(lua_State *L) {
  lua_settop(L, 1);
  return run_op(L);
}

static ty_status compare(ty_frame *f) {
  TY_TRY(ty_lua_call_op(f));
  if (ty_shape_count(ty_tensor_shape(f->results[0])) == 1 || ty_tensor_node(f->results[0], NULL))
    return ty_lua_resolve_item(f, f->results[0]);
  return TY_INVALID("< and <= need one element, but the shape is %s; x:lt(y) and x:le(y) compare each",
                    ty_shape_text(ty_tensor_shape(f->results[0])).chars);
}

static int run_comparison(lua_State *L) {
  ty_lua_run(L, NULL, compare, own_op(L), 1);
  return ty_lua_push_item(L);
}

void ty_lua_add_operators(lua_State *L) {
  static const struct {
    const char *event, *op;
    lua_CFunction function;
  } operators[] = {
      {"__add", "add", run_op},        {"__sub", "sub", run_op},       {"__mul", "mul", run_op},
      {"__div", "div", run_op},        {"__mod", "mod", run_op},       {"__pow", "pow", run_op},
      {"__idiv", "floor_div", run_op}, {"__band", "band", run_op},     {"__bor", "bor", run_op},
      {"__bxor", "bxor", run_op},      {"__unm", "neg", run_unary},    {"__bnot", "bnot", run_unary},
      {"__lt", "lt", run_comparison},  {"__le", "le", run_comparison},
  };
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    push_closure(L, operators[i].function, ty_op_find(ty_lua_of(L)->runtime, operators[i].op));
    lua_setfield(L, -2, operators[i].event);
  }
}
