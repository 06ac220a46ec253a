/* A model's graph and the graphs within it: their inputs, initializers and outputs. */
#include "formats/onnx/import/rules.h"

#include <stdlib.h>

static ty_onnx_body body_of(const Onnx__GraphProto *graph) { return (ty_onnx_body){graph->node, graph->n_node}; }

static ty_status bind_result(ty_onnx_frame *frame, const char *name, ty_scope *s, ty_tensor *tensor) {
  ty_status status = ty_onnx_note_lack(frame->importer, s->status);
  if (status == TY_OK) status = ty_onnx_bind(frame, name, tensor);
  else status = ty_fail(status, "'%s': %s", ty_onnx_text(name), ty_error_message());
  ty_scope_close(s, NULL, NULL);
  return status;
}

static ty_status open_graph(ty_onnx_frame *frame, const Onnx__GraphProto *graph) {
  TY_TRY(
      ty_onnx_open_frame(frame, body_of(graph), graph->n_input + graph->n_initializer + graph->n_sparse_initializer));
  for (size_t i = 0; i < graph->n_initializer; i++) {
    ty_scope scope;
    ty_scope_open(&scope, frame->importer->source->stream->rt);
    TY_TRY(bind_result(frame, graph->initializer[i]->name, &scope,
                       ty_onnx_tensor(&scope, frame->importer, graph->initializer[i])));
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__TensorProto *values = graph->sparse_initializer[i]->values;
    TY_TRY(ty_onnx_note_lack(frame->importer, ty_fail(TY_UNIMPLEMENTED, "sparse initializers")));
    TY_TRY(ty_onnx_bind(frame, values ? values->name : NULL, NULL));
  }
  return TY_OK;
}

void ty_onnx_import_child(ty_scope *s, const ty_onnx_node *n, const Onnx__GraphProto *graph, ty_tensor *const *inputs,
                          ty_tensor **results) {
  if (s->status != TY_OK) return;
  ty_onnx_frame frame = *n->frame;
  frame.outer = n->frame;
  frame.depth++;
  s->status = open_graph(&frame, graph);
  for (size_t i = 0; i < graph->n_input && s->status == TY_OK; i++)
    s->status = ty_onnx_bind(&frame, graph->input[i]->name, inputs ? inputs[i] : NULL);
  if (s->status == TY_OK) s->status = ty_onnx_import_nodes(&frame, body_of(graph));
  for (size_t i = 0; results && i < graph->n_output; i++)
    if (!(results[i] = ty_onnx_fetch(s, &frame, graph->output[i]->name))) LACK("%s", ""); /* listed already */
  ty_onnx_close_frame(&frame);
}

/* ---- The two ends of the model ---- */

static const Onnx__TypeProto__Tensor *tensor_type(const Onnx__ValueInfoProto *info) {
  return info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? info->type->tensor_type : NULL;
}

static ty_tensor *placeholder_for(ty_scope *s, const Onnx__ValueInfoProto *info) {
  const Onnx__TypeProto__Tensor *type = tensor_type(info);
  if (!EXPECT(info->type && info->name, "an input needs a name and a type")) return NULL;
  if (!type) return LACK("inputs that are not tensors");
  ty_shape shape = {.rank = TY_UNKNOWN};
  if (type->shape && type->shape->n_dim > TY_MAX_RANK) return LACK("ranks above %d", TY_MAX_RANK);
  if (type->shape) shape.rank = (int)type->shape->n_dim;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[axis];
    bool is_fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE && dim->dim_value >= 0;
    shape.dims[axis] = is_fixed ? dim->dim_value : TY_UNKNOWN;
  }
  return ty_placeholder(s, info->name, ty_onnx_dtype(s, type->elem_type), &shape);
}

/* An input that has an initializer is that constant. */
static ty_status add_inputs(ty_onnx_frame *frame, const Onnx__GraphProto *graph) {
  for (size_t i = 0; i < graph->n_input; i++) {
    if (ty_onnx_find(frame, graph->input[i]->name)) continue;
    ty_scope scope;
    ty_scope_open(&scope, frame->importer->source->stream->rt);
    TY_TRY(bind_result(frame, graph->input[i]->name, &scope, placeholder_for(&scope, graph->input[i])));
  }
  return TY_OK;
}

/* Automatic names end in a number, so they start past any that an output's name ends in. */
static void spare_output_names(ty_graph *graph, const Onnx__GraphProto *proto) {
  for (size_t i = 0; i < proto->n_output; i++) {
    const char *mark = strrchr(ty_onnx_text(proto->output[i]->name), '_');
    long number = mark ? strtol(mark + 1, NULL, 10) : 0;
    if (number >= graph->next_number && number < INT32_MAX / 2) graph->next_number = (int)number + 1;
  }
}

static ty_tensor *named_output(ty_scope *s, const ty_onnx_frame *frame, ty_graph *graph,
                               const Onnx__ValueInfoProto *info) {
  const Onnx__TypeProto__Tensor *type = tensor_type(info);
  ty_tensor *value = ty_onnx_fetch(s, frame, info->name);
  ty_dtype declared = type && type->elem_type ? ty_onnx_dtype(s, type->elem_type) : ty_tensor_dtype(value);
  if (!type && info->type && info->type->value_case) return LACK("outputs that are not tensors");
  if (!value || !EXPECT(declared == ty_tensor_dtype(value), "the output '%s' is declared as %s, but is %s", info->name,
                        ty_dtype_name(declared), ty_dtype_name(ty_tensor_dtype(value))))
    return NULL;
  ty_node *node = ty_graph_find(graph, info->name);
  if (!node)
    s->status = ty_graph_add(graph, &node, &(ty_node_def){"identity", info->name, .inputs = &value, .input_count = 1});
  return ty_node_output(node, 0);
}

static ty_status add_outputs(ty_onnx_frame *frame, ty_loaded_graph *loaded, const Onnx__GraphProto *proto) {
  ty_graph *graph = loaded->file.graph;
  if (!proto->n_output) return TY_DAMAGED("the model has no outputs");
  TY_TRY(ty_reserve(graph->runtime, &loaded->outputs, proto->n_output, sizeof(ty_tensor *)));
  for (size_t i = 0; i < proto->n_output; i++) {
    ty_scope scope;
    ty_scope_open(&scope, graph->runtime);
    loaded->outputs[loaded->file.output_count++] = named_output(&scope, frame, graph, proto->output[i]);
    TY_TRY(ty_onnx_note_lack(frame->importer, ty_scope_close(&scope, NULL, NULL)));
  }
  return TY_OK;
}

/* Lists as many as an error message has room for, and counts the rest. */
static ty_status refuse(const ty_printer *lacks) {
  enum { ROOM = 760 };
  char list[ROOM + 1] = "";
  size_t used = 0;
  int unlisted = 0;
  for (const char *line = lacks->chars + 1, *end; (end = strchr(line, '\n')); line = end + 1) {
    size_t length = (size_t)(end - line);
    if (unlisted || used + length + 2 > ROOM) {
      unlisted++;
      continue;
    }
    if (used) list[used++] = ';', list[used++] = ' ';
    memcpy(list + used, line, length);
    used += length;
  }
  if (unlisted) return ty_fail(TY_UNIMPLEMENTED, "the model needs what Tycho lacks: %s; and %d more", list, unlisted);
  return ty_fail(TY_UNIMPLEMENTED, "the model needs what Tycho lacks: %s", list);
}

static ty_status import_root(ty_onnx_frame *frame, ty_loaded_graph *loaded, const Onnx__ModelProto *model) {
  TY_TRY(open_graph(frame, model->graph));
  if (model->ir_version > TY_ONNX_NEWEST_IR_VERSION)
    TY_TRY(ty_onnx_note_lack(frame->importer, ty_fail(TY_UNIMPLEMENTED, "IR version %" PRId64, model->ir_version)));
  spare_output_names(loaded->file.graph, model->graph);
  TY_TRY(add_inputs(frame, model->graph));
  TY_TRY(ty_onnx_import_nodes(frame, body_of(model->graph)));
  TY_TRY(add_outputs(frame, loaded, model->graph));
  if (frame->importer->lacks.length) return refuse(&frame->importer->lacks);
  return ty_onnx_prune(loaded->file.graph, loaded->outputs, loaded->file.output_count);
}

ty_status ty_onnx_import(ty_loaded_graph *loaded, const Onnx__ModelProto *model, const ty_onnx_source *source) {
  ty_onnx_importer importer = {source, model, .lacks = {.runtime = source->stream->rt}};
  ty_onnx_frame frame = {&importer, .opsets = model->opset_import, .opset_count = model->n_opset_import};
  ty_onnx_sort_functions(model);
  ty_status status = import_root(&frame, loaded, model);
  ty_onnx_close_frame(&frame);
  ty_free(importer.lacks.chars);
  return status == TY_INVALID_ARGUMENT ? TY_DATA_LOSS : status;
}
