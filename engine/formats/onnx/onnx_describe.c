/* Writes the description of a graph: a line for each constant, variable, node and child graph, which later lines refer
 * to by its number. Ops, attributes, dtypes and choices go by name, so that their order in this program is free. */
#include "core/runtime.h"
#include "core/text.h"
#include "formats/onnx/onnx_writer.h"

#include <inttypes.h>

typedef struct describer {
  ty_onnx_writer *writer;
  ty_printer text;
  int line_count;
} describer;

static int *line_of(const describer *d, const void *object) { return &ty_onnx_note_of(d->writer, object)->line; }

static void start_line(describer *d, const char *word, const void *subject) {
  ty_print(&d->text, d->line_count++ ? "\n%s" : "%s", word);
  if (subject) *line_of(d, subject) = d->line_count;
}

/* ---- Fields, each with the space before it ---- */

static void print_text(describer *d, const char *text) {
  ty_print(&d->text, " \"");
  for (const unsigned char *c = (const unsigned char *)(text ? text : ""); *c; c++)
    ty_print(&d->text, *c < ' ' || *c > '~' || *c == '"' || *c == '%' ? "%%%02x" : "%c", *c);
  ty_print(&d->text, "\"");
}

static void print_bytes(describer *d, const void *bytes, size_t size) {
  ty_print(&d->text, " #");
  for (size_t i = 0; bytes && i < size; i++) ty_print(&d->text, "%02x", ((const uint8_t *)bytes)[i]);
}

static void print_ints(describer *d, const int64_t *values, int count) {
  ty_print(&d->text, count == TY_UNKNOWN ? " ?" : " [");
  for (int i = 0; i < count; i++) ty_print(&d->text, " %" PRId64, values[i]);
  if (count != TY_UNKNOWN) ty_print(&d->text, " ]");
}

static void print_tensors(describer *d, ty_tensor *const *tensors, int count) {
  ty_print(&d->text, " [");
  for (int i = 0; i < count; i++) {
    int index = 0;
    const ty_node *node = ty_tensor_node(tensors[i], &index);
    ty_print(&d->text, " %d", tensors[i] ? *line_of(d, node ? (const void *)node : tensors[i]) : 0);
    if (index) ty_print(&d->text, ":%d", index);
  }
  ty_print(&d->text, " ]");
}

static void print_nodes(describer *d, ty_node *const *nodes, int count) {
  ty_print(&d->text, " [");
  for (int i = 0; i < count; i++) ty_print(&d->text, " %d", *line_of(d, nodes[i]));
  ty_print(&d->text, " ]");
}

static void print_attribute(describer *d, const ty_attr_def *def, const ty_attr *value) {
  print_text(d, def->name);
  switch (def->type) {
  case TY_ATTR_REAL: print_bytes(d, &value->real, sizeof value->real); break;
  case TY_ATTR_DTYPE:
    print_text(d, value->integer == TY_NO_DTYPE ? "" : ty_dtype_name((ty_dtype)value->integer));
    break;
  case TY_ATTR_CHOICE: print_text(d, def->choices[value->integer]); break;
  case TY_ATTR_TEXT: print_text(d, value->text); break;
  case TY_ATTR_INTS:
  case TY_ATTR_AXES: print_ints(d, value->list.values, value->list.count); break;
  case TY_ATTR_VARIABLE: ty_print(&d->text, " %d", *line_of(d, value->object)); break;
  case TY_ATTR_GRADIENT: break;
  default: ty_print(&d->text, " %" PRId64, value->integer);
  }
}

/* ---- Lines ---- */

static void describe_constants(describer *d, ty_tensor *const *tensors, int count) {
  for (int i = 0; i < count; i++) {
    ty_tensor *tensor = tensors[i];
    if (!tensor || !tensor->buffer || *line_of(d, tensor)) continue;
    const ty_layout *layout = &tensor->layout;
    start_line(d, tensor->is_number ? "number" : "constant", tensor);
    print_text(d, ty_dtype_name(layout->dtype));
    print_ints(d, layout->shape.dims, layout->shape.rank);
    if (ty_onnx_is_small(&layout->shape)) print_bytes(d, ty_onnx_bytes_of(d->writer, tensor), ty_layout_size(layout));
    else print_text(d, ty_onnx_value(d->writer, tensor));
  }
}

static void describe_variable(describer *d, ty_variable *variable) {
  if (*line_of(d, variable)) return;
  bool is_random_state = variable == d->writer->graph->runtime->random_state;
  start_line(d, is_random_state ? "random_state" : "variable", variable);
  if (is_random_state) return;
  print_text(d, ty_dtype_name(variable->dtype));
  print_ints(d, variable->shape.dims, variable->shape.rank);
  print_text(d, ty_onnx_variable(d->writer, variable));
  print_text(d, ty_device_name(ty_variable_device(variable)));
}

static void describe_nodes(describer *d, const ty_graph *graph);

static void describe_children(describer *d, const ty_node *node) {
  const ty_graph *second = ty_node_child(node, TY_SECOND_CHILD);
  ty_print(&d->text, " %" PRId64 " %d", node->record.call.attrs[TY_VARIABLE_COUNT].integer, second->parameter_count);
  for (int which = 0; which < 2; which++) {
    const ty_graph *mirror = ty_node_child(node, which)->mirror;
    ty_print(&d->text, " %d", mirror ? *line_of(d, mirror) : 0);
  }
  for (int i = 0; i < second->parameter_count; i++)
    print_ints(d, ty_parameter(second, i)->layout.shape.dims, ty_parameter(second, i)->layout.shape.rank);
  for (int which = 0; which < 2; which++) {
    const ty_graph *child = ty_node_child(node, which);
    start_line(d, "child", child);
    for (int i = 0; i < child->parameter_count; i++) start_line(d, "parameter", child->nodes[i]);
    describe_nodes(d, child);
    describe_constants(d, child->results, child->result_count);
    start_line(d, "end", NULL);
    print_tensors(d, child->results, child->result_count);
  }
}

static void describe_node(describer *d, const ty_node *node) {
  const ty_call *call = &node->record.call;
  describe_constants(d, call->inputs, call->input_count);
  for (int i = 0; i < call->op->attr_count; i++) {
    ty_attr_type type = call->op->attrs[i].type;
    if (type == TY_ATTR_VARIABLE) describe_variable(d, call->attrs[i].object);
    if (type == TY_ATTR_GRAPH && !ty_node_has_children(node))
      ty_scope_check(&d->writer->scope, ty_fail(TY_UNIMPLEMENTED, "the graph in '%s' cannot be saved", node->name));
  }
  start_line(d, "node", node);
  print_text(d, call->op->name);
  print_text(d, node->name);
  print_text(d, node->device);
  print_tensors(d, call->inputs, call->input_count);
  print_nodes(d, node->controls, node->control_count);
  print_nodes(d, node->colocated, node->colocated_count);
  ty_print(&d->text, " %d %d", call->output_count, call->first_axis);
  if (ty_node_has_children(node)) describe_children(d, node);
  else
    for (int i = 0; i < call->op->attr_count; i++) print_attribute(d, &call->op->attrs[i], &call->attrs[i]);
}

static void describe_nodes(describer *d, const ty_graph *graph) {
  for (int i = graph->parameter_count; i < graph->node_count && ty_onnx_is_sound(d->writer); i++)
    if (d->writer->is_kept[graph->nodes[i]->id]) describe_node(d, graph->nodes[i]);
}

char *ty_onnx_describe(ty_onnx_writer *w) {
  describer d = {w, {.runtime = w->graph->runtime}, 0};
  describe_nodes(&d, w->graph);
  start_line(&d, "end", NULL);
  print_tensors(&d, w->outputs, w->output_count);
  ty_print(&d.text, "\n");
  if (ty_scope_check(&w->scope, d.text.status)) return d.text.chars;
  ty_free(d.text.chars);
  return NULL;
}
