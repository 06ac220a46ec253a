/* Copying one graph into another by dispatching its nodes again, so that shapes are inferred anew from mapped inputs.
 */
#include "graph/import.h"

#include "core/text.h"
#include "ops/compose.h"

/* ---- Loops and branches ---- */

/* Building one adds a read of each variable that it uses. In a copy those exist, and new ones could take the names of
 * later nodes. The children's own builders come before this interceptor, so it sees only those reads. */
typedef struct read_reuser {
  ty_interceptor interceptor;
  ty_tensor *const *next, *const *end;
} read_reuser;

static bool is_read_of(const ty_call *call, const void *variable) {
  return call && strcmp(call->op->name, "read") == 0 && call->attrs[0].object == variable;
}

static ty_status reuse_read(ty_interceptor *self, const ty_call *call, const ty_layout *inferred, ty_tensor **outputs) {
  read_reuser *reuser = (read_reuser *)self;
  if (reuser->next == reuser->end || !(call->op->flags & TY_OP_STATEFUL) ||
      !is_read_of(ty_node_call(ty_node_of(*reuser->next++)), call->attrs[0].object))
    return ty_interceptor_pass(self, call, inferred, outputs);
  outputs[0] = ty_tensor_retain(reuser->next[-1]);
  return TY_OK;
}

static ty_node *build_again(ty_scope *s, const ty_control_copy *copy) {
  const ty_node_def *def = copy->def;
  int own_count = (int)ty_max(copy->parameter_count, 1), first_read = def->input_count - copy->variable_count;
  ty_control_extras extras = {{copy->mirrors[0], copy->mirrors[1]}, def->inputs + own_count, 0, def};
  if (copy->mirrors[1]) extras.dependency_count = first_read - own_count;
  ty_tensor **outputs = ty_scope_slots(s, own_count);
  if (s->status != TY_OK) return NULL;
  read_reuser reuser = {{reuse_read, NULL}, def->inputs + first_read, def->inputs + def->input_count};
  ty_interceptor_push(&reuser.interceptor);
  ty_loop_def loop = {copy->bodies[0], copy->bodies[1], copy->context, def->inputs, own_count, copy->shapes};
  if (copy->parameter_count) ty_build_while(s, &loop, &extras, outputs);
  else ty_build_cond(s, def->inputs[0], copy->bodies, copy->context, &extras, &outputs);
  ty_interceptor_remove(&reuser.interceptor);
  return s->status == TY_OK ? ty_node_of(outputs[0]) : NULL;
}

/* A scope of its own, since a branch takes much of one. */
ty_node *ty_copy_control(ty_scope *scope, const ty_control_copy *copy) {
  if (scope->status != TY_OK || !copy->def->inputs) return NULL;
  ty_scope inner;
  ty_scope_open(&inner, scope->runtime);
  ty_node *node = build_again(&inner, copy);
  return ty_scope_check(scope, ty_scope_close(&inner, NULL, NULL)) ? node : NULL;
}

/* ---- Importing ---- */

typedef struct importer {
  ty_graph *graph;
  const ty_import_options *options;
  ty_map copies; /* of tensors, nodes and child graphs */
} importer;

static void *copy_of(const importer *im, const void *original) { return ty_map_get(&im->copies, original); }

static ty_tensor *tensor_for(const importer *im, ty_tensor *original) {
  return original && !original->buffer ? copy_of(im, original) : original;
}

/* The first copy stands, which lets the caller's mappings win. */
static void remember(ty_scope *s, importer *im, const void *original, void *copy) {
  if (s->status == TY_OK && !copy_of(im, original)) s->status = ty_map_put(s->runtime, &im->copies, original, copy);
}

static void copy_node(ty_scope *s, importer *im, const ty_node *node);

typedef struct child_copy {
  importer *importer;
  const ty_node *node;
} child_copy;

static void copy_child(ty_scope *s, const child_copy *job, int which, ty_tensor *const *parameters,
                       ty_tensor **results) {
  const ty_graph *child = ty_node_child(job->node, which);
  remember(s, job->importer, child, ty_graph_required(s, "import"));
  for (int i = 0; i < child->node_count && s->status == TY_OK; i++) {
    if (i >= child->parameter_count) copy_node(s, job->importer, child->nodes[i]);
    else
      remember(s, job->importer, ty_parameter(child, i), parameters[i]),
          remember(s, job->importer, child->nodes[i], ty_node_of(parameters[i]));
  }
  for (int i = 0; i < child->result_count; i++) results[i] = tensor_for(job->importer, child->results[i]);
}

static void copy_first_child(ty_scope *s, void *job, ty_tensor *const *parameters, ty_tensor **results) {
  copy_child(s, job, TY_FIRST_CHILD, parameters, results);
}

static void copy_second_child(ty_scope *s, void *job, ty_tensor *const *parameters, ty_tensor **results) {
  copy_child(s, job, TY_SECOND_CHILD, parameters, results);
}

static ty_node *copy_control(ty_scope *s, importer *im, const ty_node *node, const ty_node_def *def) {
  const ty_graph *body = ty_node_child(node, TY_SECOND_CHILD);
  ty_shape *shapes = ARRAY_OF(ty_shape, body->parameter_count);
  if (s->status != TY_OK) return NULL;
  for (int i = 0; i < body->parameter_count; i++) shapes[i] = ty_parameter(body, i)->layout.shape;
  ty_control_copy copy = {def, {copy_first_child, copy_second_child}, &(child_copy){im, node}, .shapes = shapes};
  for (int which = 0; which < 2; which++) copy.mirrors[which] = copy_of(im, ty_node_child(node, which)->mirror);
  copy.parameter_count = body->parameter_count;
  copy.variable_count = (int)node->record.call.attrs[TY_VARIABLE_COUNT].integer;
  return ty_copy_control(s, &copy);
}

static bool depends_on_import(const importer *im, const ty_node_def *copied) {
  for (int slot = 0; slot < copied->input_count; slot++) {
    ty_tensor *input = copied->inputs[slot]; /* a mapped one does not come from the copy of its node */
    if (ty_node_of(input) && ty_node_of(copy_of(im, input)) == copy_of(im, ty_node_of(input))) return true;
  }
  return copied->control_count > 0;
}

static ty_node *const *copy_ties(ty_scope *s, const importer *im, ty_node *const *nodes, int count) {
  ty_node **copies = ARRAY_OF(ty_node *, count);
  for (int i = 0; copies && i < count; i++) copies[i] = copy_of(im, nodes[i]);
  return copies;
}

static bool has_automatic_name(const ty_node *node) {
  const char *op = node->record.call.op->name, *number = strrchr(node->name, '_');
  return number && (size_t)(number - node->name) == strlen(op) && strncmp(node->name, op, strlen(op)) == 0 &&
         number[1] && !number[1 + strspn(number + 1, "0123456789")];
}

/* Whether its copy takes another name if its own is in use. Inside a child, nodes that are made on the way could take
 * the automatic names. A placeholder that the caller has mapped feeds nothing. */
static bool may_be_renamed(const importer *im, const ty_node *node) {
  return node->graph->parent || (has_automatic_name(node) && !(im->options->prefix && *im->options->prefix)) ||
         (node->kind == TY_PLACEHOLDER_NODE && copy_of(im, node->record.outputs[0]));
}

static void copy_node(ty_scope *s, importer *im, const ty_node *node) {
  ty_call call = node->record.call;
  if (node->kind == TY_RECALL_NODE) { /* using the forward tensor makes a new recall */
    remember(s, im, node->record.outputs[0], tensor_for(im, call.inputs[0]));
    return;
  }
  ty_node_def original = ty_node_describe(node), def = original;
  ty_tensor **inputs = ty_scope_slots(s, call.input_count);
  for (int slot = 0; inputs && slot < call.input_count; slot++) inputs[slot] = tensor_for(im, call.inputs[slot]);
  def.inputs = call.inputs = inputs;
  def.controls = copy_ties(s, im, def.controls, def.control_count);
  def.colocated = copy_ties(s, im, def.colocated, def.colocated_count);
  if (!def.device) def.device = im->options->device;
  bool is_outermost = !node->graph->parent;
  if (is_outermost && !depends_on_import(im, &original))
    def.controls = im->options->controls, def.control_count = im->options->control_count;
  ty_printer name = {.runtime = s->runtime};
  if (is_outermost && im->options->prefix && *im->options->prefix) ty_print(&name, "%s/", im->options->prefix);
  ty_print(&name, "%s", node->name);
  def.name = may_be_renamed(im, node) && ty_graph_find(ty_graph_required(s, "import"), name.chars) ? NULL : name.chars;

  ty_node *copy = NULL;
  call.runtime = s->runtime;
  call.op = ty_op_find(s->runtime, call.op->name);
  if (ty_scope_check(s, name.status) && ty_node_has_children(node)) copy = copy_control(s, im, node, &def);
  else if (s->status == TY_OK) s->status = ty_graph_add_call(im->graph, &copy, &call, &def);
  ty_free(name.chars);
  remember(s, im, node, copy);
  for (int i = 0; i < call.output_count; i++) remember(s, im, node->record.outputs[i], ty_node_output(copy, i));
}

static ty_status map_input(ty_scope *s, importer *im, ty_graph *source, ty_mapping mapping) {
  ty_tensor *original;
  TY_REQUIRE(mapping.tensor);
  TY_TRY(ty_graph_find_tensor(source, &original, mapping.name));
  ty_shape shape = original->layout.shape;
  if (mapping.tensor->layout.dtype != original->layout.dtype || !ty_shape_merge(&shape, &mapping.tensor->layout.shape))
    return TY_INVALID("'%s' is %s %s, and cannot be replaced by %s %s", mapping.name,
                      ty_dtype_name(original->layout.dtype), ty_shape_text(&original->layout.shape).chars,
                      ty_dtype_name(mapping.tensor->layout.dtype), ty_shape_text(&mapping.tensor->layout.shape).chars);
  remember(s, im, original, ty_graph_resolve(s, ty_graph_required(s, "import"), mapping.tensor));
  return TY_OK;
}

ty_status ty_graph_import(ty_graph *graph, ty_tensor **outputs, ty_graph *source, const ty_import_options *options) {
  importer im = {graph, options ? options : &(ty_import_options){0}, {0}};
  options = im.options;
  TY_REQUIRE(source && (options->inputs || options->input_count <= 0) &&
             ((options->outputs && outputs) || options->output_count <= 0));
  TY_TRY(ty_graph_begin(graph));
  ty_scope scope, *s = &scope;
  ty_scope_open(s, graph->runtime);
  ty_graph *open = ty_graph_required(s, "import");
  int before = open->node_count, count = ty_graph_node_count(source);
  ty_tensor **wanted = ty_scope_slots(s, options->output_count);
  for (int i = 0; i < options->output_count && s->status == TY_OK; i++)
    s->status = ty_graph_find_tensor(source, &wanted[i], options->outputs[i]);
  for (int i = 0; i < options->input_count && s->status == TY_OK; i++)
    ty_scope_check(s, map_input(s, &im, source, options->inputs[i]));
  for (int i = 0; i < count && s->status == TY_OK; i++) copy_node(s, &im, ty_graph_node_at(source, i));
  for (int i = 0; i < options->output_count && s->status == TY_OK; i++) {
    ty_tensor *copy = copy_of(&im, wanted[i]);
    wanted[i] = copy->buffer ? ty_apply(s, "identity", TY_IN(copy), TY_NONE) : copy;
  }
  for (int i = 0; i < options->output_count && s->status == TY_OK; i++) outputs[i] = wanted[i];
  ty_status status = ty_scope_close(s, NULL, NULL);
  if (status != TY_OK) ty_graph_truncate(open, before);
  ty_graph_end(graph);
  ty_free(im.copies.entries);
  return ty_fail_within(status, "import");
}
