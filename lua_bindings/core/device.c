/* What a script does with a device of its own. tycho/device.lua makes the object that has these as methods. */
#include "device.h"
#include "module.h"

#include <string.h>

/* The registry's word is checked, since a device may have ended where no Lua could run to clear it. */
ty_scripted *ty_lua_scripted(lua_State *L, int index) {
  ty_link *ring = &ty_lua_of(L)->devices, *link = ring->next;
  lua_pushvalue(L, index);
  lua_rawget(L, LUA_REGISTRYINDEX);
  while (link != ring && link != lua_touserdata(L, -1)) link = link->next;
  lua_pop(L, 1);
  return link != ring ? (ty_scripted *)link : NULL;
}

static ty_device *own_device(lua_State *L, const char *method) {
  const ty_scripted *scripted = lua_istable(L, 1) ? ty_lua_scripted(L, 1) : NULL;
  if (scripted) return scripted->device;
  TY_INVALID("%s: needs a device that has not been deleted, as in self:%s(...)", method, method);
  ty_lua_raise(L);
  return NULL;
}

/* ---- add_device(callbacks, name, over, description, wants_lines) gives the full names of it and of `over` ---- */

enum { CALLBACKS = 1, NAME, OVER, DESCRIPTION, WANTS_LINES };

typedef struct registration {
  ty_scripted *scripted;
  ty_device *over;
} registration;

static ty_status add_device(ty_frame *f) {
  registration *r = (registration *)f->context;
  ty_custom_def def = ty_lua_define_device(f->L, CALLBACKS);
  const char *name, *description;
  TY_TRY(ty_lua_text(f->L, NAME, "the name", &name));
  TY_TRY(ty_lua_text(f->L, DESCRIPTION, "description", &description));
  TY_TRY(ty_lua_device(f->lua, f->L, OVER, &def.over));
  ty_scripted *scripted = ty_allocate(f->lua->runtime, sizeof *scripted + strlen(description) + 1);
  if (!scripted) return TY_OUT_OF_MEMORY;
  *scripted = (ty_scripted){.wants_lines = lua_toboolean(f->L, WANTS_LINES),
                            .has_release = lua_rawgeti(f->L, CALLBACKS, TY_RELEASE) != LUA_TNIL};
  def.description = memcpy(scripted->description, description, strlen(description) + 1);
  TY_TRY(ty_custom_register(f->lua->runtime, &scripted->device, name, &def, scripted));
  *r = (registration){scripted, def.over};
  return TY_OK;
}

/* Protected, because the registry may have to grow. */
static int anchor(lua_State *L) {
  lua_pushvalue(L, 2), lua_rawsetp(L, LUA_REGISTRYINDEX, lua_touserdata(L, 1));
  lua_rawgeti(L, 2, TY_OBJECT), lua_pushvalue(L, 1), lua_rawset(L, LUA_REGISTRYINDEX);
  return 0;
}

/* Copies them where no script can change them. The object will be a key of the registry, so it must be a new one. */
static void own_callbacks(lua_State *L) {
  luaL_checktype(L, CALLBACKS, LUA_TTABLE);
  lua_createtable(L, TY_DELETE, 0);
  for (int i = TY_OBJECT; i <= TY_DELETE; i++) lua_rawgeti(L, CALLBACKS, i), lua_rawseti(L, -2, i);
  lua_replace(L, CALLBACKS);
  bool is_new = lua_rawgeti(L, CALLBACKS, TY_OBJECT) == LUA_TTABLE && lua_rawget(L, LUA_REGISTRYINDEX) == LUA_TNIL;
  luaL_argcheck(L, is_new, CALLBACKS, "a device needs a table of its own");
  lua_pop(L, 1);
}

static int register_device(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  registration r = {0};
  own_callbacks(L);
  lua_settop(L, WANTS_LINES);
  lua_pushcfunction(L, anchor);
  ty_lua_run(L, "register_device", add_device, &r, 0);
  ty_device *device = r.scripted->device;
  ty_status status = ty_lua_call_back(lua, L, -1, r.scripted, CALLBACKS);
  if (status != TY_OK) {
    ty_custom_close(device);
    ty_custom_collect(device, true);
    return ty_lua_raise(L);
  }
  r.scripted->lua = lua;
  ty_link_insert(&lua->devices, &r.scripted->link);
  lua->line_readers += r.scripted->wants_lines;
  lua_pushstring(L, ty_device_name(device));
  lua_pushstring(L, ty_device_name(r.over));
  return 2;
}

/* Traces may hold its tensors, so they are made again. Closing twice is harmless. */
static int close_device(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  luaL_checktype(L, 1, LUA_TTABLE);
  const ty_scripted *scripted = ty_lua_scripted(L, 1);
  if (!scripted) return 0;
  ty_custom_close(scripted->device);
  lua->moves++, lua->epoch++;
  ty_lua_collect_devices(lua, L);
  return 0;
}

/* ---- Payloads ---- */

static ty_status wrap_tensor(ty_frame *f) {
  ty_tensor *payload;
  if (!ty_lua_handle(f->lua, f->L, 2)) return TY_INVALID("a payload that is not a tensor needs a dtype and a shape");
  TY_TRY(ty_lua_tensor(f, 2, "the payload", 0, TY_NO_DTYPE, &payload));
  TY_TRY(ty_custom_wrap((ty_device *)f->context, f->results, payload));
  ty_scope_adopt(&f->scope, f->results[0]);
  return TY_OK;
}

static ty_status wrap_reference(ty_device *device, lua_State *L, ty_tensor **out) {
  ty_dtype dtype;
  ty_ints dims;
  TY_TRY(ty_lua_dtype(L, 3, &dtype));
  if (!lua_istable(L, 4)) return ty_lua_wrong_type(L, 4, "the shape", "a table");
  TY_TRY(ty_lua_ints(L, 4, "the shape", &dims));
  ty_shape shape = {.rank = dims.count};
  memcpy(shape.dims, dims.values, sizeof shape.dims);
  lua_pushvalue(L, 2);
  intptr_t reference = luaL_ref(L, LUA_REGISTRYINDEX);
  ty_status status =
      ty_custom_new(device, out, dtype, &shape, (void *)reference); /* NOLINT(performance-no-int-to-ptr) */
  if (status != TY_OK) luaL_unref(L, LUA_REGISTRYINDEX, (int)reference);
  return status;
}

/* wrap(self, tensor) or wrap(self, value, dtype, shape) */
static int wrap(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  ty_device *device = own_device(L, "wrap");
  lua_settop(L, 4);
  if (lua_isnil(L, 3) && lua_isnil(L, 4)) return ty_lua_run(L, "wrap", wrap_tensor, device, 1);
  ty_lua_collect_if_due(lua, L);
  ty_handle *handle = ty_lua_push_handle(L);
  ty_tensor *tensor = NULL;
  ty_status status = wrap_reference(device, L, &tensor);
  if (status == TY_OUT_OF_MEMORY && ty_lua_collect(lua, L)) status = wrap_reference(device, L, &tensor);
  ty_lua_check(L, ty_fail_within(status, "wrap"));
  ty_lua_fill(lua, handle, tensor);
  return 1;
}

/* A variable gives the payload of its present value. */
static ty_status read_variable(ty_frame *f) { return ty_lua_tensor(f, 2, "x", 0, TY_NO_DTYPE, f->results); }

static int unwrap(lua_State *L) {
  const ty_device *device = own_device(L, "unwrap");
  lua_settop(L, 2);
  ty_lua_push_handle(L); /* now, because that may run a finalizer which frees the tensor */
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, 2);
  if (handle && !handle->tensor) {
    ty_lua_run(L, "unwrap", read_variable, NULL, 1);
    lua_replace(L, 2);
    handle = ty_lua_cell(L, 2);
  }
  if (handle && ty_tensor_device(handle->tensor) == device) ty_lua_push_payload(L, device, handle->tensor);
  else lua_pop(L, 1);
  return 1;
}

/* ---- Running ops. Each of these has (name, inputs, attributes) at the top of the stack. ---- */

typedef struct dispatcher {
  const ty_op *op;
  ty_device *device;
  bool is_explicit;
  ty_status (*run)(ty_device *device, const ty_call *call, ty_tensor **outputs); /* null to dispatch it as it is */
} dispatcher;

static ty_status run_call(ty_frame *f, ty_call *call, void *context) {
  const dispatcher *d = context;
  if (d->run) call->device = d->is_explicit ? d->device : NULL;
  TY_TRY(d->run ? d->run(d->device, call, f->results) : ty_dispatch(call, f->results));
  for (int i = 0; i < call->output_count; i++) ty_scope_adopt(&f->scope, f->results[i]);
  return TY_OK;
}

static ty_status run_listed(ty_frame *f) {
  dispatcher *d = (dispatcher *)f->context;
  return ty_lua_call_listed(f, d->op, f->arguments - 1, f->arguments, run_call, d);
}

static ty_status find_op(lua_State *L, const ty_op **out) {
  const char *name;
  TY_TRY(ty_lua_text(L, -3, "the op's name", &name));
  if (!(*out = ty_op_find(ty_lua_of(L)->runtime, name))) return ty_fail(TY_NOT_FOUND, "there is no op '%s'", name);
  return ty_lua_can_call(*out) ? TY_OK : TY_INVALID("a script cannot run %s by name", name);
}

static int run_named(lua_State *L, const char *function, dispatcher d) {
  ty_lua_check(L, ty_fail_within(find_op(L, &d.op), function));
  return ty_lua_run(L, NULL, run_listed, &d, d.op ? d.op->output_count : 0);
}

static int execute(lua_State *L) {
  lua_settop(L, 3);
  return run_named(L, "execute", (dispatcher){0});
}

static int run_for_device(lua_State *L, const char *method, dispatcher d) {
  d.device = own_device(L, method);
  if (!lua_istable(L, 2)) ty_lua_check(L, ty_fail_within(ty_lua_wrong_type(L, 2, "the op", "a table"), method));
  lua_getfield(L, 2, "explicit");
  d.is_explicit = lua_toboolean(L, -1);
  lua_getfield(L, 2, "name"), lua_getfield(L, 2, "inputs"), lua_getfield(L, 2, "attrs");
  return run_named(L, method, d);
}

static int forward(lua_State *L) { return run_for_device(L, "forward", (dispatcher){.run = ty_custom_forward}); }
static int decompose(lua_State *L) { return run_for_device(L, "decompose", (dispatcher){.run = ty_custom_decompose}); }

const luaL_Reg ty_lua_device_functions[] = {{"add_device", register_device},
                                            {"close_device", close_device},
                                            {"wrap", wrap},
                                            {"unwrap", unwrap},
                                            {"forward", forward},
                                            {"decompose", decompose},
                                            {"execute", execute},
                                            {NULL, NULL}};
