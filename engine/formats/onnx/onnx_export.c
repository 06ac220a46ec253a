/* Chooses what of a graph to save, and puts the model together. */
#include "formats/onnx/onnx_writer.h"

#include <stdio.h>

/* ---- What is kept. Nodes refer only to earlier ones, so one pass backward finds it. ---- */

static void keep_tensor(ty_onnx_writer *w, const ty_tensor *tensor) {
  const ty_node *node = ty_node_of(tensor);
  if (!node) return;
  w->is_kept[node->id] = true;
  ty_onnx_note_of(w, tensor)->is_used = true;
}

static ty_status keep_what_nodes_need(ty_onnx_writer *w, const ty_graph *graph, int depth) {
  if (depth > TY_ONNX_MAX_NESTING)
    return ty_fail(TY_UNIMPLEMENTED, "loops and branches may nest only %d deep in an ONNX file", TY_ONNX_MAX_NESTING);
  for (int i = 0; i < graph->result_count; i++) keep_tensor(w, graph->results[i]);
  for (int i = graph->node_count - 1; i >= 0; i--) {
    const ty_node *node = graph->nodes[i];
    const ty_call *call = &node->record.call;
    if (!(w->is_kept[node->id] |= depth > 0)) continue;
    for (int slot = 0; slot < call->input_count; slot++) keep_tensor(w, call->inputs[slot]);
    for (int k = 0; k < node->control_count; k++) w->is_kept[node->controls[k]->id] = true;
    for (int k = 0; k < node->colocated_count; k++) w->is_kept[node->colocated[k]->id] = true;
    for (int which = 0; which < 2 && ty_node_has_children(node); which++)
      TY_TRY(keep_what_nodes_need(w, ty_node_child(node, which), depth + 1));
    if (!(call->op->flags & TY_OP_STATEFUL)) continue;
    ty_onnx_note_of(w, call->attrs[0].object)->is_used |= node->writes;
    if (call->output_count && node->record.outputs[0]->layout.dtype != ty_variable_dtype(call->attrs[0].object))
      return ty_fail(TY_FAILED_PRECONDITION, "a variable's dtype has changed since the graph was built");
  }
  return w->scope.status;
}

static ty_status keep_part(ty_onnx_writer *w, const ty_graph_part *part) {
  TY_REQUIRE((part->outputs || part->output_count <= 0) && (part->targets || part->target_count <= 0));
  w->outputs = part->outputs;
  w->output_count = (int)ty_max(part->output_count, 0);
  for (int i = 0; i < w->output_count + ty_max(part->target_count, 0); i++) {
    const ty_node *node = i < w->output_count ? ty_node_of(part->outputs[i]) : part->targets[i - w->output_count];
    if (!node || node->graph != w->graph || node->index < 0)
      return TY_INVALID("an output must be a tensor or a node of the graph, outside its loops and branches");
    w->is_kept[node->id] = true;
  }
  return keep_what_nodes_need(w, w->graph, 0);
}

/* The outputs are what no node reads, but for the last of a loop or branch, which only says what ran. */
static ty_status keep_all(ty_onnx_writer *w) {
  const ty_graph *graph = w->graph;
  ty_tensor **outputs;
  TY_TAKE(&w->memory, outputs, graph->next_id);
  w->outputs = outputs;
  for (int i = 0; i < graph->node_count; i++) w->is_kept[graph->nodes[i]->id] = true;
  TY_TRY(keep_what_nodes_need(w, graph, 0));
  for (int i = 0; i < graph->node_count; i++) {
    const ty_record *record = &graph->nodes[i]->record;
    for (int k = 0; k < record->call.output_count - ty_node_has_children(graph->nodes[i]); k++)
      if (!ty_onnx_note_of(w, record->outputs[k])->is_used) outputs[w->output_count++] = record->outputs[k];
  }
  return w->scope.status;
}

/* ---- The model ---- */

static void add_opset(ty_onnx_writer *w, Onnx__ModelProto *model, const char *domain, int version) {
  Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
  opset.domain = (char *)domain, opset.has_version = true, opset.version = version;
  TY_ONNX_PUSH(w, model, opset_import, ty_onnx_keep(w, &opset, sizeof opset));
}

static void add_metadata(ty_onnx_writer *w, Onnx__ModelProto *model, const char *key, const char *value) {
  Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
  entry.key = (char *)key, entry.value = (char *)value;
  TY_ONNX_PUSH(w, model, metadata_props, ty_onnx_keep(w, &entry, sizeof entry));
}

static ty_status write_model(ty_onnx_writer *w, ty_stream *stream, const char *description) {
  Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
  model.has_ir_version = true, model.ir_version = TY_ONNX_IR_VERSION;
  model.producer_name = "Tycho", model.producer_version = TY_VERSION;
  model.graph = w->root;
  add_opset(w, &model, "", TY_ONNX_OPSET);
  add_opset(w, &model, TY_ONNX_DOMAIN, TY_ONNX_FORMAT_VERSION);
  ty_text version, description_sum = ty_onnx_sum_text(description), operator_sum = ty_onnx_sum_operators(w->root);
  snprintf(version.chars, sizeof version.chars, "%d", TY_ONNX_FORMAT_VERSION);
  add_metadata(w, &model, TY_ONNX_VERSION_KEY, version.chars);
  add_metadata(w, &model, TY_ONNX_DESCRIPTION_KEY, description);
  add_metadata(w, &model, TY_ONNX_OPERATOR_SUM_KEY, operator_sum.chars);
  add_metadata(w, &model, TY_ONNX_DESCRIPTION_SUM_KEY, description_sum.chars);
  return ty_onnx_is_sound(w) ? ty_onnx_pack(stream, &model) : w->scope.status;
}

ty_status ty_onnx_export(ty_stream *stream, ty_graph *graph, const ty_graph_part *part) {
  ty_onnx_writer writer = {.graph = graph, .memory.runtime = graph->runtime}, *w = &writer;
  ty_scope_open(&w->scope, graph->runtime);
  w->is_kept = ty_onnx_keep(w, NULL, (size_t)graph->next_id * sizeof(bool));
  if (w->is_kept && ty_scope_check(&w->scope, part ? keep_part(w, part) : keep_all(w))) ty_onnx_lower(w);
  char *description = ty_onnx_is_sound(w) ? ty_onnx_describe(w) : NULL;
  if (description) ty_scope_check(&w->scope, write_model(w, stream, description));
  ty_free(description);
  ty_free(w->notes.entries);
  ty_region_free(&w->memory);
  return ty_scope_close(&w->scope, NULL, NULL);
}
