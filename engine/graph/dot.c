/* A graph in Graphviz's language. Nodes are identified by number, so users' names appear only inside quoted labels. */
#include "core/text.h"
#include "graph/graph.h"

static void print_edge(ty_printer *out, const ty_node *from, const ty_node *to, const char *style) {
  ty_print(out, "  n%d -> n%d [style=%s];\n", from->id, to->id, style);
}

static void print_nodes(ty_printer *out, const ty_graph *graph) {
  for (int i = 0; i < graph->node_count; i++) {
    const ty_node *node = graph->nodes[i];
    const ty_call *call = &node->record.call;
    for (int which = 0; which < 2 && ty_node_has_children(node); which++) {
      ty_print(out, "  subgraph cluster_%d_%d {\n  label=\"%s\";\n", node->id, which, call->op->attrs[which].name);
      print_nodes(out, ty_node_child(node, which));
      ty_print(out, "  }\n");
    }
    ty_print(out, "  n%d [shape=%s, label=\"", node->id, node->kind == TY_PLACEHOLDER_NODE ? "ellipse" : "box");
    ty_print_escaped(out, node->name);
    ty_print(out, "\\n");
    ty_print_escaped(out, call->op->name);
    if (node->device) ty_print(out, " on %s", node->device);
    for (int k = 0; k < call->output_count; k++) {
      const ty_layout *layout = &node->record.outputs[k]->layout;
      ty_print(out, "\\n%s %s", ty_dtype_name(layout->dtype), ty_shape_text(&layout->shape).chars);
    }
    ty_print(out, "\"];\n");
  }
}

/* After all the nodes, because an edge inside a cluster would draw its ends into it. */
static void print_edges(ty_printer *out, const ty_graph *graph) {
  for (int i = 0; i < graph->node_count; i++) {
    const ty_node *node = graph->nodes[i];
    const ty_call *call = &node->record.call;
    for (int slot = 0; slot < (ty_node_has_children(node) ? ty_own_input_count(call) : call->input_count); slot++)
      if (ty_node_of(call->inputs[slot])) print_edge(out, ty_node_of(call->inputs[slot]), node, "solid");
    for (int k = 0; k < node->control_count; k++) print_edge(out, node->controls[k], node, "dashed");
    for (int which = 0; which < 2 && ty_node_has_children(node); which++) {
      const ty_graph *child = ty_node_child(node, which);
      print_edges(out, child);
      for (int k = 0; k < child->result_count; k++)
        if (ty_node_of(child->results[k])) print_edge(out, ty_node_of(child->results[k]), node, "dotted");
    }
  }
}

ty_status ty_graph_to_dot(ty_graph *graph, char **out) {
  TY_REQUIRE(graph && out);
  ty_printer printer = {.runtime = graph->runtime};
  pthread_mutex_lock(&graph->root->lock);
  ty_print(&printer, "digraph {\n");
  print_nodes(&printer, graph);
  print_edges(&printer, graph);
  ty_print(&printer, "}\n");
  pthread_mutex_unlock(&graph->root->lock);
  return ty_printer_end(&printer, out);
}
