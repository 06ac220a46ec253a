/* What the specs of graphs and of sessions share. Like ops, these report a failure through the scope. */
#ifndef BUILDING_H
#define BUILDING_H

#include "spec.h"

/* A graph that lasts as long as the scope, with a float32 placeholder "x" of that shape. */
ty_graph *graph_of_x(ty_scope *s, const ty_shape *shape, ty_tensor **x);

/* Runs the statement that follows as a build of the graph. */
#define BUILD(graph)                                                                           \
  for (bool is_open = s->status == TY_OK && ty_scope_check(s, ty_graph_begin(graph)); is_open; \
       is_open = false, ty_graph_end(graph))

#define NODE(tensor) ty_tensor_node(tensor, NULL)
#define REQUEST(feed, fetch) (&(ty_request){&(feed), 1, &(fetch), 1, NULL, 0})

/* A session for the caller to release. */
ty_session *session_of(ty_graph *graph);

/* The result of a run with one feed and one fetch; the second makes a session for it. */
ty_tensor *run_in(ty_scope *s, ty_session *session, ty_tensor *feed, ty_tensor *value, ty_tensor *fetch);
ty_tensor *run_once(ty_scope *s, ty_tensor *feed, ty_tensor *value, ty_tensor *fetch);

/* A loop that multiplies `start` by `factor` for as long as its sum is below `limit`. */
ty_tensor *grow_until(ty_scope *s, ty_tensor *start, ty_tensor *factor, ty_tensor *limit);

/* A branch that gives x * x if the sum of x is positive, and -x otherwise. */
ty_tensor *square_or_negate(ty_scope *s, ty_tensor *x);

ty_tensor *gradient_in_graph(ty_scope *s, ty_tensor *result, ty_tensor *source);

#endif
