/* A model's own functions, each imported afresh where it is called. */
#include "formats/onnx/import/rules.h"

#include <stdlib.h>

/* Fields that came after the schema of IR version 8. */
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULT = 11, FUNCTION_OVERLOAD = 13 };

typedef struct function_key {
  const char *name, *domain;
  ty_span overload;
} function_key;

static function_key key_of(const void *place) {
  const Onnx__FunctionProto *function = *(Onnx__FunctionProto *const *)place;
  return (function_key){ty_onnx_text(function->name), ty_onnx_text(function->domain),
                        ty_onnx_newer_field(&function->base, FUNCTION_OVERLOAD, 0)};
}

static int compare_with_key(const void *key, const void *place) {
  function_key a = *(const function_key *)key, b = key_of(place);
  int order = strcmp(a.name, b.name);
  if (!order) order = strcmp(a.domain, b.domain);
  if (!order) order = (a.overload.size > b.overload.size) - (a.overload.size < b.overload.size);
  return order || !a.overload.size ? order : memcmp(a.overload.data, b.overload.data, a.overload.size);
}

static int compare_functions(const void *first, const void *second) {
  function_key key = key_of(first);
  return compare_with_key(&key, second);
}

void ty_onnx_sort_functions(const Onnx__ModelProto *model) {
  if (model->n_functions) qsort(model->functions, model->n_functions, sizeof(void *), compare_functions);
}

const Onnx__FunctionProto *ty_onnx_find_function(const ty_onnx_node *n) {
  const Onnx__ModelProto *model = n->frame->importer->model;
  if (!model->n_functions) return NULL;
  function_key key = {n->proto->op_type, ty_onnx_text(n->proto->domain),
                      ty_onnx_newer_field(&n->proto->base, NODE_OVERLOAD, 0)};
  Onnx__FunctionProto **found = bsearch(&key, model->functions, model->n_functions, sizeof(void *), compare_with_key);
  return found ? *found : NULL;
}

/* Lists the attributes of the call, and after them the defaults of the function, which the list owns. */
static ty_status list_attributes(ty_runtime *rt, ty_onnx_node *caller, const ty_onnx_node *n,
                                 const Onnx__FunctionProto *function) {
  size_t room = (size_t)n->attribute_count + function->base.n_unknown_fields;
  TY_TRY(ty_reserve(rt, &caller->attributes, room, sizeof *caller->attributes));
  for (int i = 0; i < n->attribute_count; i++) caller->attributes[caller->attribute_count++] = n->attributes[i];
  ty_span field;
  for (int i = 0; (field = ty_onnx_newer_field(&function->base, FUNCTION_DEFAULT, i)).data; i++) {
    ProtobufCMessage *message;
    TY_TRY(ty_onnx_unpack(rt, &message, &onnx__attribute_proto__descriptor, field.data, field.size));
    const Onnx__AttributeProto *value = (const Onnx__AttributeProto *)message;
    caller->attributes[caller->attribute_count++] = (ty_onnx_attribute){ty_onnx_text(value->name), value};
  }
  return TY_OK;
}

static bool declares(const ty_onnx_node *caller, int given_count, const Onnx__FunctionProto *function,
                     const char *name) {
  for (size_t i = 0; i < function->n_attribute; i++)
    if (strcmp(function->attribute[i], name) == 0) return true;
  for (int i = given_count; i < caller->attribute_count; i++)
    if (strcmp(caller->attributes[i].name, name) == 0) return true;
  return false;
}

static void import_call(ty_scope *s, const ty_onnx_node *n, ty_onnx_frame *frame, const Onnx__FunctionProto *function) {
  ty_onnx_body body = {function->node, function->n_node};
  for (int i = 0; i < n->attribute_count; i++) {
    const char *name = n->attributes[i].name;
    if (!ty_scope_check(s, ty_runtime_check(s->runtime))) return;
    if (!EXPECT(declares(frame->caller, n->attribute_count, function, name), "the function has no attribute '%s'",
                name))
      return;
    /* Such a graph reads the names of the caller, which the function's own could hide. */
    if (n->attributes[i].value->g)
      s->status = ty_onnx_note_lack(frame->importer, ty_fail(TY_UNIMPLEMENTED, "graphs as attributes of a function"));
  }
  if (!EXPECT(n->proto->n_input <= function->n_input && n->proto->n_output <= function->n_output,
              "the function has fewer inputs or outputs"))
    return;
  s->status = ty_onnx_open_frame(frame, body, function->n_input);
  for (size_t i = 0; i < function->n_input && s->status == TY_OK; i++)
    s->status = ty_onnx_bind(frame, function->input[i], i < n->proto->n_input ? IN(i) : NULL);
  if (s->status == TY_OK) s->status = ty_onnx_import_nodes(frame, body);
  for (int slot = 0; slot < n->output_count; slot++) {
    n->outputs[slot] = WANTS(slot) ? ty_onnx_fetch(s, frame, function->output[slot]) : NULL;
    if (WANTS(slot) && !EXPECT(n->outputs[slot] || frame->importer->lacks.length, "an output is left out")) return;
  }
}

void ty_onnx_call_function(ty_scope *s, const ty_onnx_node *n, const Onnx__FunctionProto *function) {
  ty_onnx_node caller = {0};
  ty_onnx_frame frame = {n->frame->importer,       NULL,
                         n->frame->depth + 1,      function->opset_import,
                         function->n_opset_import, .caller = &caller};
  if (ty_scope_check(s, list_attributes(s->runtime, &caller, n, function))) import_call(s, n, &frame, function);
  ty_onnx_close_frame(&frame);
  for (int i = n->attribute_count; i < caller.attribute_count; i++) ty_onnx_release(&caller.attributes[i].value->base);
  ty_free(caller.attributes);
}
