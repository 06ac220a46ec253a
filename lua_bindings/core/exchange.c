/* Tensors and variables between a host and its scripts. A host's function lacks the binding's upvalues, so it reaches
 * these through the registry. What it takes is moved to a handle that no script has, and so none can free. */
#include "exchange.h"

enum { REQUEST = 1, VALUE };

static ty_exchange *request_of(lua_State *L) { return lua_touserdata(L, REQUEST); }

static ty_status give_tensor(ty_frame *f) {
  const ty_layout *layout;
  f->results[0] = request_of(f->L)->tensor;
  return ty_tensor_node(f->results[0], NULL) ? TY_OK : ty_tensor_layout(f->results[0], &layout);
}

static ty_status give_variable(ty_frame *f) {
  ty_exchange *e = request_of(f->L);
  if (!e->variable) return TY_INVALID("the variable is null");
  ty_device *device = ty_variable_device(e->variable), *own = NULL;
  if (ty_device_find(f->lua->runtime, &own, ty_device_name(device)) != TY_OK || own != device)
    return TY_INVALID("the variable belongs to another runtime");
  ty_lua_fill_variable(f->lua, ty_lua_cell(f->L, f->arguments), ty_variable_retain(e->variable));
  return TY_OK;
}

static ty_status lend(ty_frame *f) {
  ty_exchange *e = request_of(f->L);
  TY_TRY(
      ty_variable_wrap(f->lua->runtime, &e->variable, e->dtype, e->shape, e->memory.data, e->memory.size, e->access));
  ty_lua_fill_variable(f->lua, ty_lua_cell(f->L, f->arguments), e->variable);
  return TY_OK;
}

static ty_status take_tensor(ty_frame *f) {
  TY_TRY(ty_lua_tensor(f, VALUE, "the value", 0, TY_NO_DTYPE, f->results));
  request_of(f->L)->tensor = f->results[0];
  return TY_OK;
}

static ty_status take_data(ty_frame *f) {
  ty_exchange *e = request_of(f->L);
  ty_tensor *given, *resolved = NULL;
  if (!e->shape || e->dtype < 0 || e->dtype >= TY_DTYPE_COUNT) return TY_INVALID("the host gave no dtype or shape");
  bool is_plain = lua_istable(f->L, VALUE) || lua_isboolean(f->L, VALUE) || lua_type(f->L, VALUE) == LUA_TNUMBER;
  TY_TRY(is_plain ? ty_lua_from_values(f, VALUE, e->dtype, &given)
                  : ty_lua_tensor(f, VALUE, "the value", 0, TY_NO_DTYPE, &given));
  ty_shape shape = *ty_tensor_shape(given);
  if (ty_tensor_dtype(given) != e->dtype || !ty_shape_merge(&shape, e->shape))
    return TY_INVALID("the value is %s %s, but must be %s %s", ty_dtype_name(ty_tensor_dtype(given)),
                      ty_shape_text(ty_tensor_shape(given)).chars, ty_dtype_name(e->dtype),
                      ty_shape_text(e->shape).chars);
  TY_TRY(ty_tensor_resolve(f->lua->runtime, &resolved, given, &e->data));
  f->results[0] = e->tensor = ty_scope_adopt(&f->scope, resolved);
  return f->scope.status;
}

static ty_status take_variable(ty_frame *f) {
  const ty_handle *handle = ty_lua_handle(f->lua, f->L, VALUE);
  if (!handle || !handle->variable) return ty_lua_wrong_type(f->L, VALUE, "the value", "a variable");
  request_of(f->L)->variable = handle->variable;
  return give_variable(f);
}

static int exchange(lua_State *L) {
  static const struct {
    ty_lua_body *body;
    bool gives_variable;
  } kinds[] = {[TY_GIVE_TENSOR] = {give_tensor, false},
               [TY_GIVE_VARIABLE] = {give_variable, true},
               [TY_LEND] = {lend, true},
               [TY_TAKE_TENSOR] = {take_tensor, false},
               [TY_TAKE_DATA] = {take_data, false},
               [TY_TAKE_VARIABLE] = {take_variable, true}};
  const ty_exchange *e = request_of(L);
  lua_settop(L, VALUE);
  if (kinds[e->kind].gives_variable) ty_lua_push_handle(L);
  ty_lua_run(L, e->name, kinds[e->kind].body, NULL, !kinds[e->kind].gives_variable);
  return 1;
}

void ty_lua_prepare_exchange(lua_State *L) {
  ty_lua_push_function(L, exchange, 0);
  lua_setfield(L, LUA_REGISTRYINDEX, TY_EXCHANGE_KEY);
}
