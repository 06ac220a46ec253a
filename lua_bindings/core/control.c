/* Loops and branches whose bodies are Lua functions. Both start with the two functions, at stack indices 1 and 2. */
#include "module.h"

enum { TRAMPOLINE = 5 };

typedef struct body_call {
  ty_scope *scope;
  ty_tensor *const *parameters;
  ty_tensor **results;
  int parameter_count, most_results;
} body_call;

/* Protected, so it may raise. tycho/control.lua has made every result a tensor. */
static int call_body(lua_State *L) {
  const body_call *call = lua_touserdata(L, 1);
  luaL_checkstack(L, call->parameter_count + LUA_MINSTACK, NULL);
  for (int i = 0; i < call->parameter_count; i++) ty_lua_push_retained(L, call->parameters[i]);
  lua_call(L, call->parameter_count, LUA_MULTRET);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int count = lua_gettop(L) - 1;
  if (count > call->most_results)
    ty_lua_check(L, TY_INVALID("a body gives %d values, but may give at most %d", count, call->most_results));
  for (int i = 0; i < count; i++) {
    const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, i + 2);
    if (!handle || !handle->tensor)
      ty_lua_check(L, handle ? ty_lua_check_alive(handle) : TY_INVALID("a body must give tensors"));
    call->results[i] = ty_scope_adopt(call->scope, ty_tensor_retain(handle ? handle->tensor : NULL));
  }
  return 0;
}

static void run_function(ty_scope *scope, const ty_frame *f, int function, ty_tensor *const *parameters,
                         ty_tensor **results) {
  bool is_loop = lua_istable(f->L, 3);
  int count = is_loop ? (int)lua_rawlen(f->L, 3) : 0;
  body_call call = {scope, parameters, results, count, is_loop ? count : TY_MAX_BRANCH_RESULTS};
  ty_scope_check(scope, ty_lua_call_back(f->lua, f->L, TRAMPOLINE, &call, function));
}

static void run_first(ty_scope *scope, void *f, ty_tensor *const *parameters, ty_tensor **results) {
  run_function(scope, f, 1, parameters, results);
}
static void run_second(ty_scope *scope, void *f, ty_tensor *const *parameters, ty_tensor **results) {
  run_function(scope, f, 2, parameters, results);
}

/* while_loop(condition, body, initial, shapes) */
static ty_status make_loop(ty_frame *f) {
  ty_tensor **initial;
  int count;
  TY_TRY(ty_lua_tensors(f, 3, "an initial value", &initial, &count));
  ty_tensor **outputs = ty_scope_slots(&f->scope, count);
  ty_shape *shapes = (ty_shape *)ty_scope_slots(&f->scope, count * (int)(sizeof(ty_shape) / sizeof(ty_tensor *)));
  TY_TRY(f->scope.status);
  for (int i = 0; i < count; i++) {
    if (lua_rawgeti(f->L, 4, i + 1) == LUA_TNIL) shapes[i] = *ty_tensor_shape(initial[i]);
    else TY_TRY(ty_lua_shape(f->L, lua_gettop(f->L), &shapes[i]));
    lua_pop(f->L, 1);
  }
  ty_while_loop(&f->scope, &(ty_loop_def){run_first, run_second, f, initial, count, shapes}, outputs);
  ty_lua_fill_results(f, outputs, count);
  return TY_OK;
}

static int while_loop(lua_State *L) {
  int count = ty_lua_own_list(L, 3);
  luaL_checktype(L, 4, LUA_TTABLE);
  lua_settop(L, TRAMPOLINE - 1);
  ty_lua_push_function(L, call_body, 0);
  ty_lua_push_empty_handles(L, count);
  ty_lua_run(L, NULL, make_loop, NULL, 0);
  return lua_gettop(L) - TRAMPOLINE;
}

typedef struct branches {
  ty_tensor **outputs; /* of the graph, which is still being built */
  int count;
} branches;

/* cond(if_true, if_false, predicate) */
static ty_status make_cond(ty_frame *f) {
  branches *made = (branches *)f->context;
  ty_tensor *predicate;
  TY_TRY(ty_lua_tensor(f, 3, "the condition", 0, TY_NO_DTYPE, &predicate));
  made->count = ty_cond(&f->scope, ty_scope_adopt(&f->scope, ty_tensor_retain(predicate)), run_first, run_second, f,
                        &made->outputs);
  return TY_OK;
}

static int cond(lua_State *L) {
  branches made = {0};
  luaL_checktype(L, 3, LUA_TUSERDATA);
  lua_settop(L, TRAMPOLINE - 1);
  ty_lua_push_function(L, call_body, 0);
  ty_lua_run(L, NULL, make_cond, &made, 0);
  luaL_checkstack(L, made.count + LUA_MINSTACK, NULL);
  for (int i = 0; i < made.count; i++) ty_lua_push_retained(L, made.outputs[i]);
  return made.count;
}

const luaL_Reg ty_lua_control_functions[] = {{"while_loop", while_loop}, {"cond", cond}, {NULL, NULL}};
