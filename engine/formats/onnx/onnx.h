/* Graphs as ONNX files. A file says everything twice: as ONNX operators, for other programs, and as a description of
 * Tycho's own nodes in its metadata, which is what Tycho loads. The two share the initializers, and a checksum of the
 * operators shows that they still agree. docs/onnx.md defines the description. A model without one is imported. */
#ifndef TY_FORMATS_ONNX_H
#define TY_FORMATS_ONNX_H

#include "formats/stream.h"
#include "graph/graph.h"

#include <onnx.pb-c.h>

/* The format's version goes up with any change that an earlier release would misread. Every earlier one must load. */
enum { TY_ONNX_FORMAT_VERSION = 1, TY_ONNX_IR_VERSION = 8, TY_ONNX_OPSET = 18 };

/* Protobuf's C++ parser stops at 100 nested messages, and each child graph takes three. */
enum { TY_ONNX_MAX_NESTING = 30 };

#define TY_ONNX_DOMAIN "tycho"
#define TY_ONNX_VERSION_KEY "tycho.version"
#define TY_ONNX_DESCRIPTION_KEY "tycho.graph"
#define TY_ONNX_DESCRIPTION_SUM_KEY "tycho.graph.crc32"
#define TY_ONNX_OPERATOR_SUM_KEY "tycho.operators.crc32"

/* ---- onnx_model.c ---- */

int32_t ty_onnx_data_type(ty_dtype dtype);

/* Protobuf's limit on a file. */
ty_status ty_onnx_check_size(uint64_t size);
ty_status ty_onnx_pack(ty_stream *stream, const Onnx__ModelProto *model);
ty_status ty_onnx_unpack(ty_runtime *rt, ProtobufCMessage **out, const ProtobufCMessageDescriptor *type,
                         const void *bytes, size_t size);
void ty_onnx_release(const ProtobufCMessage *message);

#define TY_NOT_ONNX TY_DAMAGED("not an ONNX file, or one that is cut short or damaged")

/* Null if the key is absent. */
const char *ty_onnx_metadata(const Onnx__ModelProto *model, const char *key);

/* Checksums as they are written. The second covers a graph's nodes and the names of its inputs and outputs. */
ty_text ty_onnx_sum_text(const char *text);
ty_text ty_onnx_sum_operators(const Onnx__GraphProto *graph);

/* ---- onnx_outline.c ---- */

/* Unpacks a model, but leaves the raw data of its large initializers in the file. */
ty_status ty_onnx_read_outline(ty_stream *file, Onnx__ModelProto **out);

/* A stream at the start of a tensor's raw data, wherever that is. It needs no closing. */
ty_stream ty_onnx_raw_data(const ty_stream *file, const Onnx__TensorProto *tensor, uint64_t *size);

/* One value of a field of bytes, text or a message that the schema lacks. Its data is null past the last. */
ty_span ty_onnx_newer_field(const ProtobufCMessage *message, uint32_t number, int index);

/* ---- onnx_export.c ---- */

ty_status ty_onnx_export(ty_stream *stream, ty_graph *graph, const ty_graph_part *part);

/* ---- onnx_rebuild.c ---- */

/* A reader only adds to this; its caller cleans up after a failure. */
typedef struct ty_loaded_graph {
  ty_graph_file file;
  ty_tensor **inputs, **outputs;
} ty_loaded_graph;

/* Adds the described nodes to the loaded graph, which is being built, and lists its outputs. */
ty_status ty_onnx_rebuild(ty_loaded_graph *loaded, const Onnx__GraphProto *proto, const ty_stream *file,
                          const char *description);

/* ---- import/import_model.c ---- */

typedef struct ty_onnx_source {
  ty_stream *stream;
  const char *path; /* null for bytes */
} ty_onnx_source;

/* The same from the model's operators. */
ty_status ty_onnx_import(ty_loaded_graph *loaded, const Onnx__ModelProto *model, const ty_onnx_source *source);

#endif
