/* The helpers that building.h declares. */
#include "building.h"

ty_graph *graph_of_x(ty_scope *s, const ty_shape *shape, ty_tensor **x) {
  ty_graph *graph = NULL;
  *x = NULL;
  if (s->status != TY_OK || !ty_scope_check(s, ty_graph_new(s->runtime, &graph))) return NULL;
  BUILD(graph) *x = ty_placeholder(s, "x", TY_FLOAT32, shape);
  ty_graph_release(graph);
  return *x ? graph : NULL;
}

ty_session *session_of(ty_graph *graph) {
  ty_session *session = NULL;
  assert_ok(ty_session_new(graph, &session, NULL));
  return session;
}

ty_tensor *run_in(ty_scope *s, ty_session *session, ty_tensor *feed, ty_tensor *value, ty_tensor *fetch) {
  ty_tensor *result = NULL;
  if (s->status == TY_OK) ty_scope_check(s, ty_session_run(session, &result, REQUEST(feed, fetch), &value, NULL));
  return ty_scope_adopt(s, result);
}

ty_tensor *run_once(ty_scope *s, ty_tensor *feed, ty_tensor *value, ty_tensor *fetch) {
  ty_session *session = NULL;
  if (s->status == TY_OK) ty_scope_check(s, ty_session_new(ty_node_graph(NODE(fetch)), &session, NULL));
  ty_tensor *result = run_in(s, session, feed, value, fetch);
  ty_session_release(session);
  return result;
}

enum { FACTOR, LIMIT };

static void is_below(ty_scope *s, void *outer, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("lt", OP("sum", values[0]), ((ty_tensor **)outer)[LIMIT]);
}

static void multiply(ty_scope *s, void *outer, ty_tensor *const *values, ty_tensor **results) {
  results[0] = OP("mul", values[0], ((ty_tensor **)outer)[FACTOR]);
}

ty_tensor *grow_until(ty_scope *s, ty_tensor *start, ty_tensor *factor, ty_tensor *limit) {
  ty_tensor *outer[] = {factor, limit}, *result = NULL;
  ty_while_loop(s, &(ty_loop_def){is_below, multiply, outer, &start, 1, NULL}, &result);
  return result;
}

static void square(ty_scope *s, void *x, ty_tensor *const *none, ty_tensor **results) {
  (void)none;
  results[0] = OP("mul", x, x);
}

static void negate(ty_scope *s, void *x, ty_tensor *const *none, ty_tensor **results) {
  (void)none;
  results[0] = OP("neg", x);
}

ty_tensor *square_or_negate(ty_scope *s, ty_tensor *x) {
  ty_tensor **results;
  return ty_cond(s, OP("gt", OP("sum", x), WHOLE(0)), square, negate, x, &results) ? results[0] : NULL;
}

ty_tensor *gradient_in_graph(ty_scope *s, ty_tensor *result, ty_tensor *source) {
  ty_tensor *gradient = NULL;
  ty_graph_gradients(s, &result, NULL, 1, &(ty_source){.tensor = source}, 1, &gradient);
  return gradient;
}
