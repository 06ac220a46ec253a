/* From nodes to ONNX operators. Each node is dispatched again, to an interceptor that folds it, applies its rule or
 * decomposes it. If any part of it has no standard form, the whole node becomes one operator of Tycho's domain. */
#include "core/runtime.h"
#include "core/text.h"
#include "formats/onnx/onnx_writer.h"

/* ---- One call ---- */

static const ty_onnx_rule *rule_for(const ty_op *op) {
  const ty_onnx_rule *tables[] = {ty_onnx_moving_rules, ty_onnx_computing_rules};
  for (int i = 0; i < TY_LENGTH(tables); i++)
    for (const ty_onnx_rule *rule = tables[i]; rule->op; rule++)
      if (strcmp(rule->op, op->name) == 0) return rule;
  return op->element ? &ty_onnx_elementwise_rule : NULL;
}

/* Working these out keeps shapes and positions constant. */
static bool is_small_and_constant(const ty_call *call, const ty_layout *inferred) {
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && !(call->inputs[slot]->buffer && ty_onnx_is_small(ty_input_shape(call, slot))))
      return false;
  for (int i = 0; i < call->output_count; i++)
    if (!ty_onnx_is_small(&inferred[i].shape)) return false;
  return true;
}

/* Sets the outputs to symbolic tensors whose meaning is their name, or leaves them null if the rule declines. */
static void apply_rule(ty_onnx_use *use, const ty_onnx_rule *rule, ty_tensor **outputs) {
  ty_onnx_writer *w = use->writer;
  const ty_call *call = use->call;
  use->type = rule->type;
  use->dtype = ty_onnx_working_dtype(use->result->dtype, rule->arithmetic);
  const char *first = use->dtype == TY_NO_DTYPE ? NULL : rule->write(w, use, call);
  if (!first) return;
  const char *names[] = {ty_onnx_convert(w, first, use->dtype, use->result->dtype), use->second};
  for (int i = 0; i < ty_min(call->output_count, TY_LENGTH(names)); i++) {
    const ty_layout *layout = &use->result[i];
    ty_scope_check(use->scope, ty_tensor_symbolic(call->runtime, &outputs[i], layout->dtype, &layout->shape, NULL));
    if (!(outputs[i] = ty_scope_adopt(use->scope, outputs[i]))) return;
    ty_as_symbolic(outputs[i])->meaning = (void *)names[i];
  }
  if (call->output_count == 1) ty_infer_known_values(call, ty_as_symbolic(outputs[0]));
}

static ty_status intercept(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  ty_onnx_writer *w = (ty_onnx_writer *)self;
  TY_TRY(w->scope.status);
  if (call->op->flags & TY_OP_STATEFUL) return TY_UNIMPLEMENTED;
  if (is_small_and_constant(call, inferred)) return ty_interceptor_pass(self, call, inferred, outputs);
  if (call->output_count == 1 && ty_shape_count(&inferred->shape) == 0) /* runtimes stumble on these */
    return ty_tensor_from_bytes(call->runtime, outputs, inferred->dtype, &inferred->shape, "", 0);
  const ty_onnx_rule *rule = rule_for(call->op);
  ty_tensor *results[2] = {0};
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  if (rule) apply_rule(&(ty_onnx_use){w, &scope, call, .result = inferred}, rule, results);
  bool is_written = results[0] && scope.status == TY_OK;
  for (int i = 0; is_written && i < ty_min(call->output_count, TY_LENGTH(results)); i++)
    outputs[i] = ty_tensor_retain(results[i]);
  TY_TRY(ty_scope_close(&scope, NULL, NULL));
  return is_written ? TY_OK : ty_decompose(call, inferred, outputs);
}

/* ---- One node. Each of these sets a value for each of its outputs. ---- */

static bool write_standard(ty_onnx_writer *w, const ty_call *call, const char **values) {
  size_t before = w->open->n_node;
  ty_scope scope;
  ty_scope_open(&scope, call->runtime);
  ty_tensor **outputs = ty_scope_slots(&scope, call->output_count);
  if (outputs) ty_scope_dispatch(&scope, call, outputs);
  for (int i = 0; outputs && i < call->output_count; i++) values[i] = ty_onnx_value(w, outputs[i]);
  ty_status status = ty_scope_close(&scope, NULL, NULL);
  if (status == TY_OUT_OF_MEMORY || status == TY_CANCELLED || status == TY_DEADLINE_EXCEEDED)
    ty_scope_check(&w->scope, status);
  if (status != TY_OK) w->open->n_node = before;
  return status == TY_OK;
}

static void set_attributes(ty_onnx_writer *w, Onnx__NodeProto *proto, const ty_call *call) {
  for (int i = 0; i < call->op->attr_count; i++) {
    const ty_attr_def *def = &call->op->attrs[i];
    ty_option option = {def->name, def->type, call->attrs[i]};
    bool is_list = def->type == TY_ATTR_INTS || def->type == TY_ATTR_AXES;
    if (ty_attr_is_counted(def->type) || (is_list && option.value.list.count < 1) ||
        (def->type == TY_ATTR_DTYPE && option.value.integer == TY_NO_DTYPE))
      continue;
    if (def->type == TY_ATTR_DTYPE) option.value.integer = ty_onnx_data_type((ty_dtype)option.value.integer);
    if (def->type == TY_ATTR_CHOICE) option = (ty_option)TY_TEXT(def->name, def->choices[option.value.integer]);
    ty_onnx_set(w, proto, option);
  }
}

/* A variable's initializer is the first input. What a recall reads is out of its scope, so it is only named. */
static void write_own(ty_onnx_writer *w, const ty_node *node, const char **values) {
  const ty_call *call = &node->record.call;
  const char **inputs = ty_onnx_keep(w, NULL, ((size_t)call->input_count + 1) * sizeof *inputs);
  int count = 0;
  if (!inputs) return;
  if (call->op->flags & TY_OP_STATEFUL && call->attrs[0].object != call->runtime->random_state)
    inputs[count++] = ty_onnx_variable(w, call->attrs[0].object);
  for (int slot = 0; slot < call->input_count && node->kind != TY_RECALL_NODE; slot++)
    inputs[count++] = ty_onnx_value(w, call->inputs[slot]);
  Onnx__NodeProto *proto = ty_onnx_add_node(w, call->op->name, inputs, count, call->output_count);
  if (!proto) return;
  proto->domain = TY_ONNX_DOMAIN;
  set_attributes(w, proto, call);
  if (node->kind == TY_RECALL_NODE)
    ty_onnx_set(w, proto, (ty_option)TY_TEXT("value", ty_onnx_value(w, call->inputs[0])));
  for (int i = 0; i < call->output_count; i++) {
    TY_ONNX_PUSH(w, w->open, value_info, ty_onnx_declare(w, proto->output[i], &node->record.outputs[i]->layout));
    values[i] = proto->output[i];
  }
}

static void write_plain(ty_onnx_writer *w, const ty_node *node, const char **values) {
  const ty_call *call = &node->record.call;
  ty_variable *variable = call->op->flags & TY_OP_STATEFUL ? call->attrs[0].object : NULL;
  if (variable && variable != call->runtime->random_state && !ty_onnx_note_of(w, variable)->is_used)
    values[0] = ty_onnx_variable(w, variable);
  else if (node->kind != TY_PLAIN_NODE || !write_standard(w, call, values)) write_own(w, node, values);
}

/* ---- Loops and branches ---- */

static void write_nodes(ty_onnx_writer *w, const ty_graph *graph);

/* Writes a child's nodes into the open graph, on these values of its parameters. */
static void write_inline(ty_onnx_writer *w, const ty_graph *child, const char *const *parameters) {
  for (int i = 0; i < child->parameter_count; i++) ty_onnx_note_of(w, ty_parameter(child, i))->name = parameters[i];
  write_nodes(w, child);
}

static const char *add_input(ty_onnx_writer *w, const ty_layout *layout) {
  const char *name = ty_onnx_new_name(w);
  TY_ONNX_PUSH(w, w->open, input, ty_onnx_declare(w, name, layout));
  return name;
}

/* An output must come from a node of its own graph. */
static void add_output(ty_onnx_writer *w, const char *value, const ty_layout *layout) {
  TY_ONNX_PUSH(w, w->open, output, ty_onnx_declare(w, EMIT("Identity", value), layout));
}

static Onnx__GraphProto *open_graph(ty_onnx_writer *w, const char *name) {
  Onnx__GraphProto empty = ONNX__GRAPH_PROTO__INIT;
  empty.name = (char *)name;
  Onnx__GraphProto *opened = ty_onnx_keep(w, &empty, sizeof empty);
  if (opened) w->open = opened;
  return opened;
}

static ty_option graph_attribute(const char *name, Onnx__GraphProto *graph) {
  return (ty_option){name, TY_ATTR_GRAPH, {.object = graph}};
}

/* Loop tests a value that its body gives, so the condition is written before the loop and again after the body. The
 * last carried value counts the iterations. */
static void write_while(ty_onnx_writer *w, const ty_node *node, const char **values) {
  const ty_graph *condition = ty_node_child(node, TY_FIRST_CHILD), *body = ty_node_child(node, TY_SECOND_CHILD);
  const ty_layout counter = {.dtype = TY_INT64}, test = {.dtype = TY_BOOL};
  int count = body->parameter_count;
  const char **inputs = ty_onnx_keep(w, NULL, ((size_t)count + 3) * sizeof *inputs);
  if (!inputs) return;
  for (int i = 0; i < count; i++) inputs[2 + i] = ty_onnx_value(w, node->record.call.inputs[i]);
  inputs[2 + count] = ty_onnx_scalar(w, TY_INTEGER(0), TY_INT64);
  write_inline(w, condition, inputs + 2);
  inputs[1] = ty_onnx_value(w, condition->results[0]);

  Onnx__GraphProto *outer = w->open, *inner = open_graph(w, "body");
  add_input(w, &counter);
  add_input(w, &test);
  for (int i = 0; i <= count; i++) values[i] = add_input(w, &node->record.outputs[i]->layout);
  write_inline(w, body, values);
  for (int i = 0; i < count; i++) values[i] = ty_onnx_value(w, body->results[i]);
  values[count] = ty_onnx_formula(w, "Add(a,1)", TY_INT64, &values[count], 1);
  write_inline(w, condition, values);
  add_output(w, ty_onnx_value(w, condition->results[0]), &test);
  for (int i = 0; i <= count; i++) add_output(w, values[i], &node->record.outputs[i]->layout);
  w->open = outer;

  Onnx__NodeProto *loop = ty_onnx_add_node(w, "Loop", inputs, count + 3, count + 1);
  ty_onnx_set(w, loop, graph_attribute("body", inner));
  for (int i = 0; loop && i <= count; i++) values[i] = loop->output[i];
}

/* If needs an output, so the predicate passes through it. */
static void write_cond(ty_onnx_writer *w, const ty_node *node, const char **values) {
  static const char *const names[] = {"then_branch", "else_branch"};
  const char *predicate = ty_onnx_value(w, node->record.call.inputs[0]);
  int count = node->record.call.output_count - 1;
  Onnx__GraphProto *outer = w->open, *branches[2];
  for (int which = 0; which < 2; which++) {
    const ty_graph *child = ty_node_child(node, which);
    branches[which] = open_graph(w, names[which]);
    write_nodes(w, child);
    for (int i = 0; i < count; i++) add_output(w, ty_onnx_value(w, child->results[i]), &child->results[i]->layout);
    add_output(w, predicate, &node->record.outputs[count]->layout);
    w->open = outer;
  }
  Onnx__NodeProto *choice = ty_onnx_add_node(w, "If", &predicate, 1, count + 1);
  for (int which = 0; which < 2; which++) ty_onnx_set(w, choice, graph_attribute(names[which], branches[which]));
  for (int i = 0; choice && i <= count; i++) values[i] = choice->output[i];
}

/* ---- Graphs ---- */

/* The name by which the graph finds a tensor of its root, or null if that finds another. */
static const char *public_name(ty_onnx_writer *w, const ty_node *node, int index) {
  if (node->graph->parent || index == 0) return node->graph->parent ? NULL : node->name;
  ty_printer name = {.runtime = w->graph->runtime};
  ty_print(&name, "%s:%d", node->name, index);
  bool is_free = ty_scope_check(&w->scope, name.status) && !ty_graph_find(w->graph, name.chars);
  const char *kept = is_free ? ty_onnx_keep_text(w, name.chars) : NULL;
  ty_free(name.chars);
  return kept;
}

/* An output of the last standard operator, if that was written for this node, has no readers yet and can be renamed. */
static void name_outputs(ty_onnx_writer *w, const ty_node *node, const char **values, size_t first_operator) {
  Onnx__NodeProto *last = w->open->n_node > first_operator ? w->open->node[w->open->n_node - 1] : NULL;
  for (int i = 0; i < node->record.call.output_count; i++) {
    const char *name = public_name(w, node, i);
    bool is_last = last && !last->domain && last->n_output == (size_t)node->record.call.output_count &&
                   last->output[i] == values[i];
    Onnx__NodeProto *giver = is_last || !name ? last : ty_onnx_add_node(w, "Identity", &values[i], 1, 1);
    if (name && giver) giver->output[is_last ? i : 0] = (char *)name;
    ty_onnx_note_of(w, node->record.outputs[i])->name = name ? name : values[i];
  }
  if (last && !node->graph->parent) last->name = (char *)node->name;
}

static void write_nodes(ty_onnx_writer *w, const ty_graph *graph) {
  for (int i = graph->parameter_count; i < graph->node_count && ty_onnx_is_sound(w); i++) {
    const ty_node *node = graph->nodes[i];
    if (!w->is_kept[node->id]) continue;
    if (node->kind == TY_PLACEHOLDER_NODE && !graph->parent) {
      ty_onnx_note_of(w, node->record.outputs[0])->name = node->name;
      TY_ONNX_PUSH(w, w->root, input, ty_onnx_declare(w, node->name, &node->record.outputs[0]->layout));
      continue;
    }
    size_t before = w->open->n_node;
    const char **values = ty_onnx_keep(w, NULL, (size_t)node->record.call.output_count * sizeof *values);
    if (!values) return;
    (node->kind == TY_WHILE_NODE  ? write_while
     : node->kind == TY_COND_NODE ? write_cond
                                  : write_plain)(w, node, values);
    name_outputs(w, node, values, before);
  }
}

void ty_onnx_lower(ty_onnx_writer *w) {
  w->root = open_graph(w, "graph");
  w->lowering.intercept = intercept;
  ty_interceptor_push(&w->lowering);
  write_nodes(w, w->graph);
  ty_interceptor_remove(&w->lowering);
  for (int i = 0; i < w->output_count && ty_onnx_is_sound(w); i++)
    TY_ONNX_PUSH(w, w->root, output, ty_onnx_declare(w, ty_onnx_value(w, w->outputs[i]), &w->outputs[i]->layout));
}
