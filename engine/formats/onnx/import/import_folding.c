/* Keeping the imported graph small: ops on constants run at once, and what nothing needs is removed at the end. */
#include "formats/onnx/import/import.h"

/* A result of this many elements is folded even if its inputs are smaller, and this many bytes in any model. */
enum { FEW_ELEMENTS = 1024, FREE_ROOM = 64 << 20 };

/* The bytes that folding a call would take, or -1 if it is left for the planner. Counts are those of the buffers, so
 * that a broadcast cannot make a small file take long to load. */
static int64_t folded_size(const ty_call *call, const ty_layout *inferred) {
  const ty_op *op = call->op;
  if (!call->input_count || op->output_count == TY_ANY_OUTPUTS || op->flags & TY_OP_STATEFUL) return -1;
  int64_t most = FEW_ELEMENTS, size = 0;
  for (int slot = 0; slot < call->input_count; slot++) {
    const ty_tensor *input = call->inputs[slot];
    if (!input) continue;
    if (!input->buffer) return -1;
    int64_t stored = (int64_t)input->buffer->size / ty_width(input->layout.dtype);
    if (!op->view && ty_count(&input->layout.shape) > ty_max(stored, FEW_ELEMENTS)) return -1;
    most = ty_max(most, stored);
  }
  for (int i = 0; i < call->output_count; i++) {
    if (!ty_shape_is_known(&inferred[i].shape) || ty_count(&inferred[i].shape) > most) return -1;
    size += op->view ? 0 : (int64_t)ty_layout_size(&inferred[i]);
  }
  return size;
}

/* A few integers that the graph has worked out, such as known lengths, become a constant too. */
static ty_status settle_known(ty_runtime *rt, ty_tensor **output) {
  const ty_ints *known = &ty_as_symbolic(*output)->known;
  if (known->count == TY_UNKNOWN) return TY_OK;
  for (int i = 0; i < known->count; i++)
    if (known->values[i] == TY_UNKNOWN_VALUE) return TY_OK;
  ty_tensor *symbolic = *output;
  ty_status status = ty_tensor_from_bytes(rt, output, TY_INT64, &symbolic->layout.shape, known->values,
                                          (size_t)known->count * sizeof(int64_t));
  ty_tensor_release(symbolic);
  return status;
}

static ty_status fold(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_onnx_importer *importer = ((ty_onnx_folder *)self)->importer;
  int64_t size = folded_size(call, inferred);
  if (size >= 0 && size <= importer->fold_room + FREE_ROOM) {
    ty_interceptor *interceptors = ty_interceptor_swap(NULL);
    ty_status status = call->runtime->execute(call, inferred, outputs);
    ty_interceptor_swap(interceptors);
    importer->fold_room -= size;
    /* Any other failure is left for a run to meet, which it may never do inside a branch. */
    if (status == TY_OK || status == TY_OUT_OF_MEMORY) return status;
  }
  TY_TRY(ty_interceptor_pass(self, call, inferred, outputs));
  return call->op->output_count == 1 && call->input_count ? settle_known(call->runtime, outputs) : TY_OK;
}

void ty_onnx_begin_folding(ty_onnx_folder *folder, ty_onnx_importer *importer) {
  *folder = (ty_onnx_folder){{fold, NULL}, importer};
  ty_interceptor_push(&folder->interceptor);
}

/* ---- Pruning. Every node is taken out and the needed ones are put back, while a scope holds their constants. ---- */

typedef struct kept_node {
  ty_node *node; /* null if it is not needed */
  int input_count;
} kept_node;

static void keep(kept_node *kept, const ty_graph *graph, ty_node *node) {
  if (node && node->graph == graph) kept[node->index] = (kept_node){node, node->record.call.input_count};
}

static void hold(ty_scope *s, const ty_call *call) {
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && call->inputs[slot]->buffer) ty_scope_adopt(s, ty_tensor_retain(call->inputs[slot]));
}

/* Counted attributes need no holding: they are child graphs and the random state, which outlive their nodes. */
ty_status ty_onnx_prune(ty_graph *graph, ty_tensor *const *outputs, int count) {
  int node_count = graph->node_count;
  kept_node *kept = ty_allocate(graph->runtime, (size_t)node_count * sizeof *kept);
  if (!kept) return TY_OUT_OF_MEMORY;
  memset(kept, 0, (size_t)node_count * sizeof *kept);
  ty_scope scope;
  ty_scope_open(&scope, graph->runtime);
  for (int i = 0; i < count; i++) keep(kept, graph, ty_node_of(outputs[i]));
  for (int i = node_count - 1; i >= 0; i--) {
    ty_node *node = graph->nodes[i];
    if (node->kind == TY_PLACEHOLDER_NODE || node->writes) keep(kept, graph, node);
    if (!kept[i].node) continue;
    hold(&scope, &node->record.call);
    for (int slot = 0; slot < kept[i].input_count; slot++)
      keep(kept, graph, ty_node_of(node->record.call.inputs[slot]));
  }
  if (scope.status == TY_OK) ty_graph_truncate(graph, 0);
  for (int i = 0; i < node_count && scope.status == TY_OK; i++) {
    if (!kept[i].node) continue;
    kept[i].node->record.call.input_count = kept[i].input_count;
    scope.status = ty_graph_append(graph, kept[i].node);
  }
  ty_free(kept);
  return ty_scope_close(&scope, NULL, NULL);
}
