/* What importing a graph shares with loading one. */
#ifndef TY_GRAPH_IMPORT_H
#define TY_GRAPH_IMPORT_H

#include "graph/graph.h"

/* A loop or branch that has been built before. */
typedef struct ty_control_copy {
  const ty_node_def *def; /* with all of the inputs that graph.h lists */
  ty_graph_body *bodies[2];
  void *context;
  ty_graph *mirrors[2];
  const ty_shape *shapes;
  int parameter_count; /* 0 for a branch */
  int variable_count;
} ty_control_copy;

/* Builds it again in the graph being built, on the reads of its variables that are among its inputs. */
ty_node *ty_copy_control(ty_scope *scope, const ty_control_copy *copy);

#endif
