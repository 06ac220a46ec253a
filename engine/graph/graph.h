/* Graphs. Nodes only ever refer to earlier ones, so their order is an order to run them in. The bodies of loops and
 * branches are child graphs, which refer to outer tensors directly and belong to the root, as their tensors do. */
#ifndef TY_GRAPH_GRAPH_H
#define TY_GRAPH_GRAPH_H

#include "core/region.h"
#include "core/variable.h"
#include "ops/backward.h"

typedef enum ty_node_kind {
  TY_PLAIN_NODE,
  TY_PLACEHOLDER_NODE, /* an input of the root, or a parameter of a child */
  TY_RECALL_NODE,      /* in a gradient's child graph: what its input was in the matching run of the forward one */
  TY_WHILE_NODE,
  TY_COND_NODE
} ty_node_kind;

/* The inputs of a while or cond node are its own (the initial values, or the predicate), the outer tensors that its
 * children use, and last a read of each variable that they use, which stands for it in gradients. Its last output says
 * what ran: the number of iterations, or the predicate. These are its attributes. */
enum { TY_FIRST_CHILD, TY_SECOND_CHILD, TY_VARIABLE_COUNT };

struct ty_node {
  ty_record record; /* owns the inputs that have values, and nothing symbolic */
  ty_node_kind kind;
  ty_graph *graph;
  int index;    /* in its graph, or -1 once removed */
  int id;       /* under its root, in order of making. Its outputs are numbered from there on */
  int first_id; /* the least among it and all that it depends on or contains */
  bool writes;  /* to a variable, itself or in a child */
  const char *name, *device;
  ty_node **controls, **colocated;
  int control_count, colocated_count;
  ty_node **consumers; /* those in its own graph, once each and in order */
  int consumer_count, consumer_capacity;
  ty_node *same_hash;
};

typedef struct ty_variable_use {
  ty_variable *variable;
  bool is_written;
} ty_variable_use;

struct ty_graph {
  ty_object object; /* only the root's counts */
  ty_interceptor builder;
  ty_runtime *runtime;
  ty_graph *root, *parent;
  ty_node **nodes, **by_hash;
  int node_count, hash_size;
  int next_number; /* automatic names start here, past those that were found to be in use */

  /* While it is being built. */
  int depth;
  ty_graph *interrupted;
  const ty_node_def *next_def; /* describes the next node that has its op */

  /* For a child. Its parameters are its first nodes. */
  int parameter_count, result_count, variable_count;
  ty_tensor **results;
  ty_variable_use *variables;
  ty_graph *mirror; /* the forward graph that this is the gradient of */
  ty_map recalled;
  bool has_recalls; /* itself or in a child */

  /* For the root. The lock is recursive, and held while building or planning. */
  pthread_mutex_t lock;
  ty_region memory;
  ty_graph *next_child; /* all of its descendants, as a list */
  int next_id, nodes_made;
  bool has_colocation;
};

static inline ty_node *ty_node_of(const ty_tensor *tensor) {
  return tensor && !tensor->buffer && ty_as_symbolic(tensor)->owner ? ty_as_symbolic(tensor)->meaning : NULL;
}

static inline int ty_node_end_id(const ty_node *node) {
  return node->id + (int)ty_max(node->record.call.output_count, 1);
}
static inline bool ty_node_has_children(const ty_node *node) { return node->kind >= TY_WHILE_NODE; }
static inline ty_graph *ty_node_child(const ty_node *node, int which) { return node->record.call.attrs[which].object; }
static inline ty_tensor *ty_parameter(const ty_graph *child, int index) {
  return child->nodes[index]->record.outputs[0];
}

/* The inputs of a while or cond node that are its own. */
static inline int ty_own_input_count(const ty_call *call) {
  const ty_graph *first = call->attrs[TY_FIRST_CHILD].object;
  return first->parameter_count ? first->parameter_count : 1;
}

/* ---- graph.c ---- */

ty_status ty_graph_new_child(ty_graph *parent, ty_graph **out);

/* Appends a complete node. */
ty_status ty_graph_append(ty_graph *graph, ty_node *node);

/* Removes the nodes from that index on, which nothing may still use. Their memory stays until the root goes. */
void ty_graph_truncate(ty_graph *graph, int node_count);

/* ---- build.c ---- */

ty_status ty_build_node(ty_interceptor *builder, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs);

/* Starts building exactly this graph, which may be a child; ty_graph_begin continues with whichever child is open. */
void ty_graph_enter(ty_graph *graph);
void ty_graph_leave(ty_graph *graph);

/* What stands for a tensor in a graph: itself, a recall of it, or a copy of the scope's if the host could change it. */
ty_tensor *ty_graph_resolve(ty_scope *scope, ty_graph *graph, ty_tensor *tensor);

/* The graph being built, or null after failing the scope. */
ty_graph *ty_graph_required(ty_scope *scope, const char *what);

/* ---- untracked.c ---- */

/* Fails if an open tape tracks a fed value, or a variable or a constant that a gradient of the fetches would reach. */
ty_status ty_graph_check_untracked(ty_graph *graph, const ty_request *request, ty_tensor *const *values);

/* ---- known.c ---- */

/* Works out what it can of the values of a new node's output, if that is a few integers. */
void ty_infer_known_values(const ty_call *call, ty_symbolic *output);

/* ---- control.c ---- */

/* Both take what a gradient needs besides: the forward children to recall from, and tensors to depend on. */
typedef struct ty_control_extras {
  ty_graph *mirrors[2];
  ty_tensor *const *dependencies;
  int dependency_count;
  const ty_node_def *def; /* the node's name, device and ties; may be null */
} ty_control_extras;

void ty_build_while(ty_scope *scope, const ty_loop_def *loop, const ty_control_extras *extras, ty_tensor **outputs);
int ty_build_cond(ty_scope *scope, ty_tensor *predicate, ty_graph_body *const branches[2], void *context,
                  const ty_control_extras *extras, ty_tensor ***outputs);

/* ---- gradients.c and graph_ops.c ---- */

void ty_while_gradient(const ty_backward *back);
void ty_cond_gradient(const ty_backward *back);
ty_status ty_register_graph_ops(ty_runtime *rt);

/* What two shapes agree on. */
ty_shape ty_common_shape(const ty_shape *a, const ty_shape *b);

#endif
