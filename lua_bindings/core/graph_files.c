/* Graphs to and from ONNX files and strings. tycho/graph.lua makes the lists and wraps the boxes. */
#include "graphs.h"
#include "module.h"

static void release_file(void *file) { ty_graph_file_release(file); }

static const ty_box_kind file_kind = {"graph file", release_file}, bytes_kind = {"encoded graph", ty_encoded_release};

typedef struct job {
  ty_graph *graph;
  ty_box *result;
  size_t *size;
} job;

/* ---- save_graph(graph, path, outputs or nil for all, targets), and encode_graph with nil for the path ---- */

enum { GRAPH = 1, PATH, OUTPUTS, TARGETS };

static ty_status write_body(ty_frame *f) {
  const job *j = f->context;
  ty_graph_part part = {0}, *wanted = lua_isnil(f->L, OUTPUTS) ? NULL : &part;
  ty_tensor **outputs = NULL;
  if (wanted) {
    TY_TRY(ty_lua_tensors(f, OUTPUTS, "an output", &outputs, &part.output_count));
    TY_TRY(ty_lua_nodes(f, TARGETS, "outputs", &part.targets, &part.target_count));
    part.outputs = outputs;
  }
  if (j->result) return ty_graph_encode(j->graph, &j->result->object, j->size, wanted);
  const char *path;
  TY_TRY(ty_lua_path(f->lua, f->L, PATH, &path));
  return ty_graph_save(j->graph, path, wanted);
}

static ty_graph *graph_to_write(lua_State *L) {
  lua_settop(L, TARGETS);
  for (int index = OUTPUTS; index <= TARGETS && !lua_isnil(L, OUTPUTS); index++) luaL_checktype(L, index, LUA_TTABLE);
  return ty_lua_unbox(L, GRAPH, &ty_lua_graph_kind);
}

static int save_graph(lua_State *L) { return ty_lua_run(L, "save", write_body, &(job){.graph = graph_to_write(L)}, 0); }

static int encode_graph(lua_State *L) {
  size_t size = 0;
  job j = {graph_to_write(L), .size = &size};
  j.result = ty_lua_push_box(L, &bytes_kind);
  ty_lua_run(L, "encode", write_body, &j, 0);
  lua_pushlstring(L, j.result->object, size);
  ty_box_empty(j.result);
  return 1;
}

/* ---- load_graph(path) and decode_graph(bytes) give a graph, its inputs and its outputs ---- */

enum { SOURCE = 1, FILE_BOX };

static ty_graph_file **file_in(lua_State *L) { return (ty_graph_file **)ty_lua_box_content(L, FILE_BOX); }

static ty_status load_body(ty_frame *f) {
  const char *path;
  TY_TRY(ty_lua_path(f->lua, f->L, SOURCE, &path));
  return ty_graph_load(f->lua->runtime, file_in(f->L), path);
}

static ty_status decode_body(ty_frame *f) {
  size_t size;
  if (lua_type(f->L, SOURCE) != LUA_TSTRING) return ty_lua_wrong_type(f->L, SOURCE, "the bytes", "a string");
  const char *bytes = lua_tolstring(f->L, SOURCE, &size);
  return ty_graph_decode(f->lua->runtime, file_in(f->L), bytes, size);
}

static void push_list(lua_State *L, ty_tensor *const *tensors, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) ty_lua_push_retained(L, tensors[i]), lua_rawseti(L, -2, i + 1);
}

static int read_graph(lua_State *L, const char *name, ty_lua_body *body) {
  lua_settop(L, SOURCE);
  ty_lua_push_box(L, &file_kind);
  ty_lua_run(L, name, body, NULL, 0);
  const ty_graph_file *file = *file_in(L);
  ty_box *graph = ty_lua_push_box(L, &ty_lua_graph_kind);
  graph->object = ty_graph_retain(file->graph);
  push_list(L, file->inputs, file->input_count);
  push_list(L, file->outputs, file->output_count);
  ty_box_empty(ty_lua_cell(L, FILE_BOX));
  return 3;
}

static int load_graph(lua_State *L) { return read_graph(L, "load_graph", load_body); }
static int decode_graph(lua_State *L) { return read_graph(L, "decode", decode_body); }

/* The root has a read of every variable that a loop or branch uses, so its nodes name them all. */
static int list_variables(lua_State *L) {
  enum { SEEN = 2, LIST };
  ty_lua *lua = ty_lua_of(L);
  ty_graph *graph = ty_lua_unbox(L, GRAPH, &ty_lua_graph_kind);
  lua_settop(L, GRAPH);
  lua_newtable(L);
  lua_newtable(L);
  const ty_call *call;
  for (int index = 0; (call = ty_node_call(ty_graph_node_at(graph, index))); index++, lua_settop(L, LIST)) {
    ty_variable *variable = call->op->flags & TY_OP_STATEFUL ? call->attrs[0].object : NULL;
    if (!variable || variable == ty_runtime_random_state(lua->runtime) || lua_rawgetp(L, SEEN, variable) != LUA_TNIL)
      continue;
    lua_pushboolean(L, true);
    lua_rawsetp(L, SEEN, variable);
    ty_lua_push_retained_variable(L, variable);
    lua_rawseti(L, LIST, (lua_Integer)lua_rawlen(L, LIST) + 1);
  }
  return 1;
}

const luaL_Reg ty_lua_graph_file_functions[] = {{"save_graph", save_graph},         {"encode_graph", encode_graph},
                                                {"load_graph", load_graph},         {"decode_graph", decode_graph},
                                                {"list_variables", list_variables}, {NULL, NULL}};
