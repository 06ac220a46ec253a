/* The names of values, and the list of what is lacking. */
#include "formats/onnx/import/import.h"

#include <stdio.h>

/* Each level takes a few kilobytes of the stack, and each step a node or a value. */
enum { MAX_DEPTH = TY_ONNX_MAX_NESTING, MAX_STEPS = 1 << 22, MAX_LISTED_BYTES = 1 << 14 };

ty_status ty_onnx_open_frame(ty_onnx_frame *frame, ty_onnx_body body, size_t more) {
  frame->values = NULL;
  frame->capacity = 0;
  size_t count = more, capacity = 2;
  for (size_t i = 0; i < body.node_count; i++) count += body.nodes[i]->n_output;
  frame->importer->steps += (int64_t)(count + body.node_count + 1);
  if (frame->depth > MAX_DEPTH) return TY_DAMAGED("its graphs and functions nest more than %d deep", MAX_DEPTH);
  if (frame->importer->steps > MAX_STEPS) return TY_DAMAGED("it expands to more than %d nodes and values", MAX_STEPS);
  while (capacity < 2 * count) capacity *= 2;
  frame->values = ty_allocate(frame->importer->source->stream->rt, capacity * sizeof *frame->values);
  if (!frame->values) return TY_OUT_OF_MEMORY;
  memset(frame->values, 0, capacity * sizeof *frame->values);
  frame->capacity = capacity;
  return TY_OK;
}

void ty_onnx_close_frame(ty_onnx_frame *frame) {
  for (size_t i = 0; i < frame->capacity; i++) ty_tensor_release(frame->values[i].tensor);
  ty_free(frame->values);
}

static ty_onnx_binding *place_of(const ty_onnx_frame *frame, const char *name) {
  for (size_t at = ty_hash_bytes(TY_HASH_START, name, strlen(name));; at++) {
    ty_onnx_binding *value = &frame->values[at & (frame->capacity - 1)];
    if (!value->name || strcmp(value->name, name) == 0) return value;
  }
}

ty_status ty_onnx_bind(ty_onnx_frame *frame, const char *name, ty_tensor *tensor) {
  TY_TRY(ty_runtime_check(frame->importer->source->stream->rt));
  if (!name || !*name) return TY_OK;
  ty_onnx_binding *value = place_of(frame, name);
  if (value->name) return TY_DAMAGED("the value '%s' is given twice", name);
  *value = (ty_onnx_binding){name, ty_tensor_retain(tensor)};
  return TY_OK;
}

const ty_onnx_binding *ty_onnx_find(const ty_onnx_frame *frame, const char *name) {
  for (; frame; frame = frame->outer) {
    const ty_onnx_binding *value = place_of(frame, ty_onnx_text(name));
    if (value->name) return value;
  }
  return NULL;
}

ty_tensor *ty_onnx_fetch(ty_scope *s, const ty_onnx_frame *frame, const char *name) {
  if (s->status != TY_OK) return NULL;
  const ty_onnx_binding *value = ty_onnx_find(frame, name);
  if (!value) s->status = TY_DAMAGED("no input, initializer or earlier node gives '%s'", ty_onnx_text(name));
  return value ? ty_scope_adopt(s, ty_tensor_retain(value->tensor)) : NULL;
}

ty_status ty_onnx_note_lack(ty_onnx_importer *importer, ty_status status) {
  if (status != TY_UNIMPLEMENTED) return status;
  TY_TRY(ty_runtime_check(importer->source->stream->rt));
  ty_printer *lacks = &importer->lacks;
  ty_text line;
  snprintf(line.chars, sizeof line.chars, "\n%.180s\n", ty_error_message());
  bool is_new = *ty_error_message() && !(lacks->chars && strstr(lacks->chars, line.chars));
  if (is_new && lacks->length < MAX_LISTED_BYTES) ty_print(lacks, "%s", line.chars + (lacks->length > 0));
  return lacks->status;
}
