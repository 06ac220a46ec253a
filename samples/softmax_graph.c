/* Builds the graph of a small classifier once, and runs it on the host's own buffers, which allocates nothing. */
#include "tycho.h"

#include <stdio.h>

#define OP(name, ...) ty_apply(s, name, TY_IN(__VA_ARGS__), TY_NONE)

enum { FEATURES = 2, CLASSES = 3 };
static const float weights[CLASSES][FEATURES] = {{1, 0}, {0, 1}, {-1, -1}};
static const float points[][FEATURES] = {{0, 0}, {2, 0}, {-1, -1}};

/* The tensors belong to the graph. */
static ty_status build(ty_scope *s, ty_graph *graph, ty_tensor **input, ty_tensor **output) {
  ty_tensor *weight = NULL;
  ty_scope_check(
      s, ty_tensor_from_bytes(s->runtime, &weight, TY_FLOAT32, TY_SHAPE(CLASSES, FEATURES), weights, sizeof weights));
  if (!ty_scope_adopt(s, weight) || !ty_scope_check(s, ty_graph_begin(graph))) return s->status;
  *input = ty_placeholder(s, "features", TY_FLOAT32, TY_SHAPE(TY_UNKNOWN, FEATURES));
  *output = OP("softmax", OP("linear", *input, weight));
  ty_graph_end(graph);
  return s->status;
}

static void classify(ty_scope *s, ty_session *session, const ty_request *request) {
  float features[FEATURES], chances[CLASSES];
  ty_tensor *feed = NULL;
  ty_scope_check(
      s, ty_tensor_wrap(s->runtime, &feed, TY_FLOAT32, TY_SHAPE(1, FEATURES), features, sizeof features, NULL, NULL));
  ty_scope_adopt(s, feed);
  ty_run_options options = {.buffers = &(ty_span){chances, sizeof chances}};
  for (size_t i = 0; i < sizeof points / sizeof *points && s->status == TY_OK; i++) {
    features[0] = points[i][0], features[1] = points[i][1];
    if (ty_scope_check(s, ty_session_run(session, NULL, request, &feed, &options)))
      printf("%.2f %.2f %.2f\n", chances[0], chances[1], chances[2]);
  }
}

int main(void) {
  ty_runtime *rt = NULL;
  ty_status status = ty_runtime_new(&rt, NULL);
  if (status == TY_OK) {
    ty_scope scope, *s = &scope;
    ty_scope_open(s, rt);
    ty_graph *graph = NULL;
    ty_session *session = NULL;
    ty_tensor *input = NULL, *output = NULL;
    if (ty_scope_check(s, ty_graph_new(rt, &graph)) && build(s, graph, &input, &output) == TY_OK &&
        ty_scope_check(s, ty_session_new(graph, &session, NULL)))
      classify(s, session, &(ty_request){.feeds = &input, .feed_count = 1, .fetches = &output, .fetch_count = 1});
    ty_session_release(session);
    ty_graph_release(graph);
    status = ty_scope_close(s, NULL, NULL);
  }
  ty_runtime_release(rt);
  if (status != TY_OK) fprintf(stderr, "%s: %s\n", ty_status_name(status), ty_error_message());
  return status != TY_OK;
}
