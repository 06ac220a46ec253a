/* The public functions on graph files. They work outside whatever build or tape the thread has open. */
#include "formats/onnx/onnx.h"

#include <stdlib.h>

/* ---- Writing ---- */

typedef struct request {
  ty_graph *graph;
  const ty_graph_part *part;
} request;

static ty_status write_graph(ty_stream *stream, const void *context) {
  const request *r = context;
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  pthread_mutex_lock(&r->graph->lock);
  ty_status status = ty_onnx_export(stream, r->graph, r->part);
  pthread_mutex_unlock(&r->graph->lock);
  ty_interceptor_swap(interceptors);
  return status;
}

ty_status ty_graph_save(ty_graph *graph, const char *path, const ty_graph_part *part) {
  TY_REQUIRE(graph && path);
  return ty_fail_within(ty_replace_file(graph->runtime, path, write_graph, &(request){graph, part}), path);
}

ty_status ty_graph_encode(ty_graph *graph, void **bytes, size_t *size, const ty_graph_part *part) {
  TY_REQUIRE(graph && bytes && size);
  ty_stream stream = ty_stream_of_bytes(graph->runtime, NULL, 0);
  ty_status status = write_graph(&stream, &(request){graph, part});
  if (status == TY_OK) *bytes = stream.owned, *size = (size_t)stream.size;
  else ty_stream_close(&stream);
  return status;
}

/* ---- Reading ---- */

static bool has_checksum(const Onnx__ModelProto *model, const char *key, ty_text sum) {
  const char *written = ty_onnx_metadata(model, key);
  return written && strcmp(written, sum.chars) == 0;
}

static ty_status read_model(ty_loaded_graph *loaded, const Onnx__ModelProto *model, const ty_onnx_source *source) {
  if (!model->has_ir_version || !model->graph || !model->n_opset_import)
    return TY_DAMAGED("not an ONNX file, or one that is cut short");
  const char *version = ty_onnx_metadata(model, TY_ONNX_VERSION_KEY),
             *description = ty_onnx_metadata(model, TY_ONNX_DESCRIPTION_KEY);
  if (!version && !description) return ty_onnx_import(loaded, model, source);
  char *end = NULL;
  long number = version ? strtol(version, &end, 10) : 0;
  if (number < 1 || *end) return TY_DAMAGED("the format's version is damaged");
  if (number > TY_ONNX_FORMAT_VERSION)
    return ty_fail(TY_UNIMPLEMENTED,
                   "the file has version %ld of Tycho's graph format, and this release reads up to %d", number,
                   TY_ONNX_FORMAT_VERSION);
  if (!description || !has_checksum(model, TY_ONNX_DESCRIPTION_SUM_KEY, ty_onnx_sum_text(description)))
    return TY_DAMAGED("the description of the graph is cut short or damaged");
  if (!has_checksum(model, TY_ONNX_OPERATOR_SUM_KEY, ty_onnx_sum_operators(model->graph)))
    return ty_fail(TY_UNIMPLEMENTED, "the model's operators have been edited or damaged; to load them as they are, "
                                     "remove its metadata that starts with 'tycho.'");
  return ty_onnx_rebuild(loaded, model->graph, source->stream, description);
}

static ty_status list_inputs(ty_loaded_graph *loaded) {
  const ty_graph *graph = loaded->file.graph;
  for (int i = 0; i < graph->node_count; i++) {
    if (graph->nodes[i]->kind != TY_PLACEHOLDER_NODE) continue;
    TY_TRY(ty_reserve(graph->runtime, &loaded->inputs, (size_t)loaded->file.input_count + 1, sizeof(ty_tensor *)));
    loaded->inputs[loaded->file.input_count++] = graph->nodes[i]->record.outputs[0];
  }
  loaded->file.inputs = loaded->inputs;
  return TY_OK;
}

static ty_status build_graph(ty_loaded_graph *loaded, const Onnx__ModelProto *model, const ty_onnx_source *source) {
  TY_TRY(ty_graph_new(source->stream->rt, &loaded->file.graph));
  ty_interceptor *interceptors = ty_interceptor_swap(NULL);
  ty_graph_begin(loaded->file.graph);
  ty_status status = read_model(loaded, model, source);
  ty_graph_end(loaded->file.graph);
  ty_interceptor_swap(interceptors);
  loaded->file.outputs = loaded->outputs;
  return status == TY_OK ? list_inputs(loaded) : status;
}

static ty_status load_model(const ty_onnx_source *source, ty_graph_file **out) {
  Onnx__ModelProto *model;
  TY_TRY(ty_onnx_read_outline(source->stream, &model));
  ty_loaded_graph *loaded = ty_allocate(source->stream->rt, sizeof *loaded);
  if (loaded) *loaded = (ty_loaded_graph){0};
  ty_status status = loaded ? build_graph(loaded, model, source) : TY_OUT_OF_MEMORY;
  ty_onnx_release(&model->base);
  if (status == TY_OK) *out = &loaded->file;
  else ty_graph_file_release((ty_graph_file *)loaded);
  return status;
}

ty_status ty_graph_decode(ty_runtime *rt, ty_graph_file **out, const void *bytes, size_t size) {
  TY_REQUIRE(rt && out && (bytes || !size));
  ty_stream stream = ty_stream_of_bytes(rt, bytes, size);
  return load_model(&(ty_onnx_source){&stream, NULL}, out);
}

ty_status ty_graph_load(ty_runtime *rt, ty_graph_file **out, const char *path) {
  TY_REQUIRE(rt && out && path);
  ty_stream stream;
  ty_status status = ty_stream_open(rt, &stream, path);
  if (status == TY_OK) status = load_model(&(ty_onnx_source){&stream, path}, out);
  ty_stream_close(&stream);
  return ty_fail_within(status, path);
}

void ty_graph_file_release(ty_graph_file *file) {
  ty_loaded_graph *loaded = (ty_loaded_graph *)file;
  if (!loaded) return;
  ty_graph_release(file->graph);
  ty_free(loaded->inputs);
  ty_free(loaded->outputs);
  ty_free(loaded);
}
