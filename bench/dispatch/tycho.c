#include "tycho.h"
#include "rows.h"

#include <stdio.h>
#include <stdlib.h>

static ty_runtime *rt;
static ty_session *session;
static ty_tensor *value, *feed, *fetch;

static void check(ty_status status) {
  if (status != TY_OK) fprintf(stderr, "%s\n", ty_error_message()), exit(1);
}

static void finish(ty_tensor *result, float *answer) {
  if (answer) check(ty_tensor_read(rt, result, answer, LENGTH * sizeof *answer));
  ty_tensor_release(result);
}

void prepare(const float x[LENGTH]) {
  ty_graph *graph;
  ty_scope scope;
  check(ty_runtime_new(&rt, NULL));
  check(ty_tensor_from_bytes(rt, &value, TY_FLOAT32, TY_SHAPE(LENGTH), x, LENGTH * sizeof *x));
  check(ty_graph_new(rt, &graph));
  check(ty_graph_begin(graph));
  ty_scope_open(&scope, rt);
  feed = ty_placeholder(&scope, "x", TY_FLOAT32, TY_SHAPE(LENGTH));
  check(ty_scope_close(&scope, &fetch, ty_apply(&scope, "add", TY_IN(feed, feed), TY_NONE)));
  ty_graph_end(graph);
  check(ty_session_new(graph, &session, NULL));
}

void eager_add(float *answer) {
  ty_scope scope;
  ty_tensor *result;
  ty_scope_open(&scope, rt);
  check(ty_scope_close(&scope, &result, ty_apply(&scope, "add", TY_IN(value, value), TY_NONE)));
  finish(result, answer);
}

void session_run(float *answer) {
  ty_tensor *result;
  ty_request request = {.feeds = &feed, .feed_count = 1, .fetches = &fetch, .fetch_count = 1};
  check(ty_session_run(session, &result, &request, &value, NULL));
  finish(result, answer);
}
