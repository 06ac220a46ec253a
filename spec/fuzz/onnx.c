/* Loads, plans and runs an ONNX model. Checksums would keep the search out of Tycho's own saved graphs, so an input
 * that starts with '#' is a description, a zero byte and a GraphProto of initializers, and is given the right ones. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { MOST_FEEDS = 32, MOST_FETCHES = 32, FREE_LENGTH = 2, MOST_ELEMENTS = 1 << 14, ROOM_FOR_FIELDS = 256 };

/* Small values, which also serve as lengths and positions. Null if the tensor would be large. */
static ty_tensor *value_for(ty_runtime *rt, const ty_tensor *input) {
  ty_shape shape = *ty_tensor_shape(input);
  if (shape.rank == TY_UNKNOWN) shape = *TY_SHAPE(FREE_LENGTH);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] == TY_UNKNOWN) shape.dims[axis] = FREE_LENGTH;
  ty_dtype dtype = ty_tensor_dtype(input);
  int64_t count = ty_shape_count(&shape);
  ty_tensor *value;
  void *data;
  if (count > MOST_ELEMENTS || ty_tensor_new(rt, &value, dtype, &shape, &data) != TY_OK) return NULL;
  for (int64_t i = 0; i < count; i++)
    ty_number_store(TY_INTEGER((i + 1) % (dtype == TY_BOOL ? 2 : 3)), dtype, (char *)data + i * ty_dtype_size(dtype));
  return value;
}

static void run(ty_runtime *rt, const ty_graph_file *file) {
  ty_tensor *values[MOST_FEEDS] = {0}, *results[MOST_FETCHES] = {0};
  ty_request request = {file->inputs, file->input_count, file->outputs, .fetch_count = file->output_count};
  ty_session *session;
  if (request.feed_count > MOST_FEEDS || request.fetch_count > MOST_FETCHES) return;
  if (!accepted(ty_session_new(file->graph, &session, NULL))) return;
  for (int i = 0; i < request.feed_count; i++) values[i] = value_for(rt, file->inputs[i]);
  accepted(ty_session_run(session, results, &request, values, &(ty_run_options){.timeout = 0.05}));
  for (int i = 0; i < request.feed_count; i++) ty_tensor_release(values[i]);
  for (int i = 0; i < request.fetch_count; i++) ty_tensor_release(results[i]);
  ty_session_release(session);
}

static void load_and_run(ty_runtime *rt, const uint8_t *bytes, size_t size) {
  ty_graph_file *file;
  if (!accepted(ty_graph_decode(rt, &file, bytes, size))) return;
  run(rt, file);
  ty_graph_file_release(file);
}

static uint8_t *put_metadata(uint8_t *to, const char *key, const void *value, size_t size) {
  enum { METADATA = 14, KEY = 1, VALUE = 2 };
  uint8_t *entry = malloc(size + ROOM_FOR_FIELDS);
  uint8_t *end = put_bytes(put_bytes(entry, KEY, key, strlen(key)), VALUE, value, size);
  to = put_bytes(to, METADATA, entry, (size_t)(end - entry));
  free(entry);
  return to;
}

static void load_description(ty_runtime *rt, const uint8_t *text, size_t size) {
  enum { IR_VERSION = 1, GRAPH = 7, OPSET = 8 };
  size_t length = strnlen((const char *)text, size), graph = length + (length < size);
  char sum[sizeof "00000000"];
  snprintf(sum, sizeof sum, "%08x", (unsigned)crc32_z(0, text, length));
  uint8_t *model = malloc(size + ROOM_FOR_FIELDS);
  uint8_t *end = put_varint(put_varint(model, IR_VERSION << 3), 8);
  end = put_bytes(put_bytes(end, OPSET, "", 0), GRAPH, text + graph, size - graph);
  end = put_metadata(end, "tycho.version", "1", 1);
  end = put_metadata(end, "tycho.graph", text, length);
  end = put_metadata(end, "tycho.graph.crc32", sum, strlen(sum));
  end = put_metadata(end, "tycho.operators.crc32", "00000000", strlen(sum));
  load_and_run(rt, model, (size_t)(end - model));
  free(model);
}

void fuzz_onnx(ty_runtime *rt, const char *name, const uint8_t *bytes, size_t size) {
  (void)name;
  if (size && bytes[0] == '#') load_description(rt, bytes + 1, size - 1);
  else load_and_run(rt, bytes, size);
}

uint8_t *put_varint(uint8_t *to, uint64_t value) {
  for (; value >= 128; value >>= 7) *to++ = (uint8_t)(value | 128);
  *to = (uint8_t)value;
  return to + 1;
}

uint8_t *put_bytes(uint8_t *to, uint64_t field, const void *bytes, size_t size) {
  return mempcpy(put_varint(put_varint(to, field << 3 | 2), size), bytes, size);
}
