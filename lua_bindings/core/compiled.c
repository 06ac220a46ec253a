/* The call of a compiled function. It spells its arguments as a key, and if that is the last call's key and nothing
 * that a trace reads has changed, it runs the last call's request. Otherwise tycho/compile.lua finds or makes the
 * trace. */
#include "graphs.h"
#include "module.h"

#include <string.h>

enum { STATE = TY_OWN_UPVALUE, ORIGINAL, FIND_TRACE, LAST_KEY, LAST_REQUEST, LAST_ARRANGER, MAX_DEPTH = 32 };
enum { BYTES_PER_POLL = 16384 }; /* of a key, since the arguments may be one table many times over */

typedef struct compiled {
  char *key;
  size_t key_length, key_room;
  ty_handle **tensors; /* among the arguments, in order */
  size_t tensor_count;

  /* The upvalues keep these alive. */
  const char *last_key;
  size_t last_key_length;
  const ty_lua_request *last_request;
  uint64_t last_epoch;
} compiled;

static void release_compiled(void *object) {
  compiled *c = object;
  ty_free(c->key);
  ty_free(c->tensors);
  ty_free(c);
}

static const ty_box_kind compiled_kind = {"compiled function", release_compiled};

/* ---- The key ---- */

static ty_status spell(ty_lua *lua, compiled *c, int tag, const void *bytes, size_t size) {
  size_t length = c->key_length + 1 + size;
  if (length / BYTES_PER_POLL != c->key_length / BYTES_PER_POLL) TY_TRY(ty_runtime_check(lua->runtime));
  if (length > c->key_room) {
    TY_TRY(ty_reserve(lua->runtime, &c->key, 2 * length, 1));
    c->key_room = 2 * length;
  }
  c->key[c->key_length] = (char)tag;
  if (size) memcpy(c->key + c->key_length + 1, bytes, size);
  c->key_length = length;
  return TY_OK;
}

static ty_status spell_handle(ty_lua *lua, compiled *c, ty_handle *handle) {
  TY_TRY(ty_lua_check_alive(handle));
  if (handle->variable) return spell(lua, c, 'v', &handle->variable, sizeof(void *));
  const ty_shape *shape = ty_tensor_shape(handle->tensor);
  if (!ty_tensor_device(handle->tensor)) return ty_tensor_layout(handle->tensor, &(const ty_layout *){NULL});
  int64_t words[TY_MAX_RANK + 2] = {16L * ty_tensor_dtype(handle->tensor) + shape->rank,
                                    (intptr_t)ty_tensor_device(handle->tensor)};
  memcpy(words + 2, shape->dims, sizeof shape->dims);
  TY_TRY(ty_reserve(lua->runtime, &c->tensors, c->tensor_count + 1, sizeof(ty_handle *)));
  c->tensors[c->tensor_count++] = handle;
  return spell(lua, c, 'T', words, (size_t)(shape->rank + 2) * sizeof *words);
}

static ty_status spell_value(ty_lua *lua, lua_State *L, compiled *c, int index, int depth);

/* One with a metatable, such as a module, is an object and counts by its identity. */
static ty_status spell_table(ty_lua *lua, lua_State *L, compiled *c, int index, int depth) {
  if (lua_getmetatable(L, index)) {
    lua_pop(L, 1);
    return spell(lua, c, 'o', &(const void *){lua_topointer(L, index)}, sizeof(void *));
  }
  if (depth == MAX_DEPTH || !lua_checkstack(L, 4))
    return TY_INVALID("the arguments' tables nest deeper than %d, or hold themselves", MAX_DEPTH);
  TY_TRY(spell(lua, c, '{', NULL, 0));
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    int value = lua_gettop(L), key_type = lua_type(L, value - 1);
    if (key_type == LUA_TTABLE || key_type == LUA_TUSERDATA)
      TY_TRY(spell(lua, c, 'o', &(const void *){lua_topointer(L, value - 1)}, sizeof(void *)));
    else TY_TRY(spell_value(lua, L, c, value - 1, depth));
    TY_TRY(spell_value(lua, L, c, value, depth + 1));
  }
  return spell(lua, c, '}', NULL, 0);
}

static ty_status spell_value(ty_lua *lua, lua_State *L, compiled *c, int index, int depth) {
  ty_handle *handle = ty_lua_handle(lua, L, index);
  if (handle) return spell_handle(lua, c, handle);
  size_t length;
  const char *text;
  ty_number number;
  switch (lua_type(L, index)) {
  case LUA_TNIL: return spell(lua, c, 'n', NULL, 0);
  case LUA_TBOOLEAN: return spell(lua, c, lua_toboolean(L, index) ? 't' : 'f', NULL, 0);
  case LUA_TNUMBER:
    number = ty_lua_number(L, index);
    return spell(lua, c, number.kind, &number.natural, sizeof number.natural);
  case LUA_TSTRING:
    text = lua_tolstring(L, index, &length);
    TY_TRY(spell(lua, c, 's', &length, sizeof length));
    return spell(lua, c, 's', text, length);
  case LUA_TTABLE: return spell_table(lua, L, c, index, depth);
  default: return spell(lua, c, 'o', &(const void *){lua_topointer(L, index)}, sizeof(void *));
  }
}

/* ---- The call ---- */

typedef struct attempt {
  compiled *function;
  int arguments;
  const ty_lua_request *request;
  bool is_just_found, has_run;
} attempt;

static ty_status try_last_request(ty_frame *f) {
  attempt *a = (attempt *)f->context;
  compiled *c = a->function;
  c->key_length = c->tensor_count = 0;
  if (f->scope.device) TY_TRY(spell(f->lua, c, 'd', &f->scope.device, sizeof(void *)));
  for (int index = 1; index <= a->arguments; index++) TY_TRY(spell_value(f->lua, f->L, c, index, 0));
  if (!a->request || a->request != c->last_request || (c->last_epoch != f->lua->epoch && !a->is_just_found) ||
      c->key_length != c->last_key_length || (c->key_length && memcmp(c->key, c->last_key, c->key_length) != 0) ||
      c->tensor_count != (size_t)a->request->request.feed_count)
    return TY_OK;
  /* A device's callback may call this function again, so nothing of `c` is used after the run. */
  int count = (int)c->tensor_count, donor_count = 0;
  ty_tensor **values = ty_scope_slots(&f->scope, 2 * count);
  TY_TRY(f->scope.status);
  ty_handle **donors = (ty_handle **)values + count;
  for (int i = 0; i < count; i++) {
    values[i] = c->tensors[i]->tensor;
    if (c->tensors[i]->is_donated) donors[donor_count++] = c->tensors[i];
  }
  TY_TRY(ty_lua_run_request(f, a->request, values, NULL));
  while (donor_count) ty_lua_empty(f->lua, donors[--donor_count]);
  a->has_run = true;
  return TY_OK;
}

static void find_trace(lua_State *L, compiled *c, int arguments) {
  uint64_t epoch = ty_lua_of(L)->epoch; /* from before the trace, which may change what it has itself read */
  luaL_checkstack(L, arguments + LUA_MINSTACK, NULL);
  lua_pushlstring(L, c->key_length ? c->key : "", c->key_length);
  lua_pushvalue(L, lua_upvalueindex(FIND_TRACE));
  lua_pushvalue(L, -2);
  for (int index = 1; index <= arguments; index++) lua_pushvalue(L, index);
  lua_call(L, arguments + 1, 2);
  c->last_request = ty_lua_unbox(L, -2, &ty_lua_request_kind);
  c->last_key = lua_tolstring(L, -3, &c->last_key_length);
  c->last_epoch = epoch;
  for (int upvalue = LAST_ARRANGER; upvalue >= LAST_KEY; upvalue--) lua_replace(L, lua_upvalueindex(upvalue));
}

static int call(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  attempt a = {ty_lua_use_box(L, lua_upvalueindex(STATE)), .arguments = lua_gettop(L)};
  if (lua->open_tapes || ty_graph_current() || !a.function) { /* its ops belong to what is being recorded */
    lua_pushvalue(L, lua_upvalueindex(ORIGINAL));
    lua_insert(L, 1);
    lua_call(L, a.arguments, LUA_MULTRET);
    return lua_gettop(L);
  }
  for (int tries = 0; !a.has_run; tries++) {
    lua_settop(L, a.arguments);
    if (tries > 2) ty_lua_check(L, TY_INVALID("compile: tracing the function keeps changing its arguments"));
    a.is_just_found = tries > 0;
    if (tries) find_trace(L, a.function, a.arguments);
    lua_pushvalue(L, lua_upvalueindex(LAST_REQUEST)); /* which a call from a callback may replace */
    lua_pushvalue(L, lua_upvalueindex(LAST_ARRANGER));
    a.request = a.function->last_request ? ty_lua_use_box(L, -2) : NULL;
    ty_lua_push_empty_handles(L, a.request ? a.request->request.fetch_count : 0);
    ty_lua_run(L, NULL, try_last_request, &a, 0);
  }
  int arranger = a.arguments + 2, count = lua_gettop(L) - arranger;
  if (!lua_toboolean(L, arranger)) return count;
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L) - arranger + 1;
}

/* compiled(fn, find_trace). find_trace(key, ...) gives a request, and a function to arrange its results or false. */
static int new_compiled(lua_State *L) {
  lua_settop(L, 2);
  ty_box *state = ty_lua_push_box(L, &compiled_kind);
  state->object = ty_lua_allocate(L, "compile", sizeof(compiled));
  lua_insert(L, 1);
  lua_settop(L, LAST_ARRANGER - STATE + 1);
  ty_lua_push_function(L, call, lua_gettop(L));
  return 1;
}

/* Says that something has changed that a trace may have read. */
static int advance_epoch(lua_State *L) {
  ty_lua_of(L)->epoch++;
  return 0;
}

static int count_moves(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)ty_lua_of(L)->moves);
  return 1;
}

static int is_in_callback(lua_State *L) {
  lua_pushboolean(L, ty_lua_of(L)->depth > 0);
  return 1;
}

const luaL_Reg ty_lua_compile_functions[] = {{"compiled", new_compiled},
                                             {"advance_epoch", advance_epoch},
                                             {"count_moves", count_moves},
                                             {"is_in_callback", is_in_callback},
                                             {NULL, NULL}};
