/* The passes that make a plan, in their order. */
#ifndef TY_SESSION_PLANNER_H
#define TY_SESSION_PLANNER_H

#include "session/plan.h"

/* What the planner knows of one of the graph's tensors. */
typedef struct ty_tensor_note ty_tensor_note;
struct ty_tensor_note {
  bool is_needed, is_fed;
  bool is_demanded; /* as a target or a control input: it is computed even if nothing reads it */
  ty_value *value;
  ty_tensor_note *recalls, *next_recall; /* the needed recalls of it, as a list */
  ty_instruction *push;                  /* for a recall */

  /* For a loop's output: what earlier tries have shown of the value that it carries. */
  bool changes_shape;
  ty_device *moves_to;
};

/* A variable as the plan goes along. */
typedef struct ty_variable_state {
  ty_value *initial, *current;
  ty_bound_variable binding;
  const void *listed_in; /* the latest list of a loop's or branch's variables to have it */
} ty_variable_state;

typedef struct ty_node_list {
  ty_node *const *nodes;
  int count;
} ty_node_list;

typedef struct ty_planner {
  ty_interceptor lowering;
  ty_runtime *runtime;
  ty_graph *graph;
  const ty_session_options *options;
  const ty_request *request;
  ty_plan *plan;
  ty_device *cpu;
  ty_poller poller;
  bool results_keep_order; /* they are row-major unless a feed is not, and no variable is written */

  ty_scope scope;      /* holds each value's tensor */
  ty_region transient; /* for what the plan does not keep */

  /* The stretch of the graph that a request can reach, so that a small one costs little in a large graph. */
  ty_node_list reach;
  int first_id, id_count;
  ty_tensor_note *notes; /* these three have an item for each of those ids */
  bool *needed_nodes;
  struct ty_colocation *groups;

  ty_plan_block *block;
  const ty_node *node;
  ty_device *inherited; /* what the enclosing loop or branch asks for */
  ty_variable_state *variables;
  ty_map initial_values, constants; /* the values of variables, and of larger constants */
  ty_instruction **by_hash;
  ty_value **small_constants;
} ty_planner;

ty_status ty_make_plan(ty_plan **out, ty_graph *graph, const ty_session_options *options, const ty_request *request,
                       ty_tensor *const *values);

/* Frees a plan whose packed operands and runs have been let go. */
void ty_plan_free(ty_plan *plan);

ty_status ty_prune(ty_planner *p);
ty_status ty_place_nodes(ty_planner *p);
ty_status ty_lower(ty_planner *p, ty_tensor *const *values); /* folds and merges as it goes */
void ty_remove_dead_code(ty_planner *p);
ty_status ty_fuse(ty_planner *p);
ty_status ty_choose_layouts(ty_planner *p);
ty_status ty_add_checks(ty_planner *p);
ty_status ty_gather_device_work(ty_planner *p);
ty_status ty_assign_memory(ty_planner *p);
void ty_choose_recordings(const ty_planner *p);

/* ---- planner.c: what the passes share ---- */

/* For each node or instruction that a pass looks at. */
static inline ty_status ty_poll_planning(ty_planner *p) {
  return ty_poll(&p->poller, 500) ? ty_poller_status(&p->poller) : TY_OK;
}

static inline bool ty_optimizes(const ty_planner *p, ty_optimization what) { return !p->options->disabled[what]; }
static inline bool ty_places_softly(const ty_planner *p) {
  return p->options->soft_placement || p->runtime->soft_placement;
}
static inline ty_tensor_note *ty_note_of(const ty_planner *p, const ty_tensor *tensor) {
  return &p->notes[ty_as_symbolic(tensor)->id - p->first_id];
}

static inline int ty_place_of_node(const ty_planner *p, const ty_node *node) { return node->id - p->first_id; }

/* All of a child's nodes, and those of the root that are within reach. */
static inline ty_node_list ty_nodes_of(const ty_planner *p, const ty_graph *graph) {
  return graph->parent ? (ty_node_list){graph->nodes, graph->node_count} : p->reach;
}

static inline ty_storage *ty_viewed_storage(const ty_value *value) {
  return value->viewed ? value->viewed : value->storage;
}

/* A packed value in a storage of its own, which is dynamic if the shape is not fully known or the device is custom. */
ty_status ty_new_value(ty_planner *p, ty_value **out, ty_dtype dtype, const ty_shape *shape, ty_device *device);
ty_status ty_new_value_like(ty_planner *p, ty_value **out, const ty_value *value);

/* An instruction with room for its inputs and outputs, not yet in the list. */
ty_status ty_new_instruction(ty_planner *p, ty_instruction **out, ty_instruction_kind kind, int inputs, int outputs);
ty_status ty_append(ty_planner *p, ty_instruction *instruction);

/* Appends a copy into a value that exists. */
ty_status ty_append_move(ty_planner *p, ty_value *to, ty_value *from);

/* Gives the list of instructions and its length, and starts it again empty for a pass to fill. */
ty_status ty_take_instructions(ty_planner *p, ty_instruction ***list, int *count);

/* The same, calling the pass on each instruction. */
ty_status ty_rewrite(ty_planner *p, ty_status (*pass)(ty_planner *, ty_instruction *));

/* Drops the instructions that a pass has not marked as needed. */
void ty_keep_needed(ty_plan *plan);

/* ---- place.c ---- */

/* The device that a node's colocation group has settled on, or null; and the settling of one that has not. */
ty_device *ty_device_of_node(const ty_planner *p, const ty_node *node);
void ty_settle_group(const ty_planner *p, const ty_node *node, ty_device *device);

/* While lowering: replaces a value with its copy on a device. */
ty_status ty_bring_to(ty_planner *p, ty_value **value, ty_device *device);

/* Dispatches the call again if any of its inputs has to be brought elsewhere first. */
ty_status ty_bring_inputs(ty_planner *p, bool *has_dispatched, const ty_call *call, ty_device *device,
                          ty_tensor **outputs);

/* ---- lower.c, emit.c, control_flow.c, fold.c and merge.c ---- */

/* The value of a constant, of a tensor of the graph, or of one that an op has given while lowering. */
ty_status ty_value_of(ty_planner *p, ty_value **out, ty_tensor *tensor);
ty_status ty_lower_nodes(ty_planner *p, const ty_graph *graph);
ty_status ty_lower_call(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);
ty_status ty_lower_while(ty_planner *p, const ty_node *node);
ty_status ty_lower_cond(ty_planner *p, const ty_node *node);

/* The state moves when another variable is first seen. */
ty_status ty_variable_state_of(ty_planner *p, ty_variable_state **out, ty_variable *variable);

/* Moves every value at once: none is overwritten before it is read. `from` may be changed. */
ty_status ty_move_together(ty_planner *p, ty_value *const *to, ty_value **from, int count);

ty_status ty_constant_value(ty_planner *p, ty_value **out, ty_tensor *constant);

/* Runs a call now if its inputs allow and that is worthwhile. */
bool ty_try_folding(ty_planner *p, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

/* An earlier instruction that does the same and is sure to have run, or null after noting this one. */
const ty_instruction *ty_find_same(ty_planner *p, ty_instruction *instruction);
ty_status ty_begin_merging(ty_planner *p);
size_t ty_hash_slot(const ty_planner *p, uint64_t hash);

#endif
