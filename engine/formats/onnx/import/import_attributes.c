/* Reading a node's attributes. */
#include "formats/onnx/import/rules.h"

const Onnx__AttributeProto *ty_onnx_find_attribute(const ty_onnx_node *n, const char *name) {
  for (int i = 0; i < n->attribute_count; i++)
    if (strcmp(n->attributes[i].name, name) == 0) return n->attributes[i].value;
  return NULL;
}

const Onnx__AttributeProto *ty_onnx_attribute_of(ty_scope *s, const ty_onnx_node *n, const char *name,
                                                 Onnx__AttributeProto__AttributeType type) {
  const Onnx__AttributeProto *value = ty_onnx_find_attribute(n, name);
  if (!value) return NULL;
  bool is_empty = (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR && !value->t) ||
                  (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH && !value->g);
  return EXPECT(value->type == type && !is_empty, "the attribute '%s' has the wrong type", name) ? value : NULL;
}

int64_t ty_onnx_int(ty_scope *s, const ty_onnx_node *n, const char *name, int64_t otherwise) {
  const Onnx__AttributeProto *value = ATTRIBUTE(name, INT);
  return value ? value->i : otherwise;
}

double ty_onnx_real(ty_scope *s, const ty_onnx_node *n, const char *name, double otherwise) {
  const Onnx__AttributeProto *value = ATTRIBUTE(name, FLOAT);
  return value ? value->f : otherwise;
}

ty_ints ty_onnx_list(ty_scope *s, const ty_onnx_node *n, const char *name) {
  const Onnx__AttributeProto *value = ATTRIBUTE(name, INTS);
  ty_ints list = {.count = TY_UNKNOWN};
  if (!value || !EXPECT(value->n_ints <= (size_t)TY_LENGTH(list.values), "'%s' is too long", name)) return list;
  for (list.count = 0; list.count < (int)value->n_ints; list.count++) list.values[list.count] = value->ints[list.count];
  return list;
}

int ty_onnx_word_place(const char *words, const void *word, size_t length) {
  for (int place = 0; *words; place++) {
    size_t span = strcspn(words, " ");
    if (span == length && memcmp(words, word, length) == 0) return place;
    words += span + (words[span] == ' ');
  }
  return -1;
}

int ty_onnx_choice(ty_scope *s, const ty_onnx_node *n, const char *name, const char *choices) {
  const Onnx__AttributeProto *value = ATTRIBUTE(name, STRING);
  int place = value && value->s.len ? ty_onnx_word_place(choices, value->s.data, value->s.len) : 0;
  if (value && place < 0) LACK("the %s '%.*s'", name, (int)ty_min((int64_t)value->s.len, 40), (char *)value->s.data);
  return place < 0 ? 0 : place;
}

ty_tensor *ty_onnx_input_or_list(ty_scope *s, const ty_onnx_node *n, int slot, const char *name) {
  const Onnx__AttributeProto *value = ATTRIBUTE(name, INTS);
  return value ? ty_scope_ints(s, value->ints, (int)value->n_ints) : IN(slot);
}

ty_tensor *ty_onnx_floats(ty_scope *s, const Onnx__AttributeProto *list) {
  ty_tensor *tensor = NULL;
  if (s->status == TY_OK)
    s->status = ty_tensor_from_bytes(s->runtime, &tensor, TY_FLOAT32, TY_SHAPE((int64_t)list->n_floats), list->floats,
                                     list->n_floats * sizeof(float));
  return ty_scope_adopt(s, tensor);
}
