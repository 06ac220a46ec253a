/* Builds a graph from its description. Every node is added as a program would add it, and so is checked in full. */
#include "formats/onnx/onnx.h"
#include "formats/onnx/onnx_scanner.h"
#include "graph/import.h"

#include <stdlib.h>

/* What a line stands for; at most one is set. A constant belongs to the scope, and a variable to the line. */
typedef struct line {
  ty_tensor *constant;
  ty_variable *variable;
  ty_node *node;
  ty_graph *child; /* once it is complete */
} line;

typedef struct rebuilder {
  ty_scanner in;
  ty_graph *graph;
  const ty_stream *file;
  Onnx__TensorProto **initializers; /* sorted by name */
  size_t initializer_count;
  ty_gradient *lost_rule;
  line *lines; /* from 1; line 0 stands for nothing */
  int line_number, line_count, depth;
} rebuilder;

static bool is_sound(const rebuilder *r) { return r->in.scope->status == TY_OK; }
static bool check(const rebuilder *r, ty_status status) { return ty_scope_check(r->in.scope, status); }

/* ---- References ---- */

static const line *scan_line(rebuilder *r) { return &r->lines[ty_scan_integer(&r->in, 0, r->line_number)]; }

/* How many items the list that is next has. */
static int count_items(const rebuilder *r) {
  int spaces = 0;
  for (const char *c = r->in.next; is_sound(r) && *c && *c != ']' && *c != '\n'; c++) spaces += *c == ' ';
  return (int)ty_max(spaces - 2, 0);
}

static ty_tensor **scan_tensors(rebuilder *r, int *count) {
  ty_tensor **tensors = ty_scope_slots(r->in.scope, *count = count_items(r));
  ty_scan(&r->in, " [");
  for (int i = 0; i < *count && is_sound(r); i++) {
    const line *source = scan_line(r);
    int index = ty_scan_if(&r->in, ":") ? (int)ty_scan_digits(&r->in, 0, INT32_MAX) : 0;
    tensors[i] = source->node ? ty_node_output(source->node, index) : source->constant;
    ty_scan_require(&r->in, tensors[i] || source == r->lines, "the line of a tensor");
  }
  ty_scan(&r->in, " ]");
  return tensors;
}

static ty_node *const *scan_nodes(rebuilder *r, int *count) {
  ty_node **nodes = (ty_node **)ty_scope_slots(r->in.scope, *count = count_items(r));
  ty_scan(&r->in, " [");
  for (int i = 0; i < *count && is_sound(r); i++) nodes[i] = scan_line(r)->node;
  ty_scan(&r->in, " ]");
  return nodes;
}

/* ---- Constants and variables ---- */

static int compare_names(const void *a, const void *b) {
  const char *first = (*(Onnx__TensorProto *const *)a)->name, *second = (*(Onnx__TensorProto *const *)b)->name;
  return strcmp(first ? first : "", second ? second : "");
}

static ty_status find_data(const rebuilder *r, ty_stream *out, const char *name, const ty_stored *stored) {
  Onnx__TensorProto *key = &(Onnx__TensorProto){.name = (char *)name};
  Onnx__TensorProto **found = bsearch(&key, r->initializers, r->initializer_count, sizeof key, compare_names);
  if (!found) return TY_DAMAGED("there is no initializer '%s'", name);
  const Onnx__TensorProto *proto = *found;
  uint64_t size;
  *out = ty_onnx_raw_data(r->file, proto, &size);
  bool fits = proto->data_type == ty_onnx_data_type(stored->dtype) && proto->n_dims == (size_t)stored->shape.rank &&
              size == ty_size_of(stored->dtype, &stored->shape);
  for (size_t axis = 0; fits && axis < proto->n_dims; axis++) fits = proto->dims[axis] == stored->shape.dims[axis];
  if (!fits)
    return TY_DAMAGED("the initializer '%s' is not the raw data of %s %s", name, ty_dtype_name(stored->dtype),
                      ty_shape_text(&stored->shape).chars);
  return TY_OK;
}

static ty_tensor *scan_constant(rebuilder *r) {
  ty_stored stored = {.dtype = ty_scan_dtype(&r->in)};
  stored.shape = ty_scan_shape(&r->in);
  if (!ty_scan_require(&r->in, stored.dtype != TY_NO_DTYPE, "a dtype") || !check(r, ty_shape_check(&stored.shape)))
    return NULL;
  uint64_t few[16];
  size_t size = ty_size_of(stored.dtype, &stored.shape);
  ty_stream data = ty_stream_of_bytes(r->graph->runtime, few, size);
  if (size <= sizeof few && strncmp(r->in.next, " #", 2) == 0) {
    ty_scan_bytes(&r->in, few, size);
  } else {
    const char *name = ty_scan_text(&r->in);
    if (is_sound(r)) check(r, find_data(r, &data, name, &stored));
  }
  ty_reader reader = ty_reader_from_position(&data);
  ty_tensor *tensor = NULL;
  if (is_sound(r)) check(r, ty_read_tensor(&reader, &tensor, &stored));
  return ty_scope_adopt(r->in.scope, tensor);
}

static ty_tensor *scan_number(rebuilder *r) {
  const ty_tensor *plain = scan_constant(r);
  if (!plain || !ty_scan_require(&r->in, plain->layout.shape.rank == 0, "a scalar")) return NULL;
  return ty_scope_number(r->in.scope, ty_number_load(plain->layout.dtype, plain->layout.data));
}

/* It stays on the CPU if the runtime lacks its device. */
static ty_variable *scan_variable(rebuilder *r) {
  ty_runtime *rt = r->graph->runtime;
  ty_tensor *value = scan_constant(r);
  const char *name = ty_scan_text(&r->in);
  ty_variable *variable = NULL;
  ty_device *device;
  ty_interceptor *builder = ty_interceptor_swap(NULL);
  if (is_sound(r) && check(r, ty_variable_new(rt, &variable, value)) && ty_device_find(rt, &device, name) == TY_OK)
    check(r, ty_variable_move(rt, variable, device, TY_NO_DTYPE));
  ty_interceptor_swap(builder);
  return variable;
}

/* ---- Nodes ---- */

static void refuse_gradient(void *context, const ty_backward *back) {
  (void)context;
  ty_scope_check(back->scope, ty_fail(TY_FAILED_PRECONDITION, "a custom gradient's rule is code, and was not saved"));
}

static ty_option scan_attribute(rebuilder *r, const ty_op *op) {
  ty_option option = {.name = ty_scan_text(&r->in)};
  ty_attr *value = &option.value;
  int index = 0;
  while (index < op->attr_count && strcmp(op->attrs[index].name, option.name) != 0) index++;
  if (!ty_scan_require(&r->in, index < op->attr_count, "an attribute of the op")) return option;
  switch (option.type = op->attrs[index].type) {
  case TY_ATTR_REAL: ty_scan_bytes(&r->in, &value->real, sizeof value->real); break;
  case TY_ATTR_DTYPE: value->integer = ty_scan_dtype(&r->in); break;
  case TY_ATTR_CHOICE:
  case TY_ATTR_TEXT: option.type = TY_ATTR_TEXT, value->text = ty_scan_text(&r->in); break;
  case TY_ATTR_INTS:
  case TY_ATTR_AXES: value->list = ty_scan_ints(&r->in); break;
  case TY_ATTR_VARIABLE: value->object = scan_line(r)->variable; break;
  case TY_ATTR_GRADIENT: value->object = r->lost_rule; break;
  case TY_ATTR_GRAPH:
  case TY_ATTR_PROGRAM: ty_scan_require(&r->in, false, "an attribute that a file can hold"); break;
  default: value->integer = ty_scan_integer(&r->in, INT64_MIN, INT64_MAX);
  }
  return option;
}

static ty_node *add_plain(rebuilder *r, const ty_node_def *def, ty_call *call) {
  const ty_op *op = ty_op_find(call->runtime, def->op);
  if (!op)
    check(r, ty_fail(
                 TY_UNIMPLEMENTED,
                 "there is no op '%s' in this runtime; first load the op library that defines it, such as tycho.linalg",
                 def->op));
  ty_option options[TY_MAX_ATTRS];
  ty_attr attrs[TY_MAX_ATTRS];
  ty_tensor *padded[TY_FEW];
  ty_node *node = NULL;
  int count = 0;
  while (op && is_sound(r) && *r->in.next == ' ' && count < TY_MAX_ATTRS) options[count++] = scan_attribute(r, op);
  ty_call described = *call;
  if (is_sound(r) && check(r, ty_call_describe(&described, def->op, options, count, attrs, padded)))
    check(r, ty_graph_add_call(r->graph, &node, &described, def));
  return node;
}

/* Using a tensor of the forward graph is what makes a recall. */
static ty_node *add_recall(rebuilder *r, const ty_node_def *def) {
  ty_scope *s = r->in.scope;
  if (!ty_scan_require(&r->in, def->input_count == 1 && def->inputs[0], "one input")) return NULL;
  return ty_node_of(ty_graph_resolve(s, ty_graph_required(s, "recall"), def->inputs[0]));
}

static ty_tensor **read_lines(rebuilder *r, int *result_count);

static line *next_line(rebuilder *r) {
  if (is_sound(r)) check(r, ty_runtime_check(r->graph->runtime));
  if (r->line_number) ty_scan(&r->in, "\n");
  return &r->lines[r->line_number += is_sound(r)];
}

static void read_child_lines(rebuilder *r, ty_tensor *const *parameters, ty_tensor **results) {
  ty_graph *child = ty_graph_required(r->in.scope, "load");
  line *own = next_line(r);
  ty_scan(&r->in, "child");
  if (!child || !ty_scan_require(&r->in, ++r->depth <= TY_ONNX_MAX_NESTING, "less nesting")) return;
  for (int i = 0; i < child->parameter_count && is_sound(r); i++) {
    next_line(r)->node = ty_node_of(parameters[i]);
    ty_scan(&r->in, "parameter");
  }
  int count, room = child->parameter_count ? child->parameter_count : TY_MAX_BRANCH_RESULTS;
  ty_tensor **listed = read_lines(r, &count);
  for (int i = 0; i < count && ty_scan_require(&r->in, count <= room, "fewer results"); i++) results[i] = listed[i];
  own->child = child;
  r->depth--;
}

static void read_child(ty_scope *s, void *context, ty_tensor *const *parameters, ty_tensor **results) {
  rebuilder *r = context;
  read_child_lines(r, parameters, results);
  ty_scope_check(s, r->in.scope->status);
}

static ty_node *add_control(rebuilder *r, const ty_node_def *def, bool is_loop) {
  ty_control_copy copy = {def, {read_child, read_child}, .context = r};
  if (!ty_scan_require(&r->in, def->input_count > 0, "an input")) return NULL;
  for (int slot = 0; slot < def->input_count; slot++) ty_scan_require(&r->in, def->inputs[slot], "a tensor");
  copy.variable_count = (int)ty_scan_integer(&r->in, 0, def->input_count - 1);
  copy.parameter_count = (int)ty_scan_integer(&r->in, is_loop, is_loop ? def->input_count - copy.variable_count : 0);
  for (int which = 0; which < 2; which++) copy.mirrors[which] = scan_line(r)->child;
  ty_shape *shapes = ty_region_take(r->in.memory, (size_t)copy.parameter_count * sizeof *shapes);
  if (!check(r, shapes ? TY_OK : TY_OUT_OF_MEMORY) || !shapes) return NULL;
  for (int i = 0; i < copy.parameter_count; i++) shapes[i] = ty_scan_shape(&r->in);
  copy.shapes = shapes;
  return ty_copy_control(r->in.scope, &copy);
}

static ty_node *scan_node(rebuilder *r) {
  ty_node_def def = {.op = ty_scan_text(&r->in)};
  def.name = ty_scan_text(&r->in);
  def.device = ty_scan_text(&r->in);
  if (!*def.device) def.device = NULL;
  def.inputs = scan_tensors(r, &def.input_count);
  def.controls = scan_nodes(r, &def.control_count);
  def.colocated = scan_nodes(r, &def.colocated_count);
  ty_call call = {r->graph->runtime, .inputs = def.inputs, .input_count = def.input_count};
  call.output_count = (int)ty_scan_integer(&r->in, 0, ty_max(def.input_count, TY_MAX_BRANCH_RESULTS) + 1);
  call.first_axis = (int)ty_scan_integer(&r->in, 0, 1);
  if (!is_sound(r)) return NULL;
  bool is_loop = strcmp(def.op, "while_loop") == 0;
  if (is_loop || strcmp(def.op, "cond") == 0) return add_control(r, &def, is_loop);
  return strcmp(def.op, "recall") == 0 ? add_recall(r, &def) : add_plain(r, &def, &call);
}

/* Reads to the end of a graph, and gives its results. */
static ty_tensor **read_lines(rebuilder *r, int *result_count) {
  for (line *own = next_line(r); is_sound(r) && !ty_scan_if(&r->in, "end"); own = next_line(r)) {
    if (ty_scan_if(&r->in, "node")) own->node = scan_node(r);
    else if (ty_scan_if(&r->in, "constant")) own->constant = scan_constant(r);
    else if (ty_scan_if(&r->in, "number")) own->constant = scan_number(r);
    else if (ty_scan_if(&r->in, "variable")) own->variable = scan_variable(r);
    else if (ty_scan_require(&r->in, ty_scan_if(&r->in, "random_state"), "a known kind of line"))
      own->variable = ty_variable_retain(ty_runtime_random_state(r->graph->runtime));
  }
  return scan_tensors(r, result_count);
}

static ty_status read_graph(rebuilder *r, ty_loaded_graph *loaded, const Onnx__GraphProto *proto) {
  for (const char *c = r->in.next; *c; c++) r->line_count += *c == '\n';
  TY_TAKE(r->in.memory, r->lines, r->line_count + 2L);
  TY_TAKE(r->in.memory, r->initializers, proto->n_initializer);
  for (size_t i = 0; i < proto->n_initializer; i++) r->initializers[r->initializer_count++] = proto->initializer[i];
  qsort(r->initializers, r->initializer_count, sizeof *r->initializers, compare_names);
  TY_TRY(ty_gradient_new(r->graph->runtime, &r->lost_rule, refuse_gradient, NULL, NULL));

  int count;
  ty_tensor **outputs = read_lines(r, &count);
  ty_scan_require(&r->in, strcmp(r->in.next, "\n") == 0, "the end");
  for (int i = 0; i < count && is_sound(r); i++)
    ty_scan_require(&r->in, ty_node_of(outputs[i]) && ty_node_of(outputs[i])->graph == r->graph,
                    "a tensor of the graph");
  ty_status status = r->in.scope->status;
  if (status == TY_CANCELLED || status == TY_DEADLINE_EXCEEDED) return status;
  if (status != TY_OK)
    return ty_fail(status == TY_OUT_OF_MEMORY || status == TY_UNIMPLEMENTED ? status : TY_DATA_LOSS,
                   "line %d of the description: %s", r->line_number, ty_error_message());
  TY_TRY(ty_reserve(r->graph->runtime, &loaded->outputs, (size_t)count, sizeof *outputs));
  for (int i = 0; i < count; i++) loaded->outputs[loaded->file.output_count++] = outputs[i];
  return TY_OK;
}

ty_status ty_onnx_rebuild(ty_loaded_graph *loaded, const Onnx__GraphProto *proto, const ty_stream *file,
                          const char *description) {
  ty_graph *graph = loaded->file.graph;
  ty_region memory = {.runtime = graph->runtime};
  ty_scope scope;
  ty_scope_open(&scope, graph->runtime);
  rebuilder r = {{&scope, &memory, description}, .graph = graph, .file = file};
  ty_status status = read_graph(&r, loaded, proto);
  for (int i = 1; i <= r.line_number; i++) ty_variable_release(r.lines[i].variable);
  ty_gradient_release(r.lost_rule);
  ty_scope_close(&scope, NULL, NULL);
  ty_region_free(&memory);
  return status;
}
