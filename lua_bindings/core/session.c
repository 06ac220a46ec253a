/* Sessions, requests and runs, as functions on boxes and plain lists. tycho/session.lua gives them their shape. */
#include "graphs.h"
#include "module.h"

#include <string.h>

static void release_session(void *session) { ty_session_release(session); }
static void release_run(void *run) { ty_run_release(run); }
static void release_profile(void *profile) { ty_profile_release(profile); }

static void release_request(void *object) {
  ty_lua_request *r = object;
  ty_session_release(r->session);
  ty_free(r);
}

static const ty_box_kind session_kind = {"session", release_session}, run_kind = {"run", release_run},
                         profile_kind = {"profile", release_profile};
const ty_box_kind ty_lua_request_kind = {"request", release_request};

/* ---- Sessions ---- */

static ty_status make_session(ty_frame *f) {
  return ty_session_new(*ty_lua_box_content(f->L, 1), (ty_session **)ty_lua_box_content(f->L, f->arguments),
                        f->context);
}

/* new_session(graph, threads, soft_placement, optimize) */
static int new_session(lua_State *L) {
#define AS_NAME(id, name) name,
  static const char *const names[] = {TY_OPTIMIZATIONS(AS_NAME)};
  ty_lua_unbox(L, 1, &ty_lua_graph_kind);
  lua_Integer threads = luaL_checkinteger(L, 2);
  ty_session_options options = {
      threads > INT32_MAX ? INT32_MAX : (int)threads, lua_toboolean(L, 3), {0}, ty_lua_of(L)->is_guest};
  for (int i = 0; i < TY_OPTIMIZATION_COUNT; i++) {
    lua_getfield(L, 4, names[i]);
    options.disabled[i] = !lua_toboolean(L, -1);
    lua_pop(L, 1);
  }
  ty_lua_push_box(L, &session_kind);
  ty_lua_run(L, "session", make_session, &options, 0);
  return 1;
}

static int optimizations(lua_State *L) {
#define PUSH_NAME(id, name) lua_pushliteral(L, name);
  TY_OPTIMIZATIONS(PUSH_NAME)
  return TY_OPTIMIZATION_COUNT;
}

static int close_session(lua_State *L) {
  ty_session_close(ty_lua_unbox(L, 1, &session_kind));
  return 0;
}

static int cancel_session(lua_State *L) {
  ty_session_cancel(ty_lua_unbox(L, 1, &session_kind));
  return 0;
}

/* ---- Requests. One holds its session, and so the graph that its tensors and nodes belong to. ---- */

static ty_status check_members(const ty_graph *graph, ty_node *const *nodes, int count, const char *what) {
  for (int i = 0; i < count; i++)
    if (ty_node_graph(nodes[i]) != graph)
      return TY_INVALID("%s '%s' is not in the session's graph", what, ty_node_describe(nodes[i]).name);
  return TY_OK;
}

/* new_request(session, feeds, fetches, targets) */
static ty_status make_request(ty_frame *f) {
  static const char *const roles[] = {"the feed", "the fetch", "the target"};
  ty_session *session = *ty_lua_box_content(f->L, 1);
  ty_node *const *nodes[3];
  ty_tensor **tensors[2];
  int counts[3];
  for (int i = 0; i < 3; i++) {
    TY_TRY(ty_lua_nodes(f, i + 2, "feeds, fetches and targets", &nodes[i], &counts[i]));
    TY_TRY(check_members(ty_session_graph(session), nodes[i], counts[i], roles[i]));
    if (i < 2) TY_TRY(ty_lua_tensors(f, i + 2, roles[i], &tensors[i], &counts[i]));
  }
  ty_lua_request *r =
      ty_allocate(f->lua->runtime, sizeof *r + (size_t)(counts[0] + counts[1] + counts[2]) * sizeof(void *));
  if (!r) return TY_OUT_OF_MEMORY;
  ty_tensor **feeds = memcpy(r + 1, tensors[0], (size_t)counts[0] * sizeof(void *));
  ty_tensor **fetches = memcpy(feeds + counts[0], tensors[1], (size_t)counts[1] * sizeof(void *));
  ty_node **targets = memcpy(fetches + counts[1], nodes[2], (size_t)counts[2] * sizeof(void *));
  *r = (ty_lua_request){ty_session_retain(session), {feeds, counts[0], fetches, counts[1], targets, counts[2]}};
  *ty_lua_box_content(f->L, f->arguments) = r;
  return TY_OK;
}

static int new_request(lua_State *L) {
  ty_lua_unbox(L, 1, &session_kind);
  for (int index = 2; index <= 4; index++) luaL_checktype(L, index, LUA_TTABLE);
  ty_lua_push_box(L, &ty_lua_request_kind);
  ty_lua_run(L, "run", make_request, NULL, 0);
  return 1;
}

/* ---- Runs. Each function takes (request, timeout, one more argument, the feeds' values...). ---- */

enum { REQUEST = 1, TIMEOUT, EXTRA, FIRST_VALUE };

static const ty_lua_request *check_arguments(lua_State *L) {
  const ty_lua_request *r = ty_lua_unbox(L, REQUEST, &ty_lua_request_kind);
  int given = lua_gettop(L) - EXTRA;
  if (given != r->request.feed_count)
    ty_lua_check(L, TY_INVALID("run: takes %d feeds, not %d", r->request.feed_count, given));
  return r;
}

/* Numbers and tables take the dtype of what they feed. */
static ty_status read_values(ty_frame *f, ty_tensor ***values) {
  const ty_request *request = &((const ty_lua_request *)f->context)->request;
  *values = ty_scope_slots(&f->scope, request->feed_count);
  for (int i = 0; i < request->feed_count && f->scope.status == TY_OK; i++) {
    ty_dtype dtype = ty_tensor_dtype(request->feeds[i]);
    ty_status status = ty_lua_handle(f->lua, f->L, FIRST_VALUE + i)
                           ? ty_lua_tensor(f, FIRST_VALUE + i, "a feed", 0, dtype, &(*values)[i])
                           : ty_lua_from_values(f, FIRST_VALUE + i, dtype, &(*values)[i]);
    if (status != TY_OK)
      return ty_fail(status, "the feed '%s': %s", ty_node_describe(ty_tensor_node(request->feeds[i], NULL)).name,
                     ty_error_message());
  }
  return f->scope.status;
}

ty_status ty_lua_run_request(ty_frame *f, const ty_lua_request *r, ty_tensor *const *values,
                             const ty_run_options *options) {
  int count = r->request.fetch_count;
  ty_tensor **results = ty_scope_slots(&f->scope, count);
  TY_TRY(f->scope.status);
  TY_TRY(ty_session_run(r->session, results, &r->request, values, options));
  for (int i = 0; i < count; i++) ty_lua_fill(f->lua, ty_lua_cell(f->L, f->arguments - count + 1 + i), results[i]);
  return TY_OK;
}

/* EXTRA is a box for the profile, or false. */
static ty_status run_whole(ty_frame *f) {
  ty_tensor **values;
  TY_TRY(read_values(f, &values));
  ty_run_options options = {lua_tonumber(f->L, TIMEOUT), NULL,
                            lua_toboolean(f->L, EXTRA) ? (ty_profile **)ty_lua_box_content(f->L, EXTRA) : NULL};
  return ty_lua_run_request(f, f->context, values, &options);
}

/* With EXTRA true, the profile comes before the results. */
static int run(lua_State *L) {
  const ty_lua_request *r = check_arguments(L);
  bool profiles = lua_toboolean(L, EXTRA);
  if (profiles) {
    ty_lua_push_box(L, &profile_kind);
    lua_copy(L, -1, EXTRA);
  }
  ty_lua_push_empty_handles(L, r->request.fetch_count);
  ty_lua_run(L, "run", run_whole, r, 0);
  return r->request.fetch_count + profiles;
}

static ty_status start_run(ty_frame *f) {
  const ty_lua_request *r = f->context;
  ty_tensor **values;
  TY_TRY(read_values(f, &values));
  return ty_session_start(r->session, (ty_run **)ty_lua_box_content(f->L, f->arguments), &r->request, values,
                          &(ty_run_options){.timeout = lua_tonumber(f->L, TIMEOUT)});
}

static int start(lua_State *L) {
  const ty_lua_request *r = check_arguments(L);
  ty_lua_push_box(L, &run_kind);
  ty_lua_run(L, "start", start_run, r, 0);
  return 1;
}

static int step(lua_State *L) {
  bool is_done = false;
  ty_lua *lua = ty_lua_of(L);
  double seconds = luaL_checknumber(L, 2);
  ty_run *run = ty_lua_unbox(L, 1, &run_kind);
  lua_State *outer = ty_lua_enter(lua, L);
  ty_lua_check(L, ty_fail_within(ty_lua_leave(lua, L, outer, ty_run_step(run, &is_done, seconds)), "step"));
  lua_pushboolean(L, is_done);
  return 1;
}

/* Of all boxes only a run may be emptied at any time, since the engine lets one that is stepping stop first. */
static int close_run(lua_State *L) {
  ty_box_empty(ty_lua_check_box(L, 1, &run_kind));
  return 0;
}

static ty_status take_results(ty_frame *f) {
  int count = f->arguments - 1;
  ty_tensor **results = ty_scope_slots(&f->scope, count);
  TY_TRY(f->scope.status);
  TY_TRY(ty_run_results(*ty_lua_box_content(f->L, 1), results));
  for (int i = 0; i < count; i++) ty_lua_fill(f->lua, ty_lua_cell(f->L, 2 + i), results[i]);
  return TY_OK;
}

static int results(lua_State *L) {
  lua_settop(L, 1);
  ty_lua_push_empty_handles(L, ty_run_result_count(ty_lua_unbox(L, 1, &run_kind)));
  ty_lua_run(L, "result", take_results, NULL, 0);
  return lua_gettop(L) - 1;
}

static ty_status explain_plan(ty_frame *f) {
  const ty_lua_request *r = f->context;
  ty_tensor **values;
  TY_TRY(read_values(f, &values));
  return ty_session_prepare(r->session, (char **)ty_lua_box_content(f->L, f->arguments), &r->request, values);
}

static int explain(lua_State *L) {
  const ty_lua_request *r = check_arguments(L);
  ty_lua_push_box(L, &ty_lua_text_kind);
  ty_lua_run(L, "explain", explain_plan, r, 0);
  return ty_lua_push_text(L, TY_OK);
}

/* ---- Profiles ---- */

static int timings(lua_State *L) {
  const ty_profile *profile = ty_lua_unbox(L, 1, &profile_kind);
  ty_timing timing;
  lua_newtable(L);
  for (int i = 0; ty_profile_at(profile, i, &timing); i++) {
    lua_createtable(L, 0, 4);
    ty_lua_set_text(L, "node", timing.node);
    ty_lua_set_text(L, "kernel", timing.kernel);
    lua_pushinteger(L, timing.calls), lua_setfield(L, -2, "calls");
    lua_pushnumber(L, timing.seconds), lua_setfield(L, -2, "seconds");
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int trace(lua_State *L) {
  const ty_profile *profile = ty_lua_unbox(L, 1, &profile_kind);
  return ty_lua_push_text(L, ty_profile_trace(profile, (char **)&ty_lua_push_box(L, &ty_lua_text_kind)->object));
}

ty_status ty_lua_evaluate(ty_frame *f, ty_tensor **tensor) {
  ty_session *session;
  ty_tensor *value = NULL;
  TY_TRY(ty_session_new(ty_node_graph(ty_tensor_node(*tensor, NULL)), &session, NULL));
  ty_interceptor *interceptors = ty_interceptor_swap(NULL); /* no gradient flows into a first value */
  ty_status status = ty_session_run(session, &value, &(ty_request){.fetches = tensor, .fetch_count = 1}, NULL, NULL);
  ty_interceptor_swap(interceptors);
  ty_session_release(session);
  *tensor = ty_scope_adopt(&f->scope, value);
  return status == TY_OK ? f->scope.status : ty_fail_within(status, "its first value must be known without a run");
}

const luaL_Reg ty_lua_session_functions[] = {{"new_session", new_session},
                                             {"optimizations", optimizations},
                                             {"close_session", close_session},
                                             {"cancel_session", cancel_session},
                                             {"new_request", new_request},
                                             {"run", run},
                                             {"start", start},
                                             {"step", step},
                                             {"close_run", close_run},
                                             {"results", results},
                                             {"explain", explain},
                                             {"timings", timings},
                                             {"trace", trace},
                                             {NULL, NULL}};
