/* Finds what a request needs: first among the graph's nodes, and after lowering among the instructions. Both go
 * backward once, since everything comes after what it uses. */
#include "session/planner.h"

static void need(ty_planner *p, const ty_tensor *tensor) {
  if (tensor && !tensor->buffer) ty_note_of(p, tensor)->is_needed = true;
}

/* A node that writes is wanted for that. Any other can only be wanted for its checks, so its outputs are computed. */
static void demand(ty_planner *p, const ty_node *node) {
  p->needed_nodes[ty_place_of_node(p, node)] = true;
  for (int i = 0; i < node->record.call.output_count && !node->writes; i++) {
    ty_tensor_note *note = ty_note_of(p, node->record.outputs[i]);
    note->is_needed = note->is_demanded = true;
  }
}

static bool has_needed_output(const ty_planner *p, const ty_node *node) {
  for (int i = 0; i < node->record.call.output_count; i++) {
    const ty_tensor_note *note = ty_note_of(p, node->record.outputs[i]);
    if (note->is_needed && !note->is_fed) return true;
  }
  return false;
}

static void mark_nodes(ty_planner *p, const ty_graph *graph);

/* The outer tensors that a child uses are marked by the nodes that use them, so only those that will run count. */
static void mark_children(ty_planner *p, const ty_node *node) {
  for (int which = 1; which >= 0; which--) {
    const ty_graph *child = ty_node_child(node, which);
    for (int i = 0; i < child->result_count; i++)
      if (node->kind == TY_WHILE_NODE || ty_note_of(p, node->record.outputs[i])->is_needed) need(p, child->results[i]);
    mark_nodes(p, child);
  }
}

static void mark_nodes(ty_planner *p, const ty_graph *graph) {
  ty_node_list list = ty_nodes_of(p, graph);
  for (int i = list.count - 1; i >= graph->parameter_count; i--) {
    const ty_node *node = list.nodes[i];
    const ty_call *call = &node->record.call;
    p->needed_nodes[ty_place_of_node(p, node)] |= has_needed_output(p, node) || (graph->parent && node->writes);
    if (!p->needed_nodes[ty_place_of_node(p, node)]) continue;
    for (int k = 0; k < node->control_count; k++) demand(p, node->controls[k]);
    for (int slot = 0; slot < (ty_node_has_children(node) ? ty_own_input_count(call) : call->input_count); slot++)
      need(p, call->inputs[slot]);
    if (ty_node_has_children(node)) mark_children(p, node);
    if (node->kind != TY_RECALL_NODE) continue;
    ty_tensor_note *forward = ty_note_of(p, call->inputs[0]), *recall = ty_note_of(p, node->record.outputs[0]);
    recall->next_recall = forward->recalls;
    forward->recalls = recall;
  }
}

/* The ids that a request's nodes span, and the index after the last of them. */
typedef struct span {
  int first_id, end_id, end;
} span;

static ty_status add_member(const ty_planner *p, span *s, const ty_node *node, const char *role) {
  if (!node || node->graph->root != p->graph || node->index < 0)
    return TY_INVALID("%s is not in the session's graph", role);
  if (node->graph != p->graph) return TY_INVALID("%s '%s' exists only inside its loop or branch", role, node->name);
  s->first_id = (int)ty_min(s->first_id, node->first_id);
  if (node->index >= s->end) s->end = node->index + 1, s->end_id = ty_node_end_id(node);
  return TY_OK;
}

/* Colocation gives a say to nodes that do not run, wherever they are. */
static ty_status find_reach(ty_planner *p) {
  const ty_request *request = p->request;
  const ty_graph *graph = p->graph;
  span s = graph->has_colocation ? (span){0, graph->next_id, graph->node_count} : (span){graph->next_id, 0, 0};
  for (int i = 0; i < request->feed_count; i++) TY_TRY(add_member(p, &s, ty_node_of(request->feeds[i]), "the feed"));
  for (int i = 0; i < request->fetch_count; i++)
    TY_TRY(add_member(p, &s, ty_node_of(request->fetches[i]), "the fetch"));
  for (int i = 0; i < request->target_count; i++) TY_TRY(add_member(p, &s, request->targets[i], "the target"));
  int first = s.end;
  while (first > 0 && graph->nodes[first - 1]->id >= s.first_id) first--;
  p->reach = (ty_node_list){s.end ? graph->nodes + first : NULL, s.end - first};
  p->first_id = s.first_id;
  p->id_count = (int)ty_max(s.end_id - s.first_id, 0);
  return TY_OK;
}

ty_status ty_prune(ty_planner *p) {
  const ty_request *request = p->request;
  TY_TRY(find_reach(p));
  TY_TAKE(&p->transient, p->notes, p->id_count);
  TY_TAKE(&p->transient, p->needed_nodes, p->id_count);
  for (int i = 0; i < request->feed_count; i++) {
    ty_tensor_note *note = ty_note_of(p, request->feeds[i]);
    if (note->is_fed) return TY_INVALID("'%s' is fed twice", ty_node_of(request->feeds[i])->name);
    note->is_fed = true;
  }
  for (int i = 0; i < request->fetch_count; i++) need(p, request->fetches[i]);
  for (int i = 0; i < request->target_count; i++) demand(p, request->targets[i]);
  mark_nodes(p, p->graph);
  return TY_OK;
}

static bool has_effect(const ty_instruction *instruction) {
  if (instruction->kind == TY_PUSH) return false; /* its pop decides */
  return instruction->kind == TY_MOVE || instruction->kind >= TY_LABEL ||
         (instruction->kind == TY_EAGER && !instruction->call.op);
}

/* Also counts each value's uses. */
void ty_remove_dead_code(ty_planner *p) {
  ty_plan *plan = p->plan;
  for (int i = plan->count - 1; i >= 0; i--) {
    ty_instruction *instruction = plan->instructions[i];
    instruction->is_needed |= has_effect(instruction);
    for (int k = 0; k < instruction->call.output_count; k++)
      instruction->is_needed |= instruction->outputs[k]->uses > 0;
    if (!instruction->is_needed) continue;
    if (instruction->kind == TY_POP) instruction->target->is_needed = true;
    for (int slot = 0; slot < instruction->call.input_count; slot++)
      if (instruction->inputs[slot]) instruction->inputs[slot]->uses++;
  }
  ty_keep_needed(plan);
}
