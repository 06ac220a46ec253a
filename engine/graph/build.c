/* The interceptor that turns each op into a node. */
#include "graph/graph.h"

#include <stdio.h>

/* ---- Starting and stopping ---- */

void ty_graph_enter(ty_graph *graph) {
  pthread_mutex_lock(&graph->root->lock);
  ty_graph_retain(graph);
  graph->interrupted = ty_graph_being_built;
  ty_graph_being_built = graph;
  ty_interceptor_push(&graph->builder);
}

void ty_graph_leave(ty_graph *graph) {
  ty_interceptor_remove(&graph->builder);
  ty_graph_being_built = graph->interrupted;
  pthread_mutex_unlock(&graph->root->lock);
  ty_graph_release(graph);
}

ty_status ty_graph_begin(ty_graph *graph) {
  TY_REQUIRE(graph);
  for (const ty_graph *open = ty_graph_being_built; open; open = open->interrupted)
    if (open == graph && ty_graph_being_built->root != graph)
      return ty_fail(TY_FAILED_PRECONDITION, "the graph's build has been interrupted by another graph's");
  if (!ty_graph_being_built || ty_graph_being_built->root != graph) ty_graph_enter(graph);
  graph->depth++;
  return TY_OK;
}

void ty_graph_end(ty_graph *graph) {
  if (graph && ty_graph_being_built && ty_graph_being_built->root == graph && --graph->depth == 0)
    ty_graph_leave(graph);
}

ty_graph *ty_graph_current(void) { return ty_graph_being_built ? ty_graph_being_built->root : NULL; }

ty_node *ty_graph_last_node(void) {
  return ty_graph_being_built && ty_graph_being_built->node_count
             ? ty_graph_being_built->nodes[ty_graph_being_built->node_count - 1]
             : NULL;
}

ty_graph *ty_graph_required(ty_scope *scope, const char *what) {
  if (ty_scope_check(scope, TY_OK) && !ty_graph_being_built)
    scope->status = ty_fail(TY_FAILED_PRECONDITION, "%s: needs a graph's build", what);
  return ty_scope_check(scope, TY_OK) ? ty_graph_being_built : NULL;
}

/* ---- Inputs ---- */

static ty_status add_node(ty_graph *graph, const ty_call *call, const ty_layout *inferred, const ty_node_def *def,
                          ty_node **out);

static ty_status recall(ty_graph *graph, ty_tensor **out, ty_tensor *forward) {
  *out = ty_map_get(&graph->recalled, forward);
  if (*out && ty_node_of(*out)->index >= 0) return TY_OK;
  ty_node *node;
  ty_call call = {graph->runtime, ty_op_find(graph->runtime, "recall"), &forward, 1, .output_count = 1};
  TY_TRY(ty_map_add(graph->runtime, &graph->recalled, forward));
  TY_TRY(add_node(graph, &call, &forward->layout, &(ty_node_def){0}, &node));
  *out = ty_map_find(&graph->recalled, forward)->value = node->record.outputs[0];
  graph->has_recalls = true;
  return TY_OK;
}

static ty_status resolve_symbolic(ty_graph *graph, ty_tensor **out, ty_tensor *tensor) {
  const ty_node *node = ty_node_of(tensor);
  if (!node || node->graph->root != graph->root) return TY_INVALID("an input belongs to another graph's build");
  for (ty_graph *outer = graph; outer && node->index >= 0; outer = outer->parent) {
    if (node->graph == outer) return TY_OK;
    if (node->graph == outer->mirror) return recall(outer, out, tensor);
  }
  return TY_INVALID("'%s' %s", node->name,
                    node->index < 0 ? "was removed when its build failed" : "exists only inside its loop or branch");
}

ty_tensor *ty_graph_resolve(ty_scope *scope, ty_graph *graph, ty_tensor *tensor) {
  const ty_layout *layout;
  if (!tensor || scope->status != TY_OK) return NULL;
  if (!ty_scope_check(scope,
                      tensor->buffer ? ty_tensor_layout(tensor, &layout) : resolve_symbolic(graph, &tensor, tensor)))
    return NULL;
  if (!tensor->buffer || !tensor->buffer->is_wrapped) return tensor;
  ty_tensor *copy = NULL;
  ty_scope_check(scope, ty_copy(scope->runtime, &copy, tensor, tensor->layout.dtype));
  return ty_scope_adopt(scope, copy);
}

/* ---- Nodes ---- */

static ty_status name_node(ty_graph *graph, ty_node *node, const char *asked) {
  char made[96];
  if (asked && !*asked) return TY_INVALID("a node's name may not be empty");
  if (asked && ty_graph_find(graph, asked))
    return ty_fail(TY_ALREADY_EXISTS, "a node named '%s' already exists", asked);
  for (int number = (int)ty_max(graph->node_count, graph->next_number); !asked; number++) {
    snprintf(made, sizeof made, "%.64s_%d", node->record.call.op->name, number);
    if (ty_graph_find(graph, made)) graph->next_number = number + 1;
    else asked = made;
  }
  return ty_region_copy(&graph->root->memory, &node->name, asked, strlen(asked) + 1);
}

static ty_status check_ties(const ty_graph *graph, ty_node *const *nodes, int count) {
  TY_REQUIRE(nodes || count <= 0);
  for (int i = 0; i < count; i++) {
    const ty_graph *outer = graph;
    while (outer && nodes[i] && nodes[i]->graph != outer) outer = outer->parent;
    if (!outer || !nodes[i] || nodes[i]->index < 0)
      return TY_INVALID("a control input or a colocated node is not in this graph");
  }
  return TY_OK;
}

static ty_status copy_def(ty_graph *graph, ty_node *node, const ty_node_def *def) {
  ty_region *memory = &graph->root->memory;
  char full[TY_MAX_DEVICE_NAME] = "";
  const ty_device *asked = node->record.call.device;
  node->record.call.device = NULL;
  if (def->device || asked) TY_TRY(ty_device_complete_name(def->device ? def->device : asked->name, full));
  TY_TRY(ty_region_copy(memory, &node->device, full, *full ? strlen(full) + 1 : 0));
  TY_TRY(check_ties(graph, def->controls, def->control_count));
  TY_TRY(check_ties(graph, def->colocated, def->colocated_count));
  node->control_count = (int)ty_max(def->control_count, 0);
  node->colocated_count = (int)ty_max(def->colocated_count, 0);
  TY_TRY(ty_region_copy(memory, &node->controls, def->controls, (size_t)node->control_count * sizeof(ty_node *)));
  TY_TRY(ty_region_copy(memory, &node->colocated, def->colocated, (size_t)node->colocated_count * sizeof(ty_node *)));
  return name_node(graph, node, def->name);
}

static ty_status copy_call(ty_region *memory, ty_call *call) {
  ty_attr *attrs;
  TY_TRY(ty_region_copy(memory, &call->inputs, call->inputs, (size_t)call->input_count * sizeof(ty_tensor *)));
  TY_TRY(ty_region_copy(memory, &attrs, call->attrs, (size_t)call->op->attr_count * sizeof *attrs));
  call->attrs = attrs;
  call->donated = 0;
  for (int i = 0; i < call->op->attr_count; i++) {
    if (call->op->attrs[i].type == TY_ATTR_PROGRAM) return ty_fail(TY_UNIMPLEMENTED, "a graph is fused by its session");
    if (call->op->attrs[i].type == TY_ATTR_TEXT)
      TY_TRY(ty_region_copy(memory, &attrs[i].text, attrs[i].text, strlen(attrs[i].text) + 1));
  }
  return TY_OK;
}

static ty_node_kind kind_of(const ty_op *op) {
  static const char *const names[] = {"", "placeholder", "recall", "while_loop", "cond"};
  for (int kind = TY_COND_NODE; kind > TY_PLAIN_NODE; kind--)
    if (strcmp(op->name, names[kind]) == 0) return kind;
  return TY_PLAIN_NODE;
}

static bool writes(const ty_node *node) {
  for (int which = 0; which < 2 && ty_node_has_children(node); which++) {
    const ty_graph *child = ty_node_child(node, which);
    for (int i = 0; i < child->variable_count; i++)
      if (child->variables[i].is_written) return true;
  }
  return ty_op_writes(node->record.call.op);
}

static int least_first_id(int id, ty_node *const *nodes, int count) {
  for (int i = 0; i < count; i++) id = (int)ty_min(id, nodes[i]->first_id);
  return id;
}

static int first_id_of(const ty_node *node) {
  int id = least_first_id(node->id, node->controls, node->control_count);
  for (int slot = 0; slot < node->record.call.input_count; slot++) {
    const ty_node *producer = ty_node_of(node->record.call.inputs[slot]);
    if (producer) id = (int)ty_min(id, producer->first_id);
  }
  for (int which = 0; which < 2 && ty_node_has_children(node); which++)
    id = least_first_id(id, ty_node_child(node, which)->nodes, ty_node_child(node, which)->node_count);
  return id;
}

static ty_device *expected_device(const ty_node *node) {
  ty_call call = node->record.call;
  if (node->device && ty_device_find(call.runtime, &call.device, node->device) != TY_OK) return NULL;
  return node->kind == TY_PLACEHOLDER_NODE ? call.device : ty_choose_device(&call);
}

static ty_status add_node(ty_graph *graph, const ty_call *call, const ty_layout *inferred, const ty_node_def *def,
                          ty_node **out) {
  ty_graph *root = graph->root;
  ty_node *node;
  ty_symbolic *outputs;
  TY_TAKE(&root->memory, node, 1);
  TY_TAKE(&root->memory, outputs, call->output_count);
  TY_TAKE(&root->memory, node->record.outputs, call->output_count);
  node->record.call = *call;
  node->graph = graph;
  node->id = root->next_id;
  root->next_id = ty_node_end_id(node);
  node->kind = kind_of(call->op);
  const ty_node *forward = node->kind == TY_RECALL_NODE ? ty_node_of(call->inputs[0]) : NULL;
  if (node->kind == TY_RECALL_NODE && (!forward || forward->graph != graph->mirror))
    return TY_INVALID("only the gradient of a loop or branch has anything to recall");
  TY_TRY(copy_call(&root->memory, &node->record.call));
  TY_TRY(copy_def(graph, node, def));
  node->writes = writes(node);
  node->first_id = first_id_of(node);
  root->has_colocation |= node->colocated_count > 0;
  ty_device *home = expected_device(node);
  for (int i = 0; i < call->output_count; i++) {
    outputs[i] = (ty_symbolic){.known = {.count = TY_UNKNOWN}, &root->object, node, i, node->id + i, home};
    outputs[i].tensor.layout = (ty_layout){.dtype = inferred[i].dtype, .shape = inferred[i].shape};
    node->record.outputs[i] = &outputs[i].tensor;
  }
  if (call->output_count == 1) ty_infer_known_values(&node->record.call, outputs);
  *out = node;
  return ty_graph_append(graph, node);
}

ty_status ty_build_node(ty_interceptor *builder, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_graph *graph = (ty_graph *)((char *)builder - offsetof(ty_graph, builder));
  if (call->runtime != graph->runtime) return ty_interceptor_pass(builder, call, inferred, outputs);
  const ty_node_def *def =
      graph->next_def && strcmp(graph->next_def->op, call->op->name) == 0 ? graph->next_def : &(ty_node_def){0};
  if (def == graph->next_def) graph->next_def = NULL;

  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_call resolved = *call;
  ty_tensor **inputs = ty_scope_slots(&scope, call->input_count);
  resolved.inputs = inputs;
  for (int slot = 0; slot < call->input_count && scope.status == TY_OK; slot++)
    inputs[slot] = ty_graph_resolve(&scope, graph, call->inputs[slot]);
  ty_node *node = NULL;
  if (scope.status == TY_OK && ty_scope_check(&scope, add_node(graph, &resolved, inferred, def, &node)))
    for (int i = 0; i < call->output_count; i++) outputs[i] = ty_tensor_retain(ty_node_output(node, i));
  return ty_scope_close(&scope, NULL, NULL);
}

ty_status ty_graph_add_call(ty_graph *graph, ty_node **out, const ty_call *call, const ty_node_def *def) {
  TY_REQUIRE(out && call && call->op && def);
  TY_TRY(ty_graph_begin(graph));
  ty_graph *open = ty_graph_being_built;
  int before = open->node_count;
  ty_node_def named = *def;
  named.op = call->op->name;
  open->next_def = &named;
  ty_scope scope;
  ty_scope_open(&scope, graph->runtime);
  ty_tensor **outputs = ty_scope_slots(&scope, call->output_count);
  if (outputs) ty_scope_dispatch(&scope, call, outputs);
  /* A tape may have put the op's decomposition in its place. */
  if (scope.status == TY_OK && open->next_def)
    ty_scope_check(&scope, TY_INVALID("%s cannot be named under a tape", named.op));
  open->next_def = NULL;
  ty_status status = ty_scope_close(&scope, NULL, NULL);
  if (status == TY_OK) *out = open->nodes[open->node_count - 1];
  else ty_graph_truncate(open, before);
  ty_graph_end(graph);
  return status == TY_OK || !def->name ? status : ty_fail(status, "node '%s': %s", def->name, ty_error_message());
}

ty_status ty_graph_add(ty_graph *graph, ty_node **out, const ty_node_def *def) {
  TY_REQUIRE(graph && def);
  ty_attr attrs[TY_MAX_ATTRS];
  ty_tensor *padded[TY_FEW];
  ty_call call = {graph->runtime, .inputs = def->inputs, .input_count = def->input_count};
  TY_TRY(ty_call_describe(&call, def->op, def->options, def->option_count, attrs, padded));
  call.output_count = call.op->output_count;
  return ty_graph_add_call(graph, out, &call, def);
}

ty_tensor *ty_placeholder(ty_scope *scope, const char *name, ty_dtype dtype, const ty_shape *shape) {
  ty_graph *graph = ty_graph_required(scope, "placeholder");
  if (!graph || !ty_scope_check(scope, shape ? ty_shape_check_partial(shape) : ty_fail_null(__func__)) || !shape)
    return NULL;
  ty_option options[] = {
      TY_INT("dtype", dtype), {"shape", TY_ATTR_INTS, {.list.count = shape->rank}}, TY_DEVICE(scope->device)};
  memcpy(options[1].value.list.values, shape->dims, (size_t)ty_max(shape->rank, 0) * sizeof *shape->dims);
  ty_node *node = NULL;
  ty_scope_check(
      scope, ty_graph_add(graph->root, &node,
                          &(ty_node_def){"placeholder", name, .options = options, .option_count = TY_LENGTH(options)}));
  return ty_scope_adopt(scope, ty_tensor_retain(ty_node_output(node, 0)));
}
