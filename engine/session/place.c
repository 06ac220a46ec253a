/* Placement. Colocated nodes form groups, each of which must agree on a device that the plan can use: so far, the CPU.
 */
#include "session/planner.h"

typedef struct group group;
struct group {
  group *joined;
  const ty_node *placed; /* a member that names a device */
  const ty_node *rival;  /* one that names another */
};

static group *leader_of(group *g) {
  for (; g->joined; g = g->joined)
    if (g->joined->joined) g->joined = g->joined->joined;
  return g;
}

static void add_claim(group *g, const ty_node *node) {
  if (node && !g->placed) g->placed = node;
  else if (node && strcmp(node->device, g->placed->device) != 0) g->rival = node;
}

static void form_groups(const ty_graph *graph, group *groups) {
  for (int i = 0; i < graph->node_count; i++) {
    const ty_node *node = graph->nodes[i];
    group *own = &groups[node->id];
    for (int which = 0; which < 2 && ty_node_has_children(node); which++)
      form_groups(ty_node_child(node, which), groups);
    if (node->device) own->placed = node;
    for (int k = 0; k < node->colocated_count; k++) {
      group *other = leader_of(&groups[node->colocated[k]->id]);
      if (other == own) continue;
      add_claim(own, other->placed);
      add_claim(own, other->rival);
      other->joined = own;
    }
  }
}

static ty_status check_group(const ty_planner *p, const group *g) {
  if (g->rival)
    return TY_INVALID("'%s' on %s and '%s' on %s are colocated, and no device satisfies both", g->placed->name,
                      g->placed->device, g->rival->name, g->rival->device);
  if (!g->placed || p->options->soft_placement) return TY_OK;
  ty_device *device;
  ty_status status = ty_device_find(p->runtime, &device, g->placed->device);
  if (status == TY_OK && device != p->device)
    status = ty_fail(TY_UNIMPLEMENTED, "sessions run on the CPU only, not on %s", device->name);
  return status == TY_OK ? TY_OK : ty_fail(status, "node '%s': %s", g->placed->name, ty_error_message());
}

ty_status ty_place_nodes(ty_planner *p) {
  group *groups;
  TY_TAKE(&p->transient, groups, p->graph->next_node_id);
  form_groups(p->graph, groups);
  for (int id = 0; id < p->graph->next_node_id; id++)
    if (p->needed_nodes[id]) TY_TRY(check_group(p, leader_of(&groups[id])));
  return TY_OK;
}
