/* Running a Lua function under a tape, and gradient rules written in Lua. Both use lua_pcall with no continuation,
 * which stops errors at the boundary and refuses a yield. */
#include "module.h"

/* ---- differentiate(sources, fn, ...) gives the list of gradients and then fn's results ---- */

enum { SOURCES = 1, GRADIENTS, FOUND, FUNCTION };

static ty_status watch_sources(ty_lua *lua, lua_State *L, ty_tape *tape, int count) {
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, SOURCES, i);
    const ty_handle *handle = ty_lua_handle(lua, L, -1);
    lua_pop(L, 1);
    if (!handle) return TY_INVALID("only tensors and variables have gradients");
    TY_TRY(ty_lua_check_alive(handle));
    TY_TRY(handle->tensor ? ty_tape_watch(tape, handle->tensor) : ty_tape_watch_variable(tape, handle->variable));
  }
  return TY_OK;
}

static ty_status begin_tape(ty_lua *lua, lua_State *L, ty_tape **tape, int count) {
  TY_TRY(ty_tape_begin(lua->runtime, tape));
  ty_status status = watch_sources(lua, L, *tape, count);
  if (status != TY_OK) ty_tape_release(*tape);
  return status;
}

/* The reverse walk cannot be run twice, so each of its ops gets the second try that a whole function otherwise does. */
typedef struct retrier {
  ty_interceptor interceptor;
  ty_lua *lua;
  lua_State *L;
  int depth;
} retrier;

static ty_status retry(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  const retrier *r = (const retrier *)self;
  ty_status status = ty_interceptor_pass(self, call, inferred, outputs);
  /* Inside a rule written in Lua, the op's own function collects, on whichever coroutine is running. */
  if (status != TY_OUT_OF_MEMORY || r->lua->depth != r->depth || !ty_lua_collect(r->lua, r->L)) return status;
  return ty_interceptor_pass(self, call, inferred, outputs);
}

static ty_status walk_back(ty_lua *lua, lua_State *L, ty_tape *tape, int count) {
  ty_lua_collect_if_due(lua, L); /* so that the tape is the last to hold the function's temporaries */
  ty_frame f = {.lua = lua, .L = L};
  ty_tensor *result = NULL, **found = lua_touserdata(L, FOUND);
  if (!ty_lua_handle(lua, L, FUNCTION)) return ty_lua_wrong_type(L, FUNCTION, "the function's result", "a tensor");
  ty_scope_open(&f.scope, lua->runtime);
  ty_scope_check(&f.scope, ty_lua_tensor(&f, FUNCTION, "the result", 0, TY_NO_DTYPE, &result));
  TY_TRY(ty_scope_close(&f.scope, &result, result));
  ty_status status = TY_OK;
  if (ty_shape_count(ty_tensor_shape(result)) != 1)
    status = TY_INVALID("the function must give one element, not %s; sum them first",
                        ty_shape_text(ty_tensor_shape(result)).chars);

  retrier r = {{retry, NULL}, lua, L, lua->depth};
  lua_State *outer = ty_lua_enter(lua, L);
  ty_interceptor_push(&r.interceptor);
  if (status == TY_OK) status = ty_tape_gradients(tape, found, count, result, NULL);
  ty_interceptor_remove(&r.interceptor);
  ty_tensor_release(result);
  for (int i = 0; i < count && status == TY_OK; i++) {
    lua_rawgeti(L, GRADIENTS, i + 1);
    ty_lua_fill(lua, ty_lua_cell(L, -1), found[i]);
    lua_pop(L, 1);
  }
  return ty_lua_leave(lua, L, outer, status);
}

static int differentiate(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  luaL_checkany(L, 2);
  int count = ty_lua_own_list(L, SOURCES);
  lua_createtable(L, count, 0);
  for (int i = 1; i <= count; i++) ty_lua_push_handle(L), lua_rawseti(L, -2, i);
  lua_newuserdata(L, (size_t)count * sizeof(ty_tensor *));
  lua_rotate(L, GRADIENTS, 2);

  ty_tape *tape;
  ty_status status = begin_tape(lua, L, &tape, count);
  if (status == TY_OUT_OF_MEMORY && ty_lua_collect(lua, L)) status = begin_tape(lua, L, &tape, count);
  ty_lua_check(L, ty_fail_within(status, "grad"));
  lua->open_tapes++;
  bool has_raised = lua_pcall(L, lua_gettop(L) - FUNCTION, LUA_MULTRET, 0) != LUA_OK;
  if (!has_raised)
    status = lua_checkstack(L, LUA_MINSTACK) ? walk_back(lua, L, tape, count) : TY_INVALID("too many results");
  ty_tape_release(tape);
  lua->open_tapes--;
  if (has_raised) return lua_error(L);
  ty_lua_check(L, ty_fail_within(status, "grad"));
  lua_remove(L, FOUND);
  return lua_gettop(L) - SOURCES;
}

/* ---- attach_gradient(backward, value, arguments...) ---- */

/* While it lasts the registry has its function under its address. */
typedef struct rule {
  ty_link link;
  ty_lua *lua; /* null once the state has closed */
  int holders;
} rule;

static ty_status take_gradient(lua_State *L, int index, const ty_backward *back, int slot) {
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, index);
  if (lua_isnil(L, index)) return TY_OK;
  if (!handle || handle->variable) return ty_lua_wrong_type(L, index, "a gradient", "a tensor or nil");
  TY_TRY(ty_lua_check_alive(handle));
  back->gradients[slot] = ty_scope_adopt(back->scope, ty_tensor_retain(handle->tensor));
  return TY_OK;
}

/* Calls backward(gradient, output, arguments...). Protected, so it may raise. */
static int call_rule(lua_State *L) {
  const ty_backward *back = lua_touserdata(L, 1);
  int arguments = back->call->input_count - 1;
  luaL_checkstack(L, arguments + LUA_MINSTACK, NULL);
  ty_lua_push_retained(L, back->seeds[0]);
  ty_lua_push_retained(L, back->outputs[0]);
  for (int slot = 1; slot <= arguments; slot++) ty_lua_push_retained(L, back->call->inputs[slot]);
  lua_call(L, arguments + 2, arguments);
  for (int slot = 1; slot <= arguments; slot++)
    if (!ty_scope_check(back->scope, take_gradient(L, slot + 1, back, slot))) break;
  return 0;
}

static void run_rule(void *context, const ty_backward *back) {
  const rule *r = context;
  lua_State *L = r->lua ? r->lua->caller : NULL;
  if (!L || !lua_checkstack(L, LUA_MINSTACK)) {
    ty_scope_check(back->scope,
                   ty_fail(TY_FAILED_PRECONDITION, "a rule written in Lua runs only when its state calls"));
    return;
  }
  lua_rawgetp(L, LUA_REGISTRYINDEX, &r->lua->depth);
  lua_rawgetp(L, LUA_REGISTRYINDEX, r);
  ty_scope_check(back->scope, ty_lua_call_back(r->lua, L, -2, (void *)back, -1));
  lua_pop(L, 2);
}

/* Clearing a key allocates nothing, so this is safe wherever the engine releases a rule. */
static void let_go(void *context) {
  rule *r = context;
  if (--r->holders > 0) return;
  if (r->lua) {
    lua_pushnil(r->lua->idle_thread);
    lua_rawsetp(r->lua->idle_thread, LUA_REGISTRYINDEX, r);
    ty_link_remove(r->link);
  }
  ty_free(r);
}

bool ty_lua_detach_rules(ty_lua *lua) {
  for (ty_link *link = lua->rules.next; link != &lua->rules; link = link->next) ((rule *)link)->lua = NULL;
  return !ty_ring_is_empty(&lua->rules);
}

static ty_status apply_rule(ty_frame *f) {
  int count = f->arguments - 1;
  ty_tensor **inputs = ty_scope_slots(&f->scope, count);
  TY_TRY(f->scope.status);
  for (int slot = 0; slot < count; slot++)
    TY_TRY(ty_lua_tensor(f, slot + 2, slot ? "an argument" : "the result", 0, TY_NO_DTYPE, &inputs[slot]));
  ty_gradient *gradient;
  f->scope.device = NULL; /* the value stays where it is */
  rule *r = lua_touserdata(f->L, 1);
  r->holders++;
  TY_TRY(ty_gradient_new(f->lua->runtime, &gradient, run_rule, let_go, r));
  f->results[0] =
      ty_apply(&f->scope, "custom_gradient", inputs, count, TY_WITH({"rule", TY_ATTR_GRADIENT, {.object = gradient}}));
  ty_gradient_release(gradient);
  return TY_OK;
}

/* Protected, so that the caller's own hold on the rule is let go whatever happens. */
static int apply_anchored(lua_State *L) {
  rule *r = lua_touserdata(L, 1);
  lua_pushvalue(L, 2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, r);
  lua_remove(L, 2);
  return ty_lua_run(L, NULL, apply_rule, NULL, 1);
}

static int attach_gradient(lua_State *L) {
  luaL_checkany(L, 3);
  ty_lua_push_function(L, apply_anchored, 0);
  rule *r = ty_lua_allocate(L, "custom_gradient", sizeof *r);
  *r = (rule){.lua = ty_lua_of(L), .holders = 1};
  ty_link_insert(&r->lua->rules, &r->link);
  lua_pushlightuserdata(L, r);
  lua_rotate(L, 1, 2);
  bool has_raised = lua_pcall(L, lua_gettop(L) - 1, 1, 0) != LUA_OK;
  let_go(r);
  return has_raised ? lua_error(L) : 1;
}

const luaL_Reg ty_lua_gradient_functions[] = {
    {"differentiate", differentiate}, {"attach_gradient", attach_gradient}, {NULL, NULL}};

void ty_lua_prepare_callbacks(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  ty_lua_push_function(L, call_rule, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->depth);
  lua_pushboolean(L, false);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value);
  lua->idle_thread = lua_newthread(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->idle_thread);
}
