/* Placement. Colocated nodes form groups, and a group runs where its variable is, else on the device that a member
 * names, else where its first member turns out to. Within that, each op is placed as eager code would place it. */
#include "ops/compose.h"
#include "session/planner.h"

typedef struct ty_colocation group;
struct ty_colocation {
  group *joined;
  bool has_several, is_needed;
  ty_device *device;
  const char *claim;
  const ty_node *claimant; /* the member that chose it */
};

static group *leader_of(group *g) {
  for (; g->joined; g = g->joined)
    if (g->joined->joined) g->joined = g->joined->joined;
  return g;
}

static group *group_of(const ty_planner *p, const ty_node *node) {
  return leader_of(&p->groups[ty_place_of_node(p, node)]);
}

static void form_groups(const ty_planner *p, const ty_graph *graph) {
  for (int i = 0; i < graph->node_count; i++) {
    const ty_node *node = graph->nodes[i];
    for (int which = 0; which < 2 && ty_node_has_children(node); which++) form_groups(p, ty_node_child(node, which));
    group *own = group_of(p, node);
    for (int k = 0; k < node->colocated_count; k++) {
      group *other = group_of(p, node->colocated[k]);
      if (other != own) other->joined = own, own->has_several = true;
    }
  }
}

/* A name is compared before it is looked up, so that a group's conflict is reported on any machine. */
static const char *claim_of(const ty_node *node, const group *g) {
  const ty_call *call = &node->record.call;
  if (!(call->op->flags & TY_OP_STATEFUL)) return node->device;
  return g->has_several ? ty_variable_device(call->attrs[0].object)->name : NULL;
}

static ty_status add_claim(group *g, const ty_node *node) {
  const char *claim = claim_of(node, g);
  if (claim && g->claim && strcmp(claim, g->claim) != 0)
    return TY_INVALID("'%s' on %s and '%s' on %s are colocated, and no device satisfies both", g->claimant->name,
                      g->claim, node->name, claim);
  if (claim && !g->claimant) g->claimant = node, g->claim = claim;
  return TY_OK;
}

static ty_status find_device(const ty_planner *p, group *g) {
  if (g->device || !g->claimant) return TY_OK;
  ty_status status = ty_device_find(p->runtime, &g->device, g->claim);
  if (status == TY_OK) return TY_OK;
  g->device = p->cpu;
  return ty_places_softly(p) ? TY_OK : ty_fail(status, "node '%s': %s", g->claimant->name, ty_error_message());
}

/* Every member of a group that the run needs has its say, also one that does not run. */
static ty_status add_claims(const ty_planner *p, const ty_graph *graph) {
  ty_node_list list = ty_nodes_of(p, graph);
  for (int i = 0; i < list.count; i++) {
    const ty_node *node = list.nodes[i];
    group *g = group_of(p, node);
    if (g->is_needed) TY_TRY(add_claim(g, node));
    bool has_children_in_reach = ty_node_has_children(node) && node->first_id >= p->first_id;
    for (int which = 0; which < 2 && has_children_in_reach; which++) TY_TRY(add_claims(p, ty_node_child(node, which)));
  }
  return TY_OK;
}

ty_status ty_place_nodes(ty_planner *p) {
  TY_TAKE(&p->transient, p->groups, p->id_count);
  if (p->graph->has_colocation) form_groups(p, p->graph);
  for (int i = 0; i < p->id_count; i++) leader_of(&p->groups[i])->is_needed |= p->needed_nodes[i];
  for (int i = 0; i < p->request->feed_count; i++) group_of(p, ty_node_of(p->request->feeds[i]))->is_needed = true;
  TY_TRY(add_claims(p, p->graph));
  for (int i = 0; i < p->id_count; i++) TY_TRY(find_device(p, &p->groups[i]));
  return TY_OK;
}

ty_device *ty_device_of_node(const ty_planner *p, const ty_node *node) {
  ty_device *device = group_of(p, node)->device;
  return device ? device : p->inherited;
}

void ty_settle_group(const ty_planner *p, const ty_node *node, ty_device *device) {
  group *g = group_of(p, node);
  if (g->has_several && !g->device) g->device = device;
}

/* ---- Copies between devices ---- */

ty_status ty_bring_to(ty_planner *p, ty_value **value, ty_device *device) {
  if (!device || ty_device_of(*value) == device) return TY_OK;
  ty_scope scope;
  ty_scope_open(&scope, p->runtime);
  ty_tensor *copy = ty_moved(&scope, (*value)->tensor, device);
  if (scope.status == TY_OK) scope.status = ty_value_of(p, value, copy);
  return ty_scope_close(&scope, NULL, NULL);
}

ty_status ty_bring_inputs(ty_planner *p, bool *has_dispatched, const ty_call *call, ty_device *device,
                          ty_tensor **outputs) {
  ty_scope scope, *s = &scope;
  ty_scope_open(s, p->runtime);
  s->site = call->site;
  ty_tensor **inputs = ty_scope_slots(s, call->input_count);
  *has_dispatched = false;
  for (int slot = 0; slot < call->input_count && s->status == TY_OK; slot++) {
    ty_tensor *input = call->inputs[slot];
    ty_device *wanted;
    if (!input || !ty_scope_check(s, ty_place_input(call, slot, device, &wanted))) continue;
    bool may_be_in_kernel = input->buffer || ty_input_def_at(call->op, slot)->flags & TY_ON_HOST;
    inputs[slot] = ty_moved(s, input, may_be_in_kernel ? wanted : device);
    *has_dispatched |= inputs[slot] != input;
  }
  ty_call moved = *call;
  moved.inputs = inputs;
  moved.device = device;
  if (*has_dispatched && s->status == TY_OK) s->status = ty_fail_unnamed(ty_dispatch(&moved, outputs));
  return ty_scope_close(s, NULL, NULL);
}
