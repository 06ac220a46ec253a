/* Building loops and branches: first their child graphs, and then the one node that joins them to the parent. */
#include "graph/graph.h"
#include "ops/compose.h"

typedef struct variable_sets {
  ty_map used, written;
} variable_sets;

static ty_status note_variable(ty_graph *child, variable_sets *sets, ty_variable_use use) {
  if (use.is_written) TY_TRY(ty_map_add(child->runtime, &sets->written, use.variable));
  if (ty_map_find(&sets->used, use.variable)) return TY_OK;
  TY_TRY(ty_reserve(child->runtime, &child->variables, (size_t)child->variable_count + 1, sizeof use));
  child->variables[child->variable_count++] = use;
  return ty_map_add(child->runtime, &sets->used, use.variable);
}

/* Gathers up what the child's nodes, and their own children, do to variables and recall. */
static ty_status summarize(ty_graph *child, variable_sets *sets) {
  for (int i = 0; i < child->node_count; i++) {
    const ty_node *node = child->nodes[i];
    const ty_call *call = &node->record.call;
    if (call->op->flags & TY_OP_STATEFUL)
      TY_TRY(note_variable(child, sets, (ty_variable_use){call->attrs[0].object, node->writes}));
    for (int which = 0; which < 2 && ty_node_has_children(node); which++) {
      const ty_graph *inner = ty_node_child(node, which);
      child->has_recalls |= inner->has_recalls;
      for (int k = 0; k < inner->variable_count; k++) TY_TRY(note_variable(child, sets, inner->variables[k]));
    }
  }
  for (int i = 0; i < child->variable_count; i++)
    child->variables[i].is_written = ty_map_find(&sets->written, child->variables[i].variable) != NULL;
  return TY_OK;
}

static ty_status keep_results(ty_graph *child, ty_tensor *const *results, int count) {
  TY_TRY(ty_region_copy(&child->root->memory, &child->results, results, (size_t)count * sizeof(ty_tensor *)));
  for (; child->result_count < count; child->result_count++)
    if (results[child->result_count]->buffer) ty_tensor_retain(results[child->result_count]);
  variable_sets sets = {0};
  ty_status status = summarize(child, &sets);
  ty_free(sets.used.entries);
  ty_free(sets.written.entries);
  return status;
}

/* One element of any dtype, as a bool scalar. */
static ty_tensor *as_test(ty_scope *s, ty_tensor *x) {
  int64_t count = ty_shape_count(ty_tensor_shape(x));
  if (s->status == TY_OK && (!x || (count != 1 && count != TY_UNKNOWN)))
    s->status =
        TY_INVALID("a condition must be one element, not %s", x ? ty_shape_text(&x->layout.shape).chars : "missing");
  if (ty_tensor_shape(x)->rank != 0) x = OP("reshape", x, ty_scope_ints(s, NULL, 0));
  return ty_cast(s, x, TY_BOOL);
}

typedef struct child_def {
  ty_graph_body *body;
  void *context;
  const ty_loop_def *loop; /* null for a branch */
  ty_graph *mirror;
  bool is_condition;
} child_def;

static const ty_shape *declared_shape(const ty_loop_def *loop, int index) {
  return loop->shapes ? &loop->shapes[index] : ty_tensor_shape(loop->initial[index]);
}

static ty_graph *build_child(ty_scope *s, ty_graph *parent, child_def def) {
  int parameter_count = def.loop ? def.loop->count : 0, room = def.loop ? parameter_count : TY_MAX_BRANCH_RESULTS,
      count = 0;
  ty_tensor **parameters = ty_scope_slots(s, parameter_count), **results = ty_scope_slots(s, room);
  ty_graph *child = NULL;
  if (s->status != TY_OK || !ty_scope_check(s, ty_graph_new_child(parent, &child))) return NULL;
  child->mirror = def.mirror;
  ty_graph_enter(child);
  for (int i = 0; i < parameter_count; i++)
    parameters[i] = ty_placeholder(s, NULL, ty_tensor_dtype(def.loop->initial[i]), declared_shape(def.loop, i));
  child->parameter_count = child->node_count;
  if (s->status == TY_OK) def.body(s, def.context, parameters, results);
  if (def.is_condition) results[0] = as_test(s, results[0]);
  /* A number becomes an ordinary tensor, so that it promotes alike whether or not a planner sees through the node. */
  for (; count < (def.is_condition ? 1 : room) && results[count]; count++)
    results[count] =
        ty_graph_resolve(s, child, results[count]->is_number ? OP("clone", results[count]) : results[count]);
  ty_graph_leave(child);
  return s->status == TY_OK && ty_scope_check(s, keep_results(child, results, count)) ? child : NULL;
}

/* The inputs of the node, each listed once but for its own. */
typedef struct input_list {
  ty_scope *scope;
  ty_tensor **tensors;
  int count;
  ty_map listed;
} input_list;

static void append(input_list *list, ty_tensor *tensor) {
  if (list->scope->status == TY_OK &&
      ty_scope_check(list->scope,
                     ty_reserve(list->scope->runtime, &list->tensors, (size_t)list->count + 1, sizeof(ty_tensor *))))
    list->tensors[list->count++] = tensor;
}

static bool is_new(input_list *list, const void *key) {
  return !ty_map_find(&list->listed, key) && list->scope->status == TY_OK &&
         ty_scope_check(list->scope, ty_map_add(list->scope->runtime, &list->listed, key));
}

/* Constants count only if a tape could be watching them. */
static void capture(input_list *list, const ty_graph *child, ty_tensor *tensor) {
  bool is_outer = tensor && (tensor->buffer ? ty_is_float(tensor->layout.dtype) && !tensor->is_number
                                            : ty_node_of(tensor)->graph != child);
  if (is_outer && is_new(list, tensor)) append(list, tensor);
}

static void capture_all(input_list *list, const ty_graph *child) {
  for (int i = 0; i < child->node_count; i++) {
    const ty_node *node = child->nodes[i];
    for (int slot = 0; slot < node->record.call.input_count && node->kind != TY_RECALL_NODE; slot++)
      capture(list, child, node->record.call.inputs[slot]);
  }
  for (int i = 0; i < child->result_count; i++) capture(list, child, child->results[i]);
}

typedef struct joint {
  const char *op;
  ty_graph *children[2];
  ty_tensor *const *own;
  int own_count, output_count; /* not counting the output that says what ran */
} joint;

static ty_tensor **join(ty_scope *s, ty_graph *parent, const joint *j, const ty_control_extras *extras) {
  input_list list = {.scope = s};
  for (int i = 0; i < j->own_count; i++) append(&list, j->own[i]);
  for (int which = 0; which < 2; which++) capture_all(&list, j->children[which]);
  for (int i = 0; i < extras->dependency_count; i++)
    capture(&list, NULL, ty_graph_resolve(s, parent, extras->dependencies[i]));
  int before_variables = list.count;
  for (int which = 0; which < 2; which++) {
    for (int i = 0; i < j->children[which]->variable_count; i++) {
      ty_variable *variable = j->children[which]->variables[i].variable;
      if (is_new(&list, variable)) append(&list, ty_value_in(s, variable));
    }
  }
  ty_attr attrs[] = {
      {.object = j->children[0]}, {.object = j->children[1]}, {.integer = list.count - before_variables}};
  ty_call call = {s->runtime, ty_op_find(s->runtime, j->op), list.tensors,
                  list.count, j->output_count + 1,           .attrs = attrs};
  ty_node *node = NULL;
  if (s->status == TY_OK)
    ty_scope_check(s, ty_graph_add_call(parent->root, &node, &call, extras->def ? extras->def : &(ty_node_def){0}));
  ty_free(list.tensors);
  ty_free(list.listed.entries);
  return node ? node->record.outputs : NULL;
}

static ty_status check_carried(const ty_loop_def *loop, int index, const ty_tensor *value, const char *source) {
  ty_shape shape = *declared_shape(loop, index);
  ty_dtype dtype = ty_tensor_dtype(loop->initial[index]);
  if (value && value->layout.dtype == dtype && ty_shape_merge(&shape, &value->layout.shape)) return TY_OK;
  if (!value) return TY_INVALID("while_loop: %s lacks value %d of %d", source, index + 1, loop->count);
  return TY_INVALID("while_loop: value %d is %s %s, but %s gives %s %s", index + 1, ty_dtype_name(dtype),
                    ty_shape_text(declared_shape(loop, index)).chars, source, ty_dtype_name(value->layout.dtype),
                    ty_shape_text(&value->layout.shape).chars);
}

void ty_build_while(ty_scope *s, const ty_loop_def *loop, const ty_control_extras *extras, ty_tensor **outputs) {
  ty_graph *parent = ty_graph_required(s, "while_loop");
  if (!parent) return;
  int before = parent->node_count;
  for (int i = 0; i < loop->count && s->status == TY_OK; i++)
    s->status = check_carried(loop, i, loop->initial[i], "the start");
  joint j = {"while_loop", .own = loop->initial, .own_count = loop->count, .output_count = loop->count};
  j.children[0] = build_child(s, parent, (child_def){loop->condition, loop->context, loop, extras->mirrors[0], true});
  j.children[1] = build_child(s, parent, (child_def){loop->body, loop->context, loop, extras->mirrors[1], false});
  for (int i = 0; i < loop->count && s->status == TY_OK; i++)
    s->status = check_carried(loop, i, i < j.children[1]->result_count ? j.children[1]->results[i] : NULL, "the body");
  ty_tensor **results = s->status == TY_OK ? join(s, parent, &j, extras) : NULL;
  for (int i = 0; i < loop->count; i++) outputs[i] = results ? results[i] : NULL;
  if (!results) ty_graph_truncate(parent, before);
  ty_scope_adopt(s, ty_tensor_retain(outputs[0]));
}

int ty_build_cond(ty_scope *s, ty_tensor *predicate, ty_graph_body *const branches[2], void *context,
                  const ty_control_extras *extras, ty_tensor ***outputs) {
  ty_graph *parent = ty_graph_required(s, "cond");
  *outputs = NULL;
  if (!parent) return 0;
  int before = parent->node_count;
  predicate = as_test(s, predicate);
  joint j = {"cond", .own = &predicate, .own_count = 1};
  for (int which = 0; which < 2; which++)
    j.children[which] =
        build_child(s, parent, (child_def){branches[which], context, NULL, extras->mirrors[which], false});
  if (s->status == TY_OK) {
    j.output_count = j.children[0]->result_count;
    *outputs = join(s, parent, &j, extras);
  }
  if (*outputs) ty_scope_adopt(s, ty_tensor_retain(**outputs));
  else ty_graph_truncate(parent, before);
  return *outputs ? j.output_count : 0;
}

void ty_while_loop(ty_scope *scope, const ty_loop_def *loop, ty_tensor **outputs) {
  bool is_whole = loop && loop->condition && loop->body && loop->initial && outputs;
  if (!ty_scope_check(scope, !is_whole         ? ty_fail_null(__func__)
                             : loop->count < 1 ? TY_INVALID("while_loop: needs a value")
                                               : TY_OK))
    return;
  if (is_whole) ty_build_while(scope, loop, &(ty_control_extras){0}, outputs);
}

int ty_cond(ty_scope *scope, ty_tensor *predicate, ty_graph_body *if_true, ty_graph_body *if_false, void *context,
            ty_tensor ***outputs) {
  bool is_whole = if_true && if_false && outputs;
  if (!ty_scope_check(scope, is_whole ? TY_OK : ty_fail_null(__func__)) || !is_whole) return 0;
  return ty_build_cond(scope, predicate, (ty_graph_body *[]){if_true, if_false}, context, &(ty_control_extras){0},
                       outputs);
}
