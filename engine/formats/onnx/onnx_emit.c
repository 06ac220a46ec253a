/* Building ONNX messages. They live in the writer's region and point to text and tensors that outlast it. */
#include "formats/onnx/onnx_writer.h"

#include <stdio.h>

void *ty_onnx_keep(ty_onnx_writer *w, const void *bytes, size_t size) {
  void *kept = ty_onnx_is_sound(w) ? ty_region_take(&w->memory, size) : NULL;
  ty_scope_check(&w->scope, kept ? TY_OK : TY_OUT_OF_MEMORY);
  return kept && bytes ? memcpy(kept, bytes, size) : kept;
}

char *ty_onnx_keep_text(ty_onnx_writer *w, const char *text) {
  char *kept = ty_onnx_keep(w, text, strlen(text) + 1);
  return kept ? kept : "";
}

/* An array is full when its count is a power of two. */
void ty_onnx_push(ty_onnx_writer *w, void *items, size_t *count, void *item) {
  char *array;
  memcpy(&array, items, sizeof array);
  if (!ty_onnx_is_sound(w)) return;
  if ((*count & (*count - 1)) == 0) {
    char *grown = ty_onnx_keep(w, NULL, (*count ? 2 * *count : 1) * sizeof item);
    if (!grown) return;
    array = *count ? memcpy(grown, array, *count * sizeof item) : grown;
    memcpy(items, &array, sizeof array);
  }
  memcpy(array + (*count)++ * sizeof item, &item, sizeof item);
}

ty_onnx_note *ty_onnx_note_of(ty_onnx_writer *w, const void *object) {
  if (!ty_onnx_is_sound(w) || !ty_scope_check(&w->scope, ty_map_add(w->graph->runtime, &w->notes, object)))
    return &w->spare_note;
  ty_map_entry *entry = ty_map_find(&w->notes, object);
  if (!entry->value) entry->value = ty_onnx_keep(w, NULL, sizeof(ty_onnx_note));
  return entry->value ? entry->value : &w->spare_note;
}

const char *ty_onnx_new_name(ty_onnx_writer *w) {
  char name[32];
  do snprintf(name, sizeof name, "_%d", ++w->names_made);
  while (ty_graph_find(w->graph, name));
  return ty_onnx_keep_text(w, name);
}

static Onnx__TensorShapeProto *shape_proto(ty_onnx_writer *w, const ty_shape *shape) {
  Onnx__TensorShapeProto proto = ONNX__TENSOR_SHAPE_PROTO__INIT;
  for (int axis = 0; axis < shape->rank; axis++) {
    Onnx__TensorShapeProto__Dimension dim = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
    if (shape->dims[axis] != TY_UNKNOWN) dim.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    dim.dim_value = shape->dims[axis];
    TY_ONNX_PUSH(w, &proto, dim, ty_onnx_keep(w, &dim, sizeof dim));
  }
  return shape->rank == TY_UNKNOWN ? NULL : ty_onnx_keep(w, &proto, sizeof proto);
}

Onnx__ValueInfoProto *ty_onnx_declare(ty_onnx_writer *w, const char *name, const ty_layout *layout) {
  Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
  tensor.has_elem_type = true;
  tensor.elem_type = ty_onnx_data_type(layout->dtype);
  tensor.shape = shape_proto(w, &layout->shape);
  Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
  type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
  type.tensor_type = ty_onnx_keep(w, &tensor, sizeof tensor);
  Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
  info.name = (char *)name;
  info.type = ty_onnx_keep(w, &type, sizeof type);
  return ty_onnx_keep(w, &info, sizeof info);
}

/* ---- Nodes ---- */

Onnx__NodeProto *ty_onnx_add_node(ty_onnx_writer *w, const char *type, const char *const *inputs, int input_count,
                                  int output_count) {
  Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
  node.op_type = (char *)type;
  while (input_count > 0 && !inputs[input_count - 1]) input_count--;
  for (int i = 0; i < input_count; i++) TY_ONNX_PUSH(w, &node, input, (char *)(inputs[i] ? inputs[i] : ""));
  for (int i = 0; i < output_count; i++) TY_ONNX_PUSH(w, &node, output, (char *)ty_onnx_new_name(w));
  Onnx__NodeProto *kept = ty_onnx_keep(w, &node, sizeof node);
  TY_ONNX_PUSH(w, w->open, node, kept);
  return kept;
}

#define ATTRIBUTE_TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

static Onnx__AttributeProto named_attribute(const char *name, Onnx__AttributeProto__AttributeType type) {
  Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
  attribute.name = (char *)name, attribute.has_type = true, attribute.type = type;
  return attribute;
}

void ty_onnx_set(ty_onnx_writer *w, Onnx__NodeProto *node, ty_option attribute) {
  const ty_attr *value = &attribute.value;
  Onnx__AttributeProto a = named_attribute(attribute.name, ATTRIBUTE_TYPE(INT));
  switch (attribute.type) {
  case TY_ATTR_REAL: a.type = ATTRIBUTE_TYPE(FLOAT), a.has_f = true, a.f = (float)value->real; break;
  case TY_ATTR_GRAPH: a.type = ATTRIBUTE_TYPE(GRAPH), a.g = value->object; break;
  case TY_ATTR_TEXT:
    a.type = ATTRIBUTE_TYPE(STRING), a.has_s = true;
    a.s = (ProtobufCBinaryData){strlen(value->text), (uint8_t *)value->text};
    break;
  case TY_ATTR_INTS:
  case TY_ATTR_AXES:
    a.type = ATTRIBUTE_TYPE(INTS), a.n_ints = (size_t)value->list.count;
    a.ints = ty_onnx_keep(w, value->list.values, a.n_ints * sizeof(int64_t));
    break;
  default: a.has_i = true, a.i = value->integer;
  }
  if (node) TY_ONNX_PUSH(w, node, attribute, ty_onnx_keep(w, &a, sizeof a));
}

const char *ty_onnx_emit(ty_onnx_writer *w, const char *type, const char *const *inputs, int input_count,
                         const ty_option *attributes, int attribute_count) {
  Onnx__NodeProto *node = ty_onnx_add_node(w, type, inputs, input_count, 1);
  for (int i = 0; i < attribute_count; i++) ty_onnx_set(w, node, attributes[i]);
  return node ? node->output[0] : "";
}

/* ---- Constants ---- */

static Onnx__TensorProto *tensor_proto(ty_onnx_writer *w, const char *name, ty_dtype dtype, const ty_shape *shape,
                                       const void *bytes) {
  Onnx__TensorProto tensor = ONNX__TENSOR_PROTO__INIT;
  tensor.name = (char *)name;
  tensor.has_data_type = tensor.has_raw_data = true;
  tensor.data_type = ty_onnx_data_type(dtype);
  tensor.n_dims = (size_t)shape->rank;
  tensor.dims = ty_onnx_keep(w, shape->dims, tensor.n_dims * sizeof(int64_t));
  tensor.raw_data = (ProtobufCBinaryData){ty_size_of(dtype, shape), (uint8_t *)bytes};
  return ty_onnx_keep(w, &tensor, sizeof tensor);
}

static const char *small_constant(ty_onnx_writer *w, ty_dtype dtype, const ty_shape *shape, const void *bytes) {
  Onnx__AttributeProto value = named_attribute("value", ATTRIBUTE_TYPE(TENSOR));
  value.t = tensor_proto(w, NULL, dtype, shape, ty_onnx_keep(w, bytes, ty_size_of(dtype, shape)));
  Onnx__NodeProto *node = ty_onnx_add_node(w, "Constant", NULL, 0, 1);
  if (node) TY_ONNX_PUSH(w, node, attribute, ty_onnx_keep(w, &value, sizeof value));
  return node ? node->output[0] : "";
}

const char *ty_onnx_scalar(ty_onnx_writer *w, ty_number number, ty_dtype dtype) {
  uint64_t element = 0;
  ty_scope_check(&w->scope, ty_number_store(number, dtype, &element));
  return small_constant(w, dtype, TY_SCALAR_SHAPE, &element);
}

const char *ty_onnx_ints(ty_onnx_writer *w, const ty_ints *list) {
  return small_constant(w, TY_INT64, TY_SHAPE(list->count), list->values);
}

const void *ty_onnx_bytes_of(ty_onnx_writer *w, ty_tensor *constant) {
  ty_tensor *resolved = NULL;
  const void *bytes = NULL;
  ty_interceptor *lowering = ty_interceptor_swap(NULL);
  if (ty_onnx_is_sound(w)) w->scope.status = ty_tensor_resolve(w->graph->runtime, &resolved, constant, &bytes);
  ty_interceptor_swap(lowering);
  return ty_scope_adopt(&w->scope, resolved) ? bytes : NULL;
}

static const char *add_initializer(ty_onnx_writer *w, ty_tensor *tensor) {
  const char *name = ty_onnx_new_name(w);
  const ty_layout *layout = &tensor->layout;
  w->initializer_bytes += ty_layout_size(layout);
  ty_scope_check(&w->scope, ty_onnx_check_size(w->initializer_bytes));
  TY_ONNX_PUSH(w, w->root, initializer,
               tensor_proto(w, name, layout->dtype, &layout->shape, ty_onnx_bytes_of(w, tensor)));
  return name;
}

const char *ty_onnx_value(ty_onnx_writer *w, ty_tensor *tensor) {
  if (!tensor) return NULL;
  if (tensor->buffer && ty_onnx_is_small(&tensor->layout.shape))
    return small_constant(w, tensor->layout.dtype, &tensor->layout.shape, ty_onnx_bytes_of(w, tensor));
  if (!tensor->buffer && !ty_node_of(tensor)) return ty_as_symbolic(tensor)->meaning;
  ty_onnx_note *note = ty_onnx_note_of(w, tensor);
  if (tensor->buffer && !note->name) {
    ty_scope_adopt(&w->scope, ty_tensor_retain(tensor)); /* its address is the note's key */
    note->name = add_initializer(w, tensor);
  }
  return note->name ? note->name : "";
}

const char *ty_onnx_variable(ty_onnx_writer *w, ty_variable *variable) {
  ty_onnx_note *note = ty_onnx_note_of(w, variable);
  if (note->name) return note->name;
  ty_tensor *value = NULL;
  ty_interceptor *lowering = ty_interceptor_swap(NULL);
  if (ty_onnx_is_sound(w) && ty_scope_check(&w->scope, ty_variable_read(w->graph->runtime, &value, variable)))
    note->name = add_initializer(w, value);
  ty_interceptor_swap(lowering);
  ty_tensor_release(value);
  return note->name ? note->name : "";
}
