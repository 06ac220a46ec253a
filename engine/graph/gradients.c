/* Gradients of a graph, from the op table's own rules. The gradient of a loop is a loop that runs as often, and that of
 * a branch is a branch; what their rules need from the way forward they recall. */
#include "graph/graph.h"
#include "ops/compose.h"

/* ---- The walk ---- */

/* A composite with no rule is computed again as its parts, under a tape. */
static void rule_by_parts(const ty_backward *back) {
  ty_scope *s = back->scope;
  ty_call call = *back->call;
  ty_tensor **inputs = ty_scope_slots(s, call.input_count), **found = ty_scope_slots(s, call.input_count),
            *result = NULL;
  if (!inputs) return;
  for (int slot = 0; slot < call.input_count; slot++)
    inputs[slot] = back->wanted[slot] ? OP("identity", call.inputs[slot]) : call.inputs[slot];
  call.inputs = inputs;
  ty_tape *tape = NULL;
  int count = 0;
  if (s->status != TY_OK || !ty_scope_check(s, ty_tape_begin(s->runtime, &tape))) return;
  for (int slot = 0; slot < call.input_count; slot++)
    if (back->wanted[slot] && s->status == TY_OK) count += ty_scope_check(s, ty_tape_watch(tape, inputs[slot]));
  call.op = ty_op_find(s->runtime, call.op->name);
  ty_scope_dispatch(s, &call, &result);
  if (result && ty_scope_check(s, ty_tape_gradients(tape, found, count, result, back->seeds[0])))
    for (int slot = 0; slot < call.input_count; slot++)
      if (back->wanted[slot]) back->gradients[slot] = ty_scope_adopt(s, *found++);
  ty_tape_release(tape);
}

static ty_status node_backward(const ty_node *node, ty_map *gradients) {
  ty_record record = node->record;
  ty_op with_rule = *record.call.op;
  if (!with_rule.gradient && with_rule.decompose && with_rule.output_count == 1) {
    with_rule.gradient = rule_by_parts;
    record.call.op = &with_rule;
  }
  ty_status status = ty_record_backward(&record, gradients);
  return status == TY_OK ? TY_OK : ty_fail(status, "node '%s': %s", node->name, ty_error_message());
}

typedef struct walk {
  const ty_graph *graph;
  ty_tensor *const *results, *const *seeds; /* a null seed is zero */
  int result_count;
  const ty_source *sources;
  int source_count;
  ty_map gradients, found; /* the second has the sources whose producers have been passed */
} walk;

static ty_status track(ty_runtime *rt, walk *w, int node_count) {
  for (int i = 0; i < w->source_count; i++) {
    TY_TRY(ty_map_add(rt, &w->gradients, ty_source_key(w->sources[i])));
    TY_TRY(ty_map_add(rt, &w->found, ty_source_key(w->sources[i])));
  }
  for (int i = 0; i < node_count; i++) {
    const ty_record *record = &w->graph->nodes[i]->record;
    for (int k = 0; k < record->call.output_count; k++)
      if (ty_is_float(record->outputs[k]->layout.dtype) && ty_call_reads_tracked(&record->call, &w->gradients))
        TY_TRY(ty_map_add(rt, &w->gradients, record->outputs[k]));
  }
  return TY_OK;
}

/* Gives null where there is no dependence. */
static void walk_back(ty_scope *s, walk w, ty_tensor **gradients) {
  int node_count = w.graph->node_count;
  if (s->status == TY_OK) s->status = track(s->runtime, &w, node_count);
  for (int i = 0; i < w.result_count && s->status == TY_OK; i++)
    if (w.seeds[i] && ty_map_find(&w.gradients, w.results[i]))
      ty_gradient_add(s, &w.gradients, w.results[i], w.results[i], w.seeds[i]);
  for (int i = node_count - 1; i >= 0 && s->status == TY_OK; i--) {
    const ty_node *node = w.graph->nodes[i];
    if (!ty_call_reads_tracked(&node->record.call, &w.gradients)) continue;
    for (int k = 0; k < node->record.call.output_count; k++) {
      ty_map_entry *source = ty_map_find(&w.found, node->record.outputs[k]);
      if (source) source->value = ty_scope_adopt(s, ty_tensor_retain(ty_map_get(&w.gradients, source->key)));
    }
    if (s->status == TY_OK) s->status = node_backward(node, &w.gradients);
  }
  for (int i = 0; i < w.source_count && s->status == TY_OK; i++) {
    ty_tensor *passed = ty_map_get(&w.found, ty_source_key(w.sources[i]));
    gradients[i] =
        passed ? passed : ty_scope_adopt(s, ty_tensor_retain(ty_map_get(&w.gradients, ty_source_key(w.sources[i]))));
  }
  for (size_t i = 0; i < w.gradients.capacity; i++) ty_tensor_release(w.gradients.entries[i].value);
  ty_free(w.gradients.entries);
  ty_free(w.found.entries);
}

static ty_status check_float(const char *what, ty_dtype dtype) {
  if (dtype == TY_NO_DTYPE) return ty_fail_null("ty_graph_gradients");
  return ty_is_float(dtype) ? TY_OK : TY_INVALID("gradients: %s must be float, not %s", what, ty_dtype_name(dtype));
}

void ty_graph_gradients(ty_scope *s, ty_tensor *const *results, ty_tensor *const *seeds, int result_count,
                        const ty_source *sources, int source_count, ty_tensor **gradients) {
  ty_graph *graph = ty_graph_required(s, "gradients");
  ty_tensor **planted = ty_scope_slots(s, result_count);
  bool is_whole = results && sources && gradients;
  if (!graph || !ty_scope_check(s, is_whole ? TY_OK : ty_fail_null(__func__)) || !is_whole) return;
  int before = graph->node_count;
  for (int i = 0; i < source_count && s->status == TY_OK; i++) {
    s->status = check_float("a source", sources[i].tensor ? ty_tensor_dtype(sources[i].tensor)
                                                          : ty_variable_dtype(sources[i].variable));
    if (sources[i].tensor) ty_graph_resolve(s, graph, sources[i].tensor);
  }
  for (int i = 0; i < result_count && s->status == TY_OK; i++) {
    s->status = check_float("a result", ty_tensor_dtype(results[i]));
    planted[i] = ty_seed_for(s, results[i], seeds ? seeds[i] : NULL);
    if (s->status == TY_OK && (!ty_node_of(results[i]) || ty_node_of(results[i])->graph != graph))
      s->status =
          TY_INVALID("gradients: a result must be a tensor of the graph, or of the loop or branch, being built");
  }
  walk_back(s, (walk){graph, results, planted, result_count, sources, source_count, {0}, {0}}, gradients);
  for (int i = 0; i < source_count && s->status == TY_OK; i++)
    if (!gradients[i]) gradients[i] = ty_zeros_for(s, sources[i]);
  if (s->status != TY_OK) ty_graph_truncate(graph, before);
}

/* ---- Loops and branches ---- */

/* The sources within a child: for a loop its float parameters, and then the wanted outer tensors and variables. */
typedef struct control_gradient {
  const ty_backward *back;
  ty_source *sources;
  int *slots; /* the input of the node that each source answers to */
  int parameter_count, count;
} control_gradient;

static ty_graph *child_of(const ty_backward *back, int which) { return back->call->attrs[which].object; }

static bool list_sources(const ty_backward *back, control_gradient *g) {
  ty_scope *s = back->scope;
  const ty_call *call = back->call;
  if (child_of(back, 0)->has_recalls || child_of(back, 1)->has_recalls)
    ty_scope_check(
        s, ty_fail(TY_UNIMPLEMENTED, "the gradient of a loop or a branch has no gradient of its own in a graph"));
  *g = (control_gradient){back, ARRAY_OF(ty_source, call->input_count), ARRAY_OF(int, call->input_count), 0, 0};
  const ty_graph *body = child_of(back, TY_SECOND_CHILD);
  int first_variable = call->input_count - (int)call->attrs[TY_VARIABLE_COUNT].integer;
  for (int slot = 0; slot < call->input_count && s->status == TY_OK; slot++) {
    ty_tensor *input = call->inputs[slot];
    bool is_parameter = slot < body->parameter_count;
    if (is_parameter ? !ty_is_float(input->layout.dtype) : !back->wanted[slot]) continue;
    if (slot >= first_variable) g->sources[g->count].variable = ty_node_of(input)->record.call.attrs[0].object;
    else g->sources[g->count].tensor = is_parameter ? ty_parameter(body, slot) : input;
    g->slots[g->count++] = slot;
    g->parameter_count += is_parameter;
  }
  return s->status == TY_OK;
}

/* The values of the backward loop are the count of iterations left, and then one gradient for each source. */
static void has_iterations_left(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  (void)context;
  results[0] = OP("gt", values[0], WHOLE(0));
}

static void step_back(ty_scope *s, void *context, ty_tensor *const *values, ty_tensor **results) {
  const control_gradient *g = context;
  const ty_graph *body = child_of(g->back, TY_SECOND_CHILD);
  ty_tensor **seeds = ty_scope_slots(s, body->result_count);
  for (int i = 0; seeds && i < g->parameter_count; i++) seeds[g->slots[i]] = values[1 + i];
  walk_back(s, (walk){body, body->results, seeds, body->result_count, g->sources, g->count, {0}, {0}}, results + 1);
  results[0] = SUB(values[0], WHOLE(1));
  for (int i = 0; i < g->count; i++) {
    ty_tensor **gradient = &results[1 + i];
    if (i >= g->parameter_count) *gradient = *gradient ? ADD(values[1 + i], *gradient) : values[1 + i];
    else if (!*gradient) *gradient = ty_zeros_for(s, g->sources[i]);
  }
}

void ty_while_gradient(const ty_backward *back) {
  ty_scope *s = back->scope;
  control_gradient g;
  if (!list_sources(back, &g)) return;
  ty_tensor **values = ty_scope_slots(s, g.count + 1), **outputs = ty_scope_slots(s, g.count + 1);
  ty_shape *shapes = ARRAY_OF(ty_shape, g.count + 1);
  if (s->status != TY_OK) return;
  values[0] = back->outputs[back->call->output_count - 1];
  for (int i = 0; i < g.count; i++) {
    ty_tensor *like = i < g.parameter_count ? back->outputs[g.slots[i]] : back->call->inputs[g.slots[i]];
    values[1 + i] = i < g.parameter_count && back->seeds[g.slots[i]] ? back->seeds[g.slots[i]] : OP("zeros_like", like);
    shapes[1 + i] = like->layout.shape;
  }
  ty_control_extras extras = {
      {NULL, child_of(back, TY_SECOND_CHILD)}, back->call->inputs, back->call->input_count, NULL};
  ty_build_while(s, &(ty_loop_def){has_iterations_left, step_back, &g, values, g.count + 1, shapes}, &extras, outputs);
  for (int i = 0; i < g.count; i++) back->gradients[g.slots[i]] = outputs[1 + i];
}

static void branch_back(ty_scope *s, const control_gradient *g, const ty_graph *branch, ty_tensor **results) {
  walk_back(s, (walk){branch, branch->results, g->back->seeds, branch->result_count, g->sources, g->count, {0}, {0}},
            results);
  for (int i = 0; i < g->count; i++)
    if (!results[i]) results[i] = ty_zeros_for(s, g->sources[i]);
}

static void true_branch_back(ty_scope *s, void *context, ty_tensor *const *none, ty_tensor **results) {
  (void)none;
  branch_back(s, context, child_of(((control_gradient *)context)->back, TY_FIRST_CHILD), results);
}

static void false_branch_back(ty_scope *s, void *context, ty_tensor *const *none, ty_tensor **results) {
  (void)none;
  branch_back(s, context, child_of(((control_gradient *)context)->back, TY_SECOND_CHILD), results);
}

void ty_cond_gradient(const ty_backward *back) {
  control_gradient g;
  if (!list_sources(back, &g)) return;
  if (g.count > TY_MAX_BRANCH_RESULTS) {
    ty_scope_check(back->scope,
                   TY_INVALID("a branch may use at most %d tensors that have gradients", TY_MAX_BRANCH_RESULTS));
    return;
  }
  ty_tensor **outputs;
  ty_control_extras extras = {
      {child_of(back, 0), child_of(back, 1)}, back->call->inputs, back->call->input_count, NULL};
  int count = ty_build_cond(back->scope, back->outputs[back->call->output_count - 1],
                            (ty_graph_body *[]){true_branch_back, false_branch_back}, &g, &extras, &outputs);
  for (int i = 0; i < count; i++) back->gradients[g.slots[i]] = outputs[i];
}
