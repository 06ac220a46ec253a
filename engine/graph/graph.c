/* A graph's life, its list of nodes, and questions about them. */
#include "graph/graph.h"

#include <stdlib.h>

static void release_nodes(ty_graph *graph) {
  ty_graph_truncate(graph, 0);
  for (int i = 0; i < graph->result_count; i++)
    if (graph->results[i]->buffer) ty_tensor_release(graph->results[i]);
  ty_free(graph->nodes);
  ty_free(graph->by_hash);
  ty_free(graph->variables);
  ty_free(graph->recalled.entries);
}

static void destroy(ty_object *object) {
  ty_graph *root = (ty_graph *)object;
  release_nodes(root);
  for (ty_graph *child = root->next_child; child; child = child->next_child) release_nodes(child);
  ty_region_free(&root->memory);
  pthread_mutex_destroy(&root->lock);
  ty_runtime_release(root->runtime);
  ty_free(root);
}

ty_status ty_graph_new(ty_runtime *rt, ty_graph **out) {
  TY_REQUIRE(rt && out);
  ty_graph *graph = ty_allocate(rt, sizeof *graph);
  if (!graph) return TY_OUT_OF_MEMORY;
  *graph = (ty_graph){{1, destroy}, {ty_build_node, NULL}, ty_runtime_retain(rt), graph, .memory.runtime = rt};
  ty_recursive_mutex_init(&graph->lock);
  *out = graph;
  return TY_OK;
}

/* Planning, gradients and saving recurse into children, on the host's stack. */
enum { MAX_NESTING = 32 };

ty_status ty_graph_new_child(ty_graph *parent, ty_graph **out) {
  ty_graph *root = parent->root, *child;
  int nesting = 1;
  for (const ty_graph *outer = parent; outer != root; outer = outer->parent) nesting++;
  if (nesting > MAX_NESTING) return TY_INVALID("loops and branches nest at most %d deep in a graph", MAX_NESTING);
  TY_TAKE(&root->memory, child, 1);
  /* Records count their attributes. This count never reaches zero, and their tensors keep the root alive. */
  *child = (ty_graph){{1, NULL}, {ty_build_node, NULL}, root->runtime, root, parent, .next_child = root->next_child};
  *out = root->next_child = child;
  return TY_OK;
}

ty_graph *ty_graph_retain(ty_graph *graph) {
  if (graph) ty_count_up(&graph->root->object.references);
  return graph;
}

void ty_graph_release(ty_graph *graph) {
  if (graph) ty_object_release(&graph->root->object);
}

/* ---- Consumers. Nodes come and go only at the end of a graph, and so at the end of these lists. ---- */

static ty_node *producer_of(const ty_node *node, int slot) {
  ty_node *producer = ty_node_of(node->record.call.inputs[slot]);
  return producer && producer->graph == node->graph ? producer : NULL;
}

static bool is_last_consumer(const ty_node *producer, const ty_node *node) {
  return producer->consumer_count && producer->consumers[producer->consumer_count - 1] == node;
}

static ty_status reserve_consumer(ty_node *producer) {
  if (producer->consumer_count < producer->consumer_capacity) return TY_OK;
  int capacity = 2 * producer->consumer_capacity + 2;
  ty_node **larger;
  TY_TAKE(&producer->graph->root->memory, larger, capacity);
  for (int i = 0; i < producer->consumer_count; i++) larger[i] = producer->consumers[i];
  producer->consumers = larger;
  producer->consumer_capacity = capacity;
  return TY_OK;
}

static void list_consumer(ty_node *node) {
  for (int slot = 0; slot < node->record.call.input_count; slot++) {
    ty_node *producer = producer_of(node, slot);
    if (producer && !is_last_consumer(producer, node)) producer->consumers[producer->consumer_count++] = node;
  }
}

static void unlist_consumer(const ty_node *node) {
  for (int slot = 0; slot < node->record.call.input_count; slot++) {
    ty_node *producer = producer_of(node, slot);
    if (producer && is_last_consumer(producer, node)) producer->consumer_count--;
  }
}

/* ---- The list of nodes, and the table of their names, in whose chains the newest comes first ---- */

static ty_node **chain_of(const ty_graph *graph, const char *name, size_t length) {
  uint64_t hash = ty_hash_bytes(TY_HASH_START, name, length);
  return &graph->by_hash[hash & (uint64_t)(graph->hash_size - 1)];
}

static ty_node *find(const ty_graph *graph, const char *name, size_t length) {
  ty_node *node = graph->hash_size ? *chain_of(graph, name, length) : NULL;
  while (node && (strncmp(node->name, name, length) != 0 || node->name[length])) node = node->same_hash;
  return node;
}

static void list_name(ty_graph *graph, ty_node *node) {
  ty_node **chain = chain_of(graph, node->name, strlen(node->name));
  node->same_hash = *chain;
  *chain = node;
}

enum { NODES_PER_CHECK = 256 };

ty_status ty_graph_append(ty_graph *graph, ty_node *node) {
  if (++graph->root->nodes_made % NODES_PER_CHECK == 0) TY_TRY(ty_runtime_check(graph->runtime));
  TY_TRY(ty_reserve(graph->runtime, &graph->nodes, (size_t)graph->node_count + 1, sizeof(ty_node *)));
  for (int slot = 0; slot < node->record.call.input_count; slot++)
    if (producer_of(node, slot)) TY_TRY(reserve_consumer(producer_of(node, slot)));
  if (graph->node_count == graph->hash_size) {
    int size = graph->hash_size ? 2 * graph->hash_size : 16;
    TY_TRY(ty_reserve(graph->runtime, &graph->by_hash, (size_t)size, sizeof(ty_node *)));
    memset(graph->by_hash, 0, (size_t)size * sizeof(ty_node *));
    graph->hash_size = size;
    for (int i = 0; i < graph->node_count; i++) list_name(graph, graph->nodes[i]);
  }
  list_name(graph, node);
  list_consumer(node);
  node->index = graph->node_count;
  graph->nodes[graph->node_count++] = node;
  const ty_call *call = &node->record.call;
  for (int slot = 0; slot < call->input_count; slot++)
    if (call->inputs[slot] && call->inputs[slot]->buffer) ty_tensor_retain(call->inputs[slot]);
  for (int i = 0; i < call->op->attr_count; i++)
    if (ty_attr_is_counted(call->op->attrs[i].type)) ty_count_up(&((ty_object *)call->attrs[i].object)->references);
  return TY_OK;
}

void ty_graph_truncate(ty_graph *graph, int node_count) {
  while (graph->node_count > node_count) {
    ty_node *node = graph->nodes[--graph->node_count];
    const ty_call *call = &node->record.call;
    *chain_of(graph, node->name, strlen(node->name)) = node->same_hash;
    unlist_consumer(node);
    node->index = -1;
    for (int slot = 0; slot < call->input_count; slot++)
      if (call->inputs[slot] && call->inputs[slot]->buffer) ty_tensor_release(call->inputs[slot]);
    for (int i = 0; i < call->op->attr_count; i++)
      if (ty_attr_is_counted(call->op->attrs[i].type)) ty_object_release(call->attrs[i].object);
    node->record.call.input_count = 0;
  }
}

/* ---- Questions ---- */

int ty_graph_node_count(ty_graph *graph) {
  if (!graph) return 0;
  pthread_mutex_lock(&graph->root->lock);
  int count = graph->node_count;
  pthread_mutex_unlock(&graph->root->lock);
  return count;
}

ty_node *ty_graph_node_at(ty_graph *graph, int index) {
  if (!graph) return NULL;
  pthread_mutex_lock(&graph->root->lock);
  ty_node *node = index >= 0 && index < graph->node_count ? graph->nodes[index] : NULL;
  pthread_mutex_unlock(&graph->root->lock);
  return node;
}

static ty_node *find_locked(ty_graph *graph, const char *name, size_t length) {
  pthread_mutex_lock(&graph->root->lock);
  ty_node *node = find(graph, name, length);
  pthread_mutex_unlock(&graph->root->lock);
  return node;
}

ty_node *ty_graph_find(ty_graph *graph, const char *name) {
  return graph && name ? find_locked(graph, name, strlen(name)) : NULL;
}

ty_status ty_graph_find_tensor(ty_graph *graph, ty_tensor **out, const char *name) {
  TY_REQUIRE(graph && out && name);
  ty_tensor *tensor = ty_node_output(ty_graph_find(graph, name), 0);
  const char *colon = strrchr(name, ':');
  char *end = NULL;
  long index = colon ? strtol(colon + 1, &end, 10) : 0;
  if (!tensor && colon && colon[1] && !*end && index >= 0 && index < INT32_MAX)
    tensor = ty_node_output(find_locked(graph, name, (size_t)(colon - name)), (int)index);
  if (!tensor) return ty_fail(TY_NOT_FOUND, "the graph has no tensor '%s'", name);
  *out = tensor;
  return TY_OK;
}

ty_node_def ty_node_describe(const ty_node *node) {
  if (!node) return (ty_node_def){0};
  const ty_call *call = &node->record.call;
  return (ty_node_def){
      call->op->name, node->name,          node->device,    call->inputs,         call->input_count, NULL, 0,
      node->controls, node->control_count, node->colocated, node->colocated_count};
}

ty_graph *ty_node_graph(const ty_node *node) { return node ? node->graph->root : NULL; }
bool ty_node_writes(const ty_node *node) { return node && node->writes; }
const ty_call *ty_node_call(const ty_node *node) { return node && node->index >= 0 ? &node->record.call : NULL; }

ty_tensor *ty_node_output(const ty_node *node, int index) {
  return node && index >= 0 && index < node->record.call.output_count ? node->record.outputs[index] : NULL;
}

ty_node *ty_node_next_consumer(const ty_node *node, const ty_node *previous) {
  if (!node) return NULL;
  pthread_mutex_lock(&node->graph->root->lock);
  int low = 0, high = previous ? node->consumer_count : 0;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (node->consumers[middle]->index <= previous->index) low = middle + 1;
    else high = middle;
  }
  ty_node *next = low < node->consumer_count ? node->consumers[low] : NULL;
  pthread_mutex_unlock(&node->graph->root->lock);
  return next;
}

ty_node *ty_tensor_node(const ty_tensor *tensor, int *index) {
  ty_node *node = ty_node_of(tensor);
  if (node && index) *index = ty_as_symbolic(tensor)->index;
  return node;
}
