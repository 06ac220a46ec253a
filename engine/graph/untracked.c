/* A tape does not see into a session's run, so a gradient that should flow through one would silently be zero. */
#include "eager/tape.h"
#include "graph/graph.h"

static ty_status refuse(const char *relation, const ty_node *node) {
  return ty_fail(TY_FAILED_PRECONDITION,
                 "a session's run has no gradient, but '%s' %s that is being differentiated; use the graph's "
                 "gradients, a compiled function or stop_gradient",
                 node->name, relation);
}

/* Those of the graph's tensors that a gradient of the fetches would reach. It goes no further than a fed one. */
typedef struct reach {
  ty_map reached, fed;
} reach;

static bool passes_gradient(const reach *r, const ty_node *node) {
  for (int i = 0; i < node->record.call.output_count; i++) {
    const ty_tensor *output = node->record.outputs[i];
    if (ty_is_float(output->layout.dtype) && ty_map_find(&r->reached, output) && !ty_map_find(&r->fed, output))
      return !(node->record.call.op->flags & TY_OP_CONSTANT);
  }
  return false;
}

static ty_status reach_inputs(reach *r, const ty_node *node) {
  const ty_call *call = &node->record.call;
  if (call->op->flags & TY_OP_STATEFUL)
    return ty_is_tracked(call->attrs[0].object) ? refuse("reads a variable", node) : TY_OK;
  for (int slot = 0; slot < call->input_count; slot++) {
    ty_tensor *input = call->inputs[slot];
    if (ty_node_of(input)) TY_TRY(ty_map_add(call->runtime, &r->reached, input));
    else if (input && ty_is_tracked(input)) return refuse("reads a tensor", node);
  }
  return TY_OK;
}

/* A loop or a branch has whatever its children use among its own inputs. */
TY_OUTLINED static ty_status check_nodes(reach *r, const ty_graph *graph, const ty_request *request) {
  for (int i = 0; i < request->feed_count; i++) TY_TRY(ty_map_add(graph->runtime, &r->fed, request->feeds[i]));
  for (int i = 0; i < request->fetch_count; i++) TY_TRY(ty_map_add(graph->runtime, &r->reached, request->fetches[i]));
  for (int i = graph->node_count - 1; i >= 0; i--)
    if (passes_gradient(r, graph->nodes[i])) TY_TRY(reach_inputs(r, graph->nodes[i]));
  return TY_OK;
}

ty_status ty_graph_check_untracked(ty_graph *graph, const ty_request *request, ty_tensor *const *values) {
  if (!ty_has_open_tape()) return TY_OK;
  for (int i = 0; i < request->feed_count; i++)
    if (ty_is_tracked(values[i])) return refuse("is fed a value", ty_node_of(request->feeds[i]));
  reach r = {0};
  pthread_mutex_lock(&graph->root->lock);
  ty_status status = check_nodes(&r, graph, request);
  pthread_mutex_unlock(&graph->root->lock);
  ty_free(r.reached.entries);
  ty_free(r.fed.entries);
  return status;
}
