/* Who keeps a graph and a session alive, and what is left when memory runs out. */
#include "building.h"

enum { RUNTIME, GRAPH, SESSION, VARIABLE, RESULT, PROFILE, KINDS, ORDERS = 720 };

static void make_one_of_each(ty_runtime *rt, void *objects[KINDS]) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, rt);
  ty_tensor *x, *y = NULL, *value = SHAPED(FLOATS(1, 2), 1, 2), *result;
  ty_graph *graph = objects[GRAPH] = ty_graph_retain(graph_of_x(s, TY_SHAPE(1, 2), &x));
  objects[VARIABLE] = variable_of(rt, SHAPED(FLOATS(0, 1, 1, 0), 2, 2));
  BUILD(graph) y = OP("matmul", x, READ(objects[VARIABLE]));
  objects[SESSION] = session_of(graph);
  ty_profile *profile;
  assert_ok(ty_session_run(objects[SESSION], &result, REQUEST(x, y), &value, &(ty_run_options){.profile = &profile}));
  objects[RESULT] = result, objects[PROFILE] = profile;
  assert_ok(ty_scope_close(s, NULL, NULL));
}

SPEC("T8, R1, R4: runtime, graph, session, variable, result and profile can be released in any order") {
  for (int order = 0; order < ORDERS; order++) {
    ledger counts = {0};
    ty_allocator allocator = allocator_on(&counts);
    ty_runtime *own;
    assert_ok(ty_runtime_new(&own, &allocator));
    void *objects[KINDS] = {own};
    make_one_of_each(own, objects);
    int left[] = {RUNTIME, GRAPH, SESSION, VARIABLE, RESULT, PROFILE};
    for (int count = KINDS, digits = order; count > 0; digits /= count--) {
      int kind = left[digits % count];
      ty_timing timing;
      if (objects[RESULT]) assert_values(objects[RESULT], 2, 1);
      if (ty_profile_at(objects[PROFILE], 0, &timing)) assert_string_equal("matmul", timing.kernel);
      if (objects[SESSION]) assert_int_equal(3, ty_graph_node_count(ty_session_graph(objects[SESSION])));
      switch (kind) {
      case RUNTIME: ty_runtime_release(own); break;
      case GRAPH: ty_graph_release(objects[kind]); break;
      case SESSION: ty_session_release(objects[kind]); break;
      case VARIABLE: ty_variable_release(objects[kind]); break;
      case RESULT: ty_tensor_release(objects[kind]); break;
      default: ty_profile_release(objects[kind]);
      }
      objects[kind] = NULL;
      left[digits % count] = left[count - 1];
    }
    assert_int_equal(0, counts.blocks);
  }
}

static ty_tensor *control_flow(ty_scope *s) {
  ty_tensor *x, *slope = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN), &x);
  BUILD(graph) {
    ty_tensor *found = OP("take", x, OP("flatten", OP("nonzero", x)));
    slope = gradient_in_graph(s, grow_until(s, square_or_negate(s, found), OP("max", x), REAL(50)), x);
  }
  return run_once(s, x, FLOATS(2, 0, 1), slope);
}

static ty_tensor *training_step(ty_scope *s) {
  ty_tensor *x, *loss = NULL, *gradient = NULL, *result = NULL;
  ty_graph *graph = graph_of_x(s, TY_SHAPE(TY_UNKNOWN, 16), &x);
  ty_tensor *first = VARIED(16, 16), *value = VARIED(4, 16);
  ty_variable *weight = NULL;
  ty_node *update = NULL;
  if (s->status == TY_OK) ty_scope_check(s, ty_variable_new(s->runtime, &weight, first));
  BUILD(graph) {
    loss = OP("logsumexp", OP("matmul", OP("tanh", OP("matmul", x, first)), READ(weight)));
    ty_graph_gradients(s, &loss, NULL, 1, &(ty_source){.variable = weight}, 1, &gradient);
    ON_VARIABLE("assign_add", weight, OP("neg", gradient));
    update = ty_graph_last_node();
  }
  ty_session *session = NULL;
  ty_profile *profile = NULL;
  char *texts[3] = {NULL};
  ty_request request = {&x, 1, &loss, 1, &update, 1};
  if (s->status == TY_OK && ty_scope_check(s, ty_session_new(graph, &session, NULL)) &&
      ty_scope_check(s, ty_session_prepare(session, &texts[0], &request, &value)) &&
      ty_scope_check(s, ty_session_run(session, &result, &request, &value, &(ty_run_options){.profile = &profile})) &&
      ty_scope_check(s, ty_profile_trace(profile, &texts[1])))
    ty_scope_check(s, ty_graph_to_dot(graph, &texts[2]));
  result = OP("add", ty_scope_adopt(s, result), READ(weight));
  for (int i = 0; i < LENGTH(texts); i++) ty_text_free(texts[i]);
  ty_profile_release(profile);
  ty_session_release(session);
  ty_variable_release(weight);
  return result;
}

static ty_tensor *imported_loop(ty_scope *s) {
  ty_tensor *x, *input, *slope = NULL, *output = NULL;
  ty_graph *source = graph_of_x(s, TY_SHAPE(1), &x), *graph = graph_of_x(s, TY_SHAPE(1), &input);
  BUILD(source) slope = gradient_in_graph(s, grow_until(s, x, x, REAL(20)), x);
  const char *name = ty_node_describe(NODE(slope)).name;
  ty_import_options options = {"net", NULL, &(ty_mapping){"x", input}, 1, NULL, 0, &name, 1};
  if (s->status == TY_OK) ty_scope_check(s, ty_graph_import(graph, &output, source, &options));
  return run_once(s, input, FLOATS(2), output);
}

SPEC("S1: loops, branches and their gradients leak nothing, whichever allocation fails") {
  fail_each_allocation(rt, s, control_flow);
}
SPEC("S1: a planned training step leaks nothing, whichever allocation fails") {
  fail_each_allocation(rt, s, training_step);
}
SPEC("S1: an import leaks nothing, whichever allocation fails") { fail_each_allocation(rt, s, imported_loop); }
