/* Graphs, as functions on boxes and plain lists. tycho/graph.lua checks the options and makes the lists. */
#include "graphs.h"
#include "module.h"

static void release_graph(void *graph) { ty_graph_release(graph); }

const ty_box_kind ty_lua_graph_kind = {"graph", release_graph};

static ty_graph *graph_at(lua_State *L, int index) { return ty_lua_unbox(L, index, &ty_lua_graph_kind); }

/* Nil stands for the one being built. */
static ty_graph *graph_or_current(lua_State *L, int index) {
  return lua_isnil(L, index) ? ty_graph_current() : graph_at(L, index);
}

static ty_status make_graph(ty_frame *f) {
  return ty_graph_new(f->lua->runtime, (ty_graph **)ty_lua_box_content(f->L, 1));
}

static int new_graph(lua_State *L) {
  lua_settop(L, 0);
  ty_lua_push_box(L, &ty_lua_graph_kind);
  ty_lua_run(L, "graph", make_graph, NULL, 0);
  return 1;
}

/* build(graph, is_trace, fn, ...) */
static int build(lua_State *L) {
  ty_lua *lua = ty_lua_of(L);
  ty_graph *graph = graph_at(L, 1);
  int outer_traces = lua->open_traces;
  luaL_checkany(L, 3);
  ty_lua_check(L, ty_fail_within(ty_graph_begin(graph), "build"));
  lua->open_traces = lua_toboolean(L, 2);
  bool has_raised = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0) != LUA_OK;
  lua->open_traces = outer_traces;
  ty_graph_end(graph);
  return has_raised ? lua_error(L) : lua_gettop(L) - 2;
}

/* outside_builds(fn, ...) runs its ops at once, unseen by any graph or tape. */
static int outside_builds(lua_State *L) {
  luaL_checkany(L, 1);
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  bool has_raised = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) != LUA_OK;
  ty_interceptor_swap(interceptors);
  return has_raised ? lua_error(L) : lua_gettop(L);
}

static int is_building(lua_State *L) {
  lua_pushboolean(L, ty_graph_current() != NULL);
  return 1;
}

static int is_node(lua_State *L) {
  const ty_handle *handle = ty_lua_handle(ty_lua_of(L), L, 1);
  lua_pushboolean(L, handle && handle->node);
  return 1;
}

static ty_status make_placeholder(ty_frame *f) {
  const char *name = NULL;
  ty_dtype dtype = TY_FLOAT32;
  ty_shape shape;
  if (!lua_isnil(f->L, 1)) TY_TRY(ty_lua_text(f->L, 1, "the name", &name));
  if (!lua_isnil(f->L, 2)) TY_TRY(ty_lua_dtype(f->L, 2, &dtype));
  TY_TRY(ty_lua_shape(f->L, 3, &shape));
  if (!lua_isnil(f->L, 4)) TY_TRY(ty_lua_device(f->lua, f->L, 4, &f->scope.device));
  f->results[0] = ty_placeholder(&f->scope, name, dtype, &shape);
  return TY_OK;
}

static int placeholder(lua_State *L) { return ty_lua_run_as(L, "placeholder", 4, make_placeholder, 1); }

typedef struct addition {
  ty_graph *graph;
  ty_node **node;
  const ty_node_def *def;
} addition;

static ty_status add_call(ty_frame *f, ty_call *call, void *context) {
  const addition *a = context;
  (void)f;
  return ty_graph_add_call(a->graph, a->node, call, a->def);
}

/* add_node(graph or nil for the one being built, op, name, device, inputs, attrs, control_inputs, colocate_with) */
static ty_status make_node(ty_frame *f) {
  enum { OP = 2, NAME, DEVICE, INPUTS, ATTRS, CONTROLS, COLOCATED };
  ty_node_def def = {0};
  ty_node **node = (ty_node **)f->context;
  ty_graph *graph = lua_isnil(f->L, 1) ? ty_graph_current() : *ty_lua_box_content(f->L, 1);
  if (!graph) return TY_INVALID("named: only a tensor in a graph's build has a name");
  TY_TRY(ty_lua_text(f->L, OP, "op", &def.op));
  if (!lua_isnil(f->L, NAME)) TY_TRY(ty_lua_text(f->L, NAME, "the name", &def.name));
  if (!lua_isnil(f->L, DEVICE)) TY_TRY(ty_lua_text(f->L, DEVICE, "device", &def.device));
  TY_TRY(ty_lua_nodes(f, CONTROLS, "control_inputs", &def.controls, &def.control_count));
  TY_TRY(ty_lua_nodes(f, COLOCATED, "colocate_with", &def.colocated, &def.colocated_count));
  const ty_op *op = ty_op_find(f->lua->runtime, def.op);
  if (!op) return ty_fail(TY_NOT_FOUND, "there is no op '%s'", def.op);
  TY_TRY(ty_graph_begin(graph));
  ty_status status = ty_lua_call_listed(f, op, INPUTS, ATTRS, add_call, &(addition){graph, node, &def});
  ty_graph_end(graph);
  return status;
}

static int add_node(lua_State *L) {
  ty_node *node = NULL;
  if (!lua_isnil(L, 1)) graph_at(L, 1);
  for (int index = 5; index <= 8; index++) luaL_checktype(L, index, LUA_TTABLE);
  ty_lua_run(L, NULL, make_node, &node, 0);
  ty_lua_push_node(L, node);
  int count = 1;
  for (; ty_node_output(node, count); count++) ty_lua_push_retained(L, ty_node_output(node, count));
  return count;
}

static int find(lua_State *L) {
  ty_graph *graph = graph_at(L, 1);
  const char *name;
  ty_tensor *tensor;
  ty_lua_check(L, ty_fail_within(ty_lua_text(L, 2, "the name", &name), "find"));
  if (ty_graph_find(graph, name)) ty_lua_push_node(L, ty_graph_find(graph, name));
  else if (ty_graph_find_tensor(graph, &tensor, name) == TY_OK) ty_lua_push_retained(L, tensor);
  else lua_pushnil(L);
  return 1;
}

/* nodes(graph, first, only_writers) */
static int list_nodes(lua_State *L) {
  ty_graph *graph = graph_or_current(L, 1);
  bool only_writers = lua_toboolean(L, 3);
  ty_node *node;
  lua_Integer count = 0;
  lua_Integer first = luaL_checkinteger(L, 2);
  luaL_argcheck(L, first >= 1 && first <= INT32_MAX, 2, "not a position");
  lua_newtable(L);
  for (int index = (int)first - 1; (node = ty_graph_node_at(graph, index)); index++)
    if (!only_writers || ty_node_writes(node)) ty_lua_push_node(L, node), lua_rawseti(L, -2, ++count);
  return 1;
}

static int count_nodes(lua_State *L) {
  lua_pushinteger(L, ty_graph_node_count(graph_or_current(L, 1)));
  return 1;
}

/* gradients(results, seeds, sources) gives one for each source. False stands for no seed. */
static ty_status make_gradients(ty_frame *f) {
  ty_tensor **results, **seeds;
  int result_count, seed_count, count = (int)lua_rawlen(f->L, 3);
  TY_TRY(ty_lua_tensors(f, 1, "a result", &results, &result_count));
  TY_TRY(ty_lua_tensors(f, 2, "a seed", &seeds, &seed_count));
  if (seed_count && seed_count != result_count)
    return TY_INVALID("gradients: %d results have %d seeds", result_count, seed_count);
  ty_source *sources = (ty_source *)ty_scope_slots(&f->scope, 2 * count);
  ty_tensor **gradients = ty_scope_slots(&f->scope, count);
  TY_TRY(f->scope.status);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(f->L, 3, i + 1);
    const ty_handle *handle = ty_lua_handle(f->lua, f->L, -1);
    if (!handle) return ty_fail_within(ty_lua_wrong_type(f->L, -1, "a source", "a tensor or a variable"), "gradients");
    TY_TRY(ty_lua_check_alive(handle));
    sources[i] = (ty_source){ty_scope_adopt(&f->scope, ty_tensor_retain(handle->tensor)), handle->variable};
    if (handle->variable)
      ty_apply(&f->scope, "read", TY_NONE, TY_WITH(TY_VARIABLE(handle->variable))); /* the graph now holds it */
    lua_pop(f->L, 1);
  }
  ty_graph_gradients(&f->scope, results, seed_count ? seeds : NULL, result_count, sources, count, gradients);
  ty_lua_fill_results(f, gradients, count);
  return TY_OK;
}

static int gradients(lua_State *L) {
  for (int index = 1; index <= 3; index++) luaL_checktype(L, index, LUA_TTABLE);
  lua_settop(L, 3);
  ty_lua_push_empty_handles(L, ty_lua_own_list(L, 3));
  ty_lua_run(L, NULL, make_gradients, NULL, 0);
  return lua_gettop(L) - 3;
}

/* import(graph, source, prefix, device, input_names, inputs, control_inputs, output_names) gives the outputs. */
static ty_status run_import(ty_frame *f) {
  enum { PREFIX = 3, DEVICE, INPUT_NAMES, INPUTS, CONTROLS, OUTPUT_NAMES };
  lua_State *L = f->L;
  ty_graph *const *graphs = f->context;
  ty_import_options options = {.output_count = (int)lua_rawlen(L, OUTPUT_NAMES)};
  ty_tensor **inputs, **outputs = ty_scope_slots(&f->scope, options.output_count);
  if (!lua_isnil(L, PREFIX)) TY_TRY(ty_lua_text(L, PREFIX, "prefix", &options.prefix));
  if (!lua_isnil(L, DEVICE)) TY_TRY(ty_lua_text(L, DEVICE, "device", &options.device));
  TY_TRY(ty_lua_tensors(f, INPUTS, "an input", &inputs, &options.input_count));
  TY_TRY(ty_lua_nodes(f, CONTROLS, "control_inputs", &options.controls, &options.control_count));
  ty_mapping *mappings = (ty_mapping *)ty_scope_slots(&f->scope, 2 * options.input_count);
  const char **names = (const char **)ty_scope_slots(&f->scope, options.output_count);
  TY_TRY(f->scope.status);
  for (int i = 0; i < options.input_count + options.output_count; i++) {
    bool is_input = i < options.input_count;
    int place = is_input ? i : i - options.input_count;
    lua_rawgeti(L, is_input ? INPUT_NAMES : OUTPUT_NAMES, place + 1);
    TY_TRY(ty_lua_text(L, -1, "a tensor's name", is_input ? &mappings[place].name : &names[place]));
    if (is_input) mappings[place].tensor = inputs[place];
    lua_pop(L, 1);
  }
  options.inputs = mappings, options.outputs = names;
  TY_TRY(ty_graph_import(graphs[0], outputs, graphs[1], &options));
  ty_lua_fill_results(f, outputs, options.output_count);
  return TY_OK;
}

static int import(lua_State *L) {
  ty_graph *graphs[] = {graph_at(L, 1), graph_at(L, 2)};
  for (int index = 5; index <= 8; index++) luaL_checktype(L, index, LUA_TTABLE);
  lua_settop(L, 8);
  ty_lua_own_list(L, 5);
  ty_lua_push_empty_handles(L, ty_lua_own_list(L, 8));
  ty_lua_run(L, NULL, run_import, graphs, 0);
  return lua_gettop(L) - 8;
}

static int to_dot(lua_State *L) {
  ty_graph *graph = graph_at(L, 1);
  return ty_lua_push_text(L, ty_graph_to_dot(graph, (char **)&ty_lua_push_box(L, &ty_lua_text_kind)->object));
}

const luaL_Reg ty_lua_graph_functions[] = {{"new_graph", new_graph},
                                           {"build", build},
                                           {"outside_builds", outside_builds},
                                           {"is_building", is_building},
                                           {"is_node", is_node},
                                           {"placeholder", placeholder},
                                           {"add_node", add_node},
                                           {"find", find},
                                           {"list_nodes", list_nodes},
                                           {"count_nodes", count_nodes},
                                           {"gradients", gradients},
                                           {"import", import},
                                           {"to_dot", to_dot},
                                           {NULL, NULL}};
