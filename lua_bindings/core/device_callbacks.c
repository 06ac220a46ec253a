/* The C callbacks of a device written in Lua. Each runs its function under lua_pcall, on the coroutine that called the
 * engine. Releases and deletions are deferred, so that no script runs wherever the engine happens to drop a tensor. */
#include "device.h"

typedef struct task task;
struct task {
  ty_scripted *scripted;
  int callback;

  /* Protected, with the callback and the device's object on the stack. */
  void (*perform)(lua_State *L, const task *t);

  const ty_tensor *tensor;
  const ty_call *call;
  const ty_layout *inferred;
  ty_tensor **results;
};

enum { TASK = 1, CALLBACKS, FIRST_RESULT };

static int perform_task(lua_State *L) {
  const task *t = lua_touserdata(L, TASK);
  lua_rawgeti(L, CALLBACKS, t->callback);
  lua_rawgeti(L, CALLBACKS, TY_OBJECT);
  t->perform(L, t);
  return 0;
}

/* What the script has open around the op does not reach into the device. */
static ty_status run_task(task t) {
  ty_lua *lua = t.scripted->lua;
  if (!lua || !lua->caller || !pthread_equal(lua->thread, pthread_self()))
    return ty_fail(TY_FAILED_PRECONDITION, "a device written in Lua runs only when its own state calls it");
  lua_State *L = lua->caller;
  if (!lua_checkstack(L, LUA_MINSTACK)) return ty_fail(TY_OUT_OF_MEMORY, "Lua's stack is full");
  int tapes = lua->open_tapes, traces = lua->open_traces;
  ty_device *device = lua->default_device;
  const ty_site *site = lua->site;
  lua->open_tapes = lua->open_traces = 0, lua->default_device = NULL;
  if (t.call) lua->site = &t.call->site;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->is_collecting_devices);
  lua_rawgetp(L, LUA_REGISTRYINDEX, t.scripted);
  ty_status status = ty_lua_call_back(lua, L, -2, &t, -1);
  lua_pop(L, 2);
  lua->open_tapes = tapes, lua->open_traces = traces, lua->default_device = device, lua->site = site;
  return status;
}

/* ---- Copies and ops ---- */

static void take_results(lua_State *L, const task *t, const char *what, int count) {
  const char *device = ty_device_name(t->scripted->device);
  int given = lua_gettop(L) - CALLBACKS;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (given != count) ty_lua_check(L, TY_INVALID("%s: %s gave %d results, not %d", what, device, given, count));
  for (int i = 0; i < count; i++) {
    const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, FIRST_RESULT + i);
    ty_status status = handle && !handle->variable ? ty_lua_check_alive(handle)
                                                   : ty_lua_wrong_type(L, FIRST_RESULT + i, "a result", "a tensor");
    ty_lua_check(L, ty_fail_within(ty_fail_within(status, device), what));
    t->results[i] = ty_tensor_retain(handle ? handle->tensor : NULL);
  }
}

static void perform_copy(lua_State *L, const task *t) {
  ty_lua_push_retained(L, (ty_tensor *)t->tensor);
  lua_call(L, 2, LUA_MULTRET);
  take_results(L, t, t->callback == TY_COPY_TO ? "copy_to" : "copy_from", 1);
}

static ty_status copy_to(const ty_custom *self, ty_tensor **out, ty_tensor *tensor) {
  return run_task((task){self->context, TY_COPY_TO, perform_copy, tensor, .results = out});
}

static ty_status copy_from(const ty_custom *self, ty_tensor **out, ty_tensor *tensor) {
  return run_task((task){self->context, TY_COPY_FROM, perform_copy, tensor, .results = out});
}

static void push_inputs(lua_State *L, const ty_call *call) {
  int count = call->input_count;
  while (count > 0 && !call->inputs[count - 1]) count--;
  lua_createtable(L, count, 0);
  for (int slot = 0; slot < count; slot++) {
    if (call->inputs[slot]) ty_lua_push_retained(L, call->inputs[slot]);
    else lua_pushboolean(L, false);
    lua_rawseti(L, -2, slot + 1);
  }
}

static void push_outputs(lua_State *L, const ty_layout *inferred, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_createtable(L, 0, 2);
    ty_lua_set_text(L, "dtype", ty_dtype_name(inferred[i].dtype));
    ty_lua_push_shape(L, &inferred[i].shape), lua_setfield(L, -2, "shape");
    lua_rawseti(L, -2, i + 1);
  }
}

static void set_line(lua_State *L, int id) {
  const ty_lua *lua = ty_lua_of(L);
  int op = lua_gettop(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->line_readers);
  if (lua_rawgeti(L, -1, id) != LUA_TNIL || ty_lua_push_line(lua, L)) lua_setfield(L, op, "line");
  lua_settop(L, op);
}

static void perform_op(lua_State *L, const task *t) {
  const ty_call *call = t->call;
  const ty_op *op = call->op;
  lua_createtable(L, 0, 8);
  ty_lua_set_text(L, "name", op->name);
  push_inputs(L, call), lua_setfield(L, -2, "inputs");
  push_outputs(L, t->inferred, call->output_count), lua_setfield(L, -2, "outputs");
  lua_createtable(L, 0, op->attr_count);
  for (int i = 0; i < op->attr_count; i++)
    ty_lua_push_attr(L, &op->attrs[i], &call->attrs[i]), lua_setfield(L, -2, op->attrs[i].name);
  lua_setfield(L, -2, "attrs");
  ty_lua_set_flag(L, "explicit", call->device != NULL);
  ty_lua_set_flag(L, "primitive", !op->decompose);
  if (call->site.gradient_of) ty_lua_set_text(L, "gradient_of", call->site.gradient_of->name);
  if (t->scripted->wants_lines) set_line(L, call->site.id);
  lua_call(L, 2, LUA_MULTRET);
  take_results(L, t, op->name, call->output_count);
}

static ty_status execute(const ty_custom *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  return run_task((task){self->context, TY_EXECUTE, perform_op, NULL, call, inferred, outputs});
}

static void perform_plain(lua_State *L, const task *t) {
  (void)t;
  if (!lua_isnil(L, -2)) lua_call(L, 1, 0);
}

static ty_status synchronize(void *context) {
  return run_task((task){context, TY_SYNCHRONIZE, .perform = perform_plain});
}

/* ---- Releases and deletion. No one is waiting for these, so an error is only a warning, as it is in __gc. ---- */

static void run_unawaited(task t) {
  ty_lua *lua = t.scripted->lua;
  if (!lua || run_task(t) == TY_OK || !lua->has_raised_value) return;
  lua_State *L = lua->caller;
  lua->has_raised_value = false;
  bool is_text = lua_rawgetp(L, LUA_REGISTRYINDEX, &lua->has_raised_value) == LUA_TSTRING;
  ty_set_error("%s of %s: %s", t.callback == TY_DELETE ? "delete" : "release", ty_device_name(t.scripted->device),
               is_text ? lua_tostring(L, -1) : "raised an error");
  lua_pop(L, 1);
  void (*warn)(const char *) = ty_runtime_settings(lua->runtime).warn;
  if (warn) warn(ty_error_message());
}

/* A payload that is not a tensor is a reference in the registry. */
static int reference_of(const ty_device *device, const ty_tensor *tensor) {
  return (int)(intptr_t)ty_custom_payload(device, tensor);
}

void ty_lua_push_payload(lua_State *L, const ty_device *device, const ty_tensor *tensor) {
  int reference = reference_of(device, tensor);
  if (reference) lua_rawgeti(L, LUA_REGISTRYINDEX, reference), lua_replace(L, -2);
  else ty_lua_fill(ty_lua_of(L), ty_lua_cell(L, -1), ty_tensor_retain(ty_custom_unwrap(device, tensor)));
}

static void perform_release(lua_State *L, const task *t) {
  int reference = reference_of(t->scripted->device, t->tensor);
  ty_lua_push_handle(L);
  ty_lua_push_payload(L, t->scripted->device, t->tensor);
  if (reference) luaL_unref(L, LUA_REGISTRYINDEX, reference);
  t->scripted->lua->payloads_released = true;
  if (t->scripted->has_release) lua_call(L, 2, 0);
}

static void release(void *context, const ty_tensor *tensor) {
  ty_scripted *scripted = context;
  if (scripted->has_release || reference_of(scripted->device, tensor))
    run_unawaited((task){scripted, TY_RELEASE, perform_release, .tensor = tensor});
}

static void perform_delete(lua_State *L, const task *t) {
  lua_pushvalue(L, -1), lua_pushnil(L), lua_rawset(L, LUA_REGISTRYINDEX);
  lua_pushnil(L), lua_rawsetp(L, LUA_REGISTRYINDEX, t->scripted);
  perform_plain(L, t);
}

static void detach(ty_scripted *scripted) {
  if (!scripted->lua) return;
  run_unawaited((task){scripted, TY_DELETE, .perform = perform_delete});
  ty_link_remove(scripted->link);
  scripted->lua->line_readers -= scripted->wants_lines;
  scripted->lua = NULL;
}

static void destroy(void *context) {
  detach(context);
  ty_free(context);
}

ty_custom_def ty_lua_define_device(lua_State *L, int callbacks) {
  bool has[TY_DELETE + 1];
  for (int i = TY_COPY_TO; i <= TY_DELETE; i++) has[i] = lua_rawgeti(L, callbacks, i) != LUA_TNIL, lua_pop(L, 1);
  return (ty_custom_def){.version = TY_PLUGIN_VERSION,
                         .copy_to = has[TY_COPY_TO] ? copy_to : NULL,
                         .copy_from = has[TY_COPY_FROM] ? copy_from : NULL,
                         .execute = has[TY_EXECUTE] ? execute : NULL,
                         .synchronize = has[TY_SYNCHRONIZE] ? synchronize : NULL,
                         .release = release,
                         .destroy = destroy,
                         .defers = true};
}

/* A device leaves the ring only here, and then the search starts again. */
static void for_devices(ty_lua *lua, lua_State *L, bool (*has_acted)(ty_scripted *)) {
  if (lua->is_collecting_devices) return;
  lua->is_collecting_devices = true;
  lua_State *outer = ty_lua_enter(lua, L);
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  for (ty_link *link = lua->devices.next; link != &lua->devices;)
    link = has_acted((ty_scripted *)link) ? lua->devices.next : link->next;
  ty_interceptor_swap(interceptors);
  lua->caller = outer;
  lua->is_collecting_devices = false;
}

static bool collect(ty_scripted *scripted) { return ty_custom_collect(scripted->device, false); }

static bool close_and_collect(ty_scripted *scripted) {
  ty_custom_close(scripted->device);
  return collect(scripted);
}

static bool cut_off(ty_scripted *scripted) {
  detach(scripted);
  ty_custom_collect(scripted->device, true);
  return true;
}

void ty_lua_collect_devices(ty_lua *lua, lua_State *L) {
  if (!ty_ring_is_empty(&lua->devices)) for_devices(lua, L, collect);
}

void ty_lua_close_devices(ty_lua *lua, lua_State *L) { for_devices(lua, L, close_and_collect); }

bool ty_lua_detach_devices(ty_lua *lua, lua_State *L) {
  bool has_any = !ty_ring_is_empty(&lua->devices);
  for_devices(lua, L, cut_off);
  return has_any;
}

void ty_lua_prepare_devices(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  ty_lua_push_function(L, perform_task, 0);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->is_collecting_devices);
  lua_newtable(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &lua->line_readers);
}
